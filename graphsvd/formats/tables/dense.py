"""Read a dense table, with one sample in each row, in the table's own order."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, Locator, MatrixLayout, check_finite
from graphsvd.formats.options import Column, OptionError, ReadSettings, create_ambiguity_error, create_option_error
from graphsvd.formats.tables import cells, column_names, column_roles, missing_markers, opening, text_columns
from graphsvd.formats.tables.column_roles import DenseRoles
from graphsvd.formats.tables.conventions import Conventions
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, ColumnGroups, RowBatch, TableReader

MISSING_REMEDIES = {
    "leaving out such rows": {"missing": "drop"},
    "filling in the column's mean": {"missing": "mean"},
}


class RowBlock(NamedTuple):
    """Consecutive rows with NaN for missing values, and their labels as an Arrow array if the table has any."""

    values: Any
    labels: Any
    locate_row: Locator


def scan_dense_table(
    readers: list[TableReader], roles: DenseRoles, options: ReadSettings, emit: EmitCallback
) -> MatrixLayout:
    first = readers[0]
    get_means = cache(partial(_compute_means, readers, roles, options))
    is_rating_grid = options.for_ratings and not options.missing
    row_count = filled_count = 0
    label_chunks: list[Any] = []
    kept_masks: list[np.ndarray] = []
    column_sums = np.zeros(len(roles.features))
    for values, labels, locate_row in _iterate_row_blocks(readers, roles, options):
        is_kept, is_dense = np.ones(values.shape[0], bool), not sparse.issparse(values)
        if is_dense and not kept_masks and (options.for_ratings or not first.in_memory):
            missing_markers.reject_unnamed_marker(values, first.name, options)
        is_missing = _find_missing_values(values, first, roles, locate_row, options.used) if is_dense else None
        if is_missing is not None and not is_rating_grid:
            if options.missing is None:
                raise _create_missing_value_error(is_missing, first, roles, locate_row)
            if options.missing == "drop":
                is_kept[is_missing.any(axis=1)] = False
                values = values[is_kept]
            else:
                values = np.where(is_missing, get_means().astype(values.dtype), values)
                filled_count += int(is_missing.sum())
        if labels is not None:
            label_chunks.append(labels)
            if not first.in_memory and is_kept[-1]:
                _reject_total_row(values, str(labels[-1].as_py()), column_sums, partial(locate_row, len(is_kept) - 1))
        emit(_extract_ratings(values, row_count, roles.has_missing_values) if is_rating_grid and is_dense else values)
        kept_masks.append(is_kept)
        row_count += values.shape[0]

    is_kept, rows, notes = np.concatenate(kept_masks), AxisLayout(row_count), ["dense, one sample in each row"]
    if is_rating_grid:
        no_rating = options.missing_marker or ("an empty cell" if roles.has_missing_values else "0")
        notes = [f"a grid of users by items, in which {no_rating} is no rating"]
    if roles.label is not None:
        rows = AxisLayout(row_count, text_columns.join_as_strings(label_chunks, first)[is_kept])
        notes.append(f"labels from {first.describe_column(roles.label)}")
        if roles.is_tentative and len(set(np.asarray(rows.ids).tolist())) < row_count:
            raise create_ambiguity_error(
                f"{first.name} begins like a dense table, but its labels repeat further down",
                column_roles.LAYOUT_INTERPRETATIONS,
            )
    notes += column_roles.describe_omitted_columns(first, [*roles.features, roles.label])
    if row_count < len(is_kept):
        notes.append(f"{len(is_kept) - row_count:,} row(s) with missing values dropped")
    if filled_count:
        notes.append(f"{filled_count:,} missing value(s) filled with the column's mean")
    names = [first.names[index] for index in roles.features]
    columns = AxisLayout.from_ids(names) if any(first.names) else AxisLayout(len(names))
    column_reader = partial(_read_text_column, readers, is_kept)
    return MatrixLayout(rows, columns, ", ".join(notes), lists_entries=False, column_reader=column_reader)


def _iterate_row_blocks(readers: list[TableReader], roles: DenseRoles, options: ReadSettings) -> Iterator[RowBlock]:
    first, conventions = readers[0], Conventions(options)
    label_groups = [] if roles.label is None else [[roles.label]]
    if len(readers) == 1 and not options.missing_marker and (matrix := first.to_matrix(roles.features)) is not None:
        labels = first.parse_segment(slice(0, None), label_groups).arrays[0] if label_groups else None
        return iter([RowBlock(matrix, labels, lambda row: f"{first.name}, row {row + 1}")])

    groups = _group_by_decimal_mark(first, roles.features)
    column_order = np.argsort(np.concatenate(groups)) if len(groups) > 1 else slice(None)

    def parse_batch(reader: TableReader, reader_groups: ColumnGroups, batch: RowBatch) -> RowBlock:
        try:
            parts = [
                cells.parse_floats(
                    array,
                    conventions.create_mark_getter(reader, group),
                    reader.create_cell_locator(group, batch),
                    options.missing_marker,
                )
                for array, group in zip(batch.arrays, reader_groups[: len(groups)], strict=False)
            ]
        except OptionError:
            raise
        except InputError as error:
            raise create_option_error(f"{error}; to leave a column out use {{}}", exclude="COLUMN") from error
        values = np.concatenate(parts).reshape(-1, batch.row_count)[column_order].T
        return RowBlock(values, batch.arrays[-1] if label_groups else None, batch.locate_row)

    return chain.from_iterable(opening.map_row_batches(readers, groups + label_groups, parse_batch))


def _group_by_decimal_mark(reader: TableReader, features: list[int]) -> list[list[int]]:
    """Return the features as one group, or as two if some columns show a different decimal mark from the first."""
    marks = {
        index: mark
        for index in features[:MAX_SAMPLE_COLUMNS]
        if (mark := cells.find_decimal_mark(reader.get_sample(index).present_cells))
    }
    differing = {index for index, mark in marks.items() if mark != next(iter(marks.values()))}
    return [[index for index in features if index not in differing], sorted(differing)] if differing else [features]


def _find_missing_values(
    values: np.ndarray, reader: TableReader, roles: DenseRoles, locate_row: Locator, used: Collection[str] | None
) -> np.ndarray | None:
    """Return a mask of the missing values in the `used` columns, or None if there are none. Infinity is an error."""
    with np.errstate(all="ignore"):
        if values.dtype.kind not in "fc" or np.isfinite(values.sum()):  # The usual case needs no mask.
            return None

    def locate_cell(index: int) -> str:
        row, column = divmod(index, values.shape[1])
        return f"{locate_row(row)}, {reader.describe_column(roles.features[column])}"

    is_missing = np.isnan(values)
    check_finite(np.where(is_missing, 0, values), locate_cell)
    if used is not None:
        is_used = np.isin([reader.names[index] for index in roles.features], list(used))
        if is_used.any() or not len(used):  # If no label matches, the caller matches the columns by position.
            is_missing &= is_used
    return is_missing if is_missing.any() else None


def _create_missing_value_error(
    is_missing: np.ndarray, reader: TableReader, roles: DenseRoles, locate_row: Locator
) -> OptionError:
    row, column = divmod(int(is_missing.argmax()), is_missing.shape[1])
    index = roles.features[column]
    remedies = MISSING_REMEDIES
    if len(is_missing) > 1 and is_missing[:, column].all() and not reader.get_sample(index).present_cells:
        remedies = {"leaving out this empty column": {"exclude": reader.format_column_option(index)}}
    return create_ambiguity_error(f"{locate_row(row)}, {reader.describe_column(index)}: the value is missing", remedies)


def _compute_means(readers: list[TableReader], roles: DenseRoles, options: ReadSettings) -> np.ndarray:
    sums, counts = np.zeros(len(roles.features)), np.zeros(len(roles.features))
    for block in _iterate_row_blocks(readers, roles, options):
        sums = sums + np.nansum(block.values, axis=0, dtype=np.result_type(block.values, float))
        counts += np.count_nonzero(~np.isnan(block.values), axis=0)
    if not counts.all():
        first, index = readers[0], roles.features[int(counts.argmin())]
        message = f"{first.name}: {first.describe_column(index)} is empty, so it has no mean; use {{}}"
        raise create_option_error(message, exclude=str(index + 1))
    return sums / counts


def _extract_ratings(grid: np.ndarray, first_row: int, zero_is_rating: bool) -> EntryChunk:
    rows, columns = np.nonzero(~np.isnan(grid) & ((grid != 0) | zero_is_rating))
    return EntryChunk((rows + first_row).astype(np.int32), columns.astype(np.int32), grid[rows, columns].astype(float))


def _reject_total_row(
    values: np.ndarray, last_label: str, column_sums: np.ndarray, locate_last_row: Callable[[], str]
) -> None:
    """Add `values` to `column_sums`, and raise if the last row is labelled as a total and equals one."""
    with np.errstate(all="ignore"):
        column_sums += values.sum(axis=0)
        is_total = np.isclose(2 * values[-1], column_sums, cells.TOTAL_TOLERANCE, 0) & (column_sums != 0)
    if cells.is_total_label(last_label) and is_total.any():
        raise InputError(f"{locate_last_row()}: this row holds totals, not a sample; delete it")


def _read_text_column(readers: list[TableReader], is_kept: np.ndarray, column: Column) -> np.ndarray:
    index = readers[0].find_column(column_names.parse_column_list([column])[0] or 0)
    return text_columns.read_string_arrays(readers, [index])[0][is_kept]
