"""A dense array as an operator and as a `DenseMatrix` of the array back end."""

from typing import TYPE_CHECKING

import numpy as np

from graphsvd import dtypes
from graphsvd.backends.array.operator import ArrayOperator
from graphsvd.interface.dense_matrix import DenseMatrix
from graphsvd.interface.indexing import ROWS, Array
from graphsvd.interface.operator import ColumnMoments

if TYPE_CHECKING:
    from graphsvd.backends.array.backend import ArrayBackend


class DenseArrayOperator(ArrayOperator):
    def __init__(self, backend: "ArrayBackend", A: Array) -> None:
        super().__init__(backend, A.shape, A)

    def multiply_stored(self, axis: int, X: Array) -> Array:
        if axis == ROWS:
            return self.backend.multiply_long(self.values, X)
        return self.backend.multiply_long(self.values.T, X.conj()).conj()

    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        return _compute_moments(self.backend, self.values)[0]

    def subtract_column_shifts(self, shifts: np.ndarray) -> "DenseArrayOperator":
        shifted = self.values * self.scale_factor - self.backend.copy_from_host(shifts)
        return DenseArrayOperator(self.backend, shifted.astype(self.dtype))


class ArrayDenseMatrix(DenseMatrix):
    """It holds the standardised matrix in double precision."""

    backend: "ArrayBackend"

    def __init__(self, backend: "ArrayBackend", A: Array, center: bool, scale: bool) -> None:
        self.backend, dtype = backend, A.dtype
        scale_factor = dtypes.choose_scale_factor(backend.find_max_magnitude(A), np.dtype(float))
        A = A.astype(dtypes.get_double_dtype(dtype), copy=False)
        moments, remainders = _compute_moments(backend, A if scale_factor == 1 else A * (1 / scale_factor))
        super().__init__(A.shape, dtype, moments, remainders, scale_factor, center, scale)
        if not self.is_unchanged:
            means, remainders, gains = backend.copy_from_host(self.terms)
            A = A - means
            A -= remainders
            A *= gains.real
        self.tall = A if self.is_tall else A.T

    def compute_gram_matrix(self) -> np.ndarray:
        return np.tril(self.backend.copy_to_host(self.tall.conj().T @ self.tall))

    def compute_left_vectors(self, W: np.ndarray, projected_count: int, store: bool) -> tuple[Array, np.ndarray]:
        U = (self.tall @ self.backend.copy_from_host(W)).astype(self.dtype, copy=False)
        adjoint_product = self.backend.multiply_long(U[:, :projected_count].conj().T, self.tall)
        return U if store else U[:0], self.backend.copy_to_host(adjoint_product).conj().T

    def read_rows(self, row_count: int) -> np.ndarray:
        return self.backend.copy_to_host(self.tall[:row_count])


def _compute_moments(backend: "ArrayBackend", A: Array) -> tuple[ColumnMoments, np.ndarray]:
    """Return the columns' moments, and what rounding dropped from each mean.

    The second pass sums small differences from the first mean, so a constant column comes out exact.
    """
    estimates = backend.sum_columns(A) / len(A)
    differences = A - estimates
    sums = (
        estimates,
        backend.sum_columns(differences) / len(A),
        backend.sum_columns(backend.xp.abs(differences) ** 2).real,
    )
    estimates, corrections, squares = map(backend.copy_to_host, sums)
    means = estimates + corrections
    deviations = np.maximum(squares - len(A) * np.abs(corrections) ** 2, 0)
    return ColumnMoments(means, deviations), (estimates - means) + corrections
