"""Long sums with small rounding errors, for NumPy arrays.

BLAS and NumPy's sums over the first axis keep one running total, whose error reaches hundreds of ε over a few thousand
equal terms. Centring a sparse column produces exactly such terms.
"""

import numpy as np

from graphsvd import dtypes

SEGMENT_LENGTH = 128  # The terms in one running sum.
MAX_PARTIAL_RATIO = 1 / 4  # The segments' partial results may take this fraction of the operands' memory.


def multiply_in_segments(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left · right, with the inner dimension summed in segments.

    If both operands are wide, BLAS already sums in blocks, and its product is returned.
    """
    (row_count, length), column_count = left.shape, right.shape[1]
    segment_count = length // SEGMENT_LENGTH
    partial_ratio = row_count * column_count / (SEGMENT_LENGTH * (row_count + column_count))
    if segment_count < 2 or partial_ratio > MAX_PARTIAL_RATIO:
        return left @ right
    end = segment_count * SEGMENT_LENGTH
    left_segments = left[:, :end].reshape(row_count, segment_count, SEGMENT_LENGTH).transpose(1, 0, 2)
    partial_sums = left_segments @ right[:end].reshape(segment_count, SEGMENT_LENGTH, column_count)
    total = partial_sums.sum(axis=0, dtype=dtypes.get_double_dtype(partial_sums.dtype))
    return (total + left[:, end:] @ right[end:]).astype(partial_sums.dtype)
