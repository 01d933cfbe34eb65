"""The record that every solver returns."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphsvd.interface.indexing import Array
from graphsvd.interface.standardisation import Standardisation


@dataclass(frozen=True, eq=False)
class Solution:
    """Singular triplets or eigenpairs of the standardised matrix divided by `scale_factor`, in the user's row order.

    U and V are arrays of the back end. An eigenproblem has its vectors in V, and no U.
    """

    values: np.ndarray
    V: Array
    U: Array | None
    residuals: np.ndarray
    product_count: int
    converged: bool
    scale_factor: float
    squared_norm: float = math.nan
    standardisation: Standardisation = Standardisation()  # noqa: RUF009  It is immutable.

    def truncate(self, k: int) -> Self:
        """Return the solution for the first k values."""
        if k == len(self.values):
            return self
        U = None if self.U is None else self.U[:, :k].copy()
        return replace(self, values=self.values[:k], V=self.V[:, :k].copy(), U=U, residuals=self.residuals[:k])
