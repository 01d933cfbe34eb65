"""Finite-element matrices, and assertions for generalised and shifted eigenproblems."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from tests.support import is_single, to_dense


def create_element_matrices(*lengths, is_free=False):
    """Return K and M of linear or bilinear elements. With a free boundary, K has one rigid-body mode."""
    pairs = []
    for length in lengths:
        ends = np.ones(length)
        ends[[0, -1]] = 0.5 if is_free else 1
        neighbours = sp.eye_array(length, k=1) + sp.eye_array(length, k=-1)
        pairs.append((sp.diags_array(2 * ends) - neighbours, (sp.diags_array(4 * ends) + neighbours) / 6))
    if len(pairs) == 1:
        return tuple(map(sp.csr_array, pairs[0]))
    (K1, M1), (K2, M2) = pairs
    return sp.csr_array(sp.kron(K1, M2) + sp.kron(M1, K2)), sp.csr_array(sp.kron(M1, M2))


def add_penalties(K, indices, penalty):
    diagonal = np.zeros(K.shape[0])
    diagonal[indices] = penalty
    return sp.csr_array(K + sp.diags_array(diagonal))


def compute_spectrum(A, M):
    return scipy.linalg.eigh(to_dense(A), to_dense(M), eigvals_only=True)


def compute_low_spectrum(K, M=None):
    """Return the eigenvalues below a million of a semidefinite K, from those of the inverted pencil (M, K + M).

    LAPACK loses them to rounding in (K, M) itself if K has penalty rows, and it rejects a singular M.
    """
    M = np.eye(K.shape[0]) if M is None else M
    inverses = compute_spectrum(M, K + M)[::-1]
    return 1 / inverses[inverses > 1e-6] - 1


def select_nearest(spectrum, sigma, k):
    return np.sort(spectrum[np.abs(spectrum - sigma).argsort()[:k]])


def assert_pencil_pairs(A, M, pairs, expected, accuracy=1e-11, norm=None):
    """The values' errors and the residuals are at most `accuracy` · `norm`, and the vectors are M-orthonormal."""
    values, V = pairs
    tolerance = accuracy * (abs(A).sum(axis=1).max() if norm is None else norm)
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)
    X = to_dense(V)
    mass_images = X if M is None else M @ X
    residuals = np.linalg.norm(A @ X - mass_images * values, axis=0)
    assert (residuals <= tolerance * np.linalg.norm(X, axis=0)).all(), residuals
    assert np.abs(X.conj().T @ mass_images - np.eye(len(values))).max() <= (1e-4 if is_single(V.dtype) else 1e-10)
    if hasattr(pairs, "residuals"):
        np.testing.assert_allclose(pairs.residuals, residuals, rtol=1e-3, atol=1e-3 * tolerance)
