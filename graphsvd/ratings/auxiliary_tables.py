"""Select the columns of the small tables that accompany ratings: pairs to predict, item titles, and lists of ids."""

from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.tables import TextColumns, column_names, read_columns
from graphsvd.ratings.lookup import UNKNOWN_INDEX, IdLookup
from graphsvd.storage.atomic import PathLike

# These are the normalised headers of the row-number column that pandas and R add to the tables that they save.
ROW_NUMBER_HEADERS = ("", "unnamed0")
COLUMN_ROLES = {"user": "row", "item": "column"}


def read_pairs(path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Return users and items, from the columns with such names, or else from the first two."""
    header, columns = _read_two_columns(path, "a user and an item")
    user_index, item_index = column_names.find_id_pair(header or []) or (0, 1)
    for role, column in ("user", columns[user_index]), ("item", columns[item_index]):
        if (is_blank := column == "").any():
            raise InputError(f"{path}: pair {is_blank.argmax() + 1:,} has no {role}")
    return columns[user_index], columns[item_index]


def read_titles(path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Return items and their titles, from the columns with such names, or else from the first two."""
    header, columns = _read_two_columns(path, "an item and its title")
    names = [column_names.normalise_name(name) for name in header or []]
    suffixes = "title", "name", "description"
    title_indices = [index for suffix in suffixes for index, name in enumerate(names) if name.endswith(suffix)]
    item_index = column_names.find_role("column", header or [], title_indices)
    if item_index is None:
        item_index = names.index("id") if "id" in names else int(title_indices[:1] == [0])
    title_index = next((index for index in title_indices if index != item_index), int(item_index == 0))
    return columns[item_index], columns[title_index]


def match_titles(item_ids: np.ndarray, titled_ids: np.ndarray, titles: np.ndarray) -> dict[Any, str]:
    """Return the title of each of `item_ids` that is among `titled_ids`."""
    indices = IdLookup(titled_ids).find_indices(item_ids)
    has_title = indices != UNKNOWN_INDEX
    return dict(zip(item_ids[has_title].tolist(), titles[indices[has_title]].tolist(), strict=True))


def read_ids(path: PathLike, role: str) -> np.ndarray:
    """Return the ids in the column that is named for `role`, which is "user" or "item", or else in the first column."""
    return _select_ids(_drop_row_numbers(read_columns(path), 1), role)


def read_exclusions(path: PathLike) -> np.ndarray | dict[str, list[str]]:
    """Return the items in the table, grouped by user if it has named columns of users and items."""
    table = _drop_row_numbers(read_columns(path), 1)
    if not (pair := column_names.find_id_pair(table.header or [])):
        return _select_ids(table, "item")
    items_by_user: dict[str, list[str]] = {}
    for user, item in zip(*(table.columns[index].tolist() for index in pair), strict=True):
        items_by_user.setdefault(user, []).append(item)
    return items_by_user


def _select_ids(table: TextColumns, role: str) -> np.ndarray:
    return table.columns[column_names.find_role(COLUMN_ROLES[role], table.header or [], []) or 0]


def _read_two_columns(path: PathLike, expected_content: str) -> TextColumns:
    table = _drop_row_numbers(read_columns(path), 2)
    if len(table.columns) < 2:
        raise InputError(f"{path} has one column, and each row needs {expected_content}")
    return table


def _drop_row_numbers(table: TextColumns, required_column_count: int) -> TextColumns:
    header, columns = table
    if header and len(columns) > required_column_count and column_names.normalise_name(header[0]) in ROW_NUMBER_HEADERS:
        return TextColumns(header[1:], columns[1:])
    return table
