"""`Backend`: the storage and the algebra of tall matrices on one kind of hardware."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from graphsvd import lapack
from graphsvd.arithmetic import ceil_div
from graphsvd.interface import recurrence
from graphsvd.interface.costs import CostModel
from graphsvd.interface.indexing import NO_INDICES, Array, IndexMap, Panels
from graphsvd.interface.recurrence import OverlapBounds, OverlapState, OverlapStep, RecurrenceResult, RecurrenceStep

if TYPE_CHECKING:
    from graphsvd.interface.dense_matrix import DenseMatrix
    from graphsvd.interface.operator import MatrixOperator


class Backend(ABC):
    """A back end implements the abstract methods. It may override the others with faster equivalents."""

    cost_model: CostModel

    # Matrices

    @abstractmethod
    def create_operator(self, matrix: Any) -> "MatrixOperator":
        """Return an operator for a dense or canonical sparse matrix of this back end."""

    @abstractmethod
    def create_dense_matrix(self, array: Array, center: bool, scale: bool) -> "DenseMatrix":
        """Return a dense array with its columns centred and scaled, for the Gram and direct solvers."""

    def create_lu_solver(self, factors: Any) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that solves for a block of host columns, given SciPy's `splu` of a Hermitian matrix."""
        return factors.solve

    # Storage

    @abstractmethod
    def get_block_width(self, dtype: np.dtype, k: int | None = None) -> int:
        """Return the number of vectors to multiply at once in a solve for k values. None asks for the full width."""

    @abstractmethod
    def get_memory_limit(self) -> int:
        """Return the bytes of memory that this back end may use."""

    @abstractmethod
    def require_memory(self, byte_count: int, purpose: str) -> None:
        """Raise InputError, naming the `purpose`, if `byte_count` exceeds the memory limit."""

    @abstractmethod
    def allocate_panels(self, row_count: int, column_count: int, block_width: int, dtype: np.dtype) -> Panels:
        """Return uninitialised panels."""

    @abstractmethod
    def fill_random(self, panels: Panels, column_indices: np.ndarray, rng: np.random.Generator, /) -> None:
        """Fill these columns with real and imaginary parts that are uniform on (−1, 1)."""

    @abstractmethod
    def pack_columns(self, columns: Array, row_count: int, width: int, dtype: np.dtype, index_map: IndexMap) -> Panels:
        """Copy vectors in the user's row order into new panels of `row_count` rows."""

    @abstractmethod
    def unpack_columns(self, panels: Panels, column_count: int, index_map: IndexMap, /) -> Array:
        """Return the first columns as a matrix in the user's row order. This may destroy the panels."""

    def copy_to_host(self, array: Array) -> np.ndarray:
        """Return an array of this back end as a NumPy array. It is the same object if it is one already."""
        return array

    def copy_from_host(self, array: np.ndarray) -> Array:
        """The inverse of `copy_to_host`."""
        return array

    def can_unpack_in_place(self, column_count: int, allocated_count: int) -> bool:
        """Whether `unpack_columns` reuses the memory of panels that were allocated for `allocated_count` columns."""
        return False

    def assign_panels(self, target: Panels, source: Panels) -> None:
        target[:] = source

    def copy_panels(self, panels: Panels) -> Panels:
        panel_count, row_count, block_width = panels.shape
        copy = self.allocate_panels(row_count, panel_count * block_width, block_width, panels.dtype)
        self.assign_panels(copy, panels)
        return copy

    def truncate_panels(self, holder: list[Panels]) -> Panels:
        """Take the leading panels of an allocation out of `holder`, which has the only reference, and free the rest."""
        return self.copy_panels(holder.pop())

    def create_random_panels(
        self, row_count: int, column_count: int, block_width: int, dtype: np.dtype, rng: np.random.Generator
    ) -> Panels:
        panels = self.allocate_panels(row_count, column_count, block_width, dtype)
        panels[-1, :, column_count % block_width or block_width :] = 0
        self.fill_random(panels, np.arange(column_count), rng)
        return panels

    # Algebra on tall matrices

    @abstractmethod
    def compute_inner_products(self, Q: Panels, W: Panels, panel_indices: np.ndarray | None = None) -> np.ndarray:
        """Return Q[panel_indices]ᴴ W. None selects all panels."""

    @abstractmethod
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
        """Write Q[panel_indices] · C to `out`, or add it if `accumulate`. Return Q[inner_product_indices]ᴴ · out.

        `out` may be a part of Q. C is padded with zeros to whole panels.
        """

    @abstractmethod
    def add_scaled_panels(self, out: Panels, a: float, X: Panels, b: float, Y: Panels, c: float, Z: Panels) -> None:
        """Set out = a X + b Y + c Z, for single panels and real factors. `out` may be one of the terms."""

    @abstractmethod
    def compute_residual_norms(self, Y: Panels, U: Panels, values: np.ndarray) -> np.ndarray:
        """Return ‖Y[:, i] − values[i] · U[:, i]‖ for each value, for single panels. This may overwrite Y."""

    @abstractmethod
    def normalise_phases(self, V: Array, *partners: Array) -> None:
        """Scale each column of V in place so that its largest entry is real and positive, and `partners` likewise."""

    def compute_gram_matrix(self, W: Panels) -> np.ndarray:
        """Return Wᴴ W."""
        return self.compute_inner_products(W, W)

    def multiply_panels(self, Q: Panels, C: np.ndarray) -> Panels:
        """Return Q C in new panels."""
        out = self.allocate_panels(Q.shape[1], C.shape[1], Q.shape[2], Q.dtype)
        self.combine_panels(Q, C, out)
        return out

    def rotate_panels(self, Q: Panels, C: np.ndarray) -> Panels:
        """Return Q C, which overwrites the first panels of Q."""
        out = Q[: ceil_div(C.shape[1], Q.shape[2])]
        self.combine_panels(Q, C, out)
        return out

    def project_out(self, Q: Panels, W: Panels) -> None:
        """Set W = W − Q Qᴴ W."""
        self.combine_panels(Q, -self.compute_inner_products(Q, W), W, accumulate=True)

    # The Lanczos step

    def apply_recurrence(self, basis: Panels, H: np.ndarray, step: RecurrenceStep) -> RecurrenceResult:
        return recurrence.apply_recurrence(self, basis, H, step)

    def propagate_overlaps(self, state: OverlapState, step: OverlapStep) -> OverlapBounds:
        return recurrence.propagate_overlaps(state, step)

    # Small matrices on the host

    def compute_eigenpairs(self, G: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the k largest eigenvalues, descending, and their vectors, from the lower triangle of a Hermitian G."""
        return lapack.compute_eigenpairs(G, k)

    def map_tasks[Value](self, function: Callable[[int], Value], task_count: int) -> list[Value]:
        """Return `function(index)` for each task index. The calls are independent, so they may run in parallel."""
        return [function(task_index) for task_index in range(task_count)]

    def activate(self) -> AbstractContextManager[None]:
        """Return the context in which all of this back end's work must run."""
        return nullcontext()

    def allow_blas_threads(self, multiply_add_count: int) -> AbstractContextManager[None]:
        """Return a context in which a LAPACK factorization of this size may use several threads."""
        return nullcontext()
