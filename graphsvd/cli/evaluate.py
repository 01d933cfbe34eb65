from dataclasses import asdict
from pathlib import Path

import click

from graphsvd.cli import display, options, text_options


@click.command()
@click.argument("vectors_path", metavar="VECTORS", type=options.PATH_TYPE)
@click.argument("test_paths", metavar="SET...", nargs=-1, required=True, type=options.PATH_TYPE)
@options.as_json
def evaluate(vectors_path: Path, test_paths: tuple[Path, ...], as_json: bool) -> None:
    """Score word vectors on similarity ratings or analogies.

    VECTORS is a word2vec, fastText or GloVe file. Each line of a SET has two words and a rating, or four words.
    """
    from graphsvd.formats.corpora.evaluation_sets import read_evaluation_set
    from graphsvd.text.vectors import WordVectors

    test_sets = {str(path): read_evaluation_set(path) for path in test_paths}
    vectors = WordVectors.load(vectors_path)
    scores = {name: asdict(vectors.evaluate(test_set)) for name, test_set in test_sets.items()}
    if as_json:
        display.print_json({"words": len(vectors), "k": vectors.vectors.shape[1], "scores": scores})
    else:
        text_options.print_scores(scores)
