"""A table as a corpus: find the columns that hold the text, and the column that holds the ids."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.formats import tables
from graphsvd.formats.corpora.corpus import Corpus, ReadReport, is_missing
from graphsvd.formats.corpora.text_files import REPLACEMENT_CHARACTER, check_decoding
from graphsvd.formats.options import Column, create_ambiguity_error
from graphsvd.formats.tables import column_names

PROSE = re.compile(r"[^\W\d][^\w\s]*\s\W*[^\W\d]|[^\x00-\x7f]{8}")  # Two words, or a clause in an unspaced script.
NON_EXPONENT_LETTER = re.compile(r"(?<!\d)[eE]|[^\W\deE]")
MIN_COUNT_COLUMNS = 5  # This many numeric columns beside one column of prose may be the word counts of titled rows.
SAMPLE_ROWS = 1000
# A column of prose is the text if it is this many times as long as the others. Abstracts beside their titles are, and
# one of two columns of comments is not.
MIN_LENGTH_RATIO = 3


def open_table(source: Any, read_options: Mapping[str, Any], report: ReadReport, allow_counts: bool) -> Corpus | None:
    """Open paths, a frame or a list of records. Return None if `allow_counts` is set and the table holds counts."""
    columns, labels = read_options.get("columns"), read_options.get("labels")
    mentioned = _split_columns([] if columns is None else columns, []) + ([] if labels is None else [labels])
    is_file = isinstance(source, Path) or (isinstance(source, list) and isinstance(source[0], Path))

    def read_records(sample_only: bool) -> "tables.RecordTable":
        return tables.read_table(
            source,
            header=read_options.get("header"),
            key=read_options.get("key"),
            mentioned=mentioned,
            encoding=report.encoding,
            prose=True,
            sample_only=sample_only,
        )

    # A table of counts can be very long, so only a sample is read to recognize it.
    if allow_counts and is_file and not _ColumnSelector(read_records(True)).select_text_columns(columns, True):
        return None
    records = read_records(False)
    selector = _ColumnSelector(records)
    if not (text_columns := selector.select_text_columns(columns, allow_counts)):
        if allow_counts:
            return None
        raise InputError(f"{records.name} has no column that looks like text: choose one with --columns or columns=")

    documents = _join_columns([records.table.column(column).to_pylist() for column in text_columns])
    if is_file:
        texts = [document for document in documents if isinstance(document, str)]
        check_decoding(" ".join(text[:SAMPLE_ROWS] for text in texts[:SAMPLE_ROWS]), records.name, report.encoding)
        report.invalid_character_count = sum(text.count(REPLACEMENT_CHARACTER) for text in texts)
    names = " and ".join(repr(selector.get_label(column)) for column in text_columns)
    description = f"{records.description}, with the text in column {names}"
    if (id_column := selector.select_id_column(labels, text_columns)) is not None:
        description += f" and ids in column {selector.get_label(id_column)!r}"
        return Corpus(documents, description, records.table.column(id_column).to_pylist(), report=report)
    if is_file:
        return Corpus(documents, f"{description}, identified by row number from 1", first_number=1, report=report)
    return Corpus(documents, description, report=report)


class _ColumnSelector:
    """Assigns roles to the columns of a table from their names and a sample of their cells."""

    def __init__(self, records: "tables.RecordTable") -> None:
        self.records = records
        self.samples = [_sample_texts(column) for column in records.table.columns]

    def get_label(self, column: int) -> Column:
        """Return the column's name, or its number from 1 if it has none."""
        return self.records.names[column] or column + 1

    def select_text_columns(self, requested: Column | Sequence[Column] | None, allow_counts: bool) -> list[int]:
        """Return the requested columns, or else the one that holds the text. A table of counts has none."""
        if requested is not None:
            selected = [self.records.find_column(column) for column in _split_columns(requested, self.records.names)]
            is_entry_list = len(selected) == 3 and self._is_numeric(selected[2]) and not self._is_prose(selected[1])
            return [] if allow_counts and is_entry_list else selected

        columns = [column for column in range(len(self.samples)) if column not in self.records.index_columns]
        named = [column for column in columns if self._has_text_name(column)]
        if not (named or any(map(self._is_prose, columns))):
            columns += filter(self._is_prose, self.records.index_columns)
        lengths = {column: sum(map(len, self.samples[column])) for column in columns if self._is_prose(column)}
        if not lengths:
            return columns if len(columns) == 1 else named[:1]
        candidates = [column for column in lengths if MIN_LENGTH_RATIO * lengths[column] > max(lengths.values())]
        candidates = [column for column in candidates if column in named] or candidates
        labels = [self.get_label(column) for column in candidates]
        if len(candidates) > 1:
            choices = {repr(label): {"columns": label} for label in labels}
            choices["all"] = {"columns": ",".join(map(str, labels))}
            raise create_ambiguity_error(f"{self.records.name} has several columns of text", choices)
        if allow_counts and candidates[0] not in named and self._may_label_counts(candidates[0], columns):
            raise create_ambiguity_error(
                f"{self.records.name} can be read in two ways",
                {f"the texts in {labels[0]!r}": {"columns": labels[0]}, "counts of words": {"counts": True}},
            )
        return candidates

    def select_id_column(self, requested: Column | None, text_columns: list[int]) -> int | None:
        """Return the requested column, or else the first with unique values that is named like an id or is an index."""
        if requested is not None:
            return self.records.find_column(requested)
        names, index_columns = self.records.names, self.records.index_columns
        named = [column for column, name in enumerate(names) if self.records.has_header and column_names.is_id(name)]
        candidates = [*(column for column in named if column not in index_columns), *index_columns]
        return next((column for column in candidates if column not in text_columns and self._is_unique(column)), None)

    def _has_text_name(self, column: int) -> bool:
        is_empty_text = not self.samples[column] and pa.types.is_large_string(self.records.table.column(column).type)
        return column_names.is_text_name(self.records.names[column]) and (is_empty_text or not self._is_numeric(column))

    def _is_prose(self, column: int) -> bool:
        return 2 * sum(bool(PROSE.search(cell)) for cell in self.samples[column]) > len(self.samples[column])

    def _is_numeric(self, column: int) -> bool:
        return not any(map(NON_EXPONENT_LETTER.search, self.samples[column]))

    def _is_unique(self, column: int) -> bool:
        cells = self.records.table.column(column).to_pylist()
        return all(isinstance(cell, str | int) and cell != "" for cell in cells) and len(set(cells)) == len(cells)

    def _may_label_counts(self, column: int, columns: list[int]) -> bool:
        """Titles are prose too. They repeat in a list of counts, and have only numbers beside them in a dense table."""
        titles, other_count = self.samples[column], len(columns) - 1
        numeric_count = sum(map(self._is_numeric, columns))
        is_entry_list = other_count == 2 and numeric_count > 0 and 2 * len(set(titles)) <= len(titles)
        return is_entry_list or numeric_count == other_count >= MIN_COUNT_COLUMNS


def _sample_texts(column: pa.ChunkedArray) -> list[str]:
    """Return the texts among the first cells of `column`. A list of tokens counts as a text."""
    cells = [cell for cell in column.slice(0, SAMPLE_ROWS).to_pylist() if isinstance(cell, str | list) and cell]
    return [cell if isinstance(cell, str) else " ".join(map(str, cell)) for cell in cells]


def _split_columns(columns: Column | Iterable[Column], names: Sequence[str]) -> list[Column]:
    if isinstance(columns, str):
        return [columns] if columns in names else [*columns.split(",")]
    return [columns] if isinstance(columns, int) else list(columns)


def _join_columns(columns: list[list[Any]]) -> list[Any]:
    """Return one document per row. A single column may hold lists of tokens, and any other cell becomes text."""
    if len(columns) == 1 and any(isinstance(cell, list) for cell in columns[0]):
        return columns[0]
    return [" ".join(_format_cell(cell) for cell in row if not is_missing(cell)) for row in zip(*columns, strict=True)]


def _format_cell(cell: Any) -> str:
    return " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
