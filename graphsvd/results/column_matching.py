"""Match the columns of new rows to the columns of a fitted matrix, by id or else by position."""

import warnings
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.inputs.sources import Source
from graphsvd.storage import ids

MAX_IDS_IN_MESSAGE = 5


def match_columns(source: Source, fitted_ids: np.ndarray | None, fitted_count: int) -> np.ndarray | None:
    """Return the index in `source` of each fitted column, or -1 where it is absent. None is the identity mapping."""
    if fitted_ids is not None and source.column_ids is not None:
        source_strings, fitted_strings = ids.to_arrow_strings(source.column_ids), ids.to_arrow_strings(fitted_ids)
        if source_strings.equals(fitted_strings):
            return None
        fitted_indices = ids.find_indices(fitted_strings, source_strings)
        if (fitted_indices >= 0).any():
            source_indices = _invert_mapping(fitted_indices, fitted_ids)
            _report_unmatched_ids(
                absent_ids=fitted_ids[source_indices < 0],
                unknown_ids=np.asarray(source.column_ids)[fitted_indices < 0],
                allows_absent=source.lists_entries,
            )
            return source_indices
        # pandas labels the columns of an unlabelled frame 0, 1, 2 and so on. Such columns are matched by position.
        if source.lists_entries or not (_is_range_index(source_strings) or _is_range_index(fitted_strings)):
            raise InputError(
                f"none of the new rows' column ids is in the fitted matrix: {_format_ids(source.column_ids)}"
            )
    if source.shape[1] != fitted_count:
        raise InputError(f"the new rows have {source.shape[1]:,} columns, but the fitted matrix has {fitted_count:,}")
    return None


def _is_range_index(strings: Any) -> bool:
    return bool(strings.equals(ids.to_arrow_strings(np.arange(len(strings)))))


def _invert_mapping(fitted_indices: np.ndarray, fitted_ids: np.ndarray) -> np.ndarray:
    """Invert `fitted_indices`, which maps each source column to the first fitted column with its id, or to -1."""
    matched = np.flatnonzero(fitted_indices >= 0)
    source_indices = np.full(len(fitted_ids), -1)
    first_occurrences = ids.find_indices(fitted_ids, fitted_ids)
    fitted_counts = np.bincount(first_occurrences, minlength=len(fitted_ids))
    source_counts = np.bincount(fitted_indices[matched], minlength=len(fitted_ids))
    is_ambiguous = (source_counts > 0) & (np.maximum(fitted_counts, source_counts) > 1)
    if not is_ambiguous.any():
        source_indices[fitted_indices[matched]] = matched
        return source_indices
    # Columns with the same id differ only in their order, so all matched columns must be in the fitted order.
    is_present = source_counts[first_occurrences] > 0
    if not np.array_equal(first_occurrences[is_present], fitted_indices[matched]):
        raise InputError(
            f"column ids repeat ({_format_ids(fitted_ids[is_ambiguous])}), so the new rows must have the fitted"
            " columns in the fitted order"
        )
    source_indices[is_present] = matched
    return source_indices


def _report_unmatched_ids(absent_ids: np.ndarray, unknown_ids: np.ndarray, allows_absent: bool) -> None:
    if len(absent_ids) and not allows_absent:
        raise InputError(f"the new rows lack {len(absent_ids):,} of the fitted columns: {_format_ids(absent_ids)}")
    if len(unknown_ids):
        warnings.warn(f"ignored {len(unknown_ids):,} unknown column ids: {_format_ids(unknown_ids)}", stacklevel=4)


def _format_ids(column_ids: np.ndarray) -> str:
    examples = ", ".join(map(repr, column_ids[:MAX_IDS_IN_MESSAGE].tolist()))
    return f"{examples}, …" if len(column_ids) > MAX_IDS_IN_MESSAGE else examples
