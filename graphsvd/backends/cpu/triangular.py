"""Solves with sparse LU factors for a block of right sides. SuperLU's own solve reads the factors once per column."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from graphsvd.backends.cpu.blocks.panels import get_line_width
from graphsvd.backends.cpu.runtime import memory
from graphsvd.backends.cpu.runtime.jit import kernel
from graphsvd.backends.cpu.runtime.simd import (
    add_scaled,
    add_vectors,
    create_zero_vector,
    load_scalar,
    load_vector,
    store_vector,
)

MIN_KERNEL_ENTRIES = 200_000  # For smaller factors, the kernel's gain does not repay loading it.


@cache
def create_substitution_kernel(width: int) -> Any:
    @kernel
    def substitute(offsets: Any, columns: Any, entries: Any, reciprocals: Any, is_forward: bool, X: Any) -> None:
        """Overwrite X with T⁻¹ X, for a triangular T in CSR form whose diagonal has these reciprocals."""
        zero, size = create_zero_vector(X, width), len(reciprocals)
        for step in range(size):
            row = step if is_forward else size - 1 - step
            right_side = load_vector(X, row, zero)
            store_vector(X, row, zero)  # The diagonal entry then adds nothing to the sums.
            first, end = load_scalar(offsets, row), load_scalar(offsets, row + 1)
            even = odd = zero  # Two sums hide the latency of a multiply-add.
            for i in range(first, end - 1, 2):
                even = add_scaled(even, load_scalar(entries, i), load_vector(X, load_scalar(columns, i), zero))
                odd = add_scaled(odd, load_scalar(entries, i + 1), load_vector(X, load_scalar(columns, i + 1), zero))
            if (end - first) % 2:
                i = end - 1
                even = add_scaled(even, load_scalar(entries, i), load_vector(X, load_scalar(columns, i), zero))
            remainder = add_scaled(right_side, -1, add_vectors(even, odd))
            store_vector(X, row, add_scaled(zero, load_scalar(reciprocals, row), remainder))

    return substitute


def create_lu_solver(factors: Any) -> Callable[[np.ndarray], np.ndarray]:
    """`factors` is the result of SciPy's `splu` for a Hermitian matrix.

    That matrix also equals Uᴴ Lᴴ, whose rows are the stored columns. So each row is a gather with a single store.
    """
    if factors.nnz < MIN_KERNEL_ENTRIES:
        return factors.solve
    L, U, dtype = factors.L, factors.U, factors.L.dtype
    lower = U.indptr, U.indices, U.data.conj(), 1 / U.diagonal().conj(), True
    upper = L.indptr, L.indices, L.data.conj(), np.ones(L.shape[0], dtype), False
    input_rows, output_rows = np.argsort(factors.perm_c), factors.perm_r.astype(np.intp)
    width = get_line_width(dtype)
    substitute = create_substitution_kernel(width)

    def solve(B: np.ndarray) -> np.ndarray:
        X, block = np.empty(B.shape, dtype), memory.allocate_aligned((len(B), width), dtype)
        for first in range(0, B.shape[1], width):
            columns, count = slice(first, first + width), min(width, B.shape[1] - first)
            block[:, count:] = 0
            block[:, :count] = B[:, columns].take(input_rows, axis=0)
            substitute(*lower, block)
            substitute(*upper, block)
            X[:, columns] = block.take(output_rows, axis=0)[:, :count]
        return X

    return solve
