"""Delimited text whose cells are documents.

Unlike in a table of numbers, a line that begins with # is data, blanks never separate cells, a cell may span any
number of lines, and a single column is valid.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mean

import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.tables import column_names, dialect, header
from graphsvd.formats.tables.dialect import Dialect, Row, UnclosedQuoteError
from graphsvd.formats.tables.frames import ArrowTableReader
from graphsvd.formats.tables.table_reader import get_sample_row_count

SAMPLE_CHARACTERS = 2**18
SEPARATOR_SAMPLE_ROWS = 100
SHORT_NAME = re.compile(r"(?:[^\W\d][\w.-]*)?")
MIN_LENGTH_RATIO = 3  # The documents are at least this many times as long as a name above them.


def open_prose(
    path: Path,
    name: str,
    has_header: bool | None,
    expected_names: Sequence[str],
    encoding: str | None,
    sample_only: bool,
) -> ArrowTableReader:
    with files.open_text(path, encoding) as stream:
        text = stream.read(SAMPLE_CHARACTERS if sample_only else -1).removeprefix("\ufeff").encode()
        is_truncated = bool(stream.read(1))
    separator = _infer_separator(text)
    try:
        rows = _split_rows(text, separator, None, strict=not is_truncated)
    except UnclosedQuoteError as error:
        raise InputError(f"{name}, line {error.line_index + 1}: {error}") from error
    if is_truncated and len(rows) > 2:
        rows.pop()
    column_count = dialect.find_column_count(rows)
    sample = [row.cells for row in rows[: get_sample_row_count(column_count)]]
    header_index, start = _find_header(sample, column_count, has_header, expected_names, separator)
    names = [] if header_index is None else sample[header_index]
    body = [row for row in rows[start:] if row.cells != names or column_count == 1]
    for row in body:
        if len(row.cells) != column_count:
            raise InputError(
                f"{name}, line {row.line_index + 1}: {len(row.cells)} cell(s), where the other rows have {column_count}"
            )
    columns = [pa.array([row.cells[index] for row in body], pa.large_string()) for index in range(column_count)]
    table = pa.table(columns, [""] * (column_count - len(names)) + names)
    description = header.describe_text(separator, bool(names), start - bool(names), len(rows) - start - len(body))
    reader = ArrowTableReader(table, name, description, in_memory=False)
    reader.has_header, reader.index_columns = bool(names), header.find_index_columns(reader.names) if names else []
    return reader


def _split_rows(text: bytes, separator: str, row_limit: int | None, strict: bool = True) -> list[Row]:
    """Split text with quoting. Files without commas or semicolons often have none, so that is tried second."""
    is_padded = dialect.infer_quoting(separator, text[:SAMPLE_CHARACTERS]).is_padded and _has_padded_header(text)
    quoted = Dialect(separator, is_quoted=True, is_padded=is_padded)
    text = quoted.normalise_text(text) if is_padded or separator == "::" else text
    try:
        return list(islice(quoted.split_rows(text, strict or separator not in ",;"), row_limit))
    except UnclosedQuoteError:
        if separator in ",;":
            raise
    return list(islice(Dialect(separator, is_quoted=False).split_rows(text), row_limit))


def _has_padded_header(text: bytes) -> bool:
    """Return whether the first line has a space after each separator. Otherwise `, "` is ordinary punctuation."""
    return bool(re.match(rb"[^,;|\t\n]+(?:[,;|\t] [^,;|\t\n]+)+\n", text))


def _infer_separator(text: bytes) -> str:
    """Return the separator that splits the most rows evenly, or else one that splits the first row."""
    if column_names.is_text_name(text[: text.find(b"\n")][:100].decode(errors="replace")):
        return dialect.UNIT_SEPARATOR
    agreements, first_row_separators = {}, []
    for separator in [separator for separator in dialect.SEPARATORS if separator != " "]:
        if separator.encode() not in text[:SAMPLE_CHARACTERS]:
            continue
        with suppress(UnclosedQuoteError):
            if any(len(row.cells) > 1 for row in _split_rows(text, separator, 1)):
                first_row_separators.append(separator)
            rows = _split_rows(text, separator, SEPARATOR_SAMPLE_ROWS, strict=False)
            column_count = dialect.find_column_count(rows)
            agreements[separator] = sum(len(row.cells) == column_count > 1 for row in rows) / max(1, len(rows))
    if max(agreements.values(), default=0) > 0.5:
        return max(agreements, key=agreements.__getitem__)
    return next(iter(first_row_separators), dialect.UNIT_SEPARATOR)


def _find_header(
    rows: list[list[str]], column_count: int, has_header: bool | None, expected_names: Sequence[str], separator: str
) -> tuple[int | None, int]:
    """Return the index of the header, if there is one, and the index of the first document."""
    full_rows = [index for index, row in enumerate(rows) if len(row) == column_count]
    untitled_rows = [index for index in full_rows if sum(map(bool, rows[index])) >= min(2, column_count)]
    if has_header is not False and untitled_rows:
        first = untitled_rows[0]
        if _is_header(rows[first], [rows[index] for index in full_rows if index > first]):
            return first, first + 1
        index = header.find_header(rows, column_count, has_header, expected_names, separator).header_index
        if index is not None and (column_count > 1 or index == 0):
            return index, index + 1
    return None, next((index for index, row in enumerate(rows) if len(row) > 1), 0)


def _is_header(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether a row names a column of documents, or is far shorter than the documents below it."""
    if any(map(column_names.is_text_name, row)):
        return True
    document_length = max((mean(map(len, column)) for column in zip(*rows_below, strict=True)), default=0)
    is_short = all(SHORT_NAME.fullmatch(name) and MIN_LENGTH_RATIO * len(name) < document_length for name in row)
    return is_short and all(row)
