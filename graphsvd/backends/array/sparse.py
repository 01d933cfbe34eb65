"""A sparse matrix as an operator of the array back end, with both A and Aᴴ stored in CSR format."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graphsvd import dtypes
from graphsvd.backends.array.operator import ArrayOperator
from graphsvd.interface.indexing import ROWS, Array
from graphsvd.interface.operator import ColumnMoments

if TYPE_CHECKING:
    from graphsvd.backends.array.backend import ArrayBackend

# A longer row is summed in segments of this many entries. That balances the work on a GPU, and it keeps the sum
# accurate: one running sum of 20,000 equal terms has an error of 360 ε.
SEGMENT_LENGTH = 128


class SegmentedCsr:
    """A CSR array as a product of factors whose rows are short.

    The first factor has one row for each segment of a row, and shares the array's entries. The others sum the segments.
    """

    def __init__(self, backend: "ArrayBackend", A: Any) -> None:
        self.A, self.factors = A, []
        xp, index_dtype = backend.xp, A.indptr.dtype
        while int((lengths := xp.diff(A.indptr)).max()) > SEGMENT_LENGTH:
            segment_offsets = xp.zeros(len(A.indptr), index_dtype)
            segment_offsets[1:] = xp.cumsum(-(-lengths // SEGMENT_LENGTH))
            segment_count = int(segment_offsets[-1])
            segments, rows = xp.arange(segment_count, dtype=index_dtype), find_entry_rows(xp, segment_offsets)
            starts = A.indptr[rows] + SEGMENT_LENGTH * (segments - segment_offsets[rows])
            offsets = xp.concatenate([starts, A.indptr[-1:]])
            self.factors.append(backend.sparse.csr_array((A.data, A.indices, offsets), (segment_count, A.shape[1])))
            ones = xp.ones(segment_count, A.dtype)
            A = backend.sparse.csr_array((ones, segments, segment_offsets), (A.shape[0], segment_count))
        self.factors.append(A)

    def multiply(self, X: Array) -> Array:
        for factor in self.factors:
            X = factor @ X
        return X


class SparseArrayOperator(ArrayOperator):
    def __init__(self, backend: "ArrayBackend", A: Any) -> None:
        """A is a canonical CSR array."""
        super().__init__(backend, A.shape, A.data)
        self.forward = SegmentedCsr(backend, replace_values(A, self.values))

    @cached_property
    def adjoint(self) -> SegmentedCsr:
        """An eigenproblem never needs it."""
        transposed = self.forward.A.T.tocsr()
        is_complex = self.dtype.kind == "c"
        return SegmentedCsr(
            self.backend, replace_values(transposed, transposed.data.conj()) if is_complex else transposed
        )

    def multiply_stored(self, axis: int, X: Array) -> Array:
        return (self.forward if axis == ROWS else self.adjoint).multiply(X)

    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        backend, xp, A, row_count = self.backend, self.backend.xp, self.adjoint.A, self.shape[ROWS]
        values = A.data.conj().astype(dtypes.get_double_dtype(self.dtype))
        columns, zero_counts = find_entry_rows(xp, A.indptr), row_count - xp.diff(A.indptr)

        def sum_columns(terms: Array) -> Array:
            return SegmentedCsr(backend, replace_values(A, terms)).multiply(xp.ones((row_count, 1), terms.dtype))[:, 0]

        # The second pass sums small differences from the first mean, so a constant column comes out exact.
        means = sum_columns(values) / row_count
        differences = values - means[columns]
        corrections = (sum_columns(differences) - zero_counts * means) / row_count
        squares = sum_columns(xp.abs(differences) ** 2) + zero_counts * xp.abs(means) ** 2
        deviations = xp.maximum(squares - row_count * xp.abs(corrections) ** 2, 0)
        return ColumnMoments(backend.copy_to_host(means + corrections), backend.copy_to_host(deviations))

    def subtract_column_shifts(self, shifts: np.ndarray) -> "SparseArrayOperator":
        backend, xp, A = self.backend, self.backend.xp, self.forward.A
        columns = np.flatnonzero(shifts)
        values, indices = (
            xp.tile(backend.copy_from_host(part), self.shape[ROWS]) for part in (shifts[columns], columns)
        )
        offsets = len(columns) * xp.arange(self.shape[ROWS] + 1)
        full_columns = backend.sparse.csr_array((values, indices, offsets), self.shape)
        shifted = replace_values(A, A.data.astype(shifts.dtype) * self.scale_factor) - full_columns
        return SparseArrayOperator(backend, shifted.astype(self.dtype))


def replace_values(A: Any, values: Array) -> Any:
    """Return the CSR array that has these values at the positions of A's entries."""
    return type(A)((values, A.indices, A.indptr), shape=A.shape)


def find_entry_rows(xp: Any, offsets: Array) -> Array:
    """Return the row index of each entry, given the row offsets of a CSR array."""
    return xp.searchsorted(offsets, xp.arange(int(offsets[-1]), dtype=offsets.dtype), side="right") - 1
