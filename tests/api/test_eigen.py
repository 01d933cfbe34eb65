"""`eigen` as users call it: its inputs, its options, its command, and `Graph` as a LinearOperator."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg, lsqr

import graphsvd
from tests.support import (
    ROOT,
    assert_bitwise_identical,
    assert_eigen_invariants,
    create_grid_graph,
    create_hermitian_with_spectrum,
    create_random_sparse,
    to_dense,
)

VALUES = np.concatenate([np.arange(1, 1001) ** -0.25, -0.9 * np.arange(1, 501) ** -0.25])


@pytest.fixture(scope="module")
def A():
    return create_hermitian_with_spectrum(VALUES)


def compute_normalised_adjacency(graph):
    return np.eye(len(graph)) - nx.normalized_laplacian_matrix(graph).toarray()


def test_networkx_graph_is_weighted_by_degree():
    graph = nx.les_miserables_graph()
    result, N = graphsvd.eigen(graph, 4, weight="degree"), compute_normalised_adjacency(graph)
    assert result.ids.tolist() == list(graph)
    assert_eigen_invariants(N, result, np.linalg.eigvalsh(N))
    np.testing.assert_allclose(graphsvd.svd(graph, 4, weight="degree").s, np.linalg.svd(N)[1][:4])


def test_edge_list_needs_the_symmetric_option(tmp_path, run_command):
    graph, path = nx.karate_club_graph(), tmp_path / "edges.txt"
    nx.write_weighted_edgelist(graph, path)
    status, _, error = run_command("eigen", path, "-k", 2)
    assert (status, "--symmetric" in error, error.count("\n")) == (2, True, 1)
    flags = "--symmetric", "--weight", "degree", "--json"
    _, output, _ = run_command("eigen", path, "-k", 2, *flags, "-o", tmp_path / "e.csv")
    values, vectors = np.linalg.eigh(compute_normalised_adjacency(graph))
    np.testing.assert_allclose(json.loads(output)["eigenvalues"], values[::-1][:2])
    written = pd.read_csv(tmp_path / "e.vectors.csv", index_col="id")
    assert written.index.tolist() == list(graph)
    np.testing.assert_allclose(np.abs(written.iloc[:, 1]), np.abs(vectors[:, -2]), atol=1e-12)


@pytest.mark.parametrize(
    "form", [sp.csr_array, sp.csc_array, sp.csr_array.toarray, graphsvd.Graph, sp.linalg.aslinearoperator]
)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_non_hermitian_matrix_is_rejected(form, dtype):
    B = create_hermitian_with_spectrum(np.arange(200.0), dtype).tolil()
    B[3, 170] += 0.1
    with pytest.raises(graphsvd.InputError, match="--symmetric"):
        graphsvd.eigen(form(sp.csr_array(B)), 2)


def test_complex_symmetric_matrix_is_not_hermitian():
    B = create_random_sparse((50, 50), dtype="complex128")
    with pytest.raises(graphsvd.InputError, match="not Hermitian"):
        graphsvd.eigen(B + B.T, 2)


def test_symmetric_mirrors_a_triangle_in_memory(A):
    assert_eigen_invariants(A, graphsvd.eigen(sp.triu(A), 3, symmetric=True), VALUES)


def test_table_whose_columns_are_in_another_order_than_its_rows_is_rejected():
    table = pd.DataFrame([[1.5, 2.0], [2.0, 5.5]], index=["a", "b"], columns=["b", "a"])
    with pytest.raises(graphsvd.InputError, match="order"):
        graphsvd.eigen(table, 1)


def test_linear_operator_needs_only_its_matvec(A):
    assert_eigen_invariants(A, graphsvd.eigen(LinearOperator(A.shape, lambda x: A @ x, dtype=float), 4), VALUES)


def test_symmetric_graph_is_saved_with_one_adjacency_and_gives_identical_results(A, tmp_path):
    graphsvd.Graph(A).save(tmp_path / "a.graph")
    assert not list((tmp_path / "a.graph").glob("columns.*"))
    assert_bitwise_identical(graphsvd.eigen(tmp_path / "a.graph", 5, "smallest"), graphsvd.eigen(A, 5, "smallest"))
    assert_bitwise_identical(graphsvd.svd(tmp_path / "a.graph", 5), graphsvd.svd(A, 5))


def test_start_from_another_solve_gives_the_requested_pairs(A):
    first = graphsvd.eigen(A, 6)
    assert_eigen_invariants(A, graphsvd.eigen(A, 8, start=first), VALUES)
    assert_eigen_invariants(A, graphsvd.eigen(A, 4, "smallest", start=first), VALUES)
    assert_eigen_invariants(A, graphsvd.eigen(A, 6, "magnitude", start=first), VALUES)


def test_exceeding_max_products_raises_with_true_residuals(A):
    with pytest.raises(graphsvd.NotConverged, match="max_products") as raised:
        graphsvd.eigen(A, 20, max_products=40)
    values, V = result = raised.value.result
    assert (result.converged, len(values)) == (False, 20)
    np.testing.assert_allclose(result.residuals, np.linalg.norm(A @ V - V * values, axis=0), rtol=1e-6)


def test_checkpoint_resumes_with_its_filter(tmp_path, monkeypatch):
    monkeypatch.setattr("graphsvd.api.checkpoint.SAVE_INTERVAL_FACTOR", 0)
    (B, spectrum), path, all_steps, resumed_steps = create_grid_graph(120, 131), tmp_path / "solve.ckpt", [], []
    graphsvd.eigen(B, 6, progress=all_steps.append)

    def raise_interrupt(step):
        if step.step == len(all_steps) - 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graphsvd.eigen(B, 6, checkpoint=path, progress=raise_interrupt)
    assert np.load(path)["polynomial"][0] > 1
    with pytest.raises(graphsvd.InputError, match="other options"):
        graphsvd.eigen(B, 6, "smallest", checkpoint=path)
    assert_eigen_invariants(B, graphsvd.eigen(B, 6, checkpoint=path, progress=resumed_steps.append), spectrum)
    assert len(resumed_steps) < len(all_steps) / 2


@pytest.mark.parametrize("options", [{"which": "LA"}, {"k": 6}, {"k": 0.5}, {"weight": "ppmi"}, {"start": 3}], ids=str)
def test_invalid_options_are_named(options):
    with pytest.raises(graphsvd.InputError, match=next(iter(options))):
        graphsvd.eigen(np.eye(5), **{"k": 2} | options)


def test_scipy_solvers_accept_a_graph(A):
    assert graphsvd.Graph(np.eye(3)).nnz == 3
    definite, b = A + 2 * sp.eye_array(A.shape[0]), np.ones(A.shape[0])
    np.testing.assert_allclose(definite @ cg(graphsvd.Graph(definite), b, rtol=1e-12)[0], b, rtol=1e-9)
    tall = create_random_sparse((60, 20), dtype="complex128")
    solution = lsqr(graphsvd.Graph(tall), b[:60], atol=1e-14, btol=1e-14)[0]
    np.testing.assert_allclose(solution, np.linalg.lstsq(to_dense(tall), b[:60])[0], atol=1e-10)
    graph = graphsvd.Graph(tall)
    np.testing.assert_allclose((graph.H @ graph) @ np.eye(20), to_dense(tall.conj().T @ tall), atol=1e-12)
    np.testing.assert_allclose(graph.T @ b[:60], tall.T @ b[:60])


def test_result_saved_by_release_0_2_opens():
    result = graphsvd.load(ROOT / "tests/fixtures/eigen_result_v1.npz")
    assert_eigen_invariants(np.diag(np.arange(6.0)), result, np.arange(6.0))
