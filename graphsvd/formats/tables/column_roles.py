"""Assign a role to each column of a table, or raise an ambiguity error that lists the sensible interpretations."""

from collections.abc import Iterable
from itertools import islice, pairwise, zip_longest
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.options import OptionError, ReadSettings, create_ambiguity_error, create_option_error
from graphsvd.formats.tables import column_names, event_types, header, layout_inference, missing_markers
from graphsvd.formats.tables.column_names import MAX_ENTRY_COLUMNS
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, ColumnSample, TableReader

DENSE_INTERPRETATION = {"a dense table": {"format": "dense"}}
LAYOUT_INTERPRETATIONS = {"a list of row, column and value": {"format": "entries"}} | DENSE_INTERPRETATION
MAX_LISTED_COLUMNS = 5
MIN_GRID_MISSING_FRACTION = 0.2  # A table with a larger fraction of empty cells is a grid of ratings.
MIN_ASCENDING_ROWS = 8  # Fewer numbers may ascend by chance.
MIN_COUNTER_ROWS = 20  # In a shorter frame, 1, 2, 3, ... is as likely a feature that was typed as an example.
MIN_LABEL_SCALE = 100  # Integers this many times larger than all other columns are probably not a feature.

type Interpretations = dict[str, dict[str, Any]]


class EntryRoles(NamedTuple):
    """The column indices of a list of entries. `is_tentative` says that only integers in the sample suggest a list."""

    row: int
    column: int
    value: int | None = None
    time: int | None = None
    event_type: int | None = None
    is_tentative: bool = False


class DenseRoles(NamedTuple):
    """The column indices of a dense table. `is_tentative` says that only distinct labels in the sample suggest one."""

    label: int | None
    features: list[int]
    has_missing_values: bool = False
    is_tentative: bool = False


def assign_roles(reader: TableReader, options: ReadSettings) -> EntryRoles | DenseRoles:
    if reader.is_header_ambiguous and len(reader.names) > 1:
        raise create_ambiguity_error(
            f"{reader.name}: the first row could be the names of the columns",
            {"a header": {"header": True}, "a row of data": {"header": False}},
        )
    is_known_dense = options.format == "dense" or options.labels is not None or options.missing == "mean"
    if is_known_dense and (options.columns is not None or options.format == "entries" or options.event_weights):
        raise InputError(
            "the options request both a dense table (labels, or the mean for missing values) and a list of entries"
        )
    if options.columns is not None:
        return _parse_columns_option(reader, options)
    excluded = {
        reader.find_column(column) for column in column_names.parse_column_list(options.exclude) if column is not None
    }
    included = [index for index in range(len(reader.names)) if index not in excluded and not _is_blank(reader, index)]
    if is_known_dense:
        return _assign_dense_roles(reader, included, options)
    if len(reader.names) == 1 and not (reader.in_memory or reader.is_numeric[0]):
        raise InputError(
            f"{reader.name} has one column: no separator was found (comma, tab, semicolon, bar, :: or blank)"
        )
    if not options.event_weights:
        return _infer_roles(reader, included, options)
    event_type = event_types.find_event_column(reader, included, options.event_weights)
    included.remove(event_type)
    roles = _infer_roles(reader, included, options.replace(format="entries"))
    assert isinstance(roles, EntryRoles)
    return roles._replace(event_type=event_type)


def describe_omitted_columns(reader: TableReader, used: Iterable[int | None]) -> list[str]:
    """Return a note that names the unused columns, or no note if there are none."""
    unused = sorted(set(range(len(reader.names))).difference(used))
    omitted = [index for index in unused if not _is_blank(reader, index)]
    if not omitted:
        return []
    note = f"leaving out {', '.join(map(reader.describe_column, omitted[:MAX_LISTED_COLUMNS]))}"
    return [f"{note} and {len(omitted) - MAX_LISTED_COLUMNS:,} more" if omitted[MAX_LISTED_COLUMNS:] else note]


def _is_blank(reader: TableReader, index: int) -> bool:
    return not (reader.names[index] or reader.is_numeric[index] or any(reader.get_sample(index).cells))


def _parse_columns_option(reader: TableReader, options: ReadSettings) -> EntryRoles:
    columns = column_names.parse_column_list(options.columns)
    indices = [None if column is None else reader.find_column(column) for column in columns]
    row, column, value, time = [*indices, None, None, None, None][:MAX_ENTRY_COLUMNS]
    given = [index for index in indices if index is not None]
    if row is None or column is None or len(set(given)) < len(given) or len(indices) > MAX_ENTRY_COLUMNS:
        raise create_option_error("give 2 to 4 different columns, as in {}", columns="ROW,COLUMN,VALUE,TIME")
    if len(indices) == 3 and value is not None:
        third = reader.get_sample(value)
        if third.holds_times and not third.is_numeric:  # Dates cannot be values.
            value, time = None, value
    if not options.event_weights:
        return EntryRoles(row, column, value, time)
    if value is not None and not reader.get_sample(value).is_numeric:
        return EntryRoles(row, column, None, time, event_type=value)
    candidates = [index for index in range(len(reader.names)) if index not in (row, column, time)]
    event_type = event_types.find_event_column(reader, candidates, options.event_weights)
    return EntryRoles(row, column, None if value == event_type else value, time, event_type)


def _infer_roles(reader: TableReader, included: list[int], options: ReadSettings) -> EntryRoles | DenseRoles:
    is_known_list = options.format in ("entries", "table", "edges") or options.ids_are_indices
    candidates = _order_candidate_columns(reader, included)
    if len(candidates) < 2:
        if is_known_list:
            raise InputError(f"{reader.name} has one column, and a list of entries needs a row and a column")
        return _assign_dense_roles(reader, included, options)
    samples = [reader.get_sample(index) for index in candidates[:MAX_SAMPLE_COLUMNS]]
    if reader.has_header and (pair := layout_inference.find_named_ids(samples, is_known_list, options)):
        return _assign_entry_roles(reader, candidates[pair[0]], candidates[pair[1]], candidates, options, True)
    position = layout_inference.find_misplaced_value(samples)
    if position is not None and (options.need or not reader.in_memory):
        return _assign_misplaced_value(reader, candidates, candidates[position], options)

    is_list = is_known_list or layout_inference.is_entry_list(reader, samples, options)
    if is_list is False:
        could_be_list = len(candidates) <= MAX_ENTRY_COLUMNS and samples[1].could_be_ids
        is_tentative = could_be_list and not (reader.in_memory or reader.index_columns or samples[0].has_duplicates)
        return _assign_dense_roles(reader, included, options)._replace(is_tentative=is_tentative)
    roles = _assign_entry_roles(reader, candidates[0], candidates[1], candidates, options, False)
    if is_list is None:
        raise create_ambiguity_error(f"{reader.name} can be read in two ways", LAYOUT_INTERPRETATIONS)
    return roles._replace(is_tentative=not (is_known_list or samples[0].is_text or samples[1].is_text))


def _order_candidate_columns(reader: TableReader, included: list[int]) -> list[int]:
    """Return the columns that could belong to a list of entries, with those of the index first.

    An index can hold ids only if it has a name or several levels. Otherwise it is a row counter.
    """
    is_multi_index = reader.in_memory and len(reader.index_columns) > 1
    index_columns = [
        index
        for index in reader.index_columns
        if index in included and (is_multi_index or not column_names.is_placeholder(reader.names[index]))
    ]
    # A column such as "Unnamed: 0" was an index before the frame was saved and loaded again.
    counters = header.find_index_columns(reader.names) if reader.has_header else []
    return index_columns + [index for index in included if index not in reader.index_columns and index not in counters]


def _format_columns_option(reader: TableReader, *indices: int | None) -> dict[str, str]:
    names = ("" if index is None else reader.format_column_option(index) for index in indices)
    return {"columns": ",".join(names).rstrip(",")}


def _assign_misplaced_value(
    reader: TableReader, candidates: list[int], value: int, options: ReadSettings
) -> EntryRoles:
    """Assign roles in a table of two text columns and one numeric column that is not the last."""
    row, column = (index for index in candidates if index != value)
    sample = reader.get_sample(value)
    is_word_count = options.need == "counts" and sample.has_duplicates
    if is_word_count or column_names.is_value(sample.name):
        return EntryRoles(row, column, value)
    describe = reader.describe_column
    interpretations = {f"values in {describe(value)}": _format_columns_option(reader, row, column, value)}
    if sample.is_whole:
        for other in row, column:
            first, second = sorted((value, other), key=candidates.index)
            meaning = f"ids in {describe(first)} and {describe(second)}"
            interpretations[meaning] = _format_columns_option(reader, first, second)
    else:
        interpretations["a dense table of one column"] = {"format": "dense"}
    raise create_ambiguity_error(f"{reader.name} can be read in several ways", interpretations)


def _assign_entry_roles(
    reader: TableReader, row: int, column: int, candidates: list[int], options: ReadSettings, ids_are_named: bool
) -> EntryRoles:
    """Find the value and the time among the columns other than the two ids."""
    candidates = candidates[:MAX_SAMPLE_COLUMNS]
    names = [reader.names[index] for index in candidates]
    remaining = [index for index in candidates if index not in (row, column)]

    def take_named_column(role: str) -> int | None:
        taken = [position for position, index in enumerate(candidates) if index not in remaining]
        position = column_names.find_role(role, names, taken)
        return None if position is None else remaining.pop(remaining.index(candidates[position]))

    value, time = take_named_column("value"), take_named_column("time")
    if time is None:
        time = next((index for index in reversed(remaining) if reader.get_sample(index).holds_times), None)
        remaining = [index for index in remaining if index != time]
    if value is not None:
        return EntryRoles(row, column, value, time)

    numeric = [index for index in remaining if layout_inference.could_be_values(reader.get_sample(index))]
    if options.need == "interactions":  # A price describes the item, not the strength of an interaction.
        numeric = [index for index in numeric if not column_names.is_price(reader.names[index])]
    if not reader.has_header and time is None and len(numeric) == len(remaining) == 2:
        return EntryRoles(row, column, value=numeric[0], time=numeric[1])
    # A text column after two unnamed ids, as in (head, relation, tail), may itself be the second id.
    has_third_id = bool(remaining) and not ids_are_named and not reader.get_sample(remaining[0]).holds_values
    could_be_times = (
        time is None
        and len(numeric) == 1
        and layout_inference.could_be_elapsed_times(*map(reader.get_sample, (numeric[0], row, column)))
    )
    if len(numeric) < 2 and not has_third_id and not could_be_times:
        return EntryRoles(row, column, next(iter(numeric), None), time)

    describe = reader.describe_column
    interpretations: Interpretations = {
        f"values in {describe(index)}": _format_columns_option(reader, row, column, index, time)
        for index in numeric[:MAX_LISTED_COLUMNS]
    }
    if could_be_times:
        interpretations[f"times in {describe(numeric[0])}"] = _format_columns_option(
            reader, row, column, None, numeric[0]
        )
    else:
        interpretations["no values"] = _format_columns_option(reader, row, column, None, time)
    if has_third_id:
        meaning = f"ids in {describe(row)} and {describe(remaining[0])}"
        interpretations[meaning] = _format_columns_option(reader, row, remaining[0], None, time)
    if len(numeric) > 1 and not (ids_are_named and options.need):
        interpretations |= DENSE_INTERPRETATION
    raise create_ambiguity_error(f"{reader.name} can be read in several ways", interpretations)


def _assign_dense_roles(reader: TableReader, included: list[int], options: ReadSettings) -> DenseRoles:
    label = None
    if options.labels is not None:
        label = reader.find_column(column_names.parse_column_list([options.labels])[0] or 0)
    candidates = [index for index in included if index not in reader.index_columns and index != label]
    text_columns = [
        index for index in candidates if not (reader.is_numeric[index] or reader.get_sample(index).holds_values)
    ]
    first = included[0] if included and label is None and not reader.index_columns else None
    id_columns = [index for index in candidates[:MAX_SAMPLE_COLUMNS] if _holds_ids(reader, index, index == first)]
    features = np.setdiff1d(np.array(candidates, int), text_columns + id_columns, assume_unique=True).tolist()
    if not features:
        message = f"{reader.name} has no column of numbers; if it lists entries, use {{}}"
        raise create_option_error(message, columns="ROW,COLUMN")
    if label is None:
        non_features = islice(sorted({*text_columns, *id_columns}), MAX_SAMPLE_COLUMNS)
        labels = (
            index for index in non_features if index == candidates[0] or not reader.get_sample(index).has_duplicates
        )
        label = next((index for index in reader.index_columns if index in included), None)
        label = next(labels, None) if label is None else label
    if label is None and options.format != "dense" and _may_be_labels(reader, features, options):
        raise _create_label_error(reader, features[0])
    if not options.for_ratings:
        return DenseRoles(label, features)
    return DenseRoles(label, features, has_missing_values=_check_rating_grid(reader, features, options))


def _check_rating_grid(reader: TableReader, features: list[int], options: ReadSettings) -> bool:
    """Raise unless the table is certainly a grid of users by items. Return whether it has missing values."""
    samples = [reader.get_sample(index) for index in features[:MAX_SAMPLE_COLUMNS]]
    missing_fraction = np.mean([1 - len(sample.present_cells) / len(sample.cells) for sample in samples])
    is_known_grid = options.format == "dense" or options.missing or options.missing_marker
    if not (is_known_grid or missing_fraction > MIN_GRID_MISSING_FRACTION):
        values = np.array(list(zip_longest(*(sample.numbers for sample in samples), fillvalue=np.nan)), ndmin=2)
        missing_markers.reject_unnamed_marker(values, reader.name, options)
        grid = f"a grid of users by items with {'empty cells' if missing_fraction else '0'} for no rating"
        interpretations = {grid: {"format": "dense"}, "a list": {"columns": "USER,ITEM,RATING"}}
        raise create_ambiguity_error(f"{reader.name} can be read in two ways", interpretations)
    return bool(missing_fraction or options.missing_marker)


def _create_label_error(reader: TableReader, index: int) -> OptionError:
    return create_ambiguity_error(
        f"{reader.name}: the distinct whole numbers of {reader.describe_column(index)} could name the rows",
        {"labels": {"labels": reader.format_column_option(index)}, "a feature": {"format": "dense"}},
    )


def _holds_ids(reader: TableReader, index: int, is_first: bool) -> bool:
    """Return whether a column of integers is ids, not a feature. In a frame, only an unambiguous name says so."""
    name = reader.names[index]
    is_label_name = is_first and (column_names.is_placeholder(name) if reader.in_memory else column_names.is_id(name))
    if reader.has_header and (column_names.is_key(name) or is_label_name):
        sample = reader.get_sample(index)
        return sample.could_be_ids and not (name == "index" and not is_first and sample.has_duplicates)
    if reader.is_numeric[index] or not reader.is_numeric.any():
        return False
    sample = reader.get_sample(index)
    return sample.stored_as_text and sample.is_whole  # These digits are stored as text beside real numbers.


def _may_be_labels(reader: TableReader, features: list[int], options: ReadSettings) -> bool:
    """Return whether the first feature is distinct integers that count the rows or have a scale of their own.

    In a frame, only a named column that counts the rows from 0 or 1 is suspect, and not in rows for a fitted model.
    """
    first = reader.get_sample(features[0])
    if len(features) < 2 or not (first.is_whole and len(first.numbers) > 2) or first.has_duplicates:
        return False
    steps = _get_steps(first)
    stands_out = min(_get_steps(reader.get_sample(features[1])), default=0) <= 0
    if reader.in_memory:
        counts_rows = steps == {1} and first.numbers[0] in (0, 1) and len(first.numbers) >= MIN_COUNTER_ROWS
        return counts_rows and stands_out and reader.has_header and options.used is None
    ascends = steps == {1} or (min(steps) > 0 and len(first.numbers) >= MIN_ASCENDING_ROWS)
    other_scale = max(abs(median(reader.get_sample(index).numbers or [0])) for index in features[1:MAX_SAMPLE_COLUMNS])
    return (ascends and stands_out) or median(first.numbers) > MIN_LABEL_SCALE * max(1, other_scale)


def _get_steps(sample: ColumnSample) -> set[float]:
    return {second - first for first, second in pairwise(sample.numbers)}
