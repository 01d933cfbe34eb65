"""Implicit centring and scaling. (A − 1 · μ) · D is never formed: a sync and the apply phase account for μ and D."""

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.engine import sync
from graphsvd.backends.cpu.engine.apply import Apply
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.operators.base import EngineOperator
from graphsvd.interface.indexing import COLUMNS, ROWS


class StandardisedOperator(EngineOperator):
    def __init__(
        self,
        matrix: EngineOperator,
        means: np.ndarray | None,
        gains: np.ndarray | None,
        scale_factor: float,
        squared_norm: float,
    ) -> None:
        self.matrix, self.scale_factor, self.squared_norm = matrix, scale_factor, squared_norm
        self.shape, self.index_maps, self.dtype, self.nnz = matrix.shape, matrix.index_maps, matrix.dtype, matrix.nnz
        columns = matrix.index_maps[COLUMNS].get_user_indices(slice(matrix.shape[COLUMNS]))
        self.gains = None if gains is None else gains[columns].astype(dtypes.get_real_dtype(self.dtype))
        self.means = None if means is None else means[columns].astype(self.dtype)
        self.conjugate_means = None if self.means is None else self.means.conj()
        self.ones = None if means is None else np.ones(matrix.shape[ROWS], self.dtype)

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        self.matrix.run_superstep(*map(self._convert_gather, gathers))

    def compute_squared_norm(self) -> float:
        return self.squared_norm

    def _convert_gather(self, gather: Gather) -> Gather:
        """Return the gather on A that has the effect of this gather on the standardised matrix."""
        source = gather.source
        if gather.axis == ROWS:  # A (D X) − 1 (μ D X)
            scaled = source if self.gains is None else np.empty_like(source)
            weighted_sum = sync.compute_weighted_sum(source, self.means, self.gains, scaled)
            return gather._replace(source=scaled, apply=Apply(None, self.ones, weighted_sum))
        # D (Aᴴ Y − μᴴ (1ᵀ Y))
        column_sums = None if self.ones is None else sync.compute_weighted_sum(source, self.ones, None, source)
        return gather._replace(apply=Apply(self.gains, self.conjugate_means, column_sums))
