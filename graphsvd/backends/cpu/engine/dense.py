"""The gather on a complete graph: the product of a dense array, read in place, with a narrow block.

BLAS copies its operands before it multiplies them. For a block this narrow, that takes as long as the product.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.engine.sync import sum_partials
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.simd import (
    MAX_TILE_VECTORS,
    add_scaled,
    add_vectors,
    allocate_registers,
    conjugate,
    create_zero_vector,
    get_register_tile_shape,
    load_scalar,
    load_vector,
    prefetch,
    store_vector,
)
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel, parallel_kernel

ITEMS_AHEAD = 32  # This is the prefetch distance along a row of the array.


class _TaskShape(NamedTuple):
    vertex_count: int
    neighbour_count: int
    chunk_length: int  # This many neighbours are added in one running sum.


# The key is whether the array is transposed. Either way, a task reads long contiguous runs of it.
TASK_SHAPES = {False: _TaskShape(48, 8192, 512), True: _TaskShape(768, 512, 16)}


@cache
def _create_kernel(width: int, is_transposed: bool, is_conjugated: bool) -> ParallelKernel:
    task_vertices, task_neighbours, chunk_length = TASK_SHAPES[is_transposed]

    @parallel_kernel
    def gather(task_indices: Any, A: Any, source: Any, partials: Any) -> None:
        vertex_count, row_length, zero = partials.shape[1], A.shape[1], create_zero_vector(source, width)
        tile_rows, totals = get_register_tile_shape(zero)[0], allocate_registers(zero, MAX_TILE_VECTORS)

        def add_chunk(vertex: int, count: int, first: int, end: int, slot: int, accumulate: bool) -> None:
            """Sum the neighbours from `first` to `end` for `count` vertices, into `partials` from row `slot` on."""
            for j in range(count):
                totals[j] = zero
            for neighbour in range(first, end):
                row = load_vector(source, neighbour, zero)
                if is_transposed:
                    prefetch(A, neighbour * row_length + vertex + ITEMS_AHEAD)
                for j in range(count):
                    index = (
                        neighbour * row_length + vertex + j if is_transposed else (vertex + j) * row_length + neighbour
                    )
                    weight = load_scalar(A, index)
                    totals[j] = add_scaled(totals[j], conjugate(weight) if is_conjugated else weight, row)
            for j in range(count):
                total = add_vectors(load_vector(partials, slot + j, zero), totals[j]) if accumulate else totals[j]
                store_vector(partials, slot + j, total)

        for task_index in task_indices:
            part, group = divmod(task_index, (vertex_count + task_vertices - 1) // task_vertices)
            first_vertex, end_vertex = group * task_vertices, min((group + 1) * task_vertices, vertex_count)
            first_neighbour, end_neighbour = part * task_neighbours, min((part + 1) * task_neighbours, len(source))
            end_tiled_vertex = end_vertex - (end_vertex - first_vertex) % tile_rows
            for first in range(first_neighbour, end_neighbour, chunk_length):
                end = min(first + chunk_length, end_neighbour)
                for vertex in range(first_vertex, end_tiled_vertex, tile_rows):
                    add_chunk(vertex, tile_rows, first, end, part * vertex_count + vertex, first > first_neighbour)
                for vertex in range(end_tiled_vertex, end_vertex):
                    add_chunk(vertex, 1, first, end, part * vertex_count + vertex, first > first_neighbour)

    return gather


def gather_dense(
    A: np.ndarray, is_transposed: bool, is_conjugated: bool, source: np.ndarray, target: np.ndarray
) -> None:
    """Set target = A · source, with A transposed and conjugated as requested. All arrays are C-contiguous."""
    if not len(source):
        target[:] = 0
        return
    task_shape = TASK_SHAPES[is_transposed]
    part_count = ceil_div(len(source), task_shape.neighbour_count)
    partials = target[None] if part_count == 1 else np.empty((part_count, *target.shape), target.dtype)
    kernel = _create_kernel(source.shape[1], is_transposed, is_conjugated and A.dtype.kind == "c")
    task_count = part_count * ceil_div(len(target), task_shape.vertex_count)
    threads.run_kernel(
        kernel, task_count, memory.create_readonly_view(A), memory.create_readonly_view(source), partials
    )
    if part_count > 1:
        target[:] = sum_partials(partials)


def multiply_vector(
    A: np.ndarray, x: np.ndarray, is_transposed: bool = False, is_conjugated: bool = False
) -> np.ndarray:
    """Return the result of `gather_dense` for a single vector."""
    target = np.empty((A.shape[is_transposed], 1), A.dtype)
    gather_dense(A, is_transposed, is_conjugated, x.astype(A.dtype, copy=False)[:, None], target)
    return target[:, 0]
