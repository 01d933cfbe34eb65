"""The table of file formats, and format detection.

A format is a module of this package with these functions:

- `matches_head(head) -> bool` tests the first bytes of a file. It imports no library that reading the format needs.
- `scan(source, options, emit) -> MatrixLayout` reads the matrix, as `entries` describes.
- `write_matrix(path, data)` writes one, if the format is writable.
"""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from graphsvd.errors import InputError
from graphsvd.formats import files, h5ad
from graphsvd.formats.input_kinds import is_readable


class Format(NamedTuple):
    """A file format.

    Attributes:
        names: values of the `format` option. The first is the canonical name.
        detected_by_content: whether the module has `matches_head`.
        suffixes: select the format if no content matches, so that its reader reports what is wrong with the file.
        accepts_many: whether `scan` takes a list of sources that form one matrix.
        is_table: whether the table options, such as `columns`, apply.
        accepts_key: whether the `key` option selects one of a file's items.
        is_streamed: whether `scan` emits the matrix in parts, rather than whole and in the file's dtype.
    """

    module_name: str
    names: tuple[str, ...]
    detected_by_content: bool = True
    suffixes: tuple[str, ...] = ()
    accepts_many: bool = False
    is_table: bool = False
    accepts_key: bool = False
    is_streamed: bool = True

    @property
    def module(self) -> Any:
        return import_module(f"graphsvd.formats.{self.module_name}")  # Imported on use, since tables load Arrow.


TABLES = Format(
    "tables",
    ("csv", "tsv", "parquet", "pq", "dense", "entries", "table", "edges", "json", "jsonl", "ndjson"),
    detected_by_content=False,
    accepts_many=True,
    is_table=True,
)
# Detection tries the formats in this order. Formats with a signature come first, and GloVe precedes pmf because sorted
# GloVe counts can pass the test for pmf.
FORMATS = {
    file_format.names[0]: file_format
    for file_format in (
        Format("matrix_market", ("mtx", "mm", "matrixmarket"), suffixes=(".mtx", ".mm")),
        Format("workbook", ("xlsx", "xls", "ods", "excel"), is_table=True, accepts_key=True),
        Format("numpy_files", ("npz", "npy"), is_streamed=False),
        Format("matlab", ("mat", "matlab"), accepts_key=True, is_streamed=False),
        Format("hdf5", ("h5", "hdf5"), accepts_key=True, is_streamed=False),
        Format("h5ad", ("h5ad",), detected_by_content=False, is_streamed=False),
        Format("harwell_boeing", ("hb", "rb", "harwellboeing"), suffixes=(".hb", ".rb", ".rua", ".rsa")),
        Format("geo", ("geo", "soft"), is_table=True, accepts_key=True),
        Format("graphs.graphml", ("graphml",), suffixes=(".graphml",), accepts_key=True),
        Format("graphs.gml", ("gml",), suffixes=(".gml",), accepts_key=True),
        Format("graphs.pajek", ("pajek",)),
        Format("graphs.dimacs", ("dimacs",)),
        Format("graphs.metis", ("metis",), suffixes=(".graph", ".mgraph", ".metis")),
        Format("graphs.edge_list", ("networkx",), accepts_many=True, accepts_key=True),
        Format("word2vec", ("word2vec", "vec", "fasttext"), is_streamed=False),
        Format("glove", ("glove", "bin"), suffixes=(".glove", ".bin")),
        Format("pmf", ("pmf",), suffixes=(".pmf",)),
        Format("svmlight", ("svmlight", "libsvm", "svm"), suffixes=(".svmlight", ".libsvm", ".svm")),
        Format("bag_of_words", ("docword",)),
        Format("netflix", ("netflix",), accepts_many=True),
        Format(
            "adjacency",
            ("adjacency", "adjlist"),
            detected_by_content=False,  # A table with incomplete rows has the same syntax.
            suffixes=(".adjacency", ".adjlist"),
            accepts_many=True,
        ),
        Format("tenx", ("10x", "tenx"), detected_by_content=False),
        TABLES,
    )
}
FORMAT_NAMES = ", ".join([*list(FORMATS)[:-1], "npy", "entries", "dense", "csv", "tsv", "parquet", "json"])


def normalise_format_name(name: str) -> str:
    return re.sub(r"[-_. ]", "", str(name).lower())


def get_format(name: str) -> Format | None:
    """Return the format that has this name, with or without a leading dot."""
    name = normalise_format_name(name)
    return next((file_format for file_format in FORMATS.values() if name in file_format.names), None)


def resolve_format(source: Any, name: str | None) -> tuple[Format, Any]:
    """Return the format `name`, or the detected format if it is None, and the argument for that format's `scan`."""
    requested_format = None if name is None else get_format(name)
    if name is not None and requested_format is None:
        raise InputError(f"the format {name!r} is not one of {FORMAT_NAMES}")
    sources = list(source) if isinstance(source, list | tuple) else [source]
    for item in sources:
        if not is_readable(item):
            raise InputError(f"cannot read a {type(item).__name__}: give a path, or a pandas, polars or Arrow table")
    if not sources:
        raise InputError("there is no file to read")
    sources = [Path(item) if isinstance(item, str | os.PathLike) else item for item in sources]
    formats = [requested_format or _detect_format(item) for item in sources]
    for item, file_format in zip(sources, formats, strict=True):
        if not (isinstance(item, Path) or file_format == _detect_format(item)):
            raise InputError(f"only a file can have the format {file_format.names[0]}")
        if len(sources) > 1 and not (file_format.accepts_many and file_format == formats[0]):
            raise InputError(
                f"only tables can be read several at a time, and {get_source_name(item)} "
                f"has the format {file_format.names[0]}"
            )
    return formats[0], sources if formats[0].accepts_many else sources[0]


def get_source_name(source: Any) -> str:
    """Return how error messages refer to a source, or to the first of several."""
    source = source[0] if isinstance(source, Sequence) else source
    return str(source) if isinstance(source, Path) else "the table"


def _detect_format(source: Any) -> Format:
    if not isinstance(source, Path):
        return FORMATS["h5ad"] if h5ad.is_anndata(source) else TABLES
    return _detect_directory_format(source) if source.is_dir() else _detect_file_format(source)


def _detect_directory_format(directory: Path) -> Format:
    if any(directory.glob("*matrix.mtx*")):
        return FORMATS["10x"]
    if (directory / "graph.json").exists():
        raise InputError(f"{directory} is a saved graph: give it alone, or open it with graphsvd.Graph.open")
    head = files.FileHead.from_path(files.list_data_files(directory)[0])
    return FORMATS["netflix"] if FORMATS["netflix"].module.matches_head(head) else TABLES


def _detect_file_format(path: Path) -> Format:
    head = files.FileHead.from_path(path)
    if head.is_parquet:
        return TABLES
    for file_format in FORMATS.values():
        if file_format.detected_by_content and file_format.module.matches_head(head):
            return file_format
    suffix = files.get_format_suffix(path)
    for file_format in FORMATS.values():
        if suffix in file_format.suffixes:
            return file_format
    if not head.is_binary:
        return TABLES
    if suffix_format := get_format(suffix):  # Version 4 of MATLAB's format, for example, has no signature.
        return suffix_format
    raise InputError(f"{path} is a binary file in none of the formats {FORMAT_NAMES}")
