"""Eigenpairs of a symmetric tridiagonal T. Each pair has a SIMD lane, and each group of lanes is a task.

Values come from bisection on Sturm counts (Barth, Martin and Wilkinson, 1967), and vectors from a twisted factorization
of T − λ I (Parlett and Dhillon, 1997). `subdiagonal[i]` is T[i, i − 1]. The largest entry of T is about 1 or more.
"""

import math
from typing import Any

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.jit import inline_kernel
from graphsvd.backends.cpu.runtime.simd import allocate_registers, load_scalar, store_scalar
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

LANES = 32  # This many independent divisions hide each other's latency.
BISECTION_STEPS = 58  # This is a few steps beyond ε‖T‖, because small values can often be resolved further.
MIN_PIVOT = 1e-100  # It replaces a pivot or an entry of 0.
MIN_VECTOR_ENTRY = 1e-150  # Smaller entries are flushed to 0, because subnormal numbers are slow.


def round_up_to_power_of_two(value: float) -> float:
    """Return the smallest power of two that exceeds a positive `value`, or 1 for 0."""
    return float(np.ldexp(1.0, math.frexp(value)[1]))


@parallel_kernel
def _bisect_values(task_indices: Any, diagonal: Any, squared_subdiagonal: Any, radius: float, values: Any) -> None:
    """A pivot of 0 is harmless: the next pivot is infinite, and the count is still correct."""
    midpoints, pivots = allocate_registers(0.0, LANES), allocate_registers(0.0, LANES)
    larger_counts = allocate_registers(np.int64(0), LANES)
    for task_index in task_indices:
        for lane in range(LANES):
            midpoints[lane] = 0
        step = radius
        for _ in range(BISECTION_STEPS):
            for lane in range(LANES):
                pivots[lane], larger_counts[lane] = 1, 0
            for row in range(len(diagonal)):
                entry, square = load_scalar(diagonal, row), load_scalar(squared_subdiagonal, row)
                for lane in range(LANES):
                    pivots[lane] = entry - midpoints[lane] - square / pivots[lane]
                    larger_counts[lane] += pivots[lane] >= 0
            step /= 2
            for lane in range(LANES):
                midpoints[lane] += step if larger_counts[lane] > task_index * LANES + lane else -step
        for lane in range(LANES):
            store_scalar(values, task_index * LANES + lane, midpoints[lane])


def compute_largest_values(diagonal: np.ndarray, subdiagonal: np.ndarray, k: int) -> np.ndarray:
    """Return the k largest eigenvalues in descending order."""
    task_count = ceil_div(k, LANES)
    gershgorin_bound = np.abs(diagonal).max() + 2 * np.abs(subdiagonal).max()
    # Halves of a power of two add up exactly.
    radius = round_up_to_power_of_two(gershgorin_bound) if gershgorin_bound else 0.0
    values, squares = np.empty(task_count * LANES), np.maximum(subdiagonal**2, MIN_PIVOT**2)
    # Adding 0 turns -0 into +0, which the count relies on.
    threads.run_kernel(_bisect_values, task_count, diagonal + 0.0, squares, radius, values, thread_limit=task_count)
    return values[:k]


@inline_kernel
def _compute_multiplier(entry: float, pivot: float) -> float:
    return -entry / (pivot if abs(pivot) > MIN_PIVOT else MIN_PIVOT)


@parallel_kernel
def _solve_twisted(task_indices: Any, diagonal: Any, subdiagonal: Any, values: Any, scratch: Any, S: Any) -> None:
    """Eliminate from both ends up to the twist, which is the row with the smallest pivot. There the vector is 1.

    Above the twist, s[i] = upward[i + 1] · s[i + 1]. Below it, s[i] = downward[i] · s[i − 1]. Both arrays of
    multipliers are in `scratch`, with LANES items for each row.
    """
    size = len(diagonal)
    upward = get_thread_index(task_indices) * scratch.shape[1]
    downward = upward + (size + 1) * LANES
    shifts, entries = allocate_registers(0.0, LANES), allocate_registers(0.0, LANES)
    min_pivots, twists = allocate_registers(0.0, LANES), allocate_registers(np.int64(0), LANES)

    for task_index in task_indices:
        for lane in range(LANES):
            shifts[lane], entries[lane] = load_scalar(values, task_index * LANES + lane), 0
            min_pivots[lane], twists[lane] = np.inf, 0
            store_scalar(scratch, upward + lane, 0)
        for row in range(size):
            entry, left, right = (
                load_scalar(diagonal, row),
                load_scalar(subdiagonal, row),
                load_scalar(subdiagonal, row + 1),
            )
            for lane in range(LANES):
                pivot = entry - shifts[lane] + left * load_scalar(scratch, upward + row * LANES + lane)
                store_scalar(scratch, upward + (row + 1) * LANES + lane, _compute_multiplier(right, pivot))
        for row in range(size - 1, -1, -1):  # `entries` holds the multipliers of the row below.
            entry, left, right = (
                load_scalar(diagonal, row),
                load_scalar(subdiagonal, row),
                load_scalar(subdiagonal, row + 1),
            )
            for lane in range(LANES):
                pivot = entry - shifts[lane] + right * entries[lane]
                entries[lane] = _compute_multiplier(left, pivot)
                twisted_pivot = abs(pivot + left * load_scalar(scratch, upward + row * LANES + lane))
                twists[lane] = row if twisted_pivot < min_pivots[lane] else twists[lane]
                min_pivots[lane] = min(min_pivots[lane], twisted_pivot)
            for lane in range(LANES):
                store_scalar(scratch, downward + row * LANES + lane, entries[lane])

        for direction in range(-1, 2, 2):
            for lane in range(LANES):
                entries[lane] = 0
            for row in range(size - 1 if direction < 0 else 0, -1 if direction < 0 else size, direction):
                first_multiplier = upward + (row + 1) * LANES if direction < 0 else downward + row * LANES
                for lane in range(LANES):
                    entry = load_scalar(scratch, first_multiplier + lane) * entries[lane]
                    entries[lane] = 1.0 if row == twists[lane] else entry if abs(entry) > MIN_VECTOR_ENTRY else 0.0
                for lane in range(LANES):
                    index = row * S.shape[1] + task_index * LANES + lane
                    previous_entry = load_scalar(S, index)
                    store_scalar(S, index, entries[lane] if entries[lane] != 0 else previous_entry)


def write_vectors(diagonal: np.ndarray, subdiagonal: np.ndarray, values: np.ndarray, S: np.ndarray) -> None:
    """Write unnormalised eigenvectors to the first columns of S, which is zero and padded to a multiple of LANES.

    Two vectors overlap by about ε‖T‖ divided by the gap between their values.
    """
    task_count = ceil_div(len(values), LANES)
    thread_count = min(threads.get_thread_count(), task_count)
    scratch = memory.allocate_aligned((thread_count, 2 * (len(diagonal) + 1) * LANES), float)
    args = diagonal, np.append(subdiagonal, 0), np.resize(values, task_count * LANES), scratch, S
    threads.run_kernel(_solve_twisted, task_count, *args, thread_limit=task_count)
