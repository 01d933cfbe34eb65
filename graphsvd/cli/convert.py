"""`graphsvd convert`: write a matrix in another format, or as a saved graph."""

from pathlib import Path
from typing import Any

import click

from graphsvd.cli import display, options
from graphsvd.storage.printable import escape_unprintable


@click.command()
@click.argument("files", metavar="IN...", nargs=-1, required=True, type=options.PATH_TYPE)
@click.argument("output", metavar="OUT", type=options.PATH_TYPE)
@click.option("--to", "output_format", metavar="NAME", help="The output's format.  [default: that of its suffix]")
@options.dtype
@options.threads
@options.as_json
@options.matrix_read_options
def convert(
    files: tuple[Path, ...],
    output: Path,
    output_format: str | None,
    dtype: str | None,
    threads: int | None,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Convert a matrix to another format. OUT.graph is a directory that is built and solved in bounded memory."""
    from graphsvd.backends.cpu.runtime.threads import limit_threads

    with limit_threads(threads):
        if (output_format or output.suffix[1:]).lower() == "graph":
            summary = _write_graph(files, output, dtype, reading)
        else:
            summary = _write_file(files, output, output_format, dtype, reading)
    if as_json:
        display.print_json(summary)
    else:
        display.print_matrix_summary(summary)
        click.echo(escape_unprintable(summary["outcome"][0].upper() + summary["outcome"][1:]))


def _write_file(
    files: tuple[Path, ...], output: Path, output_format: str | None, dtype: str | None, read_options: dict[str, Any]
) -> dict[str, Any]:
    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.formats import glove, writing
    from graphsvd.formats.data import Data
    from graphsvd.formats.reading import list_input_files
    from graphsvd.storage import atomic

    output_paths = [output, *writing.list_id_paths(output, output_format)]
    if writing.resolve_output_format(output, output_format) == "glove":
        output_paths.append(glove.get_vocabulary_path(output))
    atomic.check_writable(output_paths, list_input_files(files))
    matrix_input = open_matrix(files, read_options, None, dtype)
    source = matrix_input.source
    data = matrix_input.data or Data(source.to_sparse().tocsr(), source.row_ids, source.column_ids)
    outcome = writing.write_matrix(data, output, output_format, write_id_files=True)
    return matrix_input.summarise() | {"outcome": outcome}


def _write_graph(
    files: tuple[Path, ...], output: Path, dtype: str | None, read_options: dict[str, Any]
) -> dict[str, Any]:
    import numpy as np

    from graphsvd.api.graph import Graph
    from graphsvd.api.progress import show_progress_bar
    from graphsvd.cli.matrix_input import open_matrix
    from graphsvd.formats import graph_directory, registry
    from graphsvd.formats.graph_directory import conversion
    from graphsvd.formats.options import ReadSettings
    from graphsvd.inputs.resolution import is_graph_directory

    graph_directory.check_writable(output, files)
    outcome = f"wrote {output} as a graph"
    # The out-of-core conversion is for real matrices, and gains nothing for a format that is read whole.
    if (
        is_graph_directory(files[0])
        or (dtype or "").startswith("complex")
        or not registry.resolve_format(files, read_options.get("format"))[0].is_streamed
    ):
        matrix_input = open_matrix(files, read_options, None, dtype)
        Graph(matrix_input.source).save(output)
        return matrix_input.summarise() | {"outcome": outcome}
    graph_dtype = np.dtype(dtype or "float64")
    with show_progress_bar("converting", None, display.is_terminal()) as update_progress:
        summary = conversion.convert_to_graph(
            list(files), output, graph_dtype, lambda stage: update_progress(0, stage), ReadSettings(**read_options)
        )
    return {
        "shape": (summary.layout.rows.size, summary.layout.columns.size),
        "nnz": summary.nnz,
        "dtype": graph_dtype.name,
        "read_as": summary.layout.description,
        "duplicates": summary.duplicate_count,
        "outcome": outcome,
    }
