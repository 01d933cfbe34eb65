"""Decide whether a source holds documents or precomputed counts, and open it."""

import io
import os
import re
from collections.abc import Iterable, Iterator, KeysView, Mapping, Set
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.corpora import saved_matrices, text_files
from graphsvd.formats.corpora.corpus import Corpus, CountSource, ReadReport, peek_first
from graphsvd.formats.input_kinds import InputKind, classify_input
from graphsvd.formats.options import reject_options

TABLE_FORMATS = ("csv", "tsv", "json", "jsonl", "ndjson", "parquet", "pq", "xlsx")
MATRIX_SUFFIXES = (".mtx", ".mm", ".npz", ".npy", ".bin", ".graph", ".mat", ".h5", ".h5ad", ".svmlight")
TEXT_SUFFIXES = (".txt", ".md", ".rst", ".html")
DOCUMENT_TABLE_OPTIONS = ("columns", "labels", "header", "key")
COUNT_LINE = re.compile(
    r"""\s* (?: (?:\S+ \s+){2} | (?:[^,;:|\t]{1,40} (?:[,;|\t]|::)){2} ) \s* "?\d[-+.,\deE]*"? \s*  # word context count
    | \ + \d+ \  \S+ \s+ \S+ \s*  # The output of `uniq -c`, whose count is right-aligned.
    | [^,;\t]{1,40} (?:[,;\t] \ ? \d[-+.\deE]*){3,} \s*  # A row of a dense table.""",
    re.VERBOSE,
)
MIN_COUNT_LINE_FRACTION = 0.8  # The other lines are a header, or have a word such as a comma.
LOG_FILE = re.compile(r"(^|/)_(SUCCESS|[a-z_]*(metadata|log/|committed|started))")  # Spark and Delta write these.
SAMPLE_STRINGS = 100  # This many strings are examined to distinguish a list of paths from a list of texts.


@dataclass(frozen=True)
class _Request:
    """The arguments of `open_corpus` that say how to read a source."""

    counts: bool | None
    read_options: dict[str, Any]
    format: str | None
    report: ReadReport


def open_corpus(
    source: Any, counts: bool | None, encoding: str | None, read_options: Mapping[str, Any], allow_str_paths: bool
) -> Corpus | CountSource:
    """Open a corpus or a matrix of counts.

    Args:
        counts: whether the source holds counts. None infers it from the source.
        allow_str_paths: whether a list of str may be a list of paths. Otherwise only os.PathLike items are paths.
    """
    _check_encoding(encoding)
    options = {name: value for name, value in read_options.items() if value is not None}
    format = str(options.get("format", "")).lower()
    if format in ("text", *TABLE_FORMATS):
        del options["format"]
    request = _Request(counts, options, format or None, ReadReport(encoding))
    opened = _open_source(source, request, allow_str_paths)
    if isinstance(opened, Corpus):
        if counts:
            raise InputError(f"counts and words are options for precomputed counts, not for {opened.description}")
    elif counts is False:
        raise InputError(f"counts=False requires documents, but this {type(source).__name__} holds counts")
    elif encoding is not None:
        raise InputError("encoding does not apply to precomputed counts")
    return opened


def _check_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError) as error:
        raise InputError(f"encoding must be a text encoding that Python knows, not {encoding!r}") from error


def _open_source(source: Any, request: _Request, allow_str_paths: bool) -> Corpus | CountSource:
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_paths([source], request)
    kind = None if isinstance(source, list | tuple) else classify_input(source)
    if kind is InputKind.PAIR_COUNTS and isinstance(next(iter(source.values())), Real):
        return CountSource(source)
    if isinstance(source, Mapping) and kind is not InputKind.SPARSE:
        return _open_mapping(source, request)
    is_sequence = len(getattr(source, "shape", [0])) == 1 or (
        isinstance(source, np.ndarray) and source.dtype.kind in "UTO"
    )
    if kind is InputKind.FRAME and not is_sequence and hasattr(source, "columns"):
        return CountSource(source) if _is_numeric_frame(source) else _open_table(source, request)
    if kind in (InputKind.DATA, InputKind.NETWORKX) or not is_sequence:
        return CountSource(source)
    if isinstance(source, Set) and not isinstance(source, KeysView):
        raise InputError(f"the corpus must have an order, which a {type(source).__name__} lacks: pass a list")
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(f"the corpus must be paths, texts, lists of tokens or counts, not {type(source).__name__}")

    first, items = peek_first(source)
    if isinstance(first, os.PathLike):
        return _open_paths(list(items), request)
    if isinstance(first, Mapping):
        records = _check_records(list(items))
        return CountSource(records) if _has_only_numbers(records) else _open_table(records, request)
    if isinstance(first, str) and isinstance(source, list | tuple | Iterator):
        sample = list(islice(items, SAMPLE_STRINGS))
        items = chain(sample, items)
        if allow_str_paths and _are_paths(sample):
            return _open_paths(list(items), request)
        if not isinstance(source, Iterator) and all(map(_is_file_name, source)):
            raise InputError("these texts are the names of files: to index the files, pass each as a pathlib.Path")
    _reject_read_options(request)
    return Corpus(items, "a sequence of documents", _get_series_index(source), report=request.report)


def _open_mapping(source: Mapping[Any, Any], request: _Request) -> Corpus | CountSource:
    first_value = peek_first(source.values())[0]
    if isinstance(first_value, Real):
        raise InputError(
            "a dict from words to numbers is a vocabulary or a single document, not a corpus: pass a vocabulary as "
            "words=, and documents in a list"
        )
    if isinstance(first_value, Mapping):
        records = _check_records(list(source.values()))
        if _has_only_numbers(records):
            return CountSource(records, list(source))
        corpus = _open_table(records, request)
        if isinstance(corpus, Corpus) and "labels" not in request.read_options:
            corpus.ids = list(source)
        return corpus
    is_dict_of_columns = "text" in source and all(isinstance(values, list) for values in source.values())
    if is_dict_of_columns and len(set(map(len, source.values()))) == 1 and source["text"]:
        records = [dict(zip(source, row, strict=True)) for row in zip(*source.values(), strict=True)]
        return _open_table(records, request)
    _reject_read_options(request)
    return Corpus(source.values(), "a mapping from ids to documents", list(source), report=request.report)


def _reject_read_options(request: _Request) -> None:
    reject_options({"format": request.format, **request.read_options}, "documents that are not a table")


def _open_table(source: Any, request: _Request, count_source: Any = None) -> Corpus | CountSource:
    from graphsvd.formats.corpora import document_tables  # It loads Arrow, which plain text does not need.

    other_options = {name: value for name, value in request.read_options.items() if name not in DOCUMENT_TABLE_OPTIONS}
    may_be_text = request.counts is False or not (request.counts or other_options)
    if may_be_text:
        reject_options(other_options, "a table of texts")
        if corpus := document_tables.open_table(source, request.read_options, request.report, request.counts is None):
            return corpus
    return CountSource(source if count_source is None else count_source)


def _open_paths(sources: list[Any], request: _Request) -> Corpus | CountSource:
    paths = [_check_path(source) for source in sources]
    first, count_source = paths[0], paths[0] if len(paths) == 1 else paths
    if request.counts or (request.counts is None and _is_matrix_path(first)):
        return CountSource(count_source)
    paths_by_id = _list_files(paths)
    is_directory = len(paths) == 1 and first.is_dir()

    if request.format != "text":
        has_table_options = request.format in TABLE_FORMATS or request.read_options.keys() & {
            "columns",
            "labels",
            "header",
        }
        table_ids = [name for name, path in paths_by_id.items() if _is_table_file(path, len(paths_by_id) == 1)]
        if request.counts is None and not table_ids:
            has_count_options = request.read_options.keys() - DOCUMENT_TABLE_OPTIONS
            if has_count_options or _has_count_lines(list(paths_by_id.values()), request.report.encoding):
                return CountSource(count_source)
        if has_table_options and not table_ids:
            table_ids = list(paths_by_id)
        if table_ids and _drop_minority_files(paths_by_id, table_ids, any(map(Path.is_dir, paths)), request.report):
            # The table reader needs the directory of a Parquet data set, for its partitions and its transaction log.
            table_paths = list(paths_by_id.values())
            is_data_set = is_directory and all(files.get_format_suffix(path) == ".parquet" for path in table_paths)
            return _open_table(first if is_data_set else table_paths, request, count_source)

    reject_options(request.read_options, "plain text")
    if len(paths) == 1 and not is_directory:
        return text_files.open_lines(first, request.report)
    return text_files.open_files(paths_by_id, request.report)


def _check_path(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the corpus mixes paths with items of type {type(source).__name__}")
    if not os.path.exists(source):  # noqa: PTH110 (Path("") would be the working directory.)
        hint = ". A single str is a path: pass texts in a list" if " " in str(source) else ""
        raise InputError(f"cannot read {str(source)[:200]!r}: there is no such file or directory{hint}")
    return Path(source)


def _list_files(paths: list[Path]) -> dict[str, Path]:
    """Map a document id to each file: its path, relative to the directory if `paths` is a single directory."""
    paths_by_id = {}
    for path in paths:
        for file in files.list_data_files(path, include_underscored=True) if path.is_dir() else [path]:
            document_id = (file.relative_to(path) if len(paths) == 1 and file != path else file).as_posix()
            if document_id in paths_by_id:
                raise InputError(f"the corpus has the file {document_id} twice")
            paths_by_id[document_id] = file
    return paths_by_id


def _drop_minority_files(
    paths_by_id: dict[str, Path], table_ids: list[str], has_directory: bool, report: ReadReport
) -> bool:
    """Keep either the tables or the other files, whichever are more, and return whether it is the tables."""
    text_ids = sorted(paths_by_id.keys() - table_ids)
    if text_ids and not has_directory:
        raise InputError(f"the corpus mixes tables, such as {table_ids[0]}, with plain text, such as {text_ids[0]}")
    log_ids = {name for name in paths_by_id if has_directory and LOG_FILE.search(name)}
    table_count, text_count = len(set(table_ids) - log_ids), len(set(text_ids) - log_ids)
    is_table = table_count >= max(1, text_count)
    report.skipped_files = [name for name in text_ids if name not in log_ids] if is_table else table_ids
    for name in {*text_ids, *log_ids} if is_table else table_ids:
        del paths_by_id[name]
    if is_table:
        report.skip_reason = "are not tables like the others"
    return is_table


def _is_matrix_path(path: Path) -> bool:
    if path.is_dir():
        return (path / "graph.json").is_file()
    return files.get_format_suffix(path) in MATRIX_SUFFIXES or saved_matrices.read_metadata(path) is not None


def _is_table_file(path: Path, is_only_file: bool) -> bool:
    suffix = files.get_format_suffix(path)
    if suffix.removeprefix(".") in TABLE_FORMATS:
        return True
    if suffix in TEXT_SUFFIXES and not is_only_file:  # This saves a read of each file in a large directory.
        return False
    head = files.FileHead.from_path(path)
    return head.is_parquet or head.is_json


def _has_count_lines(paths: list[Path], encoding: str | None) -> bool:
    """Return whether most lines at the start of the first, the middle and the last file look like counts."""
    for path in {paths[0], paths[len(paths) // 2], paths[-1]}:
        with files.open_text(path, encoding) as stream:
            head = stream.read(files.HEAD_BYTES)
        lines = [line for line in head.split("\n") if line.strip() and not line.startswith(("#", "%"))]
        lines = list(dropwhile(lambda line: line.strip().isdigit(), lines))[1:]  # Skip UCI's sizes, and a header.
        if sum(bool(COUNT_LINE.fullmatch(line)) for line in lines) <= MIN_COUNT_LINE_FRACTION * len(lines):
            return False
    return True


def _is_file_name(item: Any) -> bool:
    return isinstance(item, str) and os.path.isfile(item)  # noqa: PTH113 (It is faster than building a Path.)


def _are_paths(sample: list[Any]) -> bool:
    """Strings are paths if one is an existing file, or if none of them has a space or a character outside ASCII."""
    strings = [item for item in sample if isinstance(item, str)]
    return (
        any(map(_is_file_name, strings))
        or all(map(os.path.isdir, strings))
        or all(string.isascii() and len(string.split()) == 1 for string in strings)
    )


def _is_numeric_frame(frame: Any) -> bool:
    """A frame of counts can be very wide, so it is recognized without converting it."""
    return hasattr(frame, "select_dtypes") and frame.select_dtypes(exclude="number").columns.empty


def _get_series_index(source: Any) -> list[Any] | None:
    """Return the index of a pandas Series, unless it has duplicates or is 0, 1, 2 and so on."""
    index: Any = getattr(source, "index", None)
    if not getattr(index, "is_unique", False):
        return None
    labels = index.tolist()
    return None if labels == list(range(len(labels))) else labels


def _has_only_numbers(records: list[Any]) -> bool:
    """Such records are bags of counts. Their keys can be a whole vocabulary, so they are not converted to a table."""
    return all(isinstance(value, Real) for record in records for value in record.values())


def _check_records(records: list[Any]) -> list[Any]:
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"the item at index {index} must be a dict like the first, not {type(record).__name__}")
    return records
