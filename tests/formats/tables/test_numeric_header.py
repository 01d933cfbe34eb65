"""A header of numbers is recognised or raises an ambiguity error, and a row of data is not mistaken for one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.formats.reading import read
from tests.formats.support import get_entries, get_offered_options

VALUES = np.random.default_rng(0).normal(5, 2, (12, 5)).round(3)


def format_table(header, label_count, values=VALUES):
    rows = ([*[f"s{index}"] * label_count, *map(str, row)] for index, row in enumerate(values))
    return "\n".join([header, *map(",".join, rows)]).lstrip()


@pytest.mark.parametrize(
    ("header", "label_count"),
    [
        ("Country Name,Country Code,2016,2017,2018,2019,2020", 2),
        ("Source,World Bank,,,,,\nLand,Code,2016,2017,2018,2019,2020", 2),
        ("Place,,Before,,After,,\nLand,Code,2016,2017,2018,2019,2020", 2),
        ("Land,2020,2015,2010,2000,1990", 1),
        ("Land,2016,2017,2018,2019,Total", 1),
        ("2016,2017,2018,2019,2020", 0),
        ("sample,batch,400,450.5,500,550,600", 2),
    ],
)
def test_years_and_named_labels_identify_a_header(saved, header, label_count):
    data = read(saved(format_table(header, label_count)))
    assert (data.stored == VALUES).all()
    assert data.column_ids.tolist() == header.split(",")[-5:]


@pytest.mark.parametrize("header", ["1,2,3,4,5", "0,0.1,1,10,100", "400.5,402.75,405,407.25,409.5", "60,30,15,5,0"])
@pytest.mark.parametrize("label_count", [0, 1, 2])
def test_months_doses_and_wavelengths_are_ambiguous(saved, header, label_count):
    path = saved(format_table(",".join([*["Ort", "Art"][:label_count], header]), label_count))
    assert get_offered_options(path) == [{"header": True}, {"header": False}]
    assert (read(path, header=True).stored == VALUES).all()


@settings(max_examples=25)
@given(st.integers(0, 99), st.sampled_from([5, 8, 30]), st.booleans())
def test_random_rows_are_data_even_if_every_row_is_sorted(saved, seed, column_count, is_sorted):
    values = np.random.default_rng(seed).random((30, column_count)).round(4)
    values = values.cumsum(axis=1) if is_sorted else values
    assert (read(saved(format_table("", 1, values))).stored == values).all()


def test_a_row_of_units_below_years_is_skipped(saved):
    assert (read(saved(format_table("Land,2016,2017,2018,2019,2020\n,%,%,%,%,%", 1))).stored == VALUES).all()


def test_values_that_are_years_are_data(saved):
    assert read(saved("name,born,wed,died\nal,1900,1930,1960\nbo,1911,1935,1990\n")).stored.shape == (2, 3)
    assert read(saved("al,1900,1960\nbo,1911,1990\ncy,1905,1950\n"), format="dense").stored.shape == (3, 2)


def test_ids_that_resemble_years_are_data(saved):
    assert get_entries(read(saved("2016 2017\n1 2\n1 3\n"))) == {("2016", "2017"): 1, ("1", "2"): 1, ("1", "3"): 1}
