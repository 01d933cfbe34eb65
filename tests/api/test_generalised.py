"""`eigen` with a mass matrix, a shift or penalty rows, against LAPACK."""

import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import graphsvd
from graphsvd.solvers.pencils import linear_systems
from tests.backend_support import select_backend
from tests.pencil_support import (
    add_penalties,
    assert_pencil_pairs,
    compute_low_spectrum,
    compute_spectrum,
    create_element_matrices,
)
from tests.support import assert_bitwise_identical, create_hermitian_with_spectrum, to_dense

K, M = create_element_matrices(17, 19)
SIZE = K.shape[0]


def sort_by_priority(spectrum, which, sigma=0):
    keys = {"largest": -spectrum, "smallest": spectrum, "magnitude": -abs(spectrum), "nearest": abs(spectrum - sigma)}
    return spectrum[np.argsort(keys[which])]


@pytest.mark.parametrize("which", ["largest", "smallest", "magnitude", "nearest"])
@pytest.mark.parametrize(
    ("dtype", "form"),
    [("float64", sp.csr_array), ("float64", to_dense), ("float32", sp.csc_array), ("complex128", aslinearoperator)],
)
def test_indefinite_matrix_with_a_consistent_mass(which, dtype, form):
    A = create_hermitian_with_spectrum(np.sinh(np.linspace(-3, 3.3, SIZE)), dtype)
    mass = create_hermitian_with_spectrum(np.linspace(0.2, 1, SIZE), dtype, seed=1)
    sigma = 0.7 if which == "nearest" else None
    result = graphsvd.eigen(form(A), 5, which, M=form(mass), sigma=sigma)
    assert (result.which, result.vectors.dtype) == (which, dtype)
    expected = sort_by_priority(compute_spectrum(A, mass), which, 0.7)[:5]
    assert_pencil_pairs(to_dense(A), to_dense(mass), result, expected, 1e-5 if dtype == "float32" else 1e-8)


@pytest.mark.parametrize("options", [{"which": "smallest"}, {"sigma": 0}], ids=str)
def test_rigid_body_modes_and_repeated_values(options):
    blocks = create_element_matrices(6, 6, is_free=True)
    stiffness, mass = (sp.block_diag([block] * 11, format="csr") for block in blocks)
    result = graphsvd.eigen(stiffness, 33, M=mass, **options)
    assert_pencil_pairs(stiffness, mass, result, compute_spectrum(stiffness, mass)[:33], 1e-9)


def test_large_mesh_matches_its_analytic_spectrum_at_any_thread_count():
    stiffness, mass = create_element_matrices(70, 81)
    cosines = [np.cos(np.arange(1, length + 1) * np.pi / (length + 1)) for length in (70, 81)]
    expected = np.sort(np.add.outer(*(6 * (1 - c) / (2 + c) for c in cosines)).ravel())[:10]
    result = graphsvd.eigen(stiffness, 10, "smallest", M=mass, threads=1)
    assert_pencil_pairs(stiffness, mass, result, expected, 1e-8, norm=expected[-1])
    assert_bitwise_identical(result, graphsvd.eigen(stiffness, 10, "smallest", M=mass, threads=2))


def test_large_linear_operators_need_no_entries():
    stiffness = create_hermitian_with_spectrum(np.arange(1, 2501) ** -0.5)
    mass = sp.eye_array(2500) + stiffness
    result = graphsvd.eigen(aslinearoperator(stiffness), 3, M=aslinearoperator(mass))
    assert_pencil_pairs(stiffness, mass, result, 1 / (1 + np.sqrt([1, 2, 3])), 1e-8)
    with pytest.raises(graphsvd.InputError, match="factorization"):
        graphsvd.eigen(aslinearoperator(stiffness), 3, sigma=0.5)


@pytest.mark.parametrize("which", ["largest", "smallest"])
@pytest.mark.parametrize("form", [sp.csr_array, to_dense])
def test_diagonal_mass_needs_no_factorization(backend, monkeypatch, form, which):
    monkeypatch.delattr(linear_systems, "factorize_definite")
    mass = sp.diags_array(np.geomspace(1e-3, 1e-1, SIZE))
    expected = sort_by_priority(compute_spectrum(K, mass), which)[:4]
    result = graphsvd.eigen(form(K), 4, which, M=mass)
    np.testing.assert_allclose(result.values, expected, rtol=1e-10)
    assert_pencil_pairs(K, mass, result, expected, 1e-8)


def create_singular_mass(kind):
    if kind == "massless rows":
        has_mass = sp.diags_array(1.0 * (np.arange(SIZE) % 3 > 0))
        return has_mass @ M @ has_mass
    if kind == "point masses":
        return sp.diags_array(1.0 * (np.arange(SIZE) % 50 == 0))
    rank = SIZE - 20 if kind == "rotated" else 12
    return create_hermitian_with_spectrum(1.0 * (np.arange(SIZE) < rank))


@pytest.mark.parametrize("kind", ["massless rows", "point masses", "rotated", "low rank"])
def test_singular_mass_needs_a_shift_or_the_smallest_values(kind):
    mass = create_singular_mass(kind)
    expected = compute_low_spectrum(K, mass)[:5]
    assert_pencil_pairs(K, mass, graphsvd.eigen(K, 5, M=mass, sigma=0), expected, 1e-8)
    assert_pencil_pairs(K, mass, graphsvd.eigen(K, 5, "smallest", M=mass), expected, 1e-8)
    with pytest.raises(graphsvd.InputError, match=r"singular.*sigma"):
        graphsvd.eigen(K, 5, M=mass)


def test_k_above_the_rank_of_the_mass_is_rejected():
    with pytest.raises(graphsvd.InputError, match="at most 7, the rank of M"):
        graphsvd.eigen(K, 8, M=create_singular_mass("point masses"), sigma=0)


@pytest.mark.parametrize("options", [{}, {"which": "smallest"}, {"sigma": 0.1}], ids=str)
@pytest.mark.parametrize("lowest", [-0.5, -1e-6])
def test_indefinite_mass_is_rejected(options, lowest):
    mass = create_hermitian_with_spectrum([lowest, *np.geomspace(1e-6, 1, SIZE - 1)])
    with pytest.raises(graphsvd.InputError, match=r"^M must be positive definite"):
        graphsvd.eigen(K, 3, M=mass, **options)


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e30])
@pytest.mark.parametrize(
    ("dtype", "form"), [("float64", sp.csr_array), ("float64", to_dense), ("float32", sp.csr_array)]
)
def test_smallest_values_are_accurate_beside_penalty_rows(dtype, form, penalty):
    stiffness = add_penalties(create_element_matrices(500)[0], [0], penalty).astype(dtype)
    expected = compute_low_spectrum(stiffness)[:3]
    np.testing.assert_allclose(graphsvd.eigen(form(stiffness), 3, "smallest").values, expected, rtol=1e-7)


@pytest.mark.parametrize("which", ["largest", "magnitude"])
@pytest.mark.parametrize("penalty", [1e12, 1e30])
def test_largest_values_after_the_penalties_are_accurate(which, penalty):
    stiffness = add_penalties(create_element_matrices(1500)[0], [0, 1499], penalty)
    values, V = graphsvd.eigen(stiffness, 4, which)
    np.testing.assert_allclose(values, [penalty, penalty, *(2 + 2 * np.cos(np.pi * np.array([1, 2]) / 1499))], 1e-10)
    assert_pencil_pairs(stiffness, None, (values[2:], V[:, 2:]), values[2:], 1e-8, norm=4)
    np.testing.assert_allclose(V.T @ V, np.eye(4), atol=1e-10)


def test_penalty_rows_in_a_large_linear_operator_are_reported():
    stiffness = add_penalties(create_element_matrices(50, 51)[0], [0], 1e30)
    with pytest.raises(graphsvd.InputError, match="hide the smallest eigenvalues"):
        graphsvd.eigen(aslinearoperator(stiffness), 3, "smallest")


@pytest.mark.parametrize(
    ("A", "options"),
    [(K, {"sigma": 0}), (K, {"M": M}), (add_penalties(K, [0], 1e30), {"which": "smallest"})],
    ids=["sigma", "M", "penalty"],
)
def test_factorization_is_rejected_on_a_device(monkeypatch, A, options):
    select_backend("numpy", monkeypatch)
    with pytest.raises(graphsvd.InputError, match=r"factorization .*on the host"):
        graphsvd.eigen(A, 3, device="cuda", **options)


def test_exceeding_max_products_raises_with_true_residuals():
    with pytest.raises(graphsvd.NotConverged, match="max_products") as raised:
        graphsvd.eigen(K, 20, M=M, sigma=1, max_products=16)
    values, V = result = raised.value.result
    np.testing.assert_allclose(result.residuals, np.linalg.norm(K @ V - M @ V * values, axis=0), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{"sigma": np.nan}, {"sigma": "0"}, {"which": "smallest", "sigma": 0}, {"which": "nearest"}, {"M": np.eye(3)}],
    ids=lambda options: next(iter(options)),
)
def test_invalid_option_is_named(options):
    with pytest.raises(graphsvd.InputError, match=rf"^{next(iter(options))}\b"):
        graphsvd.eigen(K, 2, **options)


def test_command_reads_a_mass_matrix_and_a_shift(tmp_path, run_command):
    paths = tmp_path / "K.mtx", tmp_path / "modes.vectors.mtx"
    for path, matrix in zip(paths, (K, M), strict=True):
        scipy.io.mmwrite(path, matrix)
    arguments = "eigen", paths[0], "-k", 3, "--mass", paths[1], "--sigma", 1
    status, output, _ = run_command(*arguments, "--json", "-o", tmp_path / "modes.npz")
    expected = sort_by_priority(compute_spectrum(K, M), "nearest", 1)[:3]
    assert status == 0
    np.testing.assert_allclose(json.loads(output)["eigenvalues"], expected)
    assert_pencil_pairs(K, M, graphsvd.load(tmp_path / "modes.npz"), expected, 1e-8)
    assert run_command(*arguments, "-o", tmp_path / "modes.mtx")[0] == 2  # The output would overwrite M.
