from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import bench_report, display, options
from graphsvd.cli.solving import device_option
from graphsvd.errors import InputError
from graphsvd.storage.printable import escape_unprintable

if TYPE_CHECKING:
    from graphsvd.bench.cases import Case
    from graphsvd.bench.matrix_store import StoredMatrix
    from graphsvd.bench.runner import CaseRunner

DEFAULT_MATRIX = "ratings:4M"
MAX_THREADS = 1024
MAX_TIMEOUT_SECONDS = 10**6  # The system's timeouts overflow at about twice this value.


def _parse_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.lower().split(","))


def _create_integer_list_parser(maximum: int | None) -> Callable[[str], tuple[int, ...]]:
    integer_range = click.IntRange(1, maximum)
    return lambda text: tuple(sorted({integer_range.convert(int(name), None, None) for name in _parse_names(text)}))


@click.command()
@click.argument("matrices", metavar="[FILE | WORKLOAD]...", nargs=-1)
@click.option(
    "--group",
    "groups",
    type=_parse_names,
    metavar="NAMES",
    help="Run these groups of cases: large, scaling, gpu, dense, small, eigen or smallest.",
)
@click.option(
    "-k",
    "ranks",
    type=_create_integer_list_parser(None),
    metavar="10,100",
    help="The numbers of triplets or eigenpairs.  [default: 10]",
)
@click.option(
    "--threads",
    "thread_counts",
    type=_create_integer_list_parser(MAX_THREADS),
    metavar="1,2,4",
    help="Thread counts.  [default: doubling up to the core count; the core count for most groups and for a GPU]",
)
@device_option
@click.option("--weak", is_flag=True, help="Grow the workload in proportion to the thread count.")
@click.option("--peers", "add_peers", is_flag=True, help="Add the solvers of other installed libraries.")
@click.option(
    "--solvers",
    type=_parse_names,
    metavar="NAMES",
    help="The solvers and peers to time.  [default: svd,pcafast,lanczos; eigen for a symmetric workload]",
)
@click.option("--center", is_flag=True, help="Time PCA.")
@click.option(
    "--which",
    type=click.Choice(["largest", "smallest"], case_sensitive=False),
    help="The end of the spectrum.  [default: largest; smallest for elements and laplacian]",
)
@click.option("--tol", type=float, help="The relative residual to reach.  [default: 1e-8; 1e-5 in float32]")
@click.option(
    "--repeats", "repeat_count", type=click.IntRange(1), default=3, help="Timed runs per trial. Short solves get more."
)
@click.option(
    "--time-limit",
    "timeout_seconds",
    type=click.FloatRange(0, MAX_TIMEOUT_SECONDS, min_open=True),
    default=120,
    metavar="SECONDS",
    help="Stop a peer's run after this long.",
)
@click.option("--details", is_flag=True, help="Print every trial of a group, and not only its summary.")
@click.option("--csv", "csv_path", type=options.PATH_TYPE, help="Write one row for each trial to this file.")
@click.option(
    "--plot", "plot_path", type=options.PATH_TYPE, help="Plot speedup against threads, and residual against time."
)
@options.dtype
@options.as_json
@options.matrix_read_options
def bench(
    matrices: tuple[str, ...],
    groups: tuple[str, ...] | None,
    ranks: tuple[int, ...] | None,
    thread_counts: tuple[int, ...] | None,
    device: str,
    weak: bool,
    add_peers: bool,
    solvers: tuple[str, ...] | None,
    center: bool,
    which: str | None,
    tol: float | None,
    repeat_count: int,
    timeout_seconds: float,
    details: bool,
    csv_path: Path | None,
    plot_path: Path | None,
    dtype: str | None,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Time the solvers, and compare them with other libraries.

    The workloads ratings, web, tall, wide, hubs and banded take a size, as in web:100M. The workloads dense, sparse and
    complex take a shape, as in dense:200000x384. The workloads words and documents need Debian's dict-gcide. The
    symmetric workloads are symmetric-words, symmetric-web, neighbours, grid, elements and laplacian.

    The default is ratings:4M, or the group gpu with --device cuda.
    """
    from graphsvd.bench import cases, comparison, cuda, machine, records
    from graphsvd.bench.adapters import GRAPHSVD_SOLVERS
    from graphsvd.bench.runner import CaseRunner
    from graphsvd.bench.workers import WorkerPool
    from graphsvd.inputs import arguments, devices
    from graphsvd.storage import atomic

    if not (matrices or groups):
        matrices, groups = ((), ("gpu",)) if device == "cuda" else ((DEFAULT_MATRIX,), None)
    devices.create_array_backend(device)  # This raises InputError if CuPy or a GPU is missing.
    tol = arguments.check_tolerance(tol)
    measures_scaling = weak or ("scaling" in groups if groups else device == "cpu")
    thread_counts = thread_counts or _get_default_thread_counts(measures_scaling)
    selected_cases = cases.configure_cases(
        cases.select_cases(matrices, groups or ()),
        ranks,
        add_peers,
        solvers=solvers,
        center=center or None,
        which=which,
        dtype=dtype,
        device=device,
        thread_counts=thread_counts,
    )
    if weak:
        selected_cases = cases.expand_for_weak_scaling(selected_cases)
    cases.check_workloads(selected_cases)
    if plot_path:
        from graphsvd.bench.plot import save_benchmark_figure
        from graphsvd.plots import figures

        if weak:
            raise InputError("--plot shows the speedup at one size, so it cannot be combined with --weak: use --csv")
        figures.check_figure_path(plot_path)
    atomic.check_writable([path for path in (csv_path, plot_path) if path], matrices)

    bandwidths = {thread_count: machine.measure_bandwidth(thread_count) for thread_count in thread_counts}
    gpu = cuda.describe_device() if device == "cuda" else None
    host = machine.describe_machine() | {"bytes_per_second": bandwidths, "gpu": gpu}
    benchmarks: list[dict[str, Any]] = []
    with closing(WorkerPool()) as workers:
        runner = CaseRunner(tol, repeat_count, timeout_seconds, bandwidths, workers)
        for benchmark in _run_cases(selected_cases, runner, reading):
            benchmarks.append(benchmark)
            if csv_path:
                records.write_csv(benchmarks, csv_path)  # An interrupted run keeps the finished cases.
            if not as_json and (details or not (groups or weak)):
                bench_report.print_benchmark(benchmark)
    if plot_path:
        save_benchmark_figure(benchmarks, plot_path)

    report = {
        "machine": host,
        "benchmarks": benchmarks,
        "summaries": comparison.summarise_comparisons(benchmarks),
        "weak_scaling": records.summarise_weak_scaling(benchmarks) if weak else [],
    }
    if as_json:
        display.print_json(report)
    else:
        bench_report.print_summaries(report)
    trials = [row for benchmark in benchmarks for row in benchmark["trials"]]
    if any("error" in row and row["solver"] in GRAPHSVD_SOLVERS for row in trials):
        click.get_current_context().exit(1)


def _get_default_thread_counts(measures_scaling: bool) -> tuple[int, ...]:
    from graphsvd.backends.cpu.runtime.threads import get_usable_core_count

    core_count = get_usable_core_count()
    if not measures_scaling:
        return (core_count,)
    return tuple(sorted({min(2**power, core_count) for power in range(MAX_THREADS.bit_length())}))


def _run_cases(cases: Sequence["Case"], runner: "CaseRunner", reading: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield each case's benchmark record. Consecutive cases with the same matrix share one stored copy of it."""
    from graphsvd.api.progress import show_progress_bar

    for (name, dtype, growth), matrix_cases in groupby(cases, lambda case: (case.name, case.dtype, case.growth)):
        with ExitStack() as temporary_files:
            matrix, mass_matrix = _prepare_matrices(name, dtype, growth, reading, temporary_files)
            for case in matrix_cases:
                with show_progress_bar(escape_unprintable(name), None, display.is_terminal()) as update_bar:
                    benchmark = runner.run_case(case, matrix, mass_matrix, lambda status: update_bar(0, status))
                yield benchmark


def _prepare_matrices(
    name: str, dtype: str | None, growth: float, reading: dict[str, Any], temporary_files: ExitStack
) -> tuple["StoredMatrix", "StoredMatrix | None"]:
    """Generate or read the matrix and its mass matrix, if it has one, and store them for the workers."""
    from graphsvd.bench import workloads
    from graphsvd.bench.matrix_store import StoredMatrix, store_matrix

    def store_temporarily(A: Any) -> StoredMatrix:
        if dtype:
            from graphsvd.cli.matrix_input import convert_precision

            A = convert_precision(A, dtype)
        return temporary_files.enter_context(store_matrix(A))

    if workloads.get_kind(name):
        workload = workloads.parse_workload(name, growth)
        mass_matrix = store_temporarily(workload.build_mass_matrix()) if workload.build_mass_matrix else None
        return store_temporarily(workload.build_matrix()), mass_matrix

    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.inputs import resolution

    source = open_matrix([Path(name)], reading, None, dtype).source
    if resolution.is_graph_directory(name):
        return StoredMatrix(Path(name), "graph", source.shape, source.nnz, source.dtype), None
    return temporary_files.enter_context(store_matrix(source.to_sparse())), None
