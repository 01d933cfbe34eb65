"""Count degrees, renumber vertices by degree, and compute their edge offsets, in parallel.

Renumbering puts vertices of high degree first, where they share cache lines and pages, and empty vertices last. It is
a stable counting sort by degree class, so a banded or clustered matrix keeps its locality.
"""

from typing import Any, NamedTuple

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.simd import get_float_bits, load_scalar, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

MIN_RENUMBERED_VERTICES = 2**18  # The block of a smaller side stays in cache in any order.
MIN_EMPTY_VERTICES = 2**12  # A side with this many empty vertices, and a quarter of its total, is always renumbered.
EXACT_DEGREES = 32  # Each lower degree is a class, so that the CPU predicts where a vertex's loop ends.
CLASS_COUNT = 64  # Higher degrees have one class for each power of two.
TASK_EDGES = 2**15
MIN_TASK_VERTICES, MAX_TASK_COUNT = 2**10, 128


class VertexOrder(NamedTuple):
    permutation: np.ndarray | None  # It has each new vertex's old index, or is None if the order is unchanged.
    offsets: np.ndarray  # They are the edge offsets in the new order.


@parallel_kernel
def _count_neighbours(task_indices: Any, neighbours: Any, histograms: Any) -> None:
    first = get_thread_index(task_indices) * histograms.shape[1]
    for task_index in task_indices:
        for edge in range(task_index * TASK_EDGES, min((task_index + 1) * TASK_EDGES, len(neighbours))):
            index = first + load_scalar(neighbours, edge)
            store_scalar(histograms, index, load_scalar(histograms, index) + 1)


def count_degrees(neighbours: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return one histogram of `neighbours` for each thread. Their sum is the degrees of the other side."""
    task_count = ceil_div(len(neighbours), TASK_EDGES)
    # The histograms together have at most one counter for each edge.
    thread_limit = max(1, min(task_count // threads.TASKS_PER_THREAD, len(neighbours) // vertex_count))
    histograms = np.zeros((min(threads.get_thread_count(), thread_limit), vertex_count), np.uint32)
    threads.run_kernel(_count_neighbours, task_count, neighbours, histograms, thread_limit=thread_limit)
    return histograms


@parallel_kernel
def _classify_vertices(
    task_indices: Any, histograms: Any, degrees: Any, classes: Any, counts: Any, squared_sums: Any
) -> None:
    """Sum the histograms, and count each task's vertices and edges by degree class. Empty vertices are the last."""
    vertex_count, task_count = len(degrees), len(squared_sums)
    for task_index in task_indices:
        squared_sum = 0.0
        for vertex in range(vertex_count * task_index // task_count, vertex_count * (task_index + 1) // task_count):
            degree = 0
            for histogram in range(len(histograms)):
                degree += load_scalar(histograms, histogram * vertex_count + vertex)
            # This is the bit length of degree // EXACT_DEGREES, from the exponent of a float64.
            octave = max(0, (get_float_bits(degree // EXACT_DEGREES) >> 52) - 1022)
            degree_class = CLASS_COUNT - 1 - min(degree, EXACT_DEGREES) - octave
            store_scalar(degrees, vertex, degree)
            store_scalar(classes, vertex, degree_class)
            counts[task_index, degree_class, 0] += 1
            counts[task_index, degree_class, 1] += degree
            squared_sum += np.float64(degree) * degree
        squared_sums[task_index] = squared_sum


@parallel_kernel
def _assign_positions(
    task_indices: Any, degrees: Any, classes: Any, cursors: Any, permutation: Any, offsets: Any
) -> None:
    """`cursors` has each task's next vertex and edge offset by class. Without a permutation, there is one class."""
    vertex_count, task_count = len(degrees), len(cursors)
    for task_index in task_indices:
        for vertex in range(vertex_count * task_index // task_count, vertex_count * (task_index + 1) // task_count):
            degree_class = load_scalar(classes, vertex) if len(permutation) else 0
            position = cursors[task_index, degree_class, 0]
            store_scalar(offsets, position, cursors[task_index, degree_class, 1])
            if len(permutation):
                store_scalar(permutation, position, vertex)
            cursors[task_index, degree_class, 0] += 1
            cursors[task_index, degree_class, 1] += load_scalar(degrees, vertex)


def order_vertices(histograms: np.ndarray, renumber: bool) -> VertexOrder:
    """Order the vertices whose degrees are the column sums of `histograms`. Unless `renumber`, keep their order."""
    vertex_count = histograms.shape[1]
    task_count = min(ceil_div(vertex_count, MIN_TASK_VERTICES), MAX_TASK_COUNT)
    degrees, classes = np.empty(vertex_count, np.uint32), np.empty(vertex_count, np.uint8)
    counts, squared_sums = np.zeros((task_count, CLASS_COUNT, 2), np.int64), np.empty(task_count)
    threads.run_kernel(_classify_vertices, task_count, histograms, degrees, classes, counts, squared_sums)

    edge_count, empty_count = int(counts[:, :, 1].sum()), int(counts[:, -1, 0].sum())
    is_skewed = vertex_count * squared_sums.sum() > 2 * edge_count**2  # The standard deviation exceeds the mean.
    is_renumbered = renumber and (
        empty_count >= max(MIN_EMPTY_VERTICES, vertex_count // 4)
        or (vertex_count >= MIN_RENUMBERED_VERTICES and is_skewed)
    )
    cursors = np.empty_like(counts)  # Unused classes keep the tasks' cursors on separate cache lines.
    by_class = counts.swapaxes(0, 1) if is_renumbered else counts.sum(axis=1)[None]
    starts = by_class.reshape(-1, 2).cumsum(axis=0).reshape(by_class.shape) - by_class
    cursors[:, : len(starts)] = starts.swapaxes(0, 1)

    permutation, offsets = (
        np.empty(vertex_count if is_renumbered else 0, np.int64),
        np.empty(vertex_count + 1, np.int64),
    )
    threads.run_kernel(_assign_positions, task_count, degrees, classes, cursors, permutation, offsets)
    offsets[-1] = edge_count
    return VertexOrder(permutation if is_renumbered else None, offsets)


def order_by_degree(degrees: np.ndarray) -> VertexOrder:
    return order_vertices(degrees.astype(np.uint32)[None], renumber=True)
