"""Test sets for word vectors: word pairs with similarity ratings, and word analogies."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import quote_excerpt

SECTION_PREFIX, COMMENT_PREFIX = ":", "#"
NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True, eq=False)
class SimilaritySet:
    pairs: list[tuple[str, str]]
    ratings: np.ndarray


@dataclass(frozen=True, eq=False)
class AnalogySet:
    """A question [a, b, c, d] says that a is to b as c is to d. `sections` has the section title of each question."""

    questions: list[list[str]]
    sections: list[str]


def read_evaluation_set(source: Any) -> SimilaritySet | AnalogySet:
    """Read a path, a frame, a {(word, word): rating} dict, or rows of two words and a rating, or of four words."""
    if isinstance(source, SimilaritySet | AnalogySet):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_analogies(Path(source)) if _has_analogies(Path(source)) else _read_ratings(source, str(source))
    if hasattr(source, "columns"):
        return _read_ratings(source, "the frame")
    if isinstance(source, Mapping):
        source = [(*pair, rating) if isinstance(pair, tuple) else pair for pair, rating in source.items()]
    if not isinstance(source, Iterable):
        raise InputError(f"an evaluation set must be a path, a frame or a list of rows, not {type(source).__name__}")
    return _convert_rows(source)


def _convert_rows(source: Iterable[Any]) -> SimilaritySet | AnalogySet:
    rows = [list(row) if isinstance(row, Iterable) and not isinstance(row, str) else [row] for row in source]
    if rows and all(len(row) == 4 and all(isinstance(word, str) for word in row) for row in rows):
        return AnalogySet(rows, [""] * len(rows))
    for index, row in enumerate(rows):
        if not (len(row) == 3 and isinstance(row[2], Real) and math.isfinite(row[2])):
            raise InputError(
                f"the row at index {index} is {row!r:.80}, but all rows must be (word, word, rating) or four words"
            )
    return SimilaritySet([(first, second) for first, second, _ in rows], np.array([row[2] for row in rows], float))


def _has_analogies(path: Path) -> bool:
    """Return whether most of the first lines are four words, none of which is a number."""
    with files.open_text(path) as stream:
        rows = [words for line in stream.read(files.HEAD_BYTES).split("\n") if (words := _split_question(line))]
    return 2 * sum(len(words) == 4 and not any(map(NUMBER.fullmatch, words)) for words in rows) > len(rows)


def _read_analogies(path: Path) -> AnalogySet:
    questions, sections, section = [], [], ""
    with files.open_text(path) as stream:
        for line_number, line in enumerate(map(str.strip, stream), 1):
            if line.startswith(SECTION_PREFIX):
                section = line.removeprefix(SECTION_PREFIX).strip()
            elif words := _split_question(line):
                if len(words) != 4:
                    raise InputError(f"{path}, line {line_number}: an analogy is four words, not {quote_excerpt(line)}")
                questions.append(words)
                sections.append(section)
    return AnalogySet(questions, sections)


def _split_question(line: str) -> list[str]:
    if line.lstrip().startswith((SECTION_PREFIX, COMMENT_PREFIX)):
        return []
    separator = next((candidate for candidate in "\t,;" if line.count(candidate) >= 3), None)
    return [word for field in line.split(separator) if (word := field.strip().strip('"'))]


def _read_ratings(source: Any, name: str) -> SimilaritySet:
    """Read a table of two words and a rating, which is the first numeric column after the words."""
    from graphsvd.formats import tables  # Importing it loads Arrow.
    from graphsvd.formats.tables import cells

    columns = [column.tolist() for column in tables.read_columns(source).columns]
    numbers = [[cells.parse_any_number(cell) for cell in column] for column in columns]
    is_numeric = [2 * column.count(None) < len(column) for column in numbers]
    has_row_numbers = len(columns) > 3 and is_numeric[0] and not is_numeric[2]
    word_column = int(has_row_numbers)
    rating_column = next((index for index in range(word_column + 2, len(columns)) if is_numeric[index]), None)
    if rating_column is None:
        raise InputError(f"{name} must have two words and a rating on each line, or the four words of an analogy")
    pairs, ratings = list(zip(columns[word_column], columns[word_column + 1], strict=True)), numbers[rating_column]
    if None in ratings:
        raise InputError(f"{name}: the rating of {pairs[ratings.index(None)]} is not a number")
    return SimilaritySet(pairs, np.array(ratings))
