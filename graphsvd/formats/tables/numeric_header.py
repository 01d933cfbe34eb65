"""Decide whether a first row of numbers is a header, as years, months, doses and wavelengths are."""

import re
from itertools import compress, pairwise
from math import factorial, isclose, prod
from statistics import median

from graphsvd.formats.tables import cells, column_names
from graphsvd.formats.tables.table_reader import ColumnSample

YEARS = range(1800, 2200)
MIN_ROWS_BELOW = 3  # Fewer rows do not show what a typical row looks like.
MAX_CHANCE = 1e-3  # A first row is suspect if a row of data would resemble it with a smaller probability.
EVEN_STEP_CHANCE = 0.1  # This is roughly the probability that a step between small integers equals the one before.
RARE_PRECISION_CHANCE = 0.25
# Where the rows are sorted too, their columns are correlated, so an ordinary row can be an outlier in all of them.
SORTED_OUTLIER_MARGIN = 5

type Rows = list[list[str]]


def is_header(row: list[str], below: Rows, is_numeric: list[bool], separator: str) -> bool | None:
    """Return whether `row` is a header, or None if it could be either a header or data."""
    columns = [ColumnSample("", list(column)) for column in zip(*below, strict=True)]
    is_narrow = len(row) <= column_names.MAX_ENTRY_COLUMNS
    if _has_named_labels(row, columns, is_numeric):
        if is_narrow and not row[0] and _get_steps(row) - {1}:
            return None  # The row is as likely an entry that has lost its id.
        return True
    if len(row) > 2 and all(_get_steps(other) == _get_steps(row) for other in below):
        return False
    if len(row) > 3 and all(map(_is_year, row[1:])) and not is_numeric[0] and len(_get_steps(row) - {0}) == 1:
        return True  # These are evenly spaced years, although the values below resemble years too.
    if row == [str(index) for index in range(len(row))]:  # These are pandas' default column labels.
        if not (is_narrow and all(column.is_whole for column in columns[:2])):
            return True
        edges = [ColumnSample("", other[:2]).numbers for other in (row, *below)]
        return False if separator != "," or edges == sorted(edges) else None  # 0,1 also begins a sorted edge list.
    id_columns = (ColumnSample("", [cell, *column.cells]) for cell, column in zip(row[:2], columns, strict=False))
    could_be_entries = is_narrow and all(column.could_be_ids for column in id_columns)
    if could_be_entries and not (columns[0].is_text and not columns[0].has_duplicates):
        return False
    return None if _is_unlike_rows_below(row, below, columns) else False


def has_years(row: list[str], below: Rows, is_numeric: list[bool]) -> bool:
    """Return whether the numbers of `row` are a sorted run of years above values that are mostly not years."""
    texts = [cell for cell in compress(row, is_numeric) if cells.is_number(cell)]
    if not (len(texts) > 1 and all(map(_is_year, texts)) and _get_direction(list(map(float, texts)))):
        return False
    labels = [other[0] for other in (row, *below)]
    if len(row) <= column_names.MAX_ENTRY_COLUMNS and len(texts) == 2:
        is_edge_list = is_numeric[0] and all(other[0].isdecimal() for other in below)
        if is_edge_list or (not is_numeric[0] and len(set(labels)) < len(labels)):
            return False
    cells_below = [cell for other in below for cell in compress(other, is_numeric)]
    return 2 * sum(map(_is_year, cells_below)) < len(cells_below)


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in YEARS


def _has_named_labels(row: list[str], columns: list[ColumnSample], is_numeric: list[bool]) -> bool:
    """Return whether the row begins with a name such as "id", or with text above numbers, and then has numbers."""
    corner = row[0]
    if cells.is_number(corner) or not {"", corner}.isdisjoint(columns[0].cells):
        return False
    if not all(map(cells.is_number, compress(row[1:], is_numeric[1:]))):
        return False
    is_above_numbers = (
        is_numeric[0] and len(row) > column_names.MAX_ENTRY_COLUMNS and not cells.is_uninformative(corner)
    )
    has_other_labels = not all(is_numeric[1:])
    if has_other_labels and sum(is_numeric) < 2:
        return False
    return is_above_numbers or (column_names.is_id(corner) and len(corner) != 1)


def _get_steps(row: list[str]) -> set[float]:
    return {second - first for first, second in pairwise(ColumnSample("", row).numbers)}


def _get_direction(numbers: list[float]) -> int:
    """Return 1 if the numbers strictly increase, -1 if they strictly decrease, and otherwise 0."""
    signs = {(second > first) - (second < first) for first, second in pairwise(numbers)}
    return signs.pop() if len(signs) == 1 else 0


def _is_unlike_rows_below(row: list[str], below: Rows, columns: list[ColumnSample]) -> bool:
    """Return whether the row is sorted, as the points of an axis are, and improbable as a row of data."""
    indices = [index for index, column in enumerate(columns) if column.has_numbers and cells.is_number(row[index])]
    numbers, *rows_below = (ColumnSample("", [other[index] for index in indices]).numbers for other in (row, *below))
    direction = _get_direction(numbers)
    if len(numbers) < 3 or len(below) < MIN_ROWS_BELOW or not direction:
        return False
    samples = [columns[index].numbers for index in indices]
    sorted_fraction = sum(_get_direction(other) == direction for other in rows_below) / len(below)
    if _is_mostly_outside(numbers, samples, margin=1 if sorted_fraction < 0.5 else SORTED_OUTLIER_MARGIN):
        return True

    # Each property that is rare below lowers the estimated probability that a row of data would look like this one.
    chance = max(sorted_fraction, 2 / factorial(len(numbers)))
    rare_chance = 1 / (len(below) + 1)
    if _is_mostly_outside(numbers, samples, margin=0):
        chance *= 2 * rare_chance
    if _is_evenly_spaced(numbers) and not any(map(_is_evenly_spaced, rows_below)):
        chance *= min(rare_chance, EVEN_STEP_CHANCE ** (len(numbers) - 2))
    if columns[0].is_text and _get_label_patterns(columns[0].cells).isdisjoint(_get_label_patterns(row[:1])):
        chance *= len(_get_label_patterns(columns[0].cells)) / len(below)
    precision_chances = [
        (1 + list(map(_count_decimals, sample)).count(_count_decimals(number))) / (1 + len(sample))
        for number, sample in zip(numbers, samples, strict=True)
    ]
    if median(precision_chances) <= RARE_PRECISION_CHANCE:
        chance *= prod(precision_chances)
    return chance < MAX_CHANCE


def _is_mostly_outside(numbers: list[float], samples: list[list[float]], margin: float) -> bool:
    """Return whether most numbers lie outside their column's range by more than `margin` times that range."""
    outlier_count = sum(
        max(min(sample) - number, number - max(sample)) > margin * (max(sample) - min(sample))
        for number, sample in zip(numbers, samples, strict=True)
    )
    return 2 * outlier_count > len(numbers)


def _is_evenly_spaced(numbers: list[float]) -> bool:
    steps = [second - first for first, second in pairwise(numbers)]
    return len(steps) > 1 and all(step and isclose(step, steps[0]) for step in steps)


def _get_label_patterns(labels: list[str]) -> set[str]:
    return {re.sub(r"\d+", "0", label) for label in labels}


def _count_decimals(number: float) -> int:
    """Count the decimal places of a number, up to 3."""
    return next((count for count in range(3) if round(number, count) == number), 3)
