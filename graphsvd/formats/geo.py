"""Tables of NCBI's Gene Expression Omnibus (GEO): series matrices and SOFT files. Probes are the rows.

Metadata lines begin with `!`, `^` or `#`. A table lies between the lines `!…_table_begin` and `!…_table_end`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from graphsvd.errors import InputError
from graphsvd.formats import containers, files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.extracted_table import ExtractedTable
from graphsvd.formats.options import ReadSettings

SIGNATURE = re.compile(
    rb'\s*"?(?:!(?:series|sample|dataset)_\w+|\^(?:database|dataset|series|sample|platform) *=)', re.I
)
# A line that begins or ends a table, or that names the entity to which the next table belongs.
MARKER = re.compile(rb'^"?(?:!\w+_table_(?P<boundary>begin|end)\b|\^\w+ *= *(?P<accession>[\w.-]+))', re.I | re.M)
SAMPLE_ACCESSION = re.compile(r"GSM\d+")


class _LineRange(NamedTuple):
    """The 1-based line numbers [start, end) of a table."""

    start: int
    end: int


def matches_head(head: files.FileHead) -> bool:
    return bool(SIGNATURE.match(head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    line_ranges = dict(_locate_tables(path))
    name = containers.select_key(path, "GEO table", line_ranges, options.key)
    table = ExtractedTable(str(path), "GEO table, with probes as rows")
    column_names = _extract_lines(path, line_ranges[name], table.path)
    # Beside its samples, a data set has annotations of the probes, and some of those are numbers.
    annotations = [column for column in column_names[1:] if not SAMPLE_ACCESSION.fullmatch(column)]
    if options.exclude is None and 0 < len(annotations) < len(column_names) - 1:
        options = options.replace(exclude=[column for column in annotations if column != options.labels] or None)
    options = options.replace(format="dense", header=True, labels=options.labels or 1, key=None)
    return table.scan_table(options, emit)


def _locate_tables(path: Path) -> Iterator[tuple[str, _LineRange]]:
    """Yield each table's name, which is the accession of its entity or else its number, and its lines."""
    accession, start, table_count = None, None, 0
    for block in files.read_blocks(path):
        for marker in MARKER.finditer(block.text):
            line_number = block.first_line + block.text.count(b"\n", 0, marker.start())
            if marker["accession"]:
                accession = marker["accession"].decode()
            elif marker["boundary"].lower() == b"begin":
                start = line_number + 1
            elif start is not None:
                table_count += 1
                yield accession or str(table_count), _LineRange(start, line_number)
                accession, start = None, None
    if start is not None:
        raise InputError(f"{path} is truncated: the table that begins on line {start} has no `_table_end` line")


def _extract_lines(path: Path, line_range: _LineRange, destination: Path) -> list[str]:
    """Copy the lines of `line_range`, with empty lines in place of the earlier ones. Return the column names."""
    header_line = b""
    with destination.open("wb") as stream:
        stream.write(b"\n" * (line_range.start - 1))
        for block in files.read_blocks(path):
            if block.first_line >= line_range.end:
                break
            start, end = (max(0, line_number - block.first_line) for line_number in line_range)
            lines = block.text.split(b"\n")[:-1][start:end]
            header_line = header_line or b"".join(lines[:1])
            stream.writelines(line + b"\n" for line in lines)
    return [name.strip().strip('"') for name in files.decode_utf8(header_line).strip().split("\t")]
