"""Dense arrays through their Gram matrix: in any layout, at any condition, and without a copy."""

import tracemalloc

import numpy as np
import pytest

import graphsvd
from graphsvd import lapack
from graphsvd.sklearn import PCA
from graphsvd.solvers.plan import Method
from tests.support import (
    DTYPES,
    assert_bitwise_identical,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_gaussian,
    force_method,
    standardise_columns,
)

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "strided": lambda A: np.repeat(A, 2, 1)[:, ::2]}


def create_graded_array(shape, min_ratio, dtype):
    """Singular values that fall to `min_ratio` of the first, in directions that mix all columns, around a mean."""
    rng, short = np.random.default_rng(0), min(shape)
    left, right = (
        np.linalg.qr(create_gaussian(rng, (length, short), np.result_type(dtype, float)))[0] for length in shape
    )
    return ((left * np.geomspace(1, min_ratio, short)) @ right.conj().T * np.sqrt(max(shape)) + 0.25).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(9000, 30), (30, 9000), (3000, 30), (30, 3000)])
@pytest.mark.parametrize(("center", "scale"), [(False, False), (True, True)])
def test_one_pass_verifies_in_any_layout(backend, center, scale, shape, layout, dtype):
    """The longer arrays are multiplied by the engine, and the others by BLAS."""
    A = LAYOUTS[layout](create_graded_array(shape, 0.1, dtype))
    result, standardised = graphsvd.svd(A, 5, center=center, scale=scale), standardise_columns(A, center, scale)
    assert_svd_invariants(standardised, result, compute_lapack_singular_values(standardised))
    assert result.products <= 20


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(9000, 30), (40, 40), (3, 2000)])
def test_a_mean_far_above_the_spread_is_subtracted_without_its_rounding(backend, shape, order, method):
    A = np.asarray(create_gaussian(np.random.default_rng(0), shape) + 1.7e9, order=order)  # like times in seconds
    with force_method(method):
        result = graphsvd.pca(A, min(shape))
    assert_svd_invariants(standardise_columns(A), result, compute_lapack_singular_values(standardise_columns(A)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("min_ratio", [1e-2, 1e-4, 1e-6, 1e-9, 1e-20])
@pytest.mark.parametrize("k", [20, 40])
def test_values_that_squaring_loses_are_recovered(backend, k, min_ratio, dtype):
    A = create_graded_array((3000, 40), min_ratio, dtype)
    with force_method(Method.GRAM):
        result = graphsvd.pca(A, k)
    assert_svd_invariants(standardise_columns(A), result, compute_lapack_singular_values(standardise_columns(A)))


@pytest.mark.parametrize("min_ratio", [0.1, 1e-3, 1e-6])
@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-5), ("float64", 1e-8)])
def test_estimator_meets_the_tolerance(dtype, tol, min_ratio):
    A = create_graded_array((20_000, 60), min_ratio, dtype)
    centred, model = standardise_columns(A), PCA(50).fit(A)
    s, V = model.singular_values_.astype(float), model.components_.T.astype(float)
    floor = 100 * np.finfo(dtype).eps * s[0]
    assert (np.abs(s - compute_lapack_singular_values(centred)[:50]) <= np.maximum(tol * s, floor)).all()
    U = PCA(50).fit_transform(A) / s
    assert (
        np.hypot(*(np.linalg.norm(E, axis=0) for E in (centred @ V - U * s, centred.T @ U - V * s)))
        <= np.maximum(tol * s, floor)
    ).all()


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_nothing_of_the_arrays_size_is_copied(dtype):
    A = (1000 + 20 * np.random.default_rng(0).standard_normal((200_000, 60), "float32")).astype(dtype)
    graphsvd.pca(A[:5000], 2, scale=True)  # compiling allocates too
    tracemalloc.start()
    graphsvd.pca(A, 2, scale=True, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < A.size * 4 / 3


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(1500, 301), (301, 1500)])
@pytest.mark.parametrize("k", [37, 100])
def test_many_components_of_an_array_wider_than_one_band(k, shape, dtype):
    A = create_graded_array(shape, 0.1, dtype)
    with force_method(Method.GRAM):
        result = graphsvd.pca(A, k)
    assert_svd_invariants(standardise_columns(A), result, compute_lapack_singular_values(standardise_columns(A)))
    assert result.products == 2 * k


def create_table(kind, dtype):
    """Columns as real tables have them: in units of their own, constant, repeated, or one-hot."""
    rng = np.random.default_rng(1)
    measured = create_gaussian(rng, (6000, 30), dtype) * rng.permutation(
        np.geomspace(1, 1e8 if dtype == "float64" else 1e3, 30)
    )
    one_hot = np.hstack([np.eye(6)[rng.integers(6, size=6000)] for _ in range(4)])
    plain = create_gaussian(rng, (6000, 20), dtype)
    tables = {
        "units": measured,
        "one-hot": one_hot,
        "constant and repeated": np.hstack([np.full((6000, 2), 3), plain, plain[:, :3]]),
        "units and one-hot": np.hstack([one_hot, measured[:, :10]]),
        "fewer rows than columns": plain.T,
    }
    return tables[kind].astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(
    "kind", ["units", "one-hot", "constant and repeated", "units and one-hot", "fewer rows than columns"]
)
def test_all_components_of_a_table_need_no_direct_svd(backend, kind, dtype, monkeypatch):
    A = create_table(kind, dtype)
    monkeypatch.setattr("graphsvd.solvers.direct.compute_svd", None)
    with force_method(Method.GRAM):
        result = graphsvd.pca(A, min(A.shape))
    assert_svd_invariants(standardise_columns(A), result, compute_lapack_singular_values(standardise_columns(A)))
    assert result.products == 2 * min(A.shape)


@pytest.mark.parametrize("difference", [1e-7, 1e-9, 1e-12])
@pytest.mark.parametrize("k", [20, 21])
def test_a_nearly_repeated_column_is_not_treated_as_a_duplicate(backend, k, difference):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((5000, 21))
    A[:, 19], A[:, 20] = A[:, 0] + difference * A[:, 19], A[:, 20] * difference / 2
    with force_method(Method.GRAM):
        result = graphsvd.svd(A, k)
    assert_svd_invariants(A, result, compute_lapack_singular_values(A))
    assert result.s[19] == pytest.approx(compute_lapack_singular_values(A)[19], rel=0.02, abs=0)


def test_result_is_bitwise_identical_at_any_thread_count():
    A = create_graded_array((60_000, 70), 0.1, "float32")
    assert_bitwise_identical(graphsvd.pca(A, 9, threads=1), graphsvd.pca(A, 9, threads=3))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("min_ratio", [1e-3, 1])
def test_few_eigenvectors_of_large_gram_matrix_come_from_lanczos(min_ratio, dtype, monkeypatch):
    def compute_small_eigenpairs(self, G, k):
        assert len(G) < 700, "the whole Gram matrix was decomposed"
        return lapack.compute_eigenpairs(G, k)

    monkeypatch.setattr("graphsvd.backends.cpu.backend.CpuBackend.compute_eigenpairs", compute_small_eigenpairs)
    A = create_graded_array((1300, 1200) if dtype == "float32" else (900, 700), min_ratio, dtype) - 0.25
    with force_method(Method.GRAM):
        assert_svd_invariants(A, graphsvd.svd(A, 3), compute_lapack_singular_values(A))
