"""Convert the inputs that users pass as ratings or events into an `InteractionTable`."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.graph.entries import find_max_magnitude
from graphsvd.errors import InputError
from graphsvd.formats import options
from graphsvd.formats.data import Data
from graphsvd.formats.input_kinds import is_readable
from graphsvd.formats.options import ReadPurpose
from graphsvd.formats.reading import read
from graphsvd.inputs import resolution
from graphsvd.ratings import timestamps
from graphsvd.ratings import values as value_kinds
from graphsvd.ratings.lookup import IdLookup
from graphsvd.ratings.table import Entries, InteractionTable
from graphsvd.storage import ids

TUPLE_FIELDS = ("user", "item", "value", "timestamp")


@dataclass(frozen=True, eq=False)
class InteractionSource:
    """Interactions as they were read, before it is decided whether repeated pairs are summed or replaced.

    Attributes:
        table: the interactions, with repeated pairs merged by the reader's rule.
        entries: the unmerged interactions, or None if they are the same as `table`.
        value_header: the name of the value column, or "".
        duplicates: the user's `duplicates` option, which overrides the inferred rule.
        presummed_count: the number of repeated values that were summed before we received the data.
        dropped_count: the number of rows that were dropped for a missing id.
        event_weights: the weights that produced the values.
    """

    table: InteractionTable
    entries: Entries | None
    description: str
    value_header: str = ""
    duplicates: str | None = None
    presummed_count: int = 0
    dropped_count: int = 0
    event_weights: dict[str, float] | None = None

    @property
    def duplicate_count(self) -> int:
        """The number of entries that repeat a pair and have not been merged yet."""
        return 0 if self.entries is None else len(self.entries.rows) - self.table.pair_count

    def classify_values(self, requested_kind: str | None) -> tuple[str, bool]:
        """Return the kind of the values, which is `requested_kind` if given, and whether repeated pairs add up."""
        if requested_kind not in (None, *value_kinds.VALUE_KINDS):
            raise InputError(f"values must be 'ratings', 'counts' or 'presence', not {requested_kind!r}")
        if self.event_weights and requested_kind not in (None, "counts"):
            raise options.create_option_error("event_weights cannot be combined with {}", values=requested_kind)
        values = self.table.matrix.data if self.entries is None else self.entries.values
        if requested_kind == "ratings":
            kind, is_additive = "ratings", False
        elif requested_kind == "counts" or self.event_weights or not self.table.has_values:
            kind, is_additive = "counts", True
        elif self.presummed_count and not (requested_kind or value_kinds.is_count_header(self.value_header)):
            # Summed ratings can be distributed like counts, so their values are no evidence.
            raise options.create_ambiguity_error(
                f"{self.presummed_count:,} repeated pairs were summed when the data was read or converted",
                {"ratings, read or converted again,": {"duplicates": "last"}, "events": {"values": "counts"}},
            )
        else:
            kind = value_kinds.infer_value_kind(values, self.value_header)
            is_additive = bool(self.presummed_count) or value_kinds.infer_additive(values, self.value_header, kind)
        return requested_kind or kind, is_additive

    def merge_pairs(self, is_additive: bool) -> InteractionTable:
        """Return the table in which repeated pairs are summed, or else replaced by the latest."""
        if self.duplicates == "last":
            is_additive = False
        summed_count = self.presummed_count + (self.duplicate_count if self.duplicates == "sum" else 0)
        if summed_count and not is_additive:
            message = f"{summed_count:,} repeated ratings were summed: read or convert them with {{}}"
            raise options.create_option_error(message, duplicates="last")
        table = replace(self.table, is_additive=is_additive)
        return table.replace_entries(self.entries) if is_additive and self.entries is not None else table

    def align_to_model(self, history: InteractionTable, users: IdLookup, items: IdLookup) -> InteractionTable:
        """Return the table in a model's merge rule, numbering and time unit."""
        source = self
        if history.times is not None and self.table.times is not None:
            entries = self.table.to_entries() if self.entries is None else self.entries
            assert entries.times is not None
            entries = entries._replace(times=timestamps.convert_times(entries.times, history.times))
            source = replace(self, table=self.table.replace_entries(entries), entries=entries)
        return source.merge_pairs(history.is_additive).renumber(users, items)


def read_interactions(
    source: Any,
    purpose: ReadPurpose,
    read_options: Mapping[str, Any],
    require_times: bool = False,
    event_weights: Mapping[str, float] | None = None,
) -> InteractionSource:
    """Read a path, frame, list of tuples, `Data`, saved graph or sparse matrix."""
    if isinstance(source, InteractionSource):
        return source
    if isinstance(source, list) and source and all(isinstance(event, tuple) for event in source):
        source = _convert_tuples(source)
    weights = None if event_weights is None else _check_event_weights(event_weights)
    if is_readable(source) and not resolution.is_graph_directory(source):
        source = _read_data(source, purpose, read_options, require_times, weights)
    elif weights:
        raise InputError("event_weights needs a file, a frame or a list of tuples with a column of event types")
    else:
        options.reject_options(read_options, "ratings that are not a file or a frame")

    interactions = _resolve_source(source)
    if purpose == "ratings" and not interactions.table.has_values:
        raise InputError("there are no ratings to predict, only users and items: use `recommend` to rank from those")
    if interactions.dropped_count:
        warnings.warn(f"left out {interactions.dropped_count:,} row(s) that have no user or item id", stacklevel=3)
    return replace(interactions, duplicates=read_options.get("duplicates"), event_weights=weights)


def _read_data(
    source: Any,
    purpose: ReadPurpose,
    read_options: Mapping[str, Any],
    require_times: bool,
    event_weights: dict[str, float] | None,
) -> Data:
    """Read with times. If only the times are unreadable and they are not required, warn and read without them."""
    options.ReadSettings(**read_options)  # This validates `duplicates`, which `merge_pairs` applies later.
    keep_last: dict[str, Any] = {**read_options, "duplicates": "last"}
    read_source = partial(read, source, need=purpose, keep_entries=True, event_weights=event_weights, **keep_last)
    try:
        return read_source(times=True)
    except InputError as error:
        if require_times:
            raise
        cause = str(error)
    data = read_source()  # This raises again if the times were not the cause.
    warnings.warn(f"the times are not used: {cause}", stacklevel=4)
    return data


def _resolve_source(source: Any) -> InteractionSource:
    resolved = resolution.resolve_input(source)
    if resolved.is_array and not isinstance(source, Data):
        raise InputError("a dense array cannot tell a missing rating from 0: pass a sparse matrix or a table")
    matrix = resolved.to_sparse().tocsr()
    if matrix.dtype.kind == "c":
        raise InputError(f"ratings must be real numbers, not {matrix.dtype}")
    if matrix.nnz == 0:
        raise InputError("there are no ratings")
    find_max_magnitude(matrix.data)  # This rejects NaN and infinity.

    user_ids, rows = _factorize_labels(resolved.row_ids, matrix.shape[0])
    item_ids, columns = _factorize_labels(resolved.column_ids, matrix.shape[1])
    data = source if isinstance(source, Data) else Data(source)
    table = InteractionTable(matrix, user_ids, item_ids, data.times, resolved.origin.has_values)
    presummed_count = resolved.origin.summed_duplicate_count if table.has_values else 0

    entries = None
    if data.entries is not None and not data.summed:
        entries = Entries(*data.entries[:3], None if data.times is None else data.entries.times)
    elif sp.issparse(source) and source.nnz > matrix.nnz and source.format in ("coo", "csr", "csc"):
        unmerged = source.tocoo()
        entries = Entries(unmerged.row, unmerged.col, unmerged.data.astype(matrix.dtype), None)
        table = table.replace_entries(entries) if (len(user_ids), len(item_ids)) == matrix.shape else table
    if (len(user_ids), len(item_ids)) != matrix.shape:  # A label on two rows of a grid is one user.
        entries = table.to_entries() if entries is None else entries
        entries = entries._replace(rows=rows[entries.rows], columns=columns[entries.columns])
        table = table.replace_entries(entries)
    return InteractionSource(
        table,
        entries,
        resolved.description,
        data.value_name,
        presummed_count=presummed_count,
        dropped_count=data.dropped_count,
    )


def _factorize_labels(labels: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels in order of first appearance, and the index of each label among them."""
    if labels is None:
        return np.arange(size), np.arange(size)
    first_indices, inverse = np.unique(ids.find_indices(labels, labels), return_inverse=True)
    return labels[first_indices], inverse


def _check_event_weights(event_weights: Any) -> dict[str, float]:
    if not (isinstance(event_weights, Mapping) and event_weights):
        raise InputError(f"event_weights must be a dict such as {{'view': 1, 'purchase': 10}}, not {event_weights!r}")
    for event_type, weight in event_weights.items():
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise InputError(f"the weight of the event type {event_type!r} must be a finite number, not {weight!r}")
    return {ids.format_id(event_type): float(weight) for event_type, weight in event_weights.items()}


def _convert_tuples(events: list[tuple[Any, ...]]) -> Any:
    """Return the tuples as an Arrow table."""
    import pyarrow as pa

    if {len(event) for event in events} not in ({2}, {3}, {4}):
        raise InputError("tuples must all be (user, item), (user, item, value) or (user, item, value, time)")
    users, items, *other_fields = zip(*events, strict=True)
    try:
        columns = [_convert_ids(users), _convert_ids(items), *map(pa.array, other_fields)]
    except pa.ArrowException as error:
        raise InputError(f"the tuples' values or times have mixed types: {error}") from error
    return pa.table(columns, TUPLE_FIELDS[: len(columns)])


def _convert_ids(labels: tuple[Any, ...]) -> Any:
    """Return Arrow text in which None and NaN are missing ids."""
    return ids.to_arrow_strings(["" if label is None or label != label else label for label in labels])
