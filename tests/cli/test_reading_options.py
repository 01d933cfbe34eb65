import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from graphsvd.formats import graph_directory, matrix_market
from graphsvd.formats.data import EntryProvenance


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("Kunde,Artikel,Menge\n1,7,4\n1,9,5\n2,7,3\n")
    (tmp_path / "log.csv").write_text("user,item\nu,a\nu,a\nv,b\n")


def test_an_ambiguity_error_names_flags(run_command):
    status, _, error = run_command("info", "t.csv")
    assert (status, error.count("\n")) == (2, 1)
    assert "use --format entries" in error and "use --format dense" in error
    assert "3 × 1" in run_command("info", "t.csv", "--labels", "Artikel", "--exclude", "1")[1]


def test_flags_select_a_marker_and_indices(run_command, tmp_path):
    (tmp_path / "grid.csv").write_text("-999,1.5,2\n3,-999,4\n5,6,-999\n2,3,5\n")
    assert "use --missing-value -999" in run_command("info", "grid.csv")[2]
    assert "1 × 3" in run_command("info", "grid.csv", "--missing-value", -999, "--missing", "drop")[1]
    assert "4 × 9" in run_command("info", "t.csv", "--input_file_offset", 1, "--rows", 4)[1]


def test_ids_are_written_to_sidecar_files_if_the_format_has_none(run_command):
    assert "the row ids are in a.npy.rows.csv" in run_command("convert", "t.csv", "a.npy", "--labels", "Artikel")[1]
    assert np.load("a.npy").tolist() == [[1, 4], [1, 5], [2, 3]]
    assert pd.read_csv("a.npy.rows.csv")["id"].tolist() == [7, 9, 7]
    assert pd.read_csv("a.npy.columns.csv")["id"].tolist() == ["Kunde", "Menge"]
    assert "some ids repeat" in run_command("convert", "t.csv", "a.csv", "--labels", "Artikel")[2]


def test_an_output_cannot_overwrite_an_input_vocabulary(run_command, tmp_path):
    (tmp_path / "docword.a.txt").write_text("1\n1\n1\n1 1 4\n")
    (tmp_path / "vocab.a.txt").write_text("word\n")
    assert "would change the input" in run_command("convert", "docword.a.txt", "vocab.a.txt", "--to", "csv")[2]


def test_a_saved_graph_stores_its_provenance(run_command):
    for duplicates, summed in ("sum", 1), ("last", 0):
        assert run_command("convert", "log.csv", "a.graph", "--duplicates", duplicates)[0] == 0
        assert graph_directory.read_origin("a.graph") == EntryProvenance(summed, has_values=False)
    assert "--square does not apply" in run_command("info", "a.graph", "--square")[2]


@pytest.fixture
def enable_sigint():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("enable_sigint")
def test_ctrl_c_while_writing_matrix_market_leaves_nothing(monkeypatch, tmp_path):
    def write_and_interrupt(*arguments, **options):
        mmwrite(*arguments, **options)
        signal.raise_signal(signal.SIGINT)

    mmwrite = scipy.io.mmwrite
    monkeypatch.setattr(scipy.io, "mmwrite", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        matrix_market.write_matrix("a.mtx.gz", sparse.eye_array(3))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_graph_write_prints_one_line_and_leaves_no_files(tmp_path):
    matrix_market.write_matrix("a.mtx", sparse.eye_array(3000))
    limited = subprocess.run(
        [sys.executable, "-m", "graphsvd", "convert", "a.mtx", "a.graph"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (limited.returncode, limited.stderr) == (2, "graphsvd: cannot write a.graph: File too large\n")
    assert len(list(tmp_path.iterdir())) == 3
