"""Shared by the formats that a library reads whole: error translation, item selection and matrix validation."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from graphsvd.backends.cpu.graph import duplicates
from graphsvd.errors import InputError
from graphsvd.formats.entries import AxisLayout, EmitCallback, MatrixLayout, check_finite, check_limits
from graphsvd.formats.options import create_ambiguity_error

MAX_LISTED_NAMES = 20  # An error message lists at most this many of a file's items.
MAX_CAUSE_LENGTH = 300  # Some parsers quote the rest of the line, which may be the whole file.


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Raise a library's exception as a one-line InputError. Parsers raise many types, some of them private."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:MAX_CAUSE_LENGTH] or type(error).__name__
        if isinstance(error, KeyError):
            cause = f"missing or unknown item {cause}"
        raise InputError(f"cannot read {path} as {format_name}: {cause}") from error


def format_names(names: Collection[Any]) -> str:
    """Return a list of names for an error message."""
    quoted_names = [repr(name) for name in names if name is not None]
    ellipsis = ["…"] if len(quoted_names) > MAX_LISTED_NAMES else []
    return ", ".join(quoted_names[:MAX_LISTED_NAMES] + ellipsis) or "none"


def select_key(path: Path, item_type: str, names: Collection[str], key: str | None) -> str:
    """Return `key` if it is among `names`, or the only name if `key` is None. `item_type` is a noun for errors."""
    if key is not None:
        if key not in names:
            raise InputError(f"{path} has no {item_type} {key!r}. It has: {format_names(names)}")
        return key
    if not names:
        raise InputError(f"{path} has no {item_type}")
    if len(names) > 1:
        choices = {repr(name): {"key": name} for name in list(names)[:MAX_LISTED_NAMES]}
        raise create_ambiguity_error(f"{path} has more than one {item_type}", choices)
    return next(iter(names))


def create_compressed_matrix(sparse_format: str, values: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    """Build a "csr", "csc" or "bsr" matrix from a file's arrays. Raise ValueError if they are inconsistent."""
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":  # SciPy would round them.
        raise ValueError("its indices are not integers")
    if (indptr[1:] < indptr[:-1]).any():  # SciPy checks this only if the last offset is positive.
        raise ValueError("its indptr decreases")
    matrix_class = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}[sparse_format]
    matrix = matrix_class((values, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def emit_matrix(matrix: Any, path: Path, description: str, emit: EmitCallback) -> MatrixLayout:
    """Validate a NumPy array or a SciPy matrix with valid indices, and emit it as an array or as canonical CSR."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
        raise InputError(f"{path} holds {matrix.dtype} of shape {matrix.shape}, which is not a 2-D numeric array")
    row_count, column_count = matrix.shape
    check_limits(path, row_count, column_count, matrix.size)
    layout = MatrixLayout(AxisLayout(row_count), AxisLayout(column_count), description)
    if isinstance(matrix, np.ndarray):
        dtype = np.float32 if matrix.dtype.char == "e" else matrix.dtype.newbyteorder("=")
        emit(check_finite(matrix.astype(dtype, copy=False), lambda index: f"{path}, row {index // column_count + 1}"))
        return layout._replace(lists_entries=False)
    csr = duplicates.merge_duplicates(matrix)
    if csr.nnz < 2**31:
        csr.indices, csr.indptr = sparse.safely_cast_index_arrays(csr, np.int32)
    check_finite(csr.data, lambda index: f"{path}, row {csr.indptr.searchsorted(index, 'right')}")
    emit(csr)
    # The zeros that DIA stores are padding, not duplicates.
    return layout._replace(merged_duplicate_count=0 if matrix.format == "dia" else matrix.nnz - csr.nnz)
