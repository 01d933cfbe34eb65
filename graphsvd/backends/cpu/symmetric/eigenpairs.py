"""The largest eigenpairs of a real symmetric matrix, from G = Q T Qᵀ, T = S Λ Sᵀ and V = Q S."""

import numpy as np
import scipy.linalg

from graphsvd import profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.cpu.symmetric import tridiagonal
from graphsvd.backends.cpu.symmetric.householder import Tridiagonalisation

MIN_TASK_COLUMNS = 32  # A task orthogonalises at least this many columns.
MIN_TASK_MULTIPLY_ADDS = 2**21  # Less work does not repay a Python task.
MAX_CORRECTABLE_OVERLAP = 1e-3  # Vectors that overlap more belong to values that are equal to within rounding.
MAX_FINAL_OVERLAP = 3e-8  # A pass squares each overlap, so a pass that starts below this is the last.
MAX_PASSES = 3


@profiling.time_eigenproblem
def compute_eigenpairs(G: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the k largest eigenvalues in descending order, and their vectors. Only G's lower triangle is used."""
    size = len(G)
    scale_factor = tridiagonal.round_up_to_power_of_two(max(G.max(), -G.min()))
    T = Tridiagonalisation.from_matrix(G, 1 / scale_factor)
    values = tridiagonal.compute_largest_values(T.diagonal, T.subdiagonal, k)
    S = T.allocate_vectors(ceil_div(k, tridiagonal.LANES) * tridiagonal.LANES)
    tridiagonal.write_vectors(T.diagonal, T.subdiagonal, values, S)
    if not _try_orthonormalise(S[:, :k]):
        values, vectors = scipy.linalg.eigh_tridiagonal(
            T.diagonal, T.subdiagonal[1:], check_finite=False, lapack_driver="stevd"
        )
        values, S[:size, :k] = values[::-1][:k], vectors[:, ::-1][:, :k]
    T.apply_reflections(S, k)
    return values * scale_factor, S[:size, :k]


def _try_orthonormalise(S: np.ndarray) -> bool:
    """Orthonormalise the columns in place, by first-order Cholesky QR. Return False unless they are nearly orthogonal.

    The eigenvectors' residuals stay small, because two of them overlap only as far as their values are close.
    """
    S /= np.sqrt(np.einsum("ij,ij->j", S, S))
    task_columns = max(MIN_TASK_COLUMNS, MIN_TASK_MULTIPLY_ADDS // S.size)
    first_columns = range(0, S.shape[1], task_columns)[::-1]  # The longest tasks start first.

    def compute_correction(task_index: int) -> tuple[np.ndarray, float]:
        first_column = first_columns[task_index]
        leading = S[:, : first_column + task_columns]
        overlaps = leading.T @ leading[:, first_column:]
        diagonal_block = overlaps[first_column:]
        diagonal_block[:] = np.triu(diagonal_block, 1) + np.diag((diagonal_block.diagonal() - 1) / 2)
        return leading @ overlaps, np.abs(overlaps).max()

    for _ in range(MAX_PASSES):
        results = threads.map_tasks(compute_correction, len(first_columns), releases_gil=True)
        max_overlap = np.max([overlap for _, overlap in results])
        if not max_overlap < MAX_CORRECTABLE_OVERLAP:
            return False
        for first_column, (correction, _) in zip(first_columns, results, strict=True):
            S[:, first_column : first_column + task_columns] -= correction
        if max_overlap < MAX_FINAL_OVERLAP:
            return True
    return False
