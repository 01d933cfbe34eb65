"""A versioned .npz of plain arrays, which NumPy can open without pickle."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.storage import atomic
from graphsvd.storage.atomic import PathLike
from graphsvd.storage.ids import STRING_DTYPE, decode_utf8, encode_utf8

# The newest format version of each kind of archive. A kind that is not listed has version 1.
VERSIONS = {"checkpoint": 3, "document index": 2, "predictor": 3, "recommender": 3}
# Strings are stored as a fixed-width array if it has at most this many times their characters, plus a constant.
MAX_PADDING_FACTOR = 16
MAX_PADDING_CONSTANT = 2**20
READ_BYTES = 2**20


class Archive(dict[str, Any]):
    """The values of an archive. Scalars are Python objects, and a missing key raises InputError."""

    def __init__(self, path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
        self.path = path
        for name, array in arrays.items():
            if name.endswith("_utf8"):
                self[name.removesuffix("_utf8")] = decode_utf8(array, arrays[name.removesuffix("_utf8") + "_ends"])
            elif array.ndim == 0:
                self[name] = array.item()
            else:
                self[name] = array.astype(STRING_DTYPE) if array.dtype.kind == "U" else array

    def __missing__(self, name: str) -> Any:
        raise InputError(f"{self.path} was not saved by graphsvd, or is damaged: it has no {name!r}")


def save_archive(path: PathLike, kind: str, values: Mapping[str, Any]) -> None:
    """Write atomically to `path`, without adding a suffix. Values that are None are omitted."""
    arrays: dict[str, Any] = {"format": f"graphsvd {kind}", "version": VERSIONS.get(kind, 1)}
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "TO":
            arrays |= _encode_strings(name, value.tolist())
        elif value is not None:
            arrays[name] = value
    with atomic.write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


def load_archive(path: PathLike) -> tuple[str, Archive]:
    """Return an archive's kind and its values. The values include "version", for migrations."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    try:
        with file, zipfile.ZipFile(file) as zip_file:
            archive = Archive(path, _read_arrays(zip_file))
    except MemoryError:
        raise
    except Exception as error:  # zipfile and NumPy raise many types, depending on which bytes are damaged.
        raise InputError(f"{path} was not saved by graphsvd, or is damaged: {error}") from error
    kind, version = str(archive["format"]).removeprefix("graphsvd "), archive["version"]
    if not isinstance(version, int) or version > VERSIONS.get(kind, 1):
        raise InputError(f"{path} has format version {version}, which needs a newer graphsvd")
    return kind, archive


def _encode_strings(name: str, strings: list[str]) -> dict[str, np.ndarray]:
    """Return a fixed-width array, or UTF-8 bytes and offsets if that array would be too large or would drop a NUL."""
    concatenated, max_length = "".join(strings), max(map(len, strings), default=0)
    is_compact = max_length * len(strings) <= MAX_PADDING_FACTOR * len(concatenated) + MAX_PADDING_CONSTANT
    if is_compact and "\0" not in concatenated:
        return {name: np.array(strings, str)}
    content, end_offsets = encode_utf8(strings)
    return {f"{name}_utf8": content, f"{name}_ends": end_offsets}


def _read_arrays(zip_file: zipfile.ZipFile) -> dict[str, np.ndarray]:
    """Read every array and verify its checksum, which `np.load` skips if a damaged header shortens the array."""
    arrays = {}
    for member in zip_file.infolist():
        if member.comment:  # A damaged comment length hides the following members in the comment.
            raise zipfile.BadZipFile("its list of arrays is truncated")
        with zip_file.open(member) as stream:
            try:
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(stream, allow_pickle=False)
            finally:  # The checksum is also verified after a MemoryError, which a damaged header can cause.
                while stream.read(READ_BYTES):
                    pass
    return arrays
