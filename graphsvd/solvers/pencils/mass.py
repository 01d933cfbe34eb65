"""The test of whether a mass matrix is definite, and solves with it.

Mass matrices are well conditioned after diagonal scaling, so conjugate gradients serve for both.
"""

from enum import Enum, auto

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from graphsvd import dtypes
from graphsvd.errors import InputError
from graphsvd.interface.backend import Backend
from graphsvd.solvers.conjugate_gradient import LinearSolution, compute_column_norms, solve_definite_system
from graphsvd.solvers.pencils import linear_systems
from graphsvd.solvers.pencils.linear_systems import BlockFunction, HostMatrix

# Conjugate gradients cannot reduce a component along a negative eigenvector, and a random vector's component is far
# above this fraction of its norm. So convergence shows that there is none.
TEST_RESIDUAL = 1e-6
TEST_ITERATIONS = 200
SEMIDEFINITE_MARGIN = 100  # An eigenvalue of the unit-diagonal M above −this · ε counts as a rounded zero.
MIN_SINGULAR_GROWTH = 1e-3  # A solve that amplifies by this fraction of 1 / margin has met such a zero.
SOLVE_RESIDUAL = 1e-14
SOLVE_ITERATIONS = 10_000
SINGULAR_MESSAGE = "M is singular, so the problem has infinite eigenvalues. Pass sigma to find finite ones"


class Definiteness(Enum):
    """A property of M without its zero rows and columns."""

    DEFINITE = auto()
    SEMIDEFINITE = auto()  # It is singular or ill-conditioned.
    INDEFINITE = auto()


def classify_mass(backend: Backend, M: HostMatrix, dtype: np.dtype) -> Definiteness:
    """`dtype` is the precision to which M's entries were rounded."""
    margin, diagonal = SEMIDEFINITE_MARGIN * dtypes.get_epsilon(dtype), _get_diagonal(M)
    if (diagonal < 0).any() or (not diagonal.all() and abs(M[diagonal == 0]).sum()):
        return Definiteness.INDEFINITE
    x = (np.random.default_rng(0).standard_normal(len(diagonal)) * (diagonal > 0))[:, None]
    test = _solve_scaled(backend, M, x.astype(dtypes.get_double_dtype(dtype)), TEST_RESIDUAL, TEST_ITERATIONS, margin)
    if test.is_indefinite:
        return Definiteness.INDEFINITE
    if test.converged:
        is_singular = margin * np.linalg.norm(test.X) > MIN_SINGULAR_GROWTH
        return Definiteness.SEMIDEFINITE if is_singular else Definiteness.DEFINITE
    if linear_systems.fits_in_memory(backend, M):
        shifted = M + sp.diags_array(margin * diagonal + (diagonal == 0))
        if linear_systems.factorize_definite(backend, shifted) is None:
            return Definiteness.INDEFINITE
    return Definiteness.SEMIDEFINITE


def create_mass_solver(backend: Backend, M: HostMatrix) -> BlockFunction:
    """Return a function that solves M X = B. Raise InputError if M is not positive definite."""
    gains = _compute_jacobi_gains(M)
    if linear_systems.fits_in_memory(backend, M):
        # Rounding can leave a singular M with positive pivots, but a solve then amplifies a random vector.
        solve = linear_systems.factorize_definite(backend, M)
        x = np.random.default_rng(0).standard_normal(gains.shape).astype(M.dtype)
        margin = SEMIDEFINITE_MARGIN * dtypes.get_epsilon(M.dtype)
        if solve is None or margin * np.linalg.norm(solve(x / gains) / gains) > 1:
            raise InputError(SINGULAR_MESSAGE)
        return solve

    def solve_iteratively(B: np.ndarray) -> np.ndarray:
        solution = _solve_scaled(backend, M, gains * B, SOLVE_RESIDUAL, SOLVE_ITERATIONS)
        if not solution.converged:
            raise InputError(SINGULAR_MESSAGE)
        return gains * solution.X

    return solve_iteratively


def _get_diagonal(M: HostMatrix) -> np.ndarray:
    """A LinearOperator's diagonal is unknown, and is taken as 1."""
    return np.ones(M.shape[0]) if isinstance(M, LinearOperator) else M.diagonal().real


def _compute_jacobi_gains(M: HostMatrix) -> np.ndarray:
    """Return the column of factors that scale M to a unit diagonal."""
    diagonal = _get_diagonal(M)
    return np.where(diagonal > 0, diagonal, 1)[:, None] ** -0.5


def _solve_scaled(
    backend: Backend, M: HostMatrix, B: np.ndarray, relative_residual: float, max_iterations: int, shift: float = 0
) -> LinearSolution:
    """Solve (D M D + shift · I) X = B, where D holds the Jacobi gains."""
    gains, limits = _compute_jacobi_gains(M), relative_residual * compute_column_norms(B)
    return solve_definite_system(backend, lambda X: gains * (M @ (gains * X)) + shift * X, B, limits, max_iterations)
