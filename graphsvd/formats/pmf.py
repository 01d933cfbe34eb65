"""GraphLab's `pmf` binary: four int32 (rows, columns, time bins, entries), then one record per entry.

With M rows and N columns, the rows are the vertices 1 to M, and the columns are the vertices M + 1 to M + N.
"""

import struct
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import binary_records, files
from graphsvd.formats.data import Data
from graphsvd.formats.entries import (
    AxisLayout,
    EmitCallback,
    EntryChunk,
    MatrixLayout,
    check_finite,
    check_limits,
    convert_to_indices,
)
from graphsvd.formats.options import MAX_DIMENSION, ReadSettings
from graphsvd.storage.atomic import PathLike

HEADER = struct.Struct("<4i")
SINGLE_RECORD_DTYPE = np.dtype([("row", "<f4"), ("column", "<f4"), ("time", "<f4"), ("value", "<f4")])
DOUBLE_RECORD_DTYPE = np.dtype([("row", "<i4"), ("column", "<i4"), ("time", "<f8"), ("value", "<f8")])
MAX_SINGLE_VERTEX = 2**24  # float32 represents every integer up to this one.
MAX_TIME_BINS = 2**16  # UTF-16 text can pass every other test, but has a larger number in this field.


def matches_head(head: files.FileHead) -> bool:
    """Return whether the file begins with a header and a record that joins one of its rows to one of its columns."""
    return b"\0" in head.start[: HEADER.size] and _detect_record_dtype(head.start) is not None


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    head_bytes = files.read_head_bytes(path)
    record_dtype = _detect_record_dtype(head_bytes)
    if record_dtype is None:
        raise InputError(f"{path} does not begin with a pmf header and a record within its rows and columns")
    row_count, column_count, _, stated_count = HEADER.unpack_from(head_bytes)
    check_limits(path, row_count, column_count, stated_count)
    entry_count = 0
    with files.open_input(path) as stream:
        stream.read(HEADER.size)
        for records, locate_record in binary_records.read_records(stream, record_dtype, path):
            entry_count += len(records)
            row_vertices, column_vertices, times, values = (
                check_finite(records[name], locate_record).astype(float) for name in ("row", "column", "time", "value")
            )
            rows = convert_to_indices(row_vertices, 1, row_count, "row vertex", locate_record)
            columns = convert_to_indices(column_vertices, row_count + 1, column_count, "column vertex", locate_record)
            emit(EntryChunk(rows, columns, values, times if options.needs_times else None))
    if entry_count != stated_count:
        raise InputError(
            f"{path} is truncated or damaged: its header says {stated_count:,} entries, and it holds {entry_count:,}"
        )
    description = f"GraphLab pmf binary, {record_dtype.itemsize}-byte records"
    return MatrixLayout(AxisLayout(row_count), AxisLayout(column_count), description)


def write_matrix(path: PathLike, data: Data) -> None:
    """Write 16-byte records if single precision is exact, and otherwise 24-byte records."""
    matrix = data.matrix
    row_count, column_count = matrix.shape
    if row_count + column_count > MAX_DIMENSION or not 0 < matrix.nnz <= MAX_DIMENSION:
        raise InputError(f"cannot write {path}: pmf holds from 1 to {MAX_DIMENSION:,} entries, and as many vertices")
    with np.errstate(over="ignore"):
        has_single_values = (matrix.data.astype(np.float32) == matrix.data).all()
    is_single = has_single_values and row_count + column_count <= MAX_SINGLE_VERTEX
    with files.open_output(path) as stream:
        stream.write(HEADER.pack(row_count, column_count, 1, matrix.nnz))
        binary_records.write_records(
            stream,
            SINGLE_RECORD_DTYPE if is_single else DOUBLE_RECORD_DTYPE,
            matrix,
            row=matrix.tocoo().row + 1,
            column=matrix.indices + (row_count + 1),
            time=np.broadcast_to(1, matrix.nnz),
            value=matrix.data,
        )


def _detect_record_dtype(head_bytes: bytes) -> np.dtype | None:
    """Return the record layout with which the first record is consistent with the header."""
    for record_dtype in SINGLE_RECORD_DTYPE, DOUBLE_RECORD_DTYPE:
        if len(head_bytes) >= HEADER.size + record_dtype.itemsize:
            row_count, column_count, time_bin_count, entry_count = HEADER.unpack_from(head_bytes)
            row, column, *_ = np.frombuffer(head_bytes, record_dtype, 1, HEADER.size)[0].tolist()
            has_valid_vertices = 1 <= row <= row_count < column <= row_count + column_count <= MAX_DIMENSION
            if 0 <= time_bin_count <= MAX_TIME_BINS and entry_count > 0 and has_valid_vertices:
                return record_dtype
    return None
