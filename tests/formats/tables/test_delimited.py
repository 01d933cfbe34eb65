import csv
import io
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from graphsvd.errors import InputError
from graphsvd.formats.reading import read
from graphsvd.formats.tables import column_names, read_columns
from tests.formats.support import get_entries

ROWS = "u1,a,1.5\nu2,b,1250\nu1,b,-2\nu3,a,0\n"
TABLE_WITH_HEADER = "user,item,rating\n" + ROWS
RATINGS = {("u1", "a"): 1.5, ("u2", "b"): 1250, ("u1", "b"): -2, ("u3", "a"): 0}
SAMPLES = [[1.5, 2, 3], [4, 5.5, 0], [7, 1, 9.5]]


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        TABLE_WITH_HEADER.replace(",", "|"),
        TABLE_WITH_HEADER.replace(",", ", "),
        TABLE_WITH_HEADER.replace(",", "  \t "),
        TABLE_WITH_HEADER.replace("\n", "\r"),
        TABLE_WITH_HEADER.replace("\n", ",\r\n"),
        TABLE_WITH_HEADER.replace("\n", "\n  \n"),
        TABLE_WITH_HEADER.encode("utf-16"),
        TABLE_WITH_HEADER.encode("utf-16-le"),
        TABLE_WITH_HEADER.encode("utf-8-sig"),
        "sep=;\n" + TABLE_WITH_HEADER.replace(",", ";").replace("1.5", "1,5").replace("1250", "1.250,0"),
        TABLE_WITH_HEADER.replace(",", " ").replace("1.5", "1,5"),
        TABLE_WITH_HEADER.replace("1250", '"1,250"').replace("-2", "−2"),
        TABLE_WITH_HEADER.replace("-2", "(2)").replace("1250", "1.25E+03"),
        "Ratings,,\nExported by,me\n,,\n" + TABLE_WITH_HEADER + ",,\n",
        "My film ratings\n" + TABLE_WITH_HEADER.replace(",", " "),
        "Kunde,Artikel,Menge\n" + ROWS,
        "user,item,rating\n,,stars\n" + ROWS,
        "0,1,2\n" + ROWS,
        "#user,item,rating\n" + ROWS.replace("u2", "# a note, with, commas\n#another\nu2"),
        '"user", "item", "rating"\n"u1", "a", 1.5\n"u2", "b", 1250\n"u1", "b", -2\n"u3", "a", 0\n',
        ",who,what,amount\n0,u1,a,1.5\n1,u2,b,1250\n2,u1,b,-2\n3,u3,a,0\n",
        'Book-Rating,note,ISBN,User-ID,age\n1.5,"two\n#1 lines",a,u1,7\n1250,,b,u2,8\n-2,5" disc,b,u1,7\n0,,a,u3,9\n',
    ],
)
def test_separators_encodings_and_titles_give_the_same_entries(saved, text):
    assert get_entries(read(saved(text))) == RATINGS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\nb,c\n", {("a", "b"): 1, ("b", "c"): 1}),
        ("Source,Target\na,b\n", {("a", "b"): 1}),
        ("word1\tword2\na\tb\n", {("a", "b"): 1}),
        ('user\titem\nu\t"a\nb"\nv\tc\n', {("u", "a\nb"): 1, ("v", "c"): 1}),
        ("Al Ng,a,1\nAl\xa0Ng,a,2\nBo\xa0Li,a,4\n", {("Al Ng", "a"): 3, ("Bo\xa0Li", "a"): 4}),
        ("the,a,1\nthe,b,2\ntotal,a,2\n", {("the", "a"): 1, ("the", "b"): 2, ("total", "a"): 2}),
        ("u,a,2", {("u", "a"): 2}),
        ("0,1,2\n5,1,9\n", {("0", "1"): 2, ("5", "1"): 9}),
        ("1 2\t3.5\n4 5\t6\n", {("1", "2"): 3.5, ("4", "5"): 6}),
        ("007,1,2\n7,1,3\n1000000000000,1,4\n", {("007", "1"): 2, ("7", "1"): 3, ("1000000000000", "1"): 4}),
        ("#one,a,1\n#two,a,2\nNA,null,3\n", {("#one", "a"): 1, ("#two", "a"): 2, ("NA", "null"): 3}),
        ('"\tthe\t1\nof\t"\t2\n', {('"', "the"): 1, ("of", '"'): 2}),
        (
            "Al Ng,Toy Story,1\nBo Li,Up,2\nAl Ng,Top Gun,3\n",
            {("Al Ng", "Toy Story"): 1, ("Bo Li", "Up"): 2, ("Al Ng", "Top Gun"): 3},
        ),
        ("é,a,1\nè,a,2\n".encode("latin-1"), {("\\xe9", "a"): 1, ("\\xe8", "a"): 2}),
        ("u,a,2024-01-01\nu,b,2024-01-02\n", {("u", "a"): 1, ("u", "b"): 1}),
        ("user,item,timestamp\n1,2,1700000000\n", {("1", "2"): 1}),
        ("u;a;1,250\nu;b;2\n", {("u", "a"): 1.25, ("u", "b"): 2}),
        ("user,item,rating\nuser,a,1\nu,b,2\n", {("user", "a"): 1, ("u", "b"): 2}),
        ("patient,a,1\nnurse,b,2\n", {("patient", "a"): 1, ("nurse", "b"): 2}),
        ('a, "b",1\n' + " " * 100_000, {("a", "b"): 1}),
        ("1,2,3,2024-01-01 10:30\n", {("1", "2"): 3}),
        (
            "034545104X,1,5\n0155061224,1,3\n0446520802,2,1\n",
            {("034545104X", "1"): 5, ("0155061224", "1"): 3, ("0446520802", "2"): 1},
        ),
        ("uid,iid,n\n1,1,5\n1,2,3\n", {("1", "1"): 5, ("1", "2"): 3}),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_ids_are_preserved_verbatim(saved, text, expected):
    assert get_entries(read(saved(text))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u1,a,good\n" + ROWS, "line 1, column 3: the value 'good'"),
        ("u9,z,NA\n" + ROWS, "line 1, column 3: the value is missing"),
        ("#a,x,1\n#b,x,2\n#c,x,good\n#d,x,3\n", "line 3"),
        ("1,2,good\n3,4,5\n3,7,18\n", "line 1"),
        ("x,y\n1.5,2\n#DIV/0!,3\n2.5,4\n", "line 3, 'x': the value '#DIV/0!'"),
        (",7,4\n1,7,5\n2,9,3\n", "header=True"),
        ("u1,a\n" + ROWS, "line 1: 2 cell"),
        ("user,item,rating\nu9,z,good\n" + ROWS, "line 2, 'rating'"),
        ("user,item,rating\nu9\n" + ROWS, "line 2: 1 cell"),
        (
            TABLE_WITH_HEADER + "\n,,\n# note\n" * 200 + ROWS * 300 + "u4,a,\n",
            "line 1806, 'rating': the value is missing",
        ),
        (TABLE_WITH_HEADER + "u4,a,1,5\n", "line 6: 4 cell"),
        (TABLE_WITH_HEADER + ",a,1\n", "line 6, 'user': the id is missing"),
        (TABLE_WITH_HEADER + "u4,a,inf\n", "line 6.*not a finite"),
        ('user,item,rating,note\nu,a,1,"open\nu,b,2,x\nu,c,3,"y"\n', "line 2: a quote is not closed"),
        ("u\ta\t1,250\nu\tb\t2\n", "decimal mark of '1,250' is ambiguous"),
        ("user,item,price,age\nu,a,1,2\n", "columns='user,item,price'.*columns='user,item,age'"),
        ("user,item,price\nu,a,$4\nu,b,$5\n", r"'\$4' is not a number"),
        ("3 4 6\n1 1 9\n1 2 9\n2 2 9\n2 3 9\n3 1 9\n3 4 9\n", "size line"),
        (TABLE_WITH_HEADER + ROWS * 99 + "Total,all,124950\n", "the last row holds totals"),
        ("a^b^1\nc^d^2\n", "one column"),
        ("user,item,rating\n", "no rows"),
        ("".join(f"1,{n},3\n" for n in range(1100)) + "1.5,2,3\n", "'1.5'.*format='dense'"),
        ("id,x,y\na,1.5,2\nb,,4\n", "line 3, 'x': the value is missing"),
        ("x,y,z\nNA,NA,NA\n1.5,2,3\n2.5,2,3\n", "line 2, 'x'"),
        ("NA,2,3,4,5\n1.5,2,3,4,5\n2.5,2,3,1,1\n", "line 1, column 1"),
        ("id,x,y\na,1.5,2\nb,3,4\nTotal,4.5,6\n", "line 4: this row holds totals"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_the_line(saved, small_blocks, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


@pytest.mark.parametrize(
    ("text", "row_ids", "column_ids"),
    [
        ("1.5,2,3\n4,5.5,0\n7,1,9.5\n", None, None),
        ("x y z\n1.5 2 3\n4 5.5 0\n7 1 9.5\n", None, "xyz"),
        ("0,1,2\n1.5,2,3\n4,5.5,0\n7,1,9.5\n", None, "012"),
        ("a,1.5,2,3\nb,4,5.5,0\nc,7,1,9.5\n", "abc", None),
        ("name,z,x,y\nc,1.5,2,3\na,4,5.5,0\nb,7,1,9.5\n", "cab", "zxy"),
        (",0,1,2\n0,1.5,2,3\n1,4,5.5,0\n2,7,1,9.5\n", "012", "012"),
        ("id,x,y,z\n1,1.5,2,3\n2,4,5.5,0\n3,7,1,9.5\n", "123", "xyz"),
        ("userId,1,5,9\n1,1.5,2,3\n2,4,5.5,0\n3,7,1,9.5\n", "123", "159"),
        ('"x" "y" "z"\n"a" 1.5 2 3\n"b" 4 5.5 0\n"c" 7 1 9.5\n', "abc", "xyz"),
        ("x,y,z,kind\n1.5,2,3,p\n4,5.5,0,p\n7,1,9.5,q\n", None, "xyz"),
        ("Land,2000,2001,2002\na,1.5,2,3\nb,4,5.5,0\nc,7,1,9.5\n", "abc", ["2000", "2001", "2002"]),
    ],
)
def test_dense_tables(saved, text, row_ids, column_ids):
    data = read(saved(text))
    assert data.matrix.toarray().tolist() == SAMPLES
    for actual, expected in (data.row_ids, row_ids), (data.column_ids, column_ids):
        assert actual is None if expected is None else list(actual) == list(expected)


def test_integers_are_dense_if_the_table_is_wide_named_or_declared_dense(saved):
    assert read(saved("doc,the,to,from,word,of,count\nd1,1,2,3,1,1,0\nd2,4,5,7,2,2,1\n")).matrix.shape == (2, 6)
    assert read(saved("1,2,3,4,5\n6,7,8,9,9\n")).matrix.shape == (2, 5)
    assert read(saved("age,height,weight\n30,180,80\n40,170,70\n")).matrix.sum() == 570
    assert read(saved("1,2,3\n4,5,6\n"), format="dense").matrix.toarray().tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_large_dense_table(tmp_path, small_blocks):
    A = np.random.default_rng(0).standard_normal((60, 70))
    np.savetxt(tmp_path / "a.txt", A)
    assert (read(tmp_path / "a.txt").matrix.toarray() == A).all()


def test_columns_by_name_or_number(saved):
    path = saved("n,to whom,by\n2,a,u\n3,b,u\n")
    for columns in "by,To Whom,n", [3, 2, 1], "3, 2,n":
        assert get_entries(read(path, columns=columns)) == {("u", "a"): 2, ("u", "b"): 3}
    assert get_entries(read(saved("p,q\na,b\n"), columns="q,p")) == {("b", "a"): 1}


@pytest.mark.parametrize("times", [("30", "4", "5"), ("2024-03-01", "2024-01-01 10:00:00", "2024-01-01T11:00:00")])
def test_duplicates_are_summed_or_the_latest_is_kept(saved, times):
    path = saved("user,item,rating,time\nu,a,1,{}\nu,a,2,{}\nu,a,4,{}\n".format(*times))
    assert (get_entries(read(path)), read(path).duplicates) == ({("u", "a"): 7}, 2)
    assert get_entries(read(path, duplicates="last")) == {("u", "a"): 1}
    assert get_entries(read(path, duplicates="last", columns="1,2,3")) == {("u", "a"): 4}
    assert read(path, times=True).times.tolist() in ([30], [1709251200])


def test_ids_as_indices(saved):
    path = saved("1 1 5\n3 2 6\n")
    assert read(path, offset=1).matrix.toarray().tolist() == [[5, 0], [0, 0], [0, 6]]
    data = read(path, shape=(5, None))
    assert (data.matrix.shape, data.matrix[3, 2], data.row_ids) == ((5, 3), 6, None)
    with pytest.raises(InputError, match=r"line 2, column 1: the id 3 .* from 1 to 2"):
        read(path, shape=(2, 2), offset=1)


def test_several_tables_are_concatenated_by_column_name(saved, tmp_path):
    pd.DataFrame({"Rating": [0], "Item": ["a"], "User": ["u3"]}).to_parquet(tmp_path / "c.parquet")
    paths = [saved("user,item,rating\nu1,a,1.5\n", "a"), saved("u2;b;1250\nu1;b;-2\n", "b"), saved("", "empty")]
    assert get_entries(read([*paths, tmp_path / "c.parquet"])) == RATINGS


def test_tables_in_memory_and_in_parquet(tmp_path):
    frame = pd.read_csv(io.StringIO(TABLE_WITH_HEADER))
    frame.iloc[[3, 0, 1, 2]].to_parquet(tmp_path / "part-0.parquet")
    unnamed = frame.set_axis(range(3), axis=1).iloc[[2, 0, 1, 3]]
    sources = frame, frame.astype({"user": "category"}), unnamed, pa.table(frame), frame.set_index(["user", "item"])
    for source in *sources, tmp_path, tmp_path / "part-0.parquet":
        assert get_entries(read(source)) == RATINGS
    assert get_entries(read(pd.DataFrame({"user": [1.0], "item": [2**62 + 1]}))) == {("1", str(2**62 + 1)): 1}
    dense = read(pd.DataFrame(SAMPLES, index=[10, 20, 40], columns=list("xyz")).astype({"y": "float32"}))
    assert (dense.matrix.toarray().tolist(), list(dense.row_ids)) == (SAMPLES, ["10", "20", "40"])
    with pytest.raises(InputError, match="row 2, 'user': the id is missing"):
        read(pd.DataFrame({"user": [1, None], "item": [1, 2]}))


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.lists(
        st.text('ab,;"é\n:#', min_size=1, max_size=20).filter(lambda text: text == text.strip()),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.randoms(use_true_random=True),
)
def test_what_pythons_csv_module_writes_is_read_back(saved, small_blocks, labels, separator, newline, random):
    labels = ["x" + label for label in labels]
    expected = {(random.choice(labels), random.choice(labels)): random.random() for _ in range(80)}
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(
        [("user", "item", "rating"), *((*pair, value) for pair, value in expected.items())]
    )
    assert get_entries(read(saved(text.getvalue()))) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_many_ids_of_every_length_on_any_thread_count(saved, small_blocks, newline):
    rng = np.random.default_rng(0)
    expected = {("u" * (n % 23) + str(n), f"i{rng.integers(40)}"): n for n in rng.integers(0, 1500, 2500).tolist()}
    path = saved("".join(f"{user},x,{item},y,{value}{newline}" for (user, item), value in expected.items()))
    for threads in 1, 3:
        assert get_entries(read(path, columns="1,3,5", threads=threads)) == expected


def test_read_columns_returns_strings(saved, shared_data):
    header, columns = read_columns(saved("User;Item\n007;a\n8;\n"))
    assert (header, [list(column) for column in columns]) == (["User", "Item"], [["007", "8"], ["a", ""]])
    header, columns = read_columns(saved('movieId,title\n1,"Up, Again"\n2,1917\n3,Heat\n'))
    assert (header, list(columns[1])) == (["movieId", "title"], ["Up, Again", "1917", "Heat"])
    for name, separator in (
        ("movietweetings/movies.dat", "::"),
        *((path, "\t") for path in shared_data.glob("wordsim/*")),
    ):
        lines = [line for line in (shared_data / name).read_text("utf-8").splitlines() if line[0] != "#"]
        expected = [tuple(cell.strip() for cell in line.split(separator)) for line in lines]
        assert list(zip(*read_columns(shared_data / name).columns, strict=True)) == expected


def test_ids_with_thousands_points_beside_decimal_commas_are_not_taken_for_features(tmp_path):
    path, rows = tmp_path / "ratings.csv", "1.001;2.005;4,5\n1.001;2.007;3\n1.002;2.005;1,5\n1.003;999;2\n"
    expected = {("1.001", "2.005"): 4.5, ("1.001", "2.007"): 3, ("1.002", "2.005"): 1.5, ("1.003", "999"): 2}
    path.write_text("user;item;rating\n" + rows)
    assert get_entries(read(path)) == expected
    path.write_text(rows)
    with pytest.raises(InputError, match="format='entries'"):
        read(path)
    assert get_entries(read(path, format="entries")) == expected


def test_a_given_decimal_comma_also_shows_which_columns_are_ids(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("1.001;2.005;4\n1.001;2.007;3\n1.002;2.005;1\n1.003;999;2\n")
    expected = {("1.001", "2.005"): 4, ("1.001", "2.007"): 3, ("1.002", "2.005"): 1, ("1.003", "999"): 2}
    with pytest.raises(InputError, match="format='entries'"):
        read(path, decimal=",")
    assert get_entries(read(path, decimal=",", format="entries")) == expected
    assert read(path, decimal=".").matrix[0, 0] == 1.001


def test_a_line_past_the_limit_is_rejected(saved, small_blocks, monkeypatch):
    monkeypatch.setattr("graphsvd.formats.files.MAX_LINE_BYTES", 1000)
    with pytest.raises(InputError, match="line 1206: the line is past the limit of 1,000 bytes"):
        read(saved(TABLE_WITH_HEADER + ROWS * 300 + "1.5," * 100_000))


def test_a_long_cell_beside_the_entries_is_accepted(saved):
    assert get_entries(read(saved(f'user,item,rating,review\nu,a,4,"{"good, " * 50_000}"\n'))) == {("u", "a"): 4}


def test_excluding_many_columns_normalises_each_name_a_bounded_number_of_times(saved, monkeypatch):
    names = [f"gene_{index}" for index in range(2000)]
    path = saved(",".join(names) + "\n" + ",".join(["1.5"] * len(names)))
    normalise_name = Mock(wraps=column_names.normalise_name)
    monkeypatch.setattr(column_names, "normalise_name", normalise_name)
    assert read(path, exclude=[name.upper() for name in names[::2]]).column_ids.tolist() == names[1::2]
    assert normalise_name.call_count < 10 * len(names)
