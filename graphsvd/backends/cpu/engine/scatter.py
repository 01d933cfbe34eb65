"""The scatter phase, which computes a value for each edge from its two endpoints."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from graphsvd.backends.cpu.engine.sync import get_whole_vertices
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    create_zero_vector,
    load_scalar,
    load_vector,
    store_scalar,
    sum_lanes,
)
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel, parallel_kernel

EDGE_BYTES = 16  # This approximates the size of an edge's temporary values.


def rescale_edges(
    A: Any,
    row_factors: np.ndarray,
    column_factors: np.ndarray,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Any:
    """Return a CSR matrix with A's structure, and the values transform(row factor · value · column factor)."""
    values = np.empty_like(A.data)

    def rescale_range(edges: slice) -> None:
        extremes = np.array([edges.start, edges.stop - 1], A.indptr.dtype)
        first_row, last_row = np.searchsorted(A.indptr, extremes, "right") - 1
        degrees = np.diff(A.indptr[first_row : last_row + 2].clip(edges.start, edges.stop))
        row_scaled = np.repeat(row_factors[first_row : last_row + 1], degrees) * A.data[edges]
        values[edges] = transform(row_scaled * column_factors[A.indices[edges]])

    threads.map_ranges(rescale_range, A.nnz, EDGE_BYTES)
    return type(A)((values, A.indices, A.indptr), shape=A.shape)


@cache
def _create_residual_kernel(width: int) -> ParallelKernel:
    @parallel_kernel
    def compute_residuals(
        task_indices: Any,
        slices: Any,
        offsets: Any,
        neighbours: Any,
        weights: Any,
        X: Any,
        Y: Any,
        out: Any,
        squared_sums: Any,
    ) -> None:
        zero = create_zero_vector(X, width)
        for task_index in task_indices:
            for vertex in get_whole_vertices(slices, offsets, task_index):
                row, squared_sum = load_vector(X, vertex, zero), 0.0
                for edge in range(load_scalar(offsets, vertex), load_scalar(offsets, vertex + 1)):
                    value = sum_lanes(add_scaled(zero, row, load_vector(Y, load_scalar(neighbours, edge), zero)))
                    if len(out):
                        value = load_scalar(weights, edge) - value
                        store_scalar(out, edge, value)
                    squared_sum += value * value
                squared_sums[vertex] = squared_sum

    return compute_residuals


def compute_edge_residuals(adjacency: Adjacency, X: np.ndarray, Y: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write weight − X[vertex] · Y[neighbour] to `out` for each edge. Return each vertex's sum of their squares.

    The blocks X and Y are real, and their width is a power of two.
    """
    squared_sums = np.empty(len(adjacency))
    args = adjacency.slices, adjacency.offsets, adjacency.neighbours, adjacency.weights, X, Y, out, squared_sums
    kernel = _create_residual_kernel(X.shape[1])
    threads.run_kernel(kernel, len(adjacency.slices), *args, thread_limit=adjacency.thread_limit)
    return squared_sums


def sum_squared_products(adjacency: Adjacency, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return each vertex's sum of (X[vertex] · Y[neighbour])² over its edges."""
    return compute_edge_residuals(adjacency, X, Y, np.empty(0, X.dtype))
