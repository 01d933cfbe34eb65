"""Truncated SVD, PCA and eigenvalues of large sparse matrices, on a parallel graph engine.

Names are imported on first use, so that `graphsvd --help` loads neither SciPy nor Numba.
"""

import threading
from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphsvd.errors import InputError, NotConverged

if TYPE_CHECKING:
    from graphsvd.api.eigen import eigen
    from graphsvd.api.factorize import pca, svd
    from graphsvd.api.graph import Graph
    from graphsvd.api.graph_embedding import embed_graph
    from graphsvd.api.graphlab import LanczosRun, lanczos
    from graphsvd.api.progress import Step
    from graphsvd.api.randomized import diffsnorm, pcafast
    from graphsvd.arpack.eigsh import eigsh
    from graphsvd.arpack.svds import svds
    from graphsvd.formats.data import Data
    from graphsvd.formats.options import ReadOptions
    from graphsvd.formats.reading import read
    from graphsvd.loading import load
    from graphsvd.ratings.prediction import Predictor, predict
    from graphsvd.ratings.ranking import recommend
    from graphsvd.ratings.recommender import Recommender
    from graphsvd.results.eigen_result import EigenResult
    from graphsvd.results.graph_embedding import GraphEmbedding
    from graphsvd.results.result import Result
    from graphsvd.text.embedding import Embedding, embed
    from graphsvd.text.index import DocumentIndex, lsa
    from graphsvd.text.vectors import Alignment, WordVectors

__version__ = "0.3.0"
__all__ = [
    "Alignment", "Data", "DocumentIndex", "EigenResult", "Embedding", "Graph", "GraphEmbedding", "InputError",
    "LanczosRun", "NotConverged", "Predictor", "ReadOptions", "Recommender", "Result", "Step", "WordVectors",
    "diffsnorm", "eigen", "eigsh", "embed", "embed_graph", "lanczos", "load", "lsa", "pca", "pcafast", "predict",
    "read", "recommend", "svd", "svds",
]  # fmt: skip

_MODULES = {
    "api.eigen": ("eigen",),
    "results.eigen_result": ("EigenResult",),
    "api.factorize": ("pca", "svd"),
    "api.graph": ("Graph",),
    "api.graph_embedding": ("embed_graph",),
    "results.graph_embedding": ("GraphEmbedding",),
    "api.graphlab": ("LanczosRun", "lanczos"),
    "api.progress": ("Step",),
    "api.randomized": ("diffsnorm", "pcafast"),
    "results.result": ("Result",),
    "arpack.eigsh": ("eigsh",),
    "arpack.svds": ("svds",),
    "formats.data": ("Data",),
    "formats.options": ("ReadOptions",),
    "formats.reading": ("read",),
    "loading": ("load",),
    "ratings.prediction": ("Predictor", "predict"),
    "ratings.ranking": ("recommend",),
    "ratings.recommender": ("Recommender",),
    "text.embedding": ("Embedding", "embed"),
    "text.index": ("DocumentIndex", "lsa"),
    "text.vectors": ("Alignment", "WordVectors"),
}
_DROP_INS = ("scanpy", "sklearn")


def _import_thread_executor() -> None:
    """Import a module that SciPy needs, and that a thread cannot import after the main script has ended."""
    try:
        import_module("concurrent.futures.thread")
    except RuntimeError:  # It is too late for the module's exit handler, which only stops idle executors.
        from unittest import mock

        with mock.patch.object(threading, "_register_atexit"):
            import_module("concurrent.futures.thread")


_import_thread_executor()


def __getattr__(name: str) -> Any:
    if name in _DROP_INS:
        return import_module(f"graphsvd.{name}")
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"graphsvd.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'graphsvd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_DROP_INS]
