"""Inputs on which rounding errors lead to a wrong value that still has a small residual, or to a needless failure."""

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.solvers.plan import Method
from tests.support import (
    assert_eigen_invariants,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_gaussian,
    force_method,
    standardise_columns,
)

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("repeat_count", [1, 20])
@pytest.mark.parametrize(("dtype", "size", "ratio"), [("float32", 1.1e-3, 0.95), ("float64", 1.1e-7, 0.99)])
def test_gram_solver_finds_value_that_rounding_moves_past_the_kth(dtype, size, ratio, repeat_count):
    angles = np.arange(20_000) * 2 * np.pi / 20_000
    difference = 30 * size * np.sin(angles) * 2**0.5
    decoys = [60 * size * ratio * np.cos(frequency * angles) for frequency in range(1, 1 + repeat_count)]
    A = np.column_stack([30 + difference, 30 - difference, *decoys]).astype(dtype)
    with force_method(Method.GRAM):
        result = graphsvd.svd(A, 2)
    assert_svd_invariants(A, result, compute_lapack_singular_values(A))
    assert result.s[1] == pytest.approx(6000 * size, rel=1e-3)


def test_lanczos_continues_from_gram_vectors_when_empty_columns_swap_the_sides():
    rows = np.arange(100)
    A = sp.csr_array((np.ones(100), (rows, 1000 * (rows % 8))), shape=(100, 10_000))
    with force_method(Method.GRAM):
        assert_svd_invariants(A, graphsvd.svd(A, 10), np.sqrt([13] * 4 + [12] * 4))


@pytest.mark.parametrize("method", Method)
def test_low_rank_data_rounded_to_11_decimals_reaches_the_residual_floor(method):
    rng = np.random.default_rng(0)
    A = np.round(rng.standard_normal((1000, 20)) @ rng.standard_normal((20, 200)), 11)
    with force_method(method):
        result = graphsvd.pca(A, 200, tol=0)
    assert_svd_invariants(standardise_columns(A), result, compute_lapack_singular_values(standardise_columns(A)), 0)


def test_eigenvectors_of_graded_tridiagonal_matrix_are_orthonormal():
    rng = np.random.default_rng(8289)
    size = int(rng.integers(128, 300))
    rng.choice(9)
    A = np.diag(10.0 ** rng.uniform(-rng.choice([1, 10, 30, 120]), 0, size - 1), 1)
    A += np.diag(rng.integers(0, 2, size) * rng.integers(2))
    A = (A + A.T) * 10.0 ** rng.choice([0, 0, 0, -290, 290, -150])
    assert_eigen_invariants(A, graphsvd.eigen(A, size, "magnitude"), np.linalg.eigvalsh(A))


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_centred_sparse_columns_are_verified_without_the_bias_of_long_sums(dtype, method):
    A = np.zeros((3360, 2), dtype)
    A[:2] = create_gaussian(np.random.default_rng(0), (2, 2), dtype)
    with force_method(method):
        result = graphsvd.pca(sp.csr_array(A), 1, scale=True, tol=0)
    standardised = standardise_columns(A, scale=True)
    assert_svd_invariants(standardised, result, compute_lapack_singular_values(standardised), 0)
