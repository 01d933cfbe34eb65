"""The CPU's `DenseMatrix`. Nothing of the array's size is copied, and each sum has one order at any thread count."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.dense.chunk_products import sum_products
from graphsvd.backends.cpu.dense.chunks import Chunks
from graphsvd.backends.cpu.dense.hermitian_update import add_gram
from graphsvd.backends.cpu.graph import entries
from graphsvd.backends.cpu.runtime import threads
from graphsvd.interface.backend import Backend
from graphsvd.interface.dense_matrix import DenseMatrix
from graphsvd.interface.indexing import NO_INDICES
from graphsvd.interface.operator import ColumnMoments
from graphsvd.summation import multiply_in_segments

# Our own product is faster than BLAS while a chunk fits in cache. Apple's BLAS uses a matrix unit that ours cannot.
MAX_KERNEL_COLUMNS = 128 if sys.platform == "darwin" else 1024
MIN_KERNEL_ENTRIES = 2**18  # A smaller array stays on one thread, and does not repay the compilation.
CHUNK_BYTES = 2**19  # For BLAS, a chunk stays in the second-level cache between being centred and being multiplied.
MIN_CHUNK_ROWS = 1024  # Fewer rows do not repay the passes over the small matrices.
MAX_TASK_CHUNKS = 8  # This many chunks are summed in the array's precision before they join a double-precision total.
TARGET_TASK_COUNT = 16  # For an array with few chunks.
MIN_TASK_ROWS_PER_COLUMN = 8  # A task with fewer rows does not repay a Gram matrix of its own.
BATCH_BYTES = 2**26  # The memory for the tasks' partial sums that wait to be added in order.


@np.errstate(over="ignore", invalid="ignore")
def compute_column_statistics(chunks: Chunks) -> tuple[ColumnMoments, np.ndarray, float]:
    """Return the columns' moments, the rounding errors of their means, and the scale factor of both.

    Raises InputError for NaN and infinity.
    """
    (means, deviations, remainders), scale_factor = chunks.compute_moments(), 1.0
    magnitude = math.sqrt(float((np.abs(means) ** 2 + deviations / len(chunks.A)).max()))
    if not (math.isfinite(magnitude) and magnitude > 0 and dtypes.choose_scale_factor(magnitude, np.dtype(float)) == 1):
        scale_factor = dtypes.choose_scale_factor(entries.find_max_magnitude(chunks.A), np.dtype(float))
        means, deviations, remainders = chunks.compute_moments(1 / scale_factor)
    return ColumnMoments(means, deviations), remainders, scale_factor


class ChunkedDenseMatrix(DenseMatrix):
    @profiling.time_build
    def __init__(self, backend: Backend, A: np.ndarray, center: bool, scale: bool) -> None:
        self.backend, self.chunks = backend, Chunks(A)
        super().__init__(A.shape, self.chunks.dtype, *compute_column_statistics(self.chunks), center, scale)
        self.repeated_terms = self.chunks.repeat_for_run(self.terms)
        self.chunk_rows = max(MIN_CHUNK_ROWS, CHUNK_BYTES // (self.short_length * self.dtype.itemsize))

    @profiling.time_gather
    def compute_gram_matrix(self) -> np.ndarray:
        def sum_with_blas(span: slice) -> np.ndarray:
            G = np.zeros((self.short_length, self.short_length), self.dtype)
            for _, chunk in self._iterate_chunks(span):
                add_gram(chunk, G)
            return G

        empty = np.empty((0, 0), self.dtype)
        G = self._sum_over_rows(sum_with_blas, empty, empty, NO_INDICES)
        np.copyto(G, 0, where=~np.tri(self.short_length, dtype=bool))
        return G

    @profiling.time_verification
    def compute_left_vectors(self, W: np.ndarray, projected_count: int, store: bool) -> tuple[np.ndarray, np.ndarray]:
        U = np.empty((self.long_length if store else 0, W.shape[1]), self.dtype, order="C" if self.is_tall else "F")
        W = W[:, : None if store else projected_count].astype(self.dtype, order="C")

        def sum_with_blas(span: slice) -> np.ndarray:
            adjoint = np.zeros((projected_count, self.short_length), self.dtype)
            for rows, chunk in self._iterate_chunks(span):
                left_vectors = np.matmul(chunk, W, out=U[rows] if store else None)
                adjoint += multiply_in_segments(left_vectors[:, :projected_count].conj().T, chunk)
            return adjoint.conj().T

        return U, self._sum_over_rows(sum_with_blas, W, U, np.arange(projected_count))

    def read_rows(self, row_count: int) -> np.ndarray:
        rows = slice(row_count)
        A = self.chunks.A[rows] if self.is_tall else self.chunks.A[:, rows]
        A = A.astype(dtypes.get_double_dtype(self.dtype), copy=False)
        if not self.is_unchanged:
            means, remainders, gains = self.terms if self.is_tall else self.terms[:, rows]
            A = (A - means - remainders) * gains.real
        return A if self.is_tall else A.T

    def _iterate_chunks(self, span: slice) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the rows of `span` one chunk at a time. A chunk is valid until the next one is requested."""
        needs_copy = not (self.chunks.is_read_in_place and self.is_unchanged)
        buffer = np.empty(needs_copy * min(self.chunk_rows, span.stop - span.start) * self.short_length, self.dtype)
        for first_row in range(span.start, span.stop, self.chunk_rows):
            rows = slice(first_row, min(first_row + self.chunk_rows, span.stop))
            if needs_copy:
                yield rows, self.chunks.standardise_chunk(rows, self.repeated_terms, buffer)
            else:
                yield rows, self.chunks.get_chunk(rows)

    def _partition_rows(self, uses_kernel: bool) -> np.ndarray:
        """Return the boundaries of the row ranges that are each summed by one task."""
        task_count = ceil_div(self.long_length, MAX_TASK_CHUNKS * self.chunk_rows)
        if uses_kernel:
            max_count = self.long_length // max(2 * MIN_CHUNK_ROWS, MIN_TASK_ROWS_PER_COLUMN * self.short_length)
            task_count = max(task_count, min(TARGET_TASK_COUNT, max_count), 2 * threads.TASKS_PER_THREAD)
        if self.long_length > 2 * MIN_CHUNK_ROWS:
            task_count += task_count % 2  # A few tasks should still divide evenly between two cores.
        return self.long_length * np.arange(task_count + 1) // task_count

    def _sum_over_rows(
        self, sum_with_blas: Callable[[slice], np.ndarray], W: np.ndarray, U: np.ndarray, projected: np.ndarray
    ) -> np.ndarray:
        """Sum `sum_with_blas` over all row ranges, or the equivalent `sum_products` with the other arguments."""
        is_narrow, is_large = self.short_length <= MAX_KERNEL_COLUMNS, self.chunks.A.size >= MIN_KERNEL_ENTRIES
        uses_kernel = self.chunks.is_read_in_place and is_narrow and is_large
        boundaries = self._partition_rows(uses_kernel)

        def compute_partial_sums(batch: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
            if uses_kernel:
                return sum_products(self.chunks, self.repeated_terms, batch, W, U, projected)
            return threads.map_tasks(
                lambda index: sum_with_blas(slice(*batch[index : index + 2].tolist())),
                len(batch) - 1,
                releases_gil=True,
            )

        total = np.empty((self.short_length, len(projected) or self.short_length), dtypes.get_double_dtype(self.dtype))
        min_batch_size = threads.get_thread_count() * (threads.TASKS_PER_THREAD if uses_kernel else 1)
        batch_size = min_batch_size * max(1, BATCH_BYTES // (total.nbytes * min_batch_size))
        for first in range(0, len(boundaries) - 1, batch_size):
            _add_in_order(total, compute_partial_sums(boundaries[first : first + batch_size + 1]), is_first=first == 0)
        return total


def _add_in_order(total: np.ndarray, partial_sums: Sequence[np.ndarray] | np.ndarray, is_first: bool) -> None:
    def add_rows(rows: slice) -> None:
        if is_first:  # With `np.zeros`, each page would fault once when read and again when written.
            total[rows] = 0
        for partial_sum in partial_sums:
            total[rows] += partial_sum[rows]

    threads.map_ranges(add_rows, len(total), total[:1].nbytes, releases_gil=True)
