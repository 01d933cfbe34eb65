"""A NumPy array as an operator."""

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.dense.chunks import Chunks
from graphsvd.backends.cpu.engine.dense import gather_dense
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.graph import entries
from graphsvd.backends.cpu.operators.base import EngineMatrix
from graphsvd.interface.indexing import ROWS, IndexMap
from graphsvd.interface.operator import ColumnMoments


class DenseOperator(EngineMatrix):
    def __init__(self, A: np.ndarray) -> None:
        A = entries.convert_values(A, dtypes.get_working_dtype(A.dtype))
        self.is_row_major = A.flags.c_contiguous or not A.flags.f_contiguous
        # `storage` is C-contiguous: A itself, or the transpose of a column-major A.
        self.storage, self.scale_factor = entries.normalise_values(
            np.ascontiguousarray(A if self.is_row_major else A.T)
        )
        self.A = self.storage if self.is_row_major else self.storage.T
        self.shape, self.dtype, self.nnz = A.shape, A.dtype, A.size
        self.index_maps = IndexMap(A.shape[0]), IndexMap(A.shape[1])

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        for axis, source, target, apply in gathers:
            is_transposed, is_conjugated = (axis == ROWS) != self.is_row_major, axis != ROWS
            gather_dense(self.storage, is_transposed, is_conjugated, source, target)
            apply.update_sums(target)

    def compute_squared_norm(self) -> float:
        return entries.compute_squared_norm(self.storage)

    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        return ColumnMoments(*Chunks(self.A).compute_moments()[:2])

    def subtract_column_shifts(self, shifts: np.ndarray) -> "DenseOperator":
        return DenseOperator((self.A * self.scale_factor - shifts).astype(self.dtype))
