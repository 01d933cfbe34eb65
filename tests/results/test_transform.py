"""Test `Result.transform`, which projects new rows."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import graphsvd
from graphsvd.formats.data import Data
from tests.support import create_power_law_matrix, create_random_sparse, standardise_columns

TABLE = pd.DataFrame(
    {"user": list("aabbcc"), "item": ["007", "é", "7", "é", "007", "=x"], "rating": [1.5, 2, 250, 1, 3, 100]}
)
X = np.random.default_rng(0).normal(3, [1, 2, 3, 4], (20, 4))


def create_dense_table(A, labels):
    return Data(A, None, np.array(list(labels), np.dtypes.StringDType()), lists_entries=False)


@pytest.mark.parametrize("weight", [None, "ppmi", "tfidf", "lognorm"])
@pytest.mark.parametrize(("center", "scale"), [(False, False), (True, False), (True, True), (False, True)])
def test_transform_gives_fitted_rows_their_scores(weight, center, scale):
    A = create_power_law_matrix((900, 300), 9000)
    result = graphsvd.svd(A, 5, weight=weight, center=center, scale=scale)
    np.testing.assert_allclose(result.transform(A[100:140]), result.scores[100:140], atol=1e-7 * result.s[0])
    np.testing.assert_allclose(result.transform(A.toarray()[3]), result.scores[3], atol=1e-7 * result.s[0])


@pytest.mark.parametrize("weight", [None, "tfidf"])
@pytest.mark.parametrize("container", [sp.csc_array, sp.coo_array, sp.csr_array.toarray, graphsvd.Graph])
def test_transform_is_the_same_for_every_container(weight, container):
    A = create_power_law_matrix((4000, 300), 9000)
    result = graphsvd.pca(A, 5, weight=weight)
    np.testing.assert_allclose(result.transform(container(A.astype("int8"))), result.scores, atol=1e-7 * result.s[0])


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_transform_of_a_large_sparse_matrix(dtype):
    A = create_random_sparse((30_000, 60), 16, dtype)
    result = graphsvd.pca(A, 45, scale=True)
    scores = result.transform(A)
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, standardise_columns(A, scale=True) @ result.Vt.conj().T, atol=1e-4)


def test_transform_aligns_ids_and_reports_unknown_ones():
    result = graphsvd.pca(graphsvd.read(TABLE), 2)
    new_rows = pd.DataFrame({"user": ["z"] * 3, "item": ["é", "new", "7"], "rating": [1, 9, 250]})
    with pytest.warns(UserWarning, match="1 unknown column ids: 'new'"):
        np.testing.assert_allclose(result.transform(graphsvd.read(new_rows)), result.scores[1:2], atol=1e-9)
    with pytest.raises(graphsvd.InputError, match="none of"):
        result.transform(graphsvd.read(new_rows[1:2]))
    with pytest.raises(graphsvd.InputError, match="3 columns"):
        result.transform(np.ones((1, 3)))


@pytest.mark.parametrize("weight", [None, "tfidf"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@given(st.permutations(range(6)))
def test_columns_are_matched_by_label(weight, container, order):
    result = graphsvd.pca(create_dense_table(np.abs(X), "dbca"), 2, scale=True, weight=weight)
    wider, labels = np.abs(np.hstack([X, X[:, :2]]))[::-1, order], np.array(list("dbcaxx"))[order]
    with pytest.warns(UserWarning, match="2 unknown column ids: 'x'") as caught:
        np.testing.assert_allclose(
            result.transform(create_dense_table(container(wider), labels)), result.scores[::-1], atol=1e-9
        )
    assert caught[0].filename == __file__


def test_a_column_missing_from_dense_rows_is_an_error():
    result = graphsvd.pca(create_dense_table(X, "dbca"), 2)
    with pytest.raises(graphsvd.InputError, match="lack 1 of the fitted columns: 'a'"):
        result.transform(create_dense_table(X[:, :3], "dbc"))
    with pytest.raises(graphsvd.InputError, match="none of"):
        result.transform(create_dense_table(X, "wxyz"))


def test_repeated_labels_match_only_in_the_fitted_order():
    result = graphsvd.pca(create_dense_table(X, "abac"), 2)
    np.testing.assert_allclose(result.transform(create_dense_table(X, "abac")), result.scores)
    with pytest.warns(UserWarning, match="unknown"):
        np.testing.assert_allclose(result.transform(create_dense_table(np.c_[X[:, 1], X], "zabac")), result.scores)
    for labels, columns in [("caba", [3, 2, 1, 0]), ("abc", [0, 1, 3]), ("abacc", [0, 1, 2, 3, 3])]:
        with pytest.raises(graphsvd.InputError, match="repeat"):
            result.transform(create_dense_table(X[:, columns], labels))


def test_range_index_is_matched_with_names_by_position():
    numbered, named = graphsvd.pca(create_dense_table(X, "0123"), 2), graphsvd.pca(create_dense_table(X, "dbca"), 2)
    np.testing.assert_allclose(numbered.transform(create_dense_table(X, "dbca")), numbered.scores)
    np.testing.assert_allclose(named.transform(create_dense_table(X, "0123")), named.scores)
    np.testing.assert_allclose(numbered.transform(create_dense_table(X[:, ::-1], "3210")), numbered.scores)
    with pytest.raises(graphsvd.InputError, match="lack 1"):
        numbered.transform(create_dense_table(X, "1234"))


def test_frames_keep_their_order_and_a_series_is_one_row():
    frame = pd.DataFrame(X, np.arange(20)[::-1] * 3, list("dbca"))
    result = graphsvd.pca(frame, 2)
    expected = (X - X.mean(axis=0)) @ result.Vt.T
    np.testing.assert_allclose(result.transform(frame[list("abcd")].iloc[[7, 2, 9]]), expected[[7, 2, 9]])
    np.testing.assert_allclose(result.transform(pl.from_pandas(frame[list("abcd")])), expected)
    np.testing.assert_allclose(result.transform(pd.DataFrame(X)), expected)
    for row in (frame.iloc[5][::-1], pd.Series(X[5]), pl.Series(X[5]), X[5], X[5].tolist()):
        np.testing.assert_allclose(result.transform(row), expected[5], strict=True)
    numbered = graphsvd.pca(pd.DataFrame(X), 2)
    np.testing.assert_allclose(numbered.transform(pd.DataFrame(X)[[2, 0, 3, 1]]), expected)


def test_transform_takes_the_options_of_read(tmp_path):
    frame = pd.DataFrame(X, columns=list("dbca"))
    result = graphsvd.pca(frame, 2)
    frame.assign(batch=1.5).to_csv(tmp_path / "new.csv", index=False)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(result.transform(tmp_path / "new.csv", exclude="batch"), result.scores)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("mean", [0, 1e4])
def test_single_precision_is_accurate_with_a_large_mean_across_tiles(mean, order):
    A = np.asarray(np.random.default_rng(0).normal(mean, 1, (600, 1100)), "float32", order)
    result = graphsvd.pca(A[:12], 3)
    scores = result.transform(A)
    assert scores.dtype == "float32"
    np.testing.assert_allclose(scores, (A - result.mean.astype(float)) @ result.Vt.T, atol=5e-5)


@pytest.mark.parametrize("case", ["array", "integers", "frame", "reordered frame"])
def test_dense_rows_are_not_copied(case):
    A = np.random.default_rng(0).random((200_000, 40), "float32")
    if case == "integers":
        A = (100 * A).astype("int32")
    elif case != "array":
        A = pd.DataFrame(A).add_prefix("x")
    result = graphsvd.pca(A[:50][A.columns[::-1]] if case == "reordered frame" else A[:50], 2)
    tracemalloc.start()
    scores = result.transform(A, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 4 * A.size
    np.testing.assert_allclose(scores[:50], result.scores, atol=1e-4)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_rows_are_rejected(k, value):
    result = graphsvd.pca(np.c_[X, np.ones(20)], k)  # The constant column has zero loadings.
    with pytest.raises(graphsvd.InputError, match="NaN or infinity"):
        result.transform([1, 2, 3, 4, value])


@pytest.mark.parametrize("weight", [None, "tfidf"])
def test_missing_values_in_an_unknown_column_are_ignored(weight):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=list("abc"))
    result = graphsvd.pca(frame, 2, weight=weight)
    with pytest.warns(UserWarning, match="unknown column"):
        np.testing.assert_allclose(result.transform(frame.assign(d=[np.nan, 1.5] * 10)), result.scores, atol=1e-12)
    with pytest.raises(graphsvd.InputError, match="missing"):
        result.transform(frame.assign(c=[np.nan, 1.5] * 10))


@pytest.mark.parametrize("kind", ["labelled", "unlabelled", "file"])
def test_missing_values_are_imputed_with_the_fitted_means(kind, tmp_path):
    rng = np.random.default_rng(0)
    train = pd.DataFrame(rng.normal(5, 1, (50, 4)), columns=list("abcd"))
    result = graphsvd.pca(train.to_numpy() if kind == "unlabelled" else train, 2, scale=True)
    new_rows = pd.DataFrame(rng.normal(50, 1, (6, 4)), columns=list("abcd"))
    new_rows.iloc[0, 1] = new_rows.iloc[3, 2] = np.nan
    expected = (new_rows.fillna(train.mean()) - train.mean()).div(train.std()).to_numpy() @ result.Vt.T
    for row_count in (6, 1):
        rows = new_rows[:row_count] if kind == "unlabelled" else new_rows[:row_count][list("dbca")]
        if kind == "file":
            rows.to_csv(tmp_path / "new.csv", index=False)
            rows = tmp_path / "new.csv"
        np.testing.assert_allclose(result.transform(rows, missing="mean"), expected[:row_count])


def test_imputation_requires_a_centred_fit():
    train = pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=list("abc"))
    result = graphsvd.svd(train, 2)
    np.testing.assert_allclose(result.transform(train, missing="mean"), result.scores)
    with pytest.raises(graphsvd.InputError, match="only a centred"):
        result.transform(train.mask(train > 0.9), missing="mean")
