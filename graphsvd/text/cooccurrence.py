"""Count the pairs of words that share a context window.

Each word gathers its own row of the matrix from the positions at which it occurs, so threads share no output.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.sparse import csr_array

from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.backends.cpu.runtime.jit import kernel
from graphsvd.backends.cpu.runtime.simd import load_scalar, prefetch
from graphsvd.text.tokenization import BOUNDARY

# A batch has at least this many (token, neighbour) pairs. It also grows with the nonzeros counted so far, which keeps
# the cost of adding it to them proportional to its size.
MIN_BATCH_PAIRS = 2**25
PAIRS_PER_TASK = 2**19  # A task of this size takes about a millisecond.
BYTES_PER_NONZERO = 36  # A float64 count and an int32 column in each of the total, the batch and their sum.
PREFETCH_DISTANCE = 8  # Processing this many occurrences takes about as long as one memory access.
# The constants are unsigned, because Numba promotes a mix of uint64 and int64 to float64.
ONE, BIT_INDEX_MASK, WORD_SHIFT, GROUP_SHIFT = np.uint64(1), np.uint64(63), np.uint64(6), np.uint64(12)


def compute_distance_weights(window: int, taper: str) -> np.ndarray:
    """Return the weight of a pair at each distance from 1 to `window`."""
    distances = np.arange(1, window + 1)
    return {"flat": np.ones(window), "linear": distances[::-1] / window, "harmonic": 1 / distances}[taper]


def count_cooccurrences(blocks: Iterable[np.ndarray], word_count: int, weights: np.ndarray) -> csr_array:
    """Return the symmetric co-occurrence matrix of a stream of vocabulary indices and BOUNDARY tokens."""
    total, window = csr_array((word_count, word_count)), len(weights)
    batch, new_token_count, overlap = [np.zeros(0, np.int32)], 0, 0
    for block in blocks:
        batch.append(block)
        new_token_count += len(block)
        if 2 * window * new_token_count >= max(MIN_BATCH_PAIRS, 2 * total.nnz):
            tokens = np.concatenate(batch)
            total = _add_batch(total, tokens, overlap, weights)
            batch, new_token_count, overlap = [tokens[-window:].copy()], 0, min(window, len(tokens))
    return _add_batch(total, np.concatenate(batch), overlap, weights) if new_token_count else total


def _add_batch(total: csr_array, tokens: np.ndarray, overlap: int, weights: np.ndarray) -> csr_array:
    """Add the pairs of `tokens` to `total`. The previous batch counted those within the first `overlap` tokens."""
    word_count = total.shape[0]
    occurrence_counts = np.bincount(tokens - BOUNDARY, minlength=word_count + 1)[1:]
    offsets = np.append(0, occurrence_counts.cumsum())
    positions = np.empty(offsets[-1], np.int64)
    _sort_positions_by_word(tokens, offsets.copy(), positions)

    pair_counts = 2 * len(weights) * occurrence_counts
    capacity_offsets = np.append(0, np.minimum(pair_counts, word_count).cumsum())
    capacity = int(capacity_offsets[-1])
    memory.require_memory(BYTES_PER_NONZERO * (total.nnz + capacity), "counting the pairs of words")
    task_of_row = pair_counts.cumsum() // max(PAIRS_PER_TASK, word_count)
    task_bounds = [0, *(np.flatnonzero(np.diff(task_of_row)) + 1).tolist(), word_count]
    row_lengths = np.zeros(word_count + 1, np.int64)

    # The tasks write to disjoint ranges of two shared arrays, which causes fewer page faults than arrays of their own.
    columns, counts = np.empty(capacity, np.int32), np.empty(capacity)

    def gather_task(task_index: int) -> slice:
        first_row, end_row = task_bounds[task_index : task_index + 2]
        start = capacity_offsets[first_row]
        nnz = _gather_rows(
            tokens,
            overlap,
            weights,
            positions,
            offsets[first_row : end_row + 1],
            word_count,
            row_lengths[first_row + 1 : end_row + 1],
            columns[start:],
            counts[start:],
        )
        return slice(start, start + nnz)

    spans = threads.map_tasks(gather_task, len(task_bounds) - 1)
    columns, counts = threads.map_tasks(lambda index: _compact_spans((columns, counts)[index], spans), 2)
    indptr = row_lengths.cumsum(dtype=np.int32 if len(counts) < 2**31 else np.int64)
    batch = csr_array((counts, columns, indptr), shape=total.shape)
    return total + batch if total.nnz else batch


def _compact_spans(array: np.ndarray, spans: list[slice]) -> np.ndarray:
    """Move the `spans` of `array` to its front, in place, and return their concatenation."""
    end = 0
    for span in spans:
        start, end = end, end + span.stop - span.start
        array[start:end] = array[span]
    return array[:end]


@kernel
def _sort_positions_by_word(tokens: Any, cursors: Any, positions: Any) -> None:
    """The scatter step of a counting sort. `cursors` starts as each word's offset in `positions`."""
    for position in range(len(tokens)):
        if tokens[position] != BOUNDARY:
            positions[cursors[tokens[position]]] = position
            cursors[tokens[position]] += 1


@kernel
def _gather_rows(
    tokens: Any,
    overlap: int,
    weights: Any,
    positions: Any,
    offsets: Any,
    word_count: int,
    row_lengths: Any,
    columns: Any,
    counts: Any,
) -> int:
    """Write consecutive CSR rows to `row_lengths`, `columns` and `counts`, and return the number of nonzeros.

    A row is summed in a dense accumulator. `column_bitmap` has a bit for each nonzero column, and `group_bitmap` a bit
    for each nonzero 64-bit word of it. Scanning the set bits yields the columns in sorted order.
    """
    accumulator = np.zeros(word_count)
    column_bitmap = np.zeros(word_count // 64 + 1, np.uint64)
    group_bitmap = np.zeros(word_count // 4096 + 1, np.uint64)
    window, nnz = len(weights), 0
    for row in range(len(row_lengths)):
        for occurrence in range(offsets[row], offsets[row + 1]):
            position = load_scalar(positions, occurrence)
            later_position = load_scalar(positions, min(occurrence + PREFETCH_DISTANCE, len(positions) - 1))
            prefetch(tokens, later_position - window)
            prefetch(tokens, later_position + window)
            for step in (-1, 1):
                for distance in range(min(window, position if step < 0 else len(tokens) - 1 - position)):
                    neighbour = position + step * (distance + 1)
                    if load_scalar(tokens, neighbour) == BOUNDARY:
                        break
                    if position >= overlap or neighbour >= overlap:
                        column = np.uint64(load_scalar(tokens, neighbour))
                        accumulator[column] += load_scalar(weights, distance)
                        column_bitmap[column >> WORD_SHIFT] |= ONE << (column & BIT_INDEX_MASK)
                        group_bitmap[column >> GROUP_SHIFT] |= ONE << (column >> WORD_SHIFT & BIT_INDEX_MASK)

        row_start = nnz
        for group_index in range(len(group_bitmap)):
            group_bits, group_bitmap[group_index] = group_bitmap[group_index], 0
            while group_bits:
                bitmap_index = np.uint64(group_index) << WORD_SHIFT | trailing_zeros(group_bits)
                column_bits, column_bitmap[bitmap_index] = column_bitmap[bitmap_index], 0
                while column_bits:
                    column = bitmap_index << WORD_SHIFT | trailing_zeros(column_bits)
                    columns[nnz], counts[nnz] = column, accumulator[column]
                    accumulator[column] = 0
                    nnz += 1
                    column_bits &= column_bits - ONE
                group_bits &= group_bits - ONE
        row_lengths[row] = nnz - row_start
    return nnz
