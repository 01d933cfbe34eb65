"""The result of `eigen`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from graphsvd.inputs.devices import copy_to_host
from graphsvd.results.decomposition import Decomposition, LabelledTable, create_frame
from graphsvd.results.summary import Summary, SummaryColumn

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TITLES = {
    "largest": "Largest eigenvalues",
    "smallest": "Smallest eigenvalues",
    "magnitude": "Eigenvalues of largest magnitude",
    "nearest": "Eigenvalues nearest the shift",
}
# Entries below this fraction of a vector's largest magnitude are treated as solver error when testing its sign.
SIGN_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class EigenResult(Decomposition):
    """A · vectors = vectors · diag(values), where A is the weighted matrix. It unpacks as `values, vectors = result`.

    `residuals[i]` is ‖A v − λ v‖, computed from the returned vector. `products` is the number of vectors that were
    multiplied by A. `ids` label the rows of `vectors`, and `description` says how the input was read.
    `component_count` is the graph's number of connected components, which is computed only for `weight="degree"`.
    With a mass matrix M, the vectors are M-orthonormal, and `residuals[i]` is ‖A v − λ M v‖.
    """

    KIND: ClassVar[str] = "eigen result"

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray
    converged: bool
    products: int
    which: str
    ids: np.ndarray | None = None
    description: str | None = None
    weight: str | None = None
    component_count: int | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.values, self.vectors))

    def frame(self, name: Literal["vectors", "spectrum"] = "vectors") -> "pd.DataFrame":
        """Return a pandas frame of the vectors indexed by id, or of the eigenvalues with their residuals."""
        host = self.to_host()
        return create_frame(name, {"vectors": host._create_vector_table, "spectrum": host._create_spectrum_table})

    def plot(self, color: Any = None, components: tuple[int, int] | None = None) -> "Figure":
        """Return a Matplotlib figure of the eigenvalues, and of the rows' coordinates on two vectors.

        `color` is as in `Result.plot`. `components` are numbered from 1, and default to the first two. If the first
        vector has a constant sign, the default is (2, 3), because such a vector of a graph reflects only its degrees.
        """
        from graphsvd.plots import figures

        values, vectors = self.to_host()
        if components is None and len(values) > 2 and _has_constant_sign(vectors[:, 0].real):
            components = (2, 3)
        points = figures.RowPoints.from_vectors(vectors, self.ids, color, components)
        return figures.plot_eigenpairs(values, self.converged, points)

    def describe_components(self) -> list[str]:
        """Return a line about the graph's connected components, if they were counted."""
        if self.component_count is None:
            return []
        if self.component_count == 1:
            return ["The graph is connected"]
        return [
            f"The graph has {self.component_count:,} connected components. Each one with an edge has an eigenvalue"
            " of 1. For clustering, use embed_graph (graphsvd embed-graph)"
        ]

    def create_export_tables(self) -> dict[str, LabelledTable]:
        return {"values": self._create_spectrum_table(), "vectors": self._create_vector_table()}

    def _create_vector_table(self) -> LabelledTable:
        return LabelledTable.from_vectors(self.vectors, self.ids)

    def _create_spectrum_table(self) -> LabelledTable:
        return LabelledTable.from_spectrum(eigenvalue=self.values, residual=self.residuals)

    def _create_title(self) -> str:
        size, k = self.vectors.shape
        weighting = f", weighted by {self.weight}" if self.weight else ""
        return f"{TITLES[self.which]} of a {size:,} × {size:,} matrix{weighting}: k = {k:,}, {self.vectors.dtype}"

    def _create_summary(self) -> Summary:
        values, residuals = copy_to_host(self.values), copy_to_host(self.residuals)
        return Summary(
            title=self._create_title(),
            description=self.description,
            columns=[SummaryColumn("eigenvalue", values, "#.6g"), SummaryColumn("residual", residuals, ".1e")],
            converged=self.converged,
            products=self.products,
            residuals=residuals,
            notes=self.describe_components(),
        )


def _has_constant_sign(vector: np.ndarray) -> bool:
    return bool(min(vector.max(), -vector.min()) <= SIGN_TOLERANCE * np.abs(vector).max())
