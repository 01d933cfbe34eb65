"""Infer a column's role from its name."""

import math
import re
import unicodedata
from collections.abc import Container, Sequence
from numbers import Integral
from typing import Any

from graphsvd.formats.options import Column

# The normalised names of each role, in order of preference. A name may have a suffix such as "id", as in userId.
ROLE_NAMES = {
    "row": "row user customer reviewer visitor member client u document doc source src from fromnode srcn cell "
    "barcode i",
    "column": "col column item movie product article book isbn asin song track artist business anime game sku "
    "stockcode productcode itemcode itemno productno term word context target dst to tonode dstn destination gene "
    "feature j i",
    "value": "rating value val count stars plays playcount quantity qty units frequency freq score weight overall "
    "amount x v",
    "time": "timestamp time datetime date ts createdat ratedat unixreviewtime eventtime invoicedate orderdate",
    "label": "id index idx name label sample key subject patient country no",
}
NAME_RANKS = {role: {name: rank for rank, name in enumerate(names.split())} for role, names in ROLE_NAMES.items()}
TEXT_NAMES = ("body", "content", "contents", "abstract", "review", "message", "sentence", "description", "text")
# These are written above a column of row labels by pandas, R, readr, polars and spreadsheets.
PLACEHOLDER_NAME = re.compile(r"(?i)#?|unnamed: 0.*|\.\.\.1|row[._ ]?(names?|nr|num|number)|__index_level_\d+__")
# A list of entries has a row, a column, a value and a time. In a wider table, i, j and x are ordinary features.
MAX_ENTRY_COLUMNS = 4


def parse_column_list(columns: str | Sequence[Column | None] | None) -> list[Column | None]:
    """Parse an option that lists columns into names and numbers. An empty item becomes None."""
    if columns is None:
        return []
    items: Any = columns.split(",") if isinstance(columns, str) else columns
    texts = ["" if item is None else str(item).strip() for item in ([items] if isinstance(items, Integral) else items)]
    return [int(text) if text.isdecimal() else text or None for text in texts]


def normalise_name(name: str) -> str:
    """Remove a name's letter case, punctuation, bracketed unit and RecBole type."""
    return re.sub(r"[(\[].*|:(token|float)(_seq)?$|[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def find_role(role: str, names: Sequence[str], taken: Container[int | None] = ()) -> int | None:
    """Return the index of the name that best matches `role`, ignoring the indices in `taken`."""
    matches = []
    for index, name in enumerate(map(normalise_name, names)):
        stem = re.sub(r"(?<=.)(id|idx|index|name)$", "", name)
        if role == "value" and name.endswith("rating"):
            stem = "rating"
        is_eligible = index not in taken and (len(name) > 1 or len(names) <= MAX_ENTRY_COLUMNS)
        if stem in NAME_RANKS[role] and is_eligible:
            matches.append((NAME_RANKS[role][stem], not name.endswith("id"), index))
    return min(matches)[-1] if matches else None


def find_id_pair(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the row id and the column id, if the names identify both."""
    row = find_role("row", names)
    column = find_role("column", names, [row])
    if row is not None and column is not None:
        return row, column
    endpoints = [
        re.fullmatch(r"(word|node|id|vertex|user|item|gene|protein|person)(?:id)?[12ab]", normalise_name(name))
        for name in names[:3]
    ]
    first, second, third = [*endpoints, None, None, None][:3]
    return (0, 1) if first and second and first[1] == second[1] and not third else None


def is_header(names: Sequence[str]) -> bool:
    """Return whether a row of text is recognisable as a header from its names alone."""
    has_title = len(names) > 1 and normalise_name(names[1]) in ("title", "name", "label", "description")
    has_key = len(names[0]) > 1 and (is_id(names[0]) or find_role("column", names[:1]) is not None)
    return find_id_pair(names) is not None or (has_key and (has_title or len(names) == 1))


def is_placeholder(name: str) -> bool:
    """Return whether a name is one that a program writes above a column of row labels."""
    return bool(PLACEHOLDER_NAME.fullmatch(name))


def is_row_counter(name: str) -> bool:
    """Return whether a name is a placeholder, or one that pandas' `reset_index` gives to the row numbers."""
    return name in ("index", "level_0") or (bool(name) and is_placeholder(name))


def is_key(name: str) -> bool:
    """Return whether a name can only denote ids, as "id", "sample_id" and "Geneid" do, but not "acid"."""
    stem = normalise_name(name).removesuffix("id")
    is_known = stem != normalise_name(name) and len(stem) > 2 and any(stem in ranks for ranks in NAME_RANKS.values())
    return is_known or is_row_counter(name) or bool(re.search(r"(^|[\W_])(?i:id)(:token)?$|[a-z]I[dD]$", name))


def is_id(name: str) -> bool:
    """Return whether a name indicates that a first column labels the rows."""
    normalised = normalise_name(name)
    is_known = normalised in NAME_RANKS["label"] or (len(normalised) > 1 and find_role("row", [name]) is not None)
    return is_known or is_placeholder(name) or is_key(name)


def is_value(name: str) -> bool:
    """Return whether a name denotes the values of a list. "weight" does not, since it is as likely a feature."""
    normalised, ranks = normalise_name(name), NAME_RANKS["value"]
    return normalised.endswith("rating") or ranks.get(normalised, math.inf) < ranks["score"]


def is_price(name: str) -> bool:
    return bool(re.search("price|revenue|cost", normalise_name(name)))


def is_event_type(name: str) -> bool:
    return bool(re.fullmatch("(event|action|behaviou?r|interaction)(type|name)?|type", normalise_name(name)))


def is_text_name(name: str) -> bool:
    """Return whether a name denotes a column of documents, as "Body" and "review_text" do."""
    return normalise_name(name) in TEXT_NAMES or bool(re.fullmatch(r"\w+[ _.]text", name.strip(), re.IGNORECASE))
