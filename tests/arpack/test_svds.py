"""`svds` against SciPy's conventions and LAPACK's values."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as scipy_linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from graphsvd import InputError, NotConverged, svds
from tests.support import create_matrix_with_spectrum


@pytest.fixture(scope="module")
def A():
    """A matrix that is too large for a direct solve."""
    return sp.random_array((20_000, 300), density=0.01, format="csr", rng=0)


@pytest.fixture(scope="module")
def spectrum(A):
    return np.sqrt(np.linalg.eigvalsh((A.T @ A).toarray()))  # A is well conditioned, so squaring is accurate.


def compute_residuals(A, u, s, vh):
    v = vh.conj().T
    return np.hypot(np.linalg.norm(A @ v - u * s, axis=0), np.linalg.norm(A.conj().T @ u - v * s, axis=0))


def test_signature_starts_with_scipy_parameters():
    actual, expected = (
        [(name, parameter.default) for name, parameter in inspect.signature(function).parameters.items()][:11]
        for function in (svds, scipy_linalg.svds)
    )
    assert actual == expected


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    dtype=st.sampled_from("fdFD"),
    container=st.sampled_from([np.asarray, sp.csr_matrix, sp.coo_array, scipy_linalg.aslinearoperator]),
    which=st.sampled_from(["LM", "SM"]),
    data=st.data(),
)
def test_small_matrices_agree_with_lapack(shape, dtype, container, which, data):
    k, rank = data.draw(st.integers(1, min(shape))), data.draw(st.integers(0, min(shape)))
    rng = np.random.default_rng(k)
    left = rng.normal(size=(shape[0], rank))
    left = left + 1j * rng.normal(size=left.shape) if dtype.isupper() else left
    dense = (left @ rng.normal(size=(rank, shape[1]))).astype(dtype)
    ascending = np.linalg.svd(dense.astype(complex), compute_uv=False)[::-1]
    tolerance = 100 * np.finfo(dtype).eps

    u, s, vh = svds(container(dense), k, which=which)

    assert (u.dtype, s.dtype, vh.dtype) == (dtype, dtype.lower(), dtype)
    assert_allclose(s, ascending[-k:] if which == "LM" else ascending[:k], rtol=0, atol=tolerance * ascending[-1])
    assert compute_residuals(dense, u, s, vh).max() <= tolerance * ascending[-1]
    assert_allclose(u.conj().T @ u, np.eye(k), atol=max(tolerance, 1e-10))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("container", [sp.csr_array, scipy_linalg.aslinearoperator])
def test_the_default_is_machine_precision_in_ascending_order(A, spectrum, container, wide):
    A = A.T if wide else A
    u, s, vh = svds(container(A))
    assert_allclose(s, spectrum[-6:], rtol=1e-13)
    assert compute_residuals(A, u, s, vh).max() <= 100 * np.finfo(float).eps * s[-1]


@pytest.mark.parametrize(("tol", "residual"), [(1e-5, 1e-10), (1e-3, 1e-6), (5, 1e-5)])
def test_tol_is_squared(A, tol, residual):
    u, s, vh = svds(A, tol=tol)
    assert residual / 1e4 < (compute_residuals(A, u, s, vh) / s).max() <= residual


def test_tol_zero_falls_back_to_the_default_for_a_noisy_operator(A, spectrum):
    def add_noise(B):
        return lambda x: B @ x + 1e3 - 1e3

    operator = scipy_linalg.LinearOperator(A.shape, add_noise(A), add_noise(A.T), add_noise(A), float, add_noise(A.T))
    assert_allclose(svds(operator, 2, return_singular_vectors=False), spectrum[-2:], rtol=1e-10)


def test_smallest_values_match_lapack(A, spectrum):
    u, s, vh = svds(A, 3, which="SM")
    assert_allclose(s, spectrum[:3], rtol=1e-12)
    assert compute_residuals(A, u, s, vh).max() < 1e-12


@pytest.mark.parametrize("container", [sp.csr_array, scipy_linalg.aslinearoperator])
def test_smallest_values_of_a_large_matrix_reach_machine_precision(container):
    values = np.concatenate([[0.01, 0.02, 0.05], np.linspace(0.5, 1, 5997)])
    A = create_matrix_with_spectrum((7000, 6000), values)
    u, s, vh = svds(container(A), 3, which="SM")
    assert_allclose(s, values[:3], rtol=1e-12)
    assert compute_residuals(A, u, s, vh).max() <= 100 * np.finfo(float).eps


@pytest.mark.parametrize(
    "options", [{"v0": np.ones(3, int)}, {"v0": np.ones((3, 1))}, {"random_state": np.random}], ids=str
)
def test_unusual_seeds_are_accepted(options):
    assert_allclose(svds(np.diag([3.0, 1, 2]), 2, **options)[1], [2, 3])


def test_return_singular_vectors():
    diagonal = np.diag([3.0, 1, 2])
    assert_allclose(svds(diagonal, 2.0, return_singular_vectors=False), [2, 3])
    u, _, no_vh = svds(diagonal, 2, return_singular_vectors="u")
    no_u, _, vh = svds(diagonal, 2, return_singular_vectors="vh")
    assert no_u is None and no_vh is None
    assert_allclose(u @ vh, np.diag([1, 0, 1]), atol=1e-14)


def test_v0_takes_precedence_over_the_seed(A):
    def compute_vh(**options):
        return svds(A, 2, tol=1e-2, **options)[2]

    assert_array_equal(compute_vh(rng=1), compute_vh(random_state=1))
    assert_array_equal(compute_vh(rng=np.random.RandomState(1)), compute_vh(rng=np.random.RandomState(1)))
    assert_array_equal(compute_vh(v0=np.ones(300), rng=1), compute_vh(v0=np.ones(300), rng=2))
    assert not np.array_equal(compute_vh(rng=1), compute_vh(rng=2))
    assert not np.array_equal(compute_vh(v0=np.ones(300)), compute_vh(v0=np.arange(300.0)))


def test_v0_orthogonal_to_the_leading_vectors_does_not_hide_them():
    diagonal = sp.diags_array(1 / np.arange(1.0, 3001))
    assert_allclose(svds(diagonal, 2, v0=np.eye(1, 3000, 2999)[0])[1], [0.5, 1])


@pytest.mark.parametrize("exception_type", [NotConverged, scipy_linalg.ArpackNoConvergence, np.linalg.LinAlgError])
def test_exceeding_maxiter_raises_scipy_exception_types(exception_type):
    with pytest.raises(exception_type, match="raise maxiter") as raised:
        svds(sp.diags_array(np.linspace(1, 2, 3000)), 2, maxiter=1)
    assert pickle.loads(pickle.dumps(raised.value)).result.converged is False


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("k", 0),
        ("k", 11),
        ("k", 0.5),
        ("ncv", 3),
        ("tol", -1),
        ("tol", np.nan),
        ("which", "LA"),
        ("v0", np.ones(12)),
        ("v0", np.array(["1"] * 10)),
        ("maxiter", 0),
        ("maxiter", 2.5),
        ("return_singular_vectors", "v"),
        ("solver", "lapack"),
        ("rng", 1),
    ],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(InputError, match=f"^{name} [^\n]*$"):
        svds(np.ones((12, 10)), random_state=0, **{name: value})
