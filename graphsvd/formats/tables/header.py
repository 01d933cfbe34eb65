"""Find the header of delimited text, and the first row of data."""

import re
from collections.abc import Sequence
from itertools import compress, takewhile
from typing import NamedTuple

from graphsvd.formats.tables import cells, column_names, dialect, numeric_header
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, ColumnSample

MIN_HASH_LENGTH = 8  # Ids of this length, such as hashes, share no pattern except their length.
MAX_TITLE_ROWS = 6  # A row of text further down is data, whatever it says.

type Rows = list[list[str]]


class HeaderLocation(NamedTuple):
    """The row indices of the header, if there is one, and of the first row of data, which may be ambiguous."""

    header_index: int | None
    data_start: int
    is_ambiguous: bool = False


def find_header(
    rows: Rows, column_count: int, has_header: bool | None, expected_names: Sequence[str], separator: str
) -> HeaderLocation:
    """Locate the header among the first rows. `expected_names` are columns that the user has named.

    A row that could be a malformed row of data is never skipped, so that the parser rejects it.
    """
    full_indices = [index for index, row in enumerate(rows) if len(row) == column_count]
    if not full_indices or has_header is False:
        return HeaderLocation(None, 0)
    unexamined_count = max(0, column_count - MAX_SAMPLE_COLUMNS)
    table = [row[: max(1, len(row) - unexamined_count)] for row in rows]
    lower_half = [table[index] for index in full_indices[len(full_indices) // 2 :]]
    is_numeric = [ColumnSample("", list(column)).has_numbers for column in zip(*lower_half, strict=True)]

    normalised_names = set(map(column_names.normalise_name, expected_names))
    for index in full_indices[:MAX_TITLE_ROWS]:
        has_expected_names = expected_names and normalised_names <= set(map(column_names.normalise_name, rows[index]))
        if has_expected_names or (not any(is_numeric) and _has_known_names(table[index], table)):
            return _locate_data_below(table, index, is_numeric)

    data_indices = (index for index in full_indices if _is_data(table[index], is_numeric))
    start = next((index for index in data_indices if not _is_padded_title(table[index], has_header)), full_indices[0])
    below = [table[index] for index in full_indices if index > start]
    candidates = [
        index
        for index in full_indices
        if index < start
        and not _is_malformed_data(index, table, is_numeric)
        and not _is_padded_title(table[index], has_header)
        and _count_distinct_cells(table[index]) > min(1, column_count - 2)
    ]

    def rank_candidate(index: int) -> tuple[bool, int, int]:
        return column_names.find_id_pair(table[index]) is not None, _count_distinct_cells(table[index]), index

    best = max(candidates, key=rank_candidate, default=None)
    if below and numeric_header.has_years(table[start], below, is_numeric):  # Any text above is a title or a group.
        return _locate_data_below(table, start, is_numeric)
    if best is not None:
        return _locate_data_below(table, best, is_numeric)
    if start and _is_r_header(table[start - 1], [table[start], *below]):
        return HeaderLocation(start - 1, start)

    is_header: bool | None = bool(has_header)
    if not has_header and not any(is_numeric):
        is_header = False if _resembles_rows_below(table[start], below) else None
    elif not has_header and below:
        is_header = numeric_header.is_header(table[start], below, is_numeric, separator)
    if is_header:
        return _locate_data_below(table, start, is_numeric)
    first_malformed = next((index for index in range(start) if _is_malformed_data(index, table, is_numeric)), start)
    return HeaderLocation(None, first_malformed, is_ambiguous=is_header is None)


def find_index_columns(names: list[str]) -> list[int]:
    """Return the leading columns whose names are placeholders, in which pandas and R store row labels."""
    return list(takewhile(lambda index: column_names.is_placeholder(names[index]), range(len(names) - 1)))


def describe_text(separator: str, has_header: bool, skipped_row_count: int, repeated_header_count: int) -> str:
    separator_name = dialect.SEPARATORS.get(separator)
    notes = [f"text, separated by {separator_name}" if separator_name else "text in one column"]
    notes.append("with a header" if has_header else "no header")
    if skipped_row_count:
        notes.append(f"{skipped_row_count} more line(s) above skipped")
    if repeated_header_count:
        notes.append(f"{repeated_header_count} repeat(s) of the header skipped")
    return ", ".join(notes)


def _count_distinct_cells(row: list[str]) -> int:
    return len(set(row) - {""})


def _is_data(row: list[str], is_numeric: list[bool]) -> bool:
    number_count = sum(map(cells.is_number, compress(row, is_numeric)))
    return len(row) == len(is_numeric) and 2 * number_count >= sum(is_numeric)


def _is_padded_title(row: list[str], has_header: bool | None) -> bool:
    """With `has_header`, a row in which only the first cell is filled is a title above the header."""
    return bool(has_header) and len(row) > 1 and not any(row[1:])


def _has_known_names(row: list[str], table: Rows) -> bool:
    return column_names.is_header(row) and all(other[0] != row[0] or other == row for other in table)


def _resembles_rows_below(row: list[str], below: Rows) -> bool:
    """In a table of text, a first row is data if one of its ids recurs or has the pattern of others, as u1 and u27."""

    def get_pattern(cell: str) -> str | int:
        is_hash = len(cell) >= MIN_HASH_LENGTH and re.search(r"\d", cell)
        return len(cell) if is_hash else re.sub(r"\d+", "0", cell)

    return not {get_pattern(cell) for other in below for cell in other}.isdisjoint(map(get_pattern, row))


def _is_r_header(row: list[str], below: Rows) -> bool:
    """R omits the name of the label column. Two words are as likely a title, unless the rows are numbered."""
    labels = [other[0] for other in below]
    if len(row) != len(below[0]) - 1 or any(map(cells.is_number, row)) or len(set(labels)) < len(labels):
        return False
    return len(row) > 2 or column_names.find_id_pair(row) is not None or (len(row) == 2 and labels[0] == "1")


def _is_malformed_data(index: int, table: Rows, is_numeric: list[bool]) -> bool:
    """Return whether a row above the first valid row of data resembles data too."""
    row = table[index]
    if column_names.find_id_pair(row):
        return False
    is_full = len(row) == len(is_numeric) and any(is_numeric)
    values = list(compress(row, is_numeric))
    has_only_values = is_full and all(cells.is_uninformative(cell) or cells.is_number(cell) for cell in values)
    if row[0].startswith(("#", "%")):
        return has_only_values and any(values)
    if has_only_values:
        has_all_labels = all(cell or numeric for cell, numeric in zip(row, is_numeric, strict=True))
        return any(values) or (has_all_labels and sum(map(bool, row)) > 1)
    if (is_full and is_numeric[0] and cells.is_number(row[0])) or all(map(cells.is_number, filter(None, row))):
        return True
    below = [other for other in table[index + 1 :] if _is_data(other, is_numeric)]
    return any(cell and cell == other[column] for other in below for column, cell in enumerate(row[:2]))


def _locate_data_below(table: Rows, header_index: int, is_numeric: list[bool]) -> HeaderLocation:
    """The data begins under the header, or under a row of units, which holds neither ids nor numbers."""

    def is_unit(cell: str, is_above_numbers: bool) -> bool:
        is_word = is_above_numbers and (cell == "-" or not cells.is_uninformative(cell))
        return not cell or ((is_word or (cell[0] in "([" and any(is_numeric))) and not cells.is_number(cell))

    row = table[header_index + 1] if header_index + 1 < len(table) else []
    has_units = len(row) == len(is_numeric) and all(map(is_unit, row, is_numeric))
    return HeaderLocation(header_index, header_index + 1 + has_units)
