"""Initial vectors, ratios of the variance, product limits, progress and memory estimates."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import graphsvd
from graphsvd.api import describe
from graphsvd.inputs import resolution
from graphsvd.solvers.plan import Method
from tests.support import (
    assert_orthonormal,
    assert_svd_invariants,
    compute_lapack_singular_values,
    compute_true_residuals,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    force_method,
    standardise_columns,
)

SHAPE = (4000, 3000)
VALUES = np.arange(1, 3001) ** -0.25


@pytest.fixture(scope="module", params=[SHAPE, SHAPE[::-1]], ids=["tall", "wide"])
def A(request):
    return create_matrix_with_spectrum(request.param, VALUES)


def test_start_extends_k_with_fewer_products(backend, A):
    first, fresh = graphsvd.svd(A, 90), graphsvd.svd(A, 96)
    extended = graphsvd.svd(A, 96, start=first)
    assert_svd_invariants(A, extended, VALUES)
    assert extended.products < fresh.products
    np.testing.assert_allclose(extended.Vt[:90], first.Vt, atol=1e-6)


def test_start_may_hold_more_than_k(A):
    assert_svd_invariants(A, graphsvd.svd(A, 5, start=graphsvd.svd(A, 20)), VALUES)


def test_a_start_that_still_verifies_cannot_hide_new_larger_values(backend, A):
    grown = VALUES.copy()
    grown[2000:2003] = 5, 0.9, 0.8
    changed = create_matrix_with_spectrum(A.shape, grown)
    assert_svd_invariants(changed, graphsvd.svd(changed, 6, start=graphsvd.svd(A, 6)), grown)


@pytest.mark.parametrize("shape", [SHAPE, (4100, 2900)])
def test_a_start_from_another_matrix_only_seeds(A, shape):
    stale = graphsvd.pca(create_random_sparse(shape, dtype="complex64"), 4)
    assert_svd_invariants(A, graphsvd.svd(A, 6, start=stale), VALUES)


@pytest.mark.parametrize("ratio", [0.05, 0.5, 0.9, 0.999999])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("form", [sp.csr_array, aslinearoperator])
@pytest.mark.parametrize("method", Method)
def test_variance_ratio_selects_the_smallest_rank_that_explains_it(ratio, center, form, method):
    A = create_matrix_with_spectrum((900, 150), VALUES[:150] ** 2)
    standardised = standardise_columns(A, center)
    values = compute_lapack_singular_values(standardised)
    with force_method(method):
        result = graphsvd.svd(form(A), ratio, center=center)
    assert len(result.s) == 1 + np.searchsorted(np.cumsum(values**2) / np.sum(values**2), ratio)
    assert result.explained_variance_ratio.sum() >= ratio
    assert_svd_invariants(standardised, result, values)


def test_variance_ratio_of_zero_matrix_gives_one_triplet(force_lanczos):
    assert graphsvd.svd(sp.csr_array((50, 40)), 0.9).s.tolist() == [0]


@pytest.mark.parametrize("max_products", [1, 200])
def test_exceeding_max_products_raises_with_true_residuals(backend, A, max_products):
    with pytest.raises(graphsvd.NotConverged, match="max_products") as raised:
        graphsvd.svd(A, 30, max_products=max_products)
    result = raised.value.result
    assert (result.converged, len(result.s)) == (False, 30)
    np.testing.assert_allclose(result.residuals, compute_true_residuals(A, *result), rtol=1e-6, atol=1e-13)
    assert_orthonormal(result.U)


def test_inexact_products_stop_early_and_say_so(A):
    rounded = [lambda x, M=M: (M @ x).astype(np.float32).astype(float) for M in (A, A.T)]
    with pytest.raises(graphsvd.NotConverged, match="inexact") as raised:
        graphsvd.svd(LinearOperator(A.shape, *rounded, dtype=float), 3, tol=1e-13)
    assert raised.value.result.products < 10_000


def test_progress_reaches_a_function_and_is_otherwise_silent(A, capfd):
    steps = []
    result = graphsvd.svd(A, 10, progress=steps.append)
    assert [step.step for step in steps] == list(range(1, len(steps) + 1))
    assert steps[0].converged < steps[-1].converged == steps[-1].k == 10
    assert steps[-1].products == result.products
    assert capfd.readouterr() == ("", "")


def test_progress_true_draws_on_stderr(A, capfd):
    graphsvd.svd(A, 10, progress=True)
    out, err = capfd.readouterr()
    assert out == ""
    assert "10 of 10" in err


@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize(
    "create_matrix",
    [lambda: create_random_sparse((90_000, 20_000)), lambda: create_power_law_matrix((200_000, 90_000), 90_000)],
)
def test_the_memory_estimate_is_within_a_quarter(create_matrix, k):
    graph = graphsvd.Graph(create_matrix())
    graphsvd.svd(graph, k)  # compiling allocates too
    tracemalloc.start()
    graphsvd.svd(graph, k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert describe.estimate_memory(resolution.resolve_input(graph), k)["vectors"] == pytest.approx(peak, rel=0.25)


def test_a_mostly_empty_matrix_is_solved_in_the_memory_that_info_gives(monkeypatch):
    rng = np.random.default_rng(0)
    A = sp.csr_array((rng.random(20_000) ** -0.5, rng.integers(2_000_000, size=(2, 20_000))), (2_000_000, 2_000_000))
    required_bytes = describe.estimate_memory(resolution.resolve_input(A), 10)["total"]
    monkeypatch.setattr("graphsvd.backends.cpu.runtime.memory.get_memory_limit", lambda: required_bytes)
    assert graphsvd.svd(A, 10).converged
    monkeypatch.setattr("graphsvd.backends.cpu.runtime.memory.get_memory_limit", lambda: required_bytes - 1)
    with pytest.raises(graphsvd.InputError, match=f"needs {required_bytes / 1e9:.1f} GB"):
        graphsvd.svd(A, 10)
