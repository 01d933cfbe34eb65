"""`svd(which="smallest")` against planted spectra and LAPACK."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import graphsvd
from graphsvd.solvers import plan
from tests.strategies import draw_matrix, scale_examples
from tests.support import (
    assert_orthonormal,
    compute_lapack_singular_values,
    create_matrix_with_spectrum,
    create_random_sparse,
    is_single,
    standardise_columns,
    to_dense,
)


@pytest.fixture
def force_iteration(monkeypatch):
    monkeypatch.setattr(plan, "MAX_DENSE_ENTRIES", 0)


def assert_smallest_triplets(A, result, spectrum):
    U, s, Vt = result
    expected, floor = np.sort(spectrum)[: len(s)], 100 * np.finfo(s.dtype).eps * max(spectrum)
    limits = np.maximum((1e-5 if is_single(s.dtype) else 1e-8) * expected, floor)
    assert result.converged is True
    assert (np.abs(s - expected) <= 2 * limits).all(), (s, expected)
    U, V = to_dense(U), to_dense(Vt).conj().T
    residuals = np.hypot(np.linalg.norm(A @ V - U * s, axis=0), np.linalg.norm(A.conj().T @ U - V * s, axis=0))
    assert (residuals <= 1.001 * limits).all(), residuals / limits
    assert (np.abs(result.residuals - residuals) <= floor / 4 + 1e-3 * residuals).all()
    assert_orthonormal(result.U)
    assert_orthonormal(Vt.conj().T)


@pytest.mark.parametrize("shape", [(900, 600), (600, 600), (600, 900)], ids=str)
@pytest.mark.parametrize(
    "small_values",
    [[0.01, 0.02, 0.02, 0.03], [1e-12, 1e-9, 1e-6, 1e-4], [0, 0, 0, 0.01], [0] * 12],
    ids=["repeated", "lost by squaring", "rank deficient", "nullity above k"],
)
def test_planted_small_values(backend, force_iteration, shape, small_values):
    spectrum = np.concatenate([small_values, np.linspace(0.2, 1, 600 - len(small_values))])
    A = create_matrix_with_spectrum(shape, spectrum)
    assert_smallest_triplets(A, graphsvd.svd(A, 4, which="smallest"), spectrum)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_centred_matrix_with_empty_columns(force_iteration, dtype):
    A = sp.hstack([create_random_sparse((800, 200), dtype=dtype), sp.csr_array((800, 2), dtype=dtype)], "csr")
    centred = standardise_columns(A)
    assert_smallest_triplets(centred, graphsvd.pca(A, 5, which="smallest"), compute_lapack_singular_values(centred))


@scale_examples(40)
@given(draw_matrix(), st.sampled_from([sp.csr_array, np.array]), st.data())
def test_small_matrices_match_lapack(A, form, data):
    result = graphsvd.svd(form(A), data.draw(st.integers(1, min(A.shape))), which="smallest")
    assert_smallest_triplets(to_dense(A), result, compute_lapack_singular_values(A))


@scale_examples(30)
@given(draw_matrix(), st.data())
def test_iteration_returns_the_smallest_values_or_raises(force_iteration, A, data):
    k = data.draw(st.integers(1, min(*A.shape, 12)))
    spectrum = compute_lapack_singular_values(A)
    try:
        result = graphsvd.svd(sp.csr_array(A), k, which="smallest", max_products=20_000)
    except graphsvd.NotConverged:
        assert spectrum[-1] < 1e-2 * spectrum[0]  # Only an ill-conditioned matrix may fail.
    else:
        assert_smallest_triplets(to_dense(A), result, spectrum)


def test_ill_conditioned_matrix_is_solved_directly_if_small_and_raises_otherwise(monkeypatch):
    spectrum = np.geomspace(1e-10, 1, 400)
    A = create_matrix_with_spectrum((400, 400), spectrum)
    assert_smallest_triplets(A, graphsvd.svd(A, 3, which="smallest"), spectrum)
    monkeypatch.setattr(plan, "MAX_DENSE_ENTRIES", 0)
    with pytest.raises(graphsvd.NotConverged) as raised:
        graphsvd.svd(A, 3, which="smallest", max_products=5000)
    assert raised.value.result.products < 5500


@pytest.mark.parametrize("options", [{"which": "SM"}, {"k": 0.5}, {"method": "randomized"}], ids=str)
def test_invalid_option_is_named(options):
    with pytest.raises(graphsvd.InputError, match=next(iter(options))):
        graphsvd.svd(np.eye(5), **{"k": 2, "which": "smallest"} | options)


def test_command_selects_the_smallest_values(tmp_path, run_command):
    np.save(tmp_path / "A.npy", np.diag([3.0, 1, 2]))
    output = run_command("svd", tmp_path / "A.npy", "-k", 2, "--which", "smallest", "--json")[1]
    np.testing.assert_allclose(json.loads(output)["singular_values"], [1, 2])
