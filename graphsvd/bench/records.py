"""Convert trials to plain records, for the printed report, JSON and CSV."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime import threads
from graphsvd.bench import comparison, measurement_noise
from graphsvd.bench.adapters import CUDA_VARIANTS, GRAPHSVD_SOLVERS, SOLVERS
from graphsvd.bench.comparison import Outcome
from graphsvd.bench.problem import BenchmarkProblem
from graphsvd.bench.trial import Trial
from graphsvd.storage import atomic

ZERO_THRESHOLD = 1e-14  # The error of a value below this fraction of the largest is relative to that fraction.


def create_records(
    trials: Sequence[Trial], problem: BenchmarkProblem, bandwidths: Mapping[int, float]
) -> dict[str, Any]:
    """Return the trials, the comparisons with peers, and the speedup bounds of the first solver that has them."""
    rows = [_create_trial_row(trial, trials, problem) for trial in trials]
    for solver in GRAPHSVD_SOLVERS:
        _add_scaling_metrics([row for row in rows if row["solver"] == solver and "residual" in row], bandwidths)
    return {
        "trials": rows,
        "speedup_bounds": next((row["speedup_bounds"] for row in rows if "speedup_bounds" in row), None),
        "comparisons": [
            _create_comparison_row(trial, peer, trials, problem)
            for trial, peer in comparison.pair_with_peers(trials, problem.tol)
        ],
    }


def _add_scaling_metrics(rows: Sequence[dict[str, Any]], bandwidths: Mapping[int, float]) -> None:
    """Add the speedup over the first of one solver's `rows`, which are in ascending order of threads."""
    for row in rows:
        row["speedup"] = rows[0]["seconds"] / row["seconds"]
        row["efficiency"] = row["speedup"] * rows[0]["threads"] / row["threads"]
        if "bytes_per_second" in row:
            row["bandwidth_share"] = row["bytes_per_second"] / bandwidths[row["threads"]]


def _create_trial_row(trial: Trial, trials: Sequence[Trial], problem: BenchmarkProblem) -> dict[str, Any]:
    row = {
        "solver": trial.solver,
        "setting": SOLVERS[trial.solver].describe_setting(problem, trial.level),
        "threads": trial.thread_count,
        "outcome": comparison.classify_trial(trial, trials, problem.tol),
    }
    if trial.verification is None:
        return row | ({"error": trial.error} if trial.error else {"seconds": trial.seconds}) | {"doubts": []}
    reference = comparison.select_reference_values(trials)
    assert reference is not None
    scales = np.maximum(np.abs(reference), ZERO_THRESHOLD * np.abs(reference).max() or 1)
    return row | {
        "seconds": trial.seconds,
        "times": trial.times,
        "spread": measurement_noise.compute_spread(trial.times),
        "doubts": measurement_noise.list_warnings(
            trial.times, trial.metrics["other_load"], trial.thread_count, threads.get_usable_core_count()
        ),
        "residual": trial.verification.max_relative_residual,
        "value_error": float((np.abs(trial.verification.values - reference) / scales).max()),
        **trial.metrics,
    }


def _create_comparison_row(
    trial: Trial, peer: Trial, trials: Sequence[Trial], problem: BenchmarkProblem
) -> dict[str, Any]:
    row, peer_row = _create_trial_row(trial, trials, problem), _create_trial_row(peer, trials, problem)
    has_ratio = row["outcome"] == Outcome.CORRECT or SOLVERS[trial.solver].has_fixed_work
    comparison_row = {
        **{key: row[key] for key in ("solver", "threads", "seconds", "outcome")},
        "peer": peer.solver,
        **{f"peer_{key}": peer_row.get(key) for key in ("seconds", "outcome", "residual")},
        "ratio": peer.seconds / trial.seconds if has_ratio else None,
        "doubts": row["doubts"] + peer_row["doubts"],
    }
    if SOLVERS[trial.solver].device == "cuda":
        cpu_trial = comparison.find_fastest_trial(
            other
            for other in trials
            if CUDA_VARIANTS.get(other.solver) == trial.solver
            and comparison.classify_trial(other, trials, problem.tol) == Outcome.CORRECT
        )
        comparison_row["upload_seconds"] = row["upload_seconds"]
        comparison_row["cpu_seconds"] = cpu_trial.seconds if cpu_trial else None
    return comparison_row


def summarise_weak_scaling(benchmarks: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each size of each case. Efficiency is a thread's work rate divided by that at the first size."""
    series = defaultdict(list)
    for benchmark in benchmarks:
        case = {key: benchmark[key] for key in ("name", "dtype", "k")}
        for row in benchmark["trials"]:
            if "residual" in row:
                measurements = {key: row[key] for key in ("solver", "threads", "products", "seconds", "doubts")}
                series[*case.values(), row["solver"]].append(case | {"nnz": benchmark["nnz"]} | measurements)
    return [
        row | {"efficiency": _compute_work_rate(row) / _compute_work_rate(rows[0])}
        for rows in series.values()
        for row in rows
    ]


def _compute_work_rate(row: dict[str, Any]) -> float:
    """Work is entries times products, because a larger matrix has another spectrum and another product count."""
    return row["nnz"] * (row["products"] or 1) / (row["seconds"] * row["threads"])


def write_csv(benchmarks: Sequence[dict[str, Any]], path: Path) -> None:
    """Write one row for each trial."""
    rows = [_flatten_row(benchmark, row) for benchmark in benchmarks for row in benchmark["trials"]]
    with (
        atomic.write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)


def _flatten_row(benchmark: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    name = benchmark["name"]
    if not (name[0].isalnum() or Path(name).is_absolute() or name[0] == "."):
        name = f"./{name}"  # This names the same file, and a spreadsheet does not evaluate it as a formula.
    cells = {"matrix": name, "rows": benchmark["shape"][0], "columns": benchmark["shape"][1]}
    cells |= {key: benchmark[key] for key in ("nnz", "dtype", "k", "center", "which", "tol")}
    cells |= {key: value for key, value in row.items() if key not in ("times", "phases", "speedup_bounds")}
    cells |= {"runs": len(row.get("times", ())), "doubts": "; ".join(row["doubts"])}
    cells |= {f"{phase}_seconds": seconds for phase, seconds in row.get("phases", {}).items()}
    cells |= {f"speedup_bound_{core_count}": bound for core_count, bound in row.get("speedup_bounds", {}).items()}
    for comparison_row in benchmark["comparisons"]:
        if (comparison_row["solver"], comparison_row["threads"]) == (row["solver"], row["threads"]):
            cells |= {key: comparison_row[key] for key in ("peer", "ratio")}
    return cells
