"""Allocate panels, fill them with random numbers, and convert between panels and ordinary matrices."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphsvd import dtypes, profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import copying, memory, threads
from graphsvd.backends.cpu.runtime.scheduler import call_function
from graphsvd.backends.cpu.runtime.simd import load_scalar, prefetch, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel
from graphsvd.interface.indexing import IndexMap

TASK_ROWS = 256  # This many rows of a panel stay in the L1 cache while each lane is copied.
THREAD_ITEMS = 2**13  # Fewer items do not repay another thread.
MIN_USED = 0.75  # A result reuses the panels' buffer, and keeps all of it alive, only if it fills this fraction.
RANDOM_STREAM_BYTES = 2**19  # Saved checkpoints contain a hash that depends on the division into random streams.
NO_INDICES = np.empty(0, np.int64)


def get_line_width(dtype: DTypeLike) -> int:
    """Return the block width that fills a cache line. An edge then costs one load and one vector multiply-add."""
    return memory.CACHE_LINE // np.dtype(dtype).itemsize


def allocate_panels(row_count: int, column_count: int, width: int, dtype: DTypeLike) -> np.ndarray:
    return memory.allocate_aligned((ceil_div(column_count, width), row_count, width), dtype)


@parallel_kernel
def _pack_rows(task_indices: Any, matrix: Any, permutation: Any, panels: Any) -> None:
    panel_count, row_count, width = panels.shape
    for task_index in task_indices:
        for panel in range(panel_count):
            for row in range(task_index * TASK_ROWS, min((task_index + 1) * TASK_ROWS, row_count)):
                matrix_row = np.uint64(load_scalar(permutation, row) if len(permutation) else row)
                for lane in range(width):
                    column = panel * width + lane
                    value = matrix[matrix_row, np.uint64(column)] if column < matrix.shape[1] else 0
                    store_scalar(panels, (panel * row_count + row) * width + lane, value)


@profiling.time_dense
def pack_columns(
    matrix: np.ndarray, row_count: int, width: int, dtype: DTypeLike, index_map: IndexMap | None = None
) -> np.ndarray:
    """Return new panels of `row_count` rows that hold the matrix's columns."""
    length, permutation = index_map or IndexMap(row_count)
    assert len(matrix) >= (row_count if permutation is None else length)
    matrix = np.require(matrix, dtype, "A").view(np.ndarray)
    matrix.flags.writeable = False
    permutation = memory.create_readonly_view(NO_INDICES if permutation is None else permutation)
    panels = allocate_panels(row_count, matrix.shape[1], width, dtype)
    task_count, thread_limit = ceil_div(row_count, TASK_ROWS), panels.size // THREAD_ITEMS
    threads.run_kernel(_pack_rows, task_count, matrix, permutation, panels, thread_limit=thread_limit)
    return panels


@parallel_kernel
def _transpose_rows(task_indices: Any, panels: Any, block_rows: Any, vectors: Any) -> None:
    """Set `vectors[:, i]` to row `block_rows[i]` of the panels, or to zero if that is -1. Empty means the identity."""
    (_, row_count, width), (vector_count, length) = panels.shape, vectors.shape
    for task_index in task_indices:
        panel, group = divmod(task_index, (length + TASK_ROWS - 1) // TASK_ROWS)
        first, end = group * TASK_ROWS, min((group + 1) * TASK_ROWS, length)
        for i in range(end, min(end + TASK_ROWS, len(block_rows))):
            prefetch(panels, (panel * row_count + max(load_scalar(block_rows, i), 0)) * width)
        for lane in range(min(width, vector_count - panel * width)):
            for i in range(first, end):
                row = load_scalar(block_rows, i) if len(block_rows) else i
                value = load_scalar(panels, (panel * row_count + max(row, 0)) * width + lane)
                store_scalar(vectors, (panel * width + lane) * length + i, value if row >= 0 else 0)


def _transpose_panels(panels: np.ndarray, block_rows: np.ndarray, vectors: np.ndarray) -> None:
    task_count = ceil_div(len(vectors), panels.shape[2]) * ceil_div(vectors.shape[1], TASK_ROWS)
    thread_limit = vectors.size // THREAD_ITEMS
    threads.run_kernel(_transpose_rows, task_count, panels, block_rows, vectors, thread_limit=thread_limit)


@profiling.time_dense
def unpack_columns(panels: np.ndarray, column_count: int, index_map: IndexMap | None = None) -> np.ndarray:
    """Return the first columns as a matrix in Fortran order. The matrix may reuse, and so destroy, the panels."""
    panel_count, row_count, width = panels.shape
    assert column_count <= panel_count * width
    length, permutation = index_map or IndexMap(row_count)
    block_rows = NO_INDICES
    if permutation is not None or length != row_count:
        block_rows = np.full(length, -1)
        block_rows[slice(row_count) if permutation is None else permutation[:row_count]] = np.arange(row_count)

    buffer = panels if panels.base is None else panels.base
    if length != row_count or column_count * row_count * panels.itemsize < MIN_USED * buffer.nbytes:
        vectors = np.empty((column_count, length), panels.dtype)
        _transpose_panels(panels, block_rows, vectors)
        return vectors.T
    vectors, scratch = panels.reshape(-1, row_count)[:column_count], np.empty_like(panels[:1])
    for panel, first_column in enumerate(range(0, column_count, width)):
        copying.copy_array(panels[panel], scratch[0])
        _transpose_panels(scratch, block_rows, vectors[first_column : first_column + width])
    return vectors.T


@parallel_kernel
def _draw_uniform(
    task_indices: Any, block: Any, is_filled: Any, stream_rows: int, generate: int, generator_states: Any
) -> None:
    """Draw 2 · `Generator.random()` − 1 for each item of a real block, and store it in the lanes that are filled."""
    width, is_single = block.shape[1], block.itemsize == 4
    for task_index in task_indices:
        for row in range(task_index * stream_rows, min((task_index + 1) * stream_rows, len(block))):
            for lane in range(width):
                bits = call_function(generate, load_scalar(generator_states, task_index), 0, 0)
                value = (bits >> 8 & 2**24 - 1) * 2.0**-23 if is_single else (bits >> 11 & 2**53 - 1) * 2.0**-52
                if load_scalar(is_filled, lane):
                    store_scalar(block, row * width + lane, value - 1)


def _fill_lanes(block: np.ndarray, lanes: np.ndarray, key: int) -> None:
    """Fill these lanes of a block. Each task has its own NumPy generator, which the kernel calls directly."""
    real_block = block.view(dtypes.get_real_dtype(block.dtype))
    is_filled = np.zeros((block.shape[1], block.itemsize // real_block.itemsize), np.uint8)
    is_filled[lanes] = 1
    stream_rows = max(1, RANDOM_STREAM_BYTES // block[0].nbytes)
    generators = [np.random.PCG64([key, first_row]) for first_row in range(0, len(block), stream_rows)]
    interface = generators[0].ctypes
    generate = ctypes.cast(
        interface.next_uint32 if real_block.itemsize == 4 else interface.next_uint64, ctypes.c_void_p
    )
    states = np.array([generator.ctypes.state_address for generator in generators], np.int64)
    args = real_block, is_filled, stream_rows, generate.value, states
    threads.run_kernel(_draw_uniform, len(states), *args, thread_limit=len(states))


@profiling.time_dense
def fill_random(panels: np.ndarray, columns: np.ndarray, rng: np.random.Generator) -> None:
    """Fill these columns with real and imaginary parts that are uniform on [−1, 1)."""
    panel_indices, lanes = np.divmod(columns, panels.shape[2])
    for panel in sorted(set(panel_indices.tolist())) if panels.size else ():
        _fill_lanes(panels[panel], lanes[panel_indices == panel], int(rng.integers(2**63)))


def create_random_panels(
    row_count: int, column_count: int, width: int, dtype: DTypeLike, rng: np.random.Generator
) -> np.ndarray:
    panels = allocate_panels(row_count, column_count, width, dtype)
    panels[-1, :, column_count % width or width :] = 0
    fill_random(panels, np.arange(column_count), rng)
    return panels
