"""Scan and convert a matrix's values: their range, their norm, and the narrowest dtype that holds them exactly."""

import math
from typing import Any, NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import copying, memory, threads
from graphsvd.backends.cpu.runtime.simd import add_unordered, get_float_bits, load_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel
from graphsvd.errors import InputError

TASK_ITEMS = 2**15

# The columns of a scan table, which has one row for each task.
MAX_MAGNITUDE, SQUARED_NORM, EXCEEDS_INT8, EXCEEDS_FLOAT32 = range(4)


class ValueSummary(NamedTuple):
    max_magnitude: float  # It is the maximum over the real and imaginary parts.
    narrowest_dtype: np.dtype  # It is int8, float32 or the values' own dtype.


@parallel_kernel
def _scan_items(task_indices: Any, items: Any, table: Any) -> None:
    for task_index in task_indices:
        max_bits, squared_norm, exceeds_int8, exceeds_float32 = 0, 0.0, 0, 0
        for i in range(task_index * TASK_ITEMS, min((task_index + 1) * TASK_ITEMS, len(items))):
            item = np.float64(load_scalar(items, i))
            # Magnitudes are ordered like their bit patterns, with NaN last. An integer maximum can be vectorised.
            max_bits = max(max_bits, get_float_bits(abs(item)))
            squared_norm = add_unordered(squared_norm, item * item)
            exceeds_int8 |= (item != np.floor(item)) | (abs(item + 0.5) > 128)
            exceeds_float32 |= item != np.float32(item)
        table[task_index, MAX_MAGNITUDE] = np.int64(max_bits).view(np.float64)
        table[task_index, SQUARED_NORM] = squared_norm
        table[task_index, EXCEEDS_INT8] = exceeds_int8
        table[task_index, EXCEEDS_FLOAT32] = exceeds_float32


def _scan_values(values: np.ndarray) -> np.ndarray:
    """Return the scan table of an array with any dtype and strides."""
    values = values.T if values.flags.f_contiguous else values
    if not copying.is_kernel_compatible(values):
        dtype = dtypes.get_double_dtype(dtypes.get_working_dtype(values.dtype))
        tables = threads.map_ranges(
            lambda span: _scan_values(np.array(values[span], dtype, order="C")), len(values), values[:1].nbytes
        )
        return np.concatenate([np.empty((0, 4)), *tables])
    items = memory.create_readonly_view(values.reshape(-1).view(dtypes.get_real_dtype(values.dtype)))
    table = np.empty((ceil_div(len(items), TASK_ITEMS), 4))
    threads.run_kernel(_scan_items, len(table), items, table)
    return table


def summarise_values(values: np.ndarray) -> ValueSummary:
    """Scan `values` once. Raise InputError if they contain NaN or infinity."""
    maxima = _scan_values(values).max(axis=0, initial=0).tolist()
    if not math.isfinite(maxima[MAX_MAGNITUDE]):
        raise InputError("the matrix holds NaN or infinity")
    narrowest_dtype = values.dtype
    if values.dtype.kind == "f" and not maxima[EXCEEDS_INT8]:
        narrowest_dtype = np.dtype(np.int8)
    elif values.dtype.kind == "f" and not maxima[EXCEEDS_FLOAT32] and values.itemsize > 4:
        narrowest_dtype = np.dtype(np.float32)
    return ValueSummary(maxima[MAX_MAGNITUDE], narrowest_dtype)


def find_max_magnitude(values: np.ndarray) -> float:
    """Return the largest magnitude of a real or imaginary part. Raise InputError for NaN and infinity."""
    return summarise_values(values).max_magnitude


def find_narrowest_dtype(values: np.ndarray) -> np.dtype:
    """Return the narrowest dtype that holds finite `values` exactly. Narrow weights save memory bandwidth."""
    return summarise_values(values).narrowest_dtype


def normalise_values(values: np.ndarray, summary: ValueSummary | None = None) -> tuple[np.ndarray, float]:
    """Return `values / scale_factor`, whose squares neither overflow nor underflow, and the scale factor."""
    scale_factor = dtypes.choose_scale_factor((summary or summarise_values(values)).max_magnitude, values.dtype)
    if scale_factor == 1:
        return values, scale_factor
    scaled = np.empty_like(values)
    threads.map_ranges(
        lambda span: np.multiply(values[span], 1 / scale_factor, out=scaled[span]), len(values), values[:1].nbytes
    )
    return scaled, scale_factor


def compute_squared_norm(values: np.ndarray) -> float:
    """Return the sum of the squared magnitudes, in double precision."""
    return math.fsum(_scan_values(values)[:, SQUARED_NORM].tolist())


def convert_values(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values.astype(dtype, copy=False)`, computed in parallel."""
    if values.dtype == dtype:
        return values
    converted = np.empty(values.shape, dtype)
    copying.copy_array(values, converted)
    return converted
