"""`eigsh` against SciPy's conventions and LAPACK's values."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse import linalg

import graphsvd
from graphsvd.solvers.pencils import linear_systems
from tests.pencil_support import (
    add_penalties,
    assert_pencil_pairs,
    compute_low_spectrum,
    compute_spectrum,
    create_element_matrices,
    select_nearest,
)
from tests.support import create_grid_graph, create_hermitian_with_spectrum, create_random_sparse

VALUES = np.sinh(np.linspace(-3, 3.3, 400))


def create_inverse(A):
    return linalg.LinearOperator(A.shape, linalg.splu(sp.csc_array(A)).solve, dtype=A.dtype)


def create_laplacian(adjacency):
    return sp.csr_array(sp.diags_array(adjacency.sum(axis=1)) - adjacency)


@pytest.fixture
def forbid_factorization(monkeypatch):
    monkeypatch.setattr(linear_systems, "splu", lambda *_, **__: pytest.fail("the matrix was factorized"))


def test_signature_starts_with_scipy_parameters():
    actual, expected = (inspect.signature(function).parameters.values() for function in (graphsvd.eigsh, linalg.eigsh))
    assert [(p.name, p.default) for p in actual][: len(expected)] == [(p.name, p.default) for p in expected]


@pytest.mark.parametrize("sigma", [None, 0.5])
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_values_and_their_order_match_scipy(which, sigma):
    A, options = create_hermitian_with_spectrum(VALUES[::2]), {"k": 5, "which": which, "sigma": sigma}
    scipy_options = options | {"ncv": 200, "v0": np.ones(200)}
    assert_pencil_pairs(A, None, graphsvd.eigsh(A, **options), linalg.eigsh(A, **scipy_options)[0])
    values = graphsvd.eigsh(A, return_eigenvectors=False, **options)
    np.testing.assert_allclose(values, linalg.eigsh(A, return_eigenvectors=False, **scipy_options), atol=1e-9)


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
@pytest.mark.parametrize(
    ("mode", "sigma"),
    [("normal", None), ("normal", 2), ("buckling", 2), ("buckling", -2), ("cayley", 2), ("cayley", -2)],
)
def test_generalised_modes_select_as_scipy_documents(mode, sigma, which):
    rng = np.random.default_rng(0)
    M = create_element_matrices(300)[1]
    A = sp.diags_array(rng.permutation(np.geomspace(0.05, 50, 300))) + 0.1 * M @ M
    spectrum = compute_spectrum(A, M)
    numerators = {"normal": 1, "buckling": spectrum, "cayley": spectrum + (sigma or 0)}[mode]
    keys = spectrum if sigma is None else numerators / (spectrum - sigma)
    order = np.argsort(np.abs(keys) if which in ("LM", "SM") else keys)
    selected = {"LM": order[-3:], "LA": order[-3:], "SM": order[:3], "SA": order[:3], "BE": order[[0, -2, -1]]}[which]
    values, V = graphsvd.eigsh(A, 3, M, sigma, which, mode=mode)
    if mode == "buckling":  # Its vectors are A-orthonormal.
        V = V * np.sqrt(values)
    assert_pencil_pairs(A, M, (values, V), np.sort(spectrum[selected]), 1e-10)


def test_buckling_mode_accepts_an_indefinite_mass_and_penalty_rows():
    K = add_penalties(create_element_matrices(300)[0], [0], 1e20)
    geometric = sp.diags_array(np.linspace(-1, 2, 300))
    spectrum = 1 / compute_spectrum(geometric.tocsr()[1:, 1:], K[1:, 1:])
    expected = np.sort(spectrum[np.argsort(-np.abs(spectrum / (spectrum - 1e-3)))[:4]])
    np.testing.assert_allclose(graphsvd.eigsh(K, 4, geometric, 1e-3, mode="buckling")[0], expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_array.toarray, linalg.aslinearoperator, graphsvd.Graph])
def test_shift_invert_keeps_the_dtype(form, dtype):
    A = create_hermitian_with_spectrum(VALUES, dtype)
    values, V = graphsvd.eigsh(form(A), 4, sigma=2)
    assert (values.dtype, V.dtype) == (A.real.dtype, A.dtype)
    assert_pencil_pairs(A, None, (values, V), select_nearest(VALUES, 2, 4), 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("penalty", [1e8, 1e12, 1e16, 1e30])
@pytest.mark.parametrize("lengths", [(500,), (20, 23)], ids=str)
def test_penalty_rows_leave_the_small_values_accurate(lengths, penalty):
    indices = np.arange(1 if len(lengths) == 1 else lengths[1])
    K = add_penalties(create_element_matrices(*lengths)[0], indices, penalty)
    spectrum = compute_low_spectrum(K)
    for options in (
        {"sigma": 0},
        {"sigma": 1},
        {"sigma": spectrum[1]},
        {"which": "SM"},
        {"which": "SA"},
        {"sigma": 0, "OPinv": create_inverse(K)},
    ):
        expected = select_nearest(spectrum, options.get("sigma", 0), 3)
        assert_pencil_pairs(K, None, graphsvd.eigsh(K, 3, **options), expected, 1e-12, norm=4)


@pytest.mark.parametrize("options", [{"which": "SM"}, {"sigma": 0}, {"sigma": -1e-9}, {"sigma": -0.01}], ids=str)
def test_singular_laplacian_gives_all_of_its_zeros_and_the_next_values(options):
    L = create_laplacian(sp.block_diag([create_grid_graph(6, 7 + i)[0] for i in range(10)], format="csr"))
    assert_pencil_pairs(L, None, graphsvd.eigsh(L, 14, **options), np.linalg.eigvalsh(L.toarray())[:14])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", [sp.csr_array, linalg.aslinearoperator])
def test_smallest_magnitude_of_a_random_laplacian_needs_no_factorization(forbid_factorization, form, sign):
    edges = abs(create_random_sparse((4000, 4000), 5)).sign()
    L = sign * create_laplacian(edges + edges.T)
    expected = linalg.eigsh(L, 3, which="SA" if sign > 0 else "LA", v0=np.arange(4000.0))[0]
    assert_pencil_pairs(L, None, graphsvd.eigsh(form(L), 3, which="SM"), expected)


@pytest.mark.parametrize("k", [3, 4])
def test_smallest_magnitude_of_a_large_indefinite_operator(k):
    small = np.array([0, 0.01, -0.1, 0.1])
    A = create_hermitian_with_spectrum([*small, *np.linspace(0.5, 1, 3000), *np.linspace(-1, -0.5, 3000)])
    values, V = graphsvd.eigsh(linalg.aslinearoperator(A), k, which="SM")
    np.testing.assert_allclose(np.sort(np.abs(values)), np.abs(small[:k]), atol=1e-13)
    assert_pencil_pairs(A, None, (values, V), values)


def test_users_inverses_replace_the_factorizations(forbid_factorization):
    M = create_element_matrices(400)[1]
    A = create_hermitian_with_spectrum(VALUES)
    spectrum, A_operator, M_operator = compute_spectrum(A, M), *map(linalg.aslinearoperator, (A, M))
    pairs = graphsvd.eigsh(A_operator, 3, M_operator, sigma=2, OPinv=create_inverse(A - 2 * M))
    assert_pencil_pairs(A, M, pairs, select_nearest(spectrum, 2, 3))
    assert_pencil_pairs(A, M, graphsvd.eigsh(A, 3, M, which="LA", Minv=create_inverse(M)), spectrum[-3:])


def test_single_precision_inverse_is_accepted():
    A = create_hermitian_with_spectrum(VALUES, "float32")
    pairs = graphsvd.eigsh(A, 3, sigma=2, OPinv=create_inverse(A - 2 * sp.eye_array(400, dtype="float32")))
    assert_pencil_pairs(A, None, pairs, select_nearest(VALUES, 2, 3), 1e-6)


def test_inverse_of_another_matrix_fails_verification():
    K = add_penalties(create_element_matrices(300)[0], [0], 1e30)
    with pytest.raises(graphsvd.NotConverged):
        graphsvd.eigsh(K, 3, sigma=0, OPinv=create_inverse(K + sp.diags_array(np.linspace(0, 1, 300))))


@pytest.mark.parametrize("values", [[1, 2, 2, 2, 3], [1] * 3000], ids=len)
def test_both_ends_of_one_repeated_value_are_orthogonal(values):
    A = sp.diags_array(np.array(values, float))
    assert_pencil_pairs(A, None, graphsvd.eigsh(A, 4, which="BE"), values[:2] + values[-2:])


def test_exceeding_maxiter_raises_scipy_exception():
    with pytest.raises(linalg.ArpackNoConvergence, match="maxiter") as raised:
        graphsvd.eigsh(create_grid_graph(60, 71)[0], 3, maxiter=1)
    assert raised.value.eigenvectors.shape == (60 * 71, len(raised.value.eigenvalues))


@pytest.mark.parametrize(
    "options",
    [{"v0": np.ones(4, int)}, {"v0": np.ones((4, 1))}, {"sigma": np.array(9.0)}, {"tol": -1}, {"rng": np.random}],
    ids=str,
)
def test_unusual_arguments_are_accepted(options):
    np.testing.assert_allclose(graphsvd.eigsh(np.diag([1.0, 2, 3, 4]), 2, **options)[0], [3, 4])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_asymmetry_of_a_computed_inverse_is_accepted(form):
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((80, 80)))[0]
    inverse = np.linalg.inv(Q * np.logspace(0, 7, 80) @ Q.T)
    assert np.abs(inverse - inverse.T).max() > 1e-12 * np.abs(inverse).max()
    np.testing.assert_allclose(graphsvd.eigsh(form(inverse), 3)[0], np.logspace(-7, 0, 80)[-3:], rtol=1e-7)
    inverse[0, 1] += 1e-3
    with pytest.raises(graphsvd.InputError, match="not symmetric"):
        graphsvd.eigsh(form(inverse), 3)


@pytest.mark.parametrize(
    "options",
    [
        {"M": np.eye(8)},
        {"M": -np.eye(9)},
        {"M": np.tri(9)},
        {"Minv": np.eye(9)},
        {"sigma": 1, "mode": "inverse"},
        {"sigma": 0, "mode": "cayley"},
        {"OPinv": np.eye(9)},
        {"sigma": 2, "OPinv": np.eye(8)},
        {"sigma": 1j},
        {"v0": np.ones(8)},
    ],
    ids=lambda options: list(options)[-1],
)
def test_invalid_argument_is_named(options):
    with pytest.raises(graphsvd.InputError, match=rf"^{list(options)[-1]}\b"):
        graphsvd.eigsh(np.eye(9), 2, **options)
