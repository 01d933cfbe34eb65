from pathlib import Path

import click

from graphsvd.cli import display, options
from graphsvd.errors import InputError


@click.command()
@click.argument("vectors_path", metavar="VECTORS", type=options.PATH_TYPE)
@click.argument("words", metavar="WORD...", nargs=-1, required=True)
@click.option("--plus", metavar="WORD", multiple=True, help="Add this word to the query. May be repeated.")
@click.option("--minus", metavar="WORD", multiple=True, help="Subtract this word from the query. May be repeated.")
@click.option("-n", "n", type=click.IntRange(1), default=10, help="Neighbours to show.")
@options.as_json
def similar(
    vectors_path: Path, words: tuple[str, ...], plus: tuple[str, ...], minus: tuple[str, ...], n: int, as_json: bool
) -> None:
    """The nearest words, by cosine, in a word2vec file.

    Each WORD gets its own neighbours. With --plus or --minus, all the words make one query, as in
    `king --minus man --plus woman`.
    """
    from graphsvd.text.vectors import WordVectors

    vectors = WordVectors.load(vectors_path)
    queries = [(*words, *plus)] if plus or minus else [(word,) for word in words]
    results, errors = {}, {}
    for query_words in queries:
        name = " - ".join([" + ".join(query_words), *minus])
        try:
            results[name] = vectors.similar(query_words, n, minus=minus)
        except InputError as error:
            errors[name] = str(error)
    if not as_json:
        _print_neighbours(results)
    elif results:
        display.print_json({"similar": results, "unanswered": list(errors)})
    if errors:
        raise InputError("; ".join(errors.values()))


def _print_neighbours(results: dict[str, list[tuple[str, float]]]) -> None:
    for index, (name, neighbours) in enumerate(results.items()):
        if index:
            click.echo()
        display.print_table([f"near {name}", "cosine"], [(word, f"{cosine:.3f}") for word, cosine in neighbours], 1)
