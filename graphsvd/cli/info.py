from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, options

DEFAULT_K = 10


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.option("-k", type=int, help=f"The rank for the memory estimate.  [default: {DEFAULT_K}]")
@options.dtype
@options.threads
@options.as_json
@options.matrix_read_options
def info(
    files: tuple[Path, ...],
    k: int | None,
    dtype: str | None,
    threads: int | None,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Print a matrix's shape and degrees, and a solve's memory."""
    from graphsvd.api import describe
    from graphsvd.api.connected_components import find_components
    from graphsvd.cli.matrix_input import open_matrix

    matrix_input = open_matrix(files, reading, threads, dtype)
    k = min(DEFAULT_K, *matrix_input.source.shape) if k is None else k
    degrees = describe.summarise_degrees(matrix_input.source)
    memory = describe.estimate_memory(matrix_input.source, k)
    components = find_components(matrix_input.source)
    if as_json:
        details = {"degrees": degrees, "component_count": components.count, "k": k, "memory_bytes": memory}
        display.print_json(matrix_input.summarise() | details)
        return
    display.print_matrix_summary(matrix_input.summarise())
    rows = [[axis, *(f"{round(value, 1):,}" for value in summary.values())] for axis, summary in degrees.items()]
    display.print_table(["entries in", *degrees["rows"]], rows, left=1)
    graph = "bipartite graph of rows and columns" if components.is_bipartite else "graph"
    click.echo(f"Connected components of the {graph}: {components.count:,}")
    parts = ", ".join(f"{name} {size / 1e6:,.0f}" for name, size in memory.items() if name != "total")
    click.echo(f"A solve at k = {k} needs about {memory['total'] / 1e6:,.0f} MB ({parts})")
