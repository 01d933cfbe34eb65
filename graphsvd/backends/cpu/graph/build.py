"""Build the graph's adjacencies from the arrays of a canonical CSR or CSC matrix."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphsvd.backends.cpu.graph import entries, ordering
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.ordering import VertexOrder
from graphsvd.backends.cpu.graph.transposition import transpose_adjacency
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.simd import load_scalar, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

NARROW_FROM = 2**20  # A graph with fewer edges fits in cache, and narrow dtypes would only add kernels to compile.
TASK_EDGES = 2**15


def compute_degree_permutation(degrees: np.ndarray) -> np.ndarray | None:
    """Return the vertices in order of decreasing degree class, or None if renumbering them would gain nothing."""
    return ordering.order_by_degree(degrees).permutation


def choose_neighbour_dtype(vertex_count: int, edge_count: int) -> np.dtype:
    """Return the dtype for indices of `vertex_count` vertices."""
    return np.dtype(np.uint16 if vertex_count <= 2**16 and edge_count >= NARROW_FROM else np.uint32)


def _create_narrow_adjacency(
    offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, neighbour_count: int, weight_dtype: np.dtype | None
) -> Adjacency:
    edge_count = len(values)
    unsigned_indices = indices.view(f"u{indices.itemsize}")
    neighbours = entries.convert_values(unsigned_indices, choose_neighbour_dtype(neighbour_count, edge_count))
    if edge_count >= NARROW_FROM:
        values = entries.convert_values(values, weight_dtype or entries.find_narrowest_dtype(values))
    return Adjacency(offsets.astype(np.int64, copy=False), neighbours, values)


@parallel_kernel
def _permute_edges(
    task_indices: Any,
    vertex_bounds: Any,
    permutation: Any,
    inverse_permutation: Any,
    offsets: Any,
    neighbours: Any,
    weights: Any,
    new_offsets: Any,
    new_neighbours: Any,
    new_weights: Any,
) -> None:
    for task_index in task_indices:
        for vertex in range(vertex_bounds[task_index], vertex_bounds[task_index + 1]):
            old_vertex = load_scalar(permutation, vertex)
            shift = load_scalar(new_offsets, vertex) - load_scalar(offsets, old_vertex)
            for edge in range(load_scalar(offsets, old_vertex), load_scalar(offsets, old_vertex + 1)):
                store_scalar(
                    new_neighbours, edge + shift, load_scalar(inverse_permutation, load_scalar(neighbours, edge))
                )
                store_scalar(new_weights, edge + shift, load_scalar(weights, edge))


def build_symmetric_adjacency(offsets: np.ndarray, indices: np.ndarray, values: np.ndarray) -> Adjacency:
    """Return the adjacency of a square matrix, with the same numbering for its rows and its columns."""
    vertex_count = len(offsets) - 1
    original = _create_narrow_adjacency(offsets, indices, values, vertex_count, None)
    permutation, new_offsets = ordering.order_by_degree(np.diff(offsets))
    if permutation is None:
        return original
    inverse_permutation = np.empty(vertex_count, original.neighbours.dtype)
    inverse_permutation[permutation] = np.arange(vertex_count)
    bounds = np.append(np.searchsorted(new_offsets, np.arange(0, len(values), TASK_EDGES)), vertex_count)
    old_edges = original.offsets, original.neighbours, original.weights
    new_edges = new_offsets, np.empty_like(original.neighbours), np.empty_like(original.weights)
    threads.run_kernel(
        _permute_edges, len(bounds) - 1, bounds, permutation, inverse_permutation, *old_edges, *new_edges
    )
    return Adjacency(*new_edges, permutation)


def build_adjacencies(
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    minor_count: int,
    renumber: bool = True,
    weight_dtype: np.dtype | None = None,
) -> tuple[Adjacency, Adjacency]:
    """Return the adjacency of the major axis, which these arrays describe, and that of the minor axis.

    `weight_dtype` is the narrowest dtype of `values`, if the caller already knows it.
    """
    major_count, edge_count = len(offsets) - 1, len(values)
    major = _create_narrow_adjacency(offsets, indices, values, minor_count, weight_dtype)
    major_order = VertexOrder(None, major.offsets)
    if renumber and major_count >= ordering.MIN_EMPTY_VERTICES:
        major_order = ordering.order_by_degree(np.diff(offsets))
    minor_order = ordering.order_vertices(ordering.count_degrees(major.neighbours, minor_count), renumber)
    minor = transpose_adjacency(major, major_order, minor_order, choose_neighbour_dtype(major_count, edge_count))
    if major_order.permutation is None and minor_order.permutation is None:
        return major, minor

    # Transposing back renumbers the major axis, and sorts each vertex's neighbours by their new indices.
    neighbour_dtype = major.neighbours.dtype
    del major
    target_order = VertexOrder(None, np.require(major_order.offsets, requirements="W"))
    major = transpose_adjacency(minor, VertexOrder(None, minor.offsets), target_order, neighbour_dtype)
    return replace(major, permutation=major_order.permutation), minor
