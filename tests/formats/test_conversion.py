"""Out-of-core conversion to a saved graph, compared with reading the same source into memory."""

import json
import signal
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import graphsvd
from graphsvd.formats import matrix_market, writing
from graphsvd.formats.graph_directory import external_sort, store
from tests.support import create_power_law_matrix


@pytest.fixture
def small_batches(monkeypatch):
    """Give small inputs many segments and buckets."""
    monkeypatch.setattr(external_sort, "MAX_BATCH_SIZE", 50)


def assert_graph_equals_data(directory, data):
    graph, row_ids, column_ids = store.load_graph(directory)
    assert graph.nnz == data.matrix.nnz
    np.testing.assert_array_equal(graph.to_csr().toarray(), data.matrix.toarray())
    np.testing.assert_array_equal(graphsvd.Graph.open(directory).H @ np.eye(graph.shape[0]), data.matrix.toarray().T)
    assert np.array_equal(row_ids, data.row_ids) and np.array_equal(column_ids, data.column_ids)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--dtype float32", {}),
        ("--square", {"square": True}),
        ("--duplicates last", {"duplicates": "last"}),
        ("--duplicates last --columns 1,2,3", {"duplicates": "last", "columns": "1,2,3"}),
        ("--input_file_offset 0", {"offset": 0}),
        ("--symmetric --duplicates last", {"symmetric": True, "duplicates": "last"}),
        ("--symmetric --columns 1,2", {"symmetric": True, "columns": "1,2"}),
        ("--format dense", {"format": "dense"}),
    ],
)
def test_tables_convert_to_the_matrix_that_read_returns(
    saved, tmp_path, small_blocks, small_batches, run_command, flags, options
):
    tables = np.random.default_rng(0).integers(0, [30, 12, 9, 3], (2, 300, 4))
    tables[0, :200, 0] = 7  # This row has more entries than a bucket holds, and is merged incrementally.
    tables[1, 200:, 2] += 1000  # These segments need a wider dtype than the earlier ones.
    paths = [saved("".join("{},{},{},{}\n".format(*row) for row in rows), f"{n}.csv") for n, rows in enumerate(tables)]
    status, stdout, _ = run_command(
        "convert", *paths, tmp_path / "a.graph", "--json", "--format", "entries", *flags.split()
    )
    data = graphsvd.read(paths, **{"format": "entries"} | options)
    assert status == 0
    assert (json.loads(stdout)["duplicates"], json.loads(stdout)["read_as"]) == (data.duplicates, data.description)
    assert_graph_equals_data(tmp_path / "a.graph", data)
    assert store.read_origin(tmp_path / "a.graph") == data.origin


def test_sums_of_duplicates_are_bitwise_identical_to_read_at_any_thread_count(tmp_path, monkeypatch, run_command):
    monkeypatch.setattr(external_sort, "MAX_BATCH_SIZE", 1000)
    rng = np.random.default_rng(0)
    table = {"user": [f"u{i}" for i in rng.integers(300, size=9000)], "item": rng.integers(40, size=9000) * 10**10}
    pd.DataFrame(table | {"rating": rng.standard_normal(9000)}).to_csv(tmp_path / "a.csv", index=False)
    for thread_count in 1, 3:
        assert run_command("convert", tmp_path / "a.csv", tmp_path / "a.graph", "--threads", thread_count)[0] == 0
        assert_graph_equals_data(tmp_path / "a.graph", graphsvd.read(tmp_path / "a.csv"))


@pytest.mark.parametrize("name", ["a.bin", "a.mtx.gz", "a.npz", "a.svmlight"])
def test_other_formats_convert(saved, tmp_path, run_command, name):
    source = saved("%%MatrixMarket matrix coordinate real skew-symmetric\n12 12 2\n12 1 3\n3 2 4\n", "skew.mtx")
    writing.write_matrix(graphsvd.read(source), tmp_path / name)
    assert run_command("convert", tmp_path / name, tmp_path / "a.graph")[0] == 0
    assert_graph_equals_data(tmp_path / "a.graph", graphsvd.read(tmp_path / name))


def test_matrix_without_entries_converts(saved, tmp_path, run_command):
    source = saved("%%MatrixMarket matrix coordinate real general\n3 2 0\n", "empty.mtx")
    assert run_command("convert", source, tmp_path / "a.graph")[0] == 0
    assert_graph_equals_data(tmp_path / "a.graph", graphsvd.read(source))


@pytest.mark.parametrize("factor", [1, 1e200, 0])
def test_shuffled_power_law_matrix_round_trips(factor, tmp_path, run_command, monkeypatch):
    monkeypatch.setattr(external_sort, "MAX_BATCH_SIZE", 7000)
    A = sparse.coo_array(create_power_law_matrix((30_000, 20_000), 30_000) * factor)
    order = np.random.default_rng(0).permutation(A.nnz)
    shuffled = sparse.coo_array((A.data[order], (A.row[order], A.col[order])), A.shape)
    matrix_market.write_matrix(tmp_path / "a.mtx", shuffled)
    assert run_command("convert", tmp_path / "a.mtx", tmp_path / "a.graph")[0] == 0
    assert (tmp_path / "a.graph" / "columns.order").exists()
    assert run_command("convert", tmp_path / "a.graph", tmp_path / "b.npz")[0] == 0
    assert (sparse.load_npz(tmp_path / "b.npz") != A).nnz == 0
    np.testing.assert_allclose(graphsvd.svd(tmp_path / "a.graph", 3).s, graphsvd.svd(A, 3).s, rtol=1e-10)
    assert run_command("info", tmp_path / "a.graph")[0] == 0


def test_memory_is_bounded_when_one_row_has_all_the_entries(tmp_path, run_command, monkeypatch):
    monkeypatch.setattr(external_sort, "MAX_BATCH_SIZE", 2**14)
    records = np.ones(2**21, [("row", "<i4"), ("column", "<i4"), ("value", "<f8")])
    records["column"] = np.arange(len(records)) % 16 + 1
    records[:16].tofile(tmp_path / "small.bin")
    records.tofile(tmp_path / "large.bin")
    run_command("convert", tmp_path / "small.bin", tmp_path / "a.graph")  # Imports are not measured.
    tracemalloc.start()
    run_command("convert", tmp_path / "large.bin", tmp_path / "a.graph", "--threads", 1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert store.load_graph(tmp_path / "a.graph")[0].to_csr().toarray()[0].tolist() == [2**17] * 16
    assert peak_bytes < records.nbytes / 4


def test_interrupt_during_sorting_leaves_no_files(saved, tmp_path, run_command, monkeypatch):
    source = saved("user,item,rating\na,x,3\nb,y,4\n")
    monkeypatch.setattr(external_sort, "append_array", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert run_command("convert", source, tmp_path / "a.graph")[0] == 130
    assert list(tmp_path.iterdir()) == [source]


def test_full_disk_during_staging_is_reported_for_the_destination(tmp_path, small_batches, run_command, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    np.ones(200, [("row", "<i4"), ("column", "<i4"), ("value", "<f8")]).tofile(tmp_path / "counts.bin")
    monkeypatch.setattr("graphsvd.formats.graph_directory.staging.append_array", raise_disk_full)
    stderr = run_command("convert", tmp_path / "counts.bin", tmp_path / "a.graph")[2]
    assert stderr == f"graphsvd: cannot write {tmp_path / 'a.graph'}: No space left on device\n"
