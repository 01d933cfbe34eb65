"""Parse the users, items and values that a query names."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.graph import duplicates, validation
from graphsvd.errors import InputError
from graphsvd.formats.entries import quote_excerpt
from graphsvd.formats.input_kinds import is_instance_of
from graphsvd.ratings.lookup import UNKNOWN_INDEX, IdLookup
from graphsvd.storage import ids

# This is the number of frames from the warning in `find_known_items` to the caller of a model's method.
WARNING_STACK_LEVEL = 4


class Baskets(NamedTuple):
    """A CSR row of items for each new user. If the items were only listed, every value is 1."""

    matrix: Any
    has_values: bool


def is_collection(query: Any) -> bool:
    return isinstance(query, Iterable) and not isinstance(query, str | bytes) and getattr(query, "ndim", 1) != 0


def parse_ids(query: Any) -> Any:
    """Return one id, or a flat collection of ids, as an Arrow string array."""
    if len(getattr(query, "shape", ())) > 1:
        raise InputError(f"ids must be one id or a flat list, not a table of shape {query.shape}")
    if is_collection(query) and not hasattr(query, "__array__"):
        query = list(query)
        if query and is_collection(query[0]):
            raise InputError(f"ids must be one id or a flat list, not a list of {type(query[0]).__name__}s")
    return ids.to_arrow_strings(query)


def quote_first(strings: Any, mask: np.ndarray) -> str:
    """Return the first id under `mask`, quoted for a message."""
    return quote_excerpt(str(strings[int(mask.argmax())]))


def require_indices(lookup: IdLookup, query: Any, role: str) -> np.ndarray:
    """Return the indices of the ids in `query`. An unknown id raises InputError."""
    strings = parse_ids(query)
    indices = lookup.find_indices(strings)
    if (is_unknown := indices == UNKNOWN_INDEX).any():
        raise InputError(f"the {role} {quote_first(strings, is_unknown)} is not in the ratings")
    return indices


def find_known_items(items: IdLookup, strings: Any) -> np.ndarray:
    """Return the index of each id, and warn about those that get UNKNOWN_INDEX."""
    indices = items.find_indices(strings)
    if (is_unknown := indices == UNKNOWN_INDEX).any():
        message = f"left out {is_unknown.sum():,} unknown item(s), such as {quote_first(strings, is_unknown)}"
        warnings.warn(message, stacklevel=WARNING_STACK_LEVEL)
    return indices


def parse_baskets(items: IdLookup, query: Any) -> Baskets:
    """Parse ids, ids with values (a dict, pairs or a Series), or sparse rows with a column for each known item."""
    if sp.issparse(query):
        matrix = parse_sparse_rows(query, len(items))
        _check_values(matrix.data)
        return Baskets(matrix, True)

    if isinstance(query, list) and query and all(isinstance(pair, tuple) and len(pair) == 2 for pair in query):
        query = dict(query)
    if has_values := isinstance(query, Mapping):
        strings, values = parse_ids(query), _check_values(list(query.values()))
    elif has_values := _is_series_of_values(items, query):
        strings, values = parse_ids(query.dropna().index), _check_values(query.dropna().tolist())
    else:
        strings = parse_ids(query)
        values = np.ones(len(strings))
    columns = find_known_items(items, strings)
    is_known = columns != UNKNOWN_INDEX
    row = sp.coo_array((values[is_known], (np.zeros(is_known.sum(), int), columns[is_known])), (1, len(items)))
    return Baskets(duplicates.merge_duplicates(row, keep_last=True), has_values)


def parse_sparse_rows(query: Any, item_count: int) -> Any:
    rows = query.reshape(1, -1) if query.ndim == 1 else query
    if rows.shape[1] != item_count:
        raise InputError(f"a sparse row needs a column for each of the {item_count:,} items, and has {rows.shape[1]:,}")
    return validation.canonicalise(rows).tocsr()


def _check_values(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim != 1 or not np.isfinite(array).all():
        raise InputError("each item's value must be one finite, real number")
    return array.astype(float)


def _is_series_of_values(items: IdLookup, query: Any) -> bool:
    """A pandas Series either holds values under an index of items, or is a frame's column of items."""
    if not is_instance_of(query, "pandas.Series") or query.dtype.kind not in "biuf":
        return False
    may_be_column = query.name is not None or is_instance_of(query.index, "pandas.RangeIndex")
    if not (may_be_column and query.index.dtype.kind in "iu" and query.index.name is None and len(query)):
        return True
    index_has_items = (items.find_indices(query.index) != UNKNOWN_INDEX).all()
    values_are_items = (items.find_indices(query.dropna()) != UNKNOWN_INDEX).all()
    if index_has_items == values_are_items:
        raise InputError("this Series could hold items or values of items: pass its .tolist() or its .to_dict()")
    return bool(index_has_items)
