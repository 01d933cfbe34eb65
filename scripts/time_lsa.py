"""Time `graphsvd.lsa` and gensim on the entries of a dictionary, or score both on two test collections.

    python scripts/time_lsa.py                          # 126,000 entries of dict-gcide; gensim takes minutes
    python scripts/time_lsa.py --copies 10              # ten times as many, without gensim
    python scripts/time_lsa.py --retrieval DIRECTORY    # mean average precision on MED and Cranfield

Each library runs in a new process, and is timed from a list of texts in memory to a searchable index, including its
imports. graphsvd first runs on a part of the entries, so that its kernels are compiled. gensim runs `Dictionary`,
`TfidfModel` and `LsiModel` with their defaults, and does not compute the document vectors, which graphsvd's time
includes. gensim has no build for Python 3.14, so `uv` runs it in a separate environment.
"""

import argparse
import gzip
import json
import re
import resource
import string
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

GENSIM_PYTHON = ["uv", "run", "--quiet", "--python", "3.13", "--with", "gensim", "--no-project", "python"]
DICTIONARY = Path("/usr/share/dictd/gcide")
BASE64_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
WORD = re.compile(r"[a-z0-9]+(?:['_][a-z0-9]+)*")
LONG_WORD = re.compile(r"[a-z]{11,}")  # Each copy respells these, so that the vocabulary grows as in real text.
WARM_UP_ENTRIES = 20_000  # This many entries use the same kernels as the whole dictionary.
COLLECTIONS = {"MED": ("MED.ALL", "MED.QRY", "MED.REL"), "Cranfield": ("cran.all.1400", "cran.qry", "cranqrel")}
NOT_RELEVANT = -1  # This is a grade in Cranfield's judgements.

type Ranker = Callable[[str], Sequence[int]]


def read_dictionary_entries() -> list[str]:
    """dictd's index has each headword's offset and length in base 64. Several headwords may share an entry."""

    def decode_number(digits: str) -> int:
        return sum(BASE64_DIGITS.index(digit) * 64**exponent for exponent, digit in enumerate(reversed(digits)))

    content = gzip.decompress(DICTIONARY.with_suffix(".dict.dz").read_bytes())
    lines = DICTIONARY.with_suffix(".index").read_text(errors="replace").splitlines()
    spans = sorted({tuple(map(decode_number, line.split("\t")[-2:])) for line in lines})
    return [content[start : start + length].decode(errors="replace") for start, length in spans]


def replicate_texts(texts: list[str], copies: int) -> Iterator[str]:
    """Yield the texts, and then new texts that join the first half of one to the second half of another."""
    yield from texts
    rng = np.random.default_rng(0)
    for copy in range(1, copies):
        words = [LONG_WORD.sub(rf"\g<0>{copy}", text).split() for text in texts]
        for first, other in zip(words, rng.permutation(len(words)), strict=True):
            yield " ".join(first[: len(first) // 2] + words[other][len(words[other]) // 2 :])


class GensimIndex:
    def __init__(self, texts: Sequence[str], **options: int) -> None:
        from gensim.corpora import Dictionary
        from gensim.models import LsiModel, TfidfModel

        token_lists = [WORD.findall(text.lower()) for text in texts]
        self.dictionary = Dictionary(token_lists)
        self.bags = [self.dictionary.doc2bow(tokens) for tokens in token_lists]
        self.tfidf = TfidfModel(self.bags)
        self.model = LsiModel(self.tfidf[self.bags], id2word=self.dictionary, random_seed=0, **options)

    def create_ranker(self) -> Ranker:
        from gensim.similarities import MatrixSimilarity

        similarities = MatrixSimilarity(self.model[self.tfidf[self.bags]], num_features=self.model.num_topics)

        def rank_documents(query: str) -> list[int]:
            bag = self.dictionary.doc2bow(WORD.findall(query.lower()))
            return np.argsort(-similarities[self.model[self.tfidf[bag]]]).tolist()

        return rank_documents


def time_library(library: str, k: int, copies: int, entry_count: int | None) -> dict:
    texts = list(replicate_texts(read_dictionary_entries()[:entry_count], copies))
    start = time.perf_counter()
    if library == "gensim":
        index = GensimIndex(texts, num_topics=k)
        word_count, k = len(index.dictionary), index.model.projection.u.shape[1]
    else:
        import graphsvd

        word_count, k = graphsvd.lsa(texts, k).V.shape
    seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"documents": len(texts), "words": word_count, "k": k, "seconds": seconds, "peak_bytes": peak_bytes}


def run_worker(library: str, *arguments: object) -> dict:
    """Run this script for one library in a new process, and return the JSON that it prints."""
    python = GENSIM_PYTHON if library == "gensim" else [sys.executable]
    command = [*python, __file__, "--worker", library, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare_times(libraries: list[str], k: int, copies: int, entry_count: int | None) -> None:
    run_worker("graphsvd", "-k", k, "--entries", min(entry_count or WARM_UP_ENTRIES, WARM_UP_ENTRIES))
    print(f"{'':10}{'documents':>11}{'words':>11}{'k':>5}{'seconds':>9}{'peak GB':>9}")
    seconds = {}
    for library in libraries:
        run = run_worker(library, "-k", k, "--copies", copies, *(["--entries", entry_count] if entry_count else []))
        seconds[library] = run["seconds"]
        sizes = f"{run['documents']:11,}{run['words']:11,}{run['k']:5}"
        print(f"{library:10}{sizes}{run['seconds']:9.1f}{run['peak_bytes'] / 1e9:9.2f}", flush=True)
    if "gensim" in seconds:
        print(f"graphsvd is {seconds['gensim'] / seconds['graphsvd']:.1f} times as fast")


def read_abstracts(path: Path) -> list[str]:
    """In SMART's files, .I starts a record and .W starts its text."""
    return [record.partition(".W")[2] for record in re.split(r"(?m)^\.I .*", path.read_text())[1:]]


def create_ranker(library: str, texts: list[str], language: str | None) -> Ranker:
    if library == "gensim":
        return GensimIndex(texts).create_ranker()
    import graphsvd

    index = graphsvd.lsa(texts, language=language)
    return lambda query: [int(id) for id, _ in index.search(query, len(texts))]


def score_collection(directory: Path, name: str, library: str, language: str | None) -> float:
    """Return the mean average precision of a library with its default options."""
    documents_path, queries_path, judgements_path = (directory / file for file in COLLECTIONS[name])
    rank_documents = create_ranker(library, read_abstracts(documents_path), language)
    queries, relevant_documents = read_abstracts(queries_path), defaultdict(set)
    for query, document, grade in np.loadtxt(judgements_path, int):
        if grade != NOT_RELEVANT:
            relevant_documents[query - 1].add(document - 1)
    average_precisions = []
    for query, documents in relevant_documents.items():
        ranks = [rank for rank, document in enumerate(rank_documents(queries[query]), 1) if document in documents]
        average_precisions.append(sum(hit_count / rank for hit_count, rank in enumerate(ranks, 1)) / len(documents))
    return float(np.mean(average_precisions))


def compare_precisions(libraries: list[str], directory: Path) -> None:
    print(f"{'mean average precision':32}", *(f"{name:>10}" for name in COLLECTIONS))
    for library in libraries:
        for options in ([], ["--language", "english"]) if library == "graphsvd" else ([],):
            scores = run_worker(library, "--retrieval", directory, *options)
            print(f"{' '.join([library, *options]):32}", *(f"{score:10.4f}" for score in scores.values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", type=int, default=300)
    parser.add_argument("--copies", type=int, default=1, help="multiply the entries, and skip gensim")
    parser.add_argument("--entries", type=int, help="use only this many entries")
    parser.add_argument("--no-gensim", action="store_true", help="skip gensim")
    parser.add_argument("--retrieval", type=Path, metavar="DIRECTORY", help="score on MED and Cranfield instead")
    parser.add_argument("--worker", choices=["graphsvd", "gensim"], help=argparse.SUPPRESS)
    parser.add_argument("--language", help=argparse.SUPPRESS)
    args = parser.parse_args()
    libraries = ["graphsvd"] if args.no_gensim or args.copies > 1 else ["graphsvd", "gensim"]
    if args.worker and args.retrieval:
        scores = {name: score_collection(args.retrieval, name, args.worker, args.language) for name in COLLECTIONS}
        print(json.dumps(scores))
    elif args.worker:
        print(json.dumps(time_library(args.worker, args.k, args.copies, args.entries)))
    elif args.retrieval:
        compare_precisions(libraries, args.retrieval)
    else:
        compare_times(libraries, args.k, args.copies, args.entries)


if __name__ == "__main__":
    main()
