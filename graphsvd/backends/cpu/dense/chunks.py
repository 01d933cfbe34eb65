"""Read a dense array one chunk at a time, to compute its column moments or to centre and scale its entries.

The array is never copied or converted as a whole, whatever its dtype and strides. Kernels see it as `storage`, which is
the array itself if it is row-major, and otherwise its transpose.
"""

from typing import Any, NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.jit import kernel
from graphsvd.backends.cpu.runtime.simd import allocate_registers
from graphsvd.backends.cpu.runtime.work_queue import parallel_kernel

MIN_TASK_ENTRIES, MAX_TASK_ENTRIES = 2**16, 2**19
TARGET_TASK_COUNT = 16
RUNNING_SUM_COUNT = 32  # Along a contiguous column, this many independent sums fill the vector registers.
RUN_ENTRIES = 512  # Short rows are processed together in runs of about this length, so that loops can be vectorised.


class _ChunkLocation(NamedTuple):
    storage: np.ndarray  # A C-contiguous array that contains the chunk.
    origin: tuple[int, int]  # The index of the chunk's first entry in it.
    shape: tuple[int, int]


@parallel_kernel
def _sum_differences(
    task_indices: Any,
    storage: Any,
    is_row_major: bool,
    is_tall: bool,
    chunk_length: int,
    factor: float,
    pivots: Any,
    sums: Any,
    squared_sums: Any,
) -> None:
    """Compute Σ d and Σ |d|² for each column of each chunk, where d = factor · entry − pivot.

    In a tall array, each chunk has its own sums, with one for each pivot.
    """
    entries, (row_count, row_length) = storage.reshape(-1), storage.shape
    lane_sums = allocate_registers(pivots[0], RUNNING_SUM_COUNT)
    lane_squared_sums = allocate_registers(factor, RUNNING_SUM_COUNT)
    for task_index in task_indices:
        start, stop = task_index * chunk_length, (task_index + 1) * chunk_length
        first_row, end_row = (start, min(stop, row_count)) if is_tall == is_row_major else (0, row_count)
        left, right = (0, row_length) if is_tall == is_row_major else (start, min(stop, row_length))
        slot = task_index * len(pivots) if is_tall else left if is_row_major else 0
        if is_row_major:
            task_pivots, task_sums, task_squared_sums = pivots[left:], sums[slot:], squared_sums[slot:]
            run_rows = len(pivots) // row_length
            for i in range(first_row, end_row, run_rows):
                run = entries[i * row_length + left : (min(i + run_rows, end_row) - 1) * row_length + right]
                for j in range(len(run)):
                    difference = factor * run[j] - task_pivots[j]
                    task_sums[j] += difference
                    task_squared_sums[j] += difference.real**2 + difference.imag**2
            continue
        for i in range(first_row, end_row):
            for j in range(RUNNING_SUM_COUNT):
                lane_sums[j], lane_squared_sums[j] = 0, 0
            for first in range(left, right, RUNNING_SUM_COUNT):
                run, pivot = storage[i, first : min(first + RUNNING_SUM_COUNT, right)], pivots[i]
                for j in range(len(run)):
                    difference = factor * run[j] - pivot
                    lane_sums[j] += difference
                    lane_squared_sums[j] += difference.real**2 + difference.imag**2
            for j in range(RUNNING_SUM_COUNT):
                sums[slot + i] += lane_sums[j]
                squared_sums[slot + i] += lane_squared_sums[j]


@kernel
def standardise_entries(
    storage: Any, origin: Any, is_row_major: bool, terms: Any, first_column: int, run_rows: int, out: Any
) -> None:
    """Set `out` to (x − mean − remainder) · gain, for the entries x of `storage` from `origin` on.

    `terms` has a row each of means, remainders and gains, and the chunk's terms start at `first_column`. A remainder is
    the rounding error of a mean. The terms are repeated `run_rows` times, and that many rows are one run.
    """
    means, remainders, gains = terms[0, first_column:], terms[1, first_column:], terms[2, first_column:]
    entries, outputs, row_length = storage.reshape(-1), out.reshape(-1), out.shape[1]
    for i in range(0, len(out), run_rows):
        target = outputs[i * row_length : (i + run_rows) * row_length]
        run = entries[(origin[0] + i) * storage.shape[1] + origin[1] :]
        if is_row_major:
            for j in range(len(target)):
                target[j] = (run[j] - means[j] - remainders[j]) * gains[j].real
        else:
            mean, remainder, gain = means[i], remainders[i], gains[i].real
            for j in range(len(target)):
                target[j] = (run[j] - mean - remainder) * gain


class Chunks:
    """A chunk is a range of the array's long side, with all of its short side."""

    def __init__(self, A: np.ndarray) -> None:
        self.A, self.dtype = A, dtypes.get_working_dtype(A.dtype)
        self.is_tall, self.is_row_major = A.shape[0] >= A.shape[1], abs(A.strides[0]) >= abs(A.strides[1])
        self.short_length, self.long_length = sorted(A.shape)
        self.storage = A if self.is_row_major else A.T
        self.is_read_in_place = A.dtype == self.dtype and self.storage.flags.c_contiguous and A.flags.aligned
        self.run_rows = max(1, RUN_ENTRIES // self.short_length) if self.is_tall and self.is_row_major else 1

    def repeat_for_run(self, values: np.ndarray) -> np.ndarray:
        """Repeat a value for each column, once for each row that the kernels process as one run."""
        return np.tile(values, self.run_rows)

    def get_chunk(self, span: slice) -> np.ndarray:
        """Return a view of the chunk, whose rows index the long side."""
        return self.A[span] if self.is_tall else self.A[:, span].T

    def standardise_chunk(self, span: slice, terms: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        """Return the chunk after `standardise_entries`, stored in `buffer`."""
        storage, origin, shape = self._locate_chunk(span)
        out = buffer[: shape[0] * shape[1]].reshape(shape)
        first_column = 0 if self.is_tall else span.start
        standardise_entries(storage, origin, self.is_row_major, terms, first_column, self.run_rows, out)
        return out if self.is_tall == self.is_row_major else out.T

    def compute_moments(self, factor: float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the column means of `factor` · A, the sums of squared deviations, and the means' remainders."""
        row_count, double_dtype = len(self.A), dtypes.get_double_dtype(self.dtype)
        # Summing differences from a typical entry needs only one pass, and is exact for a constant column.
        pivots = factor * _compute_median_of_three(*self.A[[0, row_count // 2, -1]].astype(double_dtype, order="C"))
        task_entries = min(max(self.A.size // TARGET_TASK_COUNT, MIN_TASK_ENTRIES), MAX_TASK_ENTRIES)
        chunk_length = ceil_div(task_entries, self.short_length)
        task_count, run_pivots = ceil_div(self.long_length, chunk_length), self.repeat_for_run(pivots)
        task_slots = len(run_pivots) if self.is_tall else chunk_length
        sums, squared_sums = np.zeros(task_count * task_slots, double_dtype), np.zeros(task_count * task_slots)
        layout = self.is_row_major, self.is_tall, chunk_length, float(factor)

        def sum_converted_chunk(task_index: int) -> None:
            span, slot = slice(task_index * chunk_length, (task_index + 1) * chunk_length), task_index * task_slots
            storage, chunk_pivots = self._locate_chunk(span).storage, run_pivots if self.is_tall else run_pivots[span]
            threads.run_kernel(_sum_differences, 1, storage, *layout, chunk_pivots, sums[slot:], squared_sums[slot:])

        if self.is_read_in_place:
            storage = memory.create_readonly_view(self.storage)
            threads.run_kernel(_sum_differences, task_count, storage, *layout, run_pivots, sums, squared_sums)
        else:
            threads.map_tasks(sum_converted_chunk, task_count, releases_gil=True)
        sums, squared_sums = (
            partials.reshape(-1, self.short_length).sum(axis=0) if self.is_tall else partials[: self.long_length]
            for partials in (sums, squared_sums)
        )
        means = pivots + sums / row_count
        deviations = np.maximum(squared_sums - np.abs(sums) ** 2 / row_count, 0)
        return means, deviations, (pivots - means) + sums / row_count

    def _locate_chunk(self, span: slice) -> _ChunkLocation:
        spans_rows = self.is_tall == self.is_row_major
        chunk = self.storage[span] if spans_rows else self.storage[:, span]
        if not self.is_read_in_place:
            converted = np.array(chunk, self.dtype, order="C")
            return _ChunkLocation(memory.create_readonly_view(converted), (0, 0), chunk.shape)
        origin = (span.start, 0) if spans_rows else (0, span.start)
        return _ChunkLocation(memory.create_readonly_view(self.storage), origin, chunk.shape)


def _compute_median_of_three(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
