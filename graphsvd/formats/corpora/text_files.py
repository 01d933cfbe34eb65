"""Plain text files as a corpus: one document per file, or one document per line of a single file."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.corpora.corpus import Corpus, ReadReport

CHUNK_CHARACTERS = 2**21
REPLACEMENT_CHARACTER = "\ufffd"
# A text is rejected if, among its first HEAD_BYTES characters, a pattern matches more than ALWAYS_ALLOWED_ERRORS times
# and more than its fraction. The first pattern finds binary data, and the second finds letters lost inside words.
MAX_ERROR_FRACTIONS = {re.compile("[\0-\x07\x0e-\x1a\ufffd]"): 0.2, re.compile(r"\ufffd(?<=[a-z].)[a-z]"): 0.003}
ALWAYS_ALLOWED_ERRORS = 32


def open_lines(path: Path, report: ReadReport) -> Corpus:
    """Open a file in which each line that is not blank is a document."""
    offsets: list[int] = []

    def read_documents() -> Iterator[str]:
        for offset, line in enumerate(_split_lines(_read_chunks(path, report))):
            if line.strip():
                offsets.append(offset)
                yield line

    return Corpus(
        read_documents(),
        "a text file with one document per line, identified by line number",
        offsets=offsets,
        first_number=1,
        text_chunks=_read_chunks(path, report),
        report=report,
    )


def open_files(paths_by_id: dict[str, Path], report: ReadReport) -> Corpus:
    """Open files that are one document each. Binary files are skipped and reported."""
    ids: list[str] = []

    def read_files() -> Iterator[Iterator[str]]:
        for document_id, path in paths_by_id.items():
            chunks = _read_chunks(path, report, skip_binary=True)
            if (first_chunk := next(chunks, None)) is None:
                report.skipped_files.append(document_id)
            else:
                ids.append(document_id)
                yield chain([first_chunk], chunks)
        if not ids:
            raise InputError(f"none of the {len(paths_by_id):,} file(s), such as {document_id}, is plain text")

    return Corpus(
        map("".join, read_files()),
        "text files with one document per file",
        ids,
        text_chunks=(chunk for chunks in read_files() for chunk in chain(chunks, "\n")),
        report=report,
    )


def check_decoding(text: str, name: object, encoding: str | None) -> None:
    """Raise InputError if the start of `text` has too many invalid characters to be text in `encoding`."""
    head = text[: files.HEAD_BYTES]
    for pattern, max_fraction in MAX_ERROR_FRACTIONS.items():
        if len(pattern.findall(head)) > max(ALWAYS_ALLOWED_ERRORS, max_fraction * len(head)):
            raise InputError(
                f"{name} is not {encoding or 'UTF-8'} text. Pass its encoding with --encoding or encoding="
            )


def _read_chunks(path: Path, report: ReadReport, skip_binary: bool = False) -> Iterator[str]:
    """Yield a file's text in one or more chunks, which may end inside a word. A skipped binary file yields none."""
    with files.open_text(path, report.encoding) as stream:
        chunk = stream.read(CHUNK_CHARACTERS)
        if skip_binary and "\0" in chunk[: files.HEAD_BYTES]:
            return
        check_decoding(chunk, path, report.encoding)
        while True:
            report.invalid_character_count += chunk.count(REPLACEMENT_CHARACTER)
            yield chunk
            if not (chunk := stream.read(CHUNK_CHARACTERS)):
                return


def _split_lines(chunks: Iterable[str]) -> Iterator[str]:
    partial_line: list[str] = []
    for chunk in chunks:
        *lines, remainder = chunk.split("\n")
        if lines:
            yield "".join([*partial_line, lines[0]])
            yield from lines[1:]
            partial_line = []
        partial_line.append(remainder)
    yield "".join(partial_line)
