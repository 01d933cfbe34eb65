"""Decide at each restart whether a polynomial filter would end the run sooner, and choose its degree.

A filter is not the default: on spectra that converge quickly, degree 2 takes 20 to 30% more products, which cancels
what it saves in dense work.
"""

import math

import numpy as np

from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.lanczos.convergence import ConvergenceStatus
from graphsvd.solvers.lanczos.factorization import LanczosFactorization, RitzPairs
from graphsvd.solvers.problems.base import Problem

DEGREES = (3, 5, 7, 11, 15, 21, 31, 45, 65, 95)
# p equals cosh(SEPARATION) at the last required value, which sets it clear of the damped interval for 8% more products.
SEPARATION = 1.5

# A new filter starts the run again on rough estimates, so it must cut the remaining time to this fraction.
FIRST_FILTER_TIME_RATIO = 0.9
HIGHER_DEGREE_TIME_RATIO = 0.4  # This is stricter, because a cluster slows a run just as too low a degree does.
LOWER_DEGREE_TIME_RATIO = 1.15  # A lower degree is preferred up to this ratio, as it takes fewer products in a cluster.
RESTART_LOG_PENALTY = 2.0  # Starting again raises log(residual) by about this much,
REFILL_RATIO = 0.75  # and repeats this fraction of the steps that fill the basis.

ROUNDING_MARGIN = 30  # p's range amplifies rounding errors, which must stay this many times below the residual limits.
LOG_MAGNITUDE_RANGE = (3.0, 9.0)  # Bounds on log(max |p|): what any filter needs, and what any accuracy allows.
MIN_GAP_RATE = 2e-3  # A gap that predicts a lower rate lies in a cluster, which needs a larger basis and not a filter.
MIN_OBSERVED_RATE_RATIO = 1 / 8  # Of the predicted rate. Residuals stand still while the Ritz values are still rising.


class FilterSelector:
    """Observes one run from restart to restart."""

    def __init__(self, problem: Problem, deflated_eigenvalues: np.ndarray) -> None:
        """A filter amplifies the `deflated_eigenvalues` of G too, although the run is orthogonal to their vectors."""
        self.problem, self.is_enabled = problem, True
        # Estimated bounds on the spectrum of G.
        self.spectrum = (deflated_eigenvalues.min(initial=math.inf), deflated_eigenvalues.max(initial=-math.inf))
        self.previous_step_count, self.previous_residual_ratio = 0, math.inf  # These are as of the last restart.

    def select_filter(
        self,
        current: ChebyshevFilter,
        ritz_pairs: RitzPairs,
        status: ConvergenceStatus,
        factorization: LanczosFactorization,
    ) -> ChebyshevFilter:
        """Return the polynomial to continue with."""
        eigenvalues, residuals = current.invert(ritz_pairs.values, ritz_pairs.residuals)
        if current.degree > 1 and not np.isfinite(residuals[: status.required_count]).all():
            self.is_enabled = False  # A required value lies in the damped interval, where it can never converge.
            return ChebyshevFilter()
        self._widen_spectrum(current, ritz_pairs)
        priorities = self.problem.rule.compute_priorities(eigenvalues)
        log_rate = self._estimate_log_rate(priorities, status)
        if not (self.is_enabled and log_rate and math.isfinite(status.max_residual_ratio)):
            return current

        costs, row_count = self.problem.backend.cost_model, factorization.row_count
        orthogonalisation_seconds = costs.estimate_orthogonalisation_seconds(row_count, factorization.dimension)

        def estimate_seconds(degree: int, log_reduction: float, extra_steps: float) -> float:
            product_seconds = self.problem.product_seconds + (degree > 1) * costs.estimate_filter_seconds(row_count)
            step_count = log_reduction / (log_rate * degree) + extra_steps
            return step_count * (degree * product_seconds + orthogonalisation_seconds)

        log_reduction, refill_steps = math.log(status.max_residual_ratio), REFILL_RATIO * factorization.capacity
        relative_limit = self._compute_relative_limit(eigenvalues[: status.required_count])
        priority = priorities[status.required_count - 1]
        candidates = (self._create_filter(priority, degree) for degree in DEGREES if degree > current.degree)
        candidate_seconds = {
            candidate: estimate_seconds(candidate.degree, log_reduction + RESTART_LOG_PENALTY, refill_steps)
            for candidate in candidates
            if candidate and self._is_accurate(candidate, relative_limit)
        }
        best_seconds = min(candidate_seconds.values(), default=math.inf)
        time_ratio = FIRST_FILTER_TIME_RATIO if current.degree == 1 else HIGHER_DEGREE_TIME_RATIO
        if best_seconds >= time_ratio * estimate_seconds(current.degree, log_reduction, 0):
            return current
        self.previous_residual_ratio = math.inf
        max_seconds = LOWER_DEGREE_TIME_RATIO * best_seconds
        return next(candidate for candidate, seconds in candidate_seconds.items() if seconds <= max_seconds)

    def _widen_spectrum(self, polynomial: ChebyshevFilter, ritz_pairs: RitzPairs) -> None:
        """An extreme Ritz value plus its residual bounds the spectrum in practice (Zhou and Li, 2011)."""
        values, residuals = ritz_pairs.values, ritz_pairs.residuals
        low, high = values.argmin(), values.argmax()
        ends = np.array([values[low] - residuals[low], values[high] + residuals[high]])
        lowest, highest = polynomial.invert(ends, np.zeros(2))[0]
        self.spectrum = min(self.spectrum[0], lowest), max(self.spectrum[1], highest)

    def _estimate_log_rate(self, priorities: np.ndarray, status: ConvergenceStatus) -> float | None:
        """Return the decrease of log(worst residual) for each product with G, or None if it cannot be estimated."""
        A, residual_ratio = self.problem.A, status.max_residual_ratio
        step_count = A.product_count // (self.problem.PRODUCTS_PER_STEP * A.block_width)
        elapsed_steps, previous_ratio = step_count - self.previous_step_count, self.previous_residual_ratio
        self.previous_step_count, self.previous_residual_ratio = step_count, residual_ratio

        # A block method converges according to the gap to the value that is one block further on.
        last_required = priorities[status.required_count - 1]
        next_block_end = priorities[min(status.required_count + A.block_width, len(priorities)) - 1]
        low, high = self.problem.rule.get_excluded_interval(next_block_end, self.spectrum)
        if not (high > low and math.isfinite(previous_ratio + residual_ratio)):
            return None
        predicted_rate = math.acosh(1 + 2 * max(last_required - next_block_end, 0) / (high - low))
        if predicted_rate < MIN_GAP_RATE:
            return None
        observed_rate = math.log(previous_ratio / residual_ratio) / elapsed_steps
        return max(observed_rate, MIN_OBSERVED_RATE_RATIO * predicted_rate)

    def _create_filter(self, priority: float, degree: int) -> ChebyshevFilter | None:
        """Return the polynomial that damps the spectrum up to slightly below `priority`, if that part is not empty."""
        rule = self.problem.rule
        low, high = rule.get_excluded_interval(priority, self.spectrum)
        margin = (high - low) * math.tanh(SEPARATION / (2 * degree)) ** 2
        low, high = rule.get_excluded_interval(priority - margin, self.spectrum)
        return ChebyshevFilter(degree, (low + high) / 2, (high - low) / 2) if high > low else None

    def _compute_relative_limit(self, eigenvalues: np.ndarray) -> float:
        """Return the smallest residual limit of these eigenvalues, as a fraction of ‖G‖."""
        norm = max(map(abs, self.spectrum))
        return float(self.problem.accuracy.compute_limits(eigenvalues, norm).min() / norm)

    def _is_accurate(self, polynomial: ChebyshevFilter, relative_limit: float) -> bool:
        """Whether the smallest required eigenvalue of p(G) stays above the rounding errors of the largest."""
        max_log_magnitude = math.log(relative_limit / (ROUNDING_MARGIN * self.problem.accuracy.epsilon))
        log_magnitude = max(map(polynomial.estimate_log_magnitude, self.spectrum))
        return log_magnitude <= np.clip(max_log_magnitude, *LOG_MAGNITUDE_RANGE)
