"""The smallest singular triplets, without a factorization.

There are two stages, as in PRIMME_SVDS (Wu, Romero and Stathopoulos, 2017). Lanczos finds the smallest eigenpairs of
AᴴA, whose rounding errors leave residuals of ε ‖A‖² / σ. Triplets that then fail verification on A are refined by
Newton corrections, whose errors are only ε ‖A‖.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphsvd import dtypes, lapack
from graphsvd.interface.indexing import ROWS, Array
from graphsvd.interface.operator import Operator
from graphsvd.interface.standardisation import standardise_operator
from graphsvd.solvers import direct, plan
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.conjugate_gradient import compute_column_norms, solve_definite_system
from graphsvd.solvers.lanczos.driver import LanczosDriver, create_tall_operator
from graphsvd.solvers.options import MatrixSource, SolverOptions
from graphsvd.solvers.orthonormalisation import orthonormalise
from graphsvd.solvers.problems.hermitian import HermitianProblem
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.singular_values import create_memory_model
from graphsvd.solvers.solution import Solution
from graphsvd.solvers.tall import TallOperator

NORMAL_TOL_RATIO = 0.7  # The tolerance for AᴴA, as a fraction of that for A. The rest covers rounding.
MAX_REFINEMENTS = 4
CORRECTION_TARGET = 0.1  # A correction aims for this fraction of the residual limit,
MAX_CORRECTION_GAIN = 1e-10  # but reduces its own right side by no more than this, which rounding still allows.
MIN_ITERATION_STEPS = 100  # The small end is seldom found in fewer steps, so a cheaper direct SVD is taken at once.


def compute_smallest_triplets(
    A: MatrixSource, k: int, options: SolverOptions, center: bool = False, scale: bool = False
) -> Solution:
    """Return k triplets by ascending value. The iteration gives way to a direct SVD once it has cost as much."""
    costs, short_length = A.backend.cost_model, min(A.shape)
    is_too_large = math.prod(A.shape) > plan.MAX_DENSE_ENTRIES
    if is_too_large or options.max_products < 2 * short_length:
        return compute_by_iteration(A, k, options, center, scale)
    step_seconds = 2 * costs.estimate_product_seconds(A.shape, A.nnz)
    step_seconds += costs.estimate_orthogonalisation_seconds(short_length, 2 * k)
    step_count = costs.estimate_direct_svd_seconds(A.shape) / step_seconds
    product_count = 0
    if step_count > MIN_ITERATION_STEPS + k:
        max_products = min(options.max_products, round(step_count * 2 * A.backend.get_block_width(A.dtype, k)))
        solution = compute_by_iteration(A, k, replace(options, max_products=max_products), center, scale)
        if solution.converged:
            return solution
        product_count = solution.product_count
    return _compute_directly(A, k, options, center, scale, product_count)


def _compute_directly(
    A: MatrixSource, k: int, options: SolverOptions, center: bool, scale: bool, product_count: int
) -> Solution:
    accuracy = Accuracy.from_dtype(A.dtype, options.tol)
    full = direct.compute_svd(A.backend.create_dense_matrix(A.to_array(), center, scale), min(A.shape), accuracy)
    values, residuals = full.values[::-1][:k], full.residuals[::-1][:k]
    assert full.U is not None
    return replace(
        full,
        values=values,
        U=full.U[:, ::-1][:, :k].copy(order="F"),
        V=full.V[:, ::-1][:, :k].copy(order="F"),
        residuals=residuals,
        product_count=product_count + full.product_count,
        converged=bool(accuracy.is_met(values, residuals, full.values[0]).all()),
    )


def compute_by_iteration(
    A: MatrixSource, k: int, options: SolverOptions, center: bool = False, scale: bool = False
) -> Solution:
    """`compute_smallest_triplets` without the direct SVD."""
    accuracy = Accuracy.from_dtype(A.dtype, options.tol)
    A.require_memory(create_memory_model(A, k), A.shape, f"k = {k}")
    # Empty rows and columns are kept, since they are singular vectors of the value 0.
    operator, standardisation = standardise_operator(A.create_operator(None, center), center, scale)
    tall = create_tall_operator(operator, k, options)
    normal_accuracy = replace(accuracy, tol=NORMAL_TOL_RATIO * accuracy.tol)
    problem = HermitianProblem(
        TallOperator(_NormalOperator(tall), tall.block_width), normal_accuracy, SelectionRule.SMALLEST
    )
    pairs, has_converged = LanczosDriver(problem, _count_both_products(options)).solve(k)

    refiner = _TripletRefiner(tall, accuracy, math.sqrt(problem.norm_estimate), options)
    triplets = refiner.measure_triplets(tall.unpack_columns(tall.short_axis, pairs.V, k))
    if has_converged:
        triplets = refiner.refine_triplets(triplets)
    U, V = (triplets.U, triplets.V) if tall.long_axis == ROWS else (triplets.V, triplets.U)
    return Solution(
        triplets.values,
        V.copy(order="F"),
        U.copy(order="F"),
        triplets.residuals,
        tall.product_count,
        has_converged and refiner.is_verified(triplets),
        operator.scale_factor,
        operator.compute_squared_norm(),
        standardisation,
    )


def _count_both_products(options: SolverOptions) -> SolverOptions:
    """Return the options for a driver that counts a product with AᴴA as one product."""

    def report_progress(product_count: int, converged_count: int, k: int, residual: float) -> None:
        options.report_progress(2 * product_count, converged_count, k, residual)

    return replace(options, max_products=(options.max_products + 1) // 2, report_progress=report_progress)


class _NormalOperator(Operator):
    """AᴴA for a tall A."""

    def __init__(self, A: TallOperator) -> None:
        self.A, self.backend, self.dtype, self.scale_factor = A, A.backend, A.dtype, A.operator.scale_factor**2
        self.shape, self.nnz = (A.short_length, A.short_length), 2 * A.operator.nnz
        self.index_maps = (A.operator.index_maps[A.short_axis],) * 2
        self.workspace = A.allocate_panels(A.long_length, A.block_width)

    def multiply_panel(self, axis: int, source: Array, target: Array) -> None:
        self.A.multiply_normal(source[None], self.workspace, target[None])

    def compute_squared_norm(self) -> float:
        return math.nan


class _Triplets(NamedTuple):
    """U is on the long side and V on the short side. They are ordinary arrays, in the user's row order."""

    values: np.ndarray
    U: Array
    V: Array
    right_errors: Array  # Aᴴ U − V Σ
    residuals: np.ndarray


class _TripletRefiner:
    def __init__(self, A: TallOperator, accuracy: Accuracy, norm: float, options: SolverOptions) -> None:
        self.A, self.backend, self.accuracy, self.norm, self.options = A, A.backend, accuracy, norm, options

    def is_verified(self, triplets: _Triplets) -> bool:
        return bool(self.accuracy.is_met(triplets.values, triplets.residuals, self.norm).all())

    def measure_triplets(self, V: Array, U: Array | None = None) -> _Triplets:
        """Return the triplets in the spans of V and of U, which is A V by default, with their true residuals."""
        V = self._orthonormalise(self.A.short_axis, V)
        images = self._multiply(self.A.long_axis, V)
        U = self._orthonormalise(self.A.long_axis, self._replace_null_images(images) if U is None else U)
        projected = self.backend.copy_to_host(U.conj().T @ images).astype(dtypes.get_double_dtype(V.dtype))
        P, s, W = (factor[..., ::-1] for factor in lapack.compute_leading_triplets(projected, len(projected)))
        U, V, s = U @ self._upload(P), V @ self._upload(W), dtypes.round_to_dtype(s, V.dtype)
        left_errors = self._multiply(self.A.long_axis, V) - U * self._upload(s)
        right_errors = self._multiply(self.A.short_axis, U) - V * self._upload(s)
        residuals = np.hypot(self._compute_norms(left_errors), self._compute_norms(right_errors))
        return _Triplets(s, U, V, right_errors, residuals)

    def refine_triplets(self, triplets: _Triplets) -> _Triplets:
        """Return the first triplets that verify, or the best that the products allow."""
        best = triplets
        for _ in range(MAX_REFINEMENTS):
            if self.is_verified(best) or self.A.product_count >= self.options.max_products:
                break
            triplets = self.measure_triplets(self._correct_right_vectors(triplets))
            # u = A v / σ has errors of ε ‖A‖ / σ, and is arbitrary where σ = 0. Two passes remove them.
            for _ in range(2):
                if not self.is_verified(triplets):
                    triplets = self.measure_triplets(triplets.V, self._correct_left_vectors(triplets))
            if self.is_verified(triplets) or triplets.residuals.max() < best.residuals.max():
                best = triplets
        return best

    def _replace_null_images(self, images: Array) -> Array:
        """The A v of a null vector lies in the range of A, but u must be orthogonal to that. So u starts at random."""
        is_null = self._compute_norms(images) <= self.accuracy.floor * self.norm
        if not is_null.any():
            return images
        return images * self._upload(~is_null)  # Orthonormalisation replaces a zero column with a random one.

    def _correct_right_vectors(self, triplets: _Triplets) -> Array:
        """Solve (AᴴA − σ²) d = AᴴA v − σ² v in the complement of V, and return v − d."""
        V, squares = triplets.V, self._upload(triplets.values**2)
        errors = self._multiply_normal(V) - V * squares
        return V - self._solve_correction(V, errors, squares, triplets.values * self._compute_targets(triplets))

    def _correct_left_vectors(self, triplets: _Triplets) -> Array:
        """Solve Aᴴ d = Aᴴ u − σ v for a d in the range of A, and return u − d."""
        coefficients = self._solve_correction(triplets.V, triplets.right_errors, 0, self._compute_targets(triplets))
        return triplets.U - self._multiply(self.A.long_axis, coefficients)

    def _compute_targets(self, triplets: _Triplets) -> np.ndarray:
        return CORRECTION_TARGET * self.accuracy.compute_limits(triplets.values, self.norm)

    def _solve_correction(self, V: Array, B: Array, shifts: Array, targets: np.ndarray) -> Array:
        """If V holds the smallest values, then AᴴA − σ² is positive definite in its complement."""
        adjoint = V.conj().T

        def project(X: Array) -> Array:
            return X - V @ (adjoint @ X)

        B = project(project(B))
        max_gain = max(MAX_CORRECTION_GAIN, self.accuracy.floor)
        limits = np.maximum(targets, max_gain * self._compute_norms(B))
        max_iterations = (self.options.max_products - self.A.product_count) // (2 * B.shape[1])
        return solve_definite_system(
            self.backend, lambda X: project(self._multiply_normal(X) - X * shifts), B, limits, max_iterations
        ).X

    def _multiply(self, axis: int, X: Array) -> Array:
        self.A.product_count += X.shape[1]
        return self.A.operator.multiply_columns(axis, X)

    def _multiply_normal(self, X: Array) -> Array:
        A = self.A
        images = A.multiply_adjoint(A.multiply_forward(A.pack_columns(A.short_axis, X)))
        return A.unpack_columns(A.short_axis, images, X.shape[1])

    def _orthonormalise(self, axis: int, X: Array) -> Array:
        panels = self.A.pack_columns(axis, X)
        orthonormalise(self.backend, panels, X.shape[1], self.options.rng)
        return self.A.unpack_columns(axis, panels, X.shape[1])

    def _compute_norms(self, X: Array) -> np.ndarray:
        return self.backend.copy_to_host(compute_column_norms(X)).astype(float)

    def _upload(self, array: np.ndarray) -> Array:
        return self.backend.copy_from_host(array.astype(self.A.dtype))
