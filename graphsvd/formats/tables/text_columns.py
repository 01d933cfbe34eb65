"""Read a table's columns as strings, for files that accompany a matrix, such as titles or pairs to predict."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.formats.options import Column, ReadSettings
from graphsvd.formats.tables import cells, column_names, opening
from graphsvd.formats.tables.table_reader import TableReader
from graphsvd.storage import ids


class TextColumns(NamedTuple):
    """A table's header, if it has one, and an array of str for each column."""

    header: list[str] | None
    columns: list[np.ndarray]


def read_columns(source: Any, columns: str | Sequence[Column] | None = None) -> TextColumns:
    """Read all columns of a path or a frame, or those in `columns`. A missing cell becomes "".

    In a table without numbers, a header is recognised only by its names: those in `columns`, or common ones such as
    "user,item" and "movieId,title".
    """
    selected = [column for column in column_names.parse_column_list(columns) if column is not None]
    readers = opening.open_tables([source], ReadSettings(), selected)
    first = readers[0]
    if not first.names:
        raise InputError(f"{first.name} is empty")
    indices = [first.find_column(column) for column in selected] or list(range(len(first.names)))
    header = [first.names[index] for index in indices] if first.has_header else None
    return TextColumns(header, read_string_arrays(readers, indices))


def read_string_arrays(readers: list[TableReader], indices: list[int]) -> list[np.ndarray]:
    groups = [[index] for index in indices]
    batches = list(chain.from_iterable(opening.map_row_batches(readers, groups, lambda _, __, batch: batch.arrays)))
    return [join_as_strings([batch[index] for batch in batches], readers[0]) for index in range(len(indices))]


def join_as_strings(arrays: list[Any], reader: TableReader) -> np.ndarray:
    """Join the Arrow chunks of a column of any type into one array of str."""
    texts = pa.chunked_array([ids.to_arrow_strings(array) for array in arrays], pa.large_string()).fill_null("")
    return np.array((cells.unescape_formulas(texts) if reader.is_escaped else texts).to_pylist(), ids.STRING_DTYPE)
