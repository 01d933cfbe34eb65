"""A back end whose inner product is xᴴ M y, in which the Lanczos driver solves generalised problems unchanged."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphsvd.interface.backend import Backend
from graphsvd.interface.dense_matrix import DenseMatrix
from graphsvd.interface.indexing import NO_INDICES, Array, IndexMap, Panels
from graphsvd.interface.operator import MatrixOperator


class WeightedBackend(Backend):
    """Delegates to a host back end, and multiplies the right operand of each inner product by M."""

    def __init__(self, base: Backend, multiply_mass: Callable[[np.ndarray], np.ndarray]) -> None:
        self.base, self.multiply_mass, self.cost_model = base, multiply_mass, base.cost_model

    def compute_inner_products(self, Q: Panels, W: Panels, panel_indices: np.ndarray | None = None) -> np.ndarray:
        weighted = self.allocate_panels(W.shape[1], len(W) * W.shape[2], W.shape[2], W.dtype)
        for index, panel in enumerate(W):
            weighted[index] = self.multiply_mass(panel)
        return self.base.compute_inner_products(Q, weighted, panel_indices)

    def combine_panels(
        self,
        Q: Panels,
        C: np.ndarray,
        out: Panels,
        panel_indices: np.ndarray | None = None,
        *,
        accumulate: bool = False,
        inner_product_indices: np.ndarray = NO_INDICES,
    ) -> np.ndarray:
        empty = self.base.combine_panels(Q, C, out, panel_indices, accumulate=accumulate)
        return self.compute_inner_products(Q, out, inner_product_indices) if len(inner_product_indices) else empty

    def compute_residual_norms(self, Y: Panels, U: Panels, values: np.ndarray) -> np.ndarray:
        self.base.combine_panels(U, np.diag(-values), Y, accumulate=True)
        return np.sqrt(np.abs(self.compute_gram_matrix(Y).diagonal()[: len(values)]))

    # The remaining methods involve no inner product.

    def create_operator(self, matrix: Any) -> MatrixOperator:
        return self.base.create_operator(matrix)

    def create_dense_matrix(self, array: Array, center: bool, scale: bool) -> DenseMatrix:
        return self.base.create_dense_matrix(array, center, scale)

    def get_block_width(self, dtype: np.dtype, k: int | None = None) -> int:
        return self.base.get_block_width(dtype, k)

    def get_memory_limit(self) -> int:
        return self.base.get_memory_limit()

    def require_memory(self, byte_count: int, purpose: str) -> None:
        self.base.require_memory(byte_count, purpose)

    def allocate_panels(self, row_count: int, column_count: int, block_width: int, dtype: np.dtype) -> Panels:
        return self.base.allocate_panels(row_count, column_count, block_width, dtype)

    def fill_random(self, panels: Panels, column_indices: np.ndarray, rng: np.random.Generator) -> None:
        self.base.fill_random(panels, column_indices, rng)

    def pack_columns(self, columns: Array, row_count: int, width: int, dtype: np.dtype, index_map: IndexMap) -> Panels:
        return self.base.pack_columns(columns, row_count, width, dtype, index_map)

    def unpack_columns(self, panels: Panels, column_count: int, index_map: IndexMap) -> Array:
        return self.base.unpack_columns(panels, column_count, index_map)

    def add_scaled_panels(self, out: Panels, a: float, X: Panels, b: float, Y: Panels, c: float, Z: Panels) -> None:
        self.base.add_scaled_panels(out, a, X, b, Y, c, Z)

    def normalise_phases(self, V: Array, *partners: Array) -> None:
        self.base.normalise_phases(V, *partners)

    def compute_eigenpairs(self, G: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.base.compute_eigenpairs(G, k)
