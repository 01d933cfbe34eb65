"""Axis constants, array type aliases, and the map from an operator's indices to those of the user's matrix."""

from typing import Any, NamedTuple

import numpy as np

ROWS, COLUMNS = 0, 1
NO_INDICES = np.empty(0, np.int64)

type Shape = tuple[int, int]
type Array = Any  # An ordinary array of a back end: NumPy's or CuPy's.
type Panels = Any  # Such an array with the shape (panel_count, row_count, block_width).


class IndexMap(NamedTuple):
    """Maps the rows of a block to the `length` rows or columns of the user's matrix.

    Row i of a block is the user's index `permutation[i]`, or i if there is no permutation. A block may be shorter than
    `length`, and is then zero at the indices that it omits.
    """

    length: int
    permutation: np.ndarray | None = None

    def get_user_indices(self, span: slice = slice(None)) -> np.ndarray | slice:
        """Return the user's indices for the block rows in `span`."""
        return span if self.permutation is None else self.permutation[span]
