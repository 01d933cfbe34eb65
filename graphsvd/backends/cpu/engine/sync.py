"""The sync phase: reductions over vertices. Partial results are summed in task order, in double precision."""

from functools import cache
from typing import Any

import numpy as np

from graphsvd import dtypes
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.slices import END_VERTEX, FIRST_EDGE, FIRST_VERTEX
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    add_vectors,
    create_zero_vector,
    load_scalar,
    load_vector,
    store_vector,
)
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel, parallel_kernel

TASK_VERTICES = 8192  # It determines the rounding of a centred product, whose hash saved checkpoints contain.
CHUNK_TERMS = 128  # A longer running sum would lose accuracy.


def sum_partials(partials: np.ndarray) -> np.ndarray:
    return np.add.reduce(partials, axis=0, dtype=dtypes.get_double_dtype(partials.dtype))


@inline_kernel
def get_whole_vertices(slices: Any, offsets: Any, slice_index: int) -> range:
    """Return a slice's vertices, for a kernel that cannot split a vertex. Such a vertex belongs to its first slice."""
    first_vertex = slices[slice_index, FIRST_VERTEX]
    is_first_slice = slices[slice_index, FIRST_EDGE] == offsets[first_vertex]
    return range(first_vertex, slices[slice_index, END_VERTEX] if is_first_slice else first_vertex)


@cache
def _create_weighted_sum_kernel(width: int) -> ParallelKernel:
    @parallel_kernel
    def sum_rows(task_indices: Any, block: Any, gain: Any, scaled: Any, weights: Any, partials: Any) -> None:
        zero = create_zero_vector(block, width)
        for task_index in task_indices:
            end_vertex = min((task_index + 1) * TASK_VERTICES, len(block))
            total = zero
            for first_vertex in range(task_index * TASK_VERTICES, end_vertex, CHUNK_TERMS):
                chunk_sum = zero
                for vertex in range(first_vertex, min(first_vertex + CHUNK_TERMS, end_vertex)):
                    row = load_vector(block, vertex, zero)
                    if len(gain):
                        row = add_scaled(zero, load_scalar(gain, vertex), row)
                        store_vector(scaled, vertex, row)
                    if len(weights):
                        chunk_sum = add_scaled(chunk_sum, load_scalar(weights, vertex), row)
                total = add_vectors(total, chunk_sum)
            store_vector(partials, task_index, total)

    return sum_rows


def compute_weighted_sum(
    block: np.ndarray, weights: np.ndarray | None, gain: np.ndarray | None, scaled: np.ndarray
) -> np.ndarray:
    """Return Σ weights[v] · gain[v] · block[v]. If there is a gain, also write gain[v] · block[v] to `scaled`."""
    partials = np.empty((ceil_div(len(block), TASK_VERTICES), block.shape[1]), block.dtype)
    gain = np.empty(0, dtypes.get_real_dtype(block.dtype)) if gain is None else gain
    weights = np.empty(0, block.dtype) if weights is None else weights
    kernel = _create_weighted_sum_kernel(block.shape[1])
    threads.run_kernel(kernel, len(partials), block, gain, scaled, weights, partials)
    return sum_partials(partials).astype(block.dtype)


@parallel_kernel
def _accumulate_moments(
    task_indices: Any, slices: Any, offsets: Any, weights: Any, length: int, means: Any, deviations: Any
) -> None:
    for task_index in task_indices:
        for vertex in get_whole_vertices(slices, offsets, task_index):
            first_edge, end_edge = load_scalar(offsets, vertex), load_scalar(offsets, vertex + 1)
            zero_count = length - (end_edge - first_edge)
            mean = zero = load_scalar(means, vertex)
            squared_sum = 0.0
            for _ in range(2):  # The second pass sums small differences, so a constant column is exact.
                total, squared_sum = -zero_count * mean, zero_count * (mean.real**2 + mean.imag**2)
                for first_chunk_edge in range(first_edge, end_edge, CHUNK_TERMS):
                    chunk_sum = zero
                    for edge in range(first_chunk_edge, min(first_chunk_edge + CHUNK_TERMS, end_edge)):
                        difference = load_scalar(weights, edge) - mean
                        chunk_sum += difference
                        squared_sum += difference.real**2 + difference.imag**2
                    total += chunk_sum
                mean += total / length
                squared_sum -= (total.real**2 + total.imag**2) / length
            means[vertex], deviations[vertex] = mean, max(squared_sum, 0.0)


def compute_moments(adjacency: Adjacency, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each vertex's mean and sum of squared deviations, over its weights padded with zeros to `length`."""
    means = np.zeros(len(adjacency), dtypes.get_double_dtype(adjacency.weights.dtype))
    deviations = np.empty(len(adjacency))
    args = adjacency.slices, adjacency.offsets, adjacency.weights, length, means, deviations
    threads.run_kernel(_accumulate_moments, len(adjacency.slices), *args, thread_limit=adjacency.thread_limit)
    return means, deviations
