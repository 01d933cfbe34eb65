"""The gather kernel: each vertex sums its neighbours' rows of the source block, times the edge weights.

A vertex writes only its own row of the target, so threads need no locks and each sum has a fixed order. That order must
not change, because saved checkpoints contain the hash of a product.
"""

from functools import cache
from typing import Any

from graphsvd.backends.cpu.graph.slices import (
    END_EDGE,
    END_PARTIAL,
    END_VERTEX,
    FIELD_COUNT,
    FIRST_EDGE,
    FIRST_PARTIAL,
    FIRST_VERTEX,
    PARTIAL,
)
from graphsvd.backends.cpu.runtime.atomics import fetch_and_add
from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    add_vectors,
    conjugate,
    create_zero_vector,
    load_four_factors,
    load_scalar,
    load_vector,
    prefetch,
    prefetch_for_write,
    prefetch_non_temporal,
    store_vector,
)
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel, parallel_kernel

CHUNK_EDGES = 512  # Edges are summed in chunks, because a running sum of 20,000 equal terms has an error of 360 ε.

# Prefetch distances. The edge arrays are read once, so their prefetch should not evict the blocks from the cache.
SOURCE_EDGES_AHEAD = 96
STREAM_EDGES_AHEAD = 384
TARGET_ROWS_AHEAD = 8


@inline_kernel
def _sum_compensated(block: Any, first_row: int, end_row: int, zero: Any) -> Any:
    """Return Kahan's sum of the rows, whose error does not grow with their number."""
    total = compensation = zero
    for row in range(first_row, end_row):
        term = add_vectors(load_vector(block, row, zero), compensation)
        previous_total, total = total, add_vectors(total, term)
        compensation = add_scaled(term, -1, add_scaled(total, -1, previous_total))
    return total


@inline_kernel
def _prefetch_neighbours(source: Any, width: int, neighbours: Any, edge: int, count: int) -> None:
    for i in range(count):
        prefetch(source, load_scalar(neighbours, edge + SOURCE_EDGES_AHEAD + i) * width)


@cache
def create_gather_kernel(width: int, is_conjugated: bool) -> ParallelKernel:
    """Return the kernel for blocks of this width. It is specialised further by the dtypes of its arrays."""

    @parallel_kernel
    def gather(
        task_indices: Any,
        source: Any,
        target: Any,
        slices: Any,
        offsets: Any,
        neighbours: Any,
        weights: Any,
        partials: Any,
        completed_counts: Any,
        gain: Any,
        shift: Any,
        shift_row: Any,
        end_prefetch_edge: int,
    ) -> None:
        zero = create_zero_vector(source, width)

        def accumulate_edge(total: Any, edge: Any, weight: Any) -> Any:
            row = load_vector(source, load_scalar(neighbours, edge), zero)
            return add_scaled(total, conjugate(weight) if is_conjugated else weight, row)

        for task_index in task_indices:
            record = task_index * FIELD_COUNT
            edge, end_slice_edge = load_scalar(slices, record + FIRST_EDGE), load_scalar(slices, record + END_EDGE)
            partial = load_scalar(slices, record + PARTIAL)
            end_vertex = min(load_scalar(slices, record + END_VERTEX), len(target))
            for vertex in range(load_scalar(slices, record + FIRST_VERTEX), end_vertex):
                end_edge = min(load_scalar(offsets, vertex + 1), end_slice_edge)
                prefetch_for_write(target, (vertex + TARGET_ROWS_AHEAD) * width)
                total = zero
                while edge + 4 <= end_edge:
                    a = b = c = d = zero  # Four independent sums hide the latency of a multiply-add.
                    end_chunk_edge = min(edge + CHUNK_EDGES, end_edge - 3)
                    while edge < end_chunk_edge:
                        if edge < end_prefetch_edge:
                            _prefetch_neighbours(source, width, neighbours, edge, 4)
                        prefetch_non_temporal(weights, edge + STREAM_EDGES_AHEAD)
                        prefetch_non_temporal(neighbours, edge + STREAM_EDGES_AHEAD)
                        factors = load_four_factors(weights, edge, zero)
                        a = accumulate_edge(a, edge, factors[0])
                        b = accumulate_edge(b, edge + 1, factors[1])
                        c = accumulate_edge(c, edge + 2, factors[2])
                        d = accumulate_edge(d, edge + 3, factors[3])
                        edge += 4
                    total = add_vectors(total, add_vectors(add_vectors(a, b), add_vectors(c, d)))
                if edge < end_edge:
                    # Up to three edges remain. Padding them with zero weights is faster than a mispredicted branch.
                    if edge < end_prefetch_edge:
                        _prefetch_neighbours(source, width, neighbours, edge, 3)
                    total = accumulate_edge(total, edge, load_scalar(weights, edge))
                    for padded_edge in range(edge + 1, edge + 3):
                        valid_edge = min(padded_edge, end_edge - 1)
                        weight = load_scalar(weights, valid_edge) * (padded_edge < end_edge)
                        total = accumulate_edge(total, valid_edge, weight)
                    edge = end_edge

                if partial >= 0:  # The last slice of a split vertex to complete adds up the partial sums.
                    store_vector(partials, partial, total)
                    first_partial = load_scalar(slices, record + FIRST_PARTIAL)
                    end_partial = load_scalar(slices, record + END_PARTIAL)
                    if fetch_and_add(completed_counts, first_partial, 1) < end_partial - first_partial - 1:
                        continue
                    total = _sum_compensated(partials, first_partial, end_partial, zero)
                if len(shift):
                    total = add_scaled(total, -load_scalar(shift, vertex), load_vector(shift_row, 0, zero))
                if len(gain):
                    total = add_scaled(zero, load_scalar(gain, vertex), total)
                store_vector(target, vertex, total)

    return gather
