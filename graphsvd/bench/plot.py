"""Plot a benchmark: speedup against threads, and residual against time."""

from itertools import cycle
from pathlib import Path
from typing import Any

from graphsvd.bench.adapters import GRAPHSVD_SOLVERS
from graphsvd.plots import figures

MARKERS = "os^Dv<>p"
MIN_PLOTTED_RESIDUAL = 1e-17  # A logarithmic axis cannot show 0.


def save_benchmark_figure(benchmarks: list[dict[str, Any]], path: Path) -> None:
    """Draw each solver in its own colour, and each matrix with its own marker."""
    from matplotlib.ticker import LogLocator, NullLocator  # `check_figure_path` has checked that it is installed.

    figure, (scaling_axes, accuracy_axes) = figures.create_panels(2)
    thread_counts, legend_colors = set(), {}
    solvers = dict.fromkeys(row["solver"] for benchmark in benchmarks for row in benchmark["trials"])
    for benchmark, marker in zip(benchmarks, cycle(MARKERS), strict=False):
        label = "{name}, k = {k}".format(**benchmark).replace("$", r"\$")
        scaling_axes.plot([], [], marker, color="grey", label=label)
        for solver_index, solver in enumerate(solvers):
            rows = [row for row in benchmark["trials"] if row["solver"] == solver and "residual" in row]
            if not rows:
                continue
            style = {"marker": marker, "color": f"C{solver_index}", "linewidth": 1, "markersize": 5}
            if solver in GRAPHSVD_SOLVERS:
                thread_counts |= {row["threads"] for row in rows}
                scaling_axes.plot([row["threads"] for row in rows], [row["speedup"] for row in rows], **style)
                rows = [min(rows, key=lambda row: row["seconds"])]
            residuals = [max(row["residual"], MIN_PLOTTED_RESIDUAL) for row in rows]
            accuracy_axes.plot([row["seconds"] for row in rows], residuals, **style)
            legend_colors[f"graphsvd {solver}" if solver in GRAPHSVD_SOLVERS else solver] = style["color"]

    ticks = sorted(thread_counts) or [1]
    scaling_axes.plot(ticks, [tick / ticks[0] for tick in ticks], ":", color="grey", label="ideal")
    scaling_axes.set(title="Scaling", xlabel="threads", ylabel="speedup", xticks=ticks)
    scaling_axes.legend(fontsize=8, frameon=False)

    for label, color in legend_colors.items():
        accuracy_axes.plot([], [], color=color, linewidth=4, label=label)
    accuracy_axes.set(
        title="Time against accuracy", xlabel="seconds", ylabel="largest relative residual", xscale="log", yscale="log"
    )
    accuracy_axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    accuracy_axes.xaxis.set_major_formatter("{x:g}")
    accuracy_axes.legend(fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    figures.save_figure(figure, path)
