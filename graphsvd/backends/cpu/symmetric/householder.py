"""Reduce a real symmetric G to tridiagonal form, G = Q T Qᵀ, by Householder reflections.

Each row, from the last to the first, gives a reflection I − u uᵀ that turns the rows above it into G − u wᵀ − w uᵀ.
One parallel pass applies that update and computes the product with the next u.

The lower triangle is stored as square tiles, one *band* of TILE_SIZE rows after another. A row of a tile is one SIMD
vector. A row of G that has been reduced holds its u.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import memory, threads, work_queue
from graphsvd.backends.cpu.runtime.jit import control_kernel, inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    MAX_TILE_VECTORS,
    add_scaled,
    add_vectors,
    allocate_registers,
    create_zero_vector,
    get_register_tile_shape,
    load_scalar,
    load_vector,
    store_scalar,
    store_vector,
    sum_lanes,
)
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

TILE_SIZE = 8  # A row of a tile is one cache line.
ROWS_PER_TASK, MAX_TASK_COUNT = 128, 16  # Each task computes a partial product, and one thread sums them.
ROWS_PER_THREAD = 128  # Fewer remaining rows for each thread do not repay a barrier.
NEGLIGIBLE_SQUARED_NORM = 1e-200  # This applies to a row of a matrix whose largest entry is about 1.
GROUP_SIZE = 4  # This many reflections are applied to the eigenvectors in one pass.
TASK_COLUMNS = 16  # Each task applies them to this many eigenvectors.


@inline_kernel
def _locate_row(row: int) -> int:
    """Return the index of the vector with the row's first entries. Each further vector is TILE_SIZE later."""
    band = row // TILE_SIZE
    return band * (band + 1) // 2 * TILE_SIZE + row % TILE_SIZE


@inline_kernel
def _locate_entry(first_vector: int, column: int) -> int:
    """Return the flat index of an entry, in the row that starts at `first_vector`."""
    return (first_vector + (column & -TILE_SIZE)) * TILE_SIZE + (column & (TILE_SIZE - 1))


@inline_kernel
def _compute_dot_product(items: Any, first_left: int, first_right: int, vector_count: int, stride: int) -> float:
    """Return the dot product of two strided sequences of vectors in the same array."""
    total = zero = create_zero_vector(items, TILE_SIZE)
    for i in range(vector_count):
        left, right = (
            load_vector(items, first_left + i * stride, zero),
            load_vector(items, first_right + i * stride, zero),
        )
        total = add_scaled(total, left, right)
    return sum_lanes(total)


@parallel_kernel
def _pack_tiles(task_indices: Any, G: Any, factor: float, tiles: Any) -> None:
    for band in task_indices:
        for row in range(band * TILE_SIZE, (band + 1) * TILE_SIZE):
            first_vector = _locate_row(row)
            for column in range((band + 1) * TILE_SIZE):
                lower, upper = max(row, column), min(row, column)
                entry = factor * G[np.uint64(lower), np.uint64(upper)] if lower < len(G) else 0.0
                store_scalar(tiles, _locate_entry(first_vector, column), entry)


@parallel_kernel
def _update_and_multiply(task_indices: Any, tiles: Any, band_count: int, u: Any, w: Any, x: Any, partials: Any) -> None:
    """Set G ← G − u wᵀ − w uᵀ in the leading bands, and compute each task's part of G x.

    Bands are assigned to tasks cyclically, so a thread keeps the same bands in its cache while the matrix shrinks.
    """
    zero = create_zero_vector(tiles, TILE_SIZE)
    row_sums = allocate_registers(zero, TILE_SIZE)

    def update_half_tile(top: int, tile: int, vector: int, first_row: int, x_part: Any, column_sums: Any) -> Any:
        """LLVM would not unroll the loop over a whole tile."""
        u_part, w_part = load_vector(u, vector, zero), load_vector(w, vector, zero)
        for row in range(first_row, first_row + TILE_SIZE // 2):
            entries = add_scaled(load_vector(tiles, tile + row, zero), -load_scalar(u, top + row), w_part)
            entries = add_scaled(entries, -load_scalar(w, top + row), u_part)
            store_vector(tiles, tile + row, entries)
            row_sums[row] = add_scaled(row_sums[row], entries, x_part)
            column_sums = add_scaled(column_sums, load_scalar(x, top + row), entries)
        return column_sums

    for task_index in task_indices:
        product = task_index * partials.shape[1] // TILE_SIZE  # This is the first vector of the task's partial product.
        for vector in range(band_count):
            store_vector(partials, product + vector, zero)
        for band in range(task_index, band_count, len(partials)):
            top, first_vector = band * TILE_SIZE, _locate_row(band * TILE_SIZE)
            for row in range(TILE_SIZE):
                row_sums[row] = zero
            for vector in range(band + 1):
                # The tile on the diagonal holds both triangles, so its row sums would count it twice.
                x_part = load_vector(x, vector, zero) if vector < band else zero
                tile, sums = first_vector + vector * TILE_SIZE, load_vector(partials, product + vector, zero)
                sums = update_half_tile(top, tile, vector, 0, x_part, sums)
                sums = update_half_tile(top, tile, vector, TILE_SIZE // 2, x_part, sums)
                store_vector(partials, product + vector, sums)
            for row in range(TILE_SIZE):
                index = product * TILE_SIZE + top + row
                store_scalar(partials, index, load_scalar(partials, index) + sum_lanes(row_sums[row]))


@cache
def _get_entry_point() -> int:
    matrix, vector = np.empty((0, 0)), np.empty(0)
    return work_queue.get_entry_point(_update_and_multiply, matrix, 0, vector, vector, vector, matrix)


@control_kernel
def _reduce_rows(
    queue: Any,
    thread_count: int,
    entry_point: int,
    tiles: Any,
    vectors: Any,
    partials: Any,
    diagonal: Any,
    subdiagonal: Any,
    dot_products: Any,
) -> None:
    """`vectors` is zero on entry, and has one row each for w, u and x. The last two swap rows in each step."""
    zero, stride = create_zero_vector(tiles, TILE_SIZE), vectors.shape[1] // TILE_SIZE
    w, u_row, x_row = vectors[0], 1, 2
    for row in range(len(diagonal) - 1, -1, -1):
        u, x, vector_count, first_vector = vectors[u_row], vectors[x_row], row // TILE_SIZE + 1, _locate_row(row)

        # Set x to this row after the previous reflection, to the left of the diagonal.
        for i in range(vector_count):
            entries = load_vector(tiles, first_vector + i * TILE_SIZE, zero)
            entries = add_scaled(entries, -load_scalar(u, row), load_vector(w, i, zero))
            store_vector(x, i, add_scaled(entries, -load_scalar(w, row), load_vector(u, i, zero)))
        diagonal[row] = x[row]
        for column in range(row, vector_count * TILE_SIZE):
            x[column] = u[column] = w[column] = 0

        # Turn x into the next u, whose reflection clears all of the row but its last entry.
        squared_norm = _compute_dot_product(vectors, x_row * stride, x_row * stride, vector_count, 1)
        scale = 0.0
        if squared_norm > NEGLIGIBLE_SQUARED_NORM:
            subdiagonal[row] = -math.copysign(math.sqrt(squared_norm), x[row - 1])
            scale = 1 / math.sqrt(squared_norm - subdiagonal[row] * x[row - 1])
            x[row - 1] -= subdiagonal[row]
        for i in range(vector_count):
            store_vector(x, i, add_scaled(zero, scale, load_vector(x, i, zero)))
            store_vector(tiles, first_vector + i * TILE_SIZE, load_vector(x, i, zero))
        for later_row in range(row + 1, row - row % GROUP_SIZE + GROUP_SIZE):
            dot_product = _compute_dot_product(tiles, first_vector, _locate_row(later_row), vector_count, TILE_SIZE)
            dot_products[later_row, row % GROUP_SIZE] = dot_product

        thread_limit = min(len(partials), row // ROWS_PER_THREAD)
        args = tiles, vector_count, u, w, x, partials
        work_queue.run_job(queue, thread_count, entry_point, len(partials), thread_limit, args)

        # w = G u − (uᵀ G u / 2) u, where u is now x.
        u_row, x_row = x_row, u_row
        for i in range(vector_count):
            total = zero
            for task_index in range(len(partials)):
                total = add_vectors(total, load_vector(partials, task_index * stride + i, zero))
            store_vector(w, i, total)
        coefficient = _compute_dot_product(vectors, u_row * stride, 0, vector_count, 1) / 2
        for i in range(vector_count):
            store_vector(w, i, add_scaled(load_vector(w, i, zero), -coefficient, load_vector(x, i, zero)))


@parallel_kernel
def _reflect_columns(task_indices: Any, tiles: Any, dot_products: Any, S: Any) -> None:
    """Set S ← Q S. Within a group of reflections, each uᵀ S follows from the previous S and from `dot_products`."""
    zero, stride, task_vectors = create_zero_vector(S, TILE_SIZE), S.shape[1] // TILE_SIZE, TASK_COLUMNS // TILE_SIZE
    step, coefficients = get_register_tile_shape(zero)[1], allocate_registers(zero, MAX_TILE_VECTORS)

    for task_index in task_indices:
        for vector in range(task_index * task_vectors, (task_index + 1) * task_vectors, step):
            for group in range(0, len(S), GROUP_SIZE):
                first_vector = _locate_row(group)
                for i in range(GROUP_SIZE * step):
                    coefficients[i] = zero
                for row in range(group + GROUP_SIZE):
                    for n in range(step):
                        entries = load_vector(S, row * stride + vector + n, zero)
                        for i in range(GROUP_SIZE):
                            u = load_scalar(tiles, _locate_entry(first_vector + i, row))
                            coefficients[i * step + n] = add_scaled(coefficients[i * step + n], -u, entries)
                for n in range(step):
                    for i in range(GROUP_SIZE):
                        for j in range(i):
                            dot_product = load_scalar(dot_products, (group + i) * GROUP_SIZE + j)
                            earlier = coefficients[j * step + n]
                            coefficients[i * step + n] = add_scaled(coefficients[i * step + n], -dot_product, earlier)
                for row in range(group + GROUP_SIZE):
                    for n in range(step):
                        entries = load_vector(S, row * stride + vector + n, zero)
                        for i in range(GROUP_SIZE):
                            u = load_scalar(tiles, _locate_entry(first_vector + i, row))
                            entries = add_scaled(entries, u, coefficients[i * step + n])
                        store_vector(S, row * stride + vector + n, entries)


@dataclass(frozen=True, eq=False)
class Tridiagonalisation:
    diagonal: np.ndarray
    subdiagonal: np.ndarray  # Item i is T[i, i − 1], and item 0 is 0.
    tiles: np.ndarray
    dot_products: np.ndarray  # Each row has those of one u with the earlier ones in its group.

    @classmethod
    def from_matrix(cls, G: np.ndarray, factor: float) -> Self:
        """Reduce `factor` · G, whose largest entry must be about 1. Only the lower triangle is read."""
        band_count = ceil_div(len(G), TILE_SIZE)
        tiles = memory.allocate_aligned((band_count * (band_count + 1) // 2 * TILE_SIZE, TILE_SIZE), float)
        threads.run_kernel(_pack_tiles, band_count, memory.create_readonly_view(G), factor, tiles)

        task_count = min(MAX_TASK_COUNT, 1 << max(0, (len(G) // ROWS_PER_TASK).bit_length() - 1))
        workspace = memory.allocate_aligned((3 + task_count, band_count * TILE_SIZE), float)
        workspace[:] = 0
        diagonal, subdiagonal = np.zeros((2, len(G)))
        dot_products = np.zeros((band_count * TILE_SIZE, GROUP_SIZE))
        launch = *threads.start_workers(task_count), _get_entry_point()
        _reduce_rows(*launch, tiles, workspace[:3], workspace[3:], diagonal, subdiagonal, dot_products)
        return cls(diagonal, subdiagonal, tiles, dot_products)

    def allocate_vectors(self, column_count: int) -> np.ndarray:
        """Return a zero matrix that is padded for `apply_reflections`."""
        # The task count is made odd, because rows that are a power of two apart would compete for the same cache sets.
        padded_count = (ceil_div(column_count, TASK_COLUMNS) | 1) * TASK_COLUMNS
        S = memory.allocate_aligned((len(self.dot_products), padded_count), float)
        S[:] = 0
        return S

    def apply_reflections(self, S: np.ndarray, column_count: int) -> None:
        """Multiply the first columns of S by Q, in place."""
        task_count = ceil_div(column_count, TASK_COLUMNS)
        threads.run_kernel(_reflect_columns, task_count, self.tiles, self.dot_products, S, thread_limit=task_count)
