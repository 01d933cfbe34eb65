"""A SciPy LinearOperator as an operator."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.graph import entries
from graphsvd.backends.cpu.operators.base import EngineMatrix
from graphsvd.backends.cpu.operators.dense import DenseOperator
from graphsvd.errors import InputError
from graphsvd.interface.indexing import COLUMNS, ROWS, IndexMap, Shape
from graphsvd.interface.operator import ColumnMoments

BATCH_COLUMNS = 16  # Where every entry is needed, this many columns are read at a time.


def estimate_function_nnz(shape: Shape) -> int:
    """The cost of a LinearOperator's product is unknown, so that of a typical sparse matrix is assumed."""
    return 100 * sum(shape)


class FunctionOperator(EngineMatrix):
    def __init__(self, A: Any, multiply_adjoint: Callable[[np.ndarray], Any]) -> None:
        self.products = {ROWS: A.matmat, COLUMNS: multiply_adjoint}
        self.A, self.shape, self.dtype, self.scale_factor = A, A.shape, dtypes.get_working_dtype(A.dtype), 1.0
        self.index_maps = IndexMap(A.shape[0]), IndexMap(A.shape[1])
        self.nnz = estimate_function_nnz(A.shape)
        x, _ = self._create_probe_vectors()
        self.scale_factor = dtypes.choose_scale_factor(entries.find_max_magnitude(self._multiply(ROWS, x)), self.dtype)

    def has_consistent_adjoint(self) -> bool:
        """Whether yᴴ (A x) = (Aᴴ y)ᴴ x for random x and y."""
        x, y = self._create_probe_vectors()
        product, adjoint_product = self._multiply(ROWS, x), self._multiply(COLUMNS, y)
        norm = np.linalg.norm(product) + np.linalg.norm(adjoint_product)
        difference = abs(np.vdot(y, product) - np.vdot(adjoint_product, x))
        return bool(difference <= 100 * math.sqrt(dtypes.get_epsilon(self.dtype)) * norm)

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        for axis, source, target, apply in gathers:
            target[:] = self._multiply(axis, source)
            apply.update_sums(target)

    def compute_squared_norm(self) -> float:
        return math.nan

    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        row_count, column_count = self.shape
        if not with_deviations:
            sums = self._multiply(COLUMNS, np.ones((row_count, 1), self.dtype))[:, 0].conj()
            means = sums.astype(dtypes.get_double_dtype(self.dtype)) / row_count
            return ColumnMoments(means, np.full(column_count, np.nan))
        batches = []
        for first in range(0, column_count, BATCH_COLUMNS):
            unit_vectors = np.eye(column_count, min(BATCH_COLUMNS, column_count - first), -first, self.dtype)
            batch = DenseOperator(self._multiply(ROWS, unit_vectors))
            means, deviations = batch.compute_column_moments()
            batches.append((means * batch.scale_factor, deviations * batch.scale_factor**2))
        return ColumnMoments(*map(np.concatenate, zip(*batches, strict=True)))

    def subtract_column_shifts(self, shifts: np.ndarray) -> Self:
        """The entries are not accessible, so all centring stays implicit."""
        return self

    def _create_probe_vectors(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [rng.uniform(-1, 1, (length, 1)).astype(self.dtype) for length in self.shape[::-1]]

    def _multiply(self, axis: int, source: np.ndarray) -> np.ndarray:
        try:
            product = np.asarray(self.products[axis](source.copy()))  # The user's function may overwrite its argument.
        except (NotImplementedError, TypeError) as error:
            raise InputError(f"the LinearOperator needs a working matvec and rmatvec: {error}") from error
        if product.dtype.kind == "c" and self.dtype.kind != "c":
            raise InputError(f"the LinearOperator returns complex numbers, but its dtype is {self.A.dtype}")
        if not np.isfinite(product).all():
            raise InputError("the LinearOperator returns NaN or infinity")
        return product * (1 / self.scale_factor)
