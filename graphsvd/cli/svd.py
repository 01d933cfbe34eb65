from typing import Any

import click

from graphsvd.cli.factorize import factorize_options, run_factorize_command


@click.command()
@click.option(
    "--which",
    type=click.Choice(["largest", "smallest"], case_sensitive=False),
    default="largest",
    help="Select the largest singular values, or the smallest in ascending order.",
)
@factorize_options
def svd(**options: Any) -> None:
    """Compute the k largest or smallest singular triplets of a matrix."""
    run_factorize_command(center=False, **options)
