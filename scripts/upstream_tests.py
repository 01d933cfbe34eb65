"""Run the installed SciPy's and scikit-learn's own tests on graphsvd's drop-in replacements.

    python scripts/upstream_tests.py [pytest options]

Each test module's `svds`, `eigsh`, `TruncatedSVD` and `PCA` are replaced with graphsvd's. If a test expects an error or
a warning that is absent for a known reason, the difference is counted and the test continues, so that its numerical
checks still run. Any other failure makes the exit status non-zero.
"""

import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

import graphsvd
from graphsvd.sklearn import PCA, TruncatedSVD

DROP_INS = {"svds": graphsvd.svds, "eigsh": graphsvd.eigsh, "TruncatedSVD": TruncatedSVD, "PCA": PCA}
TEST_FILES = {
    "scipy": ["sparse/linalg/_eigen/tests/test_svds.py", "sparse/linalg/_eigen/arpack/tests/test_arpack.py"],
    "sklearn": ["decomposition/tests/test_truncated_svd.py", "decomposition/tests/test_pca.py"],
}
# The other tests in test_arpack.py cover `eigs` and ARPACK's wrappers.
EIGSH_TEST_PATTERN = r"test_(symmetric_|hermitian_|eigsh_|parallel_threads|reentering)"

EXCLUDED_TESTS = {
    "test_symmetric_no_convergence": "its matrix is small enough to be solved directly, so maxiter is never reached",
    "test_reentering": "its operator is not linear, so eigsh rejects it as not symmetric",
    "test_eigsh_for_k_greater": "its matrix is not symmetric, and it expects LAPACK's result bit for bit",
    "array_api": "only NumPy and SciPy arrays are supported",
    "test_pca_svd_solver_auto": "it reads the private name of the solver that scikit-learn selected",
}
DIFFERENT_MESSAGE = "invalid input raises InputError, with graphsvd's own message"
NO_LOBPCG_WARNING = "LOBPCG is not used, so it does not warn"
# For each reason why an expected exception may be absent, a pattern for the end of the tests' ids.
ABSENT_EXCEPTIONS = {
    "the number of components may be min(m, n)": (
        r"test_svds_input_validation_k_1\[3\]|test_too_many_components\[arpack-55\]"
        r"|test_pca_validation\[arpack-2-.*\]"
    ),
    "a small matrix is solved directly, with no seed and no iterations": (
        r"test_svd_v0|test_svd_rng|test_svd_rng_3|test_svd_maxiter"
    ),
    "svds accepts an integer or (n, 1) v0, as eigsh does": r"test_svds_input_validation_v0_[123](\[.*\])?",
    "every svd_solver takes sparse input, 0 and 'mle'": (
        r"test_sparse_pca_solver_error\[.*\]|test_n_components_mle_error\[.*\]"
        r"|test_pca_validation\[(arpack|randomized)-0-.*\]"
    ),
}


class PytestProxy:
    """Replaces the `pytest` module inside one test, and counts the known differences."""

    def __init__(self, test_id: str, difference_counts: Counter[str]) -> None:
        self.test_id, self.difference_counts = test_id, difference_counts

    def __getattr__(self, name: str) -> Any:
        return getattr(pytest, name)

    @contextmanager
    def raises(self, expected: type[Exception], match: str | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, expected) and re.search(match or "", str(error)):
                return
            if not (isinstance(error, graphsvd.InputError) and expected in (ValueError, TypeError)):
                raise
            self.difference_counts[DIFFERENT_MESSAGE] += 1
        else:
            reasons = [reason for reason, ids in ABSENT_EXCEPTIONS.items() if re.search(f"::({ids})$", self.test_id)]
            if not reasons:
                pytest.fail(f"did not raise {expected.__name__}")
            self.difference_counts[reasons[0]] += 1

    @contextmanager
    def warns(self, *expected: Any, **options: Any) -> Iterator[None]:
        if "LOBPCG" in self.test_id:
            self.difference_counts[NO_LOBPCG_WARNING] += 1
            yield
        else:
            with pytest.warns(*expected, **options):
                yield


class DropInPlugin:
    def __init__(self) -> None:
        self.difference_counts: Counter[str] = Counter()

    @pytest.fixture(autouse=True)
    def use_graphsvd(self, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
        names = DROP_INS.keys() & vars(request.module).keys()
        assert names, f"{request.module.__name__} no longer imports anything that graphsvd replaces"
        for name in names:
            monkeypatch.setattr(request.module, name, DROP_INS[name])
        monkeypatch.setattr(request.module, "pytest", PytestProxy(request.node.nodeid, self.difference_counts))

    @pytest.fixture
    def num_parallel_threads(self) -> int:
        """SciPy's conftest.py defines this fixture, but it is not loaded."""
        return 1

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [
            item for item in items if item.path.name != "test_arpack.py" or re.match(EIGSH_TEST_PATTERN, item.name)
        ]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("known differences")
        for reason, count in self.difference_counts.most_common():
            terminalreporter.line(f"{count:5}  {reason}")
        for name, reason in EXCLUDED_TESTS.items():
            terminalreporter.line(f"not run: {name}: {reason}")


def main(pytest_options: list[str]) -> int:
    paths = []
    for package, files in TEST_FILES.items():
        spec = find_spec(package)
        assert spec and spec.origin
        paths += [str(Path(spec.origin).parent / file) for file in files]
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory, "pytest.ini")  # It replaces graphsvd's own configuration.
        config_path.write_text("[pytest]\nfilterwarnings = ignore::pytest.PytestUnknownMarkWarning\n")
        arguments = ["-c", str(config_path), "-q", "-p", "no:cacheprovider"]
        arguments += ["-p", "no:xdist"]  # Its workers would not load the plugin.
        arguments += ["--noconftest", "-p", "sklearn.conftest", "-k", f"not ({' or '.join(EXCLUDED_TESTS)})"]
        return pytest.main([*arguments, *paths, *pytest_options], plugins=[DropInPlugin()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
