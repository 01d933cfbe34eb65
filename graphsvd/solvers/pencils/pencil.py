"""`Pencil`: the matrices of A v = λ M v, and the verification of eigenpairs in that equation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from graphsvd import dtypes
from graphsvd.interface.backend import Backend
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.conjugate_gradient import compute_column_norms, compute_column_products
from graphsvd.solvers.pencils import linear_systems, mass
from graphsvd.solvers.pencils.linear_systems import BlockFunction, HostMatrix
from graphsvd.solvers.solution import Solution

PROBE_COUNT = 4  # The random vectors that estimate the norms of a matrix's rows.
TYPICAL_ROW_QUANTILE = 0.25  # The typical row stays an ordinary one even if most rows carry a penalty.
MIN_RESIDUAL_FLOOR = 1e-12  # Relative to ‖A‖. Solves have larger rounding errors than products have.
# The shifts that are tried in turn, in units of a typical row's norm, until one lies below the whole spectrum. The
# first serves a semidefinite A with rigid-body modes, and the second such an A that was rounded to single precision.
LOWER_SHIFTS = (-1e-12, -1e-6, -1e-3, *(-(4.0**exponent) for exponent in range(-2, 220)))
MAX_SHIFT_RATIO = 1e12  # The search ends at this multiple of the largest row's norm.
MAX_MASS_RATIO = 1e4  # A row of M above this multiple of a typical one is a penalty row, as in buckling mode.
MAX_SCALED_NORM = 1e120  # A matrix is scaled so that its squares cannot overflow.


class RowNorms(NamedTuple):
    typical: float
    largest: float


class RitzVectors(NamedTuple):
    """M-orthonormal vectors with their Rayleigh quotients."""

    values: np.ndarray
    V: np.ndarray
    mass_images: np.ndarray  # M V
    errors: np.ndarray  # A V − M V Λ


def create_sign_probes(size: int, count: int) -> np.ndarray:
    """Return fixed random columns of ±1. An entry of A x then has about the magnitude of its row's norm."""
    return 2.0 * np.random.default_rng(0).integers(2, size=(size, count)) - 1


def summarise_row_norms(probe_images: np.ndarray) -> RowNorms:
    """Estimate the norms of a matrix's nonzero rows from its product with sign probes."""
    norms = np.abs(probe_images).max(axis=1)
    if not norms.any():
        return RowNorms(1.0, 1.0)
    return RowNorms(float(np.quantile(norms[norms > 0], TYPICAL_ROW_QUANTILE, method="lower")), float(norms.max()))


class Pencil:
    """The user's A / `matrix_scale` and M / `mass_scale`, in double precision. An M of None is the identity.

    An eigenvalue of the user's matrices is `value_scale` times one of these.
    """

    def __init__(self, backend: Backend, A: HostMatrix, M: HostMatrix | None, result_dtype: np.dtype) -> None:
        self.backend, self.size, self.result_dtype = backend, A.shape[0], result_dtype
        self.dtype = dtypes.get_double_dtype(result_dtype)
        probes = create_sign_probes(self.size, PROBE_COUNT)
        rows = summarise_row_norms(A @ probes)
        mass_images = probes if M is None else M @ probes
        mass_rows = summarise_row_norms(mass_images)
        # A rounding error in v shows in the residual in proportion to the square root of its row's mass.
        heaviness = np.abs(mass_images).max(axis=1, keepdims=True) / (MAX_MASS_RATIO * mass_rows.typical)
        self.row_weights = np.maximum(heaviness, 1) ** -0.5 if heaviness.max() > 1 else None
        self.matrix_scale, self.mass_scale = _choose_scale(rows), _choose_scale(mass_rows)
        self.value_scale = self.matrix_scale / self.mass_scale
        self.A = self._convert_matrix(A, self.matrix_scale)
        self.M = None if M is None else self._convert_matrix(M, self.mass_scale)
        self.rows = RowNorms(*(norm / self.matrix_scale for norm in rows))
        self.mass_rows = RowNorms(*(norm / self.mass_scale for norm in mass_rows))

    @property
    def has_entries(self) -> bool:
        """Whether the matrices can be factorized."""
        return not any(isinstance(matrix, LinearOperator) for matrix in (self.A, self.M))

    @property
    def fits_factorization(self) -> bool:
        """Each matrix is judged alone, since the pattern of one usually contains that of the other."""
        return all(linear_systems.fits_in_memory(self.backend, B) for B in (self.A, self.M) if B is not None)

    @cached_property
    def mass_definiteness(self) -> mass.Definiteness:
        if self.M is None:
            return mass.Definiteness.DEFINITE
        return mass.classify_mass(self.backend, self.M, self.result_dtype)

    def subtract_shift(self, shift: float) -> HostMatrix:
        """Return A − shift · M, which is sparse only if both matrices are."""
        return self.A - shift * (sp.eye_array(self.size) if self.M is None else self.M)

    def factorize_below_spectrum(self, shifts: Sequence[float] = LOWER_SHIFTS) -> tuple[float, BlockFunction] | None:
        """Return a shift for which A − shift · M is positive definite, and the solve with that matrix."""
        for relative_shift in shifts:
            shift = relative_shift * self.rows.typical
            if -shift > MAX_SHIFT_RATIO * self.rows.largest:
                break
            if solve := linear_systems.factorize_definite(self.backend, self.subtract_shift(shift)):
                return shift, solve
        return None

    def multiply_mass(self, X: np.ndarray) -> np.ndarray:
        return X if self.M is None else self.M @ X

    def apply_rayleigh_ritz(self, W: np.ndarray) -> RitzVectors:
        """Return the Ritz pairs in the span of W, whose columns must be far from linearly dependent."""
        W = W / np.abs(W).max(axis=0)
        adjoint = W.conj().T
        _, S = scipy.linalg.eigh(adjoint @ (self.A @ W), adjoint @ self.multiply_mass(W))
        return self.measure_vectors(W @ S)

    def measure_vectors(self, V: np.ndarray, values: np.ndarray | None = None) -> RitzVectors:
        images, mass_images = self.A @ V, self.multiply_mass(V)
        if values is None:
            values = compute_column_products(V, images) / compute_column_products(V, mass_images)
        return RitzVectors(values, V, mass_images, images - mass_images * values)

    def compute_residual_ratios(
        self, pairs: RitzVectors, accuracy: Accuracy, max_local_error: float, shift: float
    ) -> np.ndarray:
        """Return each residual over its limit, max(tol · |λ| ‖M v‖, floor · (‖A‖ + (|λ| + |shift|) ‖M‖) ‖v‖).

        Penalty rows inflate ‖A‖ until any vector would pass. So the second term is at most `max_local_error` times the
        size of the terms that A v really sums.
        """
        magnitudes, lengths = np.abs(pairs.values), compute_column_norms(pairs.V)
        floors = accuracy.floor * (self.rows.largest + (magnitudes + abs(shift)) * self.mass_rows.largest) * lengths
        relative_limits = accuracy.tol * magnitudes * compute_column_norms(pairs.mass_images)
        local_floors = max_local_error * (self.rows.typical + abs(shift)) * lengths
        residuals = compute_column_norms(pairs.errors if self.row_weights is None else pairs.errors * self.row_weights)
        if (residuals > np.maximum(relative_limits, np.minimum(floors, local_floors))).any():
            # Random factors prevent cancellation, so these products have the size of their terms.
            X = np.random.default_rng(0).standard_normal((self.size, 1)) * pairs.V
            term_sizes = compute_column_norms(self.A @ X) + magnitudes * compute_column_norms(self.multiply_mass(X))
            local_floors += max_local_error * term_sizes
        return residuals / np.maximum(relative_limits, np.minimum(floors, local_floors))

    def create_solution(
        self,
        values: np.ndarray,
        V: np.ndarray,
        tol: float | None,
        product_count: int,
        has_converged: bool,
        shift: float = 0.0,
    ) -> Solution:
        """Verify the pairs, and convert them to the user's units and precision."""
        dtype = self.result_dtype
        accuracy = Accuracy.from_dtype(dtype, tol)
        accuracy = replace(accuracy, floor=max(accuracy.floor, MIN_RESIDUAL_FLOOR))
        pairs = self.measure_vectors(V, values)
        ratios = self.compute_residual_ratios(pairs, accuracy, math.sqrt(accuracy.epsilon), shift)
        with np.errstate(over="ignore"):  # The caller reports a value that is too large for its dtype.
            user_values = dtypes.round_to_dtype(values * self.value_scale, dtype)
        vector_scale = self.mass_scale**-0.5
        vectors = np.multiply(V, vector_scale, out=np.empty(V.shape, dtype, order="F"))
        if dtype != self.dtype:
            pairs = self.measure_vectors(vectors.astype(self.dtype) / vector_scale, user_values / self.value_scale)
        residuals = compute_column_norms(pairs.errors) * vector_scale * self.matrix_scale
        converged = has_converged and bool((ratios <= 1).all())
        return Solution(user_values, vectors, None, residuals, product_count, converged, 1.0)

    def _convert_matrix(self, matrix: HostMatrix, scale: float) -> HostMatrix:
        if isinstance(matrix, LinearOperator):
            return matrix * (1 / scale)
        return matrix.astype(self.dtype, copy=False) / scale


def _choose_scale(rows: RowNorms) -> float:
    """Return a power of four near the typical norm. Dividing by it, or by its square root, is exact."""
    value = max(rows.typical, rows.largest / MAX_SCALED_NORM)
    return math.ldexp(1, max(math.frexp(value)[1] - 1, -1020) // 2 * 2)
