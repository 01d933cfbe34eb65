"""Time and score `graphsvd embed` beside PPMI with SciPy's PROPACK, and optionally beside gensim's neural models.

    python scripts/time_embed.py /usr/share/dictd/gcide.dict.dz [SET ...] [--solvers graphsvd skip-gram fasttext]

Each solver is a new process that reads the corpus and writes word2vec text. graphsvd first runs on a small text, so
that its kernels are compiled. The other solvers tokenize with a regular expression that suits only English. PROPACK
factorizes the same matrix as graphsvd, and writes U·σ^0.5. Skip-gram and fastText have gensim's defaults, except for
sg=1, k and the thread count. gensim has no build for Python 3.14, so `uv` runs it in a separate environment.
"""

import argparse
import gzip
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

GENSIM_PYTHON = ["uv", "run", "--quiet", "--python", "3.13", "--with", "gensim", "--no-project", "python"]
SOLVERS = ("graphsvd", "propack", "skip-gram", "fasttext")
MIN_COUNT, SUBSAMPLE, WINDOW, SMOOTHING = 5, 1e-4, 6, 0.75
WORD = re.compile(r"[a-z0-9]+(?:['_][a-z0-9]+)*")
SENTENCE_TOKENS = 1000  # gensim needs sentences, and ignores what follows the first 10,000 tokens of each.
WARM_UP_WORDS, WARM_UP_TOKENS = 20_000, 600_000  # A text of this size uses the same kernels as a real corpus.


def read_tokens(corpus: Path) -> list[str]:
    content = corpus.read_bytes()
    content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    return WORD.findall(content.decode(errors="replace").lower())


def build_ppmi_matrix(tokens: list[str]) -> tuple[list[str], sp.csr_array]:
    frequencies = {word: count for word, count in Counter(tokens).most_common() if count >= MIN_COUNT}
    word_indices = {word: index for index, word in enumerate(frequencies)}
    ids = np.array([word_indices[token] for token in tokens if token in word_indices], np.int32)
    keep_probabilities = np.sqrt(SUBSAMPLE * len(ids) / np.array(list(frequencies.values())))
    ids = ids[np.random.default_rng(0).random(len(ids)) < keep_probabilities[ids]]

    shape = len(word_indices), len(word_indices)
    counts = sp.csr_array(shape)
    for distance in range(1, WINDOW + 1):
        weights = np.full(len(ids) - distance, 1 - (distance - 1) / WINDOW)
        counts += sp.csr_array((weights, (ids[distance:], ids[:-distance])), shape=shape)
    counts = (counts + counts.T).tocoo()
    totals = counts.sum(axis=1)
    context_probabilities = totals**SMOOTHING / (totals**SMOOTHING).sum()
    pmi = np.log(counts.data / totals[counts.row] / context_probabilities[counts.col])
    return list(word_indices), sp.csr_array((pmi[pmi > 0], (counts.row[pmi > 0], counts.col[pmi > 0])), shape=shape)


def embed_with_propack(args: argparse.Namespace) -> dict:
    words, A = build_ppmi_matrix(read_tokens(args.corpus))
    A = A.astype(args.dtype)
    U, s, Vt = svds(A, args.k, tol=args.tol**0.5, solver="propack", rng=0)  # svds squares its tolerance.
    with args.output.open("w") as stream:
        print(len(words), args.k, file=stream)
        line_format = "%s" + " %.7f" * args.k + "\n"
        stream.writelines(line_format % (word, *row.tolist()) for word, row in zip(words, U * s**0.5, strict=True))

    start = time.perf_counter()
    residuals = np.hypot(np.linalg.norm(A @ Vt.T - U * s, axis=0), np.linalg.norm(A.T @ U - Vt.T * s, axis=0))
    return {"residual": float((residuals / s).max()), "verification_seconds": time.perf_counter() - start}


def embed_with_gensim(args: argparse.Namespace) -> dict:
    from gensim.models import FastText, Word2Vec

    tokens = read_tokens(args.corpus)
    sentences = [tokens[start : start + SENTENCE_TOKENS] for start in range(0, len(tokens), SENTENCE_TOKENS)]
    model_class = FastText if args.worker == "fasttext" else Word2Vec
    model = model_class(sentences, sg=1, vector_size=args.k, epochs=args.epochs, workers=args.threads)
    model.wv.save_word2vec_format(str(args.output))
    return {}


def build_command(solver: str, corpus: Path, output: Path, args: argparse.Namespace) -> list[object]:
    options = [corpus, "--output", output, "-k", args.k, "--dtype", args.dtype, "--tol", args.tol]
    options += ["--threads", args.threads]
    if solver == "graphsvd":
        return [sys.executable, "-m", "graphsvd", "embed", "--json", *options]
    python = [sys.executable] if solver == "propack" else GENSIM_PYTHON
    return [*python, __file__, "--worker", solver, "--epochs", args.epochs, *options]


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(command: list[object]) -> tuple[float, float, float]:
    """Return the command's wall-clock seconds, its CPU seconds, and the largest relative residual that it reports."""
    start, cpu_start = time.perf_counter(), get_child_cpu_seconds()
    report = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
    excluded = report.get("verification_seconds", 0)
    cpu_seconds = get_child_cpu_seconds() - cpu_start - excluded
    return time.perf_counter() - start - excluded, cpu_seconds, report.get("residual", np.nan)


def compare_solvers(args: argparse.Namespace, directory: Path) -> None:
    output, warm_up_corpus = directory / "vectors.txt", directory / "warm_up.txt"
    if "graphsvd" in args.solvers:
        word_numbers = np.random.default_rng(0).integers(WARM_UP_WORDS, size=WARM_UP_TOKENS)
        warm_up_corpus.write_text(" ".join(f"w{number}" for number in word_numbers))
        time_command([*build_command("graphsvd", warm_up_corpus, output, args), "-k", 20])
    for solver in args.solvers:
        seconds, cpu_seconds, residual = time_command(build_command(solver, args.corpus, output, args))
        print(f"{solver}: {seconds:.2f} s, {cpu_seconds:.2f} s of CPU, residual {residual:.0e}", flush=True)
        if args.sets:
            subprocess.run([sys.executable, "-m", "graphsvd", "evaluate", output, *args.sets], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="English text, plain or gzipped")
    parser.add_argument("sets", type=Path, nargs="*", help="similarity ratings or analogies")
    parser.add_argument("-k", type=int, default=300)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=SOLVERS[:2])
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--tol", type=float, default=1e-3)
    parser.add_argument("--epochs", type=int, default=5, help="for skip-gram and fastText")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--worker", choices=SOLVERS[1:], help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        print(json.dumps(embed_with_propack(args) if args.worker == "propack" else embed_with_gensim(args)))
        return
    with tempfile.TemporaryDirectory() as directory:
        compare_solvers(args, Path(directory))


if __name__ == "__main__":
    main()
