"""A sparse Hermitian matrix as an operator, with one adjacency for both axes, and the tests of symmetry."""

from typing import Any

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.engine.superstep import Gather, run_superstep
from graphsvd.backends.cpu.graph import entries
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.operators.base import EngineOperator
from graphsvd.backends.cpu.runtime import threads
from graphsvd.interface.indexing import ROWS, IndexMap
from graphsvd.interface.symmetry import MAX_ASYMMETRY, are_products_equal, create_probe_vector


class HermitianGraphOperator(EngineOperator):
    def __init__(self, adjacency: Adjacency, dtype: np.dtype, scale_factor: float, vector_count: int) -> None:
        """Blocks omit the trailing isolated vertices, except for enough of them to form `vector_count` null vectors."""
        self.adjacency, self.dtype, self.scale_factor, self.nnz = adjacency, dtype, scale_factor, len(adjacency.weights)
        length = min(len(adjacency), _count_connected_vertices(adjacency) + vector_count)
        self.shape, self.index_maps = (length, length), (IndexMap(len(adjacency), adjacency.permutation),) * 2

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        for gather in gathers:
            run_superstep([self.adjacency], [gather._replace(axis=ROWS)])

    def compute_squared_norm(self) -> float:
        return entries.compute_squared_norm(self.adjacency.weights)


def _count_connected_vertices(adjacency: Adjacency) -> int:
    """Return the first index from which no vertex has an edge in either direction, not even a stored zero."""
    if adjacency.occupied_count == len(adjacency):
        return len(adjacency)
    neighbours = adjacency.neighbours
    maxima = threads.map_ranges(lambda span: int(neighbours[span].max()), len(neighbours), 1)
    return max(adjacency.occupied_count, max(maxima, default=-1) + 1)


def is_sparse_hermitian(A: Any) -> bool:
    """Test a canonical square array without building its graph."""
    A = type(A)((entries.normalise_values(A.data)[0], A.indices, A.indptr), shape=A.shape)
    x = create_probe_vector(A.shape[0], A.dtype)
    product, transposed_product = threads.map_tasks(lambda axis: (A, A.T)[axis] @ x, 2)
    return are_products_equal(product, transposed_product.conj())


def is_array_hermitian(A: np.ndarray) -> bool:
    dtype = dtypes.get_working_dtype(A.dtype)
    limit = MAX_ASYMMETRY * dtypes.get_epsilon(dtype) * entries.find_max_magnitude(entries.convert_values(A, dtype))

    def match_columns(rows: slice) -> bool:
        return bool(np.abs(A[rows].astype(dtype) - A[:, rows].T.conj()).max() <= limit)

    return all(threads.map_ranges(match_columns, len(A), A[:1].nbytes))
