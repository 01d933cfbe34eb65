"""Excel and OpenDocument workbooks, which python-calamine parses. A worksheet is read like any other table."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from graphsvd.errors import require_extra
from graphsvd.formats import containers, files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.extracted_table import ExtractedTable
from graphsvd.formats.options import ReadSettings

# A zip file's member has its name at byte 30 of its header. An .xls file is an OLE compound file.
SIGNATURE = re.compile(
    rb"(?=PK\x03\x04).*?PK\x03\x04.{26}(?:\[Content_Types\]\.xml|_rels/|xl/|mimetype)"
    rb"|\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    re.DOTALL,
)
MAX_EXACT_INTEGER = 2**53


def matches_head(head: files.FileHead) -> bool:
    return bool(SIGNATURE.match(head.start))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    return extract_worksheet(path, options.key).scan_table(options.replace(key=None), emit)


def extract_worksheet(path: Path, key: str | None) -> ExtractedTable:
    """Extract the worksheet named `key`, or else the only worksheet that has data."""
    with require_extra("excel"):
        import python_calamine

    with containers.translate_read_errors(path, "a workbook"), files.open_input(path) as stream:
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        names = workbook.sheet_names
        if key is None and len(names) > 1:
            names = [name for name in names if workbook.get_sheet_by_name(name, load_merged_cells=False).height]
        name = containers.select_key(path, "worksheet with data", names, key)
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    table = ExtractedTable(f"{path}, worksheet {name!r}", f"workbook, worksheet {name!r}")
    _write_csv(worksheet, table.path)
    return table


def _write_csv(worksheet: Any, path: Path) -> None:
    """Write the used range of `worksheet`, so that line numbers are row numbers."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        if worksheet.start:
            stream.write("\n" * worksheet.start[0])
            rows = worksheet.to_python()  # A cell with an error, such as #DIV/0!, is empty.
            csv.writer(stream, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)


def _format_cell(cell: Any) -> Any:
    """Workbooks store every number as a double, but the id 7 must not become "7.0"."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) <= MAX_EXACT_INTEGER else cell
