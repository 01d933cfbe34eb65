"""Matplotlib figures of results. Importing this module requires the `plot` extra."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from graphsvd.errors import InputError, require_extra
from graphsvd.inputs import arguments
from graphsvd.plots import colours
from graphsvd.storage import atomic
from graphsvd.storage.printable import escape_unprintable

with require_extra("plot"):
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator, PercentFormatter

SUFFIXES = (".png", ".svg", ".pdf")
PANEL_SIZE_INCHES = (4.8, 4.2)
MAX_POINT_COUNT = 50_000  # Larger results are sampled, because further points only overplot.
TOTAL_MARKER_AREA = 16_000  # This area, in square points, is divided among the markers so that density stays visible.
MAX_LABEL_COUNT = 12  # More row labels would hide the points.
MAX_LABEL_LENGTH = 24  # This many characters take about a third of a panel's width.
# No other label is drawn within these fractions of a panel's width (for each character) and height from a label.
LABEL_CLEARANCE = (0.03, 0.06)
MIN_RATIO_FOR_LOG_SCALE = 100  # The spectrum has a logarithmic axis if its extreme values exceed this ratio.
NO_CLASS_COLOUR = (0.8, 0.8, 0.8)
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # Users' text must not be parsed as markup.


class NotebookFigure(Figure):
    """A figure that a notebook can display even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@dataclass(frozen=True)
class RowPoints:
    """The rows' coordinates on two components, numbered from 1. If k is 1, the second coordinate is zero."""

    coordinates: np.ndarray
    components: tuple[int, ...]
    ids: np.ndarray | None
    colouring: colours.Colouring | None

    @classmethod
    def from_vectors(
        cls, vectors: np.ndarray, ids: np.ndarray | None, color: Any, components: Any, scales: np.ndarray | None = None
    ) -> Self:
        """Select two columns of `vectors`, multiplied by their `scales`."""
        row_count, k = vectors.shape
        if components is None:
            components = (1, 2)[:k]
        elif np.shape(components) != (2,):
            raise InputError(f"components must be two numbers, such as (1, 3), not {components!r}")
        components = tuple(arguments.check_integer("a component", number, 1, k) for number in components)
        coordinates = np.zeros((row_count, 2))
        for axis, number in enumerate(components):
            coordinates[:, axis] = vectors[:, number - 1].real * (1 if scales is None else scales[number - 1])
        return cls(coordinates, components, ids, colours.resolve_colouring(color, ids, row_count))


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot draw to {path}: its name must end in one of {', '.join(SUFFIXES)}")


def create_panels(panel_count: int) -> tuple[Figure, Any]:
    figure = NotebookFigure((PANEL_SIZE_INCHES[0] * panel_count, PANEL_SIZE_INCHES[1]), dpi=110, layout="constrained")
    axes = figure.subplots(1, panel_count)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def save_figure(figure: Figure, path: Path) -> None:
    with atomic.write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)


def save_result_figure(result: Any, path: Path, color: colours.TextColumn | None = None) -> None:
    """Save the figure that `result.plot(color)` returns."""
    save_figure(result.plot(color), path)


def plot_singular_triplets(s: np.ndarray, variance_ratios: np.ndarray, converged: bool, points: RowPoints) -> Figure:
    """Plot the singular values, the cumulative variance ratio if it is known, and the rows."""
    has_ratios = not np.isnan(variance_ratios).any()
    figure, axes = create_panels(3 if has_ratios else 2)
    _draw_values(axes[0], s, _get_spectrum_title(converged), "singular value")
    if s.max() > MIN_RATIO_FOR_LOG_SCALE * s.min() > 0:
        axes[0].set_yscale("log")
    else:
        axes[0].set_ylim(bottom=0)
    names = [f"component {number}" for number in points.components]
    if has_ratios:
        _draw_values(axes[1], variance_ratios.cumsum(), "Cumulative variance", "share explained")
        axes[1].set_ylim(0, 1.05 * variance_ratios.sum() or 1)
        axes[1].yaxis.set_major_formatter(PercentFormatter(1))
        names = [f"component {number} ({variance_ratios[number - 1]:.1%})" for number in points.components]
    _draw_rows(axes[-1], points, names)
    return figure


def plot_eigenpairs(values: np.ndarray, converged: bool, points: RowPoints) -> Figure:
    """Plot the eigenvalues and the rows."""
    figure, (spectrum, rows) = create_panels(2)
    _draw_values(spectrum, values, _get_spectrum_title(converged), "eigenvalue")
    _draw_rows(rows, points, [f"component {number}" for number in points.components])
    return figure


def _get_spectrum_title(converged: bool) -> str:
    return "Spectrum" if converged else "Spectrum (not converged)"


def _draw_values(panel: Any, values: np.ndarray, title: str, y_label: str) -> None:
    panel.plot(np.arange(1, len(values) + 1), values, ".-")
    panel.set(title=title, xlabel="component", ylabel=y_label)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_rows(panel: Any, points: RowPoints, axis_names: list[str]) -> None:
    row_count = len(points.coordinates)
    # The drawing order is random, so that no class covers another.
    sample = np.random.default_rng(0).permutation(row_count)[:MAX_POINT_COUNT]
    x, y = points.coordinates[sample].T
    style = {"s": np.clip(TOTAL_MARKER_AREA / len(sample), 3, 25), "alpha": 0.7, "linewidths": 0, "rasterized": True}
    match points.colouring:
        case colours.CategoricalColouring() as classes:
            palette = _create_palette()
            panel.scatter(x, y, c=palette[classes.codes[sample]], **style)
            _draw_legend(panel, classes, palette)
        case colours.ContinuousColouring(title, values):
            colormap = colormaps["viridis"].with_extremes(bad=NO_CLASS_COLOUR)
            markers = panel.scatter(x, y, c=values[sample], cmap=colormap, plotnonfinite=True, **style)
            panel.figure.colorbar(markers, ax=panel).set_label(_format_label(title), **LITERAL_TEXT)
        case None:
            panel.scatter(x, y, **style)
            if points.ids is not None:
                _label_outliers(panel, points.coordinates[sample], points.ids[sample])
    panel.set_title("Rows" if row_count <= MAX_POINT_COUNT else f"A sample of {MAX_POINT_COUNT:,} rows")
    panel.set_xlabel(axis_names[0])
    if len(axis_names) > 1:
        panel.set_ylabel(axis_names[1])
    else:
        panel.set_yticks([])


def _create_palette() -> np.ndarray:
    """Return the saturated colours, then the pale ones, then grey, which the index NO_CLASS (-1) selects."""
    pairs = colormaps["tab20"](np.arange(20))[:, :3]
    coloured = pairs[np.ptp(pairs, axis=1) > 0]
    return np.vstack([coloured[::2], coloured[1::2], NO_CLASS_COLOUR])


def _draw_legend(panel: Any, classes: colours.CategoricalColouring, palette: np.ndarray) -> None:
    names = dict(enumerate(classes.names))
    if classes.other_label:
        names[colours.NO_CLASS] = classes.other_label
    markers = [Line2D([], [], marker="o", linestyle="", color=palette[code]) for code in names]
    legend = panel.legend(
        markers, [""] * len(markers), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8
    )
    # The labels are set afterwards, because Matplotlib omits a legend label that begins with an underscore.
    for text, name in zip(legend.get_texts(), names.values(), strict=True):
        text.set(text=_format_label(name), **LITERAL_TEXT)
    legend.set_title(_format_label(classes.title))
    legend.get_title().set(**LITERAL_TEXT)


def _label_outliers(panel: Any, coordinates: np.ndarray, ids: np.ndarray) -> None:
    """Label the rows that are farthest from the median, skipping those whose labels would overlap."""
    ranges = np.ptp(coordinates, axis=0)
    normalised = (coordinates - np.median(coordinates, axis=0)) / np.where(ranges > 0, ranges, 1)
    distances = np.hypot(*normalised.T)
    for _ in range(MAX_LABEL_COUNT):
        farthest = distances.argmax()
        if distances[farthest] < 0:
            break
        label = _format_label(ids[farthest])
        panel.annotate(label, coordinates[farthest], (3, 3), textcoords="offset points", fontsize=8, **LITERAL_TEXT)
        clearance = (LABEL_CLEARANCE[0] * (len(label) + 2), LABEL_CLEARANCE[1])
        distances[(np.abs(normalised - normalised[farthest]) < clearance).all(axis=1)] = -1


def _format_label(text: object) -> str:
    text = escape_unprintable(text)
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"
