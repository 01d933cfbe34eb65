"""The `Backend` of the graph engine. It binds the interface to the kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from graphsvd import lapack
from graphsvd.backends.cpu.blocks import lanczos_step, linear_combination, overlaps, panels, phases
from graphsvd.backends.cpu.blocks.sweep import NO_COEFFICIENTS, sweep_panels
from graphsvd.backends.cpu.runtime import blas, copying, memory, threads
from graphsvd.interface.backend import Backend
from graphsvd.interface.costs import CostModel
from graphsvd.interface.indexing import NO_INDICES, IndexMap
from graphsvd.interface.recurrence import OverlapBounds, OverlapState, OverlapStep, RecurrenceResult, RecurrenceStep

if TYPE_CHECKING:
    from graphsvd.interface.dense_matrix import DenseMatrix
    from graphsvd.interface.operator import MatrixOperator

# Up to this many cache lines of real values, a block is half a line wide, since its extra vectors would save few steps.
# A block of two lines is never used, because an edge then takes more than twice as long.
MAX_NARROW_LINES = 2
MIN_PARALLEL_EIGENPROBLEM = 128  # For fewer rows, the gain over LAPACK does not repay the compilation.
MIN_THREADED_LAPACK_WORK = 2**29  # Fewer multiply-adds do not repay the time that BLAS's threads spin afterwards.
FIRST_PANEL = np.arange(1)


class CpuBackend(Backend):
    """Panels are C-contiguous and aligned, so that one row of a block is one cache line."""

    cost_model = CostModel(min_parallel_eigenproblem=MIN_PARALLEL_EIGENPROBLEM)

    def create_operator(self, matrix: Any) -> "MatrixOperator":
        # Operators refer to this back end, so they are imported late.
        from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
        from graphsvd.backends.cpu.operators.dense import DenseOperator
        from graphsvd.backends.cpu.operators.graph import GraphOperator

        if isinstance(matrix, np.ndarray):
            return DenseOperator(matrix)
        return GraphOperator(BipartiteGraph.from_matrix(matrix))

    def create_dense_matrix(self, array: np.ndarray, center: bool, scale: bool) -> "DenseMatrix":
        from graphsvd.backends.cpu.dense.matrix import ChunkedDenseMatrix

        return ChunkedDenseMatrix(self, array, center, scale)

    def create_lu_solver(self, factors: Any) -> Callable[[np.ndarray], np.ndarray]:
        from graphsvd.backends.cpu.triangular import create_lu_solver

        return create_lu_solver(factors)

    def get_block_width(self, dtype: np.dtype, k: int | None = None) -> int:
        line_width = panels.get_line_width(dtype)
        is_narrow = k is not None and k <= MAX_NARROW_LINES * line_width and dtype.kind != "c"
        return line_width // 2 if is_narrow else line_width

    def get_memory_limit(self) -> int:
        return memory.get_memory_limit()

    def require_memory(self, byte_count: int, purpose: str) -> None:
        memory.require_memory(byte_count, purpose)

    def allocate_panels(self, row_count: int, column_count: int, block_width: int, dtype: np.dtype) -> np.ndarray:
        return panels.allocate_panels(row_count, column_count, block_width, dtype)

    def fill_random(self, target: np.ndarray, column_indices: np.ndarray, rng: np.random.Generator) -> None:
        panels.fill_random(target, column_indices, rng)

    def pack_columns(
        self, columns: np.ndarray, row_count: int, width: int, dtype: np.dtype, index_map: IndexMap
    ) -> np.ndarray:
        return panels.pack_columns(columns, row_count, width, dtype, index_map)

    def unpack_columns(self, source: np.ndarray, column_count: int, index_map: IndexMap) -> np.ndarray:
        return panels.unpack_columns(source, column_count, index_map)

    def can_unpack_in_place(self, column_count: int, allocated_count: int) -> bool:
        return column_count >= panels.MIN_USED * allocated_count

    def assign_panels(self, target: np.ndarray, source: np.ndarray) -> None:
        copying.copy_array(source, target)

    def truncate_panels(self, holder: list[np.ndarray]) -> np.ndarray:
        return memory.truncate_buffer(holder, len(holder[0]))

    def compute_inner_products(
        self, Q: np.ndarray, W: np.ndarray, panel_indices: np.ndarray | None = None
    ) -> np.ndarray:
        return sweep_panels(Q, W, NO_INDICES, NO_COEFFICIENTS, False, _select_panels(Q, panel_indices))

    def compute_gram_matrix(self, W: np.ndarray) -> np.ndarray:
        """Only the blocks of the lower triangle are computed."""
        lower = sweep_panels(W, W, NO_INDICES, NO_COEFFICIENTS, False, np.arange(len(W)), W, True)
        return lower if len(W) == 1 else np.tril(lower) + np.tril(lower, -1).conj().T

    def combine_panels(
        self,
        Q: np.ndarray,
        C: np.ndarray,
        out: np.ndarray,
        panel_indices: np.ndarray | None = None,
        *,
        accumulate: bool = False,
        inner_product_indices: np.ndarray = NO_INDICES,
    ) -> np.ndarray:
        """One pass over the panels does both, and skips the blocks of C that are zero."""
        return sweep_panels(Q, out, _select_panels(Q, panel_indices), C, accumulate, inner_product_indices)

    def add_scaled_panels(
        self, out: np.ndarray, a: float, X: np.ndarray, b: float, Y: np.ndarray, c: float, Z: np.ndarray
    ) -> None:
        linear_combination.add_scaled_panels(out, a, X, b, Y, c, Z)

    def compute_residual_norms(self, Y: np.ndarray, U: np.ndarray, values: np.ndarray) -> np.ndarray:
        gram_matrix = sweep_panels(U, Y, FIRST_PANEL, np.diag(-values), True, FIRST_PANEL, Y)
        return np.sqrt(gram_matrix.diagonal().real[: len(values)])

    def normalise_phases(self, V: np.ndarray, *partners: np.ndarray) -> None:
        phases.normalise_phases(V, *partners)

    def apply_recurrence(self, basis: np.ndarray, H: np.ndarray, step: RecurrenceStep) -> RecurrenceResult:
        return lanczos_step.apply_recurrence(basis, H, step)

    def propagate_overlaps(self, state: OverlapState, step: OverlapStep) -> OverlapBounds:
        return overlaps.propagate_overlaps(state, step)

    def compute_eigenpairs(self, G: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """LAPACK's own threads would make the result depend on their number, so large problems use ours."""
        if len(G) < MIN_PARALLEL_EIGENPROBLEM or G.dtype.kind == "c":
            return lapack.compute_eigenpairs(G, k)
        from graphsvd.backends.cpu.symmetric.eigenpairs import compute_eigenpairs

        return compute_eigenpairs(G, k)

    def map_tasks[Value](self, function: Callable[[int], Value], task_count: int) -> list[Value]:
        return threads.map_tasks(function, task_count, releases_gil=True)

    def allow_blas_threads(self, multiply_add_count: int) -> AbstractContextManager[None]:
        uses_all_cores = threads.get_thread_count() >= threads.get_usable_core_count() > 1
        return blas.limit_to_one_thread(not (uses_all_cores and multiply_add_count >= MIN_THREADED_LAPACK_WORK))


def _select_panels(Q: np.ndarray, panel_indices: np.ndarray | None) -> np.ndarray:
    return np.arange(len(Q)) if panel_indices is None else panel_indices


CPU_BACKEND = CpuBackend()
