"""Missing ids, missing values, and markers that stand for them."""

import io

import numpy as np
import pandas as pd
import pytest

from graphsvd.errors import InputError
from graphsvd.formats.reading import read
from tests.formats.support import get_entries, get_offered_options

PURCHASES = "CustomerID,StockCode,Quantity\n" + "506.0,1A,4\n{missing},6A,7\n505.0,6A,1\n505.0,,2\n506.0,6A,\n" * 40
GRID = np.array([[99, -4.5, 0, 7], [3, 99, 99, -9], [99, 8, -6, 99], [-7, 99, 9.5, 2]])


@pytest.mark.parametrize("missing", ["", "NA", "NULL", "nan", "\\N"])
def test_entries_without_an_id_or_a_value_are_dropped_and_counted(saved, small_blocks, missing):
    text = PURCHASES.format(missing=missing)
    for source in saved(text), pd.read_csv(io.StringIO(text), na_values=["\\N"]):
        assert get_offered_options(source) == [{"missing": "drop"}]
        data = read(source, missing="drop")
        assert (get_entries(data), data.dropped_count) == ({("506", "1A"): 160, ("505", "6A"): 40}, 80)
        assert "80 row(s) without an id dropped, 40 row(s) without a value dropped" in data.description


def test_an_error_after_a_dropped_row_names_its_own_line(saved):
    with pytest.raises(InputError, match="line 5, 'rating'"):
        read(saved("user,item,rating\n,a,1\nu,a,1\nu,b,1\nv,b,good\n"), missing="drop")
    with pytest.raises(InputError, match="no entries"):
        read(saved("user,item,rating\n,a,1\n,b,1\n"), missing="drop", format="entries")


def test_an_empty_column_suggests_excluding_it(saved):
    assert get_offered_options(saved("x,note,y\n1.5,,2\n3,,4\n")) == [{"exclude": "note"}]


def test_guests_are_dropped_from_interactions(saved):
    path = saved("user,item\nu,a\n,a\nv,b\n")
    assert read(path, need="interactions").dropped_count == 1
    assert get_offered_options(path, need="ratings") == [{"missing": "drop"}]


@pytest.mark.parametrize("marker", [99, -999, 9999])
def test_a_grid_with_a_marker_is_ambiguous_until_it_is_named(tmp_path, marker):
    grid = np.where(GRID == 99, marker, GRID)
    np.savetxt(tmp_path / "grid.csv", grid, "%g", ",")
    expected_offers = [{"missing_value": marker}, {"missing_value": ""}]
    assert get_offered_options(tmp_path / "grid.csv") == expected_offers
    for source in tmp_path / "grid.csv", pd.DataFrame(grid):
        assert get_offered_options(source, need="ratings", format="dense") == expected_offers
        assert read(source, need="ratings", missing_value=marker).matrix.data.tolist() == GRID[GRID != 99].tolist()
        assert (read(source, missing_value="").stored == grid).all()
        means = read(source, missing_value=str(marker), missing="mean").stored.mean(0)
        np.testing.assert_allclose(means, np.mean(GRID, 0, where=GRID != 99))


def test_minus_one_is_a_marker_only_among_non_negative_ratings(saved):
    stars = saved("-1,4,5,1,2\n3,-1,1,5,4\n5,2,-1,-1,1\n")
    assert get_offered_options(stars, need="ratings", format="dense")[0] == {"missing_value": -1}
    assert read(stars).stored.min() == -1
    likes = saved("-1,1,0,1,0\n1,-1,1,0,1\n0,1,-1,-1,1\n")
    assert read(likes, need="ratings", format="dense").matrix.nnz == 11


def test_a_frequent_99_among_percentages_is_a_value(tmp_path):
    values = np.random.default_rng(0).integers(85, 100, (40, 6))
    np.savetxt(tmp_path / "a.csv", values, "%d", ",")
    assert (read(tmp_path / "a.csv").stored == values).all()


def test_a_marker_may_be_text_and_applies_to_the_values_of_a_list(saved):
    table = saved("name,x,y\na,.,2.5\nb,.,1\nc,3,4\n")
    assert read(table, missing_value=".", missing="mean").stored.tolist() == [[3, 2.5], [3, 1], [3, 4]]
    data = read(saved("user,item,rating\n99,a,4\n7,a,99\n7,b,0\n"), missing_value=99)
    assert get_entries(data) == {("99", "a"): 4, ("7", "b"): 0}


@pytest.mark.parametrize("row", ["#7,NA,5,6", "#7,,5,6", "#7,NA,NA,6", "#7,NA,NA,NA", "% change,NA,5,6", "# 7,1,5,6"])
@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_row_whose_label_resembles_a_comment_is_kept(saved, row, position):
    rows = ["x,1.5,2,3", "y,4,2,9", "z,1,1,3"]
    rows.insert(position, row)
    data = read(saved("name,a,b,c\n# a comment\n#another, with, four, cells\n" + "\n".join(rows)), missing="mean")
    assert data.row_ids.tolist() == [row.split(",")[0] for row in rows]


@pytest.mark.parametrize("label", ["#7", "w"])
def test_a_first_row_with_missing_values_is_not_a_header(saved, label):
    data = read(saved(f"{label},NA,NA,6\nx,1.5,2,3\ny,4,2,9\nz,1,1,3\n"), missing="mean")
    assert data.row_ids.tolist() == [label, "x", "y", "z"]
