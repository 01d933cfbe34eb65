"""Delimited text: CSV, TSV, `::` and blanks. Arrow parses one block of lines on each thread."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from graphsvd.errors import InputError
from graphsvd.formats import adjacency, files
from graphsvd.formats.graph_headers import parse_graph_header
from graphsvd.formats.options import ReadSettings, create_option_error
from graphsvd.formats.tables import cells, column_names, dialect, header
from graphsvd.formats.tables.dialect import Dialect, Row, UnclosedQuoteError
from graphsvd.formats.tables.table_reader import (
    MAX_SAMPLE_COLUMNS,
    MAX_SAMPLE_ROWS,
    MIN_SAMPLE_ROWS,
    ColumnGroups,
    ColumnSample,
    RowBatch,
    TableReader,
    get_sample_row_count,
)

SAMPLE_BYTES = 2**18  # More is read if this holds fewer than MIN_SAMPLE_ROWS lines.
COMMENT_PREFIX_BYTES = 80
SPREADSHEET_ERROR = re.compile(rb"\s*#(N/A|[A-Z/0]+[!?])")
KONECT_NAMES = ["source", "target", "weight", "time"]
KONECT_DEFAULTS = (b"1", b"NA")  # These are the weight and the time of a line that omits them.


class DelimitedTableReader(TableReader):
    """A segment is a `files.LineBlock`."""

    def __init__(self, path: Path, name: str, options: ReadSettings, expected_names: Sequence[str]) -> None:
        """`expected_names` are columns that the user has named, and which the header must therefore have."""
        super().__init__()
        self.path, self.name, self._given_mark = path, name, options.decimal
        lines = _read_first_lines(path)
        comments = {index: line for index, line in enumerate(lines) if _is_plain_comment(line)}
        text = b"".join(b"\n" if index in comments else line + b"\n" for index, line in enumerate(lines))
        konect_dialect = _create_konect_dialect(lines[0], text) if lines else None
        self.dialect = konect_dialect or dialect.infer_dialect(text)
        rows = list(self._split_rows(files.LineBlock(Path(name), 1, len(lines), self.dialect.normalise_text(text))))
        self.column_count = column_count = dialect.find_column_count(rows)
        rows = rows[: get_sample_row_count(column_count)]
        separator = self.dialect.separator
        location = header.find_header(
            [row.cells for row in rows], column_count, options.header, expected_names, separator
        )
        start = location.data_start
        self._first_data_line = rows[start].line_index if start < len(rows) else len(lines)
        data_rows = [row.cells for row in rows[start:]]
        self._header_line = b""
        if location.header_index is None:
            comments_above = [line for index, line in comments.items() if index < self._first_data_line]
            names = KONECT_NAMES[:column_count] if konect_dialect else self._parse_commented_header(comments_above)
        else:
            line_index, names = rows[location.header_index]
            if not all(map(cells.is_number, names[:MAX_SAMPLE_COLUMNS])):  # A row of data could equal a numeric header.
                self._header_line = self.dialect.normalise_text(lines[line_index] + b"\n").rstrip(b"\r\n")
                data_rows = [row for row in data_rows if row != names]
            names = [""] * (column_count - len(names)) + names  # R does not name its label column.
            self.is_escaped = separator in ",;\t"
            names = cells.unescape_formulas(pa.array(names)).to_pylist() if self.is_escaped else names
            # A line that resembles a comment, such as "% change,1,2", may be the first row of data.
            comments_below = (index for index in comments if index > rows[start - 1].line_index)
            self._first_data_line = min([self._first_data_line, *comments_below])

        self._sample_rows = [row for row in data_rows if len(row) == column_count]
        self.names, self.has_header = names or [""] * column_count, bool(names)
        self.is_header_ambiguous = location.is_ambiguous
        self.index_columns = header.find_index_columns(names)
        self.is_numeric = _find_numeric_columns(self._sample_rows, column_count)
        self.uses_semicolons = separator == ";"
        # Where all text is quoted, blanks inside the quotes are intentional.
        self._trims_cells = not (names and self.dialect.is_quoted and text.startswith(b'"'))
        hashtag_count = sum(row[0].startswith(("#", "%")) for row in self._sample_rows)
        self._has_hashtag_ids = hashtag_count > 1 and not self.is_numeric[0]
        self._skipped_row_count = start - (location.header_index is not None)
        self._repeated_header_counts: dict[int, int] = {}  # The key is a block's line, so a second pass adds nothing.
        if len(self._sample_rows) < len(data_rows):  # Uneven rows are reported before any other error.
            self.parse_segment(next(segment for segment in self.iterate_segments([]) if segment.line_count), [[0]])

    @property
    def description(self) -> str:  # type: ignore[override]
        repeat_count = sum(self._repeated_header_counts.values())
        return header.describe_text(self.dialect.separator, self.has_header, self._skipped_row_count, repeat_count)

    def read_sample(self, index: int) -> ColumnSample:
        column = [row[index] for row in self._sample_rows]
        mark = self._given_mark or cells.find_decimal_mark(column) or self._table_decimal_mark
        return ColumnSample(self.names[index], column, decimal_comma=mark == ",")

    @cached_property
    def _table_decimal_mark(self) -> str | None:
        return cells.find_decimal_mark(cell for row in self._sample_rows for cell in row[:MAX_SAMPLE_COLUMNS])

    def iterate_segments(self, groups: ColumnGroups) -> Iterator[files.LineBlock]:
        for block in files.read_blocks(self.path, quoted=self.dialect.is_quoted):
            lines_above_data = self._first_data_line + 1 - block.first_line
            data_block = files.skip_lines(block, lines_above_data) if lines_above_data > 0 else block
            yield data_block._replace(path=Path(self.name))

    def parse_segment(self, segment: files.LineBlock, groups: ColumnGroups) -> RowBatch:
        text = self._remove_repeated_headers(self.dialect.normalise_text(segment.text), segment.first_line)
        # Without comment characters, ignorable lines are rare, so the search for them is made only on failure.
        if not any(character in text for character in (b"#", b"%", b"`")):
            with suppress(InputError):
                batch = self._parse_block(segment._replace(text=text), groups)
                if batch.row_count and not cells.has_empty_strings(batch.arrays[0]):
                    return batch
        return self._parse_block(segment._replace(text=self._blank_ignorable_lines(text)), groups)

    def read_arrays(self, segment: files.LineBlock, indices: Sequence[int]) -> list[Any]:
        (array,), row_count, _ = self.parse_segment(segment, [indices])
        array = cells.unescape_formulas(array) if self.is_escaped else array
        return [array.slice(position * row_count, row_count) for position in range(len(indices))]

    def _parse_block(self, block: files.LineBlock, groups: ColumnGroups) -> RowBatch:
        is_wide = self.column_count > MAX_SAMPLE_COLUMNS
        arrays = self._split_wide_block(block, groups) if is_wide else self._split_block(block, groups)
        row_count = len(arrays[0]) // len(groups[0])
        if self.dialect.is_quoted and b'"' in block.text and row_count != block.line_count:
            for _ in self._split_rows(block, strict=True):  # This raises if an unclosed quote has merged lines.
                pass
        has_blanks = any(blank.encode() in block.text for blank in " \t" if blank != self.dialect.separator)
        if self._trims_cells and (has_blanks or not block.text.isascii()):
            arrays = [pc.utf8_trim_whitespace(array) for array in arrays]

        def locate_row(row_index: int) -> str:
            row = next(islice(self._split_rows(block), row_index, None), None)
            return block.locate_line(row.line_index if row else 0)

        return RowBatch(arrays, row_count, locate_row)

    def _split_block(self, block: files.LineBlock, groups: ColumnGroups) -> list[Any]:
        has_quotes = self.dialect.is_quoted and b'"' in block.text
        included = sorted({str(index) for group in groups for index in group})
        all_names = list(map(str, range(self.column_count)))
        try:
            table = csv.read_csv(
                pa.BufferReader(block.text or b"\n"),
                csv.ReadOptions(use_threads=False, block_size=len(block.text) + 2, column_names=all_names),
                csv.ParseOptions(delimiter=self.dialect.delimiter, quote_char='"' if has_quotes else False),
                csv.ConvertOptions(
                    check_utf8=False, include_columns=included, column_types=dict.fromkeys(included, pa.large_string())
                ),
            )
        except (pa.ArrowInvalid, OverflowError):
            self._raise_uneven_row(block)
        group_chunks = ([chunk for index in group for chunk in table[str(index)].chunks] for group in groups)
        return [
            chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks, pa.large_string()).combine_chunks()
            for chunks in group_chunks
        ]

    def _split_wide_block(self, block: files.LineBlock, groups: ColumnGroups) -> list[Any]:
        """Split all cells as one array, because Arrow's CSV reader allocates kilobytes for each column."""
        text, delimiter = block.text, self.dialect.delimiter
        if self.dialect.is_quoted and b'""' not in text:
            text = re.sub(rb'"([^"\n%s]*)"' % re.escape(delimiter.encode()), rb"\1", text)
        if self.dialect.is_quoted and b'"' in text:
            rows = pa.array([row.cells for row in self._split_rows(block)], pa.list_(pa.large_string()))
        else:
            lines = pa.array([line for line in text.splitlines() if line], pa.large_string())
            rows = pc.split_pattern(lines, delimiter)
        if (pc.list_value_length(rows).to_numpy() != self.column_count).any():
            self._raise_uneven_row(block)
        row_offsets = np.arange(len(rows)) * self.column_count
        return [rows.flatten().take(np.add.outer(np.asarray(group), row_offsets).ravel()) for group in groups]

    def _raise_uneven_row(self, block: files.LineBlock) -> NoReturn:
        for line_index, row in self._split_rows(block):
            if len(row) != self.column_count:
                location = block.locate_line(line_index)
                message = f"{location}: {len(row)} cell(s), where the other rows have {self.column_count}"
                if self.dialect.separator in " \t" and not self.has_header and adjacency.is_plausible(self.path):
                    advice = "if each line is an id and then its neighbours, use {}"
                    raise create_option_error(f"{message}; {advice}", format="adjacency")
                raise InputError(message)
        raise InputError(f"{block.locate_line(0)} or below: the text cannot be split into {self.column_count} columns")

    def _split_rows(self, block: files.LineBlock, strict: bool = False) -> Iterator[Row]:
        try:
            yield from self.dialect.split_rows(block.text, strict)
        except UnclosedQuoteError as error:
            raise InputError(f"{block.locate_line(error.line_index)}: {error}") from error

    def _parse_commented_header(self, comments: list[bytes]) -> list[str]:
        """Return the names in the last comment if they include both ids. SNAP and numpy.savetxt write them there."""
        line = self.dialect.normalise_text(b"".join(comments[-1:]).lstrip(b"#% \t") + b"\n")
        names = [cell.strip() for cell in line.decode().split(self.dialect.delimiter)]
        fits_table = len(names) == self.column_count <= MAX_SAMPLE_COLUMNS
        return names if fits_table and column_names.find_id_pair(names) else []

    def _remove_repeated_headers(self, text: bytes, first_line: int) -> bytes:
        """Blank the copies of the header that concatenating files leaves behind."""
        if not self._header_line or self._header_line not in text:
            return text
        lines = text.split(b"\n")
        is_header = [line.removeprefix(BOM_UTF8).rstrip(b"\r") == self._header_line for line in lines]
        self._repeated_header_counts[first_line] = sum(is_header)
        return b"\n".join(b"" if is_repeat else line for line, is_repeat in zip(lines, is_header, strict=True))

    def _blank_ignorable_lines(self, text: bytes) -> bytes:
        """Blank the comments, and the rows of empty cells that spreadsheets write."""
        delimiter = re.escape(self.dialect.delimiter.encode())
        pattern = rb'\n(?:[ \t]*(?:[#%%]|```)[^\n]*|(?:[ \t%s]|"")++\r?(?=\n))' % delimiter
        if not re.search(pattern, b"\n" + text):
            return text
        if self.dialect.is_quoted and b'"' in text:  # Quoted cells are matched only to skip the lines inside them.
            pattern += rb'|(?<=[\n%s])"[^"]*(?:""[^"]*)*"' % delimiter
        return re.sub(pattern, lambda match: b"\n" if self._is_ignorable(match[0]) else match[0], b"\n" + text)[1:]

    def _is_ignorable(self, line: bytes) -> bool:
        """A line that begins with # or % is a comment, unless it has the cells of a row of data."""
        if not line.lstrip().startswith((b"#", b"%", b"`")):
            return line.startswith(b"\n")
        is_plain_comment = _is_plain_comment(line)
        if (self._has_hashtag_ids and not is_plain_comment) or SPREADSHEET_ERROR.match(line):
            return False
        try:
            row = next(self.dialect.split_rows(line)).cells
        except UnclosedQuoteError:
            return True
        if len(row) != self.column_count or self.is_numeric[0]:
            return True
        values = list(compress(row, self.is_numeric))
        has_number = any(map(cells.is_number, values))
        has_only_values = all(
            cells.is_number(cell) or cells.is_uninformative(cell) or cell == self.missing_marker for cell in values
        )
        if is_plain_comment:
            return not (has_number and has_only_values)
        return not (has_number or (has_only_values and any(row[1:])) or not values)


def _is_plain_comment(line: bytes) -> bool:
    """Return whether a line has the form of a comment, such as "# text", and not that of an id, such as "#7"."""
    return bool(dialect.COMMENT.match(files.decode_utf8(line[:COMMENT_PREFIX_BYTES])))


def _find_numeric_columns(rows: list[list[str]], column_count: int) -> np.ndarray:
    """Return a mask of the columns in which most of the cells that are not missing are plain numbers."""
    all_cells = pa.array(chain(*rows), pa.string())

    def count_by_column(mask: Any) -> np.ndarray:
        return mask.to_numpy(zero_copy_only=False).reshape(len(rows), column_count).sum(0)

    number_counts = count_by_column(pc.match_substring_regex(all_cells, cells.PLAIN_NUMBER))
    if (2 * number_counts > len(rows)).all():  # A wide table of numbers needs no second pass over its sample.
        return np.ones(column_count, bool)
    missing_counts = count_by_column(pc.is_in(pc.ascii_lower(all_cells), pa.array(cells.MISSING_MARKERS)))
    return 2 * number_counts > len(rows) - missing_counts


def _create_konect_dialect(first_line: bytes, text: bytes) -> Dialect | None:
    """Return the dialect of a KONECT file, in which any line may omit its weight and its time."""
    graph_header = parse_graph_header(first_line)
    if graph_header is None or graph_header.weight_kind is None:
        return None
    cell_count = max([2 + graph_header.has_weights, *(len(line.split()) for line in text.splitlines())])
    return Dialect(" ", is_quoted=False, optional_cells=KONECT_DEFAULTS[: cell_count - 2])


def _read_first_lines(path: Path) -> list[bytes]:
    lines: list[bytes] = []
    data_line_count = 0
    with closing(files.read_blocks(path, SAMPLE_BYTES, quoted=True)) as blocks:
        for block in blocks:
            for line in block.text.split(b"\n")[:-1]:
                lines.append(line)
                data_line_count += bool(line.strip()) and not _is_plain_comment(line)
                if data_line_count == MAX_SAMPLE_ROWS:
                    return lines
            if data_line_count >= MIN_SAMPLE_ROWS:
                break
    return lines
