"""`Operator`: a matrix as the iterative solvers see it, through its products with blocks of vectors."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import COLUMNS, ROWS, Array, IndexMap, Panels, Shape


class ColumnMoments(NamedTuple):
    """Statistics of an operator's columns, in double precision and in the user's column order."""

    means: np.ndarray
    deviations: np.ndarray  # Σ |entry − mean|²


class Operator(ABC):
    """The user's matrix divided by `scale_factor`, with its rows and columns ordered by `index_maps`.

    The `axis` of a product names the side of its output: ROWS gives A X, and COLUMNS gives Aᴴ Y.
    """

    backend: Backend
    shape: Shape  # The lengths of the blocks, which may omit empty rows and columns.
    index_maps: tuple[IndexMap, IndexMap]
    dtype: np.dtype
    scale_factor: float  # A power of two that keeps the squares of the entries in range.
    nnz: int  # The number of entries that a product reads.

    @property
    def user_shape(self) -> Shape:
        return self.index_maps[ROWS].length, self.index_maps[COLUMNS].length

    @abstractmethod
    def multiply_panel(self, axis: int, source: Array, target: Array) -> None:
        """Write the product with one panel, of shape (row_count, block_width), to `target`."""

    @abstractmethod
    def compute_squared_norm(self) -> float:
        """Return the sum of the squared entries, or NaN if that would take a product for each column."""

    def multiply_block(self, axis: int, sources: Panels, out: Panels | None = None) -> Panels:
        """Return the product with all the panels of `sources`."""
        panel_count, _, block_width = sources.shape
        if out is None:
            out = self.backend.allocate_panels(self.shape[axis], panel_count * block_width, block_width, sources.dtype)
        for index in range(panel_count):
            self.multiply_panel(axis, sources[index], out[index])
        return out

    def multiply_columns(self, axis: int, X: Array) -> Array:
        """Return the product with an ordinary matrix in the user's row order. The blocks must omit no rows."""
        dtype = np.result_type(self.dtype, dtypes.get_working_dtype(X.dtype))
        block_width = 1 if X.shape[1] == 1 else self.backend.get_block_width(dtype)
        sources = self.backend.pack_columns(X, len(X), block_width, dtype, self.index_maps[1 - axis])
        return self.backend.unpack_columns(self.multiply_block(axis, sources), X.shape[1], self.index_maps[axis])

    def multiply_normal(self, axis: int, source: Array, workspace: Array, target: Array) -> None:
        """Write AᴴA · source for COLUMNS, or AAᴴ · source for ROWS. `workspace` is a panel of the other axis."""
        self.multiply_panel(1 - axis, source, workspace)
        self.multiply_panel(axis, workspace, target)


class MatrixOperator(Operator):
    """An operator whose columns are those that the user gave, so that they can be centred and scaled."""

    @abstractmethod
    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        """The deviations may be NaN unless `with_deviations` is set."""

    @abstractmethod
    def subtract_column_shifts(self, shifts: np.ndarray) -> "MatrixOperator":
        """Return a copy with shifts[j], in the user's units, explicitly subtracted from every entry of column j."""

    @abstractmethod
    def standardise(
        self, means: np.ndarray | None, gains: np.ndarray | None, scale_factor: float, squared_norm: float
    ) -> Operator:
        """Return the implicit operator (A − 1 · means) · diag(gains), which has this scale factor and squared norm."""
