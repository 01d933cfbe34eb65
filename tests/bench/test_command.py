"""`graphsvd bench`, from its arguments to its report."""

import csv
import json
import multiprocessing

import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.image import imread

import graphsvd
from graphsvd.bench import cases, workloads


def list_trial_processes():
    """Other tests may leave joblib's reusable workers running, and those are of another class."""
    return [child for child in multiprocessing.active_children() if type(child) is multiprocessing.context.SpawnProcess]


def test_json_csv_and_plot_report_every_trial(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sp.save_npz("=1+1.npz", workloads.build_workload("ratings:100k"))
    arguments = "=1+1.npz", "-k", 5, "--threads", "1,2", "--repeats", 2, "--solvers", "arpack,svd,fbpca"
    status, stdout, _ = run_command("bench", *arguments, "--json", "--plot", "b.png", "--csv", "b.csv")
    report = json.loads(stdout)
    [benchmark] = report["benchmarks"]
    serial, parallel, *peers = trials = benchmark["trials"]
    assert status == 0
    assert (serial["threads"], parallel["threads"], serial["speedup"], serial["outcome"]) == (1, 2, 1, "correct")
    assert serial["residual"] == parallel["residual"] <= 1e-8
    assert all(serial["phases"][phase] > 0 for phase in ("build", "gather", "dense", "eigenproblem", "verify"))
    bounds = benchmark["speedup_bounds"]
    assert list(bounds) == ["16", "64"]
    assert 1 < bounds["16"] <= min(16, bounds["64"]) and bounds["64"] <= 64
    assert next(row for row in peers if row["solver"] == "fbpca")["value_error"] > 1e-4
    assert report["machine"]["versions"]["numpy"] == np.__version__
    [summary] = report["summaries"]
    peer_seconds = min(row["seconds"] for row in peers if row["outcome"] == "correct")
    assert summary["geometric_mean"] == pytest.approx(peer_seconds / min(serial["seconds"], parallel["seconds"]))
    assert imread("b.png").std() > 0.05
    with (tmp_path / "b.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["seconds"]) for row in rows] == [trial["seconds"] for trial in trials]
    assert float(rows[0]["speedup_bound_64"]) == bounds["64"]
    assert {row["matrix"] for row in rows} == {"./=1+1.npz"}
    assert not list_trial_processes()


def test_saved_graph_reports_bounds_and_warns_of_oversubscription(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    graphsvd.Graph(workloads.build_workload("web:50k")).save(tmp_path / "w.graph")
    status, stdout, _ = run_command("bench", tmp_path / "w.graph", "--threads", 2, "--repeats", 1, "--solvers", "svd")
    assert status == 0
    for expected in (" correct ", "gather", "upper bound", "64 cores", "GB/s", "numba", "more threads than"):
        assert expected in stdout


def test_group_prints_only_summaries(run_command, monkeypatch):
    group = [cases.Case(name, 3, ("svd", "propack"), "test table") for name in ("dense:300x40", "dense:40x300")]
    monkeypatch.setitem(cases.GROUPS, "small", lambda: group)
    status, stdout, _ = run_command("bench", "--group", "small", "--threads", 1)
    title, _, first_row, second_row, mean, *_ = stdout.splitlines()
    assert status == 0
    assert title == "svd beside its peer: test table"
    assert first_row.split()[:3] == ["dense:300x40", "float64", "propack"]
    assert second_row.split()[0] == "dense:40x300"
    assert mean.startswith("Geometric mean of 2")


def test_peer_that_times_out_is_not_run_again(run_command):
    # With `eigen` in the list, `eigsh` has a second accuracy level that could be tried.
    arguments = "grid:60x70", "-k", 30, "--solvers", "eigen,eigsh", "--threads", 1, "--repeats", 1
    status, stdout, _ = run_command("bench", *arguments, "--time-limit", 0.001, "--json")
    outcomes = [(row["solver"], row["outcome"]) for row in json.loads(stdout)["benchmarks"][0]["trials"]]
    assert (status, outcomes) == (0, [("eigen", "correct"), ("eigsh", "stopped")])
    assert not list_trial_processes()


def test_weak_scaling_grows_matrix_with_thread_count(run_command):
    arguments = "dense:500x40", "--weak", "--threads", "2,4", "--solvers", "svd", "--json"
    status, stdout, _ = run_command("bench", *arguments)
    first, second = json.loads(stdout)["weak_scaling"]
    assert status == 0
    assert (first["threads"], first["nnz"], first["efficiency"]) == (2, 20_000, 1)
    assert (second["threads"], second["nnz"]) == (4, 40_000)


def test_graphsvd_failure_sets_exit_status_and_skips_peers(run_command):
    status, stdout, _ = run_command("bench", "sparse:50x40", "--solvers", "eigen,eigsh", "--threads", 1)
    assert status == 1
    assert "eigen on 1 failed" in stdout
    assert "eigsh" not in stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("nothing", "neither a file"),
        ("--group huge", "large, scaling"),
        ("ratings:10k dense:12", "rows and columns"),
        ("--solvers svd,eigsh", "eigenvalues"),
        ("--solvers svd,lapack", "'lapack'"),
        ("--solvers cupy-svds", "cupy"),
        ("grid --center", "--center"),
        ("--solvers pcafast --which smallest", "--which smallest"),
        ("elements --solvers svd", "mass matrix"),
        ("complex:20x20 --solvers estimator", "complex"),
        ("words", "GRAPHSVD_GCIDE"),
        ("words:4M", "real text"),
        ("--weak --peers", "--weak"),
        ("-k 3,many", "-k"),
        ("sparse:20x20 -k 21", "from 1 to 20"),
        ("--csv no/such/directory.csv", "does not exist"),
    ],
)
def test_invalid_arguments_print_one_line(run_command, monkeypatch, arguments, expected):
    monkeypatch.setenv("GRAPHSVD_GCIDE", "missing.dict.dz")
    status, stdout, stderr = run_command("bench", *arguments.split())
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert expected in stderr
