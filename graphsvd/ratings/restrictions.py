"""Resolve the ids that must stay out of a list (`only` and `exclude`), or that are removed from a model."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphsvd.errors import InputError
from graphsvd.formats.entries import quote_excerpt
from graphsvd.formats.input_kinds import is_instance_of
from graphsvd.ratings import queries
from graphsvd.ratings.lookup import UNKNOWN_INDEX, IdLookup
from graphsvd.storage import ids


class Restrictions(NamedTuple):
    """`allowed` is a mask over the items for all lists, or None. `excluded` is a CSR row for each list."""

    allowed: np.ndarray | None
    excluded: Any

    def select_rows(self, rows: np.ndarray) -> "Restrictions":
        return self._replace(excluded=self.excluded[rows])

    def add_exclusions(self, matrix: Any) -> "Restrictions":
        """Also exclude every stored element of the CSR `matrix`, including its explicit zeros."""
        if not self.excluded.nnz:
            return self._replace(excluded=matrix)
        pattern = sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)
        return self._replace(excluded=self.excluded + pattern)


def parse_restrictions(
    items: IdLookup, only: Any, exclude: Any, list_count: int, list_ids: Any = None, known_keys: IdLookup | None = None
) -> Restrictions:
    """Resolve `only` and `exclude` for `list_count` lists.

    `exclude` is a collection of items for all lists, or else has a collection for each list: as a sequence, as a sparse
    matrix, or as a dict. A dict's keys are matched to `list_ids`, and may name others among `known_keys`.
    """
    allowed, excluded = None, sp.csr_array((list_count, len(items)), dtype=bool)
    if only is not None:
        if isinstance(only, Mapping) and any(map(queries.is_collection, only.values())):
            raise InputError("only must be one collection of items for all lists, not a dict of collections")
        indices = queries.find_known_items(items, queries.parse_ids(only))
        allowed = np.zeros(len(items), bool)
        allowed[indices[indices != UNKNOWN_INDEX]] = True
    if exclude is None:
        return Restrictions(allowed, excluded)

    if is_instance_of(exclude, "pandas.Series") and len(exclude) and queries.is_collection(exclude.iloc[0]):
        exclude = exclude.to_dict()
    if sp.issparse(exclude):
        excluded = queries.parse_sparse_rows(exclude, len(items)) != 0
    elif isinstance(exclude, Mapping):
        excluded = _parse_keyed_exclusions(items, exclude, list_ids, known_keys) if exclude else excluded
    elif is_instance_of(exclude, "pandas.DataFrame", "polars.DataFrame"):
        raise InputError("exclude must be a collection of items, or a dict from each user to one, not a table")
    else:
        is_nested = getattr(exclude, "ndim", 1) > 1
        if queries.is_collection(exclude) and not _is_typed_array(exclude):
            exclude = list(exclude)
            is_nested = any(map(queries.is_collection, exclude))
        if is_nested:
            excluded = _create_exclusion_rows(items, list(exclude))
        else:
            allowed = np.ones(len(items), bool) if allowed is None else allowed
            allowed[_create_exclusion_rows(items, [exclude]).indices] = False
    if excluded.shape[0] != list_count:
        raise InputError(f"exclude has {excluded.shape[0]:,} collections of items for {list_count:,} list(s)")
    return Restrictions(allowed, excluded)


def find_remaining_indices(lookup: IdLookup, removed: Any, role: str) -> np.ndarray:
    """Return the sorted indices of the known ids that are not in `removed`."""
    strings = queries.parse_ids(removed)
    indices = lookup.find_indices(strings)
    _report_unknown_ids(lookup, strings, indices == UNKNOWN_INDEX, f"{role}(s) to remove")
    remaining = np.setdiff1d(np.arange(len(lookup)), indices)
    if not len(remaining):
        raise InputError(f"cannot remove all {len(lookup):,} {role}s from a model")
    return remaining


def _is_typed_array(collection: Any) -> bool:
    """Return whether the collection is an array of numbers or strings, whose elements cannot be collections."""
    return hasattr(collection, "__array__") and np.asarray(collection).dtype != object


def _parse_keyed_exclusions(
    items: IdLookup, exclude: Mapping[Any, Any], list_ids: Any, known_keys: IdLookup | None
) -> Any:
    if known_keys is None:
        raise InputError("a new user has no id, so exclude must be a collection of items and not a dict")
    if not all(map(queries.is_collection, exclude.values())):
        raise InputError("each value of the dict exclude must be a collection of items, as in {'ann': ['Dune']}")
    keys = queries.parse_ids(exclude)
    rows = _create_exclusion_rows(items, list(exclude.values()))

    # Keys and lists are joined on their index in the model, so that every spelling of an id matches. Ids that the
    # model lacks are joined on their text.
    list_strings = ids.to_arrow_strings(list_ids)
    key_indices, list_indices = known_keys.find_indices(keys), known_keys.find_indices(list_strings)
    is_unknown_key = key_indices == UNKNOWN_INDEX
    unused_index = len(known_keys) + len(keys)
    key_indices = np.where(is_unknown_key, len(known_keys) + ids.find_indices(keys, keys), key_indices)
    text_matches = ids.find_indices(keys, list_strings)
    text_indices = np.where(text_matches == UNKNOWN_INDEX, unused_index, len(known_keys) + text_matches)
    list_indices = np.where(list_indices == UNKNOWN_INDEX, text_indices, list_indices)
    _report_unknown_ids(known_keys, keys, is_unknown_key & ~np.isin(key_indices, list_indices), "key(s) of exclude")
    rows_by_index = _create_mask_matrix(key_indices, np.arange(len(keys)), (unused_index + 1, len(keys)))
    return rows_by_index[list_indices] @ rows


def _create_exclusion_rows(items: IdLookup, collections: list[Any]) -> Any:
    """Return a boolean CSR row for each collection. An id with no match also matches in another letter case."""
    import pyarrow as pa

    parts = [queries.parse_ids([] if collection is None else collection) for collection in collections]
    strings = pa.concat_arrays(parts) if parts else queries.parse_ids([])
    rows, columns = np.repeat(np.arange(len(parts)), [len(part) for part in parts]), items.find_indices(strings)
    is_unknown = columns == UNKNOWN_INDEX
    loose_matches = [
        (int(index), column)
        for index, text in zip(np.flatnonzero(is_unknown), strings.filter(is_unknown).to_pylist(), strict=True)
        for column in items.find_ignoring_case(text)
    ]
    matched, extra_columns = np.array(loose_matches, int).reshape(-1, 2).T
    all_rows, all_columns = np.append(rows[~is_unknown], rows[matched]), np.append(columns[~is_unknown], extra_columns)
    is_unknown[matched] = False
    _report_unknown_ids(items, strings, is_unknown, "excluded item(s)")
    return _create_mask_matrix(all_rows, all_columns, (len(parts), len(items)))


def _create_mask_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _report_unknown_ids(lookup: IdLookup, strings: Any, is_unknown: np.ndarray, description: str) -> None:
    """Warn about unknown ids, which may be new. Raise if the ids are of another kind, such as titles for numbers."""
    if not is_unknown.any():
        return
    example = queries.quote_first(strings, is_unknown)
    if is_unknown.all() and not lookup.shares_pattern(strings):
        known_example = quote_excerpt(str(lookup.ids[0]))
        raise InputError(f"none of the {description} is in the model: {example} is unlike ids such as {known_example}")
    warnings.warn(f"{is_unknown.sum():,} {description} are not in the model, such as {example}", stacklevel=2)
