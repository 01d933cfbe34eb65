"""Open each source as a `TableReader`, and process several readers as one table."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from graphsvd.errors import InputError
from graphsvd.formats import files, workbook
from graphsvd.formats.input_kinds import is_instance_of
from graphsvd.formats.options import OptionError, ReadSettings
from graphsvd.formats.tables import frames, json_records, prose
from graphsvd.formats.tables.delimited import DelimitedTableReader
from graphsvd.formats.tables.table_reader import ColumnGroups, RowBatch, TableReader

# These formats keep the files of deleted rows, and only their transaction logs say which files are current.
TRANSACTION_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


class TextOptions(NamedTuple):
    """The arguments of `read_table` that apply to text files."""

    encoding: str | None = None
    is_prose: bool = False
    sample_only: bool = False


def open_tables(
    sources: list[Any], options: ReadSettings, mentioned: Sequence[Any] = (), text_options: TextOptions | None = None
) -> list[TableReader]:
    """Open paths, frames and lists of dicts. The `mentioned` columns help to identify a header."""
    expected_names = [column for column in mentioned if isinstance(column, str) and not column.isdecimal()]
    encoding, is_prose, sample_only = text_options or TextOptions()

    def open_delimited(path: Path, name: str, encoding: str | None) -> TableReader:
        if is_prose:
            return prose.open_prose(path, name, options.header, expected_names, encoding, sample_only)
        return DelimitedTableReader(path, name, options, expected_names)

    def open_file(path: Path) -> TableReader:
        head = files.FileHead.from_path(path)
        if head.is_parquet:
            return _open_parquet(path, [path])
        if head.is_json:
            return json_records.open_json(path, encoding, sample_only)
        if not workbook.matches_head(head):
            return open_delimited(path, str(path), encoding)
        worksheet = workbook.extract_worksheet(path, options.key)
        reader = open_delimited(worksheet.path, str(path), None)
        reader.worksheet = worksheet
        return reader

    readers: list[TableReader] = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            readers += _open_directory(path, open_file, is_prose) if path.is_dir() else [open_file(path)]
        else:
            readers.append(_open_object(source))
    for reader in readers:
        reader.missing_marker = options.missing_marker
    return readers


def describe_tables(readers: list[TableReader]) -> str:
    description = readers[0].description
    if readers[0].worksheet:
        description = description.replace("text, separated by commas", "a worksheet", 1)
    return f"{len(readers)} tables, the first {description}" if len(readers) > 1 else description


def _open_object(source: Any) -> TableReader:
    if isinstance(source, TableReader):
        return source
    if is_instance_of(source, "pandas.DataFrame", "pandas.Series"):
        return frames.PandasTableReader(source)
    if isinstance(source, list | tuple):
        table = json_records.convert_records(source, "the list")
        return frames.ArrowTableReader(table, "the list", "a list of records", in_memory=True)
    return frames.ArrowTableReader.from_stream(source)


def _open_parquet(path: Path, parts: list[Path], omitted_file_count: int = 0) -> TableReader:
    from graphsvd.formats.tables.parquet import ParquetTableReader  # Text files do not need pyarrow.parquet.

    return ParquetTableReader(path, parts, omitted_file_count)


def _open_directory(directory: Path, open_file: Callable[[Path], TableReader], is_prose: bool) -> list[TableReader]:
    paths = files.list_data_files(directory)
    _reject_versioned_table(directory, paths)
    if parts := [path for path in paths if path.suffix == ".parquet" or files.FileHead.from_path(path).is_parquet]:
        return [_open_parquet(directory, parts, len(paths) - len(parts))]
    if is_prose:
        return list(map(open_file, paths))
    try:
        for path in paths:
            if path.parent != directory or files.FileHead.from_path(path).is_binary:
                raise InputError(f"{path} is binary, or in a subdirectory")
        readers = list(map(open_file, paths))
        column_counts = {len(reader.names) for reader in readers if isinstance(reader, DelimitedTableReader)} - {0}
        has_table = column_counts == {2} or any(reader.is_numeric.any() or reader.has_header for reader in readers)
        if len(column_counts) > 1 or not has_table:
            raise InputError("its files are not parts of one table")
    except InputError as error:
        cause = str(error).partition(": for ")[0] if isinstance(error, OptionError) else error
        raise InputError(
            f"{directory} is not a directory of 10x files or of the parts of a table ({cause}); "
            "to index a directory of texts, use `graphsvd lsa`"
        ) from error
    return readers


def _reject_versioned_table(directory: Path, paths: list[Path]) -> None:
    """Raise if any of the files lies inside a Delta, Hudi or Iceberg table, at any depth."""
    parents = {parent.resolve() for parent in {path.parent for path in paths}}
    for root in sorted({ancestor for parent in parents for ancestor in (parent, *parent.parents)}):
        for table_format, log_pattern in TRANSACTION_LOGS.items():
            if any(root.glob(log_pattern)):
                raise InputError(
                    f"cannot read {directory}: {root} is a {table_format} table, whose files still hold deleted rows; "
                    "export it to Parquet"
                )


def map_row_batches[Result](
    readers: list[TableReader], groups: ColumnGroups, function: Callable[[TableReader, ColumnGroups, RowBatch], Result]
) -> Iterator[list[Result]]:
    """Apply `function` to every non-empty `RowBatch` on all threads, and yield lists of results in order.

    `groups` holds column indices of the first reader. `function` receives the matching indices of its own reader.
    """

    def iterate_tasks() -> Iterator[tuple[TableReader, ColumnGroups, Any]]:
        for reader in readers:
            reader_groups = match_columns(readers[0], reader, groups)
            yield from ((reader, reader_groups, segment) for segment in reader.iterate_segments(reader_groups))

    def run_task(task: tuple[TableReader, ColumnGroups, Any]) -> list[Result]:
        reader, reader_groups, segment = task
        batch = reader.parse_segment(segment, reader_groups)
        return [function(reader, reader_groups, batch)] if batch.row_count else []

    return (list(chain.from_iterable(results)) for results in files.map_in_batches(run_task, iterate_tasks()))


def match_columns(first: TableReader, reader: TableReader, groups: ColumnGroups) -> ColumnGroups:
    """Translate column indices of `first` to those of `reader`: by name if it has a header, else by position."""
    if reader.has_header and not first.has_header:
        raise InputError(f"{reader.name} has a header and {first.name} has none; give a table with a header first")
    if reader.has_header and reader.names != first.names:
        return [[reader.find_column(first.names[index] or index + 1) for index in group] for group in groups]
    if len(reader.names) != len(first.names):
        raise InputError(f"{reader.name} has {len(reader.names)} columns, and {first.name} has {len(first.names)}")
    return groups
