"""Infer the separator and the quoting of delimited text, and split the text into rows."""

import csv
import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphsvd.formats import files
from graphsvd.formats.tables import cells

# The separators in order of preference, with their names for the description.
SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "blanks"}
UNIT_SEPARATOR = "\x1f"  # This control character stands in for "::", and for the separator of a single column.
COMMENT = re.compile(r"\s*(?:[#%]+ |[#%]+\s*$|##|%%|```|sep=.\s*$)")
# A separator that splits a smaller fraction of the lines evenly may be only a character in some ids.
MIN_AGREEMENT = 0.6
QUOTED_CELL = rb'"[^"\n]*(?:""[^"\n]*)*"'
# The header of the entry lists that graphsvd writes. It determines the dialect, whatever characters the ids contain.
WRITTEN_HEADER = re.compile(rb'"row"([,\t])"column"\1"value"\r?\n')


def _load_csv_parser() -> Any:
    """Load a private instance of Python's CSV parser, so that lifting its limit on a cell affects no other code."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


_CSV_PARSER = _load_csv_parser()


class UnclosedQuoteError(Exception):
    def __init__(self, line_index: int) -> None:
        super().__init__("a quote is not closed: a cell that begins with a quotation mark must end with one")
        self.line_index = line_index


class Row(NamedTuple):
    line_index: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """How a table's lines are split into cells.

    Attributes:
        is_quoted: whether double quotes enclose cells, or are ordinary characters.
        is_padded: whether spaces stand between a separator and an opening quote.
        optional_cells: the defaults of the cells after the first two, where a blank-separated line may omit them.
    """

    separator: str
    is_quoted: bool
    is_padded: bool = False
    optional_cells: tuple[bytes, ...] = ()

    @property
    def delimiter(self) -> str:
        """The single character that separates the cells of normalised text."""
        return UNIT_SEPARATOR if self.separator == "::" else self.separator

    def normalise_text(self, text: bytes) -> bytes:
        """Rewrite lines so that a CSV parser can split them. The number of lines does not change."""
        if not text.isascii():
            text = files.decode_utf8(text).encode()
        if self.separator == "::":
            return text.replace(b"::", self.delimiter.encode())
        if self.separator == " ":
            return self._fill_optional_cells(self._collapse_blanks(text))
        if self.is_padded:
            return re.sub(b"(?:(?<! ) ++)?(" + QUOTED_CELL + b") *", rb"\1", text)
        return text

    def split_rows(self, text: bytes, strict: bool = False) -> Iterator[Row]:
        """Yield the non-empty rows of normalised text. With `strict`, an unclosed quote is an error."""
        line_index = newline_count = 0

        def iterate_lines() -> Iterator[str]:
            nonlocal newline_count
            for line in io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""):
                newline_count += line.endswith("\n")  # A lone CR ends a row, but blocks do not count it as a line.
                yield line

        quoting = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
        try:
            for raw_cells in _CSV_PARSER.reader(
                iterate_lines(), delimiter=self.delimiter, quoting=quoting, strict=strict
            ):
                row = [cell.strip() for cell in raw_cells]
                if any(row) or (self.separator == UNIT_SEPARATOR and raw_cells == [""]):  # "" is an empty document.
                    yield Row(line_index, row)
                line_index = newline_count
        except _CSV_PARSER.Error as error:
            raise UnclosedQuoteError(line_index) from error

    def _collapse_blanks(self, text: bytes) -> bytes:
        """Leave one space between cells, and none at either end of a line."""
        if self.is_quoted and b'"' in text:
            token = re.compile(QUOTED_CELL + rb"|\S+")
            return b"\n".join(b" ".join(token.findall(line)) for line in text.split(b"\n"))
        characters = np.frombuffer(text.replace(b"\t", b" ").replace(b"\r", b" "), np.uint8)
        is_redundant = characters == ord(" ")
        is_redundant[:-1] &= is_redundant[1:] | (characters[1:] == ord("\n"))
        characters = characters[~is_redundant] if is_redundant.any() else characters
        is_leading = characters == ord(" ")
        is_leading[1:] &= characters[:-1] == ord("\n")
        return (characters[~is_leading] if is_leading.any() else characters).tobytes()

    def _fill_optional_cells(self, text: bytes) -> bytes:
        if not self.optional_cells or text.count(b" ") == text.count(b"\n") * (1 + len(self.optional_cells)):
            return text
        for cell_count, default in enumerate(self.optional_cells, 2):
            text = re.sub(rb"(?m)^\S+(?: \S+){%d}$" % (cell_count - 1), rb"\g<0> " + default, text)
        return text


def infer_dialect(text: bytes) -> Dialect:
    """Return the dialect under which the most lines have the same number of cells. `text` has no comments."""
    if header := WRITTEN_HEADER.match(text):
        return Dialect(header[1].decode(), is_quoted=True)
    dialects = {separator: infer_quoting(separator, text) for separator in SEPARATORS}
    tables = {separator: _split_even_rows(dialect, text) for separator, dialect in dialects.items()}
    # Lines are counted instead of rows, because a wrong separator splits a multi-line cell into several rows.
    line_counts = {
        separator: sum(1 + len(re.findall("\r\n?|\n", "".join(row))) for row in table)
        for separator, table in tables.items()
    }
    blank_table = tables[" "]
    best = max((separator for separator in SEPARATORS if separator != " "), key=line_counts.__getitem__)
    last_row = tables[best][-1] if tables[best] else []
    if not blank_table or (len(last_row) > 2 and not last_row[-1]):
        return dialects[best if last_row else ","]
    if line_counts[best] < MIN_AGREEMENT * len(blank_table):
        return dialects[" "]
    if best in "\t," and len(blank_table) >= line_counts[best] and len(blank_table[-1]) > len(last_row):
        # The text may mix tabs with spaces, as in "1 2\t3.5", or have decimal commas, as in "a b 3,5".
        lower_half = blank_table[len(blank_table) // 2 :]
        disputed_cells = [cell for row in lower_half for cell in row if best == "\t" or "," in cell]
        if all(cells.is_number(cell) and not cell.endswith(",") for cell in disputed_cells):
            return dialects[" "]
    return dialects[best]


def infer_quoting(separator: str, text: bytes) -> Dialect:
    """CSV is always quoted. Other text is quoted only if a whole cell is, since a quote may be a word."""
    if b'"' not in text:
        return Dialect(separator, is_quoted=separator in ",;")
    boundary = rb"[ \t]" if separator == " " else re.escape(separator.encode())
    # A cell that spans lines counts only if it has no separator, or two stray quotes would resemble one.
    any_cell = rb'(?:%s|"(?:(?!%s)[^"]|"")++")' % (QUOTED_CELL, boundary)
    cell = rb'"(?:[^"\n \t]|"")+"' if separator == " " else any_cell
    whole_cell = rb'(?m)(?:^|%s)(?!"%s)%s(?:%s|\r?$)' % (boundary, boundary, cell, boundary)
    is_quoted = separator in ",;" or bool(re.search(whole_cell, text))
    skeleton = re.sub(QUOTED_CELL, b'"', text) if is_quoted else b""
    return Dialect(separator, is_quoted, is_padded=separator != " " and bool(re.search(boundary + rb' +"', skeleton)))


def find_column_count(rows: list[Row]) -> int:
    """Return the most frequent number of cells in a row. It is 1 only if no row has more."""
    frequencies = Counter(len(row.cells) for row in rows)
    return max(frequencies, key=lambda count: (count > 1, frequencies[count], count), default=0)


def _split_even_rows(dialect: Dialect, text: bytes) -> list[list[str]]:
    """Return the rows that have the most frequent number of cells, if that number exceeds 1."""
    if dialect.separator != " " and dialect.separator.encode() not in text:
        return []
    try:
        rows = list(dialect.split_rows(dialect.normalise_text(text)))
    except UnclosedQuoteError:
        return []
    column_count = find_column_count(rows)
    return [row.cells for row in rows if len(row.cells) == column_count > 1]
