"""The printed report of `graphsvd bench`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

from graphsvd.cli import display
from graphsvd.storage.printable import escape_unprintable

UNRELIABLE_MARK = "?"
MAX_WARNING_LINES = 6  # On a busy machine every trial has a warning.


def print_benchmark(benchmark: dict[str, Any]) -> None:
    """Print every trial of one case."""
    title = "{name}: {shape[0]:,} × {shape[1]:,}, {nnz:,} entries, {dtype}, k = {k}, tol = {tol:g}".format(**benchmark)
    if benchmark["center"]:
        title += ", centred"
    if benchmark["which"] == "smallest":
        title += ", smallest values"
    click.echo(escape_unprintable(title))
    header = ["solver", "setting", "outcome", "threads", "time", "runs", "spread", "residual", "error", "peak MB"]
    display.print_table(header, map(_format_trial_row, benchmark["trials"]), left=3)
    if profiled_rows := [row for row in benchmark["trials"] if "phases" in row]:
        phases = ["build", "gather", "dense", "eigen", "verify", "other"]
        header = ["", "", "speedup", "eff.", *phases, "serial", "Gedge/s", "of b/w", "compile"]
        display.print_table(header, map(_format_profile_row, profiled_rows), left=1)
    click.echo()


def print_summaries(report: dict[str, Any]) -> None:
    """Print the tables that cover all cases, the warnings and the machine."""
    for summary in report["summaries"]:
        _print_comparison_table(summary)
    if report["weak_scaling"]:
        click.echo("Weak scaling")
        header = ["matrix", "solver", "k", "threads", "entries", "products", "time", "efficiency"]
        display.print_table(header, map(_format_weak_scaling_row, report["weak_scaling"]), left=2)
        click.echo()
    else:
        _print_speedup_table(report["benchmarks"])
    _print_warnings(report["benchmarks"])
    _print_machine(report["machine"])


def _format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _format_field(row: dict[str, Any], key: str, format_spec: str, unit: float = 1) -> str:
    return "" if row.get(key) is None else f"{row[key] / unit:{format_spec}}"


def _get_reliability_mark(row: dict[str, Any]) -> str:
    return UNRELIABLE_MARK if row["doubts"] else ""


def _get_lower_bound_mark(outcome: str) -> str:
    return "> " if outcome == "stopped" else ""


def _format_trial_row(row: dict[str, Any]) -> list[Any]:
    return [
        *(row[key] for key in ("solver", "setting", "outcome", "threads")),
        _get_lower_bound_mark(row["outcome"]) + _format_seconds(row.get("seconds")) + _get_reliability_mark(row),
        len(row.get("times", ())) or "",
        _format_field(row, "spread", ".0%"),
        _format_field(row, "residual", ".0e"),
        _format_field(row, "value_error", ".0e"),
        _format_field(row, "peak_bytes", ",.0f", 1e6),
    ]


def _format_profile_row(row: dict[str, Any]) -> list[Any]:
    return [
        row["solver"],
        row["threads"],
        _format_field(row, "speedup", ".2f") + _get_reliability_mark(row),
        _format_field(row, "efficiency", ".0%"),
        *(f"{seconds / sum(row['phases'].values()):.0%}" for seconds in row["phases"].values()),
        _format_field(row, "serial_share", ".1%"),
        _format_field(row, "edges_per_second", ".2f", 1e9),
        _format_field(row, "bandwidth_share", ".0%"),
        _format_field(row, "compile_seconds", ".1f"),
    ]


def _format_weak_scaling_row(row: dict[str, Any]) -> list[Any]:
    return [
        *(row[key] for key in ("name", "solver", "k", "threads")),
        _format_field(row, "nnz", ",.0f"),
        _format_field(row, "products", ",.0f"),
        _format_seconds(row["seconds"]) + _get_reliability_mark(row),
        _format_field(row, "efficiency", ".0%"),
    ]


def _print_speedup_table(benchmarks: Sequence[dict[str, Any]]) -> None:
    """Print a row for each case and CPU solver: the measured speedups, then the upper bounds."""
    series = defaultdict(list)
    for index, benchmark in enumerate(benchmarks):
        for row in benchmark["trials"]:
            if "phases" in row:
                series[index, row["solver"]].append(row)
    all_rows = [row for rows in series.values() for row in rows]
    thread_counts = sorted({row["threads"] for row in all_rows})
    core_counts = sorted({core_count for row in all_rows for core_count in row.get("speedup_bounds", ())})
    if len(thread_counts) < 2 and not core_counts:
        return
    table_rows = []
    for (index, solver), rows in series.items():
        cells = {row["threads"]: f"{row['speedup']:.2f}×{_get_reliability_mark(row)}" for row in rows}
        cells[rows[0]["threads"]] = _format_seconds(rows[0]["seconds"]) + _get_reliability_mark(rows[0])
        bounds = rows[0].get("speedup_bounds", {})
        table_rows.append(
            [
                *(benchmarks[index]["name"], solver, benchmarks[index]["k"]),
                *(cells.get(thread_count, "") for thread_count in thread_counts),
                *(f"≤ {bounds[core_count]:.1f}×" if bounds else "" for core_count in core_counts),
            ]
        )
    click.echo("Measured time and speedup by threads, and the upper bound on the speedup over one thread by cores")
    thread_titles = [f"{thread_count} thread{'s' if thread_count > 1 else ''}" for thread_count in thread_counts]
    header = ["matrix", "solver", "k", *thread_titles, *(f"{core_count} cores" for core_count in core_counts)]
    display.print_table(header, table_rows, left=2)
    click.echo()


def _print_comparison_table(summary: dict[str, Any]) -> None:
    rows = summary["rows"]
    click.echo(f"{summary['solver']} beside its peer: {summary['table']}")
    header = ["matrix", "dtype", "peer", "k", summary["solver"], "peer's time", "ratio"]
    if "upload_seconds" in rows[0]:
        header += ["upload", "on the CPU"]
    display.print_table(header, map(_format_comparison_row, rows), left=3)
    rated_rows = [row for row in rows if row["ratio"] is not None]
    if len(rated_rows) > 1:
        qualifier = "at least " if any(row["peer_outcome"] == "stopped" for row in rated_rows) else ""
        mark = UNRELIABLE_MARK if any(row["doubts"] for row in rated_rows) else ""
        mean = f"{qualifier}{summary['geometric_mean']:.2f}×{mark}"
        click.echo(f"Geometric mean of {len(rated_rows)}: {mean} the peer's speed; minimum {summary['least']:.2f}×")
        if incorrect_count := sum(row["peer_outcome"] not in ("correct", "near", "stopped") for row in rated_rows):
            click.echo(f"In {incorrect_count} of them the peer's result is not correct")
    click.echo()


def _format_comparison_row(row: dict[str, Any]) -> list[Any]:
    peer_outcome = row["peer_outcome"]
    peer_residual = f", {row['peer_residual']:.0e}" if peer_outcome in ("near", "inexact") else ""
    peer = row["peer"] if peer_outcome == "correct" else f"{row['peer']} ({peer_outcome}{peer_residual})"
    lower_bound_mark = _get_lower_bound_mark(peer_outcome)
    if row["ratio"] is None:
        ratio = f"none: {row['outcome']}"
    else:
        ratio = f"{lower_bound_mark}{row['ratio']:.2f}×{_get_reliability_mark(row)}"
    return [
        *(row["name"], row["dtype"], peer, row["k"]),
        _format_seconds(row["seconds"]),
        lower_bound_mark + _format_seconds(row["peer_seconds"]),
        ratio,
        *(_format_seconds(row[key]) for key in ("upload_seconds", "cpu_seconds") if key in row),
    ]


def _print_warnings(benchmarks: Sequence[dict[str, Any]]) -> None:
    failures, warnings = [], []
    for benchmark in benchmarks:
        for row in benchmark["trials"]:
            trial = f"{benchmark['name']}, k = {benchmark['k']}, {row['solver']} on {row['threads']}"
            if "error" in row:
                failures.append(f"{trial} failed: {row['error']}")
            elif row["outcome"] == "misses values":
                failures.append(f"{trial} is not correct: its residuals are small, but it misses values")
            if row["doubts"]:
                warnings.append(f"  {trial}: {'; '.join(row['doubts'])}")
    for failure in dict.fromkeys(failures):  # Several levels of one peer often fail with the same message.
        click.echo(escape_unprintable(failure))
    if warnings:
        click.echo(f"Figures marked {UNRELIABLE_MARK} are unreliable:")
        click.echo("\n".join(map(escape_unprintable, warnings[:MAX_WARNING_LINES])))
        if len(warnings) > MAX_WARNING_LINES:
            click.echo(f"  and {len(warnings) - MAX_WARNING_LINES} more, which --csv and --json list")
        click.echo()


def _print_machine(host: dict[str, Any]) -> None:
    if gpu := host["gpu"]:
        click.echo(f"{gpu['name']}, {gpu['memory_bytes'] / 2**30:.0f} GiB; CuPy {gpu['cupy']}")
    hyperthreads = f" ({host['threads_per_core']} per physical core)" if host["threads_per_core"] > 1 else ""
    click.echo(f"{host['cpu']}, {host['cores']} cores{hyperthreads}; {', '.join(host['blas'])}")
    bandwidths = (f"{rate / 1e9:.0f} GB/s on {count}" for count, rate in host["bytes_per_second"].items())
    click.echo(f"Memory read bandwidth by threads: {', '.join(bandwidths)}")
    click.echo(", ".join(f"{name} {version}" for name, version in host["versions"].items()))
