from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import display
from graphsvd.cli.options import PATH_TYPE
from graphsvd.cli.solving import SolveCommand, run_solve_command, solve_options

if TYPE_CHECKING:
    from graphsvd.results.eigen_result import EigenResult


@click.command()
@click.option("-k", type=int, metavar="K", required=True, help="The number of eigenpairs.")
@click.option(
    "--which",
    type=click.Choice(["largest", "smallest", "magnitude"], case_sensitive=False),
    help="Select the largest or smallest signed values, or the largest in magnitude.  [default: largest]",
)
@click.option("--sigma", type=float, help="Select the eigenvalues nearest to this shift, in place of --which.")
@click.option(
    "--mass",
    "mass_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Solve A v = λ M v, where this file holds M. It is read with the same options as A.",
)
@click.option(
    "--weight",
    type=click.Choice(["degree"], case_sensitive=False),
    help="Divide each edge weight by the square roots of its vertices' degrees, as for a spectral embedding.",
)
@solve_options
def eigen(mass_path: Path | None, **options: Any) -> None:
    """Compute k eigenpairs of a symmetric matrix or a graph."""
    import graphsvd
    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.results import export
    from graphsvd.storage import atomic

    if mass_path:
        output_path = options["output_path"]
        output_paths = [*(export.list_eigen_paths(output_path) if output_path else []), options["plot_path"]]
        atomic.check_writable([path for path in output_paths if path], [mass_path])
        options["M"] = open_matrix([mass_path], options["reading"], options["threads"], options["dtype"]).source
    command = SolveCommand(graphsvd.eigen, export.list_eigen_paths, _summarise_result, _print_values)
    run_solve_command(command, **options)


def _summarise_result(result: "EigenResult") -> dict[str, Any]:
    return {"eigenvalues": result.values, "which": result.which, "component_count": result.component_count}


def _print_values(result: "EigenResult") -> None:
    for line in result.describe_components():
        click.echo(line)
    rows = [
        (number, display.format_value(value), f"{residual:.1e}")
        for number, (value, residual) in enumerate(zip(result.values, result.residuals, strict=True), 1)
    ]
    display.print_table(["", "eigenvalue", "residual"], rows)
