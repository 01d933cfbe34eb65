"""`load`: open a file that any `save` method wrote."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphsvd.errors import InputError
from graphsvd.storage import archive
from graphsvd.storage.atomic import PathLike

ZIP_SIGNATURE = b"PK\x03\x04"


def load(path: PathLike) -> Any:
    """Open a saved result, recommender, predictor or document index, or a file of word vectors."""
    if not _is_archive(path):
        return _load_word_vectors(path)
    kind, values = archive.load_archive(path)
    for saved_class in _iterate_saved_classes():
        if kind == saved_class.KIND:
            return saved_class.from_archive(values)
    raise InputError(f"{path} holds a {kind}, not a result or a model")


def _iterate_saved_classes() -> Iterator[Any]:
    """Yield the classes that have `KIND` and `from_archive`. Imports are lazy, so that loading a result is fast."""
    from graphsvd.results.eigen_result import EigenResult
    from graphsvd.results.graph_embedding import GraphEmbedding
    from graphsvd.results.result import Result

    yield from (Result, EigenResult, GraphEmbedding)

    from graphsvd.text.index import DocumentIndex

    yield DocumentIndex

    from graphsvd.ratings.prediction import Predictor
    from graphsvd.ratings.recommender import Recommender

    yield from (Recommender, Predictor)


def _is_archive(path: PathLike) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
    return True  # `load_archive` then reports why the file cannot be read.


def _load_word_vectors(path: PathLike) -> Any:
    from graphsvd.text.vectors import WordVectors

    try:
        return WordVectors.load(path)
    except InputError as error:
        raise InputError(f"{path} was not saved by graphsvd, or is damaged. Read as word vectors: {error}") from error
