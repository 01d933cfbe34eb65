"""Helpers for the tests of reading."""

import ast
import re

import pytest

from graphsvd.errors import InputError
from graphsvd.formats.reading import read


def get_entries(data):
    """Return the stored entries as a dict from (row id, column id) to value."""
    coo = data.matrix.tocoo()
    return dict(zip(zip(data.row_ids[coo.row], data.column_ids[coo.col], strict=True), coo.data, strict=True))


def get_offered_options(source, **options):
    """Assert that reading raises, and return each option that the error suggests as keywords for `read`."""
    with pytest.raises(InputError) as error:
        read(source, **options)
    matches = re.findall(r"use (\w+)=('[^']*'|True|False|-?\d+)", str(error.value))
    return [{name: ast.literal_eval(value)} for name, value in matches]
