"""Compare the estimators with scikit-learn's."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from graphsvd import InputError
from graphsvd.backends.array.backend import ArrayBackend
from graphsvd.inputs import devices
from graphsvd.sklearn import PCA, TruncatedSVD
from graphsvd.sklearn.decomposition import MAX_NNZ_FOR_MACHINE_PRECISION

for_each_estimator = pytest.mark.parametrize("estimator_class", [TruncatedSVD, PCA])


def create_reference(estimator_class, k, **options):
    if estimator_class is PCA:
        return decomposition.PCA(k, svd_solver="full", **options)
    return decomposition.TruncatedSVD(k, algorithm="arpack", random_state=0)


def assert_same_fit(fitted, expected, tolerance):
    for name, value in vars(expected).items():
        if name.endswith("_") and not name.startswith("_"):
            scale = np.abs(value).max(initial=0)
            assert_allclose(getattr(fitted, name), value, rtol=0, atol=tolerance * scale, err_msg=name)


def create_table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)) * rng.uniform(0.5, 5, columns) + rng.normal(size=columns)


@pytest.fixture(scope="module", autouse=True)
def single_threaded_blas():
    """On a loaded machine, multithreaded BLAS slows the reference solvers by orders of magnitude."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="module")
def X():
    """A sparse matrix that is too large for the direct solver."""
    return sp.random_array((20_000, 100), density=0.03, format="csr", rng=0)


@for_each_estimator
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(estimator_class):
    check_estimator(estimator_class())


@for_each_estimator
def test_parameters_and_defaults_match_scikit_learn(estimator_class):
    assert (
        getattr(decomposition, estimator_class.__name__)().get_params().items() < estimator_class().get_params().items()
    )


@for_each_estimator
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_sparse_input_matches_the_dense_reference(estimator_class, dtype, X):
    X, tolerance = X.astype(dtype), 1e-10 if dtype == "float64" else 1e-3
    dense = X.toarray().astype(float)
    fitted, expected = estimator_class(5), create_reference(estimator_class, 5).fit(dense)
    scores = fitted.fit_transform(X)
    assert_same_fit(fitted, expected, tolerance)
    for actual in (scores, pickle.loads(pickle.dumps(fitted)).transform(X)):
        assert_allclose(actual, expected.transform(dense), atol=tolerance)
    outputs = scores, fitted.transform(X), fitted.inverse_transform(scores), fitted.explained_variance_
    assert {output.dtype.name for output in outputs} == {dtype}


@pytest.mark.parametrize(
    "fitted", [TruncatedSVD(4, n_iter=0), PCA(4, svd_solver="randomized", iterated_power=0)], ids=["svd", "pca"]
)
def test_a_large_wide_matrix_converges_under_the_randomized_settings(fitted):
    X = sp.random_array((200, 20_000), density=0.3, format="csc", rng=0)
    assert X.nnz > MAX_NNZ_FOR_MACHINE_PRECISION
    scores = fitted.fit_transform(X)
    assert_same_fit(fitted, create_reference(type(fitted), 4).fit(X.toarray()), 1e-5)
    assert (np.linalg.norm(scores - fitted.transform(X), axis=0) <= 1e-8 * fitted.singular_values_).all()


@settings(max_examples=40)
@given(
    columns=st.integers(2, 12),
    extra_rows=st.integers(2, 40),
    k=st.sampled_from([None, "mle", 0, 1, 2, 0.3, 0.9]),
    whiten=st.booleans(),
    container=st.sampled_from([np.asarray, np.asfortranarray, sp.csr_matrix, sp.coo_array]),
)
def test_pca_agrees_with_the_full_solver(columns, extra_rows, k, whiten, container):
    X, X_new = create_table(columns + extra_rows, columns, extra_rows), create_table(5, columns)
    expected = create_reference(PCA, k, whiten=whiten).fit(X)
    fitted = PCA(k, whiten=whiten, svd_solver="full")
    assert_allclose(fitted.fit_transform(container(X)), expected.transform(X), atol=1e-8)
    assert_same_fit(fitted, expected, 1e-9)
    assert_allclose(fitted.transform(container(X_new)), expected.transform(X_new), atol=1e-8)
    assert_allclose(fitted.get_covariance(), expected.get_covariance(), atol=1e-8)
    assert_allclose(fitted.score_samples(X_new), expected.score_samples(X_new))


def test_variance_ratio_as_n_components_on_the_iterative_solver(X):
    assert_same_fit(PCA(0.3).fit(X), create_reference(PCA, 0.3).fit(X.toarray()), 1e-9)


@pytest.mark.parametrize(
    ("estimator_class", "k", "container"), [(PCA, None, sp.csr_array), (TruncatedSVD, 8, np.asarray)]
)
def test_output_shape_matches_scikit_learn(estimator_class, k, container):
    X = container(create_table(5, 9))
    assert (
        estimator_class(k).fit_transform(X).shape
        == getattr(decomposition, estimator_class.__name__)(k).fit_transform(X).shape
    )


@pytest.mark.parametrize("k", [3, 6])
def test_scaled_model_reports_in_the_units_of_the_data(k):
    X = create_table(50, 6)
    mean, deviation = X.mean(axis=0), X.std(axis=0, ddof=1)
    Z = (X - mean) / deviation
    fitted, expected = PCA(k, scale=True).fit(sp.csr_array(X)), create_reference(PCA, k).fit(Z)
    scores = expected.transform(Z)
    assert_allclose(fitted.scale_, deviation)
    assert_allclose(fitted.transform(X), scores)
    assert_allclose(fitted.inverse_transform(scores), expected.inverse_transform(scores) * deviation + mean)
    assert_allclose(fitted.get_covariance(), expected.get_covariance() * np.outer(deviation, deviation))
    assert_allclose(fitted.score(X), expected.score(Z) - np.log(deviation).sum())


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_small_noise_variance_is_computed_without_cancellation(dtype, container):
    X = load_breast_cancer().data.astype(dtype)
    expected = create_reference(PCA, 25).fit(X.astype(float)).noise_variance_
    assert_allclose(PCA(25).fit(container(X)).noise_variance_, expected, rtol=1e-8 if dtype == "float64" else 1e-3)


def test_large_means_cause_no_cancellation():
    X = create_table(200, 8) + 1e8
    fitted = TruncatedSVD(3)
    variances = fitted.fit_transform(X).var(axis=0)
    assert_allclose(fitted.explained_variance_ratio_, variances / X.var(axis=0).sum(), rtol=1e-6)
    X_float32 = (create_table(200, 8) + 1e6).astype(np.float32)
    assert_allclose(
        PCA(3).fit(X_float32).transform(X_float32),
        create_reference(PCA, 3).fit_transform(np.double(X_float32)),
        atol=1e-4,
    )


def test_whitening_zeroes_the_scores_past_the_rank():
    X, fitted = create_table(4, 9), PCA(whiten=True)
    for scores in (fitted.fit_transform(X), fitted.transform(X)):
        assert_allclose(scores.std(axis=0, ddof=1), [1, 1, 1, 0])
        assert_allclose(fitted.inverse_transform(scores), X)


@for_each_estimator
def test_zero_matrix_has_zero_variance_ratios(estimator_class):
    assert_array_equal(estimator_class(2).fit(sp.csr_array((6, 4))).explained_variance_ratio_, 0)


@for_each_estimator
def test_data_frames_keep_their_labels(estimator_class):
    frame = pd.DataFrame(create_table(4, 3), index=list("wxyz"), columns=list("abc"))
    fitted = estimator_class(2).set_output(transform="pandas")
    expected = create_reference(estimator_class, 2).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(fitted.fit_transform(frame), expected)
    pd.testing.assert_frame_equal(fitted.transform(frame), expected)


def test_a_parallel_grid_search_scores_as_with_scikit_learn():
    X, y = load_iris(return_X_y=True)
    steps = [
        step
        for estimator_class in (TruncatedSVD, PCA)
        for step in (estimator_class(2), create_reference(estimator_class, 2))
    ]
    search = GridSearchCV(make_pipeline(PCA(), RidgeClassifier()), {"pca": steps}, cv=2, n_jobs=2, error_score="raise")
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores[::2], scores[1::2])


@pytest.mark.parametrize("estimator", [TruncatedSVD(10), PCA(6), PCA("mle")], ids=repr)
def test_too_many_components_are_rejected(estimator):
    with pytest.raises(InputError, match=r"^n_components"):
        estimator.fit(create_table(5, 9))


def test_without_scikit_learn_the_import_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import graphsvd.sklearn"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "[sklearn]" in run.stderr.splitlines()[-1]


@for_each_estimator
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_device_selects_the_array_backend(estimator_class, container, monkeypatch):
    X, backend = create_table(200, 12), ArrayBackend(np, sp)
    create_backend = mock.Mock(return_value=backend)
    monkeypatch.setattr(devices, "create_array_backend", create_backend)
    fitted, expected = estimator_class(3, device="cuda"), create_reference(estimator_class, 3)
    assert_allclose(fitted.fit_transform(container(X)), expected.fit_transform(X), atol=1e-9)
    assert_same_fit(fitted, expected, 1e-9)
    create_backend.assert_called_once_with("cuda")


@for_each_estimator
def test_estimator_pickled_without_a_device_attribute_works(estimator_class):
    X, estimator = create_table(20, 4), estimator_class(2)
    expected = estimator.fit_transform(X)
    del estimator.device
    assert_array_equal(clone(pickle.loads(pickle.dumps(estimator))).fit_transform(X), expected)
