"""A superstep: the vertices of one side or of both sides gather and apply in parallel, up to one barrier."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.backends.cpu.engine.apply import Apply
from graphsvd.backends.cpu.engine.gather import SOURCE_EDGES_AHEAD, create_gather_kernel
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.tiles import Tiling
from graphsvd.backends.cpu.runtime import limits, memory, threads
from graphsvd.interface.indexing import COLUMNS, ROWS

PREFETCH_CACHE_RATIO = 2  # Source rows are prefetched if the block is this many times larger than the L2 cache.


class Gather(NamedTuple):
    """One side's work in a superstep: target = A · source for ROWS, and Aᴴ · source for COLUMNS."""

    axis: int
    source: np.ndarray
    target: np.ndarray
    apply: Apply = Apply()


def run_superstep(
    adjacencies: Sequence[Adjacency], gathers: Sequence[Gather], tilings: Sequence[Tiling | None] = (None, None)
) -> None:
    """Run the gathers. Blocks are C-contiguous, with a row for each vertex, and may omit trailing empty vertices."""
    stages = [create_jobs(adjacencies[gather.axis], gather, tilings[gather.axis]) for gather in gathers]
    threads.run_jobs([jobs[0] for jobs in stages])
    if reductions := [job for jobs in stages for job in jobs[1:]]:
        threads.run_jobs(reductions)


def create_jobs(adjacency: Adjacency, gather: Gather, tiling: Tiling | None) -> list[threads.Job]:
    """Return the jobs that perform a gather in sequence. With a tiling, a second job sums each vertex's parts."""
    if tiling is None:
        return [_create_job(adjacency, gather)]
    sums = memory.allocate_aligned((len(tiling.parts), gather.source.shape[1]), gather.source.dtype)
    return [
        _create_job(tiling.parts, Gather(gather.axis, gather.source, sums), tiling.source_tile_count),
        _create_job(tiling.reduction, Gather(ROWS, sums, gather.target, gather.apply)),
    ]


@cache
def _get_empty_array(dtype: np.dtype | type, ndim: int = 1) -> np.ndarray:
    """Return the placeholder for an absent kernel argument."""
    return np.empty((0,) * ndim, dtype)


def _create_job(adjacency: Adjacency, gather: Gather, source_tile_count: int = 1) -> threads.Job:
    axis, source, target, (gain, shift, shift_row) = gather
    dtype, width = source.dtype, source.shape[1]
    if partial_count := adjacency.partial_count:
        partials, completed_counts = np.empty((partial_count, width), dtype), np.zeros(partial_count, np.int64)
    else:
        partials, completed_counts = _get_empty_array(dtype, 2), _get_empty_array(np.int64)
    if gain is None:
        gain = _get_empty_array(dtypes.get_real_dtype(dtype))
    if shift is None:
        shift = shift_row = _get_empty_array(dtype)
    is_prefetched = source.nbytes >= source_tile_count * PREFETCH_CACHE_RATIO * limits.get_l2_cache_bytes()
    end_prefetch_edge = len(adjacency.neighbours) - SOURCE_EDGES_AHEAD - 4 if is_prefetched else 0

    kernel = create_gather_kernel(width, axis == COLUMNS and adjacency.weights.dtype.kind == "c")
    edges = adjacency.slices, adjacency.offsets, adjacency.neighbours, adjacency.weights
    args = source, target, *edges, partials, completed_counts, gain, shift, shift_row, end_prefetch_edge
    return threads.Job(kernel, len(adjacency.slices), args, adjacency.thread_limit)
