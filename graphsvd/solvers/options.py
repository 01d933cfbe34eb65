"""The options of a solve, and the protocols through which it reads its matrix and saves its state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Array, Shape
from graphsvd.interface.operator import MatrixOperator, Operator

if TYPE_CHECKING:
    from graphsvd.solvers.lanczos.driver import DriverState
    from graphsvd.solvers.tall import TallOperator

# It receives the product count, the number of converged pairs, k, and the largest relative residual.
type ProgressCallback = Callable[[int, int, int, float], None]
# It returns the peak bytes of a solve's vectors, given the lengths of the operator's blocks.
type VectorMemoryModel = Callable[[Shape], int]


class MatrixSource(Protocol):
    """A matrix in the form in which the user has it. A solver asks for the form that its method needs."""

    @property
    def backend(self) -> Backend: ...

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def nnz(self) -> int: ...

    @property
    def is_array(self) -> bool: ...

    def to_array(self) -> Array: ...

    def create_operator(self, vector_count: int | None = None, center: bool = False) -> MatrixOperator: ...

    def create_hermitian_operator(self, vector_count: int) -> Operator: ...

    def require_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape, purpose: str) -> None: ...


class CheckpointStore(Protocol):
    @property
    def block_width(self) -> int | None:
        """The block width of the saved solve, which a resumed solve must use. None if nothing is saved."""

    def load_state(self, A: "TallOperator") -> "DriverState | None":
        """Return the saved state, if there is one. Raise InputError if it belongs to another matrix."""

    def offer_state(self, state: "DriverState") -> None:
        """Save the state, unless the last save was too recent."""

    def remove(self) -> None:
        """Delete the saved state of a solve that has converged."""


def ignore_progress(*_: float) -> None:
    """The default `ProgressCallback`."""


@dataclass(frozen=True)
class SolverOptions:
    tol: float | None  # None selects the default for the matrix's precision.
    max_products: int
    rng: np.random.Generator
    report_progress: ProgressCallback = ignore_progress
    checkpoint: CheckpointStore | None = None
