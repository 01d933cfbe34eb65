"""The bipartite graph of a matrix, with an adjacency for its rows and one for its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from graphsvd import profiling
from graphsvd.backends.cpu.graph import build, entries, tiles
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.runtime import memory

BUILD_BYTES_PER_VERTEX = 32  # They hold the offsets, degrees and cursors.


@dataclass(frozen=True, eq=False)
class BipartiteGraph:
    """The matrix is the weights times `scale_factor`, a power of two that keeps their squares in range."""

    rows: Adjacency
    columns: Adjacency
    dtype: np.dtype
    scale_factor: float = 1.0
    is_mapped: bool = False
    saved_tiles: tuple[Adjacency | None, Adjacency | None] = (None, None)  # They are `Tiling.parts`, read from disk.
    min_tile_count: int = tiles.MIN_TILES

    @classmethod
    @profiling.time_build
    def from_matrix(cls, A: Any, renumber: bool = True) -> Self:
        """Build the graph of a matrix that `validation.canonicalise` returned."""
        # A matrix with few entries can still have a huge shape.
        memory.require_memory(BUILD_BYTES_PER_VERTEX * sum(A.shape), "building the graph")
        summary = entries.summarise_values(A.data)
        values, scale_factor = entries.normalise_values(A.data, summary)
        weight_dtype = summary.narrowest_dtype if scale_factor == 1 else None
        is_csr = A.format == "csr"
        major, minor = build.build_adjacencies(A.indptr, A.indices, values, A.shape[is_csr], renumber, weight_dtype)
        rows, columns = (major, minor) if is_csr else (minor, major)
        return cls(rows, columns, A.dtype, scale_factor)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def nnz(self) -> int:
        return len(self.rows.weights)

    @property
    def nbytes(self) -> int:
        return sum(adjacency.nbytes for adjacency in {self.rows, self.columns})

    @property
    def has_shared_index_map(self) -> bool:
        """Whether the matrix is square, and row vertex i and column vertex i have the same index in it."""
        return len(self.rows) == len(self.columns) and _are_equal(self.rows.permutation, self.columns.permutation)

    def share_symmetric_adjacency(self) -> Self:
        """Return the graph with a single adjacency if its matrix is symmetric. A mapped graph is already stored so."""
        names = "offsets", "permutation", "neighbours", "weights"
        if self.is_mapped or not all(
            _are_equal(getattr(self.rows, name), getattr(self.columns, name)) for name in names
        ):
            return self
        return replace(self, columns=self.rows)

    @cached_property
    def tilings(self) -> tuple[tiles.Tiling | None, ...]:
        """The tiling of the rows and that of the columns. A side that would not gain from tiles has None."""
        sides = zip((self.rows, self.columns), (self.columns, self.rows), self.saved_tiles, strict=True)
        return tuple(
            tiles.build_tiles(adjacency, other.occupied_count, not self.is_mapped, saved_parts, self.min_tile_count)
            for adjacency, other, saved_parts in sides
        )

    def to_csr(self) -> Any:
        """Return a copy of the matrix, with its original indices."""
        memory.require_memory(3 * self.nnz * (8 + self.dtype.itemsize), "copying the graph into memory")
        rows, permutation = self.rows, self.columns.permutation
        indices = rows.neighbours.astype(np.int64) if permutation is None else permutation[rows.neighbours]
        values = rows.weights.astype(self.dtype) * self.scale_factor
        A = sp.csr_array((values, indices, rows.offsets.copy()), shape=self.shape)
        if rows.permutation is not None:
            A = A[np.argsort(rows.permutation)]
        A.sort_indices()
        return A


def _are_equal(left: np.ndarray | None, right: np.ndarray | None) -> bool:
    return left is right or (left is not None and right is not None and np.array_equal(left, right))
