"""The steps that the `svd`, `pca` and `eigen` commands share: read, solve, write and print."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from graphsvd.cli import cluster, display, options
from graphsvd.errors import InputError, NotConverged

device_option = click.option(
    "--device",
    type=click.Choice(["cpu", "cuda"], case_sensitive=False),
    default="cpu",
    help="Solve on the CPU, or on an NVIDIA GPU through CuPy.",
)
solve_options = options.combine_decorators(
    click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH_TYPE),
    click.option(
        "-o",
        "--output",
        "output_path",
        type=options.PATH_TYPE,
        help="Save the result as .npz, or as tables of vectors in .csv, .tsv, .parquet or .mtx.",
    ),
    click.option(
        "--plot",
        "plot_path",
        type=options.PATH_TYPE,
        help="Plot the spectrum, and the rows on the first two vectors, to this image file.",
    ),
    click.option(
        "--color",
        "color_column",
        metavar="COLUMN",
        help="Colour the rows in --plot by this column of the table, or of an .h5ad file's obs.",
    ),
    click.option(
        "--tol", type=float, help="The largest residual, relative to its value.  [default: 1e-8; 1e-5 in float32]"
    ),
    click.option("--max-products", type=click.IntRange(1), help="Stop after this many matrix-vector products."),
    click.option(
        "--checkpoint",
        type=options.PATH_TYPE,
        help="Save the solver's state to this file periodically. The same command resumes from it.",
    ),
    device_option,
    options.dtype,
    options.threads,
    options.seed,
    options.as_json,
    cluster.cluster_options,
    options.matrix_read_options,
)


@dataclass(frozen=True)
class SolveCommand:
    """The functions that differ between the commands."""

    solve: Callable[..., Any]
    list_output_paths: Callable[[Path], list[Path]]
    summarise_result: Callable[[Any], dict[str, Any]]  # It returns the fields for --json.
    print_values: Callable[[Any], None]


def run_solve_command(
    command: SolveCommand,
    files: tuple[Path, ...],
    output_path: Path | None,
    plot_path: Path | None,
    color_column: str | None,
    dtype: str | None,
    as_json: bool,
    scheduler: str | None,
    workers: int | None,
    reading: dict[str, Any],
    **solver_options: Any,
) -> None:
    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.formats.reading import list_input_files
    from graphsvd.inputs import devices
    from graphsvd.plots import colours
    from graphsvd.results import export
    from graphsvd.storage import atomic

    if color_column and not plot_path:
        raise InputError("--color needs --plot")
    if solver_options["device"] != "cpu" and (scheduler or workers):
        raise InputError(f"--device {solver_options['device']} cannot be combined with --scheduler or --workers")
    devices.create_array_backend(solver_options["device"])  # A missing GPU is reported before the files are read.
    result_paths = command.list_output_paths(output_path) if output_path else []
    other_paths = filter(None, (plot_path, solver_options["checkpoint"]))
    atomic.check_writable([*result_paths, *other_paths], list_input_files(files))
    if plot_path:
        from graphsvd.plots import figures

        figures.check_figure_path(plot_path)

    matrix_input = open_matrix(files, reading, solver_options["threads"], dtype)
    colouring = colours.TextColumn(color_column, matrix_input.text_column(color_column)) if color_column else None
    if not as_json:
        display.print_matrix_summary(matrix_input.summarise())

    convergence_error = None
    with cluster.distribute_source(matrix_input.source, files, scheduler, workers, solver_options["threads"]) as source:
        start = time.perf_counter()
        try:
            result = command.solve(source, progress=display.is_terminal(), **solver_options)
        except NotConverged as error:
            result, convergence_error = error.result, error
        seconds = time.perf_counter() - start

    written_paths = export.write_result(result, output_path) if output_path else []
    if plot_path:
        figures.save_result_figure(result, plot_path, colouring)
        written_paths.append(plot_path)
    if as_json:
        convergence = {"residuals": result.residuals, "converged": result.converged, "products": result.products}
        summary = matrix_input.summarise() | command.summarise_result(result) | convergence
        display.print_json(summary | {"seconds": seconds, "written": written_paths})
    else:
        command.print_values(result)
        status = "Converged" if result.converged else "Not converged"
        click.echo(f"{status} after {result.products:,} products, in {seconds:.3g} s")
        display.print_written_paths(written_paths)
    if convergence_error:
        raise convergence_error
