"""The base classes of operators that run supersteps."""

from abc import abstractmethod

import numpy as np

from graphsvd.backends.cpu.backend import CPU_BACKEND
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.interface.operator import MatrixOperator, Operator


class EngineOperator(Operator):
    backend = CPU_BACKEND

    @abstractmethod
    def run_superstep(self, *gathers: Gather) -> None:
        """Run the gathers of one axis, or those of both axes together."""

    def multiply_panel(self, axis: int, source: np.ndarray, target: np.ndarray) -> None:
        self.run_superstep(Gather(axis, source, target))

    def multiply_vector(self, axis: int, x: np.ndarray) -> np.ndarray:
        """Return A x for ROWS, or Aᴴ x for COLUMNS."""
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            return self.multiply_vector(axis, x.real) + 1j * self.multiply_vector(axis, x.imag)
        out = np.empty((self.shape[axis], 1), self.dtype)
        self.multiply_panel(axis, np.ascontiguousarray(x[:, None], self.dtype), out)
        return out[:, 0]


class EngineMatrix(EngineOperator, MatrixOperator):
    def standardise(
        self, means: np.ndarray | None, gains: np.ndarray | None, scale_factor: float, squared_norm: float
    ) -> EngineOperator:
        from graphsvd.backends.cpu.operators.standardised import StandardisedOperator  # It subclasses EngineOperator.

        return StandardisedOperator(self, means, gains, scale_factor, squared_norm)

    def to_dense(self) -> np.ndarray:
        """Return the operator's entries, from one product for each index of the short side."""
        axis = ROWS if self.shape[ROWS] >= self.shape[COLUMNS] else COLUMNS
        backend, size = self.backend, self.shape[1 - axis]
        block_width = backend.get_block_width(self.dtype)
        identity = backend.pack_columns(np.eye(size), size, block_width, self.dtype, self.index_maps[1 - axis])
        tall = backend.unpack_columns(self.multiply_block(axis, identity), size, self.index_maps[axis])
        return tall if axis == ROWS else tall.conj().T
