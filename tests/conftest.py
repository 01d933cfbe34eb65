from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Third-party sample files that are kept beside the repository, not in it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the third-party sample files are not here")
    return directory


@pytest.fixture
def force_lanczos():
    """Send even the smallest matrix through the Lanczos iteration."""
    from graphsvd.solvers.plan import Method
    from tests.support import force_method

    with force_method(Method.LANCZOS):
        yield


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("CuPy or a CUDA GPU is not available")


@pytest.fixture(params=["cpu", "numpy", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, monkeypatch):
    """Run every solve of the test on each back end in turn: the graph engine, NumPy with SciPy, and CuPy."""
    from tests.backend_support import select_backend

    return select_backend(request.param, monkeypatch)


@pytest.fixture
def run_command(capsys):
    """Run the command in this process, and return its exit status, stdout and stderr."""
    from graphsvd.cli import main

    def run_main(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run_main
