"""Random shapes, ranks, dtypes, formats, options and methods against LAPACK, on every back end."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

import graphsvd
from graphsvd.solvers.plan import Method
from tests.strategies import draw_hermitian_matrix, draw_matrix, scale_examples
from tests.support import (
    assert_eigen_invariants,
    assert_svd_invariants,
    compute_lapack_singular_values,
    force_method,
    standardise_columns,
    to_dense,
)

SPARSE_FORMS = [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix, sp.lil_array, sp.bsr_array]
FORMS = [*SPARSE_FORMS, np.array, np.asfortranarray, graphsvd.Graph]


@pytest.mark.parametrize("method", Method)
@scale_examples(100)
@given(draw_matrix(), st.sampled_from(FORMS), st.booleans(), st.booleans(), st.sampled_from([None, 0, 1e-4]), st.data())
def test_svd_matches_lapack(backend, method, A, form, center, scale, tol, data):
    k, seed = data.draw(st.integers(1, min(A.shape))), data.draw(st.integers(0, 9))
    with force_method(method):
        result = graphsvd.svd(form(A), k, center=center, scale=scale, tol=tol, seed=seed)
    standardised = standardise_columns(A, center)
    if scale:  # The residuals are those of the matrix that the returned scale defines.
        deviations = np.linalg.norm(standardise_columns(A), axis=0) / np.sqrt(max(1, len(A) - 1))
        np.testing.assert_allclose(result.scale, np.where(deviations, deviations, 1), rtol=1000 * np.finfo(A.dtype).eps)
        standardised = standardised / result.scale
    assert result.U.dtype == result.Vt.dtype == A.dtype
    # A dense product has running sums of 512 terms, and scaling can make them all equal, which is the worst case.
    measurement_error = 0.5 if max(A.shape) > 120 else 0.25
    assert_svd_invariants(standardised, result, compute_lapack_singular_values(standardised), tol, measurement_error)
    variance = np.linalg.norm(standardised) ** 2
    explained = result.explained_variance_ratio.astype(float) * variance
    np.testing.assert_allclose(explained, result.s.astype(float) ** 2, rtol=1e-4, atol=1e-9 * variance)


@pytest.mark.parametrize("method", Method)
@scale_examples(20)
@given(draw_matrix(allow_long_side=False), st.data())  # The operator's own long sums would be too inexact.
def test_svd_of_linear_operator_matches_lapack(method, A, data):
    k = data.draw(st.integers(1, min(A.shape)))
    with force_method(method):
        result = graphsvd.svd(aslinearoperator(A), k)
    assert_svd_invariants(A, result, compute_lapack_singular_values(A))


@pytest.mark.parametrize("method", Method)
@scale_examples(20)
@given(draw_matrix(["float64", "complex128"]), st.floats(0.01, 0.999))
def test_variance_ratio_selects_smallest_sufficient_rank(backend, method, A, ratio):
    with force_method(method):
        result = graphsvd.svd(sp.csr_array(A), ratio)
    values = compute_lapack_singular_values(A)
    assert_svd_invariants(A, result, values)
    explained, required = np.cumsum([0, *values**2]), ratio * values @ values
    assert explained[len(result.s)] >= required * (1 - 1e-9)
    assert explained[len(result.s) - 1] <= required * (1 + 1e-9)


@pytest.mark.parametrize("method", [Method.DIRECT, Method.LANCZOS])
@scale_examples(40)
@given(
    draw_hermitian_matrix(),
    st.sampled_from(["largest", "smallest", "magnitude"]),
    st.sampled_from([sp.csr_array, sp.csc_array, np.array]),
    st.data(),
)
def test_eigen_matches_lapack(backend, method, A, which, form, data):
    with force_method(method):
        result = graphsvd.eigen(form(A), data.draw(st.integers(1, len(A))), which)
    assert_eigen_invariants(A, result, np.linalg.eigvalsh(to_dense(A)))
