"""The `Backend` on an array module. Its algebra is that module's matrix product."""

from types import ModuleType
from typing import Any

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.array.dense import ArrayDenseMatrix, DenseArrayOperator
from graphsvd.backends.array.sparse import SparseArrayOperator
from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import InputError
from graphsvd.interface.backend import Backend
from graphsvd.interface.costs import CostModel
from graphsvd.interface.indexing import NO_INDICES, Array, IndexMap, Panels
from graphsvd.interface.operator import MatrixOperator
from graphsvd.summation import multiply_in_segments

BLOCK_WIDTH = 8


class ArrayBackend(Backend):
    """Each vector of a panel is contiguous, so that consecutive panels form one operand of a matrix product."""

    cost_model = CostModel()

    def __init__(self, xp: ModuleType, sparse: ModuleType) -> None:
        """`xp` is NumPy or CuPy, and `sparse` is its module of sparse matrices."""
        self.xp, self.sparse = xp, sparse

    @profiling.time_build
    def create_operator(self, matrix: Any) -> MatrixOperator:
        return SparseArrayOperator(self, matrix) if self.sparse.issparse(matrix) else DenseArrayOperator(self, matrix)

    def create_dense_matrix(self, array: Array, center: bool, scale: bool) -> ArrayDenseMatrix:
        return ArrayDenseMatrix(self, array, center, scale)

    def find_max_magnitude(self, values: Array) -> float:
        """Return the largest real or imaginary part, in magnitude. Raises InputError for NaN and infinity."""
        parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
        magnitude = np.max([float(self.xp.abs(part).max()) for part in parts]) if values.size else 0.0
        if not np.isfinite(magnitude):
            raise InputError("the matrix holds NaN or infinity")
        return float(magnitude)

    def get_block_width(self, dtype: np.dtype, k: int | None = None) -> int:
        return BLOCK_WIDTH

    def get_memory_limit(self) -> int:
        return memory.get_memory_limit()

    def require_memory(self, byte_count: int, purpose: str) -> None:
        memory.require_memory(byte_count, purpose)

    def allocate_panels(self, row_count: int, column_count: int, block_width: int, dtype: np.dtype) -> Panels:
        return self.xp.empty((ceil_div(column_count, block_width), block_width, row_count), dtype).transpose(0, 2, 1)

    def fill_random(self, panels: Panels, column_indices: np.ndarray, rng: np.random.Generator) -> None:
        generator, part_count = self.xp.random.default_rng(int(rng.integers(2**63))), 1 + (panels.dtype.kind == "c")
        shape = len(column_indices), part_count * panels.shape[1]
        values = 2 * generator.random(shape, dtypes.get_real_dtype(panels.dtype)) - 1
        _view_vectors(panels)[self.copy_from_host(column_indices)] = values.view(panels.dtype)

    def pack_columns(self, columns: Array, row_count: int, width: int, dtype: np.dtype, index_map: IndexMap) -> Panels:
        panels, column_count = self.allocate_panels(row_count, columns.shape[1], width, dtype), columns.shape[1]
        _view_vectors(panels)[:column_count] = columns.T
        _view_vectors(panels)[column_count:] = 0
        return panels

    def unpack_columns(self, panels: Panels, column_count: int, index_map: IndexMap) -> Array:
        return _view_vectors(panels)[:column_count].T

    def can_unpack_in_place(self, column_count: int, allocated_count: int) -> bool:
        return True

    @profiling.time_dense
    def compute_inner_products(self, Q: Panels, W: Panels, panel_indices: np.ndarray | None = None) -> np.ndarray:
        """Conjugating W and the small result avoids a conjugated copy of Q."""
        right = _view_vectors(W).conj().T if W.dtype.kind == "c" else _view_vectors(W).T
        parts = [self.multiply_long(vectors, right) for vectors in _view_ranges(Q, panel_indices)]
        return np.concatenate(
            [self.copy_to_host(part) for part in parts], dtype=dtypes.get_double_dtype(Q.dtype)
        ).conj()

    def multiply_long(self, left: Array, right: Array) -> Array:
        """Return left · right, where the inner dimension is long."""
        return multiply_in_segments(left, right)

    def sum_columns(self, X: Array) -> Array:
        """Return the sum of each column, in double precision. A sum along the contiguous axis is pairwise."""
        return self.xp.ascontiguousarray(X.T).sum(axis=1, dtype=dtypes.get_double_dtype(X.dtype))

    @profiling.time_dense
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
        if not len(out):
            return np.empty((0, 0))
        ranges, outputs = _view_ranges(Q, panel_indices), _view_vectors(out)
        padded = np.zeros((len(outputs), sum(map(len, ranges))), Q.dtype)
        padded[: C.shape[1], : C.shape[0]] = C.T
        coefficients, first, total = self.copy_from_host(padded), 0, outputs if accumulate else None
        for vectors in ranges:  # `out` may be a part of Q, so the products go to temporary arrays.
            product = coefficients[:, first : first + len(vectors)] @ vectors
            total = product if total is None else self.xp.add(total, product, out=product)
            first += len(vectors)
        outputs[...] = total
        if not len(inner_product_indices):
            return np.empty((0, 0))
        return self.compute_inner_products(Q, out, inner_product_indices)

    @profiling.time_dense
    def add_scaled_panels(self, out: Panels, a: float, X: Panels, b: float, Y: Panels, c: float, Z: Panels) -> None:
        X, Y, Z = map(_view_vectors, (X, Y, Z))
        _view_vectors(out)[...] = float(a) * X + float(b) * Y + float(c) * Z

    def compute_residual_norms(self, Y: Panels, U: Panels, values: np.ndarray) -> np.ndarray:
        factors = self.copy_from_host(values.astype(dtypes.get_real_dtype(U.dtype))[:, None])
        errors = _view_vectors(Y)[: len(values)] - factors * _view_vectors(U)[: len(values)]
        return np.sqrt(self.copy_to_host(self.xp.square(self.xp.abs(errors), dtype=float).sum(axis=1)))

    @profiling.time_dense
    def normalise_phases(self, V: Array, *partners: Array) -> None:
        xp = self.xp
        pivot_indices = xp.abs(V).argmax(axis=0), xp.arange(V.shape[1])
        pivots = V[pivot_indices]
        factors = pivots.conj() / xp.abs(pivots)
        for vectors in (V, *partners):
            vectors *= factors
        if V.dtype.kind == "c":  # The multiplication rounds every modulus, and no tied entry may overtake the pivot.
            V[pivot_indices] = xp.abs(pivots) * (1 + 4 * dtypes.get_epsilon(V.dtype))


def _view_vectors(panels: Panels) -> Array:
    """Return a C-contiguous view with one row for each vector of the panels."""
    panel_count, row_count, block_width = panels.shape
    return panels.transpose(0, 2, 1).reshape(panel_count * block_width, row_count)


def _view_ranges(panels: Panels, panel_indices: np.ndarray | None) -> list[Array]:
    """Return `_view_vectors` for each range of consecutive indices."""
    if panel_indices is None:
        return [_view_vectors(panels)]
    ranges = np.split(panel_indices, np.flatnonzero(np.diff(panel_indices) != 1) + 1)
    return [_view_vectors(panels[int(indices[0]) : int(indices[-1]) + 1]) for indices in ranges]
