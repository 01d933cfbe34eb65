"""Read Python containers: a mapping from (row, column) pairs to numbers, or a list of dicts."""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.formats import tables
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, MatrixLayout, check_finite, quote_excerpt
from graphsvd.formats.options import TABLE_OPTIONS, ReadSettings, reject_options
from graphsvd.formats.tables import arrow_columns, column_names
from graphsvd.formats.tables.frames import ArrowTableReader
from graphsvd.formats.tables.labelled_entries import parse_ids
from graphsvd.storage import ids


def get_name(source: Any) -> str:
    return f"the {type(source).__name__}"


def scan(source: Any, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    if isinstance(source, Mapping):
        return tables.scan([_open_pair_counts(source)], options.with_defaults(format="entries"), emit)
    if options.columns is None and options.missing is None and _are_bags(source):
        return _scan_bags(source, options, emit)
    return tables.scan([source], options, emit)


def _open_pair_counts(counts: Mapping[tuple[Any, Any], Any]) -> ArrowTableReader:
    columns = {
        "row": [row for row, _ in counts],
        "column": [column for _, column in counts],
        "value": [*counts.values()],
    }
    table = pa.table({name: arrow_columns.convert_objects(objects) for name, objects in columns.items()})
    return ArrowTableReader(table, get_name(counts), "a mapping from pairs to values", in_memory=True)


def _are_bags(mappings: Sequence[Mapping[Any, Any]]) -> bool:
    """Return whether dicts are bags of counts, in which an absent key means 0, and not the records of a table.

    Records have a value that is not a number, or all have the same keys, or all have the two ids of an entry.
    """
    value_types = set(map(type, chain.from_iterable(mapping.values() for mapping in mappings)))
    if not all(issubclass(value_type, Real | np.bool_) for value_type in value_types):
        return False
    common_keys = set(mappings[0]).intersection(*mappings)
    has_same_keys = all(len(mapping) == len(common_keys) for mapping in mappings)
    return not (has_same_keys or column_names.find_id_pair(sorted(map(str, common_keys))))


def _scan_bags(bags: Sequence[Mapping[Any, Any]], options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    """Emit one row for each bag, in order. The columns are the sorted keys."""
    reject_options({name: getattr(options, name) for name in (*TABLE_OPTIONS, "format")}, "bags of counts")
    rows = np.repeat(np.arange(len(bags), dtype=np.int32), [len(bag) for bag in bags])
    keys = list(chain.from_iterable(bags))

    def locate_entry(index: int) -> str:
        return f"the dict at index {rows[index]}, key {quote_excerpt(str(keys[index]))}"

    key_column = arrow_columns.normalise_column(arrow_columns.convert_objects(keys))
    if options.ids_are_indices:
        columns = parse_ids(key_column, 1, options, locate_entry)
        column_layout = AxisLayout(int(columns.max()) + 1)
    else:
        encoded = parse_ids(key_column, 1, options, locate_entry).dictionary_encode()
        distinct_ids, index_map = ids.factorize_ids(encoded.dictionary)
        columns, column_layout = index_map[encoded.indices.to_numpy()], AxisLayout(len(distinct_ids), distinct_ids)
    try:
        values = np.fromiter(chain.from_iterable(bag.values() for bag in bags), float, len(keys))
    except OverflowError as error:
        raise InputError("a count in the list of dicts is outside the range of float64") from error
    emit(EntryChunk(rows, columns, check_finite(values, locate_entry)))
    return MatrixLayout(AxisLayout(len(bags)), column_layout, "bags of counts, one row for each dict")
