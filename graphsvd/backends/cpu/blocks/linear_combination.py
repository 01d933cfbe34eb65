"""The linear combination of three panels that a Chebyshev recurrence needs."""

from functools import cache
from typing import Any

import numpy as np

from graphsvd import profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.runtime.simd import add_scaled, create_zero_vector, load_vector, store_vector
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

TASK_ROWS = 2048


@cache
def _create_kernel(block_width: int) -> Any:
    @parallel_kernel
    def add_scaled_rows(task_indices: Any, out: Any, a: float, X: Any, b: float, Y: Any, c: float, Z: Any) -> None:
        zero = create_zero_vector(out, block_width)
        for task_index in task_indices:
            for row in range(task_index * TASK_ROWS, min((task_index + 1) * TASK_ROWS, out.shape[1])):
                total = add_scaled(zero, a, load_vector(X, row, zero))
                total = add_scaled(total, b, load_vector(Y, row, zero))
                store_vector(out, row, add_scaled(total, c, load_vector(Z, row, zero)))

    return add_scaled_rows


@profiling.time_dense
def add_scaled_panels(
    out: np.ndarray, a: float, X: np.ndarray, b: float, Y: np.ndarray, c: float, Z: np.ndarray
) -> None:
    """Set out = a X + b Y + c Z, for single panels and real factors. `out` may be one of the terms."""
    _, row_count, block_width = out.shape
    task_count = ceil_div(row_count, TASK_ROWS)
    threads.run_kernel(_create_kernel(block_width), task_count, out, float(a), X, float(b), Y, float(c), Z)
