"""Find the indices of users and items from their ids."""

import re
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.entries import quote_excerpt
from graphsvd.storage import ids

UNKNOWN_INDEX = -1
# Above this many queries Arrow is faster than a dict, although it hashes all known ids on every call.
MAX_DICT_QUERIES = 1000
ZERO_PADDED_INTEGER = r"^0+([0-9]+)$"


class IdLookup:
    """Maps ids to indices. An exact match comes first.

    Otherwise an integer matches in any spelling: 7, 7.0, "7", "7.0" or "007", since `pandas.read_csv` and spreadsheets
    convert between these. Leading zeros stay significant if they distinguish two known ids.
    """

    def __init__(self, known_ids: np.ndarray) -> None:
        self.ids, self._strings = known_ids, ids.to_arrow_strings(known_ids)

    def __len__(self) -> int:
        return len(self.ids)

    def find_indices(self, queries: Any) -> np.ndarray:
        """Return the index of each query, or UNKNOWN_INDEX."""
        strings = ids.to_arrow_strings(queries)
        if len(strings) > MAX_DICT_QUERIES:
            indices = ids.find_indices(self._strings, strings)
        else:
            indices = np.array([self._index_by_id.get(text, UNKNOWN_INDEX) for text in strings.to_pylist()], np.int64)
        if len(unknown := np.flatnonzero(indices == UNKNOWN_INDEX)):
            normalised = self._normalise(strings.take(unknown)).to_pylist()
            indices[unknown] = [self._index_by_normalised_id.get(text, UNKNOWN_INDEX) for text in normalised]
        return indices

    def find_ignoring_case(self, text: str) -> list[int]:
        """Return the indices of all ids that equal `text` apart from letter case and surrounding whitespace."""
        return self._indices_by_folded_id.get(text.strip().casefold(), [])

    def shares_pattern(self, strings: Any) -> bool:
        """Return whether some id in `strings` has the same sequence of digit runs and other runs as a known id."""
        return not self._patterns.isdisjoint(_find_patterns(strings))

    def extend_ids(self, other_ids: np.ndarray, role: str) -> tuple[np.ndarray, np.ndarray]:
        """Append the unknown ones among the distinct `other_ids`. Return all ids, and the index of each other id."""
        if other_ids.dtype.kind == "i" and self.ids.dtype.kind != "i":
            raise InputError("the model has ids, and a matrix has only indices: pass a table of users and items")
        indices = ids.find_indices(self._strings, other_ids)
        if (indices == UNKNOWN_INDEX).any():
            self._match_zero_padded_ids(other_ids, indices, role)
        is_new = indices == UNKNOWN_INDEX
        indices[is_new] = len(self) + np.arange(is_new.sum())
        new_ids = other_ids[is_new].astype(ids.STRING_DTYPE)
        if self.ids.dtype.kind == "i" and all(re.fullmatch("0|[1-9][0-9]{0,17}", text) for text in new_ids.tolist()):
            return np.concatenate([self.ids, new_ids.astype(np.int64)]), indices
        return np.concatenate([self.ids.astype(ids.STRING_DTYPE), new_ids]), indices

    def _match_zero_padded_ids(self, other_ids: np.ndarray, indices: np.ndarray, role: str) -> None:
        """Fill in `indices` for ids that differ from a known id in leading zeros, unless `other_ids` has both forms."""
        unknown = np.flatnonzero(indices == UNKNOWN_INDEX)
        candidates = indices.copy()
        candidates[unknown] = self.find_indices(other_ids[unknown])
        found = unknown[candidates[unknown] != UNKNOWN_INDEX]
        match_counts = np.bincount(candidates[candidates != UNKNOWN_INDEX])
        matched = found[match_counts[candidates[found]] == 1]
        if len(matched):
            indices[matched] = candidates[matched]
            given, known = (quote_excerpt(str(id_)) for id_ in (other_ids[matched[0]], self.ids[indices[matched[0]]]))
            message = f"matched {len(matched):,} {role} id(s) that differ in leading zeros, such as {given} to {known}"
            warnings.warn(message, stacklevel=2)

    def _normalise(self, strings: Any) -> Any:
        strings = ids.strip_decimal_zero(strings)
        return strings if self._has_significant_zeros else _strip_leading_zeros(strings)

    @cached_property
    def _has_significant_zeros(self) -> bool:
        strings = ids.strip_decimal_zero(self._strings)
        return len(_strip_leading_zeros(strings).unique()) < len(strings.unique())

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        return _map_to_first_index(self._strings)

    @cached_property
    def _index_by_normalised_id(self) -> dict[str, int]:
        normalised = self._normalise(self._strings)
        return self._index_by_id if normalised.equals(self._strings) else _map_to_first_index(normalised)

    @cached_property
    def _indices_by_folded_id(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, text in enumerate(self._strings.to_pylist()):
            indices.setdefault(text.strip().casefold(), []).append(index)
        return indices

    @cached_property
    def _patterns(self) -> set[str]:
        return _find_patterns(self._strings)


def _find_patterns(strings: Any) -> set[str]:
    """Collapse each id to its pattern: "tt0790724" becomes "a0", and "Alien (1979)" becomes "a0a"."""
    import pyarrow.compute as pc

    collapsed = pc.replace_substring_regex(ids.strip_decimal_zero(strings), "[^0-9]+", "a")
    return set(pc.replace_substring_regex(collapsed, "[0-9]+", "0").unique().to_pylist())


def _strip_leading_zeros(strings: Any) -> Any:
    import pyarrow.compute as pc

    return pc.replace_substring_regex(strings, ZERO_PADDED_INTEGER, r"\1")


def _map_to_first_index(strings: Any) -> dict[str, int]:
    return dict(zip(reversed(strings.to_pylist()), reversed(range(len(strings))), strict=True))
