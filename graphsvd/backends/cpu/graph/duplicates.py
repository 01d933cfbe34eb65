"""Merge the entries that have the same row and column, by summing them or by keeping the last."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes
from graphsvd.errors import InputError


def merge_duplicates(A: Any, keep_last: bool = False) -> sp.csr_array:
    """Return a new canonical CSR array, given a SciPy matrix with valid indices.

    The dtype is unchanged, except that summed integers become float64, so that they cannot overflow.
    """
    result = sp.csr_array(A, copy=True)
    result.sum_duplicates()  # This is the fastest way to find the structure, and whether there are duplicates.
    if result.nnz == A.nnz or A.format not in ("coo", "csr", "csc"):
        return result
    coo = A.tocoo()
    values = coo.data.astype(A.dtype if keep_last or A.dtype == bool else dtypes.get_working_dtype(A.dtype))
    keys = merge_keys(coo.row.astype(np.int64) * A.shape[1] + coo.col, values, None, keep_last)
    return sp.csr_array((values[: len(keys)], result.indices, result.indptr), A.shape)


def merge_keys(keys: np.ndarray, values: np.ndarray, times: np.ndarray | None, keep_last: bool) -> np.ndarray:
    """Return the sorted distinct keys, and move their values and latest times to the front of those arrays.

    The last entry of a key is the one with the latest time, and then the highest index. `keys` is overwritten.
    """
    if (keys[1:] > keys[:-1]).all():
        return keys
    order = _sort_keys(keys)
    is_last = np.append(keys[1:] != keys[:-1], True)
    earlier_positions = np.flatnonzero(~is_last)
    if len(earlier_positions):
        # Summing in order of value makes the result independent of the order of the entries.
        secondary_keys = times if keep_last else None if _has_exact_sums(values) else values
        if secondary_keys is not None:
            positions = np.flatnonzero(~(is_last & np.roll(is_last, 1)))
            order[positions] = order[positions][np.lexsort((secondary_keys[order[positions]], keys[positions]))]
        dropped_indices, keys, order = order[earlier_positions], keys[is_last], order[is_last]
        kept_indices = order[earlier_positions - np.arange(len(earlier_positions))]
        if not keep_last:
            _add_values(values, kept_indices, values[dropped_indices])
        if times is not None:
            np.maximum.at(times, kept_indices, times[dropped_indices])
    for array in values, times:
        if array is not None:
            array[: len(order)] = array.take(order)
    return keys


def _sort_keys(keys: np.ndarray) -> np.ndarray:
    """Sort `keys` stably in place, and return the permutation."""
    index_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + index_bits > 63:
        order = keys.argsort(kind="stable")
        keys[:] = keys[order]
        return order
    # NumPy's `sort` is vectorised and its stable `argsort` is not, so each index is packed into its key.
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & (2**index_bits - 1)
    keys >>= index_bits
    return order


def _has_exact_sums(values: np.ndarray) -> bool:
    """Return whether the values are booleans or small integers, whose sum is the same in any order."""
    if values.dtype.kind != "f":
        return values.dtype == bool
    max_exact_integer = 2.0 ** np.finfo(values.dtype).nmant
    return bool((values == values.round()).all() and abs(values).max() < max_exact_integer / len(values))


def _add_values(values: np.ndarray, indices: np.ndarray, addends: np.ndarray) -> None:
    with np.errstate(over="raise", invalid="ignore"):
        try:
            np.add.at(values, indices, addends)
        except FloatingPointError as error:
            raise InputError(f"the sum of duplicate entries overflows {values.dtype}") from error
