"""Read any table as an Arrow table of records, for callers that do not want a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.formats.input_kinds import InputKind, classify_input, create_type_error
from graphsvd.formats.options import Column, ReadSettings
from graphsvd.formats.tables import arrow_columns, opening
from graphsvd.formats.tables.table_reader import TableReader


@dataclass(frozen=True, eq=False)
class RecordTable:
    """A table in its own order.

    Attributes:
        table: the records. The columns of delimited text are strings, and those of other sources keep their types.
        has_header: whether the source names its columns. A column without a name is named "".
        index_columns: the indices of the columns in which pandas or R stores row labels.
        name: the name of the first source, for error messages.
        description: how the source was read.
    """

    table: Any
    has_header: bool
    index_columns: Sequence[int]
    name: str
    description: str
    _reader: TableReader = field(repr=False)

    @property
    def names(self) -> list[str]:
        return self.table.column_names

    def find_column(self, column: Column) -> int:
        """Return the index of a column that is given by its name or by its number from 1."""
        return self._reader.find_column(column)


def read_table(
    source: Any,
    *,
    header: bool | None = None,
    key: str | None = None,
    mentioned: Sequence[Column | None] = (),
    encoding: str | None = None,
    prose: bool = False,
    sample_only: bool = False,
) -> RecordTable:
    """Read a file, a directory, a frame, a list of those, or a list of dicts. Columns are matched by name.

    Args:
        header: whether delimited text has a header. By default this is inferred.
        key: the worksheet to read from a workbook.
        mentioned: the columns that the user has named, which help to identify the header.
        encoding: the encoding of JSON and prose. By default it is UTF-8, UTF-16 or UTF-32.
        prose: whether the cells of delimited text are documents, as the module `prose` describes.
        sample_only: read only the first rows of the first table.
    """
    kind = classify_input(source)
    if kind not in (InputKind.PATH, InputKind.FRAME, InputKind.SOURCE_LIST, InputKind.MAPPINGS):
        raise create_type_error(source)
    sources = list(source) if kind == InputKind.SOURCE_LIST else [source]
    text_options = opening.TextOptions(encoding, prose, sample_only)
    all_readers = opening.open_tables(sources, ReadSettings(header=header, key=key), mentioned, text_options)
    readers = [reader for reader in all_readers if reader.names]
    if not readers:
        raise InputError(f"{all_readers[0].name} is empty")
    first = readers[0]
    parts = []
    for reader in readers[: 1 if sample_only else None]:
        groups = opening.match_columns(first, reader, [[index] for index in range(len(first.names))])
        for segment in reader.iterate_segments(groups):
            parts.append(reader.read_arrays(segment, [index for (index,) in groups]))
            if sample_only:
                break
    columns = [arrow_columns.concatenate_chunks([part[index] for part in parts]) for index in range(len(first.names))]
    table = pa.table(columns, first.names)
    return RecordTable(
        table, first.has_header, first.index_columns, first.name, opening.describe_tables(readers), first
    )
