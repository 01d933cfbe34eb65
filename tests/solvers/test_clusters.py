"""Flat spectra, and clusters at the k-th value."""

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.interface.indexing import COLUMNS
from graphsvd.solvers.lanczos import filtering
from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.tall import TallOperator
from tests.support import assert_eigen_invariants, assert_svd_invariants, create_grid_graph

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("spread", [2e-6, 1e-7])
@pytest.mark.parametrize(("k", "cluster_size"), [(4, 27), (1, 10), (1, 100), (4, 100), (9, 60), (20, 100)])
def test_a_cluster_at_the_kth_value_does_not_stagnate(k, cluster_size, spread):
    slope = 1 - np.arange(3000) / 3000
    cluster = slope[k - 1] + np.random.default_rng(k).uniform(-spread, spread, cluster_size)
    values = np.concatenate([slope, cluster, np.full(11, slope[k])])
    A = sp.diags_array(values, format="csr")
    result = graphsvd.svd(A, k)
    assert_svd_invariants(A, result, values)
    assert result.products < 20_000


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-8), ("float32", 1e-5)])
def test_isolated_value_just_above_a_large_cluster_is_found(dtype, tol, seed):
    values = np.concatenate([np.ones(10_000), np.linspace(0, 0.9, 10_000), [1 + 10 * tol]])
    A = sp.diags_array(values.astype(dtype), format="csr")
    assert graphsvd.svd(A, 1, seed=seed).s[0] == pytest.approx(1 + 10 * tol, abs=2 * tol)
    assert graphsvd.eigen(A, 1, seed=seed).values[0] == pytest.approx(1 + 10 * tol, abs=2 * tol)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_filter_saves_most_of_the_steps_on_a_flat_spectrum(dtype, monkeypatch):
    A, spectrum = create_grid_graph(120, 131)
    A, filtered, plain = A.astype(dtype), [], []
    assert_eigen_invariants(A, graphsvd.eigen(A, 6, progress=filtered.append), spectrum)
    assert_svd_invariants(A, graphsvd.svd(A, 6), np.abs(spectrum))
    monkeypatch.setattr(filtering, "DEGREES", ())
    assert_eigen_invariants(A, graphsvd.eigen(A, 6, progress=plain.append), spectrum)
    assert len(filtered) < len(plain) / 2


def test_the_zero_of_a_flat_laplacian_reaches_the_rounding_floor():
    A, _ = create_grid_graph(60, 71)
    L = sp.diags_array(A.sum(axis=1)) - A
    spectrum = np.add.outer(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in (60, 71))).ravel()
    assert_eigen_invariants(L.tocsr(), graphsvd.eigen(L, 4, "smallest"), spectrum)


def test_filter_inversion_recovers_value_and_bounds_residual(backend):
    polynomial, rng = ChebyshevFilter(7, 0.4, 0.5), np.random.default_rng(0)
    eigenvalues = np.concatenate([[0.93], rng.uniform(-0.1, 0.92, 199)])
    vector = np.eye(200)[0] + 1e-6 * rng.standard_normal(200)
    A = TallOperator(backend.create_operator(backend.copy_from_host(np.diag(eigenvalues))))
    X, out = A.pack_columns(COLUMNS, backend.copy_from_host(vector[:, None])), A.allocate_panels(200, 1)
    polynomial.wrap_product(A.multiply_forward, A)(X, out)
    expected = np.polynomial.Chebyshev.basis(7)((eigenvalues - 0.4) / 0.5)
    np.testing.assert_allclose(backend.copy_to_host(out)[0, :, 0], expected * vector, rtol=1e-9, atol=1e-18)
    value, bound = polynomial.invert(expected[:1], np.linalg.norm((expected - expected[0]) * vector, keepdims=True))
    assert value == pytest.approx(0.93, rel=1e-12)
    assert 1 <= bound / np.linalg.norm((eigenvalues - 0.93) * vector) < 5
