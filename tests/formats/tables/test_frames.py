import subprocess
import sys
import uuid
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats.reading import read
from tests.formats.support import get_entries, get_offered_options

X = np.random.default_rng(0).integers(0, 4, (30, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, lambda X: pa.table(list(X.T), list("cba"))])
def test_a_numeric_frame_keeps_its_values_and_dtype(create_frame, dtype):
    data = read(create_frame(X.astype(dtype)))
    assert (type(data.stored), data.stored.dtype, data.row_ids) == (np.ndarray, dtype, None)
    assert (data.stored == X).all()


def test_a_frame_of_one_type_is_not_copied():
    values = X.astype(float)
    assert np.shares_memory(read(pd.DataFrame(values, copy=False)).stored, values)


def test_nullable_categorical_and_object_columns():
    frame = pd.DataFrame(
        {
            "z": pd.array([1, None, 3], "Int64"),
            "kind": pd.Categorical([0, 1, 0]),
            "flag": [True, False, True],
            "odd": [{"a": 1}, [2], None],
            "when": pd.period_range("2024", periods=3, freq="M"),
            "a": np.float32([0.5, 1, 2]),
        },
        index=[9, 2, 9],
    )
    data = read(frame, missing="drop")
    assert data.stored.tolist() == [[1, 1, 0.5], [3, 1, 2]]
    assert (data.row_ids.tolist(), data.column_ids.tolist()) == (["9", "9"], ["z", "flag", "a"])
    assert data.text_column("when").tolist() == ["2024-01", "2024-03"]
    assert read(pd.DataFrame(X * 1j)).stored.dtype == complex


def test_sparse_columns_stay_sparse():
    A = sparse.random_array((50, 8), density=0.2, rng=0, dtype=np.float32)
    frame = pd.DataFrame(A.toarray()).astype(pd.SparseDtype(np.float32, 0))
    frame[3] = frame[3].sparse.to_dense()
    stored = read(frame).stored
    assert (stored.format, stored.dtype, (stored != A).nnz) == ("csr", np.float32, 0)


def test_a_series_is_one_row():
    data = read(pd.Series([3.0, 1, 2], ["z", "user", "a"], name="new"))
    assert (data.stored.tolist(), list(data.row_ids), list(data.column_ids)) == (
        [[3, 1, 2]],
        ["new"],
        ["z", "user", "a"],
    )
    assert read(pl.Series([3, 1, 2])).stored.tolist() == [[3, 1, 2]]


def test_a_frame_with_two_text_columns_is_a_list_of_entries():
    data = read(pd.DataFrame({"p": ["b", "a"], "q": ["x", "y"], "r": [1, 2]}))
    assert (data.matrix.toarray().tolist(), data.lists_entries) == ([[0, 2], [1, 0]], True)


def test_ids_of_any_type(tmp_path):
    keys = [uuid.UUID(int=2), uuid.UUID(int=1)]
    texts = sorted(map(str, keys))
    parquet.write_table(
        pa.table({"user": pa.array([key.bytes for key in keys], pa.uuid()), "item": [1, 2]}), tmp_path / "a"
    )
    for source, expected in [
        (pd.DataFrame({"user": keys, "item": [1, 2]}), texts),
        (pl.DataFrame({"user": keys, "item": [1, 2]}), texts),
        (tmp_path / "a", texts),
        (pd.DataFrame({"user": ["u", 7], "item": [1, 2]}), ["7", "u"]),
        (pl.DataFrame({"user": ["b", "a"], "item": [1, 2]}, {"user": pl.Categorical, "item": pl.Int8}), ["a", "b"]),
    ]:
        data = read(source)
        assert (data.row_ids.tolist(), data.matrix.toarray().tolist()) == (expected, [[0, 1], [1, 0]])


def test_nanosecond_times_need_no_pandas(tmp_path):
    times = pa.array([1_700_000_000_500_000_001], pa.timestamp("ns", "Europe/Paris"))
    parquet.write_table(pa.table({"user": ["u"], "item": ["a"], "time": times}), tmp_path / "a.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    code = "import graphsvd; print(graphsvd.read('a.parquet', times=True).times[0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "1700000000.5\n"


def test_parquet_partitions_are_columns(tmp_path):
    for directory, columns in [
        ("", {"user": ["top"], "item": ["a"], "rating": [1]}),
        ("user=007/day=1", {"item": ["a", "b"], "rating": [2.5, 3]}),
        ("user=7/day=2", {"item": ["b"], "rating": [4.0], "seen": [datetime(2024, 1, 1)]}),
    ]:
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table(columns), tmp_path / directory / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    data = read(tmp_path)
    assert (data.row_ids.tolist(), data.matrix.toarray().tolist()) == (["007", "7", "top"], [[2.5, 3], [0, 4], [1, 0]])


def test_partition_values_are_unescaped_and_may_be_null(tmp_path):
    parquet.write_to_dataset(pa.table({"user": ["a/b=c", None], "item": ["x", "y"]}), tmp_path, ["user"])
    assert get_entries(read(tmp_path, missing="drop")) == {("a/b=c", "x"): 1}


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_a_versioned_table_is_rejected_at_any_depth(tmp_path, log):
    partition = tmp_path / "lake/zone/table/data/year=2024/month=1/day=2"
    partition.mkdir(parents=True)
    parquet.write_table(pa.table({"user": ["u"], "item": ["a"]}), partition / "part-0.parquet")
    (tmp_path / "link").symlink_to(partition)
    assert read(partition).matrix.nnz == 1
    (tmp_path / "lake/zone/table" / log).parent.mkdir()
    (tmp_path / "lake/zone/table" / log).touch()
    for directory in partition, *partition.parents[:6], tmp_path / "link":
        with pytest.raises(InputError, match="still hold deleted rows"):
            read(directory)


@pytest.mark.parametrize("index", [pd.RangeIndex(101, 131, name="id"), pd.RangeIndex(30, name="id"), range(60, 0, -2)])
def test_a_range_index_gives_the_row_ids(tmp_path, monkeypatch, index):
    monkeypatch.setattr("graphsvd.formats.tables.columnar.CHUNK_ENTRIES", 7)
    frame = pd.DataFrame(X + 0.5, index, list("abc"))
    frame[:20].to_parquet(tmp_path / "part-0.parquet")
    frame[20:].to_parquet(tmp_path / "part-1.parquet")
    assert parquet.read_schema(tmp_path / "part-0.parquet").names == list("abc")
    for source in tmp_path, pa.table(frame):
        data = read(source)
        assert (data.row_ids.tolist(), data.stored.tolist()) == (list(map(str, index)), frame.to_numpy().tolist())
    assert read(pa.table(frame).slice(3)).row_ids is None  # The metadata no longer describes these rows.


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0", "index", "level_0", "...1", "row_nr", ""])
@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_a_row_counter_is_not_a_feature_or_a_value(create_frame, name):
    counter = {name: np.arange(1, 31)}
    data = read(create_frame(counter | {"a": X[:, 0] + 0.5, "b": X[:, 1]}))
    assert (data.column_ids.tolist(), data.row_ids[-1]) == (["a", "b"], "30")
    assert not read(create_frame(counter | {"user": X[:, 0], "item": X[:, 1]})).has_values


def test_a_row_counter_with_an_unknown_name_is_ambiguous():
    frame = pd.DataFrame({"X": np.arange(1, 31), "a": X[:, 0] + 0.5, "b": X[:, 1]})
    assert get_offered_options(frame) == [{"labels": "X"}, {"format": "dense"}]


def test_128_bit_integers_and_decimals(tmp_path):
    columns = {"user": [1, 2**127 - 1], "item": [1, 2**100], "rating": [4, 5]}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.Int128))
    assert get_entries(read(frame)) == {("1", "1"): 4, (str(2**127 - 1), str(2**100)): 5}
    decimals = pl.DataFrame({"a": pl.Series([3, 7], dtype=pl.Decimal(9, 2)), "b": [0.5, 1]})
    assert read(decimals).stored.tolist() == [[3, 0.5], [7, 1]]
    frame.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="128-bit integers; load it with polars"):
        read(tmp_path / "a.parquet")
