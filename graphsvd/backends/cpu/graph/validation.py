"""Validate a SciPy sparse matrix and convert it to the form that the kernels require. The input is never modified."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.graph import duplicates, entries
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.simd import load_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel
from graphsvd.errors import InputError

MAX_VERTICES = 2**32 - 1  # This applies to each side, because neighbours are stored in 32 bits.
TASK_ITEMS = 2**15


class _CompressedStructure(NamedTuple):
    nnz: int
    is_canonical: bool  # The indices of each row, or of each column in CSC, are strictly increasing.


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"the matrix must have two dimensions, not shape {shape}")
    if min(shape) < 1:
        raise InputError(f"the matrix is empty: its shape is {shape[0]} × {shape[1]}")
    if max(shape) > MAX_VERTICES:
        raise InputError(f"the matrix is {shape[0]:,} × {shape[1]:,}, and the limit is {MAX_VERTICES:,} a side")


@parallel_kernel
def _scan_indices(task_indices: Any, offsets: Any, indices: Any, length: int, counts: Any) -> None:
    """Count the indices outside `range(length)`, and those that do not exceed their predecessor in the same row.

    The second count takes all adjacent pairs, in a loop that can be vectorised, less the pairs that span two rows.
    """
    task_count, row_count = len(counts), len(offsets) - 1
    for task_index in task_indices:
        invalid_count = unsorted_count = 0
        first, end = task_index * TASK_ITEMS, min((task_index + 1) * TASK_ITEMS, len(indices))
        for i in range(first, end):
            index = load_scalar(indices, i)
            invalid_count += (index < 0) | (index >= length)
        for i in range(max(first, 1), end):
            unsorted_count += load_scalar(indices, i) <= load_scalar(indices, i - 1)
        for row in range(row_count * task_index // task_count, row_count * (task_index + 1) // task_count):
            start = np.int64(load_scalar(offsets, row))
            if 0 < start < load_scalar(offsets, row + 1):
                unsorted_count -= load_scalar(indices, start) <= load_scalar(indices, start - 1)
        counts[task_index, 0], counts[task_index, 1] = invalid_count, unsorted_count


def _check_indices(offsets: np.ndarray, indices: np.ndarray, length: int) -> bool:
    """Raise InputError unless all indices are in `range(length)`. Return whether each row's are strictly increasing."""
    for array in offsets, indices:
        if array.dtype.kind not in "iu":
            raise InputError(f"the matrix's indices must be integers, not {array.dtype}")
    arrays = [np.require(array, array.dtype.newbyteorder("="), ["C", "A"]) for array in (offsets, indices)]
    counts = np.empty((ceil_div(len(indices), TASK_ITEMS), 2), np.int64)
    threads.run_kernel(_scan_indices, len(counts), *map(memory.create_readonly_view, arrays), int(length), counts)
    invalid_count, unsorted_count = counts.sum(axis=0).tolist()
    if invalid_count:
        raise InputError(f"the matrix has an index outside 0 to {length - 1}")
    return unsorted_count == 0


def _check_compressed(A: Any, major_length: int, minor_length: int) -> _CompressedStructure:
    offsets = A.indptr
    if len(offsets) != major_length + 1 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"the matrix's indptr must be {major_length + 1} non-decreasing offsets that start at 0")
    nnz = int(offsets[-1])
    if nnz > min(len(A.indices), len(A.data)):
        raise InputError("the matrix's indptr points past the end of its indices or data")
    return _CompressedStructure(nnz, _check_indices(offsets, A.indices[:nnz], minor_length))


def _convert_to_csr(A: Any) -> Any:
    """Check the indices first, because SciPy's conversions do not."""
    if A.format == "bsr":
        _check_compressed(A, *(length // block for length, block in zip(A.shape, A.blocksize, strict=True)))
    elif A.format == "coo":
        if not len(A.row) == len(A.col) == len(A.data):
            raise InputError("the matrix's row, col and data differ in length")
        _check_indices(A.row[:0], A.row, A.shape[0])
        _check_indices(A.col[:0], A.col, A.shape[1])
    return duplicates.merge_duplicates(A)


def canonicalise(A: Any) -> Any:
    """Return A as a CSR or CSC array in its working precision, with sorted, distinct and valid indices.

    The result shares those of A's arrays that need no change.
    """
    check_shape(A.shape)
    dtype = dtypes.get_working_dtype(A.dtype)
    if A.format not in ("csr", "csc"):
        A = _convert_to_csr(A)
    array_class, lengths = (sp.csr_array, A.shape) if A.format == "csr" else (sp.csc_array, A.shape[::-1])
    nnz, is_canonical = _check_compressed(A, *lengths)  # A's own `has_canonical_format` flag may be stale.
    values = A.data[:nnz]
    if is_canonical or values.dtype != bool:  # Duplicate booleans are merged first, so that their sum stays True.
        values = entries.convert_values(values, dtype)
    result = array_class(tuple(map(np.ascontiguousarray, (values, A.indices[:nnz], A.indptr))), shape=A.shape)
    if not is_canonical:
        return duplicates.merge_duplicates(result).astype(dtype, copy=False)
    result.has_canonical_format = True
    return result
