"""Copy a source's entries to temporary files, because its shape and id order are known only after the last entry."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphsvd.backends.cpu.graph import entries
from graphsvd.errors import InputError
from graphsvd.formats.entries import EntryChunk
from graphsvd.formats.graph_directory.store import append_array
from graphsvd.storage import atomic


class Segment(NamedTuple):
    """A temporary file of consecutive entries."""

    path: Path
    record_dtype: np.dtype

    def read_entries(self) -> EntryChunk:
        records = np.fromfile(self.path, self.record_dtype)
        times = records["time"] if "time" in (self.record_dtype.names or ()) else None
        return EntryChunk(records["row"], records["column"], records["value"], times)


class StagedEntries:
    """The entries that a reader emits, in source order, in segments of `segment_size` entries."""

    def __init__(self, directory: Path, segment_size: int) -> None:
        self.segments: list[Segment] = []
        self.entry_count = 0
        self.has_times = True
        # Each segment has the narrowest dtype that represents its values exactly. This one represents all of them.
        self.value_dtype = np.dtype(np.int8)
        self._directory = directory
        self._segment_size = segment_size
        self._pending_chunks: list[EntryChunk] = []
        self._pending_count = 0
        self._block_row_offset = 0

    def add_part(self, part: Any) -> None:
        """Add an `EntryChunk` or a block of consecutive rows. This is the `emit` callback of a reader."""
        if not isinstance(part, EntryChunk):
            block = sparse.coo_array(part)
            part = EntryChunk(block.row + self._block_row_offset, block.col, block.data)
            self._block_row_offset += block.shape[0]
        if part.values.dtype.kind == "c":
            raise InputError("a complex matrix cannot be converted out of core: --dtype complex128 builds it in memory")
        self.has_times &= part.times is not None
        self.entry_count += len(part.rows)
        self._pending_chunks.append(part)
        self._pending_count += len(part.rows)
        if self._pending_count >= self._segment_size:
            self.flush()

    def flush(self) -> None:
        """Write the entries that are still in memory."""
        chunks, self._pending_chunks, self._pending_count = self._pending_chunks, [], 0
        if not chunks:
            return
        values = np.concatenate([chunk.values for chunk in chunks], dtype=float)
        fields = {
            "row": np.concatenate([chunk.rows for chunk in chunks], dtype=np.int32),
            "column": np.concatenate([chunk.columns for chunk in chunks], dtype=np.int32),
            "value": values.astype(entries.find_narrowest_dtype(values), copy=False),
        }
        if self.has_times:
            fields["time"] = np.concatenate([chunk.times for chunk in chunks if chunk.times is not None])
        self.value_dtype = np.result_type(self.value_dtype, fields["value"].dtype)
        for records in _pack_records(fields, self._segment_size):
            segment = Segment(self._directory / f"segment{len(self.segments)}", records.dtype)
            # A reader that is calling `emit` would report an OSError as a failure to read its own file.
            with atomic.translate_write_errors(self._directory):
                append_array(segment.path, records)
            self.segments.append(segment)


def _pack_records(fields: dict[str, np.ndarray], segment_size: int) -> Iterator[np.ndarray]:
    """Interleave the arrays into structured arrays of about `segment_size` records."""
    record_dtype = np.dtype([(name, array.dtype) for name, array in fields.items()])
    segment_count = max(1, len(fields["row"]) // segment_size)
    for arrays in zip(*(np.array_split(array, segment_count) for array in fields.values()), strict=True):
        yield np.rec.fromarrays(arrays, record_dtype)
