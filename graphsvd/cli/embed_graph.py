"""The `embed-graph` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import display, options
from graphsvd.cli.solving import SolveCommand, device_option, run_solve_command

if TYPE_CHECKING:
    from graphsvd.results.graph_embedding import GraphEmbedding


@click.command("embed-graph")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.option("-k", type=int, metavar="K", required=True, help="Dimensions. For clustering, the number of clusters.")
@click.option(
    "-o", "--output", "output_path", type=options.PATH_TYPE, help="Save as .csv, .tsv, .parquet, .mtx or .npz."
)
@click.option(
    "--plot",
    "plot_path",
    type=options.PATH_TYPE,
    help="Plot the spectrum and the nodes to this .png, .svg or .pdf file.",
)
@click.option("--regularisation", type=float, default=1.0, help="The multiple of the mean degree added to each degree.")
@click.option(
    "--smoothing-steps",
    type=click.IntRange(0),
    default=4,
    help="How many times each vector is averaged with those of its neighbours.",
)
@click.option("--max-products", type=click.IntRange(1), help="Stop after this many products with a vector.")
@click.option("--checkpoint", type=options.PATH_TYPE, help="Save the solver's state here, and resume from it.")
@device_option
@options.threads
@options.seed
@options.as_json
@options.matrix_read_options
def embed_graph(files: tuple[Path, ...], reading: dict[str, Any], **arguments: Any) -> None:
    """Compute a vector for each node of a graph, for clustering."""
    from graphsvd.api import graph_embedding
    from graphsvd.results import export

    command = SolveCommand(
        graph_embedding.embed_graph, export.list_embedding_paths, _summarise_embedding, _print_embedding
    )
    reading = graph_embedding.add_square_option(files[0], reading)
    run_solve_command(
        command, files=files, reading=reading, color_column=None, dtype=None, scheduler=None, workers=None, **arguments
    )


def _summarise_embedding(embedding: "GraphEmbedding") -> dict[str, Any]:
    names = "component_count", "isolated_count", "zero_vector_count", "added_degree", "was_directed"
    return {"eigenvalues": embedding.values} | {name: getattr(embedding, name) for name in names}


def _print_embedding(embedding: "GraphEmbedding") -> None:
    if embedding.was_directed:
        click.echo("The graph is directed, so it was made symmetric: each edge counts in both directions")
    for line in embedding.describe_components():
        click.echo(line)
    pairs = enumerate(zip(embedding.values, embedding.residuals, strict=True), 1)
    rows = [(number, f"{value:#.6g}", f"{residual:.1e}") for number, (value, residual) in pairs]
    display.print_table(["", "eigenvalue", "residual"], rows)
