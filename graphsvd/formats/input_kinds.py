"""Classify a Python object that is passed as a matrix. No library is imported in order to test for its types."""

import os
import sys
from collections.abc import Mapping, Sequence, Set
from enum import Enum, auto
from typing import Any

from graphsvd.errors import InputError


class InputKind(Enum):
    PATH = auto()
    FRAME = auto()  # a pandas DataFrame or Series, AnnData, or any object with Arrow's stream interface
    SOURCE_LIST = auto()  # a list of paths and frames
    PAIR_COUNTS = auto()  # a mapping from (row, column) to a number, such as a Counter
    MAPPINGS = auto()  # a list of dicts, which are records or bags of counts
    DATA = auto()  # the result of `read`
    SPARSE = auto()
    NETWORKX = auto()
    DASK = auto()
    OPERATOR = auto()
    ARRAY = auto()  # a NumPy array, or an object that NumPy converts to one


READABLE_KINDS = (InputKind.PATH, InputKind.FRAME, InputKind.SOURCE_LIST, InputKind.PAIR_COUNTS, InputKind.MAPPINGS)
# Classes are tested before protocols, because SciPy's dok_array is also a mapping and a DataFrame is also an array.
KIND_CLASSES = {
    InputKind.FRAME: ("pandas.DataFrame", "pandas.Series", "anndata.AnnData"),
    InputKind.DATA: ("graphsvd.formats.data.Data",),
    InputKind.SPARSE: ("scipy.sparse.sparray", "scipy.sparse.spmatrix"),
    InputKind.NETWORKX: ("networkx.Graph",),
    InputKind.DASK: ("dask.array.Array",),
}


def classify_input(source: Any) -> InputKind | None:
    """Return the kind of `source`, or None if its type cannot be a matrix."""
    if isinstance(source, str | os.PathLike):
        return InputKind.PATH
    for kind, class_names in KIND_CLASSES.items():
        if is_instance_of(source, *class_names):
            return kind
    if hasattr(source, "__arrow_c_stream__"):
        return InputKind.FRAME
    if hasattr(source, "matvec") and hasattr(source, "shape"):
        return InputKind.OPERATOR
    if isinstance(source, Mapping):
        has_pair_keys = all(isinstance(key, tuple) and len(key) == 2 for key in source)
        return InputKind.PAIR_COUNTS if source and has_pair_keys else None
    if isinstance(source, list | tuple) and source:
        if all(isinstance(item, Mapping) for item in source):
            return InputKind.MAPPINGS
        if all(classify_input(item) in (InputKind.PATH, InputKind.FRAME) for item in source):
            return InputKind.SOURCE_LIST
    is_sequence = isinstance(source, Sequence) and not isinstance(source, bytes | bytearray)
    if is_sequence or hasattr(source, "__array__") or hasattr(source, "__array_interface__"):
        return InputKind.ARRAY
    return None


def is_readable(source: Any) -> bool:
    """Return whether `read` accepts this object."""
    return classify_input(source) in READABLE_KINDS


def is_instance_of(source: Any, *class_names: str) -> bool:
    """Apply `isinstance` to classes that are named like "pandas.Series", without importing their modules."""
    split_names = (class_name.rsplit(".", 1) for class_name in class_names)
    return any(isinstance(source, getattr(sys.modules.get(module), name, ())) for module, name in split_names)


def create_type_error(source: Any) -> InputError:
    """Create the error for an object that `classify_input` does not recognise."""
    if isinstance(source, Mapping):
        advice = "a mapping must be non-empty and have (row, column) pairs as keys; convert any other to a DataFrame"
    elif isinstance(source, Set):
        advice = "a set has no order and no values; pass a table of entries, or a Counter of (row, column) pairs"
    else:
        advice = "pass a path, a table, an array, a sparse matrix, a list of dicts, or a Counter of (row, column) pairs"
    return InputError(f"cannot read a {type(source).__name__} as a matrix: {advice}")
