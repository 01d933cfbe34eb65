"""The adjacency lists of one side of the bipartite graph: its row vertices or its column vertices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphsvd.backends.cpu.graph import slices
from graphsvd.backends.cpu.runtime.memory import create_readonly_view


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Vertex v has the edges from `offsets[v]` to `offsets[v + 1]`, which lead to `neighbours` on the other side.

    Both sides store a matrix entry unchanged. The column side conjugates it during a gather.
    """

    offsets: np.ndarray  # The dtype is int64.
    neighbours: np.ndarray  # The dtype is uint16 or uint32.
    weights: np.ndarray  # The dtype is the matrix's, or a narrower one that holds every weight exactly.
    permutation: np.ndarray | None = None  # If the side is renumbered, this is each vertex's index in the matrix.

    def __post_init__(self) -> None:
        for name in ("offsets", "neighbours", "weights"):
            object.__setattr__(self, name, create_readonly_view(getattr(self, name)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def slices(self) -> np.ndarray:
        return slices.partition_edges(self.offsets)

    @cached_property
    def thread_limit(self) -> int:
        """The number of threads that a pass over the edges can keep busy."""
        return min(len(self.slices), slices.count_work(self.offsets) // slices.THREAD_WORK)

    @cached_property
    def partial_count(self) -> int:
        """The total number of partial sums of the vertices that span several slices."""
        return int(self.slices[:, slices.PARTIAL].max()) + 1

    @cached_property
    def occupied_count(self) -> int:
        """The number of vertices up to and including the last one that has an edge."""
        return int(np.searchsorted(self.offsets, self.offsets[-1]))

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.neighbours.nbytes + self.weights.nbytes
