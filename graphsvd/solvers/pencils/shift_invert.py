"""Shift-invert Lanczos (Ericsson and Ruhe, 1980), for the eigenvalues near a shift σ.

G = (A − σ M)⁻¹ M has the eigenvalues θ = 1 / (λ − σ), so those near σ are large and well separated. A run of the
driver verifies its pairs with products of G, which involves neither ‖A‖ nor any penalty rows. Values that are too small
beside ‖G‖ to survive rounding wait for a later run, in which the larger ones are deflated. Inverse iteration then
refines the vectors, and they are verified again in A v = λ M v.
"""

import math
from dataclasses import replace

import numpy as np

from graphsvd.errors import InputError
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.conjugate_gradient import compute_column_products
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.pencils import linear_systems
from graphsvd.solvers.pencils.coordinates import Coordinates
from graphsvd.solvers.pencils.linear_systems import BlockFunction
from graphsvd.solvers.pencils.pencil import Pencil, RitzVectors
from graphsvd.solvers.problems.transformed import (
    MAX_RESIDUAL_FLOOR,
    OperatorQuality,
    TransformedOperator,
    TransformedPairs,
    compute_transformed_pairs,
    measure_quality,
)
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution

# These distances are relative to |σ| plus the norm of a typical row of A. If σ is too close to an eigenvalue for
# accurate solves, it moves down by each of the offsets in turn.
SHIFT_OFFSETS = (0, 1e-12, 1e-9)
NEAR_SINGULAR_DISTANCE = 1e-9
MOVED_SHIFT_NOISE = 1e-5  # The shift moves at least so far that the relative error of a solve falls to this.

# A run resolves a θ whose rounding error is below MAX_RESOLVED_ERROR · |θ|. The resulting bound on |θ| / ‖G‖ is
# clipped to this range: a wider run would lose accuracy, and a narrower one would split clusters.
MAX_RESOLVED_ERROR = 2e-10
RESOLVED_RATIO_RANGE = (1e-4, 1e-1)

INVERSE_TOL_RATIO = 0.25  # The tolerance for G, as a fraction of that for the original equation.
MAX_REFINEMENTS = 3
REFINEMENT_TARGET = 0.5  # Refinement ends at this fraction of the residual limits, which leaves room for rounding.
DEFLATED_VALUE_FACTOR = 4  # Deflated vectors get an eigenvalue of this times ‖G‖, at the end that is not requested.


class _InaccurateSolves(Exception):
    """The shift is too close to an eigenvalue. `min_distance` estimates how far it must be, or is 0 if unknown."""

    def __init__(self, min_distance: float = 0.0) -> None:
        self.min_distance = min_distance


def compute_eigenpairs(
    pencil: Pencil,
    k: int,
    sigma: float,
    rule: SelectionRule,
    options: SolverOptions,
    inverse: BlockFunction | None = None,
    value_offset: float = 0.0,
) -> Solution:
    """Return the pairs that `rule` selects by 1 / (λ − sigma) + `value_offset`, in the user's units.

    `inverse` is the user's function that multiplies by (A − sigma · M)⁻¹.
    """
    shift, value_offset = sigma / pencil.value_scale, value_offset * pencil.value_scale
    if inverse is not None:
        solver = ShiftInvertSolver(pencil, shift, lambda B: inverse(B * pencil.matrix_scale), value_offset)
        return solver.solve(k, rule, options)
    if not pencil.has_entries:
        raise InputError("sigma needs a factorization, so A and M must be matrices, or eigsh must be given OPinv")
    min_distance = 0.0
    for offset in SHIFT_OFFSETS:
        moved_shift = shift - max(offset * (abs(shift) + pencil.rows.typical), min_distance)
        matrix = pencil.subtract_shift(moved_shift)
        if solve := linear_systems.factorize_indefinite(pencil.backend, matrix):
            solver = ShiftInvertSolver(pencil, moved_shift, solve, value_offset, offset < SHIFT_OFFSETS[-1])
            try:
                return solver.solve(k, rule, options)
            except _InaccurateSolves as error:
                min_distance = max(error.min_distance, 2 * min_distance)
    raise InputError(f"A − sigma · M is singular at and near sigma={sigma}, so A and M may share a null vector")


class ShiftInvertSolver:
    """`values` and `V` hold the pairs that have been found. They are deflated from later runs."""

    def __init__(
        self,
        pencil: Pencil,
        shift: float,
        solve_system: BlockFunction,
        value_offset: float = 0.0,
        may_move_shift: bool = False,
    ) -> None:
        self.pencil, self.shift, self.solve_system = pencil, shift, solve_system
        self.value_offset, self.may_move_shift = value_offset, may_move_shift
        self.coordinates = Coordinates.from_pencil(pencil)
        self.product_count, self.is_near_singular = 0, False

    def solve(self, k: int, rule: SelectionRule, options: SolverOptions) -> Solution:
        if k > self.coordinates.size:
            raise InputError(f"k must be at most {self.coordinates.size}, the rank of M, not {k}")
        tol = Accuracy.from_dtype(self.pencil.result_dtype, options.tol).tol
        solution = self._solve_to_tolerance(k, rule, options, INVERSE_TOL_RATIO * tol)
        # The original residual is |λ − σ| times the relative one of G, so |λ| < |λ − σ| can need a tighter run.
        if not solution.converged and tol and self.product_count < options.max_products:
            solution = self._solve_to_tolerance(k, rule, options, 0.0)
        return solution

    def _solve_to_tolerance(self, k: int, rule: SelectionRule, options: SolverOptions, inverse_tol: float) -> Solution:
        pencil, run_options = self.pencil, replace(options, tol=inverse_tol)
        self.values, self.inverse_values = np.empty(0), np.empty(0)
        self.V = self.mass_images = np.empty((pencil.size, 0), pencil.dtype)
        missing_count, has_converged = k, True
        while count := min(missing_count, self.coordinates.size - len(self.values)):
            pairs, resolved_count = self._run_lanczos(count, rule, run_options)
            missing_count -= resolved_count
            if not resolved_count:  # Values at the other end dominate G, so they are deflated first.
                pairs, resolved_count = self._run_lanczos(count, SelectionRule.MAGNITUDE, run_options)
            has_converged &= pairs.converged
            self._accept_pairs(pairs, max(resolved_count, 1), options.tol)
        selected = np.argsort(-rule.compute_priorities(self.inverse_values), kind="stable")[:k]
        if rule is SelectionRule.MAGNITUDE and not self.value_offset:
            values = self.values[selected]  # They break the ties between distances that rounding made equal.
            selected = selected[np.lexsort((values * np.sign(values - self.shift), np.abs(values - self.shift)))]
        # At tol = 0, the refinement aims for the rounding floor, but the default tolerance is accepted.
        return pencil.create_solution(
            self.values[selected],
            self.V[:, selected],
            options.tol or None,
            self.product_count,
            has_converged,
            self.shift,
        )

    def _run_lanczos(self, k: int, rule: SelectionRule, options: SolverOptions) -> tuple[TransformedPairs, int]:
        """Return k pairs of the deflated G, and how many of the leading ones are resolved."""
        quality = measure_quality(self._create_operator(0), options.rng)
        self._check_quality(quality)
        signs = {SelectionRule.LARGEST: -1, SelectionRule.SMALLEST: 1, SelectionRule.MAGNITUDE: 0}
        G = self._create_operator(signs[rule] * DEFLATED_VALUE_FACTOR * quality.norm)
        pairs = compute_transformed_pairs(G, quality, k, rule, options, self.product_count)
        self.product_count = pairs.product_count
        if not pairs.converged:
            if self.may_move_shift and self.is_near_singular and self.product_count < options.max_products:
                raise _InaccurateSolves
            return pairs, k
        min_ratio = np.clip(pairs.quality.noise / MAX_RESOLVED_ERROR, *RESOLVED_RATIO_RANGE)
        return pairs, int(np.cumprod(np.abs(pairs.values) >= min_ratio * pairs.quality.norm).sum())

    def _check_quality(self, quality: OperatorQuality) -> None:
        distance = NEAR_SINGULAR_DISTANCE * (abs(self.shift) + self.pencil.rows.typical)
        self.is_near_singular |= not quality.norm * distance < 1
        if self.may_move_shift and not quality.noise <= MAX_RESIDUAL_FLOOR:
            if math.isfinite(quality.norm + quality.noise) and not len(self.values):
                # The noise is inversely proportional to the distance from the nearest eigenvalue, 1 / ‖G‖.
                raise _InaccurateSolves(quality.noise / (MOVED_SHIFT_NOISE * quality.norm))
            if self.is_near_singular:
                raise _InaccurateSolves
        if not math.isfinite(quality.norm):
            raise InputError("the solves with A − sigma · M return NaN or infinity. Choose another sigma")
        if not quality.norm:
            raise InputError(f"k is too large: only {len(self.values)} eigenvalues are finite")

    def _create_operator(self, deflated_value: float) -> TransformedOperator:
        """Return G + `value_offset`, with the eigenvalue `deflated_value` for the vectors that have been found."""
        coordinates = self.coordinates
        found = coordinates.restrict(self.V)
        images = found if coordinates.multiply_metric is None or not found.size else coordinates.multiply_metric(found)
        dual = (images / compute_column_products(found, images)).conj().T

        def multiply(Y: np.ndarray) -> np.ndarray:
            components = dual @ Y
            Y = Y - found @ components if len(dual) else Y
            image = coordinates.restrict(self._solve_deflated(coordinates.create_right_side(Y)))
            if self.value_offset:
                image = image + self.value_offset * Y
            return image + found @ (deflated_value * components) if deflated_value and len(dual) else image

        pencil = self.pencil
        return TransformedOperator(
            pencil.backend, multiply, coordinates.multiply_metric, coordinates.size, pencil.dtype
        )

    def _solve_deflated(self, B: np.ndarray) -> np.ndarray:
        """Solve (A − σ M) X = B in the complement of the vectors that have been found."""
        if not len(self.values):
            return self.solve_system(B)
        X = self.solve_system(B - self.mass_images @ (self.V.conj().T @ B))
        for _ in range(2):  # The solve amplifies rounding errors along these vectors, so one pass is not enough.
            X = X - self.V @ (self.mass_images.conj().T @ X)
        return X

    def _accept_pairs(self, pairs: TransformedPairs, count: int, tol: float | None) -> None:
        # A product with G damps the distant eigenvectors, which A amplifies, and restores the rows without mass.
        W = self._solve_deflated(self.coordinates.create_right_side(pairs.vectors[:, :count]))
        self.product_count += count
        refined = self._refine_vectors(self.pencil.apply_rayleigh_ritz(W), tol)

        # The Ritz values ascend, and so does 1 / θ. The sign of θ is more reliable than that of a tiny λ − σ.
        inverse_values = pairs.values[:count]
        with np.errstate(divide="ignore"):
            inverse_values = inverse_values[np.argsort(1 / (inverse_values - self.value_offset))]
        self.inverse_values = np.concatenate([self.inverse_values, inverse_values])
        self.values = np.concatenate([self.values, refined.values])
        self.V, self.mass_images = np.hstack([self.V, refined.V]), np.hstack([self.mass_images, refined.mass_images])

    def _refine_vectors(self, pairs: RitzVectors, tol: float | None) -> RitzVectors:
        """Inverse iteration in correction form, in which the errors of a solve are relative to the small residual."""
        pencil = self.pencil
        accuracy = Accuracy.from_dtype(pencil.result_dtype, tol)
        residual_ratio = pencil.compute_residual_ratios(pairs, accuracy, accuracy.floor, self.shift).max()
        for _ in range(MAX_REFINEMENTS):
            if residual_ratio <= REFINEMENT_TARGET:
                break
            corrections = self._solve_deflated(pairs.errors)
            self.product_count += len(pairs.values)
            corrections = corrections - pairs.V @ (pairs.mass_images.conj().T @ corrections)
            refined = pencil.apply_rayleigh_ritz(pairs.V - corrections)
            refined_ratio = pencil.compute_residual_ratios(refined, accuracy, accuracy.floor, self.shift).max()
            if not refined_ratio < residual_ratio:
                break
            pairs, residual_ratio = refined, refined_ratio
        return pairs
