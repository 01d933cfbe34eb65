"""The protocol that every matrix reader follows, and the size limits of a matrix.

A reader is a function `scan(source, options, emit) -> MatrixLayout`. It calls `emit` either with `EntryChunk`s, or with
blocks of consecutive rows as arrays or CSR matrices. It holds only a few at a time, so the same reader can fill a
matrix in memory or a graph on disk.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.options import MAX_DIMENSION, ReadSettings, create_ambiguity_error, create_option_error
from graphsvd.storage.ids import STRING_DTYPE

MAX_ENTRIES = 10**12
# The offsets of this many rows take 64 MB, so such a dimension is accepted whatever the entry count.
ALWAYS_ALLOWED_DIMENSION = 2**24
# Above this ratio of a dimension to the entry count, the shape alone would take far more memory than the file.
MAX_DIMENSION_PER_ENTRY = 1000
CHUNK_ENTRIES = 2**16  # The arrays of a chunk of this size stay in the level 2 cache.
HASH_MULTIPLIER = 0x4F1BBCDCBFA53E0B  # This is 2**63 divided by the golden ratio, and odd.
MAX_EXCERPT_LENGTH = 40

Locator = Callable[[int], str]
"""Maps the index of an item in a chunk to its location for an error message, such as "ratings.csv, line 7"."""

EmitCallback = Callable[[Any], None]


class EntryChunk(NamedTuple):
    """Consecutive entries in the order of the file. Rows and columns are int32 and count from 0."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None


class AxisLayout(NamedTuple):
    """The rows or the columns. If there is an `index_map`, the code i in a chunk stands for index `index_map[i]`."""

    size: int
    ids: np.ndarray | None = None
    index_map: np.ndarray | None = None

    @classmethod
    def from_ids(cls, labels: Iterable[str]) -> Self:
        ids = np.array(list(labels), STRING_DTYPE)
        return cls(len(ids), ids)


class MatrixLayout(NamedTuple):
    """What a reader knows after it has emitted the whole matrix. `Data` documents the fields that it shares.

    Attributes:
        merged_duplicate_count: the number of duplicate entries that the reader has already summed.
        time_error: why the times could not be parsed. It is raised only if a pair repeats.
        is_binary: whether every stored value is 1, however often its pair is listed.
    """

    rows: AxisLayout
    columns: AxisLayout
    description: str
    lists_entries: bool = True
    has_values: bool = True
    column_reader: Any = None
    merged_duplicate_count: int = 0
    time_error: InputError | None = None
    is_binary: bool = False
    value_name: str = ""
    dropped_count: int = 0


def mirror_entries(chunk: EntryChunk, mirror: Callable[[np.ndarray], np.ndarray] = np.positive) -> EntryChunk:
    """Append the transpose of each off-diagonal entry, with `mirror` applied to its value."""
    off_diagonal = chunk.rows != chunk.columns
    return EntryChunk(
        np.append(chunk.rows, chunk.columns[off_diagonal]),
        np.append(chunk.columns, chunk.rows[off_diagonal]),
        np.append(chunk.values, mirror(chunk.values[off_diagonal])),
        None if chunk.times is None else np.append(chunk.times, chunk.times[off_diagonal]),
    )


class EdgeSymmetriser:
    """Wraps an `emit` callback, and passes each edge on in both directions."""

    def __init__(self, emit: EmitCallback) -> None:
        self._emit = emit
        self._direction_hash = 0  # The hashes of (a, b) and (b, a) cancel in this sum.
        self._has_off_diagonal = False

    def add_edges(self, chunk: Any) -> None:
        if not isinstance(chunk, EntryChunk):
            raise create_option_error("{} is for a list of edges, and this is a whole matrix", symmetric=True)
        low, high = np.minimum(chunk.rows, chunk.columns), np.maximum(chunk.rows, chunk.columns)
        hashes = (low.astype(np.int64) << 32 | high) * HASH_MULTIPLIER
        self._direction_hash += int(((hashes ^ hashes >> 32) * np.sign(chunk.rows - chunk.columns)).sum())
        self._has_off_diagonal |= bool((low != high).any())
        # Ordering each pair first makes duplicates="last" keep the same entry in both directions.
        self._emit(mirror_entries(chunk._replace(rows=low, columns=high)))

    def finish_layout(self, layout: MatrixLayout, name: str, options: ReadSettings) -> MatrixLayout:
        """Return the layout of the undirected graph. In a list without weights, every edge has the weight 1."""
        if layout.rows.index_map is not layout.columns.index_map:
            message = f"{name} numbers its rows and columns differently, so {{}} cannot apply"
            raise create_option_error(message, symmetric=True)
        has_both_directions = self._has_off_diagonal and self._direction_hash % 2**64 == 0
        if has_both_directions and layout.has_values and options.duplicates == "sum":
            problem = f"{name} lists every edge in both directions already"
            raise create_ambiguity_error(problem, {"this matrix": {"square": True}})
        description = f"{layout.description}, each edge in both directions"
        return layout._replace(description=description, is_binary=layout.is_binary or not layout.has_values)


def check_limits(name: object, rows: int, columns: int, entries: int) -> None:
    """Reject a matrix that exceeds the size limits, before any memory is allocated for it."""
    if max(rows, columns) > MAX_DIMENSION:
        raise InputError(f"{name}: {rows:,} x {columns:,} is past the limit of {MAX_DIMENSION:,} rows or columns")
    if entries > MAX_ENTRIES:
        raise InputError(f"{name}: {entries:,} entries are past the limit of {MAX_ENTRIES:,}")
    if max(rows, columns) > max(ALWAYS_ALLOWED_DIMENSION, MAX_DIMENSION_PER_ENTRY * entries):
        raise InputError(
            f"{name}: {rows:,} x {columns:,} is too large a shape for {entries:,} entries; "
            "pass them as a table, in which unused ids take no memory"
        )


def convert_to_indices(numbers: np.ndarray, first: int, size: int, quantity_name: str, locate: Locator) -> np.ndarray:
    """Convert row or column numbers that count from `first` to int32 indices that count from 0."""
    with np.errstate(invalid="ignore"):
        indices = (numbers - first).astype(np.int32)
    is_invalid = (indices != numbers - first) | (indices < 0) | (indices >= size)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"{locate(index)}: the {quantity_name} {numbers[index]:.15g} is not a whole number "
            f"from {first} to {first + size - 1}"
        )
    return indices


def check_finite(values: np.ndarray, locate: Locator) -> np.ndarray:
    """Return `values`, or raise if one of them is NaN or infinite."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        index = int(is_finite.argmin())
        raise InputError(f"{locate(index)}: the value {values.flat[index]} is not a finite number")
    return values


def quote_excerpt(text: str | bytes) -> str:
    """Quote text from a file for an error message, shortened and on one line."""
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return repr(text if len(text) <= MAX_EXCERPT_LENGTH else text[: MAX_EXCERPT_LENGTH - 3] + "...")
