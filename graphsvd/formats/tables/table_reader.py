"""The interface through which a table from any source is inspected and read."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.entries import Locator, quote_excerpt
from graphsvd.formats.options import Column
from graphsvd.formats.tables import cells, column_names

MAX_SAMPLE_ROWS = 1000  # This many rows are enough to see ids repeat.
MAX_SAMPLE_CELLS = 50_000  # This bounds the work that Python does on a wide table.
MIN_SAMPLE_ROWS = 12  # This many rows reach past the titles and the header.
MAX_SAMPLE_COLUMNS = 128  # Only the first columns of a wide table are evidence of its layout.
MAX_LISTED_NAMES = 12

ColumnGroups = Sequence[Sequence[int]]
"""Column indices to read. A group's columns are concatenated into one Arrow array, to avoid a cost for each column."""


@dataclass(frozen=True)
class ColumnSample:
    """A column's first cells, from which its role is inferred.

    Attributes:
        name: the column's name, or "".
        stored_as_text: whether a source with types stores the column as strings or categories.
        decimal_comma: whether the decimal mark is a comma. Then 1.234 is an integer, and may be an id.
    """

    name: str
    cells: list[str]
    stored_as_text: bool = False
    decimal_comma: bool = False

    @cached_property
    def present_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell.lower() not in cells.UNINFORMATIVE_CELLS]

    @cached_property
    def numbers(self) -> list[float]:
        parsed = (cells.parse_any_number(cell, self.decimal_comma) for cell in self.present_cells)
        return [value for value in parsed if value is not None]

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells are numbers. The parser will reject the others, with their lines."""
        return 2 * len(self.numbers) >= len(self.present_cells)

    @property
    def has_numbers(self) -> bool:
        return self.is_numeric and bool(self.numbers)

    @property
    def is_text(self) -> bool:
        return self.stored_as_text or not self.is_numeric

    @property
    def is_whole(self) -> bool:
        """Whether the column holds non-negative integers."""
        return self.is_numeric and all(value >= 0 and value % 1 == 0 for value in self.numbers)

    @property
    def could_be_ids(self) -> bool:
        return self.is_whole or not self.is_numeric

    @property
    def has_duplicates(self) -> bool:
        return len(set(self.cells)) < len(self.cells)

    @property
    def holds_times(self) -> bool:
        if not self.is_numeric:
            return bool(cells.DATE.match(self.present_cells[0]))
        return self.has_numbers and any(
            low < min(self.numbers) and max(self.numbers) < high for low, high in cells.UNIX_TIME_RANGES
        )

    @property
    def holds_values(self) -> bool:
        """Whether the cells are numbers, with or without a unit. A unit must be an error, not an omitted column."""
        has_unit = (bool(cells.NUMBER_WITH_UNIT.fullmatch(cell)) for cell in self.present_cells)
        return self.is_numeric or 2 * sum(has_unit) > len(self.present_cells)


class RowBatch(NamedTuple):
    """Consecutive rows, as one Arrow array of numbers, times or strings for each group of columns."""

    arrays: list[Any]
    row_count: int
    locate_row: Locator


class TableReader(ABC):
    """One table.

    Attributes:
        name: the source's name, for error messages.
        names: the name of each column, or "" if it has none.
        is_numeric: a mask of the columns that are known to hold numbers without a look at their samples.
        index_columns: the columns in which pandas or R stores row labels.
        in_memory: whether the source is a Python object, not a file.
        is_header_ambiguous: whether the first row could be either a header or data.
        is_escaped: whether text may have been written with `cells.escape_formulas`.
        uses_semicolons: whether the separator is the one that accompanies a decimal comma.
        worksheet: for a workbook, the object that owns the temporary CSV file that is being read.
        missing_marker: the text that `missing_value` gives, which samples show as an empty cell.
    """

    name: str
    description: str
    names: list[str]
    has_header: bool
    is_numeric: np.ndarray
    index_columns: Sequence[int] = ()
    in_memory = False
    is_header_ambiguous = False
    is_escaped = False
    uses_semicolons = False
    worksheet: Any = None
    missing_marker = ""

    def __init__(self) -> None:
        self._samples: dict[int, ColumnSample] = {}

    @abstractmethod
    def read_sample(self, index: int) -> ColumnSample: ...

    @abstractmethod
    def iterate_segments(self, groups: ColumnGroups) -> Iterable[Any]:
        """Yield the table in order, in segments that `parse_segment` can process on any thread."""

    @abstractmethod
    def parse_segment(self, segment: Any, groups: ColumnGroups) -> RowBatch: ...

    @abstractmethod
    def read_arrays(self, segment: Any, indices: Sequence[int]) -> list[Any]:
        """Return these columns of a segment as Arrow arrays, in the types that the source stores."""

    def to_matrix(self, features: Sequence[int]) -> Any:
        """Return these columns as a dense or sparse matrix in their own dtype, or None if they need parsing."""
        return None

    def get_sample(self, index: int) -> ColumnSample:
        """Return a column's sample. The cache is bounded, because a table may have millions of columns."""
        if index in self._samples:
            return self._samples[index]
        sample = self.read_sample(index)
        if self.missing_marker and not cells.is_number(self.missing_marker):
            sample = replace(sample, cells=["" if cell == self.missing_marker else cell for cell in sample.cells])
        if len(self._samples) < 2 * MAX_SAMPLE_COLUMNS:
            self._samples[index] = sample
        return sample

    def find_column(self, column: Column) -> int:
        """Return the index of a column that is given by its name or by its number from 1."""
        if isinstance(column, int) and 1 <= column <= len(self.names):
            return column - 1
        if len(indices := self._indices_by_name.get(str(column), [])) == 1:
            return indices[0]
        if len(indices := self._indices_by_normalised_name.get(column_names.normalise_name(str(column)), [])) == 1:
            return indices[0]
        if isinstance(column, int):
            raise InputError(f"{self.name} has no column {column}: its columns are numbered 1 to {len(self.names)}")
        listed_names = ", ".join(map(quote_excerpt, self.names[:MAX_LISTED_NAMES]))
        detail = f"its columns are {listed_names}" if self.has_header else "it has no header"
        raise InputError(f"{self.name} has no single column named {quote_excerpt(column)}: {detail}")

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        return self._group_indices(self.names)

    @cached_property
    def _indices_by_normalised_name(self) -> dict[str, list[int]]:
        return self._group_indices(map(column_names.normalise_name, self.names))

    def _group_indices(self, keys: Iterable[str]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for index, key in enumerate(keys):
            if self.names[index]:
                groups[key].append(index)
        return groups

    def describe_column(self, index: int) -> str:
        """Name a column for a message."""
        if self.names[index] and (self.has_header or index in self.index_columns):
            return quote_excerpt(self.names[index])
        return "the index" if index in self.index_columns and self.in_memory else f"column {index + 1}"

    def format_column_option(self, index: int) -> str:
        """Name a column as the value of an option."""
        name = self.names[index]
        return name if name.isidentifier() and len(self._indices_by_name[name]) == 1 else str(index + 1)

    def create_cell_locator(self, group: Sequence[int], batch: RowBatch) -> Locator:
        """Return the function that locates an element of a group's array by its row and column."""

        def locate_cell(cell_index: int) -> str:
            column, row = divmod(cell_index, batch.row_count)
            return f"{batch.locate_row(row)}, {self.describe_column(group[column])}"

        return locate_cell


def get_sample_row_count(column_count: int) -> int:
    return max(MIN_SAMPLE_ROWS, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // max(1, column_count)))
