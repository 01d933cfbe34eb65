from pathlib import Path

import click

from graphsvd.cli import display, options
from graphsvd.errors import InputError

PREVIEW_WIDTH = 70  # This many characters leave room for the score and the id on a terminal of 100 columns.


@click.command()
@click.argument("index_path", metavar="INDEX", type=options.PATH_TYPE)
@click.argument("words", metavar="QUERY...", nargs=-1)
@click.option("--like", metavar="ID", help="Find the documents that are most similar to this one, without a query.")
@click.option("-n", "n", type=click.IntRange(1), default=10, help="Documents to show.")
@click.option("--exact/--no-exact", default=True, help="Blend in exact matches, and rank rare words first.")
@click.option("--feedback/--no-feedback", default=True, help="Move the query towards its top documents.")
@options.as_json
def search(
    index_path: Path, words: tuple[str, ...], like: str | None, n: int, exact: bool, feedback: bool, as_json: bool
) -> None:
    """The documents that best match a query, in an index from `graphsvd lsa`."""
    if bool(words) == (like is not None):
        raise click.UsageError("give either a query or --like ID")
    from graphsvd.storage import archive
    from graphsvd.text.index import DocumentIndex

    kind, values = archive.load_archive(index_path)
    if kind != DocumentIndex.KIND:
        raise InputError(f"{index_path} holds a {kind}, not an index of documents: create one with `graphsvd lsa`")
    index = DocumentIndex.from_archive(values)
    query = list(words) if index.tokenizer else " ".join(words)  # Without the user's tokenizer, an argument is a token.
    hits = index.search(query, n, exact=exact, feedback=feedback) if like is None else index.similar(like, n)
    unknown_words = index.unknown(query)
    if as_json:
        results = [{"id": id, "score": score, "start": index.start(id)} for id, score in hits]
        display.print_json({"results": results, "unknown": unknown_words})
        return
    if unknown_words:
        click.echo(f"Ignored words that are not in the index: {display.escape_unprintable(', '.join(unknown_words))}")
    rows = [(f"{score:.3f}", id, _truncate_preview(index.start(id))) for id, score in hits]
    display.print_table(["score", "document", "begins"], rows, 3)


def _truncate_preview(text: str) -> str:
    return text if len(text) <= PREVIEW_WIDTH else f"{text[: PREVIEW_WIDTH - 3]}..."
