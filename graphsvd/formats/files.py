"""List and open files, compressed or not, and process text in blocks of whole lines."""

import io
import json
import re
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

import numpy as np

from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.errors import InputError
from graphsvd.storage import atomic

BLOCK_BYTES = 2**20  # A block of this size and the arrays that are parsed from it stay in cache.
HEAD_BYTES = 2**16  # This much of a file is enough to identify its format.
MAX_LINE_BYTES = 2**26  # This admits a row of two million numbers in full precision.
# The number of blocks that each thread parses between two barriers. A larger number amortises the wait for the last.
MIN_BLOCKS_PER_THREAD, MAX_BLOCKS_PER_THREAD = 2, 16
# One block is in flight for each so many bytes of the memory limit. A parsed block takes several megabytes.
MEMORY_LIMIT_PER_BLOCK = 2**29
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
DECOMPRESSOR_MODULES = re.compile("zlib|igzip|lzma|zstd")  # Each one that xopen may use has its own exception class.
CARRIAGE_RETURN_LINE = re.compile(rb"[^\r\n]*\r[^\n]")
PRINTABLE_ASCII = re.compile(rb"[\t\r\n -\[\]-~]{12}")
# A comment or a Markdown fence may come first, so that the JSON parser is the one that rejects it.
JSON_OBJECTS = re.compile(rb'(?:\s*+(?:```|//|#).*\n)*+\s*+(?:\[\s*)?\{\s*(?:"(?:[^"\\\n]|\\.)*+"\s*:|\})')
BINARY_PREFIX_BYTES = 40  # A binary matrix file has a zero byte within its header and first record.


class LineBlock(NamedTuple):
    """Whole lines of a file as UTF-8, each with its newline. `first_line` counts from 1."""

    path: Path
    first_line: int
    line_count: int
    text: bytes

    def locate_line(self, line_index: int) -> str:
        return f"{self.path}, line {self.first_line + line_index}"


class FileHead(NamedTuple):
    """The first bytes of a file: `start` is raw, and `text` is its first lines as UTF-8."""

    start: bytes
    text: bytes

    @classmethod
    def from_path(cls, path: Path) -> Self:
        with _open_utf8(path) as stream:
            text = stream.read(HEAD_BYTES)
            line_end = b"" if b"\0" in text else stream.readline(MAX_LINE_BYTES)  # A binary file has no lines.
        text += line_end if len(line_end) < MAX_LINE_BYTES else b""  # `read_blocks` will reject such a line.
        return cls(read_head_bytes(path), _terminate_line(text))

    @property
    def is_parquet(self) -> bool:
        return self.start.startswith(b"PAR1\x15")  # The magic number is followed by the first byte of a page header.

    @property
    def is_json(self) -> bool:
        """Whether the file begins with a JSON object or with an array of objects."""
        return bool(JSON_OBJECTS.match(self.text))

    @property
    def is_binary(self) -> bool:
        """Whether the file is not text. Small binary integers resemble UTF-16, but do not decode to printable text."""
        has_byte_order_mark = self.start.startswith((b"\xff\xfe", b"\xfe\xff"))
        is_wide_text = has_byte_order_mark or PRINTABLE_ASCII.match(self.text)
        return b"\0" in self.text or (b"\0" in self.start[:BINARY_PREFIX_BYTES] and not is_wide_text)


def list_data_files(directory: Path, include_underscored: bool = False) -> list[Path]:
    """List the files under a directory at any depth, following links, with part-2 before part-10.

    Hidden names are skipped. So are names such as _SUCCESS, unless `include_underscored` is set.
    """
    skipped_name = re.compile(r"\." if include_underscored else r"[._][^=]*$")

    def walk_directory(current: Path, ancestors: set[Path]) -> Iterator[Path]:
        if (resolved := current.resolve()) in ancestors:  # A symbolic link has formed a cycle.
            return
        for child in sorted(current.iterdir(), key=_create_natural_sort_key):
            if not skipped_name.match(child.name):
                yield from walk_directory(child, ancestors | {resolved}) if child.is_dir() else [child]

    try:
        paths = list(walk_directory(directory, set()))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    if not paths:
        raise InputError(f"the directory {directory} has no files")
    return paths


def _create_natural_sort_key(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name


def get_format_suffix(path: atomic.PathLike) -> str:
    """Return the suffix that names a file's format, in lower case, ignoring a compression suffix."""
    name = Path(Path(path).name.lower())
    return (Path(name.stem) if name.suffix in COMPRESSION_SUFFIXES else name).suffix


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Open a file as decompressed bytes. An I/O or decompression error inside the context becomes an InputError."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        with _open_compressed(path, "rb") if _can_decompress(path) else path.open("rb") as stream:
            yield stream
    except Exception as error:
        if _is_read_error(error):
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
        raise


def _open_compressed(path: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    from xopen import xopen  # It is imported on use, so that matrices in memory do not depend on it.

    return xopen(path.absolute(), mode, threads=0)


def _can_decompress(path: Path) -> bool:
    """Return False for a binary file that begins with a compressor's magic number by chance.

    A pmf file of 35,615 rows begins like a gzip file, for example.
    """
    try:
        with _open_compressed(path, "rb") as stream:
            stream.read(1)
    except Exception as error:
        return isinstance(error, EOFError) or not _is_read_error(error) or path.suffix.lower() in COMPRESSION_SUFFIXES
    return True


def _is_read_error(error: Exception) -> bool:
    return isinstance(error, OSError | EOFError) or bool(DECOMPRESSOR_MODULES.search(type(error).__module__))


@contextmanager
def open_text(path: Path, encoding: str | None = None, errors: str = "replace") -> Iterator[IO[str]]:
    """Open a file as decompressed text with universal newlines. By default it is UTF-8, UTF-16 or UTF-32."""
    encoding = encoding or json.detect_encoding(read_head_bytes(path))
    with open_input(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding, errors)
        except UnicodeError as error:
            raise InputError(f"{path} is not {encoding} text: {error}") from error


@contextmanager
def open_output(path: atomic.PathLike) -> Iterator[IO[bytes]]:
    """Open a stream that atomically becomes `path` on success. It is compressed if the suffix names a compressor."""
    with atomic.write_atomically(path) as temporary_path, _open_compressed(temporary_path, "wb") as stream:
        yield stream


def read_head_bytes(path: Path) -> bytes:
    with open_input(path) as stream:
        return stream.read(HEAD_BYTES)


class _Utf8Stream(NamedTuple):
    read: Callable[[int], bytes]
    readline: Callable[[int], bytes]


@contextmanager
def _open_utf8(path: Path) -> Iterator[_Utf8Stream]:
    """Open a text file as UTF-8 bytes. A file that is UTF-8 with newlines already is not decoded, for speed."""
    start = read_head_bytes(path)
    if json.detect_encoding(start) == "utf-8" and not CARRIAGE_RETURN_LINE.match(start):
        with open_input(path) as stream:
            yield _Utf8Stream(stream.read, stream.readline)
    else:
        with open_text(path, errors="backslashreplace") as text:
            yield _Utf8Stream(lambda size: text.read(size).encode(), lambda size: text.readline(size).encode())


def read_blocks(path: Path, size: int | None = None, quoted: bool = False) -> Generator[LineBlock]:
    """Yield a text file in blocks of about `size` bytes. With `quoted`, a block does not end inside double quotes."""
    first_line = 1
    with _open_utf8(path) as stream:
        while text := stream.read(size or BLOCK_BYTES):
            segments = [text, stream.readline(MAX_LINE_BYTES)]
            if len(segments[1]) >= MAX_LINE_BYTES:
                line_number = first_line + _count_byte(text, b"\n")
                raise InputError(f"{path}, line {line_number}: the line is past the limit of {MAX_LINE_BYTES:,} bytes")
            if quoted and any(b'"' in segment for segment in segments):
                quote_count, extra_bytes = _count_byte(text, b'"') + segments[1].count(b'"'), 0
                while quote_count % 2 and extra_bytes < BLOCK_BYTES and (line := stream.readline(MAX_LINE_BYTES)):
                    segments.append(line)
                    quote_count, extra_bytes = quote_count + line.count(b'"'), extra_bytes + len(line)
            text = _terminate_line(b"".join(segments))
            line_count = _count_byte(text, b"\n")
            yield LineBlock(path, first_line, line_count, text)
            first_line += line_count


def read_blocks_from_paths(paths: list[Path]) -> Iterator[LineBlock]:
    """Yield the blocks of each file in `paths`, and of the files under each directory in it."""
    for path in paths:
        for file in list_data_files(path) if path.is_dir() else [path]:
            yield from read_blocks(file)


def read_lines(path: Path) -> list[str]:
    """Read all the lines of a small text file."""
    return decode_utf8(b"".join(block.text for block in read_blocks(path))).split("\n")


def split_data_lines(block: LineBlock) -> tuple[Any, np.ndarray]:
    """Return the trimmed lines that are neither blank nor comments, as an Arrow array, and their line indices."""
    import pyarrow as pa
    import pyarrow.compute as pc

    lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([decode_utf8(block.text)]), "\n").flatten())
    indices = np.flatnonzero(pc.match_substring_regex(lines, "^[^#%]").to_numpy(zero_copy_only=False))
    return lines.take(indices), indices


def decode_utf8(text: bytes) -> str:
    """Decode UTF-8. An invalid byte becomes an escape sequence, so that different ids remain different."""
    return text.decode(errors="backslashreplace")


def skip_lines(block: LineBlock, line_count: int) -> LineBlock:
    """Return the block without its first `line_count` lines."""
    line_count = min(line_count, block.line_count)
    text = block.text.split(b"\n", line_count)[-1]
    return LineBlock(block.path, block.first_line + line_count, block.line_count - line_count, text)


def map_in_batches[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[list[Result]]:
    """Apply `function` to `items` on all threads, and yield the results in order, one batch at a time."""
    indexed_items, lock = enumerate(items), threading.Lock()

    def process_next_item(_: int) -> tuple[int, Any] | None:
        with lock:  # One thread reads the next item while the others parse theirs.
            indexed_item = next(indexed_items, None)
        if indexed_item is None:
            return None
        index, item = indexed_item
        try:
            return index, function(item)
        except InputError as error:  # The error is returned, so that the earliest one in the file is raised.
            return index, error

    batch_size = MIN_BLOCKS_PER_THREAD * threads.get_thread_count()
    while results_by_index := dict(filter(None, threads.map_tasks(process_next_item, batch_size))):
        results = [results_by_index[index] for index in sorted(results_by_index)]
        for result in results:
            if isinstance(result, InputError):
                raise result
        yield results
        if len(results) == batch_size:
            affordable_size = memory.get_memory_limit() // MEMORY_LIMIT_PER_BLOCK
            batch_size = max(batch_size, min(MAX_BLOCKS_PER_THREAD * threads.get_thread_count(), affordable_size))


def _terminate_line(text: bytes) -> bytes:
    return text if not text or text.endswith(b"\n") else text + b"\n"


def _count_byte(text: bytes, byte: bytes) -> int:
    """Count a byte's occurrences with NumPy, which is several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))
