"""Test the weightings, the variances and the saved files of results."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer

import graphsvd
from graphsvd.results.eigen_result import EigenResult
from tests.support import (
    ROOT,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_power_law_matrix,
    create_random_sparse,
)

TABLE = pd.DataFrame(
    {"user": list("aabbcc"), "item": ["007", "é", "7", "é", "007", "=x"], "rating": [1.5, 2, 250, 1, 3, 100]}
)


def apply_reference_weighting(name, counts):
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    if name == "tfidf":
        return TfidfTransformer().fit_transform(counts).toarray()
    if name == "lognorm":
        return np.log1p(counts / totals * np.median(totals[totals >= 1]))
    contexts = counts.sum(axis=0) ** 0.75
    return np.log(np.maximum(counts / totals / np.maximum(contexts / contexts.sum(), 1e-300), 1))


@pytest.mark.parametrize("name", ["ppmi", "tfidf", "lognorm"])
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_array, sp.csr_array.toarray, graphsvd.Graph])
def test_weighted_svd_matches_the_reference(name, container):
    counts = create_power_law_matrix((900, 300), 3000)
    original, expected = counts.copy(), apply_reference_weighting(name, counts.toarray())
    assert_svd_invariants(
        expected, graphsvd.svd(container(counts), 5, weight=name), compute_lapack_singular_values(expected)
    )
    assert (counts != original).nnz == 0


def test_weighting_rejects_negative_entries():
    with pytest.raises(graphsvd.InputError, match="negative"):
        graphsvd.svd(-np.eye(3), 1, weight="ppmi")


@pytest.mark.parametrize("scale", [False, True])
def test_variances_and_inverse_transform_match_scikit_learn(scale):
    X = np.random.default_rng(0).normal(5, np.arange(1, 7), (40, 6))
    scales = X.std(axis=0, ddof=1) if scale else 1
    result, model = graphsvd.pca(X, 3, scale=scale), PCA(3).fit(X / scales)
    np.testing.assert_allclose(result.explained_variance, model.explained_variance_)
    reconstructed = model.inverse_transform(model.transform(X / scales)) * scales
    np.testing.assert_allclose(result.inverse_transform(result.scores), reconstructed)
    np.testing.assert_allclose(result.inverse_transform(result.frame("scores").iloc[3]), reconstructed[3])
    with pytest.raises(graphsvd.InputError, match="needs 3 scores"):
        result.inverse_transform(X)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_inverse_transform_at_full_rank_reconstructs_the_rows(dtype):
    A = create_random_sparse((30, 5), 3, dtype).toarray()
    result = graphsvd.pca(A, 5, scale=True)
    rows = result.inverse_transform(result.transform(A))
    assert rows.dtype == dtype
    np.testing.assert_allclose(rows, A, atol=1e-4)


def assert_equal_results(first, second):
    for field in dataclasses.fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        np.testing.assert_equal(*((vars(a), vars(b)) if dataclasses.is_dataclass(a) else (a, b)))


@pytest.mark.parametrize("ids", [None, ["a", "b", "c"], ["a\0", "", "é" * 2_000_000]], ids=["none", "plain", "odd"])
def test_result_round_trips_through_a_file(ids, tmp_path):
    result = graphsvd.pca(graphsvd.read(TABLE), 2, scale=True, weight="tfidf")
    result = dataclasses.replace(result, row_ids=ids and np.array(ids, np.dtypes.StringDType()))
    result.save(tmp_path / "r")
    assert_equal_results(graphsvd.load(tmp_path / "r"), result)
    with np.load(tmp_path / "r", allow_pickle=False) as arrays:
        assert dict(arrays)["column_ids"].tolist() == ["007", "7", "=x", "é"]


@pytest.mark.parametrize("ids", [None, np.array(["b", "a", "b"], np.dtypes.StringDType())])
def test_eigen_result_round_trips_through_a_file(ids, tmp_path):
    result = EigenResult(
        np.array([2.0, -1]), np.eye(3, 2), np.zeros(2), False, 7, "magnitude", ids, "a list", "degree", 2
    )
    result.save(tmp_path / "r.npz")
    assert_equal_results(graphsvd.load(tmp_path / "r.npz"), result)


def test_a_result_of_format_1_opens():
    result = graphsvd.load(ROOT / "tests" / "fixtures" / "result_v1.npz")
    expected = graphsvd.pca(graphsvd.read(TABLE), 2, scale=True, weight="tfidf")
    assert (result.row_ids.tolist(), result.converged) == (["a", "b", "c"], True)
    assert result.frame("loadings").index.tolist() == ["007", "7", "=x", "é"]
    assert "3 × 4" in repr(result)
    np.testing.assert_allclose(result.s, expected.s)
    np.testing.assert_allclose(result.transform(graphsvd.read(TABLE)), result.scores, atol=1e-12)


def test_eigen_result_saved_without_a_component_count_opens():
    result = graphsvd.load(ROOT / "tests" / "fixtures" / "eigen_result_degree_v1.npz")
    assert (result.weight, result.component_count, result.vectors.shape) == ("degree", None, (4, 2))
    assert result.values[0] == pytest.approx(1)
    assert "component" not in repr(result)


def test_load_rejects_other_files(tmp_path):
    path = tmp_path / "r.npz"
    graphsvd.svd(np.eye(3), 2).save(path)
    content = path.read_bytes()
    for write, message in [
        (lambda: np.savez(path, **dict(np.load(path)) | {"version": 99}), "newer graphsvd"),
        (lambda: path.write_bytes(content[:-200]), "damaged"),
        (lambda: sp.save_npz(path, sp.eye_array(3, format="csr")), "not saved by graphsvd"),
        (path.unlink, "cannot read"),
    ]:
        write()
        with pytest.raises(graphsvd.InputError, match=message):
            graphsvd.load(path)
