"""Find the exact largest elements in each row of Q Vᵀ + X S + w bᵀ without storing that matrix.

Q and V are dense, X and S are sparse, and w and b are vectors. A query's row of X S + w bᵀ is accumulated first. Items
are then visited in panels, in decreasing order of the norm of their rows of V. A panel's inner products are skipped if
the Cauchy–Schwarz inequality shows that none of its items can enter the query's top n.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.blocks import panels
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    create_zero_vector,
    load_scalar,
    load_vector,
    prefetch,
    store_vector,
)
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

# A register tile scores PANEL_WIDTH items for TILE_QUERIES queries. Its eight accumulator registers hide the latency
# of fused multiply-adds without spilling.
PANEL_WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
TILE_QUERIES = 4
# The queries of one task share each panel while it is in the L1 cache.
MAX_QUERIES_PER_TASK = 64
# This bounds each thread's score rows, so a large catalogue gets fewer queries in a task.
MAX_SCRATCH_BYTES = 2**23
# Rows of S are read at random, and are prefetched this many rows ahead to hide the memory latency.
PREFETCH_DISTANCE = 2
ELEMENTS_PER_CACHE_LINE = memory.CACHE_LINE // 4
# A rounded float32 score can exceed the product of the norms, so the bound is widened by this factor.
BOUND_SAFETY_FACTOR = 1.001
NO_ITEM = -1


class RankedItems(NamedTuple):
    """One row for each query, best first. A row with too few items is padded with NO_ITEM and −∞."""

    items: np.ndarray
    scores: np.ndarray


class QueryBatch(NamedTuple):
    """The query side of the scores, with one row for each query. A term whose factor is None is omitted."""

    Q: np.ndarray
    X: Any = None
    w: np.ndarray | None = None


class ItemIndex:
    """The item side of the scores. V and b have a row for each item, and the CSR matrix S has a column for each."""

    def __init__(self, V: np.ndarray, S: Any = None, b: np.ndarray | None = None) -> None:
        norms = _compute_row_norms(V)
        self.order = np.argsort(-norms, kind="stable").astype(np.int32)
        self.inverse_order = np.argsort(self.order).astype(np.int32)
        self.panel_norms = norms[self.order[::PANEL_WIDTH]] * BOUND_SAFETY_FACTOR
        self.panels = panels.pack_columns(V[self.order].T, V.shape[1], PANEL_WIDTH, np.float32)
        self.S = _to_kernel_arrays(sp.csr_array((1, len(V))) if S is None else S, self.inverse_order)
        self.b = np.zeros(len(self.panels) * PANEL_WIDTH, np.float32)
        self.b[self.inverse_order] = 0 if b is None else b

    def find_top_items(
        self,
        queries: QueryBatch,
        n: int,
        excluded: Any = None,
        allowed: np.ndarray | None = None,
        min_score: float = -np.inf,
    ) -> RankedItems:
        """Return each query's best n items that score above `min_score`. The larger norm wins a tie.

        `excluded` is a CSR matrix with a row for each query. `allowed` is one mask over the items for all queries.
        """
        query_count, n = len(queries.Q), min(n, len(self.order))
        memory.require_memory(8 * query_count * n, f"ranking {n:,} items for {query_count:,} users")
        top_items = np.full((query_count, n), NO_ITEM, np.int32)
        top_scores = np.full((query_count, n), min_score, np.float32)
        penalties = np.full(len(self.b), -np.inf, np.float32)
        penalties[self.inverse_order if allowed is None else self.inverse_order[allowed]] = 0

        scratch_limit = max(TILE_QUERIES, MAX_SCRATCH_BYTES // penalties.nbytes)
        queries_per_task = min(query_count, MAX_QUERIES_PER_TASK, scratch_limit) or 1
        scratch_shape = threads.get_thread_count(), queries_per_task
        Q, empty = np.ascontiguousarray(queries.Q, np.float32), sp.csr_array((query_count, 1))
        threads.run_kernel(
            _search_top_items,
            ceil_div(query_count, queries_per_task),
            np.empty(scratch_shape, np.int64),
            memory.allocate_aligned((*scratch_shape, len(penalties)), np.float32),
            memory.create_readonly_view(Q),
            _compute_row_norms(Q),
            self.panels,
            self.panel_norms,
            *_to_kernel_arrays(empty if queries.X is None else queries.X),
            *self.S,
            np.zeros(query_count, np.float32) if queries.w is None else queries.w.astype(np.float32),
            np.stack([penalties, self.b]),
            *_to_kernel_arrays(empty if excluded is None else excluded, self.inverse_order)[:2],
            top_items,
            top_scores,
        )
        is_padding = top_items == NO_ITEM
        top_scores[is_padding] = -np.inf
        return RankedItems(np.where(is_padding, NO_ITEM, self.order[top_items]), top_scores)


def _to_kernel_arrays(A: Any, column_map: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """Return the offsets, renumbered columns and values of a CSR matrix in the dtypes that the kernel compiles for."""
    columns = A.indices if column_map is None else column_map[A.indices]
    arrays = (A.indptr, np.int64), (columns, np.int32), (A.data, np.float32)
    return tuple(memory.create_readonly_view(np.ascontiguousarray(array, dtype)) for array, dtype in arrays)


def _compute_row_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))


@intrinsic
def _compare_greater(_: Any, vector: Any, threshold: Any) -> Any:
    """Return a bit mask of the SIMD lanes that exceed `threshold`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        thresholds = ir.Constant(args[0].type, None)
        for lane in range(vector.width):
            thresholds = builder.insert_element(thresholds, args[1], ir.IntType(32)(lane))
        mask = builder.bitcast(builder.fcmp_ordered(">", args[0], thresholds), ir.IntType(vector.width))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(vector, threshold), generate_code


@intrinsic
def _count_trailing_zeros(_: Any, mask: Any) -> Any:
    return mask(mask), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(1))


@inline_kernel
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inline_kernel
def _replace_heap_root(items: Any, scores: Any, query: int, size: int, item: int, score: float) -> None:
    """Replace the worst element of the query's min-heap of `size` elements, and sift the new one down."""
    node, start = 0, query * items.shape[1]
    while 2 * node + 1 < size:
        left, right = start + 2 * node + 1, start + min(2 * node + 2, size - 1)
        left_score, right_score = load_scalar(scores, left), load_scalar(scores, right)
        child = 2 * node + 1 + _is_worse(right_score, load_scalar(items, right), left_score, load_scalar(items, left))
        child_item, child_score = load_scalar(items, start + child), load_scalar(scores, start + child)
        if not _is_worse(child_score, child_item, score, item):
            break
        items[query, node], scores[query, node] = child_item, child_score
        node = child
    items[query, node], scores[query, node] = item, score


@inline_kernel
def _sort_heap(items: Any, scores: Any, query: int) -> None:
    start = query * items.shape[1]
    for last in range(items.shape[1] - 1, -1, -1):
        worst_item, worst_score = load_scalar(items, start), load_scalar(scores, start)
        last_item, last_score = load_scalar(items, start + last), load_scalar(scores, start + last)
        _replace_heap_root(items, scores, query, last, last_item, last_score)
        items[query, last], scores[query, last] = worst_item, worst_score


@inline_kernel
def _accumulate_row(total: Any, factor: float, row: int, offsets: Any, columns: Any, values: Any) -> None:
    """Compute total += factor · S[row]."""
    for index in range(load_scalar(offsets, row), load_scalar(offsets, row + 1)):
        total[np.uint32(load_scalar(columns, index))] += factor * load_scalar(values, index)


@inline_kernel
def _prefetch_row(row: int, offsets: Any, columns: Any, values: Any) -> None:
    for index in range(load_scalar(offsets, row), load_scalar(offsets, row + 1), ELEMENTS_PER_CACHE_LINE):
        prefetch(columns, index)
        prefetch(values, index)


@parallel_kernel
def _search_top_items(
    task_indices: Any,
    thread_slots: Any,
    thread_rows: Any,
    Q: Any,
    query_norms: Any,
    V: Any,
    panel_norms: Any,
    x_offsets: Any,
    x_columns: Any,
    x_values: Any,
    s_offsets: Any,
    s_columns: Any,
    s_values: Any,
    w: Any,
    penalties_and_b: Any,
    excluded_offsets: Any,
    excluded_columns: Any,
    top_items: Any,
    top_scores: Any,
) -> None:
    k, n, panel_count, zero = Q.shape[1], top_items.shape[1], len(V), create_zero_vector(V, PANEL_WIDTH)
    thread_index = get_thread_index(task_indices)
    active_slots, rows = thread_slots[thread_index], thread_rows[thread_index]
    for task_index in task_indices:
        first = task_index * len(rows)
        slot_count = min(len(rows), len(Q) - first)

        # Fill each slot with its query's row of X S + w bᵀ, and with −∞ for the items that it must not get.
        for slot in range(slot_count):
            query, row = first + slot, rows[slot]
            for panel in range(panel_count):
                penalties = load_vector(penalties_and_b, panel, zero)
                b = load_vector(penalties_and_b, panel_count + panel, zero)
                store_vector(row, panel, add_scaled(penalties, load_scalar(w, query), b))
            for index in range(load_scalar(x_offsets, query), load_scalar(x_offsets, query + 1)):
                upcoming_row = load_scalar(x_columns, min(index + PREFETCH_DISTANCE, len(x_columns) - 1))
                _prefetch_row(upcoming_row, s_offsets, s_columns, s_values)
                weight, s_row = load_scalar(x_values, index), load_scalar(x_columns, index)
                _accumulate_row(row, weight, s_row, s_offsets, s_columns, s_values)
            for index in range(load_scalar(excluded_offsets, query), load_scalar(excluded_offsets, query + 1)):
                row[load_scalar(excluded_columns, index)] = -np.inf

        for panel in range(panel_count):
            # Select the queries for which an item of this panel could beat the worst one in the heap.
            active_count = 0
            for slot in range(slot_count):
                query = first + slot
                bound = load_scalar(query_norms, query) * load_scalar(panel_norms, panel)
                threshold = np.float32(load_scalar(top_scores, query * n) - bound)
                active_slots[active_count] = slot
                active_count += _compare_greater(load_vector(rows, slot * panel_count + panel, zero), threshold) != 0

            # Add Q Vᵀ for those queries. The last tile is padded by repeating its last query.
            for tile in range(0, active_count, TILE_QUERIES):
                slot0 = load_scalar(active_slots, tile)
                slot1 = load_scalar(active_slots, min(tile + 1, active_count - 1))
                slot2 = load_scalar(active_slots, min(tile + 2, active_count - 1))
                slot3 = load_scalar(active_slots, min(tile + 3, active_count - 1))
                sums0 = load_vector(rows, slot0 * panel_count + panel, zero)
                sums1 = load_vector(rows, slot1 * panel_count + panel, zero)
                sums2 = load_vector(rows, slot2 * panel_count + panel, zero)
                sums3 = load_vector(rows, slot3 * panel_count + panel, zero)
                for factor in range(k):
                    item_factors = load_vector(V, panel * k + factor, zero)
                    sums0 = add_scaled(sums0, load_scalar(Q, (first + slot0) * k + factor), item_factors)
                    sums1 = add_scaled(sums1, load_scalar(Q, (first + slot1) * k + factor), item_factors)
                    sums2 = add_scaled(sums2, load_scalar(Q, (first + slot2) * k + factor), item_factors)
                    sums3 = add_scaled(sums3, load_scalar(Q, (first + slot3) * k + factor), item_factors)
                store_vector(rows, slot0 * panel_count + panel, sums0)
                store_vector(rows, slot1 * panel_count + panel, sums1)
                store_vector(rows, slot2 * panel_count + panel, sums2)
                store_vector(rows, slot3 * panel_count + panel, sums3)

            # Push the finished scores that beat the worst one into the heap.
            for active_index in range(active_count):
                slot = load_scalar(active_slots, active_index)
                query, vector_index = first + slot, slot * panel_count + panel
                candidates = _compare_greater(load_vector(rows, vector_index, zero), load_scalar(top_scores, query * n))
                while candidates:
                    lane = _count_trailing_zeros(candidates)
                    candidates &= candidates - 1
                    score = load_scalar(rows, vector_index * PANEL_WIDTH + lane)
                    if score > load_scalar(top_scores, query * n):
                        _replace_heap_root(top_items, top_scores, query, n, panel * PANEL_WIDTH + lane, score)

        for query in range(first, first + slot_count):
            _sort_heap(top_items, top_scores, query)
