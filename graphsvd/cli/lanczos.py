import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import cluster, display, options

if TYPE_CHECKING:
    from graphsvd.api.graphlab import LanczosRun

BOOLEAN_FLAGS = ("--debug", "--matrixmarket", "--float")
PMF_SVD_NUMBER = "13"  # The number of this algorithm in GraphLab's `pmf` program.
# λ has converged if its residual is below this fraction of it. Its error is about the square, so ten digits are right.
RELATIVE_TOLERANCE = 1e-5
ROUNDING_FLOOR = 100  # A residual below this multiple of ε times the largest λ also counts as converged.


class _GraphLabCommand(click.Command):
    """Accepts GraphLab's syntax for Boolean flags, such as --debug=true and --debug=false."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        click_arguments = []
        for argument in arguments:
            name, separator, value = argument.partition("=")
            if name == "--unittest":
                raise click.UsageError("--unittest is not supported: run `graphsvd selftest`")
            if not (separator and name in BOOLEAN_FLAGS):
                click_arguments.append(argument)
            elif click.BOOL.convert(value, None, context):
                click_arguments.append(name)
        return super().parse_args(context, click_arguments)


def _remove_algorithm_number(files: tuple[Path, ...]) -> tuple[Path, ...]:
    """Remove the algorithm number that `pmf` takes after the file."""
    if len(files) != 2 or not str(files[1]).isdecimal() or files[1].exists():
        return files
    if str(files[1]) != PMF_SVD_NUMBER:
        raise click.UsageError(f"{files[1]} is not a file, and of pmf's algorithms only {PMF_SVD_NUMBER} is supported")
    return files[:1]


def _parse_scheduler(iterations: int | None, scheduler: str | None) -> tuple[int, str | None]:
    """Return the iteration count and the Dask address. --scheduler may also be GraphLab's round_robin(...)."""
    if scheduler and re.fullmatch(r"round_robin(\(.*\))?", scheduler):
        if iterations is None and (limit := re.search(r"max_iterations\s*=\s*(\d+)", scheduler)):
            iterations = int(limit[1])
        scheduler = None
    if iterations is None:
        raise click.UsageError("Missing option '--iterations' / '--max_iter'.")
    return iterations, scheduler


@click.command(cls=_GraphLabCommand)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.option("--iterations", "--max_iter", "iterations", type=int, help="T iterations give T + 1 values.  [required]")
@click.option(
    "-o", "--output", "prefix", metavar="PREFIX", help="Write PREFIX.U, PREFIX.V and PREFIX.T as Matrix Market."
)
@click.option("--debug", is_flag=True, help="Start from a constant vector.")
@click.option("--matrixmarket", is_flag=True, help="The same as --format mtx.")
@click.option("--float", is_flag=True, expose_value=False, help="Ignored: a pmf file's size determines its layout.")
@options.dtype
@options.threads
@options.seed
@options.as_json
@cluster.cluster_options
@options.matrix_read_options
def lanczos(
    files: tuple[Path, ...],
    iterations: int | None,
    prefix: str | None,
    debug: bool,
    matrixmarket: bool,
    dtype: str | None,
    threads: int | None,
    seed: int,
    as_json: bool,
    scheduler: str | None,
    workers: int | None,
    reading: dict[str, Any],
) -> None:
    """Run GraphLab's Lanczos chains on AᴴA and AAᴴ."""
    from graphsvd.api import graphlab
    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.formats.reading import list_input_files
    from graphsvd.results import export
    from graphsvd.storage import atomic

    files = _remove_algorithm_number(files)
    iterations, scheduler = _parse_scheduler(iterations, scheduler)
    output_paths = [Path(f"{prefix}.{name}") for name in "UVT"] if prefix else []
    atomic.check_writable(output_paths, list_input_files(files))
    matrix_input = open_matrix(files, reading | ({"format": "mtx"} if matrixmarket else {}), threads, dtype)
    if not as_json:
        display.print_matrix_summary(matrix_input.summarise())
    with cluster.distribute_source(matrix_input.source, files, scheduler, workers, threads) as source:
        start = time.perf_counter()
        run = graphlab.lanczos(source, iterations, debug, threads, seed, progress=display.is_terminal())
        seconds = time.perf_counter() - start
    if output_paths:
        export.write_matrices(output_paths, [run.U, run.V, run.T])

    converged = _compute_convergence_flags(run)
    if as_json:
        results = {
            "T": run.T,
            "singular_values": run.T[:, 0] ** 0.5,
            "residuals": run.residuals,
            "quality": run.quality,
        }
        display.print_json(
            matrix_input.summarise() | results | {"converged": converged, "seconds": seconds, "written": output_paths}
        )
        return
    _print_values(run, converged)
    click.echo(f"Approximation quality {run.quality:.3g} (the error in AᴴA: lower is better), in {seconds:.3g} s")
    display.print_written_paths(output_paths)


def _compute_convergence_flags(run: "LanczosRun") -> list[bool]:
    """Return for each value whether it and all larger ones have converged. If not, some values may be missing."""
    import numpy as np

    values, residuals = run.T[:, 0], run.residuals[:, 0]
    limits = np.maximum(RELATIVE_TOLERANCE * values, ROUNDING_FLOOR * np.finfo(run.V.dtype).eps * values[0])
    return np.logical_and.accumulate(residuals <= limits).tolist()


def _print_values(run: "LanczosRun", converged: list[bool]) -> None:
    rows = [
        (
            number,
            f"{values[0] ** 0.5:#.10g}",
            "" if is_converged else "?",
            f"{values[0]:#.10g}",
            f"{residuals[0]:.1e}",
            f"{values[1]:#.10g}",
            f"{residuals[1]:.1e}",
        )
        for number, (values, residuals, is_converged) in enumerate(zip(run.T, run.residuals, converged, strict=True), 1)
    ]
    display.print_table(["", "singular value", "", "λ of AᴴA", "residual", "λ of AAᴴ", "residual"], rows)
    if not all(converged):
        click.echo("? Not converged: the true value may be far larger. Run more iterations, or use `graphsvd svd`.")
