"""Resuming an interrupted solve, on the same back end or another, and from the files of earlier releases."""

import shutil
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from tests.backend_support import select_backend
from tests.support import (
    ROOT,
    assert_svd_invariants,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
)

SHAPE = (4000, 3000)
VALUES = np.arange(1, 3001) ** -0.25


@pytest.fixture(scope="module", params=[SHAPE, SHAPE[::-1]], ids=["tall", "wide"])
def A(request):
    return create_matrix_with_spectrum(request.param, VALUES)


def interrupt_solve(A, k, path, product_count, **options):
    def raise_interrupt(step):
        if step.products >= product_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graphsvd.svd(A, k, checkpoint=path, progress=raise_interrupt, **options)


def test_checkpoint_resumes_and_is_removed_at_the_end(backend, A, tmp_path):
    path, uninterrupted_steps, steps = tmp_path / "solve.ckpt", [], []
    graphsvd.svd(A, 40, progress=uninterrupted_steps.append)
    interrupt_solve(A, 40, path, uninterrupted_steps[-3].products)
    assert_svd_invariants(A, graphsvd.svd(A, 40, checkpoint=path, progress=steps.append), VALUES)
    assert len(steps) < 0.6 * len(uninterrupted_steps)
    assert not list(tmp_path.iterdir())


def test_checkpoint_of_another_solve_is_rejected_and_kept(A, tmp_path):
    path = tmp_path / "solve.ckpt"
    interrupt_solve(A, 40, path, 600, tol=1e-14)
    saved, other = path.read_bytes(), A.copy()
    other.data[7] += 1e-9
    for matrix, options, message in [
        (other, {}, "different matrix"),
        (A, {"tol": 1e-6}, "options"),
        (A, {"center": True}, "options"),
    ]:
        with pytest.raises(graphsvd.InputError, match=message):
            graphsvd.svd(matrix, 40, checkpoint=path, **{"tol": 1e-14} | options)
    assert path.read_bytes() == saved
    path.write_text("my notes")
    with pytest.raises(graphsvd.InputError, match="not saved by graphsvd"):
        graphsvd.svd(A, 40, checkpoint=path)
    assert path.read_text() == "my notes"


def test_a_checkpoint_keeps_the_triplets_that_earlier_runs_locked(tmp_path):
    values = np.concatenate([np.full(8, 2.0), [1.5], 1 - np.arange(1500) / 3000])  # Multiplicity forces a second run.
    A, path, steps = create_matrix_with_spectrum((2000, 1600), values), tmp_path / "solve.ckpt", []
    graphsvd.svd(A, 9, progress=steps.append)
    with mock.patch("graphsvd.api.checkpoint.SAVE_INTERVAL_FACTOR", 0):
        interrupt_solve(A, 9, path, steps[-3].products)
    assert np.load(path)["locked"].shape == (1600, 9)
    assert_svd_invariants(A, graphsvd.svd(A, 9, checkpoint=path), values)


@pytest.mark.parametrize("version", [1, 2])
def test_checkpoint_of_earlier_version_resumes(version, tmp_path, force_lanczos):
    values, steps, fixture = 1 - np.arange(400) / 512, [], ROOT / f"tests/fixtures/checkpoint_v{version}.npz"
    A, path = sp.diags_array(values, format="csr"), shutil.copy(fixture, tmp_path)
    with pytest.raises(graphsvd.InputError, match="different matrix"):
        graphsvd.svd(A[::-1, ::-1], 2, checkpoint=path)
    assert_svd_invariants(A, graphsvd.svd(A, 2, checkpoint=path, progress=steps.append), values)
    assert steps[0].products > np.load(fixture)["products"] > 100
    assert steps[-1].products < graphsvd.svd(A, 2).products + 50


@pytest.mark.parametrize("create_matrix", [create_random_sparse, lambda shape: create_power_law_matrix(shape, 9000)])
@pytest.mark.parametrize(("first", "second"), [("cpu", "numpy"), ("numpy", "cpu")])
def test_checkpoint_moves_between_back_ends(first, second, create_matrix, tmp_path):
    A, path, steps = create_matrix((9000, 8000)), tmp_path / "solve.ckpt", []
    with pytest.MonkeyPatch.context() as monkeypatch:
        select_backend(first, monkeypatch)
        expected = graphsvd.svd(A, 30, tol=1e-13, progress=steps.append)
        interrupt_solve(A, 30, path, steps[-2].products, tol=1e-13)
    saved_products, steps = np.load(path)["products"], []
    with pytest.MonkeyPatch.context() as monkeypatch:
        select_backend(second, monkeypatch)
        assert_svd_invariants(A, graphsvd.svd(A, 30, tol=1e-13, checkpoint=path, progress=steps.append), expected.s)
    assert steps[0].products > saved_products


def test_checkpoint_of_variance_ratio_resumes(A, tmp_path):
    path, steps, resumed_steps = tmp_path / "solve.ckpt", [], []
    expected = graphsvd.svd(A, 0.1, progress=steps.append)
    interrupt_solve(A, 0.1, path, steps[-2].products)
    result = graphsvd.svd(A, 0.1, checkpoint=path, progress=resumed_steps.append)
    np.testing.assert_allclose(result.s, expected.s)
    assert len(resumed_steps) < len(steps) - 10


def test_version_1_checkpoint_with_another_hash_is_a_verified_start(tmp_path, force_lanczos):
    values, path = 1 - np.arange(400) / 512, tmp_path / "solve.npz"
    np.savez(path, **{**np.load(ROOT / "tests/fixtures/checkpoint_v1.npz"), "matrix": "the hash of other bits"})
    with pytest.raises(graphsvd.InputError, match="different matrix"):
        graphsvd.svd(sp.diags_array(values[::-1], format="csr"), 2, checkpoint=path)
    values[300] = 0.9995  # The saved vectors are almost zero here, so they cannot reveal this change.
    A = sp.diags_array(values, format="csr")
    assert_svd_invariants(A, graphsvd.svd(A, 2, checkpoint=path), values)
    assert not path.exists()
