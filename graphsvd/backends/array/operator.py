"""The base class of the array back end's operators, which holds their implicit centring and scaling."""

import copy
from abc import abstractmethod
from typing import TYPE_CHECKING, Self

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.interface.indexing import COLUMNS, ROWS, Array, IndexMap, Shape
from graphsvd.interface.operator import MatrixOperator

if TYPE_CHECKING:
    from graphsvd.backends.array.backend import ArrayBackend


class ArrayOperator(MatrixOperator):
    """(A − 1 · means) · diag(gains), where either term may be absent. Rows and columns keep the user's order."""

    backend: "ArrayBackend"
    means: Array | None = None
    gains: Array | None = None
    squared_norm: float | None = None

    def __init__(self, backend: "ArrayBackend", shape: Shape, values: Array) -> None:
        """`values` are the stored entries. `self.values` holds them divided by the scale factor."""
        self.backend, self.shape, self.dtype, self.nnz = backend, shape, values.dtype, values.size
        self.index_maps = IndexMap(shape[ROWS]), IndexMap(shape[COLUMNS])
        self.scale_factor = dtypes.choose_scale_factor(backend.find_max_magnitude(values), values.dtype)
        self.values = values if self.scale_factor == 1 else values * (1 / self.scale_factor)

    @abstractmethod
    def multiply_stored(self, axis: int, X: Array) -> Array:
        """Return A X for ROWS, or Aᴴ X for COLUMNS, without centring or scaling."""

    @profiling.time_gather
    def multiply_panel(self, axis: int, source: Array, target: Array) -> None:
        target[...] = self._multiply(axis, source)

    @profiling.time_gather
    def multiply_normal(self, axis: int, source: Array, workspace: Array, target: Array) -> None:
        target[...] = self._multiply(axis, self._multiply(1 - axis, source))

    def compute_squared_norm(self) -> float:
        if self.squared_norm is not None:
            return self.squared_norm
        xp = self.backend.xp
        return float(xp.square(xp.abs(self.values), dtype=float).sum())

    def standardise(
        self, means: np.ndarray | None, gains: np.ndarray | None, scale_factor: float, squared_norm: float
    ) -> Self:
        result, upload = copy.copy(self), self.backend.copy_from_host
        result.means = None if means is None else upload(means[:, None].astype(self.dtype))
        result.gains = None if gains is None else upload(gains[:, None].astype(dtypes.get_real_dtype(self.dtype)))
        result.scale_factor, result.squared_norm = scale_factor, squared_norm
        return result

    def _multiply(self, axis: int, X: Array) -> Array:
        if axis == ROWS:  # A (D X) − 1 (μ D X)
            X = X if self.gains is None else self.gains * X
            product = self.multiply_stored(ROWS, X)
            if self.means is not None:
                product -= self.backend.sum_columns(self.means * X).astype(X.dtype)
            return product
        product = self.multiply_stored(COLUMNS, X)  # D (Aᴴ Y − μᴴ (1ᵀ Y))
        if self.means is not None:
            product -= self.means.conj() * self.backend.sum_columns(X).astype(X.dtype)
        return product if self.gains is None else self.gains * product
