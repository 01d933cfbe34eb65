"""The result of `embed_graph`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphsvd.results.decomposition import LabelledTable
from graphsvd.results.eigen_result import EigenResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphEmbedding(EigenResult):
    """A row of `vectors` for each of `ids`. A row has unit length, or is zero if the embedding omits its node.

    `values` and `residuals` are those of the eigenpairs of (D + τ)^-½ A (D + τ)^-½ from which the rows were computed.
    `added_degree` is τ. `was_directed` says whether the input had to be made symmetric.
    """

    KIND: ClassVar[str] = "graph embedding"

    ids: np.ndarray
    component_count: int
    isolated_count: int
    added_degree: float
    was_directed: bool

    @property
    def zero_vector_count(self) -> int:
        """The number of nodes that are isolated, or whose component has none of the eigenvectors."""
        return int(np.count_nonzero(~self.vectors.any(axis=1)))

    def describe_components(self) -> list[str]:
        """Return lines about the graph's connected components, and about the nodes whose rows are zero."""
        if self.component_count == 1:
            return super().describe_components()
        lines = [f"The graph has {self.component_count:,} connected components"]
        if zero_count := self.zero_vector_count:
            lines.append(
                f"Nodes with zero vectors: {self.isolated_count:,} isolated, and {zero_count - self.isolated_count:,}"
                f" in components that have none of the {len(self.values):,} largest eigenvalues"
            )
        return lines

    def create_export_tables(self) -> dict[str, LabelledTable]:
        return {"": self._create_vector_table()}

    def _create_title(self) -> str:
        node_count, k = self.vectors.shape
        return f"Embedding of a graph of {node_count:,} nodes: k = {k:,}, τ = {self.added_degree:.3g}"
