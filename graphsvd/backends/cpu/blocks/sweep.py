"""A sweep: one pass over panels that computes W (+)= Q C and then Pᴴ W, tile by tile while the rows are in cache."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.blocks.sweep_kernel import GROUP_TASKS, TILE_ROWS, create_sweep_kernel
from graphsvd.backends.cpu.runtime import threads, work_queue
from graphsvd.backends.cpu.runtime.jit import control_kernel, inline_kernel
from graphsvd.backends.cpu.runtime.memory import allocate_like
from graphsvd.backends.cpu.runtime.simd import load_scalar, store_scalar

MAX_TASK_COUNT = 512
MIN_PRODUCT_TASK_ROWS = 256  # A task's partial inner products should be much smaller than the rows that it reads.
MIN_ROWS_PER_OUTPUT_COLUMN = 4  # This has the same purpose, for a wide W.
THREAD_ENTRIES = 2**16  # Each thread gets at least this many entries of Q. A row counts as at least 64.
MIN_THREAD_LIMIT = 4  # Less work than this many threads' does not repay waking any worker.
CALL_MULTIPLY_ADDS = 2**32  # This limits each thread's work in one call, as Python handles Ctrl-C only between calls.
NO_PANELS = np.empty(0, np.int64)
NO_COEFFICIENTS = np.empty((0, 0))


class LaunchConfig(NamedTuple):
    """What compiled code needs to launch sweeps over panels of one shape and dtype."""

    queue: np.ndarray
    thread_count: int
    thread_limit: int
    entry_point: int
    first_row: int
    end_row: int


@cache
def _get_entry_point(width: int, dtype: np.dtype) -> int:
    panels, items, sums = (
        np.empty((0, 0, 0), dtype),
        np.empty(0, dtype),
        np.empty((0, 0), dtypes.get_double_dtype(dtype)),
    )
    update = panels, panels, NO_PANELS, items, NO_PANELS, False, items
    products = panels, NO_PANELS, False, items, NO_PANELS, sums
    return work_queue.get_entry_point(create_sweep_kernel(width), 0, 0, 0, *update, *products)


def create_launch_config(Q: np.ndarray, first_row: int = 0, end_row: int | None = None) -> LaunchConfig:
    """Start the workers for sweeps over these rows of panels like Q."""
    panel_count, row_count, width = Q.shape
    thread_limit = min(row_count // MIN_PRODUCT_TASK_ROWS, row_count * max(64, panel_count * width) // THREAD_ENTRIES)
    thread_limit = thread_limit if thread_limit >= MIN_THREAD_LIMIT else 1
    end_row = row_count if end_row is None else min(end_row, row_count)
    return LaunchConfig(
        *threads.start_workers(thread_limit), thread_limit, _get_entry_point(width, Q.dtype), first_row, end_row
    )


@inline_kernel
def _pack_coefficients(C: Any, width: int, source_count: int, blocks: Any, is_nonzero: Any) -> None:
    """Copy C's square blocks, ordered by output panel and then by source panel, and flag those that are not zero."""
    for block in range(len(is_nonzero)):
        first_column, first_row = block // source_count * width, block % source_count * width
        has_nonzero = False
        for i in range(width):
            for j in range(width):
                is_inside = first_row + i < len(C) and first_column + j < C.shape[1]
                value = load_scalar(C, (first_row + i) * C.shape[1] + first_column + j) if is_inside else 0
                store_scalar(blocks, (block * width + i) * width + j, value)
                has_nonzero |= value != 0
        is_nonzero[block] = has_nonzero


@inline_kernel
def _count_tasks(row_count: int, product_column_count: int) -> int:
    """Return a power of two, which divides evenly among most core counts. It never depends on the thread count."""
    min_task_rows = TILE_ROWS
    if product_column_count:
        min_task_rows = max(MIN_PRODUCT_TASK_ROWS, MIN_ROWS_PER_OUTPUT_COLUMN * product_column_count)
    task_count = 1
    while 2 * task_count * min_task_rows <= row_count and task_count < MAX_TASK_COUNT:
        task_count *= 2
    return task_count


@control_kernel
def run_sweep(
    config: Any,
    Q: Any,
    W: Any,
    source_indices: Any,
    C: Any,
    accumulate: bool,
    P: Any,
    inner_product_indices: Any,
    lower_only: bool,
) -> Any:
    """This is `sweep_panels` for compiled code. C is C-contiguous and in double precision."""
    queue, thread_count, thread_limit, entry_point, first_row, end_row = config
    _, row_count, width = Q.shape
    for panels in (Q, W, P):  # This compiles only if they all have one type, which the kernel assumes.
        assert panels.shape[1] == row_count
    output_count = len(W) if len(source_indices) else 0
    block_count = output_count * len(source_indices)
    product_rows, product_columns = len(inner_product_indices) * width, len(W) * width
    product_size = product_rows * product_columns
    task_count = _count_tasks(end_row - first_row, product_columns if product_rows else 0)
    group_count = (task_count + GROUP_TASKS - 1) // GROUP_TASKS

    scratch = allocate_like(Q, (thread_count * output_count * TILE_ROWS * width,))
    blocks, is_nonzero = allocate_like(Q, (block_count * width * width,)), allocate_like(source_indices, (block_count,))
    partials, completed_counts = (
        allocate_like(Q, (task_count * product_size,)),
        allocate_like(is_nonzero, (group_count,)),
    )
    group_sums = allocate_like(C, (group_count * product_rows, product_columns))
    _pack_coefficients(C, width, len(source_indices), blocks, is_nonzero)
    for group in range(group_count):
        completed_counts[group] = 0

    update = Q, W, source_indices, blocks, is_nonzero, accumulate, scratch
    products = P, inner_product_indices, lower_only, partials, completed_counts, group_sums
    args = first_row, end_row, task_count, *update, *products
    work_queue.run_job(queue, thread_count, entry_point, task_count, thread_limit, args)
    total = allocate_like(C, (product_rows, product_columns))
    for group in range(group_count):
        for i in range(product_size):
            group_sum = load_scalar(group_sums, group * product_size + i)
            store_scalar(total, i, load_scalar(total, i) + group_sum if group else group_sum)
    return total


@profiling.time_dense
def sweep_panels(
    Q: np.ndarray,
    W: np.ndarray,
    source_indices: np.ndarray = NO_PANELS,
    C: np.ndarray = NO_COEFFICIENTS,
    accumulate: bool = False,
    inner_product_indices: np.ndarray = NO_PANELS,
    P: np.ndarray | None = None,
    lower_only: bool = False,
) -> np.ndarray:
    """Set W = Q[source_indices] · C, or add that to W if `accumulate`. Then return P[inner_product_indices]ᴴ · W.

    W may be a part of Q. It is only read if there are no source indices. Zero blocks of C cost nothing. P is Q by
    default. If `lower_only`, the blocks of the result above the diagonal are zero.
    """
    C, P = np.ascontiguousarray(C, dtypes.get_double_dtype(Q.dtype)), Q if P is None else P
    args = Q, W, source_indices, C, accumulate, P, inner_product_indices, lower_only
    if len(inner_product_indices):
        return run_sweep(create_launch_config(Q), *args)
    call_rows = threads.get_thread_count() * max(TILE_ROWS, ceil_div(CALL_MULTIPLY_ADDS, max(1, C.size)))
    for first_row in range(0, Q.shape[1], call_rows):
        run_sweep(create_launch_config(Q, first_row, first_row + call_rows), *args)
    return NO_COEFFICIENTS
