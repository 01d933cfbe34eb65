"""The conjugate gradient method (Hestenes and Stiefel, 1952), on each column of an ordinary array of any back end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Array


class LinearSolution(NamedTuple):
    X: Array
    converged: bool
    is_indefinite: bool  # Whether a search direction p had pᴴ G p ≤ 0, which ends the iteration.


def compute_column_products(X: Array, Y: Array) -> Array:
    """Return the real part of xᴴ y for each pair of columns."""
    X = X.conj() if X.dtype.kind == "c" else X
    if isinstance(X, np.ndarray):  # NumPy sums along the rows of a narrow array several times more slowly.
        return np.einsum("ij,ij->j", X, Y).real
    return (X * Y).real.sum(axis=0)


def compute_column_norms(X: Array) -> Array:
    return compute_column_products(X, X) ** 0.5


def solve_definite_system(
    backend: Backend, multiply: Callable[[Array], Array], B: Array, residual_limits: np.ndarray, max_iterations: int
) -> LinearSolution:
    """Solve G X = B for a Hermitian positive definite G, until each column's residual norm is within its limit."""

    def compute_products(X: Array, Y: Array) -> np.ndarray:
        return backend.copy_to_host(compute_column_products(X, Y))

    def divide_active(numerators: np.ndarray, denominators: np.ndarray, is_active: np.ndarray) -> Array:
        return backend.copy_from_host(numerators / np.where(is_active, denominators, np.inf))

    X, R, P = 0 * B, B.copy(), B.copy()
    squared_norms = compute_products(R, R)
    for _ in range(max_iterations):
        is_active = squared_norms > residual_limits**2
        if not is_active.any():
            return LinearSolution(X, converged=True, is_indefinite=False)
        image = multiply(P)
        curvatures = compute_products(P, image)
        if (curvatures[is_active] <= 0).any():
            return LinearSolution(X, converged=False, is_indefinite=True)
        step_lengths = divide_active(squared_norms, curvatures, is_active)
        X += P * step_lengths
        R -= image * step_lengths
        previous_norms, squared_norms = squared_norms, compute_products(R, R)
        P *= divide_active(squared_norms, previous_norms, is_active)
        P += R
    return LinearSolution(X, converged=False, is_indefinite=False)
