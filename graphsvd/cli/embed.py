import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, options, text_options
from graphsvd.text.options import DEFAULT_POWER, DEFAULT_RANK, DEFAULT_SUBWORD_WEIGHT, TAPERS, WORD_WEIGHTS
from graphsvd.text.options import CooccurrenceOptions as Defaults


@click.command()
@click.argument("corpus", metavar="CORPUS...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.option("-o", "--output", type=options.PATH_TYPE, help="Write word2vec text, or binary if the suffix is .bin.")
@click.option("--binary", is_flag=True, help="Write word2vec binary with any suffix.")
@click.option("--save-counts", type=options.PATH_TYPE, help="Write the raw counts: .npz, .mtx, .parquet and more.")
@click.option("--save-matrix", type=options.PATH_TYPE, help="Write the PPMI matrix, in the same formats.")
@click.option("--eval", "test_paths", type=options.PATH_TYPE, multiple=True, help="Score on ratings or analogies.")
@click.option("-k", "k", default=DEFAULT_RANK, help="Dimensions.")
@text_options.corpus_options
@click.option("--min-count", default=Defaults.min_count, help="Drop words with fewer occurrences.")
@click.option("--subsample", type=float, help="Subsample more frequent words; 0 keeps all.  [default: 1e-4 or more]")
@click.option("--window", default=Defaults.window, help="Words of context on each side.")
@click.option("--taper", type=click.Choice(TAPERS), default=Defaults.taper, help="How weights fall with distance.")
@click.option("--cross-lines/--stop-at-lines", default=Defaults.cross_lines, help="Whether windows cross line ends.")
@click.option("--phrases", is_flag=True, help="Join words that mostly occur together, such as new_york.")
@click.option("--weight", type=click.Choice(WORD_WEIGHTS), default="auto", help="Use `none` for a weighted matrix.")
@click.option("--smoothing", type=float, help="The exponent of the context counts.  [default: 0.75]")
@click.option("--shift", type=float, help="Subtract log(SHIFT) from the mutual information.  [default: 1]")
@click.option("--power", default=DEFAULT_POWER, help="The exponent of the singular values.")
@click.option(
    "--context/--no-context", default=None, help="Average word and context vectors.  [default: if contexts are words]"
)
@click.option(
    "--subwords", type=float, help=f"The weight of character n-grams.  [default: {DEFAULT_SUBWORD_WEIGHT} for text]"
)
@click.option(
    "--drop-first/--keep-first", default=None, help="Drop the first component.  [default: if all words share it]"
)
@text_options.solver_options
@options.as_json
def embed(
    corpus: tuple[Path, ...],
    output: Path | None,
    binary: bool,
    save_counts: Path | None,
    save_matrix: Path | None,
    test_paths: tuple[Path, ...],
    reading: dict[str, Any],
    as_json: bool,
    **settings: Any,
) -> None:
    """Word vectors from text files, tables of texts, directories, or co-occurrence counts."""
    start = time.perf_counter()
    if not (output or save_counts or save_matrix or test_paths or as_json):
        raise click.UsageError("give -o FILE to save the vectors, or --eval FILE to score them")
    from graphsvd.backends.cpu.runtime import threads
    from graphsvd.formats.corpora import evaluation_sets, saved_matrices
    from graphsvd.storage import atomic
    from graphsvd.text import embedding

    output_paths = [output] if output else []
    for matrix_path in filter(None, [save_counts, save_matrix]):
        output_paths += saved_matrices.list_output_paths(matrix_path)
    atomic.check_writable(output_paths, [*text_options.list_input_files(corpus, settings), *test_paths])
    test_sets = {str(path): evaluation_sets.read_evaluation_set(path) for path in test_paths}
    with threads.limit_threads(settings["threads"]):
        with text_options.capture_warnings() as notes:
            result = embedding.embed(corpus, **text_options.build_keywords(settings), **reading)
        if save_counts:
            result.save_counts(save_counts)
        if save_matrix:
            result.save_matrix(save_matrix)
        if output:
            result.save(output, binary or None)
        scores = {name: asdict(result.evaluate(test_set)) for name, test_set in test_sets.items()}
    summary = {
        "read_as": result.description,
        "notes": notes,
        "words": len(result),
        "k": result.vectors.shape[1],
        "nnz": result.ppmi.matrix.nnz,
        "left_out": len(result.left_out),
        **(asdict(result.statistics) if result.statistics else {}),
        "singular_values": result.singular_values,
        "residual": result.residual,
        "scores": scores,
        "seconds": time.perf_counter() - start,
        "written": output_paths,
    }
    if as_json:
        display.print_json(summary)
    else:
        _print_summary(summary, settings)


def _print_summary(summary: dict[str, Any], settings: dict[str, Any]) -> None:
    text_options.print_sentences(f"read as {summary['read_as']}", *summary["notes"])
    if "tokens" in summary:
        click.echo(f"Counted {summary['tokens']:,} words of text, subsampled at {summary['subsample']:.2g}")
    if settings["phrases"]:
        click.echo(f"Joined {summary['joined']:,} pairs of words into phrases")
    if summary["left_out"]:
        click.echo(f"Left out {summary['left_out']:,} word(s) that lie outside the computed dimensions")
    limit_note = " (all that the matrix has)" if summary["k"] < settings["k"] else ""
    click.echo(f"{summary['words']:,} vectors of {summary['k']} dimensions{limit_note}, in {summary['seconds']:.3g} s")
    text_options.print_scores(summary["scores"])
    display.print_written_paths(summary["written"])
