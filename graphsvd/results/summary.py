"""Format a short summary of a result, as text for a terminal or as HTML for a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np

from graphsvd.storage.printable import escape_unprintable

LEADING_ROW_COUNT = 10  # The summary lists this many leading components, and then only the last one.


class SummaryColumn(NamedTuple):
    heading: str
    values: np.ndarray
    format_spec: str


@dataclass(frozen=True)
class Summary:
    """Each of `columns` has a value for each component. `description` says how the input was read."""

    title: str
    description: str | None
    columns: Sequence[SummaryColumn]
    converged: bool
    products: int
    residuals: np.ndarray
    notes: Sequence[str] = ()

    def format_text(self) -> str:
        rows = self._format_table()
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        table = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*self._format_preamble(), *table, self._format_convergence()])

    def format_html(self) -> str:
        header, *rows = self._format_table()
        title, *details = map(escape, self._format_preamble())
        preamble = "<br>".join([f"<strong>{title}</strong>", *details])
        body = "".join(_format_html_row("td", row) for row in rows)
        # The classes prevent MathJax 2 and 3 from typesetting a name that contains dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{preamble}</p>'
            f"<table><thead>{_format_html_row('th', header)}</thead><tbody>{body}</tbody></table>"
            f"<p>{self._format_convergence()}</p></div>"
        )

    def _format_preamble(self) -> list[str]:
        lines = [self.title, f"Read as {self.description}"] if self.description else [self.title]
        return [escape_unprintable(line) for line in [*lines, *self.notes]]

    def _format_table(self) -> list[list[str]]:
        header = ["", *(column.heading for column in self.columns)]
        component_count = len(self.residuals)
        rows = [header, *map(self._format_row, range(min(component_count, LEADING_ROW_COUNT)))]
        if component_count > LEADING_ROW_COUNT + 1:
            rows.append(["..."] * len(header))
        if component_count > LEADING_ROW_COUNT:
            rows.append(self._format_row(component_count - 1))
        return rows

    def _format_row(self, index: int) -> list[str]:
        return [str(index + 1), *(format(column.values[index], column.format_spec) for column in self.columns)]

    def _format_convergence(self) -> str:
        status = "Converged" if self.converged else "Not converged"
        return f"{status} after {self.products:,} products. The largest residual is {self.residuals.max():.1e}"


def _format_html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
