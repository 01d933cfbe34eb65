"""MATLAB's .mat files. SciPy reads versions 4 to 7.2, and h5py reads version 7.3, which is HDF5.

A variable is named by its path through scalar structs, such as `Problem.A`.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import require_extra
from graphsvd.formats import containers, files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.options import ReadSettings

SUITESPARSE_VARIABLE = "Problem.A"  # The other fields of `Problem` are right-hand sides and metadata.
HDF5_VERSION_FIELDS = (b"\0\2IM", b"\2\0MI")  # The version 0x0200 and the byte-order mark, in both byte orders.
NUMERIC_CLASSES = {
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


class _Variable(NamedTuple):
    """A 2-D numeric variable."""

    shape: tuple[int, ...]
    load_matrix: Callable[[], Any]


def matches_head(head: files.FileHead) -> bool:
    """Test the text at the start of the 128-byte header, and the byte-order mark at its end."""
    return head.start.startswith(b"MATLAB") and head.start[126:128] in (b"IM", b"MI")


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    with containers.translate_read_errors(path, "a MATLAB file"), files.open_input(path) as stream:
        if files.read_head_bytes(path)[124:128] in HDF5_VERSION_FIELDS:
            with require_extra("hdf5"):
                import h5py

            with h5py.File(stream, "r") as file:
                matrix, description = _load_selected(path, dict(_iterate_hdf5_variables(file)), options.key)
        else:
            from scipy.io import loadmat

            variables = dict(_iterate_loaded_variables(loadmat(stream, spmatrix=False)))
            matrix, description = _load_selected(path, variables, options.key)
    return containers.emit_matrix(matrix, path, description, emit)


def _load_selected(path: Path, variables: Mapping[str, _Variable], key: str | None) -> tuple[Any, str]:
    """Return the matrix and its description. Scalars and vectors are candidates only if there is no other matrix."""
    if key is None and SUITESPARSE_VARIABLE in variables:
        key = SUITESPARSE_VARIABLE
    matrix_names = [name for name, variable in variables.items() if min(variable.shape) > 1]
    candidates = matrix_names if matrix_names and key is None else list(variables)
    name = containers.select_key(path, "numeric matrix", candidates, key)
    description = f"MATLAB file, variable {name!r}"
    if other_names := [other for other in variables if other != name]:
        description += f", leaving out {containers.format_names(other_names)}"
    return variables[name].load_matrix(), description


def _iterate_loaded_variables(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, _Variable]]:
    """Yield the numeric variables of `loadmat`'s result."""
    for name, value in values.items():
        if name.startswith("__") or not hasattr(value, "dtype"):
            continue
        if value.dtype.names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _iterate_loaded_variables(fields, f"{prefix}{name}.")
        elif value.dtype.kind in "biufc" and value.ndim == 2 and min(value.shape):
            yield prefix + name, _Variable(value.shape, lambda matrix=value: _validate_indices(matrix))  # type: ignore[misc]


def _validate_indices(matrix: Any) -> Any:
    if not sparse.issparse(matrix) or matrix.format != "csc":
        return matrix
    return containers.create_compressed_matrix("csc", matrix.data, matrix.indices, matrix.indptr, matrix.shape)


def _iterate_hdf5_variables(group: Any, prefix: str = "") -> Iterator[tuple[str, _Variable]]:
    """Yield the numeric variables of a version 7.3 file, without reading their values."""
    for name, node in group.items():
        matlab_class = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
        if matlab_class == "struct" and hasattr(node, "items"):
            yield from _iterate_hdf5_variables(node, f"{prefix}{name}.")
        elif matlab_class in NUMERIC_CLASSES and not node.attrs.get("MATLAB_empty"):
            shape = _get_hdf5_shape(node)
            if len(shape) == 2:
                yield prefix + name, _Variable(shape, lambda node=node: _read_hdf5_matrix(node))  # type: ignore[misc]


def _get_hdf5_shape(node: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return node.shape[::-1]  # MATLAB is column-major.


def _read_hdf5_matrix(node: Any) -> Any:
    if "MATLAB_sparse" not in node.attrs:
        return _read_hdf5_values(node).T
    if "data" not in node:  # A matrix without entries has only its column offsets.
        return sparse.csc_array(_get_hdf5_shape(node))
    values, indices, indptr = (_read_hdf5_values(node[name]) for name in ("data", "ir", "jc"))
    return containers.create_compressed_matrix("csc", values, indices, indptr, _get_hdf5_shape(node))


def _read_hdf5_values(dataset: Any) -> np.ndarray:
    memory.require_memory(dataset.nbytes, f"reading the variable {dataset.name}")
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
