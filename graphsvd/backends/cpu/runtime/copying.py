"""Copy and convert large arrays in parallel."""

from typing import Any

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.simd import load_scalar, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

TASK_ITEMS = 2**12
MIN_COMPILED_ITEMS = 2**16  # A smaller copy does not repay compiling a kernel for its pair of dtypes.
KERNEL_DTYPES = frozenset(np.dtype(code) for code in "bBhHiIlLqQfdFD")


def is_kernel_compatible(array: np.ndarray) -> bool:
    """Return whether a kernel can read the array in place, as a flat sequence in C order."""
    return array.dtype in KERNEL_DTYPES and array.flags.c_contiguous and array.flags.aligned


@parallel_kernel
def _copy_items(task_indices: Any, source: Any, target: Any) -> None:
    for task_index in task_indices:
        for i in range(task_index * TASK_ITEMS, min((task_index + 1) * TASK_ITEMS, len(source))):
            store_scalar(target, i, load_scalar(source, i))


def copy_array(source: np.ndarray, target: np.ndarray) -> None:
    """Copy `source` to `target`, and convert its dtype. They have one shape, and are disjoint or identical."""
    assert source.shape == target.shape
    if source.size < MIN_COMPILED_ITEMS:
        np.copyto(target, source, "unsafe")
    elif is_kernel_compatible(source) and is_kernel_compatible(target):
        items = memory.create_readonly_view(source.reshape(-1))
        threads.run_kernel(_copy_items, ceil_div(source.size, TASK_ITEMS), items, target.reshape(-1))
    else:
        threads.map_ranges(lambda span: np.copyto(target[span], source[span], "unsafe"), len(source), source[:1].nbytes)
