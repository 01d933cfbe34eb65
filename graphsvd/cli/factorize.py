"""The options and the output that the `svd` and `pca` commands share."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import display, options
from graphsvd.cli.solving import SolveCommand, run_solve_command, solve_options

if TYPE_CHECKING:
    from graphsvd.results.result import Result


def _parse_rank(text: str) -> int | float:
    try:
        return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number") from None


factorize_options = options.combine_decorators(
    click.option(
        "-k",
        "--nsv",
        "k",
        type=_parse_rank,
        metavar="K",
        required=True,
        help="The number of singular triplets, or a fraction of the variance such as 0.9.",
    ),
    click.option("--scale", is_flag=True, help="Divide each column by its standard deviation."),
    click.option(
        "--weight",
        type=click.Choice(["ppmi", "tfidf", "logentropy", "lognorm", "degree"], case_sensitive=False),
        help="Apply this weighting to the counts first.",
    ),
    click.option(
        "--method",
        type=click.Choice(["block", "randomized"]),
        default="block",
        help="The randomized method is faster, and does not iterate to the tolerance.",
    ),
    click.option("--its", type=click.IntRange(0), default=2, help="Power iterations of the randomized method."),
    click.option("--oversample", type=click.IntRange(0), default=2, help="Extra vectors of the randomized method."),
    click.option(
        "--nv",
        type=click.IntRange(1),
        expose_value=False,
        help="GraphChi's basis size. It is ignored, since the solver chooses its own.",
    ),
    solve_options,
)


def run_factorize_command(k: int | float, center: bool, oversample: int, **command_options: Any) -> None:
    from graphsvd.api.factorize import svd
    from graphsvd.results import export

    command = SolveCommand(svd, partial(export.list_svd_paths, centred=center), _summarise_result, _print_values)
    sample_count = k + oversample if isinstance(k, int) else None
    run_solve_command(command, k=k, center=center, l=sample_count, **command_options)


def _summarise_result(result: "Result") -> dict[str, Any]:
    return {"singular_values": result.s, "explained_variance_ratio": result.explained_variance_ratio}


def _print_values(result: "Result") -> None:
    triplets = zip(result.s, result.residuals, result.explained_variance_ratio.cumsum(), strict=True)
    rows = [
        (number, display.format_value(value), f"{residual:.1e}", f"{cumulative_ratio:.2%}")
        for number, (value, residual, cumulative_ratio) in enumerate(triplets, 1)
    ]
    display.print_table(["", "singular value", "residual", "cumulative share"], rows)
