"""Print results to stdout, and progress to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from graphsvd.storage.printable import escape_unprintable

PIPE_WIDTH = 1000  # The line width for a file or a pipe, where cells should not wrap.


def is_terminal() -> bool:
    """Return whether stderr is a terminal, on which progress is shown."""
    return sys.stderr.isatty()


def announce_compilation() -> None:
    """Print one notice if Numba compiles a kernel between this call and the end of the command."""
    from numba.core import event

    class CompilationListener(event.Listener):
        def on_start(self, _event: Any) -> None:
            if not context.meta.get("graphsvd.compiled"):
                context.meta["graphsvd.compiled"] = True
                print("Compiling kernels for this machine. Later runs reuse them.", file=sys.stderr, flush=True)

        def on_end(self, _event: Any) -> None:
            pass

    context = click.get_current_context()
    context.with_resource(event.install_listener("numba:compile", CompilationListener()))


def print_json(values: dict[str, Any]) -> None:
    click.echo(json.dumps(values, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)))


def print_matrix_summary(summary: dict[str, Any]) -> None:
    """Print the format that a file was read as, and the matrix's size."""
    row_count, column_count = summary["shape"]
    duplicates = f" ({summary['duplicates']:,} repeated pairs merged)" if summary["duplicates"] else ""
    click.echo(f"Read as {escape_unprintable(summary['read_as'])}")
    click.echo(f"{row_count:,} × {column_count:,}, {summary['nnz']:,} entries{duplicates}, {summary['dtype']}")


def print_written_paths(paths: Sequence[object]) -> None:
    if paths:
        click.echo(f"Wrote {', '.join(map(escape_unprintable, paths))}")


def format_value(value: Any) -> str:
    """Format a NumPy scalar with 10 significant digits in float64, and 6 in float32."""
    return f"{value:#.{10 if value.itemsize == 8 else 6}g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 0) -> None:
    """Print a table whose first `left` columns are left-aligned text. The other columns hold numbers."""
    lines = [list(map(escape_unprintable, cells)) for cells in (header, *rows)]
    if not left:
        # Numbers need no wrapping, and importing Rich would add 3% to the time of a small solve.
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        click.echo("\n".join("  ".join(map(str.rjust, cells, widths)) for cells in lines))
        return

    from rich.console import Console
    from rich.table import Column, Table

    columns = (
        Column(name, justify="left" if index < left else "right", overflow="fold")
        for index, name in enumerate(lines[0])
    )
    table = Table(*columns, box=None, pad_edge=False)
    for cells in lines[1:]:
        table.add_row(*cells)
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)
