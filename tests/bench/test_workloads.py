import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import graphsvd
from graphsvd.backends.cpu.runtime.threads import limit_threads
from graphsvd.bench import cases, graphs, workloads


@pytest.mark.parametrize("kind", workloads.GENERATORS)
def test_nnz_is_close_to_requested_size(kind):
    assert 0.6 < workloads.build_workload(f"{kind}:50k").nnz / 50_000 < 1.4


@pytest.mark.parametrize(
    ("name", "shape", "nnz", "dtype"),
    [
        ("dense:1k×30", (1000, 30), 30_000, float),
        ("sparse:300X200", (300, 200), 3000, float),
        ("sparse:4x5", (4, 5), 20, float),
        ("complex:300x200:1.5k", (300, 200), 1500, complex),
    ],
)
def test_size_in_name_sets_shape_and_nnz(name, shape, nnz, dtype):
    A = workloads.build_workload(name)
    assert (A.shape, A.size, A.dtype) == (shape, nnz, dtype)


@pytest.mark.parametrize("name", ["tall:20k", "dense:99x9", "sparse:99x99:500", "grid:20x20", "neighbours:500"])
def test_growth_multiplies_nnz(name):
    assert workloads.build_workload(name, 3).size / workloads.build_workload(name).size == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(
    "name",
    ["web:12", "web:lots", "web:", "words:4M", "web:9000G", "dense:5", "dense:9Gx9G", "grid:0x4", "neighbours:15"],
)
def test_invalid_size_raises_input_error(name):
    with pytest.raises(graphsvd.InputError, match=r"size|GB"):
        workloads.build_workload(name)


def test_normalised_adjacency_keeps_largest_component():
    G = nx.gnm_random_graph(80, 70, seed=0, directed=True)
    A = nx.to_scipy_sparse_array(G, dtype=float) + sp.eye_array(80)
    G = G.to_undirected()
    largest_component = sorted(max(nx.connected_components(G), key=len))
    assert 1 < len(largest_component) < 80
    expected = np.eye(len(largest_component)) - nx.normalized_laplacian_matrix(G, largest_component).toarray()
    np.testing.assert_allclose(graphs.compute_normalised_adjacency(A).toarray(), expected, atol=1e-15)


@pytest.mark.parametrize("name", ["grid:7x9", "neighbours:200", "symmetric-web:10k"])
def test_graph_is_symmetric_and_eigenvalue_one_is_simple(name):
    A = workloads.build_workload(name).toarray()
    values = np.linalg.eigvalsh(A)
    assert (A == A.T).all()
    assert values[-1] == pytest.approx(1)
    assert values[-2] < 0.999


def test_grid_matches_networkx():
    assert nx.is_isomorphic(nx.from_scipy_sparse_array(workloads.build_workload("grid:4x6")), nx.grid_2d_graph(4, 6))


def test_ratings_in_several_blocks_do_not_depend_on_thread_count(monkeypatch):
    monkeypatch.setattr(workloads, "RATINGS_BLOCK_NNZ", 20_000)
    with limit_threads(1):
        serial = workloads.build_workload("ratings:100k")
    with limit_threads(3):
        parallel = workloads.build_workload("ratings:100k")
    assert (serial != parallel).nnz == 0
    assert (serial.shape, serial.indices.dtype, set(serial.data)) == ((6568, 3546), np.int32, {1, 2, 3, 4, 5})
    assert 0.6 < serial.nnz / 100_000 < 1.5
    assert (serial[:1000] != serial[1314:2314]).nnz  # The second block starts at row 1314.


def test_element_eigenvalues_match_closed_form():
    workload = workloads.parse_workload("elements:4x5")
    cosines = (np.cos(np.pi * np.arange(1, length + 1) / (length + 1)) for length in (4, 5))
    expected = np.add.outer(*(6 * (1 - cosine) / (2 + cosine) for cosine in cosines))
    values = scipy.linalg.eigvalsh(workload.build_matrix().toarray(), workload.build_mass_matrix().toarray())
    np.testing.assert_allclose(values, np.sort(expected.ravel()))


def test_every_group_has_valid_workloads_and_solvers(monkeypatch):
    monkeypatch.setenv("GRAPHSVD_GCIDE", __file__)  # Only its existence is checked.
    monkeypatch.setattr(workloads.memory, "require_memory", lambda *_: None)
    all_cases = cases.configure_cases(cases.select_cases([], list(cases.GROUPS)), add_peers=True)
    cases.check_workloads(all_cases)
    symmetric_kinds = (*workloads.GRAPH_KINDS, *workloads.SEMIDEFINITE_KINDS)
    for case in all_cases:
        assert workloads.get_kind(case.name)
        assert ("eigsh" in case.solvers) == (workloads.get_kind(case.name) in symmetric_kinds)
