"""Read a table that lists entries: a row id, a column id, and optionally a value, an event type and a time."""

from collections.abc import Iterator
from math import isclose
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsvd.errors import InputError
from graphsvd.formats.entries import EmitCallback, Locator, MatrixLayout, check_finite, quote_excerpt
from graphsvd.formats.options import ReadSettings, create_ambiguity_error, create_option_error
from graphsvd.formats.tables import cells, column_roles, event_types, labelled_entries, opening
from graphsvd.formats.tables.conventions import Conventions
from graphsvd.formats.tables.labelled_entries import LabelledEntries
from graphsvd.formats.tables.table_reader import ColumnGroups, RowBatch, TableReader
from graphsvd.storage import ids

MIN_SIZE_LINE_ENTRIES = 6  # In a shorter list, the first rating often equals the entry count by chance.


def scan_entry_list(
    readers: list[TableReader], roles: column_roles.EntryRoles, options: ReadSettings, emit: EmitCallback
) -> MatrixLayout:
    first = readers[0]
    parser = _EntryParser(first, roles, options)
    groups = [[index] for index in parser.column_indices.values()]
    batches: Iterator[list[LabelledEntries]] = (
        [entries for entries in results if entries is not None]
        for results in opening.map_row_batches(readers, groups, parser.parse_batch)
    )
    if roles.value is not None and not (first.in_memory or options.ids_are_indices):
        batches = _reject_total_row(batches, readers[-1].name)
    rows, columns = labelled_entries.emit_entries(batches, options, emit, first.is_escaped)
    if roles.is_tentative:
        _reject_size_line(first, sum(parser.row_counts))
        for axis in rows, columns:
            _reject_fractional_ids(ids.to_arrow_strings(axis.ids), first)

    has_values = roles.value is not None or roles.event_type is not None
    notes = [f"{role} from {first.describe_column(index)}" for role, index in parser.column_indices.items()]
    if not has_values:
        notes.append("every value 1")
    if options.ids_are_indices:
        notes.append(f"ids as indices from {options.offset or 0}")
    notes += column_roles.describe_omitted_columns(first, parser.column_indices.values())
    for quantity, counts in ("an id", parser.missing_id_counts), ("a value", parser.missing_value_counts):
        if sum(counts):
            notes.append(f"{sum(counts):,} row(s) without {quantity} dropped")
    return MatrixLayout(
        rows,
        columns,
        "entries with " + ", ".join(notes),
        has_values=has_values,
        time_error=next(iter(parser.time_errors), None),
        value_name="" if roles.value is None else first.names[roles.value],
        dropped_count=sum(parser.missing_id_counts),
    )


class _EntryParser:
    """Converts batches of rows to entries on any thread. Each batch appends to the lists of counts."""

    def __init__(self, first: TableReader, roles: column_roles.EntryRoles, options: ReadSettings) -> None:
        self._options, self._conventions = options, Conventions(options)
        indices = {
            "rows": roles.row,
            "columns": roles.column,
            "values": roles.value,
            "event types": roles.event_type,
            "times": roles.time if options.needs_times else None,
        }
        self.column_indices = {role: index for role, index in indices.items() if index is not None}
        self._has_numeric_ids = {
            role: 0 < len(sample.numbers) == len(sample.present_cells)
            for role, sample in (("rows", first.get_sample(roles.row)), ("columns", first.get_sample(roles.column)))
        }
        self.row_counts: list[int] = []
        self.missing_id_counts: list[int] = []
        self.missing_value_counts: list[int] = []
        self.time_errors: list[InputError] = []

    def parse_batch(self, reader: TableReader, groups: ColumnGroups, batch: RowBatch) -> LabelledEntries | None:
        """Return the entries of a batch, or None if all of them are dropped."""
        self.row_counts.append(batch.row_count)
        columns = _BatchColumns(reader, batch, dict(zip(self.column_indices, groups, strict=True)))
        for role in "rows", "columns":
            self._drop_missing_ids(columns, role)
        values = self._parse_values(columns)
        if not columns.row_count:
            return None
        row_ids, column_ids = (
            labelled_entries.parse_ids(columns.arrays[role], axis, self._options, columns.create_locator(role))
            for axis, role in enumerate(("rows", "columns"))
        )
        times = self._parse_times(columns) if "times" in columns.arrays else None
        return LabelledEntries(row_ids, column_ids, values, times)

    def _drop_missing_ids(self, columns: "_BatchColumns", role: str) -> None:
        is_missing = labelled_entries.find_missing_ids(columns.arrays[role], self._has_numeric_ids[role])
        if is_missing is None:
            return
        is_guest = role == "rows" and self._options.need == "interactions"  # A shop's guests have no customer id.
        if self._options.missing != "drop" and not is_guest:
            location = columns.create_locator(role)(int(is_missing.argmax()))
            raise create_option_error(f"{location}: the id is missing; to drop such rows use {{}}", missing="drop")
        self.missing_id_counts.append(columns.drop_rows(is_missing))

    def _parse_values(self, columns: "_BatchColumns") -> np.ndarray:
        options = self._options
        if "values" in columns.arrays:
            get_mark = self._conventions.create_mark_getter(columns.reader, columns.groups["values"])
            locate = columns.create_locator("values")
            values = cells.parse_floats(columns.arrays["values"], get_mark, locate, options.missing_marker)
            values = values.astype(float, copy=False)
            if not np.isfinite(values).all():
                values = self._handle_missing_values(columns, values)
        else:
            values = np.ones(columns.row_count)
        if options.event_weights:
            locate = columns.create_locator("event types")
            values *= event_types.look_up_weights(columns.arrays["event types"], options.event_weights, locate)
        return values

    def _handle_missing_values(self, columns: "_BatchColumns", values: np.ndarray) -> np.ndarray:
        locate, is_missing = columns.create_locator("values"), np.isnan(values)
        values = check_finite(np.where(is_missing, 1.0, values), locate)
        if self._options.event_weights:  # An event without a quantity, such as a view, counts once.
            return values
        if self._options.missing != "drop" and not self._options.missing_marker:
            location = locate(int(is_missing.argmax()))
            raise create_option_error(f"{location}: the value is missing; to drop such rows use {{}}", missing="drop")
        self.missing_value_counts.append(columns.drop_rows(is_missing))
        return values[~is_missing]

    def _parse_times(self, columns: "_BatchColumns") -> np.ndarray:
        """Parse the times. Unless they were requested, an error is deferred until a repeated pair needs them."""
        reader, group = columns.reader, columns.groups["times"]
        if not self.time_errors:
            try:
                return cells.parse_times(
                    columns.arrays["times"],
                    self._conventions.create_mark_getter(reader, group),
                    self._conventions.create_order_getter(reader, group[0]),
                    columns.create_locator("times"),
                )
            except InputError as error:
                if self._options.times:
                    raise
                self.time_errors.append(error)
        return np.zeros(columns.row_count)


class _BatchColumns:
    """The arrays of a batch by role. Rows can be dropped without losing the line numbers of the others."""

    def __init__(self, reader: TableReader, batch: RowBatch, groups: dict[str, Any]) -> None:
        self.reader, self.groups, self._batch = reader, groups, batch
        self.arrays = dict(zip(groups, batch.arrays, strict=True))
        self._kept_rows: np.ndarray | None = None

    @property
    def row_count(self) -> int:
        return len(self.arrays["rows"])

    def drop_rows(self, is_dropped: np.ndarray) -> int:
        """Remove rows from every array, and return how many were removed."""
        kept_rows = np.flatnonzero(~is_dropped)
        self.arrays = {role: array.take(kept_rows) for role, array in self.arrays.items()}
        self._kept_rows = kept_rows if self._kept_rows is None else self._kept_rows[kept_rows]
        return len(is_dropped) - len(kept_rows)

    def create_locator(self, role: str) -> Locator:
        locate, kept_rows = self.reader.create_cell_locator(self.groups[role], self._batch), self._kept_rows
        return locate if kept_rows is None else lambda index: locate(int(kept_rows[index]))


def _reject_total_row(batches: Iterator[list[LabelledEntries]], name: str) -> Iterator[list[LabelledEntries]]:
    """Yield the batches, and then raise if the last entry is labelled as a total and equals the sum of the others."""
    value_sum, last = 0.0, None
    for batch in batches:
        with np.errstate(all="ignore"):
            value_sum += sum(float(entries.values.sum()) for entries in batch)
        last = batch[-1] if batch else last
        yield batch
    if last is None or not any(cells.is_total_label(labels[-1].as_py()) for labels in (last.rows, last.columns)):
        return
    if isclose(2 * float(last.values[-1]), value_sum, rel_tol=cells.TOTAL_TOLERANCE):
        raise InputError(f"{name}: the last row holds totals, not an entry; delete it")


def _reject_size_line(reader: TableReader, row_count: int) -> None:
    """Reject Matrix Market without its banner, whose first line holds the row, column and entry counts."""
    if reader.has_header or len(reader.names) != 3:
        return
    rows, columns, values = (reader.get_sample(index).numbers for index in range(3))
    has_entry_count = bool(rows and columns and values) and values[0] == row_count - 1 >= MIN_SIZE_LINE_ENTRIES
    if has_entry_count and rows[0] == max(rows) and columns[0] == max(columns):
        raise create_option_error(
            f"{reader.name} seems to begin with a size line; put '%%MatrixMarket matrix coordinate real general' "
            "above it, or if that line is an entry use {}",
            format="entries",
        )


def _reject_fractional_ids(texts: Any, reader: TableReader) -> None:
    numeric_texts = texts.filter(pc.match_substring_regex(texts, ids.NUMBER_PATTERN))
    numbers = numeric_texts.cast(pa.float64()).to_numpy()
    if (is_invalid := (numbers < 0) | (numbers != numbers.round())).any():
        excerpt = quote_excerpt(numeric_texts[int(is_invalid.argmax())].as_py())
        raise create_ambiguity_error(
            f"{reader.name} begins like a list of entries, but has {excerpt} for an id further down",
            column_roles.LAYOUT_INTERPRETATIONS,
        )
