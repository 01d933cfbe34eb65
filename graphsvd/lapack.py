"""The leading part of a small dense matrix's SVD or eigendecomposition, by LAPACK on the host."""

from typing import Literal

import numpy as np
import scipy.linalg

from graphsvd import profiling

MAX_SUBSET_RATIO = 1 / 8  # For a larger fraction of the eigenvectors, LAPACK computes all of them faster.
MAX_SUBSET_OVERLAP = 1e-12  # The subset driver (MRRR) can return less orthogonal vectors than this inside a cluster.
# Divide and conquer deflates at a tolerance that leaves residuals of up to 200 ε σ₁, which is above the solvers'
# rounding floor. Where a residual exceeds this multiple of σ₁, QR iteration repeats the SVD.
MAX_SVD_RESIDUAL = 45 * np.finfo(float).eps


@profiling.time_eigenproblem
def compute_leading_triplets(A: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, σ and V for the k largest singular values."""
    try:
        U, s, Vt = np.linalg.svd(A, full_matrices=False)
        is_accurate = np.linalg.norm(A @ Vt[:k].conj().T - U[:, :k] * s[:k], axis=0).max() <= MAX_SVD_RESIDUAL * s[0]
    except np.linalg.LinAlgError:  # Divide and conquer fails to converge on rare matrices.
        is_accurate = False
    if not is_accurate:
        U, s, Vt = scipy.linalg.svd(A, full_matrices=False, lapack_driver="gesvd")
    return U[:, :k], s[:k], Vt[:k].conj().T


@profiling.time_eigenproblem
def compute_eigenpairs(G: np.ndarray, k: int, driver: Literal["evd", "ev"] = "evd") -> tuple[np.ndarray, np.ndarray]:
    """Return the k largest eigenvalues of a Hermitian matrix, descending, and their vectors.

    Only the lower triangle is read. Where all pairs are computed, `driver` selects divide and conquer ("evd") or QR
    iteration ("ev").
    """
    size = len(G)
    if MAX_SUBSET_RATIO * size >= k:
        values, V = scipy.linalg.eigh(G, subset_by_index=(size - k, size - 1), driver="evr", check_finite=False)
        if len(values) == k and measure_orthogonality_error(V) <= MAX_SUBSET_OVERLAP:
            return values[::-1], V[:, ::-1]
    values, V = np.linalg.eigh(G) if driver == "evd" else scipy.linalg.eigh(G, driver=driver, check_finite=False)
    return values[::-1][:k], V[:, ::-1][:, :k]


def compute_graded_eigenpairs(G: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`compute_eigenpairs` for a matrix whose diagonal spans many orders of magnitude. Both triangles are read.

    With the large entries first, QR iteration finds small eigenvalues to nearly as many digits as large ones.
    """
    permutation = np.argsort(-G.diagonal().real, kind="stable")
    values, V = compute_eigenpairs(G[np.ix_(permutation, permutation)], k, "ev")
    return values, V[np.argsort(permutation)]


def measure_orthogonality_error(V: np.ndarray) -> float:
    """Return the largest entry of |Vᴴ V − I|."""
    return float(np.abs(V.conj().T @ V - np.eye(V.shape[1])).max())
