"""A dense factorization of the whole matrix by LAPACK, in double precision."""

import numpy as np

from graphsvd import dtypes, lapack
from graphsvd.interface.dense_matrix import DenseMatrix
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution
from graphsvd.summation import multiply_in_segments

LAPACK_COPY_COUNT = 4  # LAPACK holds this many arrays of the matrix's size at once.


def compute_svd(matrix: DenseMatrix, k: int, accuracy: Accuracy) -> Solution:
    backend, dtype = matrix.backend, matrix.dtype
    A = _read_matrix(matrix, "a direct SVD")
    with backend.allow_blas_threads(matrix.long_length * matrix.short_length**2):
        U, s, V = lapack.compute_leading_triplets(A, k)
        U, s, V = np.asfortranarray(U, dtype), dtypes.round_to_dtype(s, dtype), np.asfortranarray(V, dtype)
        left_errors = A @ V - U * s
        right_errors = multiply_in_segments(U.conj().T, A).conj().T - V * s
    residuals = np.hypot(np.linalg.norm(left_errors, axis=0), np.linalg.norm(right_errors, axis=0))
    converged = bool(accuracy.is_met(s, residuals).all())
    U, V = map(backend.copy_from_host, matrix.orient_vectors(U, V))
    return Solution(
        s, V, U, residuals, 2 * k, converged, matrix.scale_factor, matrix.squared_norm, matrix.standardisation
    )


def compute_eigenpairs(matrix: DenseMatrix, k: int, rule: SelectionRule, accuracy: Accuracy) -> Solution:
    backend, dtype, size = matrix.backend, matrix.dtype, matrix.long_length
    A = _read_matrix(matrix, "a direct eigendecomposition")
    uses_lapack = dtype.kind == "c" or size < backend.cost_model.min_parallel_eigenproblem
    with backend.allow_blas_threads(size**3 if uses_lapack else 0):
        spectrum, V = backend.compute_eigenpairs(A, size)
        selected = rule.argsort(spectrum)[:k]
        values, V = dtypes.round_to_dtype(spectrum[selected], dtype), np.asfortranarray(V[:, selected], dtype)
        residuals = np.linalg.norm(A @ V - V * values, axis=0)
        is_orthonormal = lapack.measure_orthogonality_error(V) <= accuracy.orthogonality_limit
    converged = is_orthonormal and bool(accuracy.is_met(values, residuals, np.abs(spectrum).max()).all())
    return Solution(values, backend.copy_from_host(V), None, residuals, k, converged, matrix.scale_factor)


def _read_matrix(matrix: DenseMatrix, purpose: str) -> np.ndarray:
    byte_count = matrix.long_length * matrix.short_length * dtypes.get_double_dtype(matrix.dtype).itemsize
    matrix.backend.require_memory(LAPACK_COPY_COUNT * byte_count, purpose)
    return matrix.read_rows(matrix.long_length)
