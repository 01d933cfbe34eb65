"""Entries whose rows and columns are ids. Ids get codes in order of appearance, and are sorted at the end."""

from collections.abc import Iterable
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsvd.backends.cpu.runtime import threads
from graphsvd.errors import InputError
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, Locator, convert_to_indices
from graphsvd.formats.options import MAX_DIMENSION, ReadSettings
from graphsvd.formats.scanners.id_encoder import IdEncoder
from graphsvd.formats.tables import cells
from graphsvd.storage import ids

NO_BREAK_SPACE = "\xa0"


class LabelledEntries(NamedTuple):
    """Entries with ids from `parse_ids`. The row of entry i is `rows[row_indices[i]]`, or by default `rows[i]`."""

    rows: Any
    columns: Any
    values: np.ndarray
    times: np.ndarray | None = None
    row_indices: np.ndarray | None = None

    def create_chunk(self, row_codes: np.ndarray, column_codes: np.ndarray) -> EntryChunk:
        rows = row_codes if self.row_indices is None else row_codes[self.row_indices]
        return EntryChunk(rows, column_codes, self.values, self.times)


def parse_ids(column: Any, axis: int, options: ReadSettings, locate: Locator) -> Any:
    """Return an Arrow column of ids as strings, or as NumPy indices if `options.ids_are_indices`."""
    if options.ids_are_indices:
        numbers = cells.parse_numbers(column, lambda: ".", locate)
        size = options.requested_shape[axis] or MAX_DIMENSION
        return convert_to_indices(numbers, options.offset or 0, size, "id", locate)
    if (is_missing := find_missing_ids(column)) is not None:
        raise InputError(f"{locate(int(is_missing.argmax()))}: the id is missing")
    return ids.to_arrow_strings(column)


def find_missing_ids(column: Any, is_numeric: bool = False) -> np.ndarray | None:
    """Return a mask of the missing ids in an Arrow column, or None if there are none.

    Text such as NA is a missing id only if the column `is_numeric`, since among words it may be a real id.
    """
    if not cells.is_text(column):
        if not (column.null_count or pa.types.is_floating(column.type)):
            return None
        is_missing = pc.is_null(column, nan_is_null=True)
    elif is_numeric and cells.get_text_bytes(column).max(initial=0) > ord("9"):
        is_missing = pc.is_in(pc.ascii_lower(column.fill_null("")), pa.array(cells.MISSING_MARKERS))
    elif cells.has_empty_strings(column):
        is_missing = pc.equal(column.fill_null(""), "")
    else:
        return None
    return is_missing.to_numpy(zero_copy_only=False) if pc.any(is_missing).as_py() else None


def emit_entries(
    batches: Iterable[list[LabelledEntries]], options: ReadSettings, emit: EmitCallback, is_escaped: bool = False
) -> tuple[AxisLayout, AxisLayout]:
    """Emit the entries, and return the layouts of the rows and the columns.

    `is_escaped` says that the ids may have been written with `cells.escape_formulas`.
    """
    if options.ids_are_indices:
        row_count = column_count = 0
        for entries in chain.from_iterable(batches):
            row_count = max(row_count, int(entries.rows.max(initial=-1)) + 1)
            column_count = max(column_count, int(entries.columns.max(initial=-1)) + 1)
            emit(entries.create_chunk(entries.rows, entries.columns))
        return AxisLayout(row_count), AxisLayout(column_count)

    encoders = [IdEncoder()] * 2 if options.square else [IdEncoder(), IdEncoder()]
    for batch in batches:
        for entries, codes in zip(batch, _encode_ids(batch, encoders), strict=True):
            emit(entries.create_chunk(*codes))

    def create_axis_layout(axis: int) -> AxisLayout:
        texts = encoders[axis].get_ids()
        return _sort_ids(cells.unescape_formulas(texts) if is_escaped else texts)

    layouts = threads.map_tasks(create_axis_layout, 1 if options.square else 2)
    return layouts[0], layouts[-1]


def _encode_ids(batch: list[LabelledEntries], encoders: list[IdEncoder]) -> list[list[Any]]:
    """Return the row codes and the column codes of each element of `batch`.

    All threads look up the known ids. One thread for each encoder then assigns codes to the new ids.
    """

    def look_up_ids(index: int) -> list[Any]:
        return [encoders[0].look_up_ids(batch[index].rows), encoders[1].look_up_ids(batch[index].columns)]

    results = threads.map_tasks(look_up_ids, len(batch))
    is_shared = encoders[0] is encoders[1]

    def assign_codes(encoder_index: int) -> None:
        for pair, axis in product(results, (0, 1) if is_shared else [encoder_index]):
            pair[axis] = encoders[axis].assign_codes(pair[axis])

    threads.map_tasks(assign_codes, 1 if is_shared else 2)
    return results


def _sort_ids(texts: Any) -> AxisLayout:
    if pc.all(pc.match_substring_regex(texts, r"^-?[0-9]+(\.0)?$")).as_py():
        texts = ids.strip_decimal_zero(texts)
    if pc.any(pc.match_substring(texts, NO_BREAK_SPACE)).as_py():
        # Text that is pasted from a web page has no-break spaces. Such an id joins the id that has plain ones, if any.
        plain_texts = pc.replace_substring_regex(texts, rf"(\S){NO_BREAK_SPACE}", r"\1 ")
        texts = pc.if_else(pc.is_in(plain_texts, texts), plain_texts, texts)
    distinct_ids, index_map = ids.factorize_ids(texts)
    return AxisLayout(len(distinct_ids), distinct_ids, index_map)
