"""Inference of a table's layout: either one interpretation, or an ambiguity error."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.errors import InputError
from graphsvd.formats.reading import read
from tests.formats.support import get_entries, get_offered_options

RNG = np.random.default_rng(0)
SURVEY = RNG.integers(1, 6, (200, 3))
LAYOUT_CASES = {  # Each value holds the read options, the shape and the sum of the entries.
    "typed_header.inter": ({}, (3, 3), 13),
    "typed_header_no_rating.inter": ({}, (3, 3), 4),
    "rating_in_middle.csv": ({}, (3, 3), 17),
    "user_second.csv": ({}, (3, 3), 17),
    "r_two_columns.txt": ({}, (3, 3), 4),
    "shop_events.csv": ({"times": True}, (2, 2), 3),
    "us_dates.csv": ({"times": True}, (2, 3), 9),
    "joined_files.csv": ({}, (4, 2), 5),
    "rating_grid.csv": ({}, (4, 6), 42),
    "numeric_gene_ids.tsv": ({}, (3, 4), 72),
    "repeated_gene.csv": ({"format": "dense"}, (4, 2), 28),
    "counts_with_length.tsv": ({"exclude": "Start,End,Length"}, (3, 2), 25),
    "undirected_edges.txt": ({}, (4, 4), 8),
    "docword.txt": ({}, (3, 4), 11),
    "one_film.txt": ({}, (3, 1), 12),
    "two_films.txt": ({}, (3, 2), 11),
    "adjacency_list.txt": ({"format": "adjacency"}, (4, 5), 9),
    "sized.svmlight": ({}, (3, 5), 8),
    "small_ints.npz": ({}, (2, 2), 300),
    "tenx_antibody": ({}, (2, 2), 3),
    "tenx_repeated_symbol": ({}, (2, 3), 1603),
    "tenx_shared_features": ({}, (2, 3), 1603),
}


@pytest.mark.parametrize("name", LAYOUT_CASES)
def test_real_world_layouts(shared_data, name):
    options, shape, total = LAYOUT_CASES[name]
    matrix = read(shared_data / "awkward" / name, **options).matrix
    assert (matrix.shape, matrix.sum()) == (shape, total)


@pytest.mark.parametrize(
    "text",
    [
        "placeID,userID,rating\n7,1,4\n9,1,5\n7,2,3\n",
        "keywordID,rating,userID\n7,4,1\n9,5,1\n7,3,2\n",
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t7\t4\t9\n1\t9\t5\t9\n2\t7\t3\t9\n",
        '"user" "item" "rating"\n"1" 1 7 4\n"2" 1 9 5\n"3" 2 7 3\n',
        "user,item,rating\n1,7,4\n\ufeffuser,item,rating\r\n1,9,5\nuser,item,rating\n2,7,3\n",
        "user,item,rating\n1.0,7,4\n1,9,5\n2.0,7,3\n",
        "1\t7\t4\t881250949\n1\t9\t5\t881250950\n2\t7\t3\t881250951\n",
        "1,7,881250949,4\n1,9,881250950,5\n2,7,881250951,3\n",
        "user,item,hours,order_no,when\n1,7,4,,soon\n1,9,5,,\n2,7,3,81,never\n",
        "7:\n1,4,2004-01-06\n2,3,2004-02-13\n9:\n1,5,2004-10-19\n",
    ],
)
def test_names_and_cells_identify_a_list_of_entries(saved, text):
    assert get_entries(read(saved(text))) == {("1", "7"): 4, ("1", "9"): 5, ("2", "7"): 3}


@pytest.mark.parametrize(
    ("text", "options", "shapes"),
    [
        ("".join(f"{a},{b},{c}\n" for a, b, c in SURVEY), {}, [(5, 5), (200, 3)]),
        ("5,3,0,1\n4,0,0,1\n5,1,0,5\n", {"need": "ratings"}, [(2, 3), (3, 4)]),
        ("Kunde,Artikel,Menge\n1,7,4\n1,9,5\n2,7,3\n", {}, [(2, 2), (3, 3)]),
        ("gene,c1,c2\nMar,1,0\nActb,9,8\nMar,0,2\n", {}, [(2, 3), (3, 2)]),
        ("entrez,a,b\n100200,1.5,2\n650000,3,4.5\n102400,5,1\n", {}, [(3, 2), (3, 3)]),
        ("1,Kart,buy,1.0,0\n1,Kart,play,27.0,0\n2,Mine,buy,1.0,0\n", {}, [(2, 2)] * 4 + [(3, 3)]),
        ("wer,was\nann,tea\nbob,tea\n", {}, [(2, 1), (3, 2)]),
        ("0 5 9 2\n1 4 5\n2 9 4 7\n3\n", {}, [(4, 5)]),
        ("id,x,y\na,1.5,2\nb,,4\nc,2,2\n", {}, [(2, 2), (3, 2)]),
        ("u\ta\t1,250\nu\tb\t2\n", {}, [(1, 2)] * 2),
        ("user,item,date\nu,a,1/2/2024\nu,a,2/1/2024\n", {"duplicates": "last"}, [(1, 1)] * 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_option_that_an_ambiguity_error_offers_works(saved, text, options, shapes):
    path = saved(text)
    assert [read(path, **options, **choice).matrix.shape for choice in get_offered_options(path, **options)] == shapes


def test_the_callers_purpose_resolves_an_ambiguous_layout(saved):
    path = saved("Kunde,Artikel,Menge\n1,7,4\n1,9,5\n2,7,3\n")
    assert get_entries(read(path, need="ratings")) == {("1", "7"): 4, ("1", "9"): 5, ("2", "7"): 3}
    assert read(saved("von,nach\n1,2\n2,3\n3,1\n"), square=True).matrix.sum() == 3
    sparse_grid = saved("who,Up,Heat,Jaws\nbo,0,,2.5\nal,,4,\n")
    assert get_entries(read(sparse_grid, need="ratings")) == {("bo", "Up"): 0, ("bo", "Jaws"): 2.5, ("al", "Heat"): 4}
    full = saved("3,-7.5,99,0,1\n2,4.5,99,1,0\n")
    assert get_offered_options(full, need="ratings")[0] == {"format": "dense"}
    assert read(full, need="ratings", format="dense", exclude=[1]).matrix.nnz == 6


@pytest.mark.parametrize("index", [False, True])
def test_small_integers_saved_by_pandas_are_dense(tmp_path, index):
    pd.DataFrame(SURVEY, columns=list("abc")).to_csv(tmp_path / "a.csv", index=index)
    assert (read(tmp_path / "a.csv").stored == SURVEY).all()
    pd.DataFrame(SURVEY).to_csv(tmp_path / "b.csv", index=index)
    assert index or get_offered_options(tmp_path / "b.csv") == [{"header": True}, {"header": False}]
    assert (read(tmp_path / "b.csv", header=True).stored == SURVEY).all()


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["z", "b", "m", "a7"]), min_size=2, max_size=40), st.sampled_from([3, 200]))
def test_a_dense_table_keeps_its_order_and_its_repeated_labels(tmp_path, small_blocks, labels, width):
    values = np.random.default_rng(0).standard_normal((len(labels), width))
    frame = pd.DataFrame(values, labels, [f"c{index}" for index in range(width, 0, -1)])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.txt", sep=" ", quoting=2, index_label=False)  # R's write.table has this layout.
    frame.to_parquet(tmp_path / "a.parquet")
    for source in frame, tmp_path / "a.csv", tmp_path / "a.parquet", *[tmp_path / "b.txt"] * frame.index.is_unique:
        data = read(source)
        assert (data.stored == values).all()
        assert (data.row_ids.tolist(), data.column_ids.tolist()) == (labels, list(frame))
        assert not data.lists_entries


def test_labels_exclusions_and_missing_values(saved, small_blocks):
    path = saved("x,code,y,kind,class\n" + "1,7,NA,p,0\n3,5,2,q,1\n,6,6,r,1\n" * 40)
    options = {"labels": "code", "exclude": ["class"]}
    dropped, filled = read(path, missing="drop", **options), read(path, missing="mean", **options)
    assert (dropped.stored.tolist(), dropped.row_ids.tolist()) == ([[3, 2]] * 40, ["5"] * 40)
    assert (dropped.text_column("kind").tolist(), dropped.text_column(5).tolist()) == (["q"] * 40, ["1"] * 40)
    assert "leaving out 'kind', 'class', 80 row(s) with missing values dropped" in dropped.description
    assert filled.stored.tolist() == [[1, 4], [3, 2], [2, 6]] * 40
    with pytest.raises(InputError, match="line 2, 'y': the value inf"):
        read(saved("x,y\n1.5,inf\n2,3\n"), missing="drop")


@pytest.mark.parametrize("rows_between", [0, 3000])
@pytest.mark.parametrize(("last", "first", "value"), [("2,5", 1234, 2.5), ("2.5", 1.234, 2.5)])
def test_a_late_cell_determines_the_decimal_mark(saved, small_blocks, monkeypatch, rows_between, last, first, value):
    monkeypatch.setattr("graphsvd.formats.files.BLOCK_BYTES", 4096)
    actual = get_entries(
        read(saved("user\titem\trating\nu\ta\t1.234\n" + "v\tb\t1\n" * rows_between + f"w\tc\t{last}\n"))
    )
    assert (actual["u", "a"], actual["w", "c"]) == (first, value)


def test_each_column_has_one_decimal_mark(saved):
    assert read(saved("a;b;c\n1,5;1.234;1.234\n2;0.5;2,5\n")).stored.tolist() == [[1.5, 1.234, 1234], [2, 0.5, 2.5]]
    with pytest.raises(InputError, match=r"line 3.*'2\.5' is not a number with the decimal mark ','"):
        read(saved("user;item;rating\nu;a;1,5\nu;b;2.5\n"))


@pytest.mark.parametrize(
    "dates",
    [("2/1/2024", "1/25/2024"), ("1/2/24 0:00", "25/1/24 9:30"), ("01.02.2024", "02.01.2024"),
     ("Feb 1, 2024", "Jan 2, 2024"), ("01-Feb-2024 12:00 AM", "02-Jan-2024 1:00 PM"), ("2024/02/01", "2024/1/2")],
)  # fmt: skip
def test_date_formats(saved, dates):
    data = read(saved('user,item,rating,date\nu,a,1,"{}"\nu,a,2,"{}"\n'.format(*dates)), duplicates="last", times=True)
    assert (data.matrix.data.tolist(), data.times.tolist()) == ([1], [pd.Timestamp("2024-02-01").timestamp()])


def test_invalid_times_are_rejected_only_if_they_are_needed(saved):
    text = "user,item,rating,date\nu,a,1,soon\nu,b,2,\n"
    assert read(saved(text), duplicates="last").matrix.sum() == 3
    for more, options in ("u,a,3,later\n", {"duplicates": "last"}), ("", {"times": True}):
        with pytest.raises(InputError, match="line 2, 'date'"):
            read(saved(text + more), **options)


def test_a_time_column_without_values(saved):
    for text, options in ("a,b,c\nu,x,50\nu,y,60\n", {"columns": "a,b,,c"}), ("1 2 1700000050\n1 3 1700000060\n", {}):
        data = read(saved(text), times=True, **options)
        assert (data.matrix.data.tolist(), (data.times % 100).tolist(), data.has_values) == ([1, 1], [50, 60], False)


def test_an_undirected_edge_list(saved):
    expected = [[0, 2, 0], [2, 0, 3], [0, 3, 4]]
    assert read(saved("a b 2\nc b 3\nc c 4\n"), symmetric=True).matrix.toarray().tolist() == expected
    assert read(saved("% sym weighted\n1 2 2\n3 2 3\n3 3 4\n")).matrix.toarray().tolist() == expected
    both = saved("a b 1\nb a 5\n")
    assert get_offered_options(both, symmetric=True) == [{"square": True}]
    assert read(both, symmetric=True, duplicates="last").matrix.toarray().tolist() == [[0, 5], [5, 0]]


def test_a_directory_of_edge_lists(saved, tmp_path):
    for name, text in ("part-10", "1 1 5\n"), ("part-2", "1 1 4\n2 1 3\n"), ("_SUCCESS", ""), (".crc", "\0\1"):
        saved(text, name)
    assert read(tmp_path, duplicates="last").matrix.toarray().tolist() == [[5], [3]]
    saved("These are some words\nabout it\n", "notes.txt")
    with pytest.raises(InputError, match="graphsvd lsa"):
        read(tmp_path)


def test_memory_of_a_wide_table_is_proportional_to_its_cells(tmp_path):
    values = np.random.default_rng(0).integers(1, 99, (5, 20_000))
    np.savetxt(
        tmp_path / "a.csv", values, "%d", ",", header=",".join(f"g{index}" for index in range(20_000)), comments=""
    )
    read(pd.DataFrame(SURVEY))  # This keeps the imports out of the measurement.
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    tracemalloc.start()
    data = read(tmp_path / "a.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (data.stored == values).all()
    assert peak + pool.total_bytes_allocated() - before < 400 * values.size
