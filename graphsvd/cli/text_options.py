"""The options and the output that the text commands share."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, options
from graphsvd.text.options import DEFAULT_TOLERANCE, DTYPES, SPLIT_MODES, TokenizerOptions

corpus_options = options.combine_decorators(
    click.option("--encoding", help="The encoding of the text.  [default: UTF-8, UTF-16 or UTF-32]"),
    click.option("--lower/--keep-case", default=TokenizerOptions.lower, help="Convert the text to lower case."),
    click.option(
        "--split", type=click.Choice(SPLIT_MODES), default=TokenizerOptions.split, help="How to split text into words."
    ),
    click.option("--stop-words", type=options.PATH_TYPE, help="A file of words to drop."),
    click.option("--counts/--text", default=None, help="What the input holds.  [default: inferred]"),
    click.option("--words", type=options.PATH_TYPE, help="A file with one word per line, for counts without ids."),
    options.matrix_read_options,
)
solver_options = options.combine_decorators(
    click.option("--dtype", type=click.Choice(DTYPES), default=DTYPES[0], help="The precision of the SVD."),
    click.option("--tol", default=DEFAULT_TOLERANCE, help="The largest residual, relative to its singular value."),
    click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where the SVD runs.  [default: cpu]"),
    options.threads,
    options.seed,
)


def list_input_files(sources: Sequence[Path], settings: dict[str, Any]) -> list[Path]:
    """Return the files that no output may replace."""
    from graphsvd.formats import reading
    from graphsvd.formats.corpora import saved_matrices

    word_lists = [path for path in (settings["words"], settings["stop_words"]) if path]
    return [*reading.list_input_files(sources), *map(saved_matrices.get_metadata_path, sources), *word_lists]


def build_keywords(settings: dict[str, Any]) -> dict[str, Any]:
    """Convert the values of the command's options to keyword arguments of `embed` or `lsa`."""
    from graphsvd.formats import files, glove

    keywords = {name: value for name, value in settings.items() if value is not None}
    if "words" in keywords:
        keywords["words"] = glove.read_vocabulary(keywords["words"])
    if "stop_words" in keywords:
        with files.open_text(keywords["stop_words"]) as stream:
            keywords["stop_words"] = stream.read().replace(",", " ").split()
    if display.is_terminal():
        display.announce_compilation()
    return keywords | {"progress": display.is_terminal()}


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the messages of the block's warnings when the block ends."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        yield messages
    messages += [str(record.message) for record in records]


def print_sentences(*sentences: str) -> None:
    for sentence in sentences:
        click.echo(display.escape_unprintable(sentence[0].upper() + sentence[1:]))


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    """Print a table for the similarity sets and one for the analogy sets. `scores` maps a set's name to its score."""
    named_scores = []
    for name, score in scores.items():
        named_scores.append((name, score))
        named_scores += [(f"  {kind}", score[kind]) for kind in ("semantic", "syntactic") if score.get(kind)]
    for measure, title, total in ("spearman", "Spearman's ρ", "pairs"), ("accuracy", "accuracy", "questions"):
        rows = [
            (
                name,
                "none" if score[measure] is None else f"{score[measure]:.3f}",
                f"{score['covered']:,} of {score[total]:,}",
            )
            for name, score in named_scores
            if measure in score
        ]
        if rows:
            display.print_table(["", title, f"{total} covered"], rows, 1)
