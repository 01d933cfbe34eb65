"""Matrix Market: coordinate or array storage, with any field and symmetry.

SciPy's reader silently misreads some real files and crashes on others, so only its writer is used.
"""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.data import Data
from graphsvd.formats.entries import (
    AxisLayout,
    EmitCallback,
    EntryChunk,
    Locator,
    MatrixLayout,
    check_limits,
    convert_to_indices,
    mirror_entries,
    quote_excerpt,
)
from graphsvd.formats.options import ReadSettings
from graphsvd.formats.scanners import number_lines
from graphsvd.storage.atomic import PathLike

BANNER = re.compile(rb"\s*%{1,2}[ \t]*matrixmarket\b([^\n]*)", re.IGNORECASE)
NUMBERS_PER_VALUE = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
VALUES_PER_WRITE = 2**20  # Bounds the text that is held in memory.
# For each symmetry, the function that maps the entry (i, j) to the entry (j, i).
MIRROR_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}


@dataclass(frozen=True)
class MatrixMarketHeader:
    storage: str
    field: str
    symmetry: str
    row_count: int
    column_count: int
    entry_count: int  # The number of entries that the file lists.


def matches_head(head: files.FileHead) -> bool:
    return bool(BANNER.match(head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    header, body = read_header(path)
    scan_body(path, header, body, emit)
    return MatrixLayout(
        AxisLayout(header.row_count),
        AxisLayout(header.column_count),
        f"Matrix Market, {header.storage} {header.field} {header.symmetry}",
        has_values=header.field != "pattern",
    )


def read_header(path: Path) -> tuple[MatrixMarketHeader, Iterator[files.LineBlock]]:
    """Return the header, and the blocks that follow the size line."""
    blocks = files.read_blocks(path)
    first_block = next(blocks, files.LineBlock(path, 1, 0, b""))
    storage, field, symmetry = _parse_banner(first_block)
    for block in chain([first_block], blocks):
        for line_index, fields in number_lines.iterate_records(block.text):
            sizes = _parse_size_line(b" ".join(fields), storage, symmetry, block.locate_line(line_index))
            body = chain([files.skip_lines(block, line_index + 1)], blocks)
            return MatrixMarketHeader(storage, field, symmetry, *sizes), body
    raise InputError(f"{path} is truncated: it has no size line")


def scan_body(path: Path, header: MatrixMarketHeader, body: Iterator[files.LineBlock], emit: EmitCallback) -> None:
    """Emit the entries of `body`, with both triangles if the matrix has a symmetry."""
    entry_count, triangle_sign = 0, 0
    batches = files.map_in_batches(lambda block: (block, _parse_block(block, header)), body)
    for block, chunk in chain.from_iterable(batches):
        locate_entry = number_lines.create_record_locator(block.text, block.locate_line)
        first_entry, entry_count = entry_count, entry_count + len(chunk.values)
        if entry_count > header.entry_count:
            location = locate_entry(header.entry_count - first_entry)
            raise InputError(f"{location}: more than the {header.entry_count:,} entries of the header")
        if header.storage == "array":
            chunk = _index_array_values(chunk.values, first_entry, header)
        if header.symmetry in MIRROR_FUNCTIONS:
            triangle_sign = check_triangle(chunk, triangle_sign, header.symmetry, locate_entry)
            chunk = mirror_entries(chunk, MIRROR_FUNCTIONS[header.symmetry])
        emit(chunk)
    if entry_count < header.entry_count:
        raise InputError(
            f"{path} is truncated: its header says {header.entry_count:,} entries, and it holds {entry_count:,}"
        )


def check_triangle(chunk: EntryChunk, triangle_sign: int, symmetry: str, locate_entry: Locator) -> int:
    """Raise InputError if the entries lie in both triangles.

    `triangle_sign` is the sign of row − column in earlier chunks, or 0 if it is unknown. Return its updated value.
    """
    signs = np.sign(chunk.rows - chunk.columns)
    if not triangle_sign and signs.any():
        triangle_sign = int(signs[(signs != 0).argmax()])
    if triangle_sign and (is_opposite := signs == -triangle_sign).any():
        raise InputError(
            f"{locate_entry(int(is_opposite.argmax()))}: a {symmetry} file lists one triangle, and this one has "
            "entries in both; if it lists every entry, declare it as general in its header"
        )
    return triangle_sign


def write_matrix(path: PathLike, matrix: Any) -> None:
    """Write `Data`, a matrix, or a vector as one column, with enough digits to read back bitwise identical values."""
    from scipy.io import mmwrite

    matrix = matrix.matrix if isinstance(matrix, Data) else matrix
    is_sparse = sparse.issparse(matrix)
    matrix = matrix.tocoo() if is_sparse else np.asarray(matrix).reshape(len(matrix), -1)
    values = matrix.data if is_sparse else matrix.ravel("F")
    storage, sizes = ("coordinate", [*matrix.shape, len(values)]) if is_sparse else ("array", matrix.shape)
    field, dtype = ("complex", np.complex128) if values.dtype.kind == "c" else ("real", np.float64)
    with files.open_output(path) as stream:
        stream.write(f"%%MatrixMarket matrix {storage} {field} general\n{' '.join(map(str, sizes))}\n".encode())
        # SciPy writes to a buffer, because an exception from a stream, even Ctrl-C, aborts the process in its C++ code.
        for start in range(0, len(values), VALUES_PER_WRITE):
            span, buffer = slice(start, start + VALUES_PER_WRITE), io.BytesIO()
            if is_sparse:
                part = sparse.coo_array(
                    (values[span].astype(dtype), (matrix.row[span], matrix.col[span])), matrix.shape
                )
            else:
                part = values[span, None].astype(dtype)
            mmwrite(buffer, part, symmetry="general")
            stream.write(re.sub(rb"\A(?:%.*\n)*.*\n", b"", buffer.getvalue(), count=1))  # without the part's header


def _parse_banner(block: files.LineBlock) -> tuple[str, str, str]:
    """Return the storage, field and symmetry."""
    banner = BANNER.match(block.text)
    if not banner:
        raise InputError(f"{block.path} does not begin with %%MatrixMarket")
    words = files.decode_utf8(banner[1]).lower().split()
    object_type, storage, field, symmetry = [*words, "general"][:4] if len(words) >= 3 else [""] * 4
    if (
        object_type != "matrix"
        or storage not in ("coordinate", "array")
        or field not in NUMBERS_PER_VALUE
        or symmetry not in ("general", *MIRROR_FUNCTIONS)
        or (storage, field) == ("array", "pattern")
    ):
        location = block.locate_line(banner[0].count(b"\n"))
        raise InputError(f"{location}: {quote_excerpt(banner[1].strip())} is not a Matrix Market matrix type")
    return storage, field, symmetry


def _parse_size_line(line: bytes, storage: str, symmetry: str, location: str) -> tuple[int, int, int]:
    """Return the numbers of rows, columns and listed entries."""
    field_count = 2 if storage == "array" else 3
    numbers = number_lines.parse_numbers(line + b"\n", 1, field_count, lambda _: f"{location} (the size line)")
    if (numbers < 0).any() or (numbers % 1).any():
        raise InputError(f"{location}: the size line {quote_excerpt(line)} must be non-negative integers")
    row_count, column_count = int(numbers[0, 0]), int(numbers[1, 0])
    if symmetry != "general" and row_count != column_count:
        raise InputError(f"{location}: a {symmetry} matrix must be square, not {row_count:,} x {column_count:,}")
    if storage == "coordinate":
        entry_count = int(numbers[2, 0])
    elif symmetry == "general":
        entry_count = row_count * column_count
    else:
        entry_count = row_count * (row_count - 1 if symmetry == "skew-symmetric" else row_count + 1) // 2
    check_limits(location, row_count, column_count, entry_count)
    return row_count, column_count, entry_count


def _parse_block(block: files.LineBlock, header: MatrixMarketHeader) -> EntryChunk:
    """Parse a block's entries. With array storage the indices are empty, since they depend on the earlier blocks."""
    index_count = 2 if header.storage == "coordinate" else 0
    field_count = index_count + NUMBERS_PER_VALUE[header.field]
    numbers = number_lines.parse_numbers(block.text, block.line_count, field_count, block.locate_line)
    values = np.ones(numbers.shape[1]) if header.field == "pattern" else numbers[index_count].copy()
    if header.field == "complex":
        values = values + 1j * numbers[-1]
    if not index_count:
        return EntryChunk(np.empty(0), np.empty(0), values)
    locate_entry = number_lines.create_record_locator(block.text, block.locate_line)
    rows = convert_to_indices(numbers[0], 1, header.row_count, "row index", locate_entry)
    columns = convert_to_indices(numbers[1], 1, header.column_count, "column index", locate_entry)
    return EntryChunk(rows, columns, values)


def _index_array_values(values: np.ndarray, first_entry: int, header: MatrixMarketHeader) -> EntryChunk:
    """Return the nonzeros among consecutive values of a column-major array, or of its lower triangle."""
    nonzero_indices = np.flatnonzero(values)
    entry_indices = first_entry + nonzero_indices
    if header.symmetry == "general":
        columns, rows = np.divmod(entry_indices, max(1, header.row_count))
    else:
        # Counted from the end, the columns hold 1, 2, 3, … values, so the triangular numbers are their boundaries.
        reverse_indices = header.entry_count - 1 - entry_indices
        reverse_columns = ((np.sqrt(8.0 * reverse_indices + 1) - 1) // 2).astype(np.int64)
        rows = header.row_count - 1 - (reverse_indices - reverse_columns * (reverse_columns + 1) // 2)
        columns = header.row_count - 1 - reverse_columns - (header.symmetry == "skew-symmetric")
    return EntryChunk(rows.astype(np.int32), columns.astype(np.int32), values[nonzero_indices])
