"""The user-item interactions that a model is fitted on, stored as a CSR matrix with optional timestamps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.graph import duplicates
from graphsvd.errors import InputError
from graphsvd.ratings.lookup import IdLookup

# A net value below this fraction of the summed magnitudes is rounding error, as in 0.1 + 0.2 − 0.3.
CANCELLATION_TOLERANCE = 1e-12


class Entries(NamedTuple):
    """Interactions in coordinate form, in which a (user, item) pair may occur several times."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None

    def select(self, indices: np.ndarray) -> Self:
        """Return the entries at these indices, or under this mask."""
        times = None if self.times is None else self.times[indices]
        return type(self)(self.rows[indices], self.columns[indices], self.values[indices], times)


class EventLog(NamedTuple):
    """The events behind each stored pair. Those of pair i are `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray
    values: np.ndarray
    times: np.ndarray | None

    def select_pairs(self, pair_indices: np.ndarray) -> Self:
        offsets, indices = gather_segments(self.offsets, pair_indices)
        return type(self)(offsets, self.values[indices], None if self.times is None else self.times[indices])


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Users by items. Every stored element of `matrix` is an interaction, including an explicit zero.

    Attributes:
        user_ids, item_ids: text, or integer indices if the source has no ids.
        times: the latest time of each stored pair.
        has_values: False if the source lists only pairs, each of which counts as 1.
        is_additive: True for events, whose values are summed. False for ratings, of which the latest is kept.
        events: the unmerged events of an additive table. None implies one event for each pair.
    """

    matrix: Any
    user_ids: np.ndarray
    item_ids: np.ndarray
    times: np.ndarray | None = None
    has_values: bool = True
    is_additive: bool = False
    events: EventLog | None = None

    @property
    def pair_count(self) -> int:
        return int(self.matrix.nnz)

    @property
    def entry_count(self) -> int:
        return self.pair_count if self.events is None else len(self.events.values)

    @property
    def entry_times(self) -> np.ndarray | None:
        return self.times if self.events is None else self.events.times

    @cached_property
    def rows(self) -> np.ndarray:
        """The row index of each stored pair."""
        return np.repeat(np.arange(self.matrix.shape[0], dtype=np.int32), np.diff(self.matrix.indptr))

    def to_entries(self) -> Entries:
        """Return one entry for each event or rating, sorted by pair."""
        if self.events is None:
            return Entries(self.rows, self.matrix.indices, self.matrix.data, self.times)
        counts = np.diff(self.events.offsets)
        return Entries(self.rows.repeat(counts), self.matrix.indices.repeat(counts), *self.events[1:])

    def create_matrix(self, values: np.ndarray | float) -> Any:
        """Return a float32 CSR matrix with this table's sparsity pattern and the given values."""
        A = self.matrix
        return sp.csr_array((np.full(A.nnz, values, np.float32), A.indices, A.indptr), A.shape)

    def find_pairs(self, other: "InteractionTable") -> np.ndarray:
        """Return the index of each of `other`'s pairs among this table's, or −1. Both share one numbering."""
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        keys, queries = (table.rows.astype(np.int64) * width + table.matrix.indices for table in (self, other))
        indices = np.searchsorted(keys, queries)
        return np.where(np.append(keys, -1)[indices] == queries, indices, -1)

    def select_pairs(self, mask: np.ndarray) -> Self:
        """Keep the stored pairs under `mask`. The users and items stay the same."""
        indices = np.flatnonzero(mask)
        offsets = np.searchsorted(indices, self.matrix.indptr).astype(self.matrix.indptr.dtype)
        return self._gather_pairs(indices, offsets, self.user_ids)

    def select_entries(self, mask: np.ndarray) -> Self:
        """Keep the entries of `to_entries` under `mask`. The users and items stay the same."""
        return self.select_pairs(mask) if self.events is None else self._sum_events(self.to_entries().select(mask))

    def select_users(self, rows: np.ndarray) -> Self:
        """Keep these rows, in this order."""
        offsets, indices = gather_segments(self.matrix.indptr, rows)
        return self._gather_pairs(indices, offsets, self.user_ids[rows])

    def select_items(self, columns: np.ndarray) -> Self:
        """Keep these columns, whose indices are sorted."""
        new_columns = np.full(len(self.item_ids), -1, self.matrix.indices.dtype)
        new_columns[columns] = np.arange(len(columns))
        kept = self.select_pairs(new_columns[self.matrix.indices] >= 0)
        A = kept.matrix
        matrix = sp.csr_array((A.data, new_columns[A.indices], A.indptr), (A.shape[0], len(columns)))
        return replace(kept, matrix=matrix, item_ids=self.item_ids[columns])

    def drop_zeros(self) -> Self:
        """Remove the entries whose value is 0. A pair whose events cancel each other stays."""
        values = self.matrix.data if self.events is None else self.events.values
        return self if values.all() else self.select_entries(values != 0)

    def renumber(self, users: IdLookup, items: IdLookup) -> Self:
        """Convert to a model's numbering, with the ids that the model lacks appended to its own."""
        user_ids, rows = users.extend_ids(self.user_ids, "user")
        item_ids, columns = items.extend_ids(self.item_ids, "item")
        entries = self.to_entries()
        entries = entries._replace(rows=rows[entries.rows], columns=columns[entries.columns])
        return replace(self, user_ids=user_ids, item_ids=item_ids).replace_entries(entries)

    def append_users(self, user_ids: np.ndarray) -> Self:
        """Add empty rows, so that the table has `user_ids`, which begins with the present ids."""
        A = self.matrix
        offsets = np.pad(A.indptr, (0, len(user_ids) - A.shape[0]), "edge")
        matrix = sp.csr_array((A.data, A.indices, offsets), (len(user_ids), A.shape[1]))
        return replace(self, matrix=matrix, user_ids=user_ids)

    def append_entries(self, later: "InteractionTable") -> Self:
        """Merge in a renumbered table. If it has no times, its entries get this table's latest time."""
        old, new = self.to_entries(), later.to_entries()
        times = None
        if old.times is not None:
            latest_time = old.times.max() if len(old.times) else 0
            new_times = np.full(len(new.rows), latest_time) if new.times is None else new.times
            times = np.concatenate([old.times, new_times])
        rows, columns, values = (np.concatenate(parts) for parts in zip(old[:3], new[:3], strict=True))
        extended = replace(self, user_ids=later.user_ids, item_ids=later.item_ids)
        return extended.replace_entries(Entries(rows, columns, values, times))

    def replace_entries(self, entries: Entries) -> Self:
        """Return a table with the same ids and merge rule that holds `entries`, which may be in any order."""
        keys = self._compute_keys(entries)
        if self.is_additive:
            return self._sum_events(entries.select(_argsort_events(keys, entries)))
        values, times = entries.values.copy(), None if entries.times is None else entries.times.copy()
        keys = duplicates.merge_keys(keys, values, times, keep_last=True)
        return self._replace_pairs(keys, values[: len(keys)], None if times is None else times[: len(keys)], None)

    def _compute_keys(self, entries: Entries) -> np.ndarray:
        return entries.rows.astype(np.int64) * len(self.item_ids) + entries.columns

    def _sum_events(self, entries: Entries) -> Self:
        """Merge entries that are sorted by pair."""
        keys, values, times = self._compute_keys(entries), entries.values.astype(float), entries.times
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        if len(starts) == len(keys):
            return self._replace_pairs(keys, values, times, None)
        with np.errstate(over="ignore", invalid="ignore"):
            totals, magnitudes = np.add.reduceat(values, starts), np.add.reduceat(np.abs(values), starts)
        if not np.isfinite(magnitudes).all():
            raise InputError("the sum of a repeated pair's values overflows")
        totals[np.abs(totals) < CANCELLATION_TOLERANCE * magnitudes] = 0
        latest_times = None if times is None else np.maximum.reduceat(times, starts)
        events = EventLog(np.append(starts, len(keys)), values, times)
        return self._replace_pairs(keys[starts], totals, latest_times, events)

    def _replace_pairs(
        self, keys: np.ndarray, values: np.ndarray, times: np.ndarray | None, events: EventLog | None
    ) -> Self:
        shape = len(self.user_ids), len(self.item_ids)
        index_dtype = sp.get_index_dtype(maxval=max(len(keys), *shape))
        offsets = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]).astype(index_dtype)
        matrix = sp.csr_array((values, (keys % shape[1]).astype(index_dtype), offsets), shape)
        return replace(self, matrix=matrix, times=times, events=events)

    def _gather_pairs(self, indices: np.ndarray, offsets: np.ndarray, user_ids: np.ndarray) -> Self:
        A = self.matrix
        matrix = sp.csr_array((A.data[indices], A.indices[indices], offsets), (len(user_ids), A.shape[1]))
        times = None if self.times is None else self.times[indices]
        events = None if self.events is None else self.events.select_pairs(indices)
        return replace(self, matrix=matrix, user_ids=user_ids, times=times, events=events)


def gather_segments(offsets: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the chosen segments of a CSR-style array. Return their new offsets and their element indices."""
    lengths = offsets[segments + 1] - offsets[segments]
    new_offsets = np.concatenate([[0], np.cumsum(lengths)])
    return new_offsets, np.arange(new_offsets[-1]) + np.repeat(offsets[segments] - new_offsets[:-1], lengths)


def _argsort_events(keys: np.ndarray, entries: Entries) -> np.ndarray:
    """Order events by pair, time and value, so that sums and splits do not depend on the order of the lines."""
    order = np.argsort(keys, kind="stable")
    equals_next = np.diff(keys[order], append=-1) == 0
    is_repeated = equals_next | np.roll(equals_next, 1)
    repeated = order[is_repeated]
    sort_keys = [array[repeated] for array in (entries.values, entries.times, keys) if array is not None]
    order[is_repeated] = repeated[np.lexsort(sort_keys)]
    return order
