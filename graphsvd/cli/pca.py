from typing import Any

import click

from graphsvd.cli.factorize import factorize_options, run_factorize_command


@click.command()
@factorize_options
def pca(**options: Any) -> None:
    """Compute the k leading principal components of a matrix's rows."""
    run_factorize_command(center=True, **options)
