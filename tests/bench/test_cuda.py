"""`bench`, `selftest` and the solve commands with --device cuda, on a mock of CuPy."""

import json
import sys
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse.linalg

from graphsvd.bench import cases, selftest, trial, workers, workloads
from graphsvd.inputs import devices
from tests.mock_cupy import DeviceSparse, install_mock_cupy, unwrap_value, wrap_value
from tests.support import compute_lapack_singular_values


@pytest.fixture
def cupy(monkeypatch):
    """Extend the mock, run trials in this process, and log GPU solves and synchronisations in `cupy.events`."""
    cupy = install_mock_cupy(monkeypatch)
    cupy.__version__, cupy.__spec__, cupy.events = "14.2.0", ModuleSpec("cupy", None), []
    cupy.cuda.runtime.getDeviceProperties = lambda _: {"name": b"Mock GPU", "totalGlobalMem": 2**33}
    cupy.cuda.Device = lambda: SimpleNamespace(id=0, synchronize=lambda: cupy.events.append("synchronize"))
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0, total_bytes=lambda: 1024)
    sys.modules["cupyx.scipy.sparse"].csr_matrix = lambda A: DeviceSparse(A.copy(), is_wrapper=True)

    def run_svds(A, k, *, tol):
        cupy.events.append("svds")
        cupy.svds_tolerance = tol
        return map(wrap_value, scipy.sparse.linalg.svds(unwrap_value(A), k, rng=0))

    def run_eigsh(A, k, *, which, tol):
        return map(wrap_value, scipy.sparse.linalg.eigsh(unwrap_value(A), k, which=which, rng=0))

    def open_logged_source(A, device, open_source=devices.open_source):
        if device == "cuda" or devices.is_on_gpu(A):
            cupy.events.append("solve")
        return open_source(A, device)

    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse.linalg", SimpleNamespace(svds=run_svds, eigsh=run_eigsh))
    monkeypatch.setattr(devices, "open_source", open_logged_source)
    monkeypatch.setattr(workers.WorkerPool, "run_trial", lambda _, request, *__: trial.run_trial(request, nullcontext))
    monkeypatch.setattr(trial, "MIN_TOTAL_SECONDS", 0)
    monkeypatch.setattr(trial, "PAUSE_SECONDS", 0)
    return cupy


@pytest.mark.parametrize("version", ["14.2.0", "14.3.0"])
def test_bench_compares_gpu_solver_with_cupy_at_the_same_residual(run_command, cupy, version):
    cupy.__version__ = version
    status, stdout, _ = run_command("bench", "sparse:60x40", "-k", 3, "--device", "cuda", "--json")
    report = json.loads(stdout)
    gpu, cpu, peer = trials = report["benchmarks"][0]["trials"]
    assert (status, report["machine"]["gpu"]["name"]) == (0, "Mock GPU")
    assert [row["solver"] for row in trials] == ["svd-cuda", "svd", "cupy-svds"]
    assert {row["outcome"] for row in trials} == {"correct"}
    [summary] = report["summaries"]
    assert summary["geometric_mean"] == pytest.approx(peer["seconds"] / gpu["seconds"])
    assert summary["rows"][0]["cpu_seconds"] == cpu["seconds"]
    assert summary["rows"][0]["upload_seconds"] == gpu["upload_seconds"] > 0
    kth_value = compute_lapack_singular_values(workloads.build_workload("sparse:60x40"))[2]
    assert cupy.svds_tolerance == pytest.approx(1e-8 * (kth_value**2 if version == "14.2.0" else 1), rel=1e-9, abs=0)
    # Each solver has a warm-up, and every solve ends with a synchronisation.
    assert cupy.events.count("solve") == 1 + len(gpu["times"])
    assert cupy.events.count("svds") > len(peer["times"])
    following_events = {cupy.events[index + 1] for index, event in enumerate(cupy.events) if event != "synchronize"}
    assert following_events == {"synchronize"}


def test_bench_defaults_to_gpu_group_and_prints_card(run_command, cupy, monkeypatch):
    group = [cases.Case(name, 3, ("eigen",), "graphs") for name in ("grid:5x6", "neighbours:30")]
    monkeypatch.setitem(cases.GROUPS, "gpu", lambda: group)
    status, stdout, _ = run_command("bench", "--device", "cuda")
    assert status == 0
    for expected in ("eigen-cuda beside", "cupy-eigsh", "upload", "on the CPU", "Geometric mean of 2", "Mock GPU"):
        assert expected in stdout


def test_selftest_runs_every_check_on_the_device(run_command, cupy, monkeypatch):
    # The mock interprets GPU kernels, so the matrices must be small.
    for name, size in {"MIN_NNZ": 2**12, "NNZ_PER_THREAD": 1, "COLUMN_COUNT": 40, "DENSE_SHAPE": (200, 40)}.items():
        monkeypatch.setattr(selftest, name, size)
    status, stdout, _ = run_command("selftest", "--device", "cuda", "--threads", 1)
    assert (status, stdout.splitlines()[-1]) == (0, "14 of 14 checks passed on Mock GPU")
    assert cupy.events.count("solve") == 14


@pytest.mark.parametrize("command", ["svd", "pca", "eigen"])
def test_commands_solve_on_the_device(run_command, cupy, tmp_path, command):
    scipy.sparse.save_npz(tmp_path / "a.npz", workloads.build_workload("laplacian:20"))
    arguments = command, tmp_path / "a.npz", "-k", 2, "--json", "-o", tmp_path / "result.csv"
    field = "eigenvalues" if command == "eigen" else "singular_values"
    cpu_values, gpu_values = (
        json.loads(run_command(*arguments, "--device", name)[1])[field] for name in ("cpu", "CUDA")
    )
    assert cupy.events == ["solve"]
    np.testing.assert_allclose(gpu_values, cpu_values)


@pytest.mark.parametrize("arguments", ["svd missing.npz -k 1", "eigen missing.npz -k 1", "bench", "selftest"])
def test_missing_cupy_is_reported_in_one_line(run_command, monkeypatch, arguments):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "graphsvd.backends.array.cuda", raising=False)
    status, stdout, stderr = run_command(*arguments.split(), "--device", "cuda")
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert "cupy is not installed" in stderr
