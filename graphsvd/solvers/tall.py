"""An operator viewed as a tall matrix: A itself, or Aᴴ if A is wide. Solvers keep their bases on the short side."""

from collections.abc import Iterator

from graphsvd.interface.indexing import COLUMNS, ROWS, Array, Panels
from graphsvd.interface.operator import Operator


class TallOperator:
    """`product_count` is the number of vectors that have been multiplied by the matrix or by its adjoint."""

    def __init__(self, operator: Operator, block_width: int | None = None) -> None:
        self.operator, self.backend, self.dtype = operator, operator.backend, operator.dtype
        is_tall = operator.shape[ROWS] >= operator.shape[COLUMNS]
        self.long_axis, self.short_axis = (ROWS, COLUMNS) if is_tall else (COLUMNS, ROWS)
        self.long_length, self.short_length = operator.shape[self.long_axis], operator.shape[self.short_axis]
        self.block_width = block_width or self.backend.get_block_width(self.dtype)
        self.product_count = 0

    def allocate_panels(self, row_count: int, column_count: int) -> Panels:
        return self.backend.allocate_panels(row_count, column_count, self.block_width, self.dtype)

    def iterate_panels(self, panels: Panels) -> Iterator[tuple[slice, slice]]:
        """Yield the slice that selects each panel, and the slice of the columns that the panel holds."""
        for index in range(len(panels)):
            yield slice(index, index + 1), slice(index * self.block_width, (index + 1) * self.block_width)

    def multiply_forward(self, X: Panels, out: Panels | None = None) -> Panels:
        """Map panels of the short side to the long side."""
        self.product_count += len(X) * self.block_width
        return self.operator.multiply_block(self.long_axis, X, out)

    def multiply_adjoint(self, Y: Panels, out: Panels | None = None) -> Panels:
        """Map panels of the long side to the short side."""
        self.product_count += len(Y) * self.block_width
        return self.operator.multiply_block(self.short_axis, Y, out)

    def multiply_normal(self, X: Panels, workspace: Panels, out: Panels) -> None:
        """Set out = AᴴA X for one panel. `workspace` is one panel of the long side."""
        self.operator.multiply_normal(self.short_axis, X[0], workspace[0], out[0])
        self.product_count += 2 * self.block_width

    def pack_columns(self, axis: int, columns: Array) -> Panels:
        """Return panels for vectors that are indexed by the user's rows or columns."""
        row_count, index_map = self.operator.shape[axis], self.operator.index_maps[axis]
        return self.backend.pack_columns(columns, row_count, self.block_width, self.dtype, index_map)

    def unpack_columns(self, axis: int, panels: Panels, column_count: int) -> Array:
        """The inverse of `pack_columns`. It may destroy the panels."""
        return self.backend.unpack_columns(panels, column_count, self.operator.index_maps[axis])

    def unpack_singular_vectors(self, long_panels: Panels, short_panels: Panels, count: int) -> tuple[Array, Array]:
        """Return U and V of the user's matrix."""
        U, V = (long_panels, short_panels) if self.long_axis == ROWS else (short_panels, long_panels)
        return self.unpack_columns(ROWS, U, count), self.unpack_columns(COLUMNS, V, count)
