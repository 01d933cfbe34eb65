"""One compiled pass over a dense array, which standardises each chunk X and multiplies it while it is in cache."""

from typing import Any

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.dense.chunks import Chunks, standardise_entries
from graphsvd.backends.cpu.dense.multiply import SCRATCH_VECTORS, STRIP_DEPTH, multiply_matrices
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

MIN_CHUNK_BYTES = 2**16
MAX_W_TO_CHUNK_RATIO = 2  # Each chunk reads all of W again, so W should be at most this many times its size.


@parallel_kernel
def _accumulate_products(
    task_indices: Any,
    bounds: Any,
    storage: Any,
    is_row_major: bool,
    is_tall: bool,
    terms: Any,
    run_rows: int,
    W: Any,
    U: Any,
    projected_columns: Any,
    chunk_buffers: Any,
    projection_buffers: Any,
    scratch: Any,
    partials: Any,
) -> None:
    thread, short_length, chunk_rows = get_thread_index(task_indices), partials.shape[1], projection_buffers.shape[1]
    is_gram, stores_U, spans_rows = not len(projected_columns), len(U) > 0, is_tall == is_row_major
    for task_index in task_indices:
        partials[task_index] = 0
        for first in range(bounds[task_index], bounds[task_index + 1], chunk_rows):
            row_count = min(chunk_rows, bounds[task_index + 1] - first)
            origin = (first, 0) if spans_rows else (0, first)
            shape = (row_count, short_length) if spans_rows else (short_length, row_count)
            chunk = chunk_buffers[thread, : row_count * short_length].reshape(shape)
            standardise_entries(storage, origin, is_row_major, terms, 0 if is_tall else first, run_rows, chunk)
            X = chunk if spans_rows else chunk.T

            Y = X if is_gram else projection_buffers[thread, :row_count]
            if stores_U:
                Y = U[first : first + row_count] if is_tall else U[:, first : first + row_count].T
            # Step 0 computes Y = X W, and step 1 computes Xᴴ Y. With a loop, the product is only compiled once.
            for step in range(1 if is_gram else 0, 2):
                if step == 1 and not is_gram and Y.shape[1] > len(projected_columns):
                    for row in range(row_count):
                        for j in range(len(projected_columns)):
                            projection_buffers[thread, row, j] = Y[row, projected_columns[j]]
                    Y = projection_buffers[thread, :row_count]
                A, B, out = (X.T, Y, partials[task_index]) if step else (X, W, Y)
                multiply_matrices(A, B, out, scratch[thread], step == 1, step == 1, is_gram)


def sum_products(
    chunks: Chunks, terms: np.ndarray, bounds: np.ndarray, W: np.ndarray, U: np.ndarray, projected_columns: np.ndarray
) -> np.ndarray:
    """Return Xᴴ Y for each range of rows between two `bounds`. The array must be readable in place.

    Y is the projected columns of X W. That product is stored in U. If U has no rows, W has only the projected columns.
    If no column is projected, Y is X, and only the lower triangle of the result is valid.
    """
    dtype, short_length, task_count = chunks.dtype, chunks.short_length, len(bounds) - 1
    thread_count = min(threads.get_thread_count(), task_count)
    chunk_bytes = max(MIN_CHUNK_BYTES, W.nbytes // MAX_W_TO_CHUNK_RATIO)
    chunk_rows = STRIP_DEPTH * ceil_div(chunk_bytes, STRIP_DEPTH * short_length * dtype.itemsize)
    buffers = (
        memory.allocate_aligned((thread_count, chunk_rows * short_length), dtype),
        memory.allocate_aligned((thread_count, chunk_rows, len(projected_columns)), dtype),
        memory.allocate_aligned((thread_count, SCRATCH_VECTORS, memory.CACHE_LINE // dtype.itemsize), dtype),
    )
    partials = np.empty((task_count, short_length, len(projected_columns) or short_length), dtype)
    array = memory.create_readonly_view(chunks.storage), chunks.is_row_major, chunks.is_tall, terms, chunks.run_rows
    U = U if chunks.is_tall or not len(U) else U.T
    threads.run_kernel(_accumulate_products, task_count, bounds, *array, W, U, projected_columns, *buffers, partials)
    return partials
