import time
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, options, text_options
from graphsvd.text.options import DOCUMENT_WEIGHTS, NOISE_LEVEL

WORDS_PER_TOPIC = 10


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.option("-o", "--output", type=options.PATH_TYPE, help="Write the index, an .npz file, for `graphsvd search`.")
@click.option("-k", "k", type=click.IntRange(1), help="Dimensions.  [default: 3.3 sqrt(documents), at most 300]")
@click.option("--topics", type=click.IntRange(1), default=10, help="Leading topics to print.")
@click.option("--weight", type=click.Choice(DOCUMENT_WEIGHTS), default=DOCUMENT_WEIGHTS[0], help="The term weighting.")
@click.option("--language", help="Stem the words with Snowball's stemmer for this language, such as english.")
@click.option("--min-count", default=1, help="Drop words with fewer occurrences.")
@text_options.corpus_options
@text_options.solver_options
@options.as_json
def lsa(
    sources: tuple[Path, ...], output: Path | None, topics: int, reading: dict[str, Any], as_json: bool, **settings: Any
) -> None:
    """Index documents for search, and print their leading topics.

    SOURCE is a directory or several files (one document per file), a text file (one document per line), tables with a
    column of text, or counts with one row per document. For a table of texts, --columns selects the text and --labels
    the ids.
    """
    start = time.perf_counter()
    from graphsvd.storage import atomic
    from graphsvd.text.index import lsa as build_index

    output_paths = [output] if output else []
    atomic.check_writable(output_paths, text_options.list_input_files(sources, settings))
    with text_options.capture_warnings() as notes:
        index = build_index(sources, **text_options.build_keywords(settings), **reading)
    if output:
        index.save(output)
    summary = {
        "read_as": index.description,
        "notes": notes,
        "documents": len(index),
        "words": len(index.words),
        "k": len(index.s),
        "singular_values": index.s,
        "topics": index.topics(topics, WORDS_PER_TOPIC),
        "seconds": time.perf_counter() - start,
        "written": output_paths,
    }
    if as_json:
        display.print_json(summary)
    else:
        _print_summary(summary, settings["k"])


def _print_summary(summary: dict[str, Any], requested_k: int | None) -> None:
    text_options.print_sentences(f"read as {summary['read_as']}", *summary["notes"])
    limit_note = " (all that the matrix has)" if requested_k and summary["k"] < requested_k else ""
    sizes = f"{summary['documents']:,} documents and {summary['words']:,} words"
    click.echo(f"{sizes} in {summary['k']} dimensions{limit_note}, in {summary['seconds']:.3g} s")
    rows = [(number, _format_topic(topic)) for number, topic in enumerate(summary["topics"], 1)]
    display.print_table(["topic", "words"], rows, 2)
    display.print_written_paths(summary["written"])


def _format_topic(topic: list[tuple[str, float]]) -> str:
    """List the words whose weights have the sign of the largest weight, and then those of the opposite sign."""
    largest = topic[0][1]
    groups = (" ".join(word for word, weight in topic if sign * weight / largest > NOISE_LEVEL) for sign in (1, -1))
    return "  vs.  ".join(filter(None, groups))
