"""The public Graph: build once, solve many times."""

from typing import Any, Self, Unpack

import numpy as np
from scipy.sparse.linalg import LinearOperator

from graphsvd.backends.cpu.runtime import threads as thread_pool
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import resolution
from graphsvd.inputs.products import multiply_source
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.storage.atomic import PathLike


class Graph(LinearOperator):
    """A matrix as a bipartite graph of row and column vertices. Every solver takes it in place of the matrix.

    It is a SciPy LinearOperator: `graph @ X` and `graph.H @ Y` multiply on the engine, and SciPy's own solvers take it.
    The graph may share memory with the matrix, so build a new one after changing the matrix.
    """

    def __init__(self, A: Any, *, threads: int | None = None, **reading: Unpack[ReadOptions]) -> None:
        with thread_pool.limit_threads(threads):
            source = resolution.resolve_input(A, **reading)
            self._source = source.with_matrix(source.build_graph().share_symmetric_adjacency())
        super().__init__(source.dtype, source.shape)
        self.nnz = self._source.nnz
        self.row_ids, self.column_ids = source.row_ids, source.column_ids

    def __repr__(self) -> str:
        return f"<Graph of {self.shape[0]:,} rows, {self.shape[1]:,} columns and {self.nnz:,} {self.dtype} edges>"

    def __matmul__(self, X: Any) -> Any:
        return _multiply_checked(self, X)

    def _matmat(self, X: np.ndarray) -> np.ndarray:
        return multiply_source(self._source, ROWS, X)

    def _adjoint(self) -> "AdjointGraph":
        return AdjointGraph(self)

    def save(self, folder: PathLike) -> None:
        """Write a directory that `Graph.open` maps."""
        from graphsvd.formats import graph_directory

        graph_directory.save_graph(
            folder, self._source.build_graph(), self.row_ids, self.column_ids, self._source.origin
        )

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Map a saved graph. Its edges stay on disk, and in the system's page cache as far as they fit."""
        return cls(resolution.open_graph(folder))


class AdjointGraph(LinearOperator):
    """A graph's conjugate transpose."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.dtype, graph.shape[::-1])
        self.graph = graph

    def __matmul__(self, Y: Any) -> Any:
        return _multiply_checked(self, Y)

    def _matmat(self, Y: np.ndarray) -> np.ndarray:
        return multiply_source(self.graph._source, COLUMNS, Y)

    def _adjoint(self) -> Graph:
        return self.graph


def _multiply_checked(operator: LinearOperator, X: Any) -> Any:
    """Check the shapes here, because SciPy's error message does not name them."""
    if not isinstance(X, LinearOperator) and (np.ndim(X) not in (1, 2) or np.shape(X)[0] != operator.shape[1]):
        rows, columns = operator.shape
        raise InputError(f"a {rows} × {columns} matrix cannot multiply an array of shape {np.shape(X)}")
    return operator.dot(X)
