"""Format word vectors as lines of fixed-point text. This is much faster than formatting each value in Python."""

from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime.jit import kernel

SIGNIFICANT_DIGITS = 8  # Of a vector's largest value. float32 has no more.
MAX_DECIMALS = 30  # float32 underflows a few orders of magnitude below this.
MAX_EXTRA_CHARACTERS = 5  # Per value: a space, a sign, a leading zero, a point and a digit from rounding up.
SPACE, NEWLINE, MINUS, POINT, ZERO = b" \n-.0"
TEN = np.uint32(10)


def format_lines(words: list[bytes], vectors: np.ndarray) -> memoryview:
    """Return one line per word, with its values. These must be float32, and below 10⁸ in magnitude."""
    max_magnitudes = np.abs(vectors).max(axis=1).astype(float)
    exponents = np.floor(np.log10(np.where(max_magnitudes, max_magnitudes, 1)))
    decimal_counts = (SIGNIFICANT_DIGITS - 1 - exponents).clip(0, MAX_DECIMALS).astype(np.int64)
    word_lines = np.frombuffer(b"\n".join([*words, b""]), np.uint8)
    max_value_length = max(SIGNIFICANT_DIGITS, int(decimal_counts.max())) + MAX_EXTRA_CHARACTERS
    text = np.empty(len(word_lines) + vectors.size * max_value_length, np.uint8)
    return text[_write_backwards(word_lines, vectors, decimal_counts, 10.0**decimal_counts, text) :].data


@kernel
def _write_backwards(word_lines: Any, vectors: Any, decimal_counts: Any, scales: Any, text: Any) -> int:
    """Fill `text` from its end, because division yields the last digit first. Return the index at which it starts."""
    cursor, word_cursor = len(text), len(word_lines) - 1
    for row in range(len(vectors) - 1, -1, -1):
        cursor -= 1
        text[cursor] = NEWLINE
        for column in range(vectors.shape[1] - 1, -1, -1):
            value = vectors[row, column]
            digits = np.uint32(abs(value) * scales[row] + 0.5)
            for _ in range(decimal_counts[row]):
                cursor -= 1
                text[np.uint64(cursor)] = ZERO + digits % TEN
                digits = np.uint32(digits // TEN)
            cursor -= 1
            text[np.uint64(cursor)] = POINT
            while True:
                cursor -= 1
                text[np.uint64(cursor)] = ZERO + digits % TEN
                digits = np.uint32(digits // TEN)
                if not digits:
                    break
            # The sign is unpredictable, so a branch would be slow. The space overwrites the minus of a positive value.
            text[np.uint64(cursor - 1)] = MINUS
            cursor -= 1 + (value < 0)
            text[np.uint64(cursor)] = SPACE
        word_cursor -= 1
        while word_cursor >= 0 and word_lines[word_cursor] != NEWLINE:
            cursor -= 1
            text[cursor] = word_lines[word_cursor]
            word_cursor -= 1
    return cursor
