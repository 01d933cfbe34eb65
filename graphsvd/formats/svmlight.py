"""SVMlight and LIBSVM: one row per line, as a label and then index:value pairs.

The label and the fields `qid:`, `sid:` and `cost:` describe the training example, and are not part of the matrix.
"""

import re
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.data import Data
from graphsvd.formats.entries import (
    AxisLayout,
    EmitCallback,
    EntryChunk,
    MatrixLayout,
    check_limits,
    convert_to_indices,
    quote_excerpt,
)
from graphsvd.formats.options import MAX_DIMENSION, ReadSettings
from graphsvd.formats.scanners import number_lines
from graphsvd.storage.atomic import PathLike

LABEL = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?|\d+(?:,\d+)+")
# Data sets for extreme classification begin with the numbers of rows, columns and labels.
SIZE_LINE = re.compile(rb"\A(\d+) (\d+) \d+\r?\n")
PAIR = re.compile(rb"\d+:[-+.\deE]+")
EXAMPLE_FIELD_PREFIXES = (b"qid:", b"sid:", b"cost:")


class _ParsedRows(NamedTuple):
    lengths: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def matches_head(head: files.FileHead) -> bool:
    """Return whether the first line that has more than a label continues with index:value pairs."""
    for line in SIZE_LINE.sub(b"", head.text).split(b"\n"):
        if pairs := _split_pairs(line):
            return all(PAIR.fullmatch(pair) for pair in pairs[:2])
    return False


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    index_base = options.offset or 0
    row_count, entry_count, min_column, max_column = 0, 0, MAX_DIMENSION, -1
    size_line = SIZE_LINE.match(files.FileHead.from_path(path).text)
    blocks = (
        files.skip_lines(block, 1) if size_line and block.first_line == 1 else block
        for block in files.read_blocks(path)
    )
    batches = files.map_in_batches(lambda block: _parse_block(block, index_base), blocks)
    for lengths, columns, values in chain.from_iterable(batches):
        rows = np.arange(row_count, row_count + len(lengths), dtype=np.int32).repeat(lengths)
        emit(EntryChunk(rows, columns, values))
        row_count += len(lengths)
        entry_count += len(columns)
        min_column, max_column = int(columns.min(initial=min_column)), int(columns.max(initial=max_column))

    column_layout = AxisLayout(max_column + 1)
    if size_line and (row_count != int(size_line[1]) or max_column > int(size_line[2])):
        excerpt = quote_excerpt(size_line[0].strip())
        raise InputError(f"{path} is truncated or damaged: its rows do not fit its size line {excerpt}")
    if size_line and max_column < int(size_line[2]):
        column_layout = AxisLayout(int(size_line[2]))
    elif options.offset is None and 0 < min_column <= max_column:
        # As in scikit-learn, a file that never uses the index 0 is 1-based.
        check_limits(path, row_count, max_column, entry_count)
        index_base = 1
        column_layout = AxisLayout(max_column, index_map=np.arange(-1, max_column, dtype=np.int32))
    description = f"svmlight, with columns numbered from {index_base}; the labels are left out"
    return MatrixLayout(AxisLayout(row_count), column_layout, description)


def write_matrix(path: PathLike, data: Data) -> None:
    """Write every row with the label 0, and with 1-based column indices."""
    matrix = data.matrix
    with files.open_output(path) as stream:
        for row in range(matrix.shape[0]):
            span = slice(*matrix.indptr[row : row + 2])
            pairs = zip(matrix.indices[span].tolist(), matrix.data[span].astype(float).tolist(), strict=True)
            stream.write(f"0{''.join(f' {column + 1}:{value!r}' for column, value in pairs)}\n".encode())


def _split_pairs(line: bytes) -> list[bytes] | None:
    """Return a line's index:value fields, or None if the line is blank or a comment."""
    content = line.partition(b"#")[0]
    fields = content.split()
    if not fields:
        return None
    pairs = fields[1:] if LABEL.fullmatch(fields[0]) else fields
    while pairs and pairs[0].startswith(EXAMPLE_FIELD_PREFIXES):
        del pairs[0]
    if pairs and b"t:" in content:  # SVMlight accepts `cost:` at any position.
        pairs = [pair for pair in pairs if not pair.startswith(EXAMPLE_FIELD_PREFIXES)]
    return pairs


def _parse_block(block: files.LineBlock, index_base: int) -> _ParsedRows:
    lines = enumerate(block.text.split(b"\n"))
    pairs_by_line = {index: pairs for index, line in lines if (pairs := _split_pairs(line)) is not None}
    lengths = np.array([len(pairs) for pairs in pairs_by_line.values()], np.int64)
    pair_count = int(lengths.sum())

    def locate_pair(index: int) -> str:
        return block.locate_line(list(pairs_by_line)[lengths.cumsum().searchsorted(index, "right")])

    text = b"\n".join([*chain.from_iterable(pairs_by_line.values()), b""])
    # Matching every pair is slow, so it is done only if the text has something that `parse_numbers` would accept.
    if text.count(b":") != pair_count or b"%" in text or b"\n:" in b"\n" + text or b":\n" in text:
        for index, pair in enumerate(text.split()):
            if not PAIR.fullmatch(pair):
                raise InputError(f"{locate_pair(index)}: {quote_excerpt(pair)} is not index:value")
    numbers = number_lines.parse_numbers(text.replace(b":", b" "), pair_count, 2, locate_pair)
    columns = convert_to_indices(numbers[0], index_base, MAX_DIMENSION, "index", locate_pair)
    return _ParsedRows(lengths, columns, numbers[1].copy())
