"""The parallel kernel of a sweep. `sweep.run_sweep` prepares its arguments.

Panels are addressed as one flat sequence of rows, so row r of panel p is row p · row_count + r.
"""

from functools import cache
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime.atomics import fetch_and_add
from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import (
    MAX_TILE_COLUMNS,
    MAX_TILE_VECTORS,
    add_scaled,
    add_vectors,
    allocate_registers,
    conjugate,
    create_zero_vector,
    get_register_tile_shape,
    load_scalar,
    load_vector,
    prefetch,
    store_scalar,
    store_vector,
)
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel, get_thread_index, parallel_kernel

TILE_ROWS = 96  # The tiles of one batch of sources fit in the L1 cache.
ROW_MULTIPLE = 24  # Tasks start on multiples of this, which the height of every register tile divides.
BATCH_SOURCES = 4  # This many source panels are summed in registers. It is a power of two.
GROUP_TASKS = 16  # The last task of a group to complete sums the group's partial inner products.


@inline_kernel
def _find_next_tile(panel_indices: Any, position: int, step: int, row_count: int, tile_rows: int) -> int:
    """Return the row offset of the tile that is read `step` panels after the one at `position`, for prefetching."""
    if position + step < len(panel_indices):
        return load_scalar(panel_indices, position + step) * row_count
    return load_scalar(panel_indices, position & (step - 1)) * row_count + tile_rows


@inline_kernel
def _update_tile(
    Q: Any,
    W: Any,
    source_indices: Any,
    blocks: Any,
    is_nonzero: Any,
    accumulate: bool,
    scratch: Any,
    first_slot: int,
    first_source: int,
    output: int,
    first_row: int,
    rows: range,
    row_step: int,
    output_step: int,
    zero: Any,
) -> None:
    """Add one batch of sources to `output_step` panels of W, in register tiles of `row_step` rows.

    `rows` is relative to `first_row`. Sums between batches are kept in `scratch`, because W may be a part of Q.
    """
    row_count, source_count, width = Q.shape[1], len(source_indices), get_register_tile_shape(zero)[2]
    totals, coefficients = allocate_registers(zero, MAX_TILE_VECTORS), allocate_registers(zero, MAX_TILE_COLUMNS)
    end_source = min(first_source + BATCH_SOURCES, source_count)
    for row in rows:
        slot, output_row = first_slot + output * TILE_ROWS + row, output * row_count + first_row + row
        for n in range(output_step):
            for j in range(row_step):
                if first_source:
                    totals[n * row_step + j] = load_vector(scratch, slot + n * TILE_ROWS + j, zero)
                else:
                    prefetch(W, (output_row + n * row_count + j + TILE_ROWS) * width)
                    totals[n * row_step + j] = (
                        load_vector(W, output_row + n * row_count + j, zero) if accumulate else zero
                    )
        for i in range(first_source, end_source):
            if output == 0:
                next_row = _find_next_tile(source_indices, i, BATCH_SOURCES, row_count, rows.stop) + first_row + row
                for j in range(row_step):
                    prefetch(Q, (next_row + j) * width)
            block, source_row = output * source_count + i, load_scalar(source_indices, i) * row_count + first_row + row
            if load_scalar(is_nonzero, block) | load_scalar(is_nonzero, block + (output_step - 1) * source_count):
                for lane in range(width):
                    for n in range(output_step):
                        coefficients[n] = load_vector(blocks, (block + n * source_count) * width + lane, zero)
                    for j in range(row_step):
                        factor = load_scalar(Q, (source_row + j) * width + lane)
                        for n in range(output_step):
                            totals[n * row_step + j] = add_scaled(totals[n * row_step + j], factor, coefficients[n])
        for n in range(output_step):
            for j in range(row_step):
                if end_source == source_count and len(W) == 1:  # Nothing reads these rows of Q again.
                    store_vector(W, output_row + j, totals[j])
                else:
                    store_vector(scratch, slot + n * TILE_ROWS + j, totals[n * row_step + j])


@inline_kernel
def _add_inner_products(
    P: Any,
    W: Any,
    inner_product_indices: Any,
    position: int,
    output: int,
    first_row: int,
    tile_rows: int,
    output_step: int,
    partials: Any,
    first_slot: int,
    zero: Any,
) -> None:
    """Add to `partials` the products of one tile of P with those of `output_step` panels of W."""
    row_count, (register_rows, _, width) = P.shape[1], get_register_tile_shape(zero)
    totals, vectors = allocate_registers(zero, MAX_TILE_VECTORS), allocate_registers(zero, MAX_TILE_COLUMNS)
    lane_step = register_rows if width % register_rows == 0 else min(4, width)
    source_row = load_scalar(inner_product_indices, position) * row_count + first_row
    next_row = _find_next_tile(inner_product_indices, position, 1, row_count, tile_rows) + first_row
    for lane in range(0, width, lane_step):
        for j in range(output_step * lane_step):
            totals[j] = zero
        for row in range(tile_rows):
            prefetch(P, next_row * width + lane * tile_rows + lane_step * row)
            for n in range(output_step):
                vectors[n] = load_vector(W, (output + n) * row_count + first_row + row, zero)
            for j in range(lane_step):
                factor = conjugate(load_scalar(P, (source_row + row) * width + lane + j))
                for n in range(output_step):
                    totals[n * lane_step + j] = add_scaled(totals[n * lane_step + j], factor, vectors[n])
        for n in range(output_step):
            for j in range(lane_step):
                slot = first_slot + (position * width + lane + j) * len(W) + output + n
                store_vector(partials, slot, add_vectors(load_vector(partials, slot, zero), totals[n * lane_step + j]))


@inline_kernel
def _sum_group(partials: Any, size: int, first_task: int, end_task: int, group_sums: Any, group: int) -> None:
    """Sum the tasks' partial inner products in task order, in double precision."""
    for i in range(size):
        store_scalar(group_sums, group * size + i, 0)
    for task_index in range(first_task, end_task):
        for i in range(size):
            total = load_scalar(group_sums, group * size + i) + load_scalar(partials, task_index * size + i)
            store_scalar(group_sums, group * size + i, total)


@cache
def create_sweep_kernel(width: int) -> ParallelKernel:
    @parallel_kernel
    def sweep(
        task_indices: Any,
        first_sweep_row: int,
        end_sweep_row: int,
        task_count: int,
        Q: Any,
        W: Any,
        source_indices: Any,
        blocks: Any,
        is_nonzero: Any,
        accumulate: bool,
        scratch: Any,
        P: Any,
        inner_product_indices: Any,
        lower_only: bool,
        partials: Any,
        completed_counts: Any,
        group_sums: Any,
    ) -> None:
        zero, one = create_zero_vector(Q, width), np.int64(1)
        register_rows, register_columns, _ = get_register_tile_shape(zero)
        output_count = len(W) if len(source_indices) else 0
        first_slot = get_thread_index(task_indices) * output_count * TILE_ROWS
        update = Q, W, source_indices, blocks, is_nonzero, accumulate, scratch, first_slot
        product_vectors = len(inner_product_indices) * width * len(W)
        unit_count = (end_sweep_row - first_sweep_row + ROW_MULTIPLE - 1) // ROW_MULTIPLE

        for task_index in task_indices:
            first_task_row = first_sweep_row + unit_count * task_index // task_count * ROW_MULTIPLE
            end_task_row = min(
                first_sweep_row + unit_count * (task_index + 1) // task_count * ROW_MULTIPLE, end_sweep_row
            )
            first_partial = task_index * product_vectors
            for slot in range(first_partial, first_partial + product_vectors):
                store_vector(partials, slot, zero)

            for first_row in range(first_task_row, end_task_row, TILE_ROWS):
                tile_rows = min(TILE_ROWS, end_task_row - first_row)

                # W (+)= Q[source_indices] · C. The last two arguments are constants, so the sums stay in registers.
                main_rows = range(0, tile_rows - tile_rows % register_rows, register_rows)
                last_rows = range(main_rows.stop, tile_rows, 1)
                paired_count = output_count - output_count % register_columns
                for source in range(0, len(source_indices), BATCH_SOURCES):
                    for output in range(0, paired_count, register_columns):
                        _update_tile(
                            *update, source, output, first_row, main_rows, register_rows, register_columns, zero
                        )
                    for output in range(paired_count, output_count):
                        _update_tile(*update, source, output, first_row, main_rows, register_rows, one, zero)
                    for output in range(output_count):
                        _update_tile(*update, source, output, first_row, last_rows, one, one, zero)
                for output in range(output_count if output_count > 1 else 0):
                    for row in range(tile_rows):
                        total = load_vector(scratch, first_slot + output * TILE_ROWS + row, zero)
                        store_vector(W, output * Q.shape[1] + first_row + row, total)

                # partials[task_index] += P[inner_product_indices]ᴴ · W
                for position in range(len(inner_product_indices)):
                    operands = P, W, inner_product_indices, position
                    end_output = position + 1 if lower_only else len(W)
                    paired_count = end_output - end_output % register_columns
                    for output in range(0, paired_count, register_columns):
                        _add_inner_products(
                            *operands, output, first_row, tile_rows, register_columns, partials, first_partial, zero
                        )
                    for output in range(paired_count, end_output):
                        _add_inner_products(*operands, output, first_row, tile_rows, one, partials, first_partial, zero)

            group = task_index // GROUP_TASKS
            first_task, end_task = group * GROUP_TASKS, min((group + 1) * GROUP_TASKS, task_count)
            if product_vectors and fetch_and_add(completed_counts, group, 1) == end_task - first_task - 1:
                _sum_group(partials, product_vectors * width, first_task, end_task, group_sums, group)

    return sweep
