"""Classify the trials of one problem, and pair each of graphsvd's solvers with a peer."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

import numpy as np

from graphsvd.bench.adapters import GRAPHSVD_SOLVERS, PEER_SOLVERS, SOLVERS
from graphsvd.bench.trial import Trial

# A peer whose residual is within NEAR_FACTOR times the tolerance, and within MAX_NEAR_RESIDUAL, counts as correct.
NEAR_FACTOR = 1e4
MAX_NEAR_RESIDUAL = 1e-3


class Outcome(StrEnum):
    CORRECT = "correct"
    NEAR = "near"
    INEXACT = "inexact"
    MISSES_VALUES = "misses values"
    NOT_ORTHOGONAL = "not orthogonal"
    TIMED_OUT = "stopped"
    FAILED = "failed"


def classify_trial(trial: Trial, trials: Sequence[Trial], tol: float) -> Outcome:
    """Small residuals do not prove that no value is missing, so `trial` is also compared with the other `trials`."""
    verification = trial.verification
    if verification is None:
        return Outcome.FAILED if trial.error else Outcome.TIMED_OUT
    is_near = verification.max_relative_residual <= min(NEAR_FACTOR * tol, MAX_NEAR_RESIDUAL)
    if not (verification.meets_tolerance or is_near):
        return Outcome.INEXACT
    if not verification.is_orthogonal:
        return Outcome.NOT_ORTHOGONAL
    if any(verification.misses_values_of(other.verification) for other in trials if other.verification):
        return Outcome.MISSES_VALUES
    return Outcome.CORRECT if verification.meets_tolerance else Outcome.NEAR


def select_reference_values(trials: Sequence[Trial]) -> np.ndarray | None:
    """Return the values of the trial with the smallest residual, preferring trials that miss no value."""
    verifications = [trial.verification for trial in trials if trial.verification]
    if not verifications:
        return None
    return min(
        verifications,
        key=lambda candidate: (
            not candidate.is_orthogonal,
            any(map(candidate.misses_values_of, verifications)),
            np.nan_to_num(candidate.max_relative_residual, nan=np.inf),
        ),
    ).values


def _select_peer_trials(trials: Sequence[Trial], device: str) -> list[Trial]:
    return [trial for trial in trials if trial.solver in PEER_SOLVERS and SOLVERS[trial.solver].device == device]


def find_fastest_trial(trials: Iterable[Trial]) -> Trial | None:
    return min(trials, key=lambda trial: trial.seconds, default=None)


def find_fastest_correct_peer(trials: Sequence[Trial], tol: float, device: str) -> Trial | None:
    """A "near" trial counts only for a peer that has no correct trial."""
    outcomes = [(trial, classify_trial(trial, trials, tol)) for trial in _select_peer_trials(trials, device)]
    correct_solvers = {trial.solver for trial, outcome in outcomes if outcome == Outcome.CORRECT}
    return find_fastest_trial(
        trial
        for trial, outcome in outcomes
        if outcome == Outcome.CORRECT or (outcome == Outcome.NEAR and trial.solver not in correct_solvers)
    )


def pair_with_peers(trials: Sequence[Trial], tol: float) -> list[tuple[Trial, Trial]]:
    """Pair the fastest trial of each graphsvd solver with a trial of a peer on the same device, if there is one."""
    pairs = []
    for solver in GRAPHSVD_SOLVERS:
        fastest = find_fastest_trial(trial for trial in trials if trial.solver == solver and trial.verification)
        if fastest and (peer := _select_peer(solver, trials, tol)):
            pairs.append((fastest, peer))
    return pairs


def _select_peer(solver: str, trials: Sequence[Trial], tol: float) -> Trial | None:
    adapter = SOLVERS[solver]
    timed_trials = [trial for trial in _select_peer_trials(trials, adapter.device) if not trial.error]
    counterparts = [trial for trial in timed_trials if trial.solver == adapter.counterpart and trial.level == 0]
    if counterparts or adapter.has_fixed_work:
        return find_fastest_trial(counterparts)
    # If no peer is correct, a correct result would take each at least as long as its last trial.
    last_trials = {trial.solver: trial for trial in timed_trials}
    return find_fastest_correct_peer(trials, tol, adapter.device) or find_fastest_trial(last_trials.values())


def summarise_comparisons(benchmarks: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Group the comparisons by table and solver, with the geometric mean and the minimum of their ratios."""
    tables = defaultdict(list)
    for benchmark in benchmarks:
        case = {key: benchmark[key] for key in ("name", "dtype", "k")}
        for comparison in benchmark["comparisons"]:
            tables[benchmark["table"], comparison["solver"]].append(case | comparison)
    summaries = []
    for (table, solver), rows in tables.items():
        ratios = [row["ratio"] for row in rows if row["ratio"] is not None]
        summaries.append(
            {
                "table": table,
                "solver": solver,
                "rows": rows,
                "geometric_mean": statistics.geometric_mean(ratios) if ratios else None,
                "least": min(ratios, default=None),
            }
        )
    return summaries
