"""Orthonormalisation of panels of any rank.

The method is Cholesky QR, repeated while its factor is ill-conditioned. If the Cholesky factorization fails, an
eigendecomposition separates the weak directions (SVQB, by Stathopoulos and Wu). Directions that hold only rounding
error are replaced with random ones.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from graphsvd import dtypes
from graphsvd.arithmetic import ceil_div
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import NO_INDICES, Panels

MAX_PASSES = 40  # Each pass gains half of the digits, so only NaN can exhaust this many.
MIN_COLUMN_NORM = {"single": 1e-12, "double": 1e-102}  # The squares of a shorter column's entries underflow.
MIN_ERROR_GROWTH = 4.0  # Another pass cannot improve on one that amplifies rounding errors by less than this.


def compute_cholesky_factor(S: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the upper triangular F with Fᴴ F = S and its inverse, or None if S is not positive definite."""
    factorize, invert = get_lapack_funcs(("potrf", "trtri"), (S,))
    F, error_code = factorize(S)
    return None if error_code else (F, invert(F)[0])


def _factorize_gram_matrix(S: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return F with Fᴴ F ≈ S, its inverse, and the factor by which that amplifies errors. S has a unit diagonal."""
    noise_level = 10 * len(S) * epsilon
    if factors := compute_cholesky_factor(S):
        F, inverse = factors
        error_growth = float(np.einsum("ij,ij->j", inverse.conj(), inverse).real.max())
        if error_growth * noise_level < 1:
            return F, inverse, error_growth
    values, vectors = np.linalg.eigh(S)
    roots = np.sqrt(np.maximum(values, noise_level))[::-1]
    vectors = vectors[:, ::-1]
    return roots[:, None] * vectors.conj().T, vectors / roots, float(roots[-1] ** -2)


def orthonormalise(
    backend: Backend,
    basis: Panels,
    column_count: int,
    rng: np.random.Generator,
    first_panel: int = 0,
    earlier_indices: np.ndarray = NO_INDICES,
    *,
    negligible_norm: float = 0.0,
    orthogonality_tolerance: float = 0.0,
    inner_products: np.ndarray | None = None,
) -> np.ndarray:
    """Make W, the `column_count` columns from `first_panel` on, orthonormal and orthogonal to basis[earlier_indices].

    Args:
        negligible_norm: a direction of W that is no longer than this may be replaced with a random one.
        orthogonality_tolerance: the loss of orthogonality that the caller accepts.
        inner_products: [earlier panels, W]ᴴ W, if the caller has computed it.

    Returns:
        C such that the old W equals [earlier panels, the new W] · C.
    """
    block_width, epsilon = basis.shape[2], dtypes.get_epsilon(basis.dtype)
    min_column_norm = MIN_COLUMN_NORM[dtypes.get_precision(basis.dtype)]
    W = basis[first_panel : first_panel + ceil_div(column_count, block_width)]
    panel_indices = np.concatenate([earlier_indices, np.arange(first_panel, first_panel + len(W))])
    earlier_count = len(earlier_indices) * block_width
    C = np.eye(earlier_count + column_count, column_count, -earlier_count, dtypes.get_double_dtype(basis.dtype))
    projections, R = C[:earlier_count], C[earlier_count:]

    for pass_index in range(MAX_PASSES):
        if inner_products is None and earlier_count:
            inner_products = backend.compute_inner_products(basis, W, panel_indices)
        elif inner_products is None:
            inner_products = backend.compute_gram_matrix(W)
        P = inner_products[:earlier_count, :column_count]
        G = inner_products[earlier_count : earlier_count + column_count, :column_count]
        inner_products = None
        norms = np.sqrt(G.diagonal().real)
        if pass_index == 0:
            negligible_norm = max(negligible_norm, epsilon * norms.max())

        if pass_index or norms.min() <= negligible_norm:
            # Each pass adds rounding errors of its own, and leaves columns of norm 1, less what cancelled.
            is_negligible = norms * np.linalg.norm(R, axis=1) <= negligible_norm * (1 + pass_index)
            is_negligible &= norms < (2 * epsilon**0.5 if pass_index else np.inf)
            if is_negligible.any():
                backend.fill_random(W, is_negligible.nonzero()[0], rng)
                R[is_negligible] = 0
                continue

        F, inverse, error_growth = _factorize_gram_matrix(G / (norms[:, None] * norms), epsilon)
        M, error = inverse / norms[:, None], error_growth * epsilon
        R[:] = (F * norms) @ R
        if earlier_count:
            overlaps = P @ M  # W M is orthonormal, and subtracting these components shortens it by their squares.
            projections += overlaps @ R
            M = np.concatenate([-overlaps, M])
            error += np.vdot(overlaps, overlaps).real / column_count
        backend.combine_panels(basis, M, W, panel_indices)
        if error <= max(MIN_ERROR_GROWTH * epsilon, orthogonality_tolerance) and norms.min() > min_column_norm:
            return C
    raise FloatingPointError("a block could not be orthonormalised: the matrix's products are not finite")
