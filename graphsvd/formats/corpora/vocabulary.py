"""Lists of words or ids that the user passes beside a matrix."""

from collections.abc import Iterable, KeysView, Mapping, Set
from numbers import Integral
from typing import Any

from graphsvd.errors import InputError
from graphsvd.formats.input_kinds import is_instance_of


def convert_to_list(name: str, labels: Any) -> list[Any]:
    """Return the argument `name` as a list whose element i labels row or column i.

    `labels` is a sequence, a {label: index} mapping such as scikit-learn's `vocabulary_`, or an {index: label} mapping.
    """
    is_series = is_instance_of(labels, "pandas.Series")
    if name == "words" and is_series and labels.dtype.kind in "iu" and labels.index.dtype.kind == "O":
        labels = labels.to_dict()
    if isinstance(labels, Mapping):
        return _sort_by_index(name, labels)
    # The keys of a dict of documents are in the documents' order, but those of a vocabulary are not in index order.
    if isinstance(labels, Set) and not (name == "ids" and isinstance(labels, KeysView)):
        raise InputError(
            f"{name} must be a list or a dict of indices, not a {type(labels).__name__}, whose order need not match "
            "the matrix"
        )
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(f"{name} must be a list or a dict of indices, not {labels!r:.60}")
    return list(labels)


def _sort_by_index(name: str, mapping: Mapping[Any, Any]) -> list[Any]:
    for indices, labels in (mapping.values(), mapping.keys()), (mapping.keys(), mapping.values()):
        if all(isinstance(index, Integral) for index in indices) and sorted(indices) == list(range(len(mapping))):
            labels_by_index = dict(zip(indices, labels, strict=True))
            return [labels_by_index[index] for index in range(len(mapping))]
    raise InputError(f"{name} is a dict, so its values must be the indices 0 to {len(mapping) - 1:,}, each used once")
