import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from tests.support import DATASETS, compute_lapack_singular_values, create_matrix_with_spectrum

SMALL_MATRIX_PATH = DATASETS / "five_by_twelve.mtx"


@pytest.mark.parametrize(
    "flags",
    [
        ["13", "--max_iter=4", "--ncpus=2", "--float=true", "--scheduler=round_robin(max_iterations=20,block_size=1)"],
        ["--float", "--matrixmarket=true", "--scheduler", "round_robin(max_iterations=4)"],
    ],
)
def test_pmf_command_lines_match_lapack(run_command, flags):
    status, stdout, _ = run_command("lanczos", SMALL_MATRIX_PATH, *flags, "--json")
    assert (status, json.loads(stdout)["converged"]) == (0, [True] * 5)
    np.testing.assert_allclose(
        json.loads(stdout)["singular_values"],
        compute_lapack_singular_values(scipy.io.mmread(SMALL_MATRIX_PATH, spmatrix=False)),
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["0", "--max_iter=4"], "only 13"),
        (["--unittest=131"], "selftest"),
        (["--scheduler=round_robin"], "--iterations"),
    ],
)
def test_unsupported_pmf_arguments_are_named_in_the_error(run_command, flags, message):
    status, _, stderr = run_command("lanczos", SMALL_MATRIX_PATH, *flags)
    assert (status, message in stderr) == (2, True)


def test_every_value_is_accurate_or_marked(run_command, tmp_path):
    values = 1 / np.arange(1, 301)
    sp.save_npz(tmp_path / "a.npz", create_matrix_with_spectrum((400, 300), values))
    _, stdout, _ = run_command("lanczos", tmp_path / "a.npz", "--iterations", 12)
    rows = [line.split() for line in stdout.splitlines() if line.split()[0].isdigit()][-13:]
    unmarked_values = [float(row[1]) for row in rows if row[2] != "?"]
    assert 3 <= len(unmarked_values) < 13
    np.testing.assert_allclose(unmarked_values, values[: len(unmarked_values)], rtol=1e-8)
    assert "Not converged" in stdout and "lower is better" in stdout
