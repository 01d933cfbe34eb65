"""One run of thick-restart Lanczos: expand and restart a Krylov space until the top k Ritz pairs have converged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.interface.indexing import Panels
from graphsvd.solvers import sizes
from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.lanczos.convergence import ConvergenceStatus, check_convergence
from graphsvd.solvers.lanczos.factorization import LanczosFactorization, RitzPairs
from graphsvd.solvers.lanczos.filtering import FilterSelector
from graphsvd.solvers.lanczos.schedule import CheckSchedule
from graphsvd.solvers.problems.base import MeasuredPairs, Problem

# A run has stagnated if, between two restarts, the logarithm of its worst residual falls by less than
# STAGNATION_LOG_REDUCTION, and its last required Ritz value rises by less than STAGNATION_RATIO times the gap from that
# value to the first discarded one.
STAGNATION_LOG_REDUCTION = 2.0
STAGNATION_RATIO = 3e-3
MAX_EXTRA_VECTORS = 768  # A stagnant basis grows by at most this much, which spans a cluster of a few hundred values.
MAX_MEMORY_RATIO = 1 / 4  # It also stays within this fraction of the back end's memory.
RITZ_VECTOR_WEIGHT = 100  # When a filter restarts the run, its Ritz vectors outweigh the random start by this factor.
MIN_VECTORS_PER_VALUE = 2  # A basis with fewer vectors for each value of an estimated rank grows instead of restarting.

type RankEstimator = Callable[[np.ndarray], int]  # It returns the k that is requested, given descending Ritz values.


@dataclass(frozen=True)
class IterationOptions:
    """The driver tightens these after a run whose pairs failed verification."""

    tolerance_factor: float = 0.9  # The target of the estimated residuals, as a fraction of the tolerance.
    full_reorthogonalisation: bool = False
    allows_filter: bool = True


@dataclass(frozen=True, eq=False)
class RestartState:
    """A run directly after a restart."""

    basis: Panels  # The kept Ritz vectors, followed by the next block.
    H: np.ndarray  # The kept Ritz values on the diagonal, followed by the columns that couple them to the next block.
    capacity: int
    polynomial: ChebyshevFilter


class RestartedLanczos:
    """Finds the pairs that complete the top k together with the `locked` ones."""

    factorization: LanczosFactorization
    ritz_pairs: RitzPairs
    status: ConvergenceStatus

    def __init__(
        self,
        problem: Problem,
        locked: MeasuredPairs,
        k: int,
        options: IterationOptions,
        rng: np.random.Generator,
        estimate_rank: RankEstimator | None = None,
    ) -> None:
        self.problem, self.locked, self.k, self.options, self.rng = problem, locked, k, options, rng
        self.estimate_rank, self.block_width = estimate_rank, problem.A.block_width
        self.filter_selector = FilterSelector(problem, problem.get_deflated_eigenvalues(locked))
        self.product = problem.create_product(locked)

    @property
    def requested_count(self) -> int:
        return max(1, self.k - len(self.locked))

    @property
    def default_capacity(self) -> int:
        return sizes.compute_basis_capacity(self.k, self.block_width)

    @property
    def has_just_restarted(self) -> bool:
        return self.factorization.panel_count == self.factorization.kept_panel_count > 0

    def start(self, initial_vectors: Panels | None) -> None:
        self._create_factorization(ChebyshevFilter(), self.default_capacity)
        self.factorization.start(initial_vectors)

    def get_state(self) -> RestartState:
        """Valid only while `has_just_restarted`."""
        return RestartState(*self.factorization.get_restarted_state(), self.factorization.capacity, self.polynomial)

    def resume(self, state: RestartState) -> None:
        self._create_factorization(state.polynomial, state.capacity)
        self.factorization.resume(state.basis, state.H)

    def iterate(self, max_products: int) -> Iterator[ConvergenceStatus | None]:
        """Run to the end. After each step, yield the result of its convergence check, or None if it had none."""
        while True:
            self.factorization.expand()
            is_out_of_products = self.problem.A.product_count >= max_products
            if not (self.schedule.count_step() or self.factorization.is_full or is_out_of_products):
                yield None
                continue
            status = self._check_convergence()
            if status.max_residual_ratio <= 1 or is_out_of_products:
                yield status
                return
            self._grow_for_rank()
            steps_until_restart = self.factorization.capacity - self.factorization.panel_count
            self.schedule.plan_next_check(status.max_residual_ratio, self._estimate_check_steps(), steps_until_restart)
            if self.factorization.is_full:
                self._restart()
            yield status

    def extract_vectors(self) -> Panels:
        """After the last step, return the locked vectors followed by the accepted ones. They overwrite the basis."""
        return self.factorization.compute_ritz_vectors(self.ritz_pairs, self.status.accepted_count, after_locked=True)

    def _create_factorization(self, polynomial: ChebyshevFilter, capacity: int) -> None:
        self.polynomial = polynomial
        self.factorization = LanczosFactorization(
            self.problem.backend,
            polynomial.wrap_product(self.product, self.problem.A),
            self.locked,
            capacity,
            self.options.full_reorthogonalisation,
            self.rng,
        )
        self.schedule = CheckSchedule(self.requested_count, self.block_width, self._estimate_check_steps())
        self.previous_priority, self.previous_residual_ratio = -math.inf, math.inf  # These are as of the last restart.

    def _check_convergence(self) -> ConvergenceStatus:
        self.ritz_pairs = self.factorization.compute_ritz_pairs(self.problem.rule)
        if self.estimate_rank and self.polynomial.degree == 1:
            values = np.concatenate([self.locked.values, self.problem.convert_eigenvalues(self.ritz_pairs.values)])
            self.k = self.estimate_rank(np.sort(values)[::-1])
        self.status = check_convergence(
            self.problem,
            self.ritz_pairs,
            self.polynomial,
            self.locked.values,
            self.k,
            self.options.tolerance_factor,
            self.factorization.is_exhausted,
        )
        return self.status

    def _estimate_check_steps(self) -> float:
        """Return the current cost of a convergence check, in Lanczos steps."""
        costs, dimension = self.problem.backend.cost_model, self.factorization.dimension
        step_seconds = self.polynomial.degree * self.problem.product_seconds
        step_seconds += costs.estimate_orthogonalisation_seconds(self.problem.A.short_length, dimension)
        return costs.estimate_check_seconds(dimension, self.problem.A.dtype) / step_seconds

    def _grow_for_rank(self) -> None:
        """Enlarge a full basis if the estimated rank has outgrown it."""
        factorization = self.factorization
        is_too_small = factorization.dimension < MIN_VECTORS_PER_VALUE * self.requested_count
        if self.estimate_rank and factorization.is_full and is_too_small:
            factorization.reserve(self.default_capacity)

    def _restart(self) -> None:
        """Keep the best Ritz vectors, in a larger basis if the run has stagnated, or start again under a new filter."""
        factorization, status = self.factorization, self.status
        ritz_pairs = _move_opposite_end_forward(self.ritz_pairs, status)
        needed_count = max(self.requested_count, status.required_count) + len(status.opposite_end_indices)
        kept_panel_count = self._count_kept_panels(needed_count)
        polynomial, capacity = self.polynomial, factorization.capacity
        if self.options.allows_filter:
            polynomial = self.filter_selector.select_filter(polynomial, self.ritz_pairs, status, factorization)
        has_stagnated = self._detect_stagnation(kept_panel_count)

        if polynomial != self.polynomial:
            count = min(needed_count, factorization.dimension)
            vectors = self.problem.backend.copy_panels(
                factorization.compute_ritz_vectors(ritz_pairs, count, after_locked=False)
            )
            del factorization, self.factorization  # Two bases are never held at once.
            self._create_factorization(polynomial, capacity)
            self.factorization.start(vectors, RITZ_VECTOR_WEIGHT)
        elif has_stagnated and (larger_capacity := self._compute_larger_capacity()) > capacity:
            factorization.restart(ritz_pairs, factorization.panel_count)
            factorization.reserve(larger_capacity)
            self.previous_priority, self.previous_residual_ratio = -math.inf, math.inf
        else:
            factorization.restart(ritz_pairs, kept_panel_count)

    def _count_kept_panels(self, needed_count: int) -> int:
        """A restart keeps the needed panels, a quarter of the others, and half of what the basis has grown by."""
        capacity, needed = self.factorization.capacity, ceil_div(needed_count, self.block_width)
        default = min(capacity, self.default_capacity)
        return min(needed + (default - needed) // 4 + (capacity - default) // 2, capacity - 1)

    def _detect_stagnation(self, kept_panel_count: int) -> bool:
        """Whether the last required Ritz value has stopped rising while the residuals hardly fall.

        That value then lies in a cluster that the kept vectors do not span, so each restart discards its progress.
        """
        priorities = self.problem.rule.compute_priorities(self.ritz_pairs.values)
        priority, residual_ratio = priorities[self.status.required_count - 1], self.status.max_residual_ratio
        gap = priority - priorities[min(kept_panel_count * self.block_width, len(priorities) - 1)]
        has_stagnated = (
            priority - self.previous_priority < STAGNATION_RATIO * gap
            and self.previous_residual_ratio < math.exp(STAGNATION_LOG_REDUCTION) * residual_ratio
        )
        self.previous_priority, self.previous_residual_ratio = priority, residual_ratio
        return has_stagnated

    def _compute_larger_capacity(self) -> int:
        growth_limit = self.default_capacity + MAX_EXTRA_VECTORS // self.block_width
        panel_bytes = self.factorization.basis[0].nbytes
        memory_limit = int(MAX_MEMORY_RATIO * self.problem.backend.get_memory_limit() / panel_bytes)
        return min(2 * self.factorization.capacity, growth_limit, memory_limit)


def _move_opposite_end_forward(ritz_pairs: RitzPairs, status: ConvergenceStatus) -> RitzPairs:
    """Place the pairs of the spectrum's opposite end directly after the required ones, so that a restart keeps them."""
    if not len(status.opposite_end_indices):
        return ritz_pairs
    required = np.arange(status.required_count)
    others = np.setdiff1d(np.arange(status.required_count, len(ritz_pairs.values)), status.opposite_end_indices)
    return ritz_pairs.reorder(np.concatenate([required, status.opposite_end_indices, others]))
