"""A matrix product for operands that are already in cache, after Goto and van de Geijn (2008).

Each tile of the output is accumulated in registers. BLAS first packs both operands, which for narrow ones takes about
as long as the product. Here only a *strip* of the right operand is packed.
"""

from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    MAX_TILE_COLUMNS,
    MAX_TILE_VECTORS,
    add_scaled,
    add_vectors,
    allocate_registers,
    conjugate,
    create_zero_line,
    get_register_tile_shape,
    load_partial_vector,
    load_vector,
    prefetch_element,
    store_partial_vector,
    store_vector,
)

STRIP_DEPTH = 160  # A strip with this many rows stays in the L1 cache.
BAND_ROWS = 256  # This many rows of A, over a strip's depth, stay in the L2 cache.
STRIP_VECTORS = STRIP_DEPTH * MAX_TILE_COLUMNS
SCRATCH_VECTORS = STRIP_VECTORS + MAX_TILE_VECTORS


@inline_kernel
def multiply_matrices(
    A: Any, B: Any, out: Any, scratch: Any, is_conjugated: bool, accumulate: bool, lower_only: bool
) -> None:
    """Write A B to `out`, or add it if `accumulate`. A is conjugated on request. The matrices may have any strides.

    If `lower_only`, only the lower triangle is valid. `scratch` has SCRATCH_VECTORS rows of one cache line each.
    """
    (row_count, column_count), zero = out.shape, create_zero_line(scratch)
    tile_rows, tile_vectors, width = get_register_tile_shape(zero)
    totals, strip_row = allocate_registers(zero, MAX_TILE_VECTORS), allocate_registers(zero, MAX_TILE_COLUMNS)

    def pack_vectors(first: int, depth: int, start: int, slot: int, count: int) -> None:
        for d in range(depth):
            store_vector(scratch, d * tile_vectors + slot, load_partial_vector(B, first + d, start, count, zero))

    def pack_strip(first: int, depth: int, column: int, vector_count: int) -> None:
        for n in range(vector_count):
            start = column + n * width
            count = min(width, column_count - start)
            if B.strides[1] != B.itemsize:
                pack_vectors(first, depth, start, n, 0)
                for j in range(count):
                    for d in range(depth):
                        scratch[np.uint64(d * tile_vectors + n), np.uint64(j)] = B[
                            np.uint64(first + d), np.uint64(start + j)
                        ]
            elif count == width:  # A constant count needs no mask.
                pack_vectors(first, depth, start, n, width)
            else:
                pack_vectors(first, depth, start, n, count)

    def prefetch_tile(row: int, column: int, next_strip_row: int) -> None:
        """Prefetch this tile of `out`, and some rows of the next strip."""
        for m in range(tile_rows):
            for n in range(tile_vectors + 1):  # A vector may straddle two cache lines.
                prefetch_element(out, row + m, column + n * width)
                prefetch_element(B, next_strip_row + m, column + (tile_vectors + n) * width)

    def compute_tile(row: int, first: int, depth: int, vector_count: int) -> None:
        for i in range(tile_rows * vector_count):
            totals[i] = zero
        for d in range(depth):
            for n in range(vector_count):
                strip_row[n] = load_vector(scratch, d * tile_vectors + n, zero)
            for m in range(tile_rows):  # A tile that extends past the last row repeats it.
                factor = A[np.uint64(min(row + m, row_count - 1)), np.uint64(first + d)]
                factor = conjugate(factor) if is_conjugated else factor
                for n in range(vector_count):
                    totals[m * vector_count + n] = add_scaled(totals[m * vector_count + n], factor, strip_row[n])
        for i in range(tile_rows * vector_count):
            store_vector(scratch, STRIP_VECTORS + i, totals[i])

    def store_output_vector(row: int, start: int, count: int, slot: int, is_added: bool) -> None:
        before = load_partial_vector(out, row, start, count, zero) if is_added else zero
        store_partial_vector(out, row, start, count, add_vectors(before, load_vector(scratch, slot, zero)))

    def store_tile(row: int, valid_rows: int, column: int, vector_count: int, is_added: bool) -> None:
        for n in range(vector_count):
            start = column + n * width
            count = min(width, column_count - start)
            for m in range(valid_rows):
                slot = STRIP_VECTORS + m * vector_count + n
                if out.strides[1] != out.itemsize:
                    for j in range(count):
                        total = scratch[slot, j]
                        out[row + m, start + j] = out[row + m, start + j] + total if is_added else total
                elif count == width:
                    store_output_vector(row + m, start, width, slot, is_added)
                else:
                    store_output_vector(row + m, start, count, slot, is_added)

    for first in range(0, len(B), STRIP_DEPTH):
        depth = min(STRIP_DEPTH, len(B) - first)
        for top in range(0, row_count, BAND_ROWS):
            bottom = min(top + BAND_ROWS, row_count)
            for column in range(0, min(column_count, bottom) if lower_only else column_count, tile_vectors * width):
                vector_count = tile_vectors if column + width < column_count else 1
                pack_strip(first, depth, column, vector_count)
                start = max(top, column) if lower_only else top
                for row in range(start, bottom, tile_rows):
                    prefetch_tile(row, column, first + min(row - start, depth - tile_rows))
                    needed_count = 1 if lower_only and row + tile_rows <= column + width else vector_count
                    if needed_count == tile_vectors:  # Constant loop lengths keep the sums in registers.
                        compute_tile(row, first, depth, tile_vectors)
                    else:
                        compute_tile(row, first, depth, 1)
                    store_tile(row, min(tile_rows, bottom - row), column, needed_count, accumulate or first > 0)
