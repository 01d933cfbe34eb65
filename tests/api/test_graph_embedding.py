"""Test `embed_graph`, its command, and the count of connected components."""

import json
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import graphsvd
from graphsvd.api.connected_components import find_components
from graphsvd.backends.array.backend import ArrayBackend
from graphsvd.inputs import devices
from graphsvd.inputs.resolution import resolve_input

COMMUNITY_COUNT, COMMUNITY_SIZE = 3, 100
CORE_SIZE = COMMUNITY_COUNT * COMMUNITY_SIZE


@pytest.fixture(scope="module")
def graph():
    """Three communities, followed by ten separate pairs and two isolated nodes."""
    core = nx.planted_partition_graph(COMMUNITY_COUNT, COMMUNITY_SIZE, p_in=0.12, p_out=0.005, seed=0)
    return nx.disjoint_union_all([core, *[nx.path_graph(2)] * 10, nx.empty_graph(2)])


@pytest.fixture(scope="module")
def adjacency(graph):
    return nx.to_scipy_sparse_array(graph, dtype=float)


def compute_nmi(vectors, classes):
    clusters = KMeans(len(set(classes)), n_init=10, random_state=0).fit_predict(vectors)
    return normalized_mutual_info_score(classes, clusters)


def normalise_rows(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.mark.parametrize(("regularisation", "smoothing_steps"), [(1, 0), (1, 4), (0.5, 1)])
def test_vectors_match_a_dense_computation(adjacency, regularisation, smoothing_steps):
    A = adjacency.toarray()
    degrees = A.sum(axis=1)
    added_degree = regularisation * degrees[:-2].mean()
    values, V = np.linalg.eigh(A / np.sqrt(np.outer(degrees + added_degree, degrees + added_degree)))
    expected = normalise_rows(V[:CORE_SIZE, :-4:-1])
    transition = (A[:CORE_SIZE, :CORE_SIZE] / degrees[:CORE_SIZE, None] + np.eye(CORE_SIZE)) / 2
    for _ in range(smoothing_steps):
        expected = normalise_rows(transition @ expected)

    result = graphsvd.embed_graph(adjacency, 3, regularisation=regularisation, smoothing_steps=smoothing_steps)
    core_vectors = result.vectors[:CORE_SIZE]
    np.testing.assert_allclose(result.values, values[:-4:-1])
    np.testing.assert_allclose(core_vectors @ core_vectors.T, expected @ expected.T, atol=1e-6)
    assert result.added_degree == pytest.approx(added_degree)


def test_small_components_get_zeros_and_communities_are_recovered(graph):
    result = graphsvd.embed_graph(graph, COMMUNITY_COUNT)
    assert compute_nmi(result.vectors[:CORE_SIZE], np.arange(CORE_SIZE) // COMMUNITY_SIZE) == pytest.approx(1)
    assert not result.vectors[CORE_SIZE:].any()
    assert (result.component_count, result.isolated_count, result.zero_vector_count) == (13, 2, 22)
    assert result.ids.tolist() == [str(node) for node in graph]
    assert "13 connected components" in repr(result)
    assert "made symmetric" not in repr(result)


def test_isolated_nodes_get_zeros_when_k_exceeds_the_rank():
    A = np.zeros((5, 5))
    A[0, 1] = 1
    result = graphsvd.embed_graph(A, 5, regularisation=0)
    np.testing.assert_allclose(np.linalg.norm(result.vectors, axis=1), [1, 1, 0, 0, 0])
    assert result.ids.tolist() == [0, 1, 2, 3, 4]


def test_equal_components_each_form_a_cluster():
    result = graphsvd.embed_graph(nx.disjoint_union_all([nx.complete_graph(5)] * 4), 4)
    np.testing.assert_allclose(result.vectors @ result.vectors.T, np.kron(np.eye(4), np.ones((5, 5))), atol=1e-7)


@pytest.mark.parametrize("weight", [1, 1e-300, 1e300])
def test_edge_directions_and_the_scale_of_weights_do_not_matter(adjacency, weight):
    some_reversed = sp.tril(adjacency).multiply(np.arange(adjacency.shape[0]) % 2)
    result = graphsvd.embed_graph((sp.triu(adjacency) + some_reversed) * weight, 3)
    np.testing.assert_allclose(result.vectors, graphsvd.embed_graph(adjacency, 3).vectors, atol=1e-7)
    assert result.was_directed
    assert result.description.endswith("made symmetric")


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (np.ones((3, 4)), {}, "same nodes"),
        (-np.ones((3, 3)), {}, "not negative"),
        (1j * np.ones((3, 3)), {}, "real"),
        (np.full((3, 3), np.nan), {}, "NaN"),
        (np.zeros((3, 3)), {}, "no edges"),
        (np.ones((1, 1)), {}, "1 nodes"),
        (np.ones((3, 3)), {"regularisation": -1}, "regularisation"),
        (np.ones((3, 3)), {"smoothing_steps": 0.5}, "smoothing_steps"),
    ],
)
def test_invalid_input_is_rejected(A, options, message):
    with pytest.raises(graphsvd.InputError, match=message):
        graphsvd.embed_graph(A, 2, **options)


def test_device_selects_the_array_backend(adjacency, monkeypatch):
    expected = graphsvd.embed_graph(adjacency, 3)
    create_backend = mock.Mock(return_value=ArrayBackend(np, sp))
    monkeypatch.setattr(devices, "create_array_backend", create_backend)
    np.testing.assert_allclose(graphsvd.embed_graph(adjacency, 3, device="cuda").vectors, expected.vectors, atol=1e-6)
    create_backend.assert_called_once_with("cuda")


def test_not_converged_carries_an_embedding():
    with pytest.raises(graphsvd.NotConverged) as caught:
        graphsvd.embed_graph(sp.eye_array(20_000, k=1), 2, max_products=50)
    assert (type(caught.value.result), caught.value.result.converged) == (graphsvd.GraphEmbedding, False)


def test_command_embeds_a_directed_edge_list(graph, tmp_path, run_command):
    edges = tmp_path / "edges.txt"
    edges.write_text("".join(f"n{source} n{target}\n" for source, target in graph.edges))
    expected = graphsvd.embed_graph(graph, 3).frame().rename(index="n{}".format)

    status, output, _ = run_command("embed-graph", edges, "-k", 3, "-o", tmp_path / "vectors.csv")
    actual = pd.read_csv(tmp_path / "vectors.csv", index_col="id")
    assert (status, len(actual)) == (0, len(graph) - 2)
    assert "made symmetric" in output
    assert "11 connected components" in output
    np.testing.assert_allclose(actual, expected.loc[actual.index], atol=1e-6)

    _, output, _ = run_command("embed-graph", edges, "-k", 3, "--json", "-o", tmp_path / "vectors.npz")
    assert json.loads(output)["zero_vector_count"] == 20
    loaded = graphsvd.load(tmp_path / "vectors.npz")
    np.testing.assert_allclose(loaded.frame(), actual, atol=1e-12)
    assert repr(loaded) == repr(graphsvd.embed_graph(edges, 3))


def test_clusters_of_cora_match_its_topics(shared_data):
    result = graphsvd.embed_graph(shared_data / "graphs" / "cora.cites", 7)
    topics = pd.read_csv(shared_data / "graphs" / "cora.labels", sep="\t", header=None, index_col=0)[1]
    assert result.component_count == 78
    assert compute_nmi(result.vectors, topics[result.frame().index].tolist()) >= 0.38


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(1, 1), (40, 40), (300, 300), (30, 50)]),
    mean_degree=st.floats(0, 3),
    container=st.sampled_from([sp.csr_array, sp.csc_array, sp.csr_array.toarray, graphsvd.Graph]),
    seed=st.integers(0, 1000),
)
def test_components_match_scipy(shape, mean_degree, container, seed):
    A = sp.random_array(shape, density=min(1, mean_degree / shape[1]), format="csr", rng=seed)
    A.data[::5] = 0
    edges = A != 0 if shape[0] == shape[1] else sp.block_array([[None, A != 0], [A.T != 0, None]])
    count, labels = connected_components(edges, directed=False)
    components = find_components(resolve_input(container(A)))
    assert components.count == count
    np.testing.assert_array_equal(components.labels, np.unique(labels, return_index=True)[1][labels])


def test_degree_weighted_eigen_and_info_report_the_component_count(adjacency, tmp_path, run_command):
    result = graphsvd.eigen(adjacency, 3, weight="degree")
    assert result.component_count == 13
    assert "13 connected components" in repr(result)
    sp.save_npz(tmp_path / "graph.npz", adjacency)
    assert "13 connected components" in run_command("eigen", tmp_path / "graph.npz", "-k", 3, "--weight", "degree")[1]
    assert json.loads(run_command("info", tmp_path / "graph.npz", "--json")[1])["component_count"] == 13
