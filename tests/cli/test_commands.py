import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from matplotlib.image import imread

import graphsvd
from tests.support import DATASETS, compute_lapack_singular_values, standardise_columns

SMALL_MATRIX_PATH = DATASETS / "five_by_twelve.mtx"
WORD_COUNTS_PATH = DATASETS / "kjv_cooccurrence.npz"
A = scipy.io.mmread(SMALL_MATRIX_PATH, spmatrix=False).toarray()


@pytest.fixture
def ratings_path(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("user,item,rating\n=cmd,a,1.5\n$u^$,b,250\n007,c,100\n=cmd,d,2\n$u^$,d,-1\n007,a,1\n007,a,2\n")
    return path


def test_svd_prints_singular_values_of_word_counts(run_command):
    status, stdout, _ = run_command("svd", WORD_COUNTS_PATH, "-k", 3)
    counts = sp.load_npz(WORD_COUNTS_PATH).astype(float)
    largest = sp.linalg.eigsh(counts, 1)[0][0]
    assert status == 0
    assert "5,278 × 5,278" in stdout
    assert float(stdout.splitlines()[3].split()[1]) == pytest.approx(largest, rel=1e-9)
    assert "Converged" in stdout


@pytest.mark.parametrize(
    ("arguments", "expected_matrix"),
    [
        (["svd"], A),
        (["pca"], standardise_columns(A)),
        (["pca", "--scale", "--threads", 3, "--seed", 4, "--tol", 1e-9], standardise_columns(A, scale=True)),
        (["svd", "--method", "randomized", "--its", 1, "--oversample", 3], A),
        (["svd", "--dtype", "float32", "--ncpus=2"], A),
    ],
)
def test_json_values_match_lapack(arguments, expected_matrix, run_command):
    status, stdout, _ = run_command(*arguments, SMALL_MATRIX_PATH, "-k", 2, "--json")
    report = json.loads(stdout)
    assert (status, report["shape"], report["nnz"], report["converged"]) == (0, [5, 12], 60, True)
    assert report["seconds"] > 0
    assert max(report["residuals"]) < 1e-5
    np.testing.assert_allclose(
        report["singular_values"], compute_lapack_singular_values(expected_matrix)[:2], rtol=1e-6
    )


def test_fractional_k_selects_rank_by_variance(run_command):
    assert len(json.loads(run_command("pca", SMALL_MATRIX_PATH, "-k", 0.9999, "--json")[1])["singular_values"]) == 4


def test_unconverged_result_is_printed_with_exit_status_1(run_command):
    status, stdout, stderr = run_command("svd", WORD_COUNTS_PATH, "-k", 30, "--max-products", 50, "--json")
    assert (status, json.loads(stdout)["converged"]) == (1, False)
    assert "not converged" in stderr


@pytest.mark.parametrize(
    "flags", [["--iterations", 4], ["--max_iter=4", "--ncpus=2", "--debug=true", "--matrixmarket=true"]]
)
def test_lanczos_writes_valid_matrix_market(flags, run_command, tmp_path):
    assert run_command("lanczos", SMALL_MATRIX_PATH, *flags, "-o", tmp_path / "out")[0] == 0
    U, V, T = (scipy.io.mmread(tmp_path / f"out.{name}") for name in "UVT")
    np.testing.assert_allclose(U * np.sqrt(T[:, 0]) @ V.T, A, atol=1e-8)
    np.testing.assert_allclose(T[:, 1], compute_lapack_singular_values(A) ** 2)


def test_boolean_flag_does_not_consume_file_argument(run_command):
    assert run_command("lanczos", "--debug", SMALL_MATRIX_PATH, "--max_iter", 2, "--matrixmarket=false")[0] == 0


def test_graphlab_flags_read_ids_as_indices(run_command, tmp_path):
    (tmp_path / "edges").write_text("1 1 3\n2 4 4\n")
    _, stdout, _ = run_command(
        "svd", tmp_path / "edges", "--nsv=2", "--tol=1e-6", "--rows=3", "--cols=6", "--input_file_offset=1", "--json"
    )
    assert json.loads(stdout)["shape"] == [3, 6]
    np.testing.assert_allclose(json.loads(stdout)["singular_values"], [4, 3])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".mtx", ".npz"])
def test_written_factors_reconstruct_matrix(suffix, ratings_path, run_command, tmp_path):
    status, stdout, _ = run_command("svd", ratings_path, "-k", 3, "-o", tmp_path / f"out{suffix}")
    assert status == 0
    assert "1 repeated" in stdout
    names = [tmp_path / f"out.{name}{suffix}" for name in ("U", "s", "V")]
    if suffix == ".npz":
        U, s, Vt = graphsvd.load(tmp_path / "out.npz")
    elif suffix == ".mtx":
        U, s, Vt = (scipy.io.mmread(names[0]), scipy.io.mmread(names[1])[:, 0], scipy.io.mmread(names[2]).T)
    else:
        left, values, right = map(pd.read_csv if suffix == ".csv" else pd.read_parquet, names)
        assert left["id"].tolist() == ["$u^$", "007", "'=cmd" if suffix == ".csv" else "=cmd"]
        U, s, Vt = left.iloc[:, 1:].to_numpy(), values["singular_value"].to_numpy(), right.iloc[:, 1:].to_numpy().T
    np.testing.assert_allclose(U * s @ Vt, [[0, 250, 0, -1], [3, 0, 100, 0], [1.5, 0, 0, 2]], atol=1e-10)


@pytest.mark.parametrize("k", [1, 2])
def test_plot_is_not_blank(k, ratings_path, run_command, tmp_path):
    assert run_command("pca", ratings_path, "-k", k, "--plot", tmp_path / "p.png")[0] == 0
    assert imread(tmp_path / "p.png").std() > 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["svd", "missing.mtx", "-k", 1], "missing.mtx"),
        (["svd", "a.mtx", "-k", 6], "from 1 to 5"),
        (["svd", "a.mtx", "-k", "few"], "not a number"),
        (["svd", "a.mtx", "-k", "nan"], "k must be"),
        (["svd", "a.mtx"], "-k"),
        (["svd", "a.mtx", "-k", 1, "--nope"], "--nope"),
        (["svd", "a.mtx", "-k", 1, "-o", "no/directory.npz"], "does not exist"),
        (["svd", "a.mtx", "-k", 1, "-o", "out.xlsx"], ".parquet"),
        (["svd", "a.U.mtx", "-k", 1, "-o", "a.mtx"], "input"),
        (["svd", "a.mtx", "-k", 1, "--checkpoint", "a.mtx"], "input"),
        (["svd", "a.mtx", "-k", 1, "--plot", "p.doc"], ".png"),
        (["svd", "a.mtx", "-k", 1, "--workers", 2], "convert"),
        (["svd", "a.mtx", "-k", 1, "--workers", 2, "--device", "cuda"], "--device cuda"),
        (["lanczos", "a.mtx", "--iterations", 5], "from 0 to 4"),
        (["convert", "a.mtx", "a.mtx"], "input"),
        (["factorize"], "factorize"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(arguments, cause, run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.mtx", "a.U.mtx"):
        shutil.copy(SMALL_MATRIX_PATH, name)
    status, _, stderr = run_command(*arguments)
    assert (status, stderr.count("\n")) == (2, 1)
    assert cause in stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [SMALL_MATRIX_PATH.read_bytes()] * 2


def test_every_encoding_of_one_matrix_gives_same_values(shared_data, run_command):
    files = list((shared_data / "same_matrix").iterdir())
    assert files
    for file in files:
        values = json.loads(run_command("svd", file, "-k", 3, "--json")[1])["singular_values"]
        np.testing.assert_allclose(
            values, [250.0020001200097, 100.04499999721553, 2.4995822754552943], err_msg=file.name
        )


def test_every_invalid_file_is_rejected_in_one_line(shared_data, run_command):
    files = list((shared_data / "refused").iterdir())
    assert files
    for file in files:
        status, stdout, stderr = run_command("svd", file, "-k", 1)
        assert (status, stdout, stderr.count("\n")) == (2, "", 1), file.name


def test_info_reports_shape_and_degrees(ratings_path, run_command):
    report = json.loads(run_command("info", ratings_path, "-k", 2, "--json")[1])
    assert (report["shape"], report["nnz"]) == ([3, 4], 6)
    assert report["degrees"]["columns"] == {
        "empty": 0,
        "mean": 1.5,
        "least": 1,
        "median": 2,
        "90%": 2,
        "99%": 2,
        "most": 2,
    }
    assert "needs about" in run_command("info", ratings_path)[1]


def test_convert_keeps_ids_and_values(ratings_path, run_command, tmp_path):
    assert run_command("convert", ratings_path, tmp_path / "t.parquet")[0] == 0
    before, after = graphsvd.read(ratings_path), graphsvd.read(tmp_path / "t.parquet")
    assert after.row_ids.tolist() == before.row_ids.tolist()
    assert (after.matrix != before.matrix).nnz == 0


def test_selftest_passes(run_command):
    status, stdout, _ = run_command("selftest")
    assert (status, stdout.splitlines()[-1]) == (0, "7 of 7 checks passed")


@pytest.mark.parametrize("factor_index", [0, 1, 2])
def test_selftest_detects_an_error_in_each_factor(run_command, monkeypatch, factor_index):
    solve = graphsvd.svd

    def solve_inaccurately(*args):
        return [factor * (1 + 1e-6 * (index == factor_index)) for index, factor in enumerate(solve(*args))]

    monkeypatch.setattr(graphsvd, "svd", solve_inaccurately)
    status, stdout, _ = run_command("selftest", "--json", "--threads", 1)
    checks = json.loads(stdout)["checks"]
    assert status == 1
    assert [check["solver"] for check in checks if not check["passed"]] == ["svd"] * 3
