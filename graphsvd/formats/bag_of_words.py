"""UCI bag of words: three lines with the numbers of documents, words and entries, then `document word count` lines."""

import re
from itertools import chain
from pathlib import Path

from graphsvd.errors import InputError
from graphsvd.formats import files, glove, matrix_market
from graphsvd.formats.entries import AxisLayout, EmitCallback, MatrixLayout, check_limits
from graphsvd.formats.options import ReadSettings

HEADER = re.compile(rb"\s*(\d+)[ \r]*\n(\d+)[ \r]*\n(\d+)[ \r]*\n(?=\s*\d+[ \t]+\d+[ \t]+\S+\s*\n)")


def matches_head(head: files.FileHead) -> bool:
    return bool(HEADER.match(head.text))


def get_vocabulary_path(path: Path) -> Path:
    """Return vocab.NAME.txt for docword.NAME.txt, and `path` itself for any other name."""
    return path.with_name(re.sub(r"^docword(.*?\.txt).*", r"vocab\1", path.name))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    match = HEADER.match(files.FileHead.from_path(path).text)
    if not match:
        raise InputError(f"{path} does not begin with three lines for the numbers of documents, words and entries")
    document_count, word_count, entry_count = map(int, match.groups())
    check_limits(path, document_count, word_count, entry_count)
    blocks = files.read_blocks(path)
    body = chain([files.skip_lines(next(blocks), match[0].count(b"\n"))], blocks)
    header = matrix_market.MatrixMarketHeader("coordinate", "real", "general", document_count, word_count, entry_count)
    matrix_market.scan_body(path, header, body, emit)

    vocabulary_path = get_vocabulary_path(path)
    if vocabulary_path == path or not vocabulary_path.is_file():
        return MatrixLayout(AxisLayout(document_count), AxisLayout(word_count), "UCI bag of words")
    words = AxisLayout.from_ids(glove.read_vocabulary(vocabulary_path))
    if words.size != word_count:
        raise InputError(f"{vocabulary_path} has {words.size:,} words, and {path} has {word_count:,}")
    return MatrixLayout(
        AxisLayout(document_count), words, f"UCI bag of words, with the words of {vocabulary_path.name}"
    )
