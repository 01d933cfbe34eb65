"""Records as dicts: JSON Lines, a JSON array of objects, or a Python list. The whole table is held in memory.

Python's parser is used because Arrow's converts strings that resemble dates, and rejects a column of mixed types.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.tables import arrow_columns
from graphsvd.formats.tables.frames import ArrowTableReader
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_ROWS

BATCH_RECORDS = 2**13  # Only this many records of JSON Lines are Python objects at a time.
BYTES_PER_CELL = 16
MAX_CELLS_PER_VALUE = 100  # Records that fill a smaller fraction of their table do not share a set of fields.
ALWAYS_ALLOWED_CELLS = 2**22


def open_json(path: Path, encoding: str | None, sample_only: bool) -> ArrowTableReader:
    with files.open_text(path, encoding, "replace") as stream:
        records = islice(_iterate_records(stream, path), MAX_SAMPLE_ROWS if sample_only else None)
        table = convert_records(records, str(path))
    return ArrowTableReader(table, str(path), "JSON records", in_memory=False)


def convert_records(records: Iterable[Mapping[Any, Any]], source_name: str) -> Any:
    """Convert records to an Arrow table with a column for each key. An absent key becomes a null."""
    chunks_by_key: dict[Any, list[Any]] = {}
    row_count = value_count = 0
    for batch in batched(records, BATCH_RECORDS):  # noqa: B911, RUF100 (`strict` needs Python 3.13)
        for key in dict.fromkeys(chain.from_iterable(batch)):
            if key not in chunks_by_key:
                chunks_by_key[key] = [pa.nulls(row_count)]
        row_count, value_count = row_count + len(batch), value_count + sum(map(len, batch))
        cell_count = row_count * len(chunks_by_key)
        if cell_count > max(ALWAYS_ALLOWED_CELLS, MAX_CELLS_PER_VALUE * value_count):
            raise InputError(
                f"{source_name} is not a table: its first {row_count:,} records have {len(chunks_by_key):,} "
                "different keys; write one record for each row, column and value"
            )
        memory.require_memory(BYTES_PER_CELL * cell_count, f"reading {source_name}")
        for key, chunks in chunks_by_key.items():
            chunks.append(arrow_columns.convert_objects([record.get(key) for record in batch]))
    names = arrow_columns.convert_to_strings([str(key) for key in chunks_by_key]).to_pylist()
    return pa.table([arrow_columns.concatenate_chunks(chunks) for chunks in chunks_by_key.values()], names)


def _iterate_records(stream: IO[str], path: Path) -> Iterator[dict[str, Any]]:
    lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
    first_number, first_line = next(lines, (1, ""))
    first_line = first_line.lstrip("\ufeff \t")
    if first_line.startswith("[") or first_line.strip() == "{":
        yield from _get_document_records(_parse_json(first_line + stream.read(), path, first_number), path)
        return
    first_record = _parse_json(first_line, path, first_number)
    second_line = list(islice(lines, 1))
    if not second_line and files.get_format_suffix(path) not in (".jsonl", ".ndjson"):
        yield from _get_document_records(first_record, path)
        return
    yield first_record
    for number, line in chain(second_line, lines):
        record = _parse_json(line.removeprefix("\ufeff"), path, number)
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: the line is not a JSON object")
        yield record


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + text.count("\n", 0, min(error.pos, len(text) - 1))
        raise InputError(f"{path}, line {line}: the text is not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"{path}, line {first_line}: the JSON is nested too deeply or has too long a number"
        ) from error


def _get_document_records(document: Any, path: Path) -> Sequence[dict[str, Any]]:
    """Return the records of a whole JSON document: an array of objects, or one object without nested values."""
    if isinstance(document, list) and all(isinstance(record, dict) for record in document):
        return document
    if isinstance(document, dict) and not any(isinstance(value, dict | list) for value in document.values()):
        return [document]
    raise InputError(
        f"{path} is JSON, but not an array of records or one record a line; in pandas, save it with orient='records'"
    )
