"""Infer a column's decimal mark and its order of day and month, each from the first cell that is unambiguous."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import pyarrow.compute as pc

from graphsvd.formats.entries import quote_excerpt
from graphsvd.formats.options import ReadSettings, create_ambiguity_error
from graphsvd.formats.tables import cells
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, MAX_SAMPLE_ROWS, TableReader
from graphsvd.storage import ids

AMBIGUOUS_NUMBER = r"^[-+(−]?[1-9][0-9]{0,2}[.,][0-9]{3}[-)]?$"
DAY_ABOVE_12 = "(1[3-9]|[23][0-9])"
DATE_ORDER_PATTERNS = {"dmy": rf"^{DAY_ABOVE_12}[/-]|^[0-9]{{1,2}}\.", "mdy": rf"^[0-9]{{1,2}}[/-]{DAY_ABOVE_12}[/-]"}


class Conventions:
    """Provides lazy, cached getters, because most columns need no answer and an answer may take a whole pass."""

    def __init__(self, options: ReadSettings) -> None:
        self._options = options
        self._getters: dict[Any, Callable[[], str]] = {}

    def create_mark_getter(self, reader: TableReader, group: Sequence[int]) -> Callable[[], str]:
        getter = cache(lambda: self._options.decimal or _infer_decimal_mark(reader, group))
        return self._getters.setdefault(("decimal", reader, group[0]), getter)

    def create_order_getter(self, reader: TableReader, index: int) -> Callable[[], str]:
        getter = cache(lambda: self._options.dates or _infer_date_order(reader, index))
        return self._getters.setdefault(("dates", reader, index), getter)


def _iterate_strings(reader: TableReader, group: Sequence[int]) -> Iterator[Any]:
    for segment in reader.iterate_segments([group]):
        yield ids.to_arrow_strings(reader.parse_segment(segment, [group]).arrays[0])


def _infer_decimal_mark(reader: TableReader, group: Sequence[int]) -> str:
    samples = map(reader.get_sample, group[:MAX_SAMPLE_COLUMNS])
    if mark := cells.find_decimal_mark(cell for sample in samples for cell in sample.present_cells):
        return mark
    ambiguous_cells = {}
    for texts in _iterate_strings(reader, group):
        marked = texts.filter(pc.match_substring_regex(texts, "[0-9][.,]|[.,][0-9]"))
        is_ambiguous = pc.match_substring_regex(marked, AMBIGUOUS_NUMBER)
        if mark := cells.find_decimal_mark(marked.filter(pc.invert(is_ambiguous))[:MAX_SAMPLE_ROWS].to_pylist()):
            return mark
        for mark in ".,":
            for cell in marked.filter(pc.and_(is_ambiguous, pc.match_substring(marked, mark)))[:1]:
                ambiguous_cells[mark] = cell.as_py()
    usual_mark, other_mark = ",." if reader.uses_semicolons else ".,"
    if other_mark not in ambiguous_cells:
        return usual_mark
    cell = ambiguous_cells[other_mark]
    interpretations = {f"{cells.parse_number(cell, mark):g}": {"decimal": mark} for mark in ".,"}
    raise create_ambiguity_error(
        f"{reader.name}: the decimal mark of {quote_excerpt(cell)} is ambiguous", interpretations
    )


def _infer_date_order(reader: TableReader, index: int) -> str:
    for texts in _iterate_strings(reader, [index]):
        for order, pattern in DATE_ORDER_PATTERNS.items():
            if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
                return order
    raise create_ambiguity_error(
        f"{reader.name}: the order of day and month is ambiguous in every date of {reader.describe_column(index)}",
        {"the day first": {"dates": "dmy"}, "the month first": {"dates": "mdy"}},
    )
