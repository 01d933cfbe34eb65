"""SciPy's sparse .npz and NumPy's .npy. Both keep their dtype, and neither is ever unpickled."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import InputError
from graphsvd.formats import containers, files
from graphsvd.formats.data import Data
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.options import ReadSettings
from graphsvd.storage import atomic


def matches_head(head: files.FileHead) -> bool:
    return head.start.startswith((b"\x93NUMPY", b"PK\x03\x04"))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    try:
        with containers.translate_read_errors(path, "a NumPy or SciPy file"):
            matrix = _read_npz(path) if files.read_head_bytes(path).startswith(b"PK") else _read_npy(path)
    except MemoryError as error:
        raise InputError(f"{path} is truncated or too large for memory: {error}") from error
    matrix_type = "NumPy array" if isinstance(matrix, np.ndarray) else f"SciPy {matrix.format.upper()} matrix"
    return containers.emit_matrix(matrix, path, f"{matrix_type}, {matrix.dtype.name}", emit)


def write_matrix(path: atomic.PathLike, data: Data, dense: bool = False) -> None:
    """Write a sparse .npz, or a .npy if `dense` is true."""
    row_count, column_count = data.stored.shape
    with atomic.write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        if dense:
            memory.require_memory(row_count * column_count * data.stored.dtype.itemsize, "a dense copy of the matrix")
            np.save(stream, data.stored.toarray() if sparse.issparse(data.stored) else data.stored)
        else:
            sparse.save_npz(stream, data.matrix, compressed=False)


def _read_npy(path: Path) -> np.ndarray:
    # Given a stream with a file descriptor, NumPy would bypass decompression and read the raw bytes.
    with files.open_input(path) as stream:
        return np.lib.format.read_array(SimpleNamespace(read=stream.read), allow_pickle=False)


def _read_npz(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        members = archive.zip.infolist()
        if not all(member.filename.endswith(".npy") for member in members):
            raise InputError(f"{path} is a zip archive: extract its files first")
        memory.require_memory(sum(member.file_size for member in members), str(path))
        arrays = dict(archive)
    if len(arrays) == 1:
        return arrays.popitem()[1]
    if not {"format", "shape", "data"} <= set(arrays):
        names = containers.format_names(arrays)
        raise InputError(f"{path} holds the arrays {names}, not a matrix as save_npz writes it")
    sparse_format, shape, values = str(arrays["format"].astype(str)), tuple(arrays["shape"].tolist()), arrays["data"]
    if sparse_format not in ("coo", "dia"):
        return containers.create_compressed_matrix(sparse_format, values, arrays["indices"], arrays["indptr"], shape)
    if any(arrays[name].dtype.kind not in "iu" for name in {"row", "col", "coords", "offsets"} & set(arrays)):
        raise ValueError("its indices are not integers")  # SciPy would round them.
    if sparse_format == "dia":
        return sparse.dia_array((values, arrays["offsets"]), shape)
    return sparse.coo_array((values, tuple(arrays.get("coords", [arrays.get("row"), arrays.get("col")]))), shape)
