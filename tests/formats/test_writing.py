import csv
import os
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

import graphsvd
from graphsvd.errors import InputError
from graphsvd.formats.data import Data
from graphsvd.formats.reading import read
from graphsvd.formats.writing import write_matrix, write_table
from graphsvd.storage import ids

A = np.array([[1 / 3, 0, 2], [0, -1e-300, 0], [5, 0, 1e22]])
WORDS = np.array(["007", "=b", "é"], ids.STRING_DTYPE)


@pytest.mark.parametrize(
    "suffix", ["csv", "TSV", "csv.gz", "parquet", "bin", "mtx", "mtx.bz2", "mtx.zst", "npz", "npy", "svmlight", "pmf"]
)
def test_round_trip_with_embedded_or_separate_ids(tmp_path, suffix):
    note = write_matrix(Data(sparse.csr_array(A), WORDS, WORDS), tmp_path / f"a.{suffix}", write_id_files=True)
    data = read(tmp_path / f"a.{suffix}")
    assert (data.matrix.toarray() == A).all()
    assert ("the row ids are in" in note) == (data.row_ids is None)
    assert data.row_ids is None or list(data.row_ids) == list(data.column_ids) == list(WORDS)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@settings(max_examples=40)
@given(st.lists(st.text("'=+-@\t\r\n \",;#%1aé", min_size=1, max_size=5), min_size=1, max_size=6))
@example(["\n1\t1"])
@example([";\r"])
@example(["\n\t "])
@example(["1-"])
@example([";", "1-"])
@example(["-1", "-2"])
@example(["1.5", "2.5", "1%"])
def test_arbitrary_ids_round_trip_through_a_table(tmp_path, suffix, labels):
    distinct_ids = ids.factorize_ids(labels)[0]
    write_matrix(
        Data(sparse.eye_array(len(distinct_ids), format="csr"), distinct_ids, distinct_ids), tmp_path / f"a.{suffix}"
    )
    assert read(tmp_path / f"a.{suffix}").row_ids.tolist() == distinct_ids.tolist()


def test_spreadsheet_formulas_are_escaped(tmp_path):
    write_table(tmp_path / "a.csv", {"=id": np.array(["=1+1", "-2.5", "@x", "-a", "'+b", "it's"]), "x": -np.ones(6)})
    with (tmp_path / "a.csv").open(newline="") as stream:
        id_cells, value_cells = zip(*csv.reader(stream), strict=True)
    assert id_cells == ("'=id", "'=1+1", "-2.5", "'@x", "'-a", "''+b", "it's")
    assert value_cells == ("x", *["-1"] * 6)


@pytest.mark.parametrize(("name", "load"), [("a.parquet", pd.read_parquet), ("a.tsv", pd.read_table)])
def test_pandas_reads_a_written_table(tmp_path, name, load):
    write_table(tmp_path / name, {"id": ["a", "b"], "rank": [1, 2], "u": np.array([0.5 + 2j, 3j])})
    expected = {"id": ["a", "b"], "rank": [1, 2], "u_real": [0.5, 0], "u_imag": [2, 3]}
    assert load(tmp_path / name).to_dict("list") == expected


def test_data_loss_is_reported_or_rejected(tmp_path):
    assert "empty rows" in write_matrix(Data(sparse.csr_array([[1.0, 0]])), tmp_path / "a.csv")
    for name, data, message in [
        ("b.xlsx", Data(sparse.csr_array(A)), "must be one of"),
        ("b.csv", Data(sparse.csr_array(A * 1j)), "complex"),
        ("b.bin", Data(sparse.csr_array(A), np.array(["a b", "c", "d"], ids.STRING_DTYPE)), "contains whitespace"),
    ]:
        with pytest.raises(InputError, match=message):
            write_matrix(data, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require file names to be valid Unicode")
@pytest.mark.parametrize("suffix", ["graph", "csv", "csv.gz", "parquet", "mtx", "npz", "bin"])
def test_destination_name_need_not_be_utf8(saved, tmp_path, run_command, suffix):
    directory = tmp_path / os.fsdecode(b"r\xe9sultats")
    directory.mkdir()
    destination = directory / os.fsdecode(b"caf\xe9." + suffix.encode())
    status, stdout, _ = run_command("convert", saved("user,item,rating\na,a,3\nb,b,4\n"), destination)
    assert status == 0
    assert r"caf\udce9" in stdout
    np.testing.assert_allclose(graphsvd.svd(destination, 2).s, [4, 3])
