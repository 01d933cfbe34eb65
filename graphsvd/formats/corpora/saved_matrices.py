"""The word-by-context matrices that `embed` saves, and the metadata file that says what such a matrix holds.

The matrix may be in any writable format. Most formats have no room for metadata, so it is stored in FILE.meta.json.
"""

import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from graphsvd.errors import InputError
from graphsvd.formats import files, glove, writing
from graphsvd.formats.data import Data
from graphsvd.storage.atomic import PathLike

VERSION = 1
SUM_TOLERANCE = 1e-5  # Text formats round float32 values to about seven digits.


@dataclass(frozen=True)
class MatrixMetadata:
    """The content of FILE.meta.json.

    Attributes:
        is_weighted: whether the values are weights such as PPMI, and not raw counts.
        has_text_words: whether the row ids are the words of a text, whose spelling is meaningful.
        has_word_contexts: whether the columns are the same words as the rows.
        value_sum: the sum of all values, which shows whether the matrix file was replaced.
        words: the row ids in their order, which a table of entries does not preserve.
    """

    is_weighted: bool
    has_text_words: bool
    has_word_contexts: bool
    value_sum: float
    words: list[str]

    def matches(self, matrix: Any) -> bool:
        return math.isclose(abs(matrix.data.sum(dtype=complex)), abs(self.value_sum), rel_tol=SUM_TOLERANCE)


def get_metadata_path(path: PathLike) -> Path:
    return Path(f"{os.fspath(path)}.meta.json")


def list_output_paths(path: PathLike) -> list[Path]:
    """Return the paths that `write_matrix` writes."""
    is_table = writing.resolve_output_format(path) in writing.TABLE_FORMATS
    return [Path(path), *([] if is_table else [glove.get_vocabulary_path(path)]), get_metadata_path(path)]


def write_matrix(path: PathLike, data: Data, metadata: MatrixMetadata) -> None:
    """Write the matrix, its metadata and, for a format without ids, a list of its row ids."""
    writing.write_matrix(data, path)
    if writing.resolve_output_format(path) not in (*writing.TABLE_FORMATS, "glove"):
        with files.open_output(glove.get_vocabulary_path(path)) as stream:
            stream.write("".join(f"{word}\n" for word in metadata.words).encode(errors="backslashreplace"))
    with files.open_output(get_metadata_path(path)) as stream:
        stream.write(json.dumps({"version": VERSION, **asdict(metadata)}).encode())


def read_metadata(source: Any) -> MatrixMetadata | None:
    """Return the metadata of `source`, or None if it is not the path of a matrix that `embed` saved."""
    if not (isinstance(source, Path) and (path := get_metadata_path(source)).is_file()):
        return None
    try:
        with files.open_text(path) as stream:
            fields = json.load(stream)
        if not (isinstance(fields, dict) and "is_weighted" in fields):  # Another program uses the same suffix.
            return None
        if (version := fields.pop("version")) > VERSION:
            raise InputError(f"{path} has format version {version}, which needs a newer graphsvd")
        return MatrixMetadata(**fields)
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
