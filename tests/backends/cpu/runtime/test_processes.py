"""Solves under different thread counts, forks, interrupts and states of the kernel cache."""

import multiprocessing
import shutil
import signal
import sys
import threading

import joblib
import pytest
import scipy.sparse as sp

import graphsvd
from tests.faults import run_python
from tests.support import DTYPES, ROOT, assert_bitwise_identical, create_power_law_matrix, create_random_sparse

A = create_random_sparse((9000, 7000))


def run_all_solvers(matrix, thread_count):
    run, result = (
        graphsvd.lanczos(matrix, 5, threads=thread_count),
        graphsvd.pca(matrix, 4, scale=True, tol=1e-2, threads=thread_count),
    )
    return [
        *graphsvd.svd(matrix, 4, threads=thread_count),
        *result,
        result.residuals,
        *graphsvd.pcafast(matrix, threads=thread_count),
        run.U,
        run.V,
        run.T,
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_are_bitwise_identical_at_any_thread_count(dtype):
    matrix = sp.vstack(
        [create_power_law_matrix((40_000, 30_000), 700_000, dtype), sp.csr_array([[0.3] * 30_000], dtype=dtype)], "csr"
    )
    expected = run_all_solvers(matrix, 1)
    for thread_count in (2, 3, 8):
        assert_bitwise_identical(expected, run_all_solvers(matrix, thread_count))


def solve_svd(_=None):
    return tuple(graphsvd.svd(A, 3, threads=2))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_forked_child_can_solve():
    expected = solve_svd()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_bitwise_identical(expected, pool.apply_async(solve_svd).get(120))


def test_joblib_workers_can_solve():
    expected = solve_svd()
    for result in joblib.Parallel(2)(joblib.delayed(graphsvd.svd)(A, 3) for _ in range(2)):
        assert_bitwise_identical(expected, result)


@pytest.mark.parametrize("early_import", ["import graphsvd", ""], ids=["imported first", "imported by the thread"])
def test_first_solve_in_thread_after_main_script_has_ended(early_import):
    code = f"""
        import threading
        {early_import}

        def solve_late():
            threading.main_thread().join()
            import graphsvd, numpy as np, scipy.sparse as sp
            print(graphsvd.svd(sp.diags_array(1 / np.arange(1, 50_000)), 2, threads=2).s.round(9))

        threading.Thread(target=solve_late).start()
    """
    assert run_python(code) == "[1.  0.5]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_caller_runs_all_tasks_if_no_thread_can_start():
    code = """
        import graphsvd, numpy as np, psutil, resource, scipy.sparse as sp, threading

        threading.stack_size(2**32)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**31,) * 2)
        print(graphsvd.svd(sp.diags_array(1 / np.arange(1, 50_000)), 2, threads=4).s.round(9), threading.active_count())
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1") == "[1.  0.5] 1"


def test_interrupt_stops_solve_and_next_solve_succeeds():
    expected, steps = solve_svd(), []

    def schedule_interrupt(step):
        steps.append(step)
        if len(steps) == 1:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            graphsvd.svd(
                sp.diags_array([1.0, 2, 1], offsets=[-1, 0, 1], shape=(100_000,) * 2),
                5,
                progress=schedule_interrupt,
                max_products=10**5,
            )
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert_bitwise_identical(expected, solve_svd())


@pytest.fixture
def package_copy(tmp_path):
    shutil.copytree(ROOT / "graphsvd", tmp_path / "graphsvd", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_generic_cpu_without_writable_cache_directory(package_copy):
    # A file in place of each cache directory also blocks root, unlike permissions.
    for directory in [package_copy / "graphsvd", *(package_copy / "graphsvd").rglob("*/")]:
        (directory / "__pycache__").touch()
    (package_copy / "home").touch()
    code = """
        import graphsvd, numpy as np, scipy.sparse as sp
        print(graphsvd.svd(sp.diags_array(1 / np.arange(1, 5000)), 2).s.round(9))
    """
    home = str(package_copy / "home")
    environment = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    assert run_python(code, package_copy, NUMBA_CPU_NAME="generic", **environment) == "[1.  0.5]"
    assert not list(package_copy.rglob("*.nbc"))


def test_source_change_replaces_stale_cache_entry(package_copy):
    constant = package_copy / "graphsvd/backends/cpu/graph/constant.py"
    (package_copy / "graphsvd/backends/cpu/engine/probe.py").write_text(
        "from graphsvd.backends.cpu.graph.constant import VALUE\n"
        "from graphsvd.backends.cpu.runtime.jit import kernel\n"
        "value = kernel(lambda: VALUE)\n"
    )
    code = "from graphsvd.backends.cpu.engine.probe import value; print(value())"
    for value in "3", "40":
        constant.write_text(f"VALUE = {value}\n")
        assert run_python(code, package_copy, NUMBA_CACHE_DIR="") == value
        assert len(list(package_copy.rglob("*.nbc"))) == 1


def test_help_imports_neither_numba_nor_scipy():
    code = """
        import sys
        from graphsvd.cli import COMMANDS, graphsvd
        for arguments in [[], *([name] for name in COMMANDS)]:
            graphsvd.main([*arguments, "--help"], standalone_mode=False)
        print({"numba", "scipy", "numpy"} & set(sys.modules))
    """
    assert run_python(code).endswith("set()")
