"""Word vectors in word2vec's text and binary formats, which fastText and gensim also write.

The first line has the word count and the dimension. Each record is a word, a space, and the values as text or as raw
float32. A text file may lack the first line, as GloVe's files do.
"""

import re
import warnings
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, compress, takewhile
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import AxisLayout, EmitCallback, MatrixLayout, quote_excerpt
from graphsvd.formats.options import ReadSettings
from graphsvd.formats.scanners import number_lines, vector_lines
from graphsvd.storage.atomic import PathLike

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,9})\s*")
BINARY_START = re.compile(rb"\d{1,18} (\d{1,9})\n ?[^ ]* ")
FASTTEXT_MODEL_SIGNATURE = (793712314).to_bytes(4, "little")
NUMBER = re.compile(rb"[-+]?(?:\d++\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf)")
NON_TEXT_CHARACTER = re.compile("[\0-\x08\x0e-\x1f\ufffd]")
ASCII_WHITESPACE = re.compile(r"\s", re.ASCII)
SAMPLED_LINE_COUNT = 100  # These lines detect the format, and give the dimension of a file without a header.
VALUES_PER_WRITE = 2**16  # The text of this many values stays in cache.


class _Records(NamedTuple):
    """Words and their vectors. A word that is only whitespace is the empty string."""

    words: list[str]
    vectors: np.ndarray


def matches_head(head: files.FileHead) -> bool:
    """Return whether a header is followed by binary records, or by lines of a word and as many values as it states.

    Lines of integers only could be a graph or a table, and so could any pairs but a word and a decimal.
    """
    if head.start.startswith(FASTTEXT_MODEL_SIGNATURE) or _is_binary(head.start, has_binary_suffix=False):
        return True
    first_line, _, body = head.text.lstrip().partition(b"\n")
    header = HEADER.fullmatch(first_line)
    if not header or not int(header[2]):
        return False
    lines = _sample_lines(body)
    if int(header[2]) == 1 and not all(re.fullmatch(rb"\d*+\S++ [-+\d]*+\.\S*+\s*", line) for line in lines):
        return False
    matching_count = sum(_count_trailing_numbers(line) == int(header[2]) for line in lines)
    return 2 * matching_count > len(lines) and any(re.search(rb"[^\d\s]", line) for line in lines)


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    """Emit the vectors as a dense matrix. Text is read as float64, like any other table."""
    words, vectors, blank_count = _read_named_vectors(path, np.dtype(np.float64))
    emit(vectors)
    description = "word vectors, with words as rows"
    description += f", leaving out {blank_count:,} vector(s) whose word is blank" * bool(blank_count)
    return MatrixLayout(AxisLayout.from_ids(words), AxisLayout(vectors.shape[1]), description, lists_entries=False)


def read_vectors(path: PathLike) -> tuple[list[str], np.ndarray]:
    """Return the words and their float32 vectors. A vector whose word is blank is left out, with a warning."""
    words, vectors, blank_count = _read_named_vectors(Path(path), np.dtype(np.float32))
    if blank_count:
        warnings.warn(f"left out {blank_count:,} vector(s) of {path} whose word is blank", stacklevel=3)
    return words, vectors


def write_vectors(path: PathLike, words: Sequence[str], vectors: np.ndarray, binary: bool | None = None) -> None:
    """Write vectors whose values are below 10⁸ in magnitude. By default the file is binary if its suffix is .bin."""
    if invalid_word := next(filter(ASCII_WHITESPACE.search, words), None):
        raise InputError(f"cannot write {path}: the word {quote_excerpt(invalid_word)} contains whitespace")
    is_binary = files.get_format_suffix(path) == ".bin" if binary is None else binary
    rows_per_write = max(1, VALUES_PER_WRITE // vectors.shape[1])

    def encode_rows(start: int) -> bytes | memoryview:
        encoded_words = [word.encode(errors="backslashreplace") for word in words[start : start + rows_per_write]]
        rows = np.ascontiguousarray(vectors[start : start + rows_per_write], "<f4")
        if is_binary:
            return b"".join(b"%s %s\n" % (word, row.tobytes()) for word, row in zip(encoded_words, rows, strict=True))
        return vector_lines.format_lines(encoded_words, rows)

    with files.open_output(path) as stream:
        stream.write(b"%d %d\n" % vectors.shape)
        for content in chain.from_iterable(files.map_in_batches(encode_rows, range(0, len(words), rows_per_write))):
            stream.write(content)


def _read_named_vectors(path: Path, text_dtype: np.dtype) -> tuple[list[str], np.ndarray, int]:
    """Return the words that are not blank, their vectors, and the number of blank words."""
    head_bytes = files.read_head_bytes(path)
    if head_bytes.startswith(FASTTEXT_MODEL_SIGNATURE):
        raise InputError(f"{path} is a fastText model: read the .vec file that fastText writes beside it")
    is_binary = _is_binary(head_bytes, has_binary_suffix=files.get_format_suffix(path) == ".bin")
    words, vectors = _read_binary(path) if is_binary else _read_text(path, text_dtype)
    blank_count = words.count("")
    if blank_count:
        is_named = np.array(list(map(bool, words)))
        words, vectors = list(compress(words, is_named)), vectors[is_named]
    if not vectors.size:
        raise InputError(f"{path} holds no word vectors")
    if not np.isfinite(vectors).all():
        raise InputError(f"{path} has values that are not finite")
    return words, vectors, blank_count


def _is_binary(head_bytes: bytes, has_binary_suffix: bool) -> bool:
    """The bytes of a few floats can look like text by chance, so a file is text only if all whole lines are."""
    if not (start := BINARY_START.match(head_bytes)):
        return False
    dimension = int(start[1])
    if has_binary_suffix and head_bytes[start.end() + 4 * dimension :][:1] in (b"\n", b""):
        return True
    whole_lines = head_bytes.split(b"\n")[1 : -1 if len(head_bytes) == files.HEAD_BYTES else None]
    lines = [line for line in whole_lines if line.strip()]
    if lines and all(_count_trailing_numbers(line) >= dimension for line in lines):
        return False
    # The last three bytes may be an incomplete UTF-8 character.
    return has_binary_suffix or bool(NON_TEXT_CHARACTER.search(head_bytes[start.end() : -3].decode(errors="replace")))


def _sample_lines(text: bytes) -> list[bytes]:
    return [line for line in text.split(b"\n", SAMPLED_LINE_COUNT)[:SAMPLED_LINE_COUNT] if line.strip()]


def _count_trailing_numbers(line: bytes) -> int:
    """Count the numbers that end a line. The first field is the word, unless the line begins with whitespace."""
    fields = line.split()
    return sum(1 for _ in takewhile(NUMBER.fullmatch, reversed(fields if line[:1].isspace() else fields[1:])))


def _split_irregular_line(line: bytes, dimension: int) -> list[bytes]:
    """Split a line into its word and its values, where the word may be blank or contain spaces, as in GloVe's files.

    A word that ends in a space and a number is rejected, because that number could be a surplus value.
    """
    field_count = len(line.split())
    if field_count == dimension and line[:1].isspace() and _count_trailing_numbers(line) == dimension:
        return [b"", line]
    line = line.strip()
    if field_count > dimension + 1 and _count_trailing_numbers(line) == dimension:
        word = line.rsplit(None, dimension)[0]
        return [word, line[len(word) :]]
    return line.split(None, 1)


def _read_binary(path: Path) -> _Records:
    with files.open_input(path) as stream:
        stated_count, dimension = map(int, stream.readline().split())
        content = stream.read()
    words, values, cursor, view = [], bytearray(), 0, memoryview(content)
    while 0 <= (separator := content.find(b" ", cursor)) < len(content) - 4 * dimension:
        word = content[cursor:separator].lstrip(b"\n")
        if not word and content.startswith(b"  ", separator):  # The word itself is a space.
            separator += 1
        words.append(files.decode_utf8(word))
        cursor = separator + 1 + 4 * dimension
        values += view[separator + 1 : cursor]
    _check_word_count(path, len(words) - (cursor > len(content)), stated_count)
    return _Records(words, np.frombuffer(values, "<f4").reshape(len(words), dimension if words else 0))


def _read_text(path: Path, dtype: np.dtype) -> _Records:
    with closing(files.read_blocks(path)) as blocks:
        first_block = next(blocks, files.LineBlock(path, 1, 1, b"\n"))
        first_line = first_block.text.lstrip().partition(b"\n")[0]
        header = HEADER.fullmatch(first_line)
        if header:
            dimension = int(header[2])
        else:
            dimension = min(multimode(len(line.split()) - 1 for line in _sample_lines(first_block.text)), default=0)
        if not 0 < dimension <= len(first_block.text):
            raise InputError(f"{path} is not a file of word vectors: it begins with {quote_excerpt(first_line)}")
        if header:
            header_line_count = first_block.text.count(b"\n", 0, first_block.text.index(first_line)) + 1
            first_block = files.skip_lines(first_block, header_line_count)

        def parse_block(block: files.LineBlock) -> _Records:
            lines = block.text.split(b"\n")[:-1]
            try:
                return _parse_records([line.split(None, 1) for line in lines], dimension, dtype, block)
            except InputError:  # Checking every word for spaces would take half as long again on regular blocks.
                return _parse_records(
                    [_split_irregular_line(line, dimension) for line in lines], dimension, dtype, block
                )

        parts = list(chain.from_iterable(files.map_in_batches(parse_block, chain([first_block], blocks))))
    words = [word for part in parts for word in part.words]
    if header:
        _check_word_count(path, len(words), int(header[1]))
    return _Records(words, np.concatenate([part.vectors for part in parts]))


def _parse_records(lines: list[list[bytes]], dimension: int, dtype: np.dtype, block: files.LineBlock) -> _Records:
    """Each of `lines` is a word and the text of its values, or is empty."""
    text = b"".join(b"%s\n" % b"".join(line[1:]) for line in lines)
    values = number_lines.parse_numbers(text, len(lines), dimension, block.locate_line)
    words = [files.decode_utf8(line[0]) for line in lines if line]
    if values.shape[1] != len(words):
        indices_with_values = {index for index, _ in number_lines.iterate_records(text)}
        line_index = next(index for index, line in enumerate(lines) if line and index not in indices_with_values)
        raise InputError(f"{block.locate_line(line_index)}: a word has no values")
    with np.errstate(over="ignore"):
        return _Records(words, values.T.astype(dtype, order="C"))


def _check_word_count(path: Path, actual_count: int, stated_count: int) -> None:
    if actual_count != stated_count:
        raise InputError(f"{path} has {actual_count:,} complete vectors, and its first line states {stated_count:,}")
