"""GloVe's co-occurrence counts: binary records of two 1-based line numbers of the vocabulary, and a count."""

import re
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
    convert_to_indices,
    quote_excerpt,
)
from graphsvd.formats.options import MAX_DIMENSION, ReadSettings
from graphsvd.storage.atomic import PathLike

RECORD_DTYPE = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f8")])
WORD = re.compile(r"\S+", re.ASCII)  # As in GloVe, only ASCII whitespace separates words.
# The format has no signature, so it is detected by the ranges of the numbers in its first records.
MAX_PLAUSIBLE_WORD_NUMBER = 2**27
MAX_PLAUSIBLE_COUNT = 1e100


def matches_head(head: files.FileHead) -> bool:
    records = np.frombuffer(head.start, RECORD_DTYPE, len(head.start) // RECORD_DTYPE.itemsize)
    word_numbers, counts = np.append(records["row"], records["column"]), abs(records["value"])
    with np.errstate(invalid="ignore"):
        is_plausible_count = (counts == 0) | ((counts > 1 / MAX_PLAUSIBLE_COUNT) & (counts < MAX_PLAUSIBLE_COUNT))
    is_plausible_word = (word_numbers >= 1) & (word_numbers <= MAX_PLAUSIBLE_WORD_NUMBER)
    return bool(len(records) and is_plausible_count.all() and is_plausible_word.all())


def get_vocabulary_path(path: PathLike) -> Path:
    """Return the path of the vocabulary that belongs to this file alone. A directory's vocab.txt may serve several."""
    return Path(path).with_name(f"{Path(path).name}.vocab.txt")


def list_vocabulary_paths(path: Path) -> list[Path]:
    """Return the possible vocabulary paths in order of preference, or none if `path` is not a file of GloVe counts."""
    is_glove = files.get_format_suffix(path) == ".bin" or matches_head(files.FileHead.from_path(path))
    return [get_vocabulary_path(path), path.with_name("vocab.txt")] if is_glove else []


def read_vocabulary(path: Path) -> list[str]:
    """Return the first field of each line that is not blank."""
    return [match[0] for line in files.read_lines(path) if (match := WORD.search(line))]


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    vocabulary_path = next(filter(Path.is_file, list_vocabulary_paths(path)), None)
    words = AxisLayout.from_ids(read_vocabulary(vocabulary_path)) if vocabulary_path else AxisLayout(MAX_DIMENSION)
    field_name = f"word number (a line of {vocabulary_path.name})" if vocabulary_path else "word number"
    max_index = -1
    with files.open_input(path) as stream:
        for records, locate_record in binary_records.read_records(stream, RECORD_DTYPE, path):
            rows = convert_to_indices(records["row"], 1, words.size, field_name, locate_record)
            columns = convert_to_indices(records["column"], 1, words.size, field_name, locate_record)
            max_index = max(max_index, int(rows.max()), int(columns.max()))
            emit(EntryChunk(rows, columns, check_finite(records["value"].copy(), locate_record)))
    if vocabulary_path:
        return MatrixLayout(words, words, f"GloVe counts, with the words of {vocabulary_path.name}")
    words = AxisLayout(max_index + 1)
    return MatrixLayout(words, words, "GloVe counts, without words: there is no vocab.txt beside it")


def write_matrix(path: PathLike, data: Data) -> None:
    """Write the counts and their vocabulary, which is the union of the row and column ids."""
    matrix = data.matrix
    row_words, column_words = (
        list(map(str, range(size) if axis_ids is None else axis_ids))
        for axis_ids, size in zip((data.row_ids, data.column_ids), matrix.shape, strict=True)
    )
    word_numbers = {word: number for number, word in enumerate(dict.fromkeys(row_words + column_words), 1)}
    for word in word_numbers:
        if not WORD.fullmatch(word):
            raise InputError(f"cannot write {path}: the id {quote_excerpt(word)} is empty or contains whitespace")
    rows = np.array([word_numbers[word] for word in row_words], np.int32)[matrix.tocoo().row]
    columns = np.array([word_numbers[word] for word in column_words], np.int32)[matrix.indices]
    degrees = np.bincount(rows, minlength=len(word_numbers) + 1)
    with files.open_output(path) as stream, files.open_output(get_vocabulary_path(path)) as vocabulary:
        binary_records.write_records(stream, RECORD_DTYPE, matrix, row=rows, column=columns, value=matrix.data)
        vocabulary.write("".join(f"{word} {degrees[number]}\n" for word, number in word_numbers.items()).encode())
