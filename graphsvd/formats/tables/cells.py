"""Parse numbers and dates as people write them in a table's cells, and escape text that resembles a formula."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsvd.errors import InputError
from graphsvd.formats.entries import Locator, check_finite, quote_excerpt
from graphsvd.storage import ids

MISSING_MARKERS = ("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a", "<na>", "\\n")  # MySQL writes \N.
UNINFORMATIVE_CELLS = {*MISSING_MARKERS, "inf", "-inf", "infinity"}  # These give no evidence of a column's type.
LETTER = re.compile("[A-Za-z]")
PLAIN_NUMBER = r"^[-+]?[0-9]+([.,][0-9]*)?([eE][-+]?[0-9]+)?$"
NUMBER_WITH_UNIT = re.compile(r"[$€£]\s?[-+]?\d[\d.,]*|[-+]?\d[\d.,]*\s?(?:[^\d\s]{0,8}|/\s?\d+)")
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.,])|\d\d?[- ]{MONTH}[- ]\d\d|{MONTH} \d\d?,? \d\d")
TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z")
# The Unix times of 1989 to 2049, in seconds, milliseconds, microseconds and nanoseconds.
UNIX_TIME_RANGES = [(6e8 * unit, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
TOTAL_TOLERANCE = 1e-3  # A total is the sum of rounded numbers, or is itself rounded.
BOOLEANS = {"true": 1.0, "false": 0.0}
FORMULA = r"^'*[=+\-@\t\r]"  # Leading apostrophes are matched too, which makes escaping reversible.
NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][-+]?\d+)?"
    )
    for mark, grouping in (".,", ",.")
}


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the number in a cell that uses `decimal_mark`, or None."""
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    if text in BOOLEANS:
        return BOOLEANS[text]
    if text.startswith("(") and text.endswith(")"):  # Accounting formats write -2 as (2) or as 2-.
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^-+\de{decimal_mark}]", "", text.replace("d", "e")).replace(",", "."))


def parse_any_number(cell: str, decimal_comma: bool = False) -> float | None:
    """Return the number in a cell with either decimal mark, or None. With `decimal_comma`, 1.234 is 1234."""
    if decimal_comma and "." in cell and (value := parse_number(cell, ",")) is not None:
        return value
    if LETTER.match(cell):
        return BOOLEANS.get(cell.lower())
    with suppress(ValueError):
        return float(cell) if math.isfinite(float(cell)) and "_" not in cell else None
    return value if (value := parse_number(cell, ".")) is not None else parse_number(cell, ",")


def is_number(cell: str) -> bool:
    return parse_any_number(cell) is not None


def is_uninformative(cell: str) -> bool:
    return cell.lower() in UNINFORMATIVE_CELLS


def is_total_label(cell: str) -> bool:
    return cell.casefold().rstrip(":s") in ("total", "sum", "grand total")


def find_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that is a number under only one of the two marks."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def parse_floats(column: Any, get_mark: Callable[[], str], locate: Locator, missing_marker: str = "") -> np.ndarray:
    """Convert an Arrow column to float64, with NaN for missing values. A float32 column keeps its type.

    `get_mark` returns the decimal mark. `missing_marker` is one more number or word that stands for a missing value.
    """
    marker_number = parse_any_number(missing_marker) if missing_marker else None
    if is_text(column):
        if missing_marker and marker_number is None:
            column = pc.if_else(pc.equal(column, missing_marker), None, column)
        values = _parse_float_strings(column, get_mark, locate)
    elif pa.types.is_temporal(column.type):
        raise InputError(f"{locate(0)}: the value is a time, not a number")
    else:
        values = np.array(column if column.type == pa.float32() else column.cast(pa.float64(), safe=False))
    if marker_number is not None:
        values[values == marker_number] = np.nan
    return values


def _parse_float_strings(column: Any, get_mark: Callable[[], str], locate: Locator) -> np.ndarray:
    """Try Arrow's cast, then the cast without missing values, and lastly Python on each distinct cell."""
    content = get_text_bytes(column).tobytes()
    mark = get_mark() if b"." in content or b"," in content else "."
    # With a decimal comma, a point groups thousands. It is replaced by invalid text, so that the cast fails.
    castable = column if mark == "." else pc.replace_substring(pc.replace_substring(column, ".", "?!"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.array(castable.cast(pa.float64()))
    is_missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING_MARKERS))
    with suppress(pa.ArrowInvalid):
        return np.array(pc.if_else(is_missing, None, castable).cast(pa.float64()))
    encoded = column.fill_null("").dictionary_encode()
    codes, values = encoded.indices.to_numpy(), []
    for code, cell in enumerate(encoded.dictionary.to_pylist()):  # The dictionary is in order of first appearance.
        value = math.nan if cell.strip().lower() in MISSING_MARKERS else parse_number(cell, mark)
        if value is None:
            detail = f" with the decimal mark {mark!r}, which other cells have" if is_number(cell) else ""
            location = locate(int((codes == code).argmax()))
            raise InputError(f"{location}: the value {quote_excerpt(cell)} is not a number{detail}")
        values.append(value)
    return np.array(values, float)[codes]


def parse_numbers(column: Any, get_mark: Callable[[], str], locate: Locator) -> np.ndarray:
    """Convert an Arrow column to float64, and reject missing and infinite values."""
    values = parse_floats(column, get_mark, locate).astype(float, copy=False)
    if (is_missing := np.isnan(values)).any():
        raise InputError(f"{locate(int(is_missing.argmax()))}: the value is missing")
    return check_finite(values, locate)


def parse_times(column: Any, get_mark: Callable[[], str], get_order: Callable[[], str], locate: Locator) -> np.ndarray:
    """Convert an Arrow column of dates to seconds since 1970, in UTC unless they have a zone. Numbers are unchanged.

    `get_order` returns "dmy" or "mdy". It is called only if a date needs it.
    """
    if not (pa.types.is_temporal(column.type) or (is_text(column) and DATE.match(column[0].as_py() or ""))):
        return parse_numbers(column, get_mark, locate)
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            microseconds = column.cast(pa.timestamp("us", zone), safe=is_text(column)).cast(pa.int64())
            return parse_numbers(microseconds, get_mark, locate) / 1e6
    texts = pc.replace_substring_regex(
        ids.to_arrow_strings(column), r"^(\w+)[-/. ](\w+)(?:[-/. ]|, )(\d+)(?:T|,? |$)", r"\1 \2 \3 "
    )
    texts = pc.utf8_rtrim_whitespace(pc.replace_substring_regex(texts, r"(:\d\d)(?:\.\d+)?(?: UTC)?", r"\1"))
    day_formats = ["%d %b", "%b %d"]
    if pc.any(pc.match_substring_regex(texts, r"^\d\d? \d")).as_py():
        day_formats.insert(0, "%d %m" if get_order() == "dmy" else "%m %d")
    date_formats = [*(f"{day} {year}" for day in day_formats for year in ("%y", "%Y")), "%Y %m %d"]
    seconds = pa.nulls(len(texts), pa.int64())
    for date_format, time_format in product(date_formats, TIME_FORMATS):
        parsed = pc.strptime(texts, date_format + time_format, "s", error_is_null=True)
        seconds = pc.coalesce(seconds, parsed.cast(pa.int64()))
        if not seconds.null_count:
            return np.array(seconds, float)
    index = pc.index(seconds.is_null(), True).as_py()
    excerpt = quote_excerpt(str(column[index]))
    raise InputError(f"{locate(index)}: the time {excerpt} is not a date such as 2024-01-31 12:00:00")


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def get_text_bytes(column: Any) -> np.ndarray:
    """Return the bytes of an Arrow string array without copying. A slice gives only its own bytes."""
    offsets = _get_offsets(column)
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def has_empty_strings(column: Any) -> bool:
    """Return whether an Arrow string array has a null or "". Comparing offsets is faster than Arrow's kernels."""
    offsets = _get_offsets(column)
    return bool(column.null_count or (offsets[1:] == offsets[:-1]).any())


def _get_offsets(column: Any) -> np.ndarray:
    if not len(column):
        return np.zeros(1, np.int64)
    offsets = np.frombuffer(column.buffers()[1], np.int32 if pa.types.is_string(column.type) else np.int64)
    return offsets[column.offset : column.offset + len(column) + 1]


def escape_formulas(texts: Any) -> Any:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    return pc.if_else(_is_formula(texts), pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def unescape_formulas(texts: Any) -> Any:
    """Reverse `escape_formulas`."""
    has_apostrophe = pc.starts_with(texts, "'")
    if not pc.any(has_apostrophe).as_py():
        return texts
    unescaped = pc.utf8_slice_codeunits(texts, 1)
    return pc.if_else(pc.and_(has_apostrophe, _is_formula(unescaped)), unescaped, texts)


def _is_formula(texts: Any) -> Any:
    return pc.and_not(pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, ids.NUMBER_PATTERN))
