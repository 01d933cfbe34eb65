"""Build a canonical CSR matrix from chunks of entries in any order.

The entries are partitioned into buckets of consecutive rows. Each bucket is then sorted separately, in cache.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from graphsvd.backends.cpu.graph import duplicates
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.jit import kernel
from graphsvd.formats.entries import EntryChunk, MatrixLayout

ONE_BUCKET_ENTRIES = 2**20  # Sorting fewer entries as one bucket takes less time than loading the scatter kernel.
BUCKET_ENTRIES = 2**16  # The working arrays of a bucket of this size fit the level 2 cache.
MAX_BUCKETS = 2**11  # Scattering into more buckets thrashes the cache.
PEAK_BYTES_PER_ENTRY = 36  # An entry takes 16 bytes in its chunk, 16 in its bucket and 4 as a column index.


class Buckets(NamedTuple):
    """Entries grouped by bucket, in file order within each. A key is the row within the bucket, then the column."""

    offsets: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    times: np.ndarray | None


def require_memory(entry_count: int) -> None:
    memory.require_memory(entry_count * PEAK_BYTES_PER_ENTRY, f"reading {entry_count:,} entries")


def concatenate_chunks(chunks: list[EntryChunk]) -> EntryChunk:
    """Join chunks into one. It has times only if all of them do."""
    times = [chunk.times for chunk in chunks if chunk.times is not None]
    return EntryChunk(
        np.concatenate([chunk.rows for chunk in chunks]),
        np.concatenate([chunk.columns for chunk in chunks]),
        np.concatenate([chunk.values for chunk in chunks]),
        np.concatenate(times) if len(times) == len(chunks) else None,
    )


def assemble_csr(
    chunks: list[EntryChunk], layout: MatrixLayout, keep_last: bool
) -> tuple[csr_array, np.ndarray | None]:
    """Return the matrix and, if the chunks have times, the latest time of each stored entry.

    The layout's index maps are applied to the chunks in place, and the list is then emptied to free their memory.
    """
    shape = layout.rows.size, layout.columns.size
    entry_count = sum(len(chunk.rows) for chunk in chunks)
    if entry_count == 0:
        return csr_array(shape), None
    bucket_count = 1 if entry_count < ONE_BUCKET_ENTRIES else min(MAX_BUCKETS, max(1, entry_count // BUCKET_ENTRIES))
    row_bits = ((shape[0] - 1) // bucket_count).bit_length()
    column_bits = (shape[1] - 1).bit_length()
    offsets, keys, values, times = _partition_into_buckets(chunks, layout, row_bits, column_bits)
    chunks.clear()
    index_dtype = np.int32 if entry_count < 2**31 else np.int64
    indices, indptr = np.empty(entry_count, index_dtype), np.zeros(shape[0] + 1, index_dtype)

    def merge_bucket(bucket: int) -> int:
        start, stop = offsets[bucket : bucket + 2]
        bucket_times = None if times is None else times[start:stop]
        merged_keys = duplicates.merge_keys(keys[start:stop], values[start:stop], bucket_times, keep_last)
        indices[start : start + len(merged_keys)] = merged_keys & (2**column_bits - 1)
        degrees = np.bincount(merged_keys >> column_bits)
        indptr[(bucket << row_bits) + 1 :][: len(degrees)] = degrees
        return len(merged_keys)

    merged_sizes = threads.map_tasks(merge_bucket, len(offsets) - 1)
    np.cumsum(indptr, out=indptr)
    nnz = sum(merged_sizes)
    if nnz < entry_count:
        arrays = [array for array in (indices, values, times) if array is not None]
        threads.map_tasks(lambda index: _compact_buckets(arrays[index], offsets, merged_sizes), len(arrays))
    if layout.is_binary:
        values[:nnz] = 1
    matrix = csr_array((values[:nnz], indices[:nnz], indptr), shape)
    matrix.has_canonical_format = True
    return matrix, None if times is None else times[:nnz]


def _partition_into_buckets(chunks: list[EntryChunk], layout: MatrixLayout, row_bits: int, column_bits: int) -> Buckets:
    bucket_count = ((layout.rows.size - 1) >> row_bits) + 1

    def map_and_count(chunk_index: int) -> np.ndarray:
        chunk = chunks[chunk_index]
        for codes, axis in (chunk.rows, layout.rows), (chunk.columns, layout.columns):
            if axis.index_map is not None:
                codes[:] = axis.index_map.take(codes)
        return np.bincount(chunk.rows >> row_bits, minlength=bucket_count)

    counts = np.array(threads.map_tasks(map_and_count, len(chunks)))
    offsets = np.concatenate([[0], counts.sum(0).cumsum()])
    if bucket_count == 1:
        whole = concatenate_chunks(chunks)
        return Buckets(offsets, whole.rows.astype(np.int64) << column_bits | whole.columns, whole.values, whole.times)
    chunk_cursors = offsets[:-1] + counts.cumsum(0) - counts
    keys, values = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], chunks[0].values.dtype)
    times = np.empty(offsets[-1]) if all(chunk.times is not None for chunk in chunks) else None

    def scatter_chunk(chunk_index: int) -> None:
        chunk = chunks[chunk_index]
        for source, target in (chunk.values, values), (chunk.times, times):
            if target is not None:
                cursors = chunk_cursors[chunk_index].copy()
                _scatter_entries(chunk.rows, chunk.columns, source, row_bits, column_bits, cursors, keys, target)

    threads.map_tasks(scatter_chunk, len(chunks))
    return Buckets(offsets, keys, values, times)


@kernel
def _scatter_entries(
    rows: Any, columns: Any, source: Any, row_bits: int, column_bits: int, cursors: Any, keys: Any, target: Any
) -> None:
    for entry in range(len(rows)):
        bucket = rows[entry] >> row_bits
        cursor = cursors[bucket]
        cursors[bucket] = cursor + 1
        keys[cursor] = (rows[entry] - (bucket << row_bits)) << column_bits | columns[entry]
        target[cursor] = source[entry]


def _compact_buckets(array: np.ndarray, offsets: np.ndarray, sizes: list[int]) -> None:
    """Move the first `sizes[i]` elements of each bucket i to the front of `array`."""
    end = 0
    for start, size in zip(offsets, sizes, strict=False):
        array[end : end + size] = array[start : start + size]
        end += size
