"""The size of a Lanczos basis, and the memory that a solve needs."""

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Shape

# A larger basis saves products, but its eigenproblems and page faults cost as much as the fewer restarts save.
BASIS_VECTORS_PER_VALUE = 3
MIN_EXTRA_PANELS = 16  # The basis exceeds k by at least this many panels, since earlier restarts slow convergence.
SMALL_MATRIX_COUNT = 6  # A restart holds this many square matrices of the basis's dimension.


def compute_basis_capacity(k: int, block_width: int) -> int:
    """Return the number of panels in a basis for k values."""
    return ceil_div(max(BASIS_VECTORS_PER_VALUE * k, k + MIN_EXTRA_PANELS * block_width), block_width)


def estimate_lanczos_bytes(backend: Backend, block_shape: Shape, user_shape: Shape, k: int, dtype: np.dtype) -> int:
    """Return the peak memory of a solve's vectors. `block_shape` may omit the empty rows and columns."""
    block_width = backend.get_block_width(dtype, k)
    short_length, long_length = sorted(block_shape)
    column_count = ceil_div(k, block_width) * block_width
    dimension = min(compute_basis_capacity(k, block_width) * block_width, short_length) + block_width
    iteration_entries = dimension * short_length + block_width * long_length
    result_entries = (column_count + 2 * block_width) * (long_length + short_length)
    for block_length, user_length in zip(block_shape, user_shape, strict=True):
        if not (block_length == user_length and backend.can_unpack_in_place(k, column_count + block_width)):
            result_entries += k * user_length
    return max(iteration_entries, result_entries) * dtype.itemsize + SMALL_MATRIX_COUNT * dimension**2 * 8
