"""The Lanczos driver: run the iteration, verify its pairs, lock those that pass, and run again on the rest.

Most matrices need one run. Further runs find values that are too small to survive squaring, values whose multiplicity
exceeds the block width, and pairs that failed verification.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from graphsvd.interface.indexing import Panels
from graphsvd.interface.operator import Operator
from graphsvd.solvers.lanczos.convergence import ConvergenceStatus
from graphsvd.solvers.lanczos.restarted import IterationOptions, RankEstimator, RestartedLanczos, RestartState
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.problems.base import MeasuredPairs, Problem
from graphsvd.solvers.tall import TallOperator

MAX_STAGNANT_RUNS = 4  # After this many consecutive runs that verify nothing new, the products are too inexact.
TOLERANCE_TIGHTENING = 4  # Each of those runs divides the next run's target residual by this factor.


@dataclass(frozen=True, eq=False)
class DriverState:
    """What a checkpoint holds. The first `vector_count` columns of `vectors` are verified again before use."""

    k: int
    product_count: int
    norm_estimate: float
    vectors: Panels
    vector_count: int
    restart: RestartState | None  # The run in progress, whose basis is orthogonal to `vectors`.


def create_tall_operator(operator: Operator, k: int | None, options: SolverOptions) -> TallOperator:
    """Choose the block width for k values. A resumed solve keeps the width of its checkpoint."""
    if options.checkpoint and options.checkpoint.block_width:
        return TallOperator(operator, options.checkpoint.block_width)
    is_dense = operator.nnz == math.prod(operator.shape)  # A dense product is no faster with a narrower block.
    return TallOperator(operator, operator.backend.get_block_width(operator.dtype, None if is_dense else k))


class LanczosDriver:
    def __init__(self, problem: Problem, options: SolverOptions) -> None:
        self.problem, self.A, self.backend, self.options = problem, problem.A, problem.backend, options
        self.locked = problem.create_empty_pairs()
        self.initial_vectors: Panels | None = None  # Vectors that failed verification, which seed the next run.
        self.iteration_options = IterationOptions()
        self.resumed_run: RestartState | None = None

    def start_from(self, V: Panels, column_count: int, k: int) -> None:
        """Lock the pairs in the span of V that verify on this matrix. The others seed the first run."""
        self._lock_verified(self.problem.measure_pairs(V, column_count, k, self.options.rng))

    def solve(self, k: int, estimate_rank: RankEstimator | None = None) -> tuple[MeasuredPairs, bool]:
        """Return the top k pairs, and whether they converged. With `estimate_rank`, k is only a first estimate."""
        self.k, self.estimate_rank = k, estimate_rank
        self._load_checkpoint()
        stagnant_run_count = 0
        while True:
            previous_values = self.locked.values
            pairs, is_complete = self._run_and_measure()
            self._lock_verified(pairs)
            if estimate_rank and len(pairs):
                self.k = max(self.k, estimate_rank(pairs.values))
            if is_complete and len(self.locked) >= self.k:
                if self.options.checkpoint:
                    self.options.checkpoint.remove()
                return pairs, True

            stagnant_run_count = 0 if self._has_improved_on(previous_values) else stagnant_run_count + 1
            if stagnant_run_count == MAX_STAGNANT_RUNS or self.A.product_count >= self.options.max_products:
                return self._pad_pairs(pairs), False
            self._tighten_options(has_stagnated=stagnant_run_count > 0)

    def _run_and_measure(self) -> tuple[MeasuredPairs, bool]:
        """Return the best k of the locked pairs and those of one run, and whether no better value can be missing."""
        if len(self.locked) == self.A.short_length:
            return self.locked, True
        try:
            status, holder = self._run_lanczos()
        except FloatingPointError:  # The basis lost orthogonality faster than was estimated.
            if self.iteration_options.full_reorthogonalisation:
                raise
            self.iteration_options = replace(self.iteration_options, full_reorthogonalisation=True)
            status, holder = self._run_lanczos()
        is_complete = status.is_complete and status.max_residual_ratio <= 1
        if not status.accepted_count:
            return self.locked, is_complete
        V = self.backend.truncate_panels(holder)
        column_count = len(self.locked) + status.accepted_count
        return self.problem.measure_pairs(V, column_count, self.k, self.options.rng), is_complete

    def _run_lanczos(self) -> tuple[ConvergenceStatus, list[Panels]]:
        """Return the run's final status, and a list that holds the only reference to any vectors that it accepted."""
        options, locked_count = self.options, len(self.locked)
        run = RestartedLanczos(
            self.problem, self.locked, self.k, self.iteration_options, options.rng, self.estimate_rank
        )
        if self.resumed_run:
            run.resume(self.resumed_run)
            self.resumed_run = None
        else:
            run.start(self.initial_vectors)

        converged_count, residual = locked_count, math.inf
        for status in run.iterate(options.max_products):
            if status:
                self.k, residual = run.k, status.max_relative_residual
                converged_count = min(run.k, locked_count + status.converged_count)
            if options.checkpoint and run.has_just_restarted:
                options.checkpoint.offer_state(self._get_state(run))
            options.report_progress(self.A.product_count, converged_count, self.k, residual)
        return run.status, [run.extract_vectors()] if run.status.accepted_count else []

    def _lock_verified(self, pairs: MeasuredPairs) -> None:
        is_verified = pairs.residuals <= self.problem.compute_limits(pairs.values)
        self.locked = pairs.select(self.backend, is_verified)
        self.initial_vectors = None if is_verified.all() else pairs.select(self.backend, ~is_verified).V

    def _has_improved_on(self, previous_values: np.ndarray) -> bool:
        """Whether more pairs are locked than before, or as many with better values."""
        current, previous = map(self.problem.rule.compute_priorities, (self.locked.values, previous_values))
        return (len(current), current.sum()) > (len(previous), previous.sum())

    def _tighten_options(self, has_stagnated: bool) -> None:
        options = self.iteration_options
        if self.initial_vectors is not None:
            options = replace(options, full_reorthogonalisation=True)
        if has_stagnated:
            tolerance_factor = options.tolerance_factor / TOLERANCE_TIGHTENING
            options = replace(options, tolerance_factor=tolerance_factor, allows_filter=False)
        self.iteration_options = options

    def _pad_pairs(self, pairs: MeasuredPairs) -> MeasuredPairs:
        """Return k pairs for a solve that stopped with fewer, by adding random vectors."""
        if len(pairs) >= self.k:
            return pairs
        V = self.A.allocate_panels(self.A.short_length, self.k)
        V[: len(pairs.V)] = pairs.V
        V[len(pairs.V) :] = 0
        self.backend.fill_random(V, np.arange(len(pairs), self.k), self.options.rng)
        return self.problem.measure_pairs(V, self.k, self.k, self.options.rng)

    def _get_state(self, run: RestartedLanczos) -> DriverState:
        norm_estimate = self.problem.norm_estimate
        return DriverState(
            self.k, self.A.product_count, norm_estimate, self.locked.V, len(self.locked), run.get_state()
        )

    def _load_checkpoint(self) -> None:
        state = self.options.checkpoint.load_state(self.A) if self.options.checkpoint else None
        if state is None:
            return
        self.k, self.A.product_count, self.problem.norm_estimate = state.k, state.product_count, state.norm_estimate
        self.locked = self.problem.create_empty_pairs()
        if state.vector_count:
            self.start_from(state.vectors, state.vector_count, max(state.k, state.vector_count))
        if len(self.locked) == state.vector_count:
            self.resumed_run = state.restart
