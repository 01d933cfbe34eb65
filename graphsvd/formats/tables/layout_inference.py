"""Infer whether a table is a list of entries, from the names and the samples of its columns."""

from itertools import pairwise
from statistics import median

from graphsvd.formats.options import ReadSettings
from graphsvd.formats.tables import column_names
from graphsvd.formats.tables.column_names import MAX_ENTRY_COLUMNS
from graphsvd.formats.tables.table_reader import ColumnSample, TableReader

# The fraction of rows that repeat an earlier pair of ids is low in a list, and high among samples of small integers.
LOW_DUPLICATE_FRACTION, HIGH_DUPLICATE_FRACTION = 0.1, 0.5
MIN_RANGE_ROWS = 20  # This many rows show the range of a column.
MIN_TIME_ROWS = 6  # Fewer values are often sorted by chance.
MIN_TIME_SPAN = 1000  # Elapsed seconds reach this value within a sample, and ratings do not.
MIN_SORTED_FRACTION = 0.9
MIN_UNSORTED_TIME = 100_000


def could_be_values(column: ColumnSample) -> bool:
    is_mostly_present = 2 * len(column.present_cells) > len(column.cells)
    return column.holds_values and is_mostly_present and not column_names.is_key(column.name)


def could_be_elapsed_times(column: ColumnSample, row_ids: ColumnSample, column_ids: ColumnSample) -> bool:
    """Return whether a column resembles seconds counted from 0, as in SNAP's temporal networks.

    Such numbers are large and mostly distinct. They ascend, or else they belong to pairs that repeat.
    """
    numbers = column.numbers
    if len(numbers) < MIN_TIME_ROWS or min(numbers) < 0 or max(numbers) < MIN_TIME_SPAN:
        return False
    if 2 * len(set(numbers)) <= len(numbers):
        return False
    is_ascending = sum(a <= b for a, b in pairwise(numbers)) >= MIN_SORTED_FRACTION * (len(numbers) - 1)
    has_repeated_pairs = _compute_duplicate_fraction(row_ids, column_ids) > LOW_DUPLICATE_FRACTION
    return is_ascending or (has_repeated_pairs and median(numbers) > MIN_UNSORTED_TIME)


def find_named_ids(columns: list[ColumnSample], is_known_list: bool, options: ReadSettings) -> tuple[int, int] | None:
    """Return the indices of the row and column ids, if the header names both, or names one and only one other fits."""
    names = [column.name for column in columns]
    value, time = column_names.find_role("value", names), column_names.find_role("time", names)
    has_value_name, is_narrow = any(map(column_names.is_value, names)), len(columns) <= MAX_ENTRY_COLUMNS
    is_key = [column.is_text or _has_id_suffix(column.name) for column in columns]

    pair = column_names.find_id_pair(names)
    # graphsvd writes this header, and the ids below it may look like signed or fractional numbers.
    is_known_list = is_known_list or names == ["row", "column", "value"]
    if pair and (is_known_list or all(columns[index].is_text or columns[index].could_be_ids for index in pair)):
        # A wide table may hold samples whose features happen to be called "from", "to" and "count".
        are_adjacent = value is not None and max(*pair, value) - min(*pair, value) < MAX_ENTRY_COLUMNS
        has_repeating_key = value is not None and any(is_key[index] and columns[index].has_duplicates for index in pair)
        are_leading = max(pair) == 1 and columns[pair[0]].has_duplicates
        are_keys = all(is_key[index] for index in pair)
        is_list = is_known_list or is_narrow or are_keys or are_adjacent or has_repeating_key or are_leading
        return pair if is_list else None

    row = column_names.find_role("row", names)
    named = column_names.find_role("column", names) if row is None else row
    if named is None or not columns[named].could_be_ids:
        return None
    candidates = [
        index
        for index, column in enumerate(columns)
        if index not in (named, value, time) and column.could_be_ids and not column.holds_times
    ]
    candidates = [index for index in candidates if _has_id_suffix(names[index])] or candidates
    if len(candidates) != 1:
        return None
    other = candidates[0]
    if has_value_name:
        is_certain = is_key[other] or columns[named].has_duplicates
    else:
        is_certain = is_narrow and is_key[other] and columns[named].has_duplicates and columns[other].has_duplicates
    if not (is_certain or is_known_list or (options.need and (is_narrow or has_value_name))):
        return None
    return (other, named) if row is None else (named, other)


def find_misplaced_value(columns: list[ColumnSample]) -> int | None:
    """Return the index of the only numeric column, if it precedes one of two text columns, as `uniq -c` writes."""
    numeric_indices = [index for index, column in enumerate(columns) if column.is_numeric]
    if len(columns) != 3 or len(numeric_indices) != 1 or numeric_indices == [2]:
        return None
    if any(column.holds_times for column in columns) or not could_be_values(columns[numeric_indices[0]]):
        return None
    return numeric_indices[0] if not any(column.holds_values for column in columns if not column.is_numeric) else None


def is_entry_list(reader: TableReader, columns: list[ColumnSample], options: ReadSettings) -> bool | None:
    """Return whether the first two columns are the ids of a list of entries, or None if that is ambiguous."""
    first, second, *rest = columns
    if not (first.could_be_ids and second.could_be_ids):
        return False
    is_narrow = len(columns) <= MAX_ENTRY_COLUMNS
    feature_count = sum(column.holds_values and not (column.holds_times or column.stored_as_text) for column in columns)
    if second.is_text and feature_count < 2:
        return True  # A single numeric column is not a matrix to factorize.
    has_times = is_narrow and any(column.holds_times for column in rest)
    has_value_name = any(column_names.is_value(column.name) for column in rest[:2])
    are_keys = _has_id_suffix(first.name) and _has_id_suffix(second.name)
    if are_keys and (first.has_duplicates or has_value_name or not rest):
        return True
    could_be_square = len(columns) - len(first.cells) in (0, 1) and not options.symmetric
    if options.square and is_narrow and not could_be_square:
        return True
    duplicate_fraction = _compute_duplicate_fraction(first, second)
    pairs_are_mostly_distinct = duplicate_fraction <= HIGH_DUPLICATE_FRACTION
    if options.need and (second.is_text or has_times or has_value_name):
        return True
    if options.need and len(columns) < MAX_ENTRY_COLUMNS and (first.has_duplicates or not reader.has_header):
        return True if pairs_are_mostly_distinct or not rest else None
    if reader.in_memory:
        return False
    if not is_narrow:
        has_text_ids = second.is_text and (first.is_text or not reader.has_header)
        if not (first.has_duplicates and has_text_ids and pairs_are_mostly_distinct):
            return False
        return True if has_value_name else None
    if reader.has_header:
        if first.has_duplicates and (has_times or has_value_name) and pairs_are_mostly_distinct:
            return True
        # The labels of a dense table seldom repeat.
        return None if first.has_duplicates and duplicate_fraction <= LOW_DUPLICATE_FRACTION else False
    return has_times or _is_headerless_entry_list(columns, duplicate_fraction, options)


def _is_headerless_entry_list(
    columns: list[ColumnSample], duplicate_fraction: float, options: ReadSettings
) -> bool | None:
    first, second, *rest = columns
    if second.is_text:
        return True if first.has_duplicates or len(rest) < 2 else None
    if first.is_text and not first.has_duplicates:
        return False if rest else None
    if len(rest) > 1 or duplicate_fraction > HIGH_DUPLICATE_FRACTION:
        return None
    if not rest or first.is_text:
        return True
    if options.square:
        return None
    maxima = [max(column.numbers, default=0) for column in columns]
    have_same_range = rest[0].is_whole and max(maxima) <= 2 * min(maxima)  # The answers to a survey have one range.
    if have_same_range and (duplicate_fraction > 0 or len(first.cells) >= MIN_RANGE_ROWS):
        return None
    return True if first.has_duplicates or second.has_duplicates or not rest[0].is_whole else None


def _has_id_suffix(name: str) -> bool:
    return column_names.normalise_name(name).endswith("id")


def _compute_duplicate_fraction(first: ColumnSample, second: ColumnSample) -> float:
    return 1 - len(set(zip(first.cells, second.cells, strict=True))) / len(first.cells)
