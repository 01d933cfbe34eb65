"""Map the `color` argument of a plot to a categorical or a continuous colouring of the rows."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.storage import ids

MAX_CLASS_COUNT = 18  # The palette has this many distinguishable colours.
NO_CLASS = -1


class CategoricalColouring(NamedTuple):
    """Row i has the class `names[codes[i]]`. `other_label` is the legend entry for rows whose code is NO_CLASS."""

    title: str
    codes: np.ndarray
    names: list[str]
    other_label: str


class ContinuousColouring(NamedTuple):
    """A number for each row, which is NaN where it is missing."""

    title: str
    values: np.ndarray


class TextColumn(NamedTuple):
    """A column of an input file, with a string for each row."""

    title: str
    cells: np.ndarray


type Colouring = CategoricalColouring | ContinuousColouring


def resolve_colouring(color: Any, row_ids: np.ndarray | None, row_count: int) -> Colouring | None:
    """Interpret the `color` argument of `Result.plot`."""
    if color is None:
        if row_ids is not None and _are_class_labels(row_ids):
            return _encode_classes("", row_ids.tolist())
        return None
    if isinstance(color, TextColumn):
        return _parse_text_column(color)
    name = getattr(color, "name", None)
    title = "" if name is None else str(name)
    values = [None if _is_missing(value) else value for value in _align_with_rows(color, row_ids, row_count)]
    is_categorical = str(getattr(color, "dtype", "")) == "category"
    if not is_categorical and _are_continuous(set(values) - {None}):
        return ContinuousColouring(title, np.array(values, float))
    return _encode_classes(title, values)


def _parse_text_column(column: TextColumn) -> Colouring:
    texts = column.cells.tolist()
    with suppress(ValueError):
        numbers = np.array([np.nan if text in ("", "NA") else float(text) for text in texts])
        if _are_continuous(set(numbers[~np.isnan(numbers)].tolist())):
            return ContinuousColouring(column.title, numbers)
    return _encode_classes(column.title, [text or None for text in texts])


def _are_continuous(distinct_values: set[Any]) -> bool:
    """Return whether the values are numbers. Up to MAX_CLASS_COUNT distinct integers count as class labels instead."""
    if not all(isinstance(value, int | float) for value in distinct_values):
        return False
    return len(distinct_values) > MAX_CLASS_COUNT or not all(float(value).is_integer() for value in distinct_values)


def _are_class_labels(row_ids: np.ndarray) -> bool:
    """Return whether the ids consist of a few repeated values, such as the species in the iris data."""
    return 1 < len(set(row_ids.tolist())) <= min(MAX_CLASS_COUNT, len(row_ids) // 2)


def _align_with_rows(color: Any, row_ids: np.ndarray | None, row_count: int) -> list[Any]:
    """Return the value of `color` for each row, looked up by id or taken by position."""
    if isinstance(color, Mapping):
        return _look_up_by_id(color, row_ids, row_count)
    if np.ndim(color) != 1:
        actual = repr(color) if np.ndim(color) == 0 else f"an array of shape {np.shape(color)}"
        raise InputError(f"color must have a value for each of the {row_count:,} rows, not {actual}")
    if row_ids is not None and _is_indexed_by_id(color, row_ids):
        return _look_up_by_id(color.to_dict(), row_ids, row_count)
    if len(color) != row_count:
        raise InputError(f"color must have a value for each of the {row_count:,} rows, but it has {len(color):,}")
    return _convert_to_python_scalars(color)


def _is_indexed_by_id(color: Any, row_ids: np.ndarray) -> bool:
    """Return whether `color` is a Series whose index has any row id. A default range index must have all of them."""
    index: Any = getattr(color, "index", None)
    if not getattr(index, "is_unique", False):
        return False
    labels = index.tolist()
    is_in_index = ids.find_indices(labels, row_ids) >= 0
    return bool(is_in_index.all() if labels == list(range(len(labels))) else is_in_index.any())


def _look_up_by_id(color: Mapping[Any, Any], row_ids: np.ndarray | None, row_count: int) -> list[Any]:
    keys = np.arange(row_count) if row_ids is None else row_ids
    indices = ids.find_indices(list(color), keys) if color else np.array([-1])
    if (indices < 0).all():
        raise InputError("none of the keys of color is the id of a row")
    values = _convert_to_python_scalars(list(color.values()))
    return [values[index] if index >= 0 else None for index in indices]


def _convert_to_python_scalars(values: Any) -> list[Any]:
    return [value.item() if isinstance(value, np.generic) else value for value in np.asarray(values, object)]


def _is_missing(value: Any) -> bool:
    """Return whether the value is None, an empty string, NaN or pandas' NA, whose comparisons return NA."""
    return value is None or (value == value) is not True or value == ""


def _encode_classes(title: str, values: list[Any]) -> CategoricalColouring:
    """Assign codes to the most frequent classes, in the sorted order of their names."""
    counts = Counter(value for value in values if value is not None)
    frequent_classes = [value for value, _ in counts.most_common(MAX_CLASS_COUNT)]
    names = ids.to_arrow_strings(frequent_classes)
    order: list[int] = ids.argsort_ids(names).tolist() if frequent_classes else []
    codes = {frequent_classes[index]: code for code, index in enumerate(order)}
    other_labels = []
    if len(counts) > len(codes):
        other_labels.append(f"{len(counts) - len(codes):,} more")
    if counts.total() < len(values):
        other_labels.append("missing")
    row_codes = np.array([codes.get(value, NO_CLASS) for value in values])
    return CategoricalColouring(title, row_codes, [names[index].as_py() for index in order], ", or ".join(other_labels))
