"""Check every component of the estimators against LAPACK on ill-conditioned data."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

from graphsvd.sklearn import PCA, TruncatedSVD


def create_near_collinear_matrix():
    """The difference of the first two columns is the 24th component, which rounding in XᵀX corrupts."""
    rng = np.random.default_rng(6)
    X = rng.standard_normal((30_000, 40)) * np.logspace(0, -4, 40)
    X[:, 1] = X[:, 0] + 6e-3 * rng.standard_normal(30_000)
    return X.astype("float32")


@pytest.mark.parametrize("transforms_separately", [False, True], ids=["fit_transform", "fit_then_transform"])
def test_whitened_scores_have_identity_covariance_with_a_near_collinear_pair(transforms_separately):
    X, estimator = create_near_collinear_matrix(), PCA(whiten=True)
    scores = estimator.fit(X).transform(X) if transforms_separately else estimator.fit_transform(X)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(40), rtol=0, atol=1e-4)


def test_low_rank_data_rounded_to_eleven_decimals_converges():
    rng = np.random.default_rng(0)
    X = np.round(rng.standard_normal((1000, 20)) @ rng.standard_normal((20, 200)), 11)
    expected = scipy.linalg.svdvals(X - X.mean(axis=0))
    np.testing.assert_allclose(PCA().fit(X).singular_values_, expected, rtol=0, atol=1e-13 * expected[0])


@st.composite
def draw_ill_conditioned_matrix(draw):
    """Draw a matrix with any combination of low rank, graded columns, a near-collinear pair and empty rows."""
    shape = draw(st.sampled_from([(30, 12), (20, 300), (3000, 24), (8000, 40)]))
    row_count, column_count = shape
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    rank = draw(st.sampled_from([None, None, 2, 7]))
    if rank is None:
        X = rng.standard_normal(shape)
    else:
        X = rng.standard_normal((row_count, rank)) @ rng.standard_normal((rank, column_count))
    X *= np.logspace(0, -draw(st.sampled_from([0, 2, 4, 9])), column_count)
    if difference := draw(st.sampled_from([None, 6e-3, 1e-4, 1e-7])):
        X[:, 1] = X[:, 0] + difference * rng.standard_normal(row_count)
    X[rng.random(row_count) < draw(st.sampled_from([0, 0, 0.5, 0.9]))] = 0
    return X.astype(draw(st.sampled_from(["float32", "float64"])))


@settings(max_examples=60)
@example(X=create_near_collinear_matrix(), estimator_class=PCA, container=np.asarray, k=40, returns_scores=True)
@given(
    X=draw_ill_conditioned_matrix(),
    estimator_class=st.sampled_from([PCA, TruncatedSVD]),
    container=st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]),
    k=st.sampled_from([1, 2, 10, 40]),
    returns_scores=st.booleans(),
)
def test_every_component_matches_lapack(X, estimator_class, container, k, returns_scores):
    k = min(k, *X.shape)
    estimator = estimator_class(k)
    scores = estimator.fit_transform(container(X)) if returns_scores else estimator.fit(container(X)).transform(X)
    A = X.astype(float) - (X.mean(axis=0, dtype=float) if estimator_class is PCA else 0)
    expected = scipy.linalg.svdvals(A)[:k]
    is_single = X.dtype == "float32"
    rounding_error = 200 * float(np.finfo(X.dtype).eps) * expected[0]
    limits = np.maximum((2e-5 if is_single else 2e-8) * expected, rounding_error)
    s, V = estimator.singular_values_.astype(float), estimator.components_.T.astype(float)

    assert (np.abs(s - expected) <= limits).all(), (s, expected)
    np.testing.assert_allclose(V.T @ V, np.eye(k), rtol=0, atol=1e-4 if is_single else 1e-10)
    assert (np.linalg.norm(scores - A @ V, axis=0) <= limits).all()
    if returns_scores:  # The scores are U · diag(s).
        U = scores[:, s > 0] / s[s > 0]
        assert (np.linalg.norm(A.T @ U - (V * s)[:, s > 0], axis=0) <= limits[s > 0]).all()
        np.testing.assert_allclose(U.T @ U, np.eye(U.shape[1]), rtol=0, atol=1e-4 if is_single else 1e-10)
    # If ‖A v − σ u‖ and ‖Aᵀ u − σ v‖ are at most r, then ‖AᵀA v − σ² v‖ is at most (σ₁ + σ) r.
    assert (np.linalg.norm(A.T @ (A @ V) - V * s**2, axis=0) <= (expected[0] + expected) * limits).all()
    # Scores of different components are orthogonal. A vector that mixes two small components violates this.
    errors = np.abs(scores.T.astype(float) @ scores - np.diag(s**2))
    assert (errors <= np.outer(limits, expected + limits) + np.outer(expected + limits, limits)).all()
