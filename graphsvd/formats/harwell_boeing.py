"""Harwell-Boeing and Rutherford-Boeing: a header, then the CSC arrays in fixed-width Fortran fields.

SciPy's reader accepts only real unsymmetric matrices, which excludes most of both collections.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files, matrix_market
from graphsvd.formats.entries import (
    AxisLayout,
    EmitCallback,
    EntryChunk,
    MatrixLayout,
    check_limits,
    convert_to_indices,
    mirror_entries,
)
from graphsvd.formats.options import ReadSettings
from graphsvd.formats.scanners import number_lines

# Four lines: a title; the line count of each section; the matrix type and sizes; the Fortran format of each section.
HEADER = re.compile(
    rb".*\n"
    rb"(?P<line_counts>(?: *\d+\b){4,5}) *\r?\n"
    rb"(?P<field>[RCIPQ])(?P<symmetry>[URSHZ])(?P<storage>[AE]) +(?P<sizes>\d+ +\d+ +\d+).*\n"
    rb"(?P<formats> *\(.*)\n",
    re.IGNORECASE,
)
FIELD_WIDTH = re.compile(rb"[IEDFG](\d+)", re.IGNORECASE)
# Fortran omits the exponent's letter if the exponent has three digits.
BARE_EXPONENT = re.compile(rb"(?<=[\d.])(?=[-+]\d)")
FIELDS = {b"R": "real", b"C": "complex", b"I": "integer", b"P": "pattern", b"Q": "pattern"}
SYMMETRIES = {b"U": "general", b"R": "general", b"S": "symmetric", b"H": "hermitian", b"Z": "skew-symmetric"}


class _Section(NamedTuple):
    name: str
    line_count: int
    field_width: int
    number_count: int


def matches_head(head: files.FileHead) -> bool:
    return bool(HEADER.match(head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    header = HEADER.match(files.FileHead.from_path(path).text)
    if not header:
        raise InputError(f"{path} does not begin with the four header lines of a Harwell-Boeing file")
    if header["storage"].upper() == b"E":
        raise InputError(f"{path} holds unassembled finite-element matrices: assemble them first")
    field, symmetry = FIELDS[header["field"].upper()], SYMMETRIES[header["symmetry"].upper()]
    row_count, column_count, nnz = map(int, header["sizes"].split())
    check_limits(path, row_count, column_count, nnz)
    if symmetry != "general" and row_count != column_count:
        raise InputError(f"{path}: a {symmetry} matrix must be square, not {row_count:,} x {column_count:,}")

    _, *line_counts = map(int, header["line_counts"].split())
    has_right_hand_side = any(line_counts[3:])
    field_widths = [*map(int, FIELD_WIDTH.findall(header["formats"])), 0, 0, 0]
    number_counts = column_count + 1, nnz, nnz * matrix_market.NUMBERS_PER_VALUE[field]
    sections = map(_Section, ("column pointers", "row indices", "values"), line_counts, field_widths, number_counts)
    lines = (line for block in files.read_blocks(path) for line in block.text.split(b"\n")[:-1])
    body = islice(lines, 4 + has_right_hand_side, None)
    pointers, row_numbers, numbers = (_read_section(path, body, section) for section in sections)

    def locate_entry(index: int) -> str:
        return f"{path}, entry {index + 1}"

    degrees = np.diff(pointers)
    if pointers[0] != 1 or pointers[-1] != nnz + 1 or (degrees < 0).any() or (degrees % 1).any():
        raise InputError(f"{path}: the column pointers are not integers that increase from 1 to {nnz + 1}")
    rows = convert_to_indices(row_numbers, 1, row_count, "row index", locate_entry)
    columns = np.arange(column_count, dtype=np.int32).repeat(degrees.astype(np.int64))
    values = np.ones(nnz) if field == "pattern" else numbers.view(complex if field == "complex" else float)
    chunk = EntryChunk(rows, columns, values)
    if symmetry != "general":
        matrix_market.check_triangle(chunk, 0, symmetry, locate_entry)
        chunk = mirror_entries(chunk, matrix_market.MIRROR_FUNCTIONS[symmetry])
    emit(chunk)
    description = f"Harwell-Boeing, {field} {symmetry}" + ", leaving out the right-hand sides" * has_right_hand_side
    return MatrixLayout(AxisLayout(row_count), AxisLayout(column_count), description, has_values=field != "pattern")


def _read_section(path: Path, lines: Iterator[bytes], section: _Section) -> np.ndarray:
    """Consume a section's lines, and return its numbers."""
    if not section.number_count:
        return np.empty(0)
    section_lines = list(islice(lines, section.line_count))
    # Splitting at whitespace also reads files that do not obey their declared width, such as SciPy's.
    fields = b" ".join(section_lines).split()
    if len(fields) != section.number_count and (width := section.field_width):
        slices = (line[start : start + width] for line in section_lines for start in range(0, len(line), width))
        fields = [text.replace(b" ", b"") for text in slices if text.strip()]
    text = BARE_EXPONENT.sub(b"e", b"\n".join([*fields, b""]))
    numbers = number_lines.parse_numbers(text, len(fields), 1, lambda index: f"{path}, {section.name}[{index}]")[0]
    if len(numbers) != section.number_count:
        raise InputError(
            f"{path} is truncated or damaged: it has {len(numbers):,} {section.name}, not {section.number_count:,}"
        )
    return np.ascontiguousarray(numbers)
