import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from tests.support import (
    DTYPES,
    assert_orthonormal,
    compute_lapack_singular_values,
    compute_true_residuals,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    is_single,
    standardise_columns,
    to_dense,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(400, 150), (150, 400), (9, 300)])
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_array.toarray])
def test_the_approximation_is_nearly_optimal_and_diffsnorm_measures_it(backend, form, raw, shape, dtype):
    A = form(create_matrix_with_spectrum(shape, 0.6 ** np.arange(min(shape)), dtype))
    U, S, V = graphsvd.pcafast(A, raw=raw)
    assert (U.shape, S.shape, V.shape, U.dtype) == ((shape[0], 6), (6, 6), (shape[1], 6), dtype)
    np.testing.assert_array_equal(S, np.diag(np.sort(np.abs(S.diagonal()))[::-1]))
    assert_orthonormal(U)
    assert_orthonormal(V)
    standardised = standardise_columns(A, center=not raw)
    error = np.linalg.norm(standardised - U @ S @ V.conj().T, 2)
    assert error <= 1.1 * compute_lapack_singular_values(standardised)[6]
    assert graphsvd.diffsnorm(A, U, S, V, raw=raw) == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("its", [0, 1, 3])
@pytest.mark.parametrize("values", [[], [2.0], [1, 1e-3, 1e-6, 1e-9, 1e-12]])
def test_a_rank_below_l_is_recovered_to_rounding(backend, values, its, dtype):
    A = create_matrix_with_spectrum((600, 500), np.array(values), dtype)
    U, S, V = graphsvd.pcafast(A, 9, True, its)
    assert np.linalg.norm(to_dense(A) - U @ S @ V.conj().T, 2) <= (2e-5 if is_single(dtype) else 5e-14)
    assert_orthonormal(U)
    assert_orthonormal(V)


def test_it_is_direct_from_l_at_four_fifths_of_a_side():
    A = create_random_sparse((200, 50))
    errors = [
        np.abs(graphsvd.pcafast(A, 5, True, 0, l)[1].diagonal() - compute_lapack_singular_values(A)[:5]).max()
        for l in (39, 40)
    ]
    assert errors[0] > 1e-3
    assert errors[1] < 1e-12


def test_diffsnorm_follows_a_renumbered_graph():
    A = create_power_law_matrix((30_000, 20_000), 20_000)
    result = graphsvd.pca(A, 3)
    assert graphsvd.diffsnorm(A, result.U[:, :2], result.s[:2], result.Vt[:2].T, its=100) == pytest.approx(
        result.s[2], rel=1e-3
    )


def test_svd_with_the_randomized_method_is_pcafast_and_says_whether_it_converged(backend):
    A = create_random_sparse((900, 700))
    result = graphsvd.svd(A, 5, method="randomized")
    np.testing.assert_array_equal(result.U, graphsvd.pcafast(A, 5, raw=True)[0])
    np.testing.assert_allclose(result.residuals, compute_true_residuals(A, *result), rtol=1e-9)
    assert not result.converged
    assert graphsvd.svd(create_matrix_with_spectrum((900, 700), [3.0, 2, 1]), 3, method="randomized").converged


@pytest.mark.parametrize("dtype", [int, bool, np.uint8])
def test_integers_and_booleans_are_converted(dtype):
    assert graphsvd.pcafast(np.ones((30, 20), dtype), 1, raw=True)[1][0, 0] == pytest.approx(600**0.5, rel=1e-14)


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (np.empty((0, 4)), {}, "empty"),
        (np.array([["a"]]), {}, "numbers"),
        (np.ones((9, 8)), {"k": 0}, "k must be from 1 to 8"),
        (np.ones((9, 8)), {"k": 9}, "k must be from 1 to 8"),
        (np.ones((9, 8)), {"k": 2.0}, "k must be an integer"),
        (np.ones((9, 8)), {"its": -1}, "its must be at least 0"),
        (np.ones((9, 8)), {"its": 1.5}, "its must be an integer"),
        (np.ones((9, 8)), {"k": 3, "l": 2}, "l must be at least 3"),
        (np.ones((9, 8)), {"l": 7.5}, "l must be an integer"),
    ],
)
def test_invalid_arguments_are_rejected(A, options, message):
    with pytest.raises(graphsvd.InputError, match=message):
        graphsvd.pcafast(A, **options)


def test_diffsnorm_rejects_factors_of_another_shape():
    with pytest.raises(graphsvd.InputError, match="shape"):
        graphsvd.diffsnorm(np.ones((9, 8)), np.ones((8, 2)), np.eye(2), np.ones((9, 2)))
