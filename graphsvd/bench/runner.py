"""Run the trials of one case: graphsvd's solvers at each thread count, then each peer at rising accuracy levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.runtime import threads
from graphsvd.bench import comparison, records
from graphsvd.bench.adapters import GRAPHSVD_SOLVERS, SOLVERS
from graphsvd.bench.cases import Case
from graphsvd.bench.comparison import Outcome
from graphsvd.bench.matrix_store import StoredMatrix
from graphsvd.bench.problem import BenchmarkProblem
from graphsvd.bench.trial import Trial, TrialRequest
from graphsvd.bench.workers import WorkerPool
from graphsvd.errors import InputError
from graphsvd.inputs import arguments

DEFAULT_TOLERANCES = {32: 1e-5, 64: 1e-8}  # The solvers' own defaults, by the bits of a real number.
MIN_RESIDUAL_GAIN = 2  # A peer has stagnated if a higher level does not divide its residual by this.
SLOW_PEER_SECONDS = 5  # A slower peer is not run at a higher level once its outcome is "near".
LOSING_PEER_TIMEOUT_SECONDS = 20  # A peer is stopped after this long if a correct peer has finished sooner.
MIN_ISOLATED_BYTES = 2**24  # A smaller matrix is solved in less time than a process takes to start.


@dataclass(frozen=True)
class CaseRunner:
    """Holds the settings that all cases of one benchmark share."""

    tol: float | None
    repeat_count: int
    timeout_seconds: float
    bandwidths: Mapping[int, float]  # Bytes per second, by thread count.
    workers: WorkerPool

    def run_case(
        self, case: Case, matrix: StoredMatrix, mass_matrix: StoredMatrix | None, report_status: Callable[[str], None]
    ) -> dict[str, Any]:
        tol = DEFAULT_TOLERANCES[np.finfo(matrix.dtype).bits] if self.tol is None else self.tol
        k = arguments.check_rank(case.k, matrix.shape)
        problem = BenchmarkProblem(sp.coo_array(matrix.shape), k, tol, case.center, case.which)
        solvers = [solver for solver in case.solvers if SOLVERS[solver].supports_complex or matrix.dtype.kind != "c"]
        if not solvers:
            raise InputError(f"{', '.join(case.solvers)} cannot run on {case.name}, which is complex")
        trials: list[Trial] = []

        def run_trial(solver: str, level: int, thread_count: int) -> None:
            report_status(f"k = {k}, {solver} on {thread_count} threads")
            reference_values = comparison.select_reference_values(trials)
            kth_value = 0 if reference_values is None else float(np.abs(reference_values).min())
            # In a GPU benchmark the CPU's time is only for context, and it is the longest by far.
            is_context = case.device != SOLVERS[solver].device
            needs_bounds = thread_count == case.thread_counts[0] and case.growth == 1 and not is_context
            request = TrialRequest(
                matrix,
                mass_matrix,
                replace(problem, kth_value_estimate=kth_value),
                solver,
                level,
                thread_count,
                repeat_count=1 if is_context else self.repeat_count,
                bounds_timeout_seconds=self.timeout_seconds if needs_bounds else 0,
            )
            isolate = matrix.nnz * matrix.dtype.itemsize >= MIN_ISOLATED_BYTES
            trials.append(self.workers.run_trial(request, self._get_timeout(solver, trials, tol), isolate))

        # Estimators and fixed-work solvers are compared with a peer's defaults, so they need no higher level.
        needs_levels = any(solver in GRAPHSVD_SOLVERS and not SOLVERS[solver].counterpart for solver in solvers)
        for solver in solvers:
            if solver in GRAPHSVD_SOLVERS:
                for thread_count in case.thread_counts if SOLVERS[solver].device == "cpu" else case.thread_counts[-1:]:
                    run_trial(solver, 0, thread_count)
            elif trials and all(trial.solver in GRAPHSVD_SOLVERS and trial.error for trial in trials):
                break  # There is no result to compare a peer with.
            else:
                for level in range(SOLVERS[solver].count_levels(problem) if needs_levels else 1):
                    run_trial(solver, level, threads.get_usable_core_count())
                    if not needs_higher_level(trials, tol):
                        break
        return {
            "name": case.name,
            "table": case.table or f"k = {k}",
            "shape": matrix.shape,
            "nnz": matrix.nnz,
            "dtype": matrix.dtype.name,
            "k": k,
            "center": case.center,
            "which": case.which,
            "tol": tol,
            **records.create_records(trials, problem, self.bandwidths),
        }

    def _get_timeout(self, solver: str, trials: Sequence[Trial], tol: float) -> float:
        fastest_peer = comparison.find_fastest_correct_peer(trials, tol, SOLVERS[solver].device)
        is_counterpart = any(SOLVERS[trial.solver].counterpart == solver for trial in trials)
        is_first_trial = all(trial.solver != solver for trial in trials)
        if fastest_peer is None or (is_counterpart and is_first_trial):
            return self.timeout_seconds
        return min(self.timeout_seconds, max(LOSING_PEER_TIMEOUT_SECONDS, fastest_peer.seconds))


def needs_higher_level(trials: Sequence[Trial], tol: float) -> bool:
    """Return whether a higher accuracy level of the last trial's peer could change the fastest correct peer."""
    last_trial = trials[-1]
    outcome = comparison.classify_trial(last_trial, trials, tol)
    if last_trial.verification is None:
        return outcome == Outcome.FAILED  # A higher level also gives PROPACK a larger basis.
    if outcome == Outcome.CORRECT or (outcome != Outcome.INEXACT and last_trial.seconds > SLOW_PEER_SECONDS):
        return False
    fastest_peer = comparison.find_fastest_correct_peer(trials, tol, SOLVERS[last_trial.solver].device)
    if fastest_peer and last_trial.seconds > fastest_peer.seconds:
        return False
    previous = trials[-2].verification if last_trial.level else None
    residual = last_trial.verification.max_relative_residual
    return previous is None or MIN_RESIDUAL_GAIN * residual <= previous.max_relative_residual
