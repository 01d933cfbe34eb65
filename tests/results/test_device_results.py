"""Test results whose arrays are on a GPU, with the mock of CuPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.inputs.devices import is_on_gpu
from graphsvd.results import export
from tests.mock_cupy import DeviceSparse, install_mock_cupy

X = np.random.default_rng(0).random((20, 4))


@pytest.fixture
def cupy(monkeypatch):
    return install_mock_cupy(monkeypatch)


@pytest.mark.parametrize("solver", ["pca", "eigen"])
def test_device_result_is_presented_like_a_host_result(cupy, solver, tmp_path):
    if solver == "pca":
        result = graphsvd.pca(cupy.asarray(X), 3, scale=True, weight="tfidf")
    else:
        result = graphsvd.eigen(cupy.asarray(X @ X.T), 3, weight="degree")
    expected = result.to_host()
    assert all(map(is_on_gpu, result))
    assert not any(map(is_on_gpu, expected))
    assert (repr(result), result._repr_html_()) == (repr(expected), expected._repr_html_())
    pd.testing.assert_frame_equal(result.frame(), expected.frame())
    np.testing.assert_array_equal(*(item.plot().axes[-1].collections[0].get_offsets() for item in (result, expected)))
    result.save(tmp_path / "result.npz")
    np.testing.assert_equal(tuple(graphsvd.load(tmp_path / "result.npz")), tuple(expected))
    actual_paths = export.write_result(result, tmp_path / "actual.csv")
    expected_paths = export.write_result(expected, tmp_path / "expected.csv")
    assert [path.read_text() for path in actual_paths] == [path.read_text() for path in expected_paths]


def test_transforms_return_arrays_on_the_device_of_their_argument(cupy):
    expected, result = graphsvd.pca(X, 4, scale=True), graphsvd.pca(cupy.asarray(X), 4, scale=True)
    np.testing.assert_allclose(result.scores.get(), expected.scores)
    np.testing.assert_allclose(result.explained_variance.get(), expected.explained_variance)
    np.testing.assert_allclose(result.transform(X), expected.scores)
    scores = result.transform(cupy.asarray(X))
    np.testing.assert_allclose(scores.get(), expected.scores)
    np.testing.assert_allclose(result.inverse_transform(scores).get(), X)


def test_device_graph_is_embedded_into_host_arrays(cupy):
    A = sp.csr_array(X @ X.T)
    embedding = graphsvd.embed_graph(DeviceSparse(A, is_wrapper=True), 2)
    np.testing.assert_allclose(embedding.vectors, graphsvd.embed_graph(A, 2).vectors, atol=1e-7)
