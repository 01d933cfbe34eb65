"""Cache blocking for a short side whose source block does not fit in cache, as in a very tall matrix.

A *tile* is a range of neighbours. Each vertex is split into one *part* for each tile, and parts are ordered by tile.
A row of the source block is then read from memory once, instead of once for each of its edges.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from graphsvd import profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.simd import load_scalar, prefetch, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

MIN_TILED_NEIGHBOURS = 2**17  # A source block with fewer rows stays in the last-level cache.
MIN_TILE_NEIGHBOURS = 2**14
MIN_MEAN_PART_EDGES = 64  # Each part costs a row of partial sums.
MIN_TILES = 4  # Fewer tiles do not repay the copy.
MIN_TILES_IF_SHARED = 2  # This applies where other processes use the same cache, such as a machine's Dask workers.
MAX_COPY_MEMORY_RATIO = 1 / 8
TASK_PARTS = 256
PARTS_AHEAD = 4  # This is the prefetch distance of the copy.


class Tiling(NamedTuple):
    parts: Adjacency
    reduction: Adjacency  # It links each original vertex to its parts, with weights of 1.
    source_tile_count: int  # Consecutive parts read from one of this many tiles. It is 1 if they are in vertex order.


class TileBatch(NamedTuple):
    """The edges of consecutive parts."""

    degrees: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray


def count_tiles(vertex_count: int, neighbour_count: int, edge_count: int, min_tile_count: int = MIN_TILES) -> int:
    """Return a side's number of tiles, or 0. Its partial sums are never larger than its source block."""
    tile_count = min(
        neighbour_count // max(MIN_TILE_NEIGHBOURS, vertex_count),
        edge_count // (MIN_MEAN_PART_EDGES * max(1, vertex_count)),
    )
    return tile_count if neighbour_count >= MIN_TILED_NEIGHBOURS and tile_count >= min_tile_count else 0


def estimate_copy_bytes(vertex_count: int, neighbour_count: int, edge_count: int, edge_bytes: int) -> int:
    """Return the size of the copy that puts a side's edges in tile order, or 0 if none is made."""
    byte_count = edge_count * edge_bytes
    return byte_count if count_tiles(vertex_count, neighbour_count, edge_count) and _is_copy_allowed(byte_count) else 0


def _is_copy_allowed(byte_count: int) -> bool:
    return byte_count <= MAX_COPY_MEMORY_RATIO * memory.get_memory_limit()


@parallel_kernel
def _search_first_edges(task_indices: Any, offsets: Any, neighbours: Any, tile_size: int, first_edges: Any) -> None:
    for task_index in task_indices:
        for part in range(task_index * TASK_PARTS, min((task_index + 1) * TASK_PARTS, first_edges.size)):
            vertex, tile = divmod(part, first_edges.shape[1])
            low, high = load_scalar(offsets, vertex), load_scalar(offsets, vertex + 1)
            while low < high and tile > 0:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if load_scalar(neighbours, middle) < tile * tile_size else (low, middle)
            store_scalar(first_edges, part, low)


@parallel_kernel
def _copy_parts(
    task_indices: Any,
    first_edges: Any,
    neighbours: Any,
    weights: Any,
    new_offsets: Any,
    new_neighbours: Any,
    new_weights: Any,
) -> None:
    part_count = len(first_edges)
    for task_index in task_indices:
        for part in range(task_index * TASK_PARTS, min((task_index + 1) * TASK_PARTS, part_count)):
            later_edge = load_scalar(first_edges, min(part + PARTS_AHEAD, part_count - 1))
            for edge in range(later_edge, later_edge + MIN_MEAN_PART_EDGES, 16):
                prefetch(neighbours, edge)
                prefetch(weights, edge)
            shift = load_scalar(first_edges, part) - load_scalar(new_offsets, part)
            for edge in range(load_scalar(new_offsets, part), load_scalar(new_offsets, part + 1)):
                store_scalar(new_neighbours, edge, load_scalar(neighbours, edge + shift))
                store_scalar(new_weights, edge, load_scalar(weights, edge + shift))


def _find_part_offsets(adjacency: Adjacency, neighbour_count: int, tile_count: int) -> np.ndarray:
    """Return the edge offsets of the parts in vertex order."""
    offsets = np.empty(adjacency.occupied_count * tile_count + 1, np.int64)
    first_edges, offsets[-1] = offsets[:-1].reshape(-1, tile_count), len(adjacency.weights)
    task_count, tile_size = ceil_div(first_edges.size, TASK_PARTS), ceil_div(neighbour_count, tile_count)
    threads.run_kernel(_search_first_edges, task_count, adjacency.offsets, adjacency.neighbours, tile_size, first_edges)
    return offsets


def _copy_in_tile_order(
    adjacency: Adjacency, neighbour_count: int, tile_count: int, batch_edges: int
) -> Iterator[TileBatch]:
    part_offsets = _find_part_offsets(adjacency, neighbour_count, tile_count)
    first_edges = part_offsets[:-1].reshape(-1, tile_count).T.ravel()
    degrees = np.diff(part_offsets).reshape(-1, tile_count).T.ravel()
    offsets = np.append(0, degrees.cumsum())
    bounds = np.searchsorted(offsets[1:], np.arange(batch_edges, offsets[-1], batch_edges)).tolist()
    for first, end in pairwise(sorted({0, *bounds, len(degrees)})):
        batch_offsets = offsets[first : end + 1] - offsets[first]
        old_edges = adjacency.neighbours, adjacency.weights
        new_edges = [np.empty(batch_offsets[-1], array.dtype) for array in old_edges]
        task_count = ceil_div(end - first, TASK_PARTS)
        threads.run_kernel(_copy_parts, task_count, first_edges[first:end], *old_edges, batch_offsets, *new_edges)
        yield TileBatch(degrees[first:end], *new_edges)


def iterate_tile_batches(adjacency: Adjacency, neighbour_count: int, batch_edges: int) -> Iterator[TileBatch]:
    """Yield the parts in tile order, about `batch_edges` edges at a time. A side without tiles yields nothing."""
    if tile_count := count_tiles(adjacency.occupied_count, neighbour_count, len(adjacency.weights)):
        yield from _copy_in_tile_order(adjacency, neighbour_count, tile_count, batch_edges)


def create_parts_adjacency(degrees: np.ndarray, neighbours: np.ndarray, weights: np.ndarray) -> Adjacency:
    """Return the adjacency of the parts, given the concatenated batches."""
    return Adjacency(np.append(0, degrees.cumsum()), neighbours, weights)


@profiling.time_build
def build_tiles(
    adjacency: Adjacency, neighbour_count: int, may_copy: bool, saved_parts: Adjacency | None, min_tile_count: int
) -> Tiling | None:
    """Return the tiling of an adjacency with sorted neighbours, or None if it would gain nothing.

    The parts are `saved_parts`, or else a copy of the edges. If neither is possible, they stay in vertex order, which
    is no faster but gives bitwise identical products.
    """
    vertex_count, edge_count = adjacency.occupied_count, len(adjacency.weights)
    tile_count = count_tiles(vertex_count, neighbour_count, edge_count, min_tile_count)
    if not tile_count:
        return None
    part_count, source_tile_count = vertex_count * tile_count, tile_count
    if saved_parts is not None and len(saved_parts) == part_count:
        parts = saved_parts
    elif may_copy and _is_copy_allowed(adjacency.neighbours.nbytes + adjacency.weights.nbytes):
        parts = create_parts_adjacency(*next(_copy_in_tile_order(adjacency, neighbour_count, tile_count, edge_count)))
    else:
        part_offsets = _find_part_offsets(adjacency, neighbour_count, tile_count)
        parts, source_tile_count = Adjacency(part_offsets, adjacency.neighbours, adjacency.weights), 1
    part_indices = np.arange(part_count, dtype=np.uint32).reshape(source_tile_count, -1).T.ravel()
    offsets = tile_count * np.minimum(np.arange(len(adjacency) + 1), vertex_count)
    return Tiling(parts, Adjacency(offsets, part_indices, np.ones(part_count, np.int8)), source_tile_count)
