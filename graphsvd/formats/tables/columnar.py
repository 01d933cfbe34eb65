"""The base class of tables whose columns have types."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphsvd.formats.entries import CHUNK_ENTRIES
from graphsvd.formats.tables import arrow_columns, cells
from graphsvd.formats.tables.table_reader import ColumnGroups, ColumnSample, RowBatch, TableReader

MAX_BATCH_CELLS = 2**22  # This bounds the memory of one batch of a wide table.
UNNAMED_INDEX = "__index_level_0__"


class RangeIndex(NamedTuple):
    """A pandas RangeIndex, which Arrow stores in a schema's metadata instead of in a column."""

    name: str
    labels: range

    @property
    def is_default(self) -> bool:
        return self.name == UNNAMED_INDEX and (self.labels.start, self.labels.step) == (0, 1)

    def to_arrow(self, rows: slice) -> Any:
        labels = self.labels[rows]
        return pa.array(np.arange(labels.start, labels.stop, labels.step))


class TypedTableReader(TableReader):
    """A segment has a `start`, which is the index of its first row."""

    def __init__(
        self, name: str, description: str, names: list[str], is_numeric: Sequence[bool], index_columns: list[int]
    ) -> None:
        super().__init__()
        self.name, self.description = name, description
        self.is_numeric, self.index_columns = np.array(is_numeric, bool), index_columns
        self.names = ["" if name.startswith("__index_level_") else name for name in names]
        self.has_header = any(name not in ("", str(index)) for index, name in enumerate(self.names))

    @abstractmethod
    def read_first_cells(self, index: int) -> Any:
        """Return the first `get_sample_row_count` cells of a column, as an Arrow array."""

    def read_sample(self, index: int) -> ColumnSample:
        with arrow_columns.translate_errors(self.name):
            stored = self.read_first_cells(index)
            array = arrow_columns.normalise_column(stored)
            if pa.types.is_timestamp(array.type):  # Formatting a zone would need a time zone database.
                array = array.cast(pa.timestamp(array.type.unit))
            # Categories are not quantities, even if they are numbers. Decimals are, though they are read as strings.
            is_text = pa.types.is_dictionary(stored.type) or (
                cells.is_text(array) and not pa.types.is_decimal(stored.type)
            )
            return ColumnSample(self.names[index], array.cast(pa.string()).fill_null("").to_pylist(), is_text)

    def parse_segment(self, segment: Any, groups: ColumnGroups) -> RowBatch:
        with arrow_columns.translate_errors(self.name):
            arrays = [
                arrow_columns.concatenate_columns(
                    list(map(arrow_columns.normalise_column, self.read_arrays(segment, group)))
                )
                for group in groups
            ]
        first_row = segment.start + 1
        return RowBatch(arrays, len(arrays[0]) // len(groups[0]), lambda row: f"{self.name}, row {first_row + row}")


def find_index_columns(schema: Any) -> list[int]:
    """Return the indices of the columns that hold a pandas index."""
    names = [
        descriptor if isinstance(descriptor, str) else _get_range_name(descriptor)
        for descriptor in (schema.pandas_metadata or {}).get("index_columns", [])
    ]
    return [schema.names.index(name) for name in names if name in schema.names]


def find_range_index(schema: Any, row_count: int) -> RangeIndex | None:
    """Return the RangeIndex in a schema's metadata, unless the table has since lost or gained rows."""
    for descriptor in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(descriptor, dict) and descriptor["kind"] == "range":
            labels = range(descriptor["start"], descriptor["stop"], descriptor["step"])
            if len(labels) == row_count and _get_range_name(descriptor) not in schema.names:
                return RangeIndex(_get_range_name(descriptor), labels)
    return None


def _get_range_name(descriptor: dict[str, Any]) -> str:
    return UNNAMED_INDEX if descriptor["name"] is None else str(descriptor["name"])


def get_batch_row_count(groups: ColumnGroups) -> int:
    return max(1, min(CHUNK_ENTRIES, MAX_BATCH_CELLS // sum(map(len, groups))))
