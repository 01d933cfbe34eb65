"""The sign convention: the entry of largest magnitude in each right singular vector is real and positive."""

from typing import Any

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.simd import load_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

TASK_ITEMS = 2**12
THREAD_ITEMS = 2**15  # Fewer items do not repay another thread.
MAX_SEARCH_TASKS = 64  # Their candidate pivots are compared serially.


@parallel_kernel
def _scale_items(task_indices: Any, matrix: Any, factors: Any, scales_rows: bool, task_rows: int) -> None:
    """Scale each row or each column. A task is `task_rows` short rows, or a segment of one long row."""
    row_count, column_count = matrix.shape
    for task_index in task_indices:
        group, segment = divmod(task_index, (column_count + TASK_ITEMS - 1) // TASK_ITEMS)
        first_column, end_column = segment * TASK_ITEMS, min((segment + 1) * TASK_ITEMS, column_count)
        for row in range(group * task_rows, min((group + 1) * task_rows, row_count)):
            if not scales_rows or factors[row] != 1:
                for column in range(first_column, end_column):
                    index = np.uint64(column)  # An unsigned index needs no check, so the loop can be vectorised.
                    matrix[row, index] *= load_scalar(factors, row if scales_rows else column)


def scale_columns(matrix: np.ndarray, factors: np.ndarray) -> None:
    """Multiply each column by its factor, in place."""
    assert factors.shape == matrix.shape[1:]
    if not matrix.size:
        return
    is_transposed = abs(matrix.strides[0]) < abs(matrix.strides[1])
    stored = matrix.T if is_transposed else matrix
    task_rows = ceil_div(TASK_ITEMS, stored.shape[1])
    task_count = ceil_div(len(stored), task_rows) * ceil_div(stored.shape[1], TASK_ITEMS)
    args = stored, factors.astype(matrix.dtype), is_transposed, task_rows
    threads.run_kernel(_scale_items, task_count, *args, thread_limit=matrix.size // THREAD_ITEMS)


@parallel_kernel
def _find_pivots(task_indices: Any, V: Any, pivot_rows: Any, magnitudes: Any) -> None:
    """Find the first entry of largest magnitude in each column, within each task's range of rows."""
    row_count, task_count = len(V), len(pivot_rows)
    for task_index in task_indices:
        first_row, end_row = row_count * task_index // task_count, row_count * (task_index + 1) // task_count
        for column in range(V.shape[1]):
            pivot_row, max_magnitude = first_row, -1.0
            for row in range(first_row, end_row):
                magnitude = abs(V[np.uint64(row), column])
                if magnitude > max_magnitude:
                    pivot_row, max_magnitude = row, magnitude
            pivot_rows[task_index, column], magnitudes[task_index, column] = pivot_row, max_magnitude


@profiling.time_dense
def normalise_phases(V: np.ndarray, *partners: np.ndarray) -> None:
    """Multiply each column of V and of its partners by a unit factor, in place. Fortran order is fastest."""
    task_count, columns = max(1, min(V.size // THREAD_ITEMS * 4, MAX_SEARCH_TASKS)), np.arange(V.shape[1])
    pivot_rows, magnitudes = np.empty((task_count, len(columns)), np.int64), np.empty((task_count, len(columns)))
    threads.run_kernel(_find_pivots, task_count, V, pivot_rows, magnitudes, thread_limit=V.size // THREAD_ITEMS)
    pivot_indices = pivot_rows[magnitudes.argmax(axis=0), columns], columns
    pivots = V[pivot_indices]
    factors = pivots.conj() / np.abs(pivots)
    if (factors != 1).any():
        for matrix in V, *partners:
            scale_columns(matrix, factors)
    if V.dtype.kind == "c":  # Scaling rounds every magnitude, and a tied entry must not overtake the pivot.
        V[pivot_indices] = np.abs(pivots) * (1 + 4 * dtypes.get_epsilon(V.dtype))
