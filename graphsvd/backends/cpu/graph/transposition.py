"""Transpose an adjacency in parallel, by a stable radix sort of its edges in two passes.

The first pass distributes the edges into buckets, each a range of target vertices. The second sorts each bucket while
it is in cache. Writing each edge straight to its final position would need a cursor for each vertex in each task, and
threads would write to the same cache lines. Only a small graph does that, with one bucket for each vertex.
"""

from typing import Any, NamedTuple

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.ordering import VertexOrder
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.simd import load_scalar, prefetch, prefetch_for_write, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

TARGET_BUCKET_COUNT = 128  # The first pass writes to three cache lines for each bucket.
MIN_BUCKET_EDGES = 2**13
MAX_DIRECT_EDGES = 2**21  # Up to this many edges fit in the last-level cache, so a single pass is faster.
MIN_EDGES_PER_CURSOR = 8  # The prefix sum over the cursors is serial.
LOCAL_BITS = 16  # The low bits of a target vertex identify it within its bucket.
LOCAL_MASK = 2**LOCAL_BITS - 1
MIN_TASK_EDGES, MAX_TASK_COUNT = 2**14, 128
VERTICES_AHEAD = 4  # This prefetch distance covers about one memory access.
SLOTS_AHEAD = 16
MIN_THREAD_VERTICES = 2**14


class _BucketedEdges(NamedTuple):
    local_targets: np.ndarray  # The low bits of each edge's target vertex. It is empty if each bucket is one vertex.
    neighbours: np.ndarray
    weights: np.ndarray


@parallel_kernel
def _write_keys(task_indices: Any, bucket_bounds: Any, permutation: Any, keys: Any) -> None:
    """Set the key of each target vertex, at its old index, to its bucket and the low bits of its new index."""
    for bucket in task_indices:
        for vertex in range(bucket_bounds[bucket], bucket_bounds[bucket + 1]):
            old_index = load_scalar(permutation, vertex) if len(permutation) else vertex
            store_scalar(keys, old_index, bucket << LOCAL_BITS | vertex & LOCAL_MASK)


@parallel_kernel
def _distribute_edges(
    task_indices: Any,
    is_counting: bool,
    edge_bounds: Any,
    first_vertices: Any,
    permutation: Any,
    ordered_offsets: Any,
    offsets: Any,
    neighbours: Any,
    weights: Any,
    keys: Any,
    cursors: Any,
    local_targets: Any,
    new_neighbours: Any,
    new_weights: Any,
) -> None:
    """Advance a task's cursor for the bucket of each of its edges and, unless `is_counting`, store the edge there.

    Source vertices are visited in the order of `permutation`, in which their edge offsets are `ordered_offsets`.
    """
    last_vertex = len(offsets) - 2
    for task_index in task_indices:
        first_cursor = task_index * cursors.shape[1]
        position, end_position = edge_bounds[task_index], edge_bounds[task_index + 1]
        vertex = first_vertices[task_index]
        while position < end_position:
            shift = 0
            if len(permutation):
                prefetch(offsets, load_scalar(permutation, min(vertex + 3 * VERTICES_AHEAD, last_vertex)))
                later_edge = load_scalar(offsets, load_scalar(permutation, min(vertex + VERTICES_AHEAD, last_vertex)))
                prefetch(neighbours, later_edge)
                prefetch(weights, later_edge)
                shift = load_scalar(offsets, load_scalar(permutation, vertex)) - load_scalar(ordered_offsets, vertex)
            next_position = min(load_scalar(ordered_offsets, vertex + 1), end_position)
            for edge in range(position + shift, next_position + shift):
                key = np.int64(load_scalar(keys, load_scalar(neighbours, edge)))
                cursor = first_cursor + (key >> LOCAL_BITS)
                slot = load_scalar(cursors, cursor)
                store_scalar(cursors, cursor, slot + 1)
                if not is_counting:
                    store_scalar(new_neighbours, slot, vertex)
                    store_scalar(new_weights, slot, load_scalar(weights, edge))
                    if len(local_targets):
                        prefetch_for_write(new_weights, slot + SLOTS_AHEAD)
                        prefetch_for_write(new_neighbours, slot + SLOTS_AHEAD)
                        prefetch_for_write(local_targets, slot + SLOTS_AHEAD)
                        store_scalar(local_targets, slot, key)
            position, vertex = next_position, vertex + 1


@parallel_kernel
def _sort_buckets(
    task_indices: Any,
    bucket_bounds: Any,
    offsets: Any,
    local_targets: Any,
    neighbours: Any,
    weights: Any,
    cursors: Any,
    neighbour_scratch: Any,
    weight_scratch: Any,
) -> None:
    """Sort each bucket's edges by target vertex, with a counting sort."""
    first_scratch = get_thread_index(task_indices) * weight_scratch.shape[1]
    for bucket in task_indices:
        first_vertex, end_vertex = bucket_bounds[bucket], bucket_bounds[bucket + 1]
        if end_vertex - first_vertex <= 1:
            continue
        first_edge, end_edge = offsets[first_vertex], offsets[end_vertex]
        shift, high_bits = first_scratch - first_edge, first_vertex & ~LOCAL_MASK
        for vertex in range(first_vertex, end_vertex):
            store_scalar(cursors, vertex, load_scalar(offsets, vertex))
        for edge in range(first_edge, end_edge):
            store_scalar(neighbour_scratch, edge + shift, load_scalar(neighbours, edge))
            store_scalar(weight_scratch, edge + shift, load_scalar(weights, edge))
        for edge in range(first_edge, end_edge):
            vertex = high_bits + load_scalar(local_targets, edge)
            slot = load_scalar(cursors, vertex)
            store_scalar(cursors, vertex, slot + 1)
            store_scalar(neighbours, slot, load_scalar(neighbour_scratch, edge + shift))
            store_scalar(weights, slot, load_scalar(weight_scratch, edge + shift))


def _get_permutation(order: VertexOrder) -> np.ndarray:
    return np.empty(0, np.int64) if order.permutation is None else order.permutation


def _partition_into_buckets(offsets: np.ndarray) -> np.ndarray:
    """Return the vertex bounds of buckets with similar edge counts. No bucket crosses a multiple of 2^LOCAL_BITS.

    A vertex that fills much of a bucket gets one of its own, which then needs no sorting.
    """
    vertex_count, edge_count = len(offsets) - 1, offsets.item(-1)
    bucket_edges = max(MIN_BUCKET_EDGES, ceil_div(edge_count, TARGET_BUCKET_COUNT))
    even_bounds = np.searchsorted(offsets, np.arange(bucket_edges, edge_count, bucket_edges))
    hubs = even_bounds[offsets[even_bounds] - offsets[even_bounds - 1] > bucket_edges // 2] - 1
    return np.sort(np.concatenate([even_bounds, hubs, np.arange(0, vertex_count, 2**LOCAL_BITS), [vertex_count]]))


def _assign_keys(bucket_bounds: np.ndarray, order: VertexOrder) -> np.ndarray:
    bucket_count = len(bucket_bounds) - 1
    keys = np.empty(len(order.offsets) - 1, np.uint32 if bucket_count <= 2 ** (32 - LOCAL_BITS) else np.int64)
    thread_limit = len(keys) // MIN_THREAD_VERTICES
    threads.run_kernel(
        _write_keys, bucket_count, bucket_bounds, _get_permutation(order), keys, thread_limit=thread_limit
    )
    return keys


def _fill_buckets(
    source: Adjacency, order: VertexOrder, keys: np.ndarray, bucket_offsets: np.ndarray, buckets: _BucketedEdges
) -> None:
    """Run the first pass. Within a bucket, the edges are in the order of their source vertices."""
    edge_count, bucket_count = len(source.weights), len(bucket_offsets) - 1
    min_task_edges = max(MIN_TASK_EDGES, MIN_EDGES_PER_CURSOR * bucket_count)
    task_count = max(1, min(edge_count // min_task_edges, MAX_TASK_COUNT))
    edge_bounds = np.arange(task_count + 1) * edge_count // task_count
    first_vertices = np.searchsorted(order.offsets, edge_bounds, "right") - 1
    tasks = edge_bounds, first_vertices, _get_permutation(order), memory.create_readonly_view(order.offsets)
    args = *tasks, source.offsets, source.neighbours, source.weights, keys
    counts = np.zeros((task_count, bucket_count), np.int64)
    if task_count > 1:
        threads.run_kernel(_distribute_edges, task_count, True, *args, counts, *buckets)
    cursors = counts.cumsum(axis=0) - counts + bucket_offsets[:-1]
    threads.run_kernel(_distribute_edges, task_count, False, *args, cursors, *buckets)


def _sort_within_buckets(bucket_bounds: np.ndarray, offsets: np.ndarray, buckets: _BucketedEdges) -> None:
    """Run the second pass. Each thread needs scratch for the largest bucket, which therefore limits their number."""
    max_bucket_edges = int(np.diff(offsets[bucket_bounds])[np.diff(bucket_bounds) > 1].max(initial=0))
    thread_limit = max(1, len(buckets.weights) // max(max_bucket_edges, MIN_TASK_EDGES))
    scratch_shape = min(threads.get_thread_count(), thread_limit), max_bucket_edges
    scratch = [np.empty(scratch_shape, array.dtype) for array in (buckets.neighbours, buckets.weights)]
    args = bucket_bounds, offsets, *buckets, np.empty_like(offsets), *scratch
    threads.run_kernel(_sort_buckets, len(bucket_bounds) - 1, *args, thread_limit=thread_limit)


def transpose_adjacency(
    source: Adjacency, source_order: VertexOrder, target_order: VertexOrder, neighbour_dtype: np.dtype
) -> Adjacency:
    """Return the adjacency of the other side, with both sides renumbered. Each vertex's neighbours are ascending."""
    edge_count, offsets = len(source.weights), target_order.offsets
    is_direct = edge_count <= MAX_DIRECT_EDGES and len(offsets) <= 2**LOCAL_BITS
    bucket_bounds = np.arange(len(offsets)) if is_direct else _partition_into_buckets(offsets)
    buckets = _BucketedEdges(
        np.empty(0 if is_direct else edge_count, np.uint16),
        np.empty(edge_count, neighbour_dtype),
        np.empty(edge_count, source.weights.dtype),
    )
    _fill_buckets(source, source_order, _assign_keys(bucket_bounds, target_order), offsets[bucket_bounds], buckets)
    if not is_direct:
        _sort_within_buckets(bucket_bounds, offsets, buckets)
    return Adjacency(offsets, buckets.neighbours, buckets.weights, target_order.permutation)
