"""Parquet files, and directories of them.

pyarrow.dataset is not used, because its scanner reads ahead without a memory bound and its paths must be UTF-8.
"""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from graphsvd.formats import files
from graphsvd.formats.tables import arrow_columns, columnar
from graphsvd.formats.tables.table_reader import ColumnGroups, get_sample_row_count

READ_BUFFER_BYTES = 2**20  # Without a buffer size, Arrow reads a whole row group at once.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetSegment(NamedTuple):
    start: int
    arrays: dict[int, Any]


class ParquetPart(NamedTuple):
    """One file. Its metadata is parsed once, because the sample of each column opens the file again."""

    path: Path
    metadata: Any
    schema: Any
    partition_values: dict[str, str | None]


class ParquetTableReader(columnar.TypedTableReader):
    """One file, or the files under a directory. Subdirectories that are named `key=value` become columns."""

    def __init__(self, path: Path, part_paths: list[Path], omitted_file_count: int = 0) -> None:
        with arrow_columns.translate_errors(str(path)):
            self._parts = [_read_part(part_path, path) for part_path in part_paths]
            self._schema = schema = _unify_schemas(self._parts)
            index_columns = columnar.find_index_columns(schema)
        description = f"Parquet, {len(part_paths):,} files" if len(part_paths) > 1 else "Parquet"
        if omitted_file_count:
            description += f", leaving out {omitted_file_count:,} other file(s)"
        is_numeric = [arrow_columns.is_number_type(field.type) for field in schema]
        super().__init__(str(path), description, schema.names, is_numeric, index_columns)

    def read_first_cells(self, index: int) -> Any:
        row_count, chunks = get_sample_row_count(len(self.names)), []
        with closing(self._read_segments([index], row_count)) as segments:
            for segment in segments:
                chunks.append(segment.arrays[index])
                if segment.start + len(chunks[-1]) >= row_count:
                    break
        return pa.chunked_array(chunks, self._schema.field(index).type)[:row_count]

    def iterate_segments(self, groups: ColumnGroups) -> Generator[ParquetSegment]:
        indices = sorted({index for group in groups for index in group})
        with arrow_columns.translate_errors(self.name):
            yield from self._read_segments(indices, columnar.get_batch_row_count(groups))

    def read_arrays(self, segment: ParquetSegment, indices: Sequence[int]) -> list[Any]:
        return [segment.arrays[index] for index in indices]

    def _read_segments(self, indices: list[int], batch_row_count: int) -> Generator[ParquetSegment]:
        fields = {index: self._schema.field(index) for index in indices}
        start = 0
        for part in self._parts:
            stored_names = {field.name for field in fields.values()}.intersection(part.schema.names)
            range_index, part_start = columnar.find_range_index(part.schema, part.metadata.num_rows), start
            with _open_file(part.path, part.metadata) as file:
                for batch in file.iter_batches(batch_row_count, columns=sorted(stored_names), use_threads=False):
                    arrays = {}
                    for index, field in fields.items():
                        if field.name in stored_names:
                            array = batch[field.name]
                        elif range_index and field.name == range_index.name:
                            array = range_index.to_arrow(slice(start - part_start, start - part_start + len(batch)))
                        else:
                            array = pa.repeat(part.partition_values.get(field.name), len(batch))
                        arrays[index] = array.cast(field.type)
                    yield ParquetSegment(start, arrays)
                    start += len(batch)


@contextmanager
def _open_file(path: Path, metadata: Any = None) -> Iterator[Any]:
    with pa.OSFile(os.fsencode(path.absolute())) as stream:
        yield parquet.ParquetFile(stream, metadata=metadata, buffer_size=READ_BUFFER_BYTES, pre_buffer=False)


def _read_part(path: Path, root: Path) -> ParquetPart:
    names = (files.decode_utf8(os.fsencode(name)) for name in path.relative_to(root).parts[:-1])
    pairs = (name.split("=", 1) for name in names if "=" in name)
    partition_values = {unquote(key): None if value == NULL_PARTITION else unquote(value) for key, value in pairs}
    with _open_file(path) as file:
        return ParquetPart(path, file.metadata, file.schema_arrow, partition_values)


def _unify_schemas(parts: list[ParquetPart]) -> Any:
    """Return the union of the files' columns, their partition keys, and a RangeIndex that is not pandas' default."""
    schema = pa.unify_schemas([part.schema for part in parts], promote_options="permissive")
    # A partition's values are strings, so that user=007 does not become 7.
    extra_types = {key: pa.string() for part in parts for key in part.partition_values}
    range_index = columnar.find_range_index(parts[0].schema, parts[0].metadata.num_rows)
    if range_index and not range_index.is_default:
        extra_types[range_index.name] = pa.int64()
    extra_fields = [field for field in extra_types.items() if field[0] not in schema.names]
    return pa.schema([*schema, *extra_fields], schema.metadata)
