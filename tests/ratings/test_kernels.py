from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.backends.cpu.engine import scatter
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.ratings import residual
from graphsvd.ratings.soft_impute import SoftImpute
from graphsvd.ratings.top_items import ItemIndex, QueryBatch
from tests.ratings import reference


@settings(max_examples=60)
@given(st.integers(1, 150), st.integers(1, 120), st.integers(1, 9), st.integers(1, 130), st.floats(0, 1))
def test_top_items_match_a_full_sort_with_ties(user_count, item_count, k, n, excluded_density):
    rng = np.random.default_rng([user_count, item_count, k])
    V = rng.integers(-3, 4, (item_count, k)) * rng.integers(0, 9, (item_count, 1))
    Q = rng.integers(-3, 4, (user_count, k))
    X, S = (rng.integers(-9, 10, shape) * (rng.random(shape) < 0.3) for shape in ((user_count, 7), (7, item_count)))
    w, b = rng.integers(0, 3, user_count), rng.integers(0, 9, item_count)
    excluded, allowed = rng.random((user_count, item_count)) < excluded_density, rng.random(item_count) < 0.9
    index = ItemIndex(V.astype(np.float32), sp.csr_array(S), b)
    top = index.find_top_items(QueryBatch(Q, sp.csr_array(X), w), n, sp.csr_array(excluded), allowed)
    scores = np.where(excluded | ~allowed, -np.inf, Q @ V.T + X @ S + np.outer(w, b))
    order = np.lexsort((np.broadcast_to(-(V * V).sum(1), scores.shape), -scores))[:, :n]
    expected_scores = np.take_along_axis(scores, order, 1)
    np.testing.assert_array_equal(top.scores, expected_scores)
    np.testing.assert_array_equal(top.items, np.where(expected_scores == -np.inf, -1, order))


def test_pruned_residual_keeps_exactly_the_largest_cooccurrences(monkeypatch):
    monkeypatch.setattr(residual, "NEIGHBOUR_COUNT", 5)
    rng = np.random.default_rng(0)
    N, W = rng.random((50, 70)) * (rng.random((50, 70)) < 0.04), rng.normal(size=(70, 40))
    G = N.T @ N
    is_kept = (G > 0) & (np.sort(G)[:, [-5]] <= G)
    pruned = residual.compute_top_cooccurrences(sp.csr_array(N), np.arange(70)).sorted_indices()
    np.testing.assert_allclose(residual.subtract_low_rank(pruned, W).toarray(), (G - W @ W.T) * is_kept, atol=1e-4)


def test_edge_residuals_cover_a_vertex_that_spans_slices():
    rng = np.random.default_rng(0)
    R = sp.csr_array((rng.random((3, 50_000)) < [[0.01], [0.9], [0]]).astype(np.float32))
    A, B = (rng.standard_normal((size, 32), np.float32) for size in R.shape)
    adjacency = replace(BipartiteGraph.from_matrix(R, renumber=False).rows, weights=R.data)
    residuals = np.empty(R.nnz, np.float32)
    squared_errors = scatter.compute_edge_residuals(adjacency, A, B, residuals)
    expected = (1 - A @ B.T) * R.toarray()
    np.testing.assert_allclose(residuals, expected[R.nonzero()], atol=1e-4)
    np.testing.assert_allclose(squared_errors, (expected**2).sum(1), rtol=1e-4)


def test_soft_impute_reaches_the_fixed_point_of_the_dense_algorithm():
    R = reference.create_ratings(40, 25, 2, 0.5).tocsr().astype(np.float32) / 8
    is_observed, expected = R.toarray() != 0, np.zeros(R.shape)
    for _ in range(500):
        U, s, Vt = np.linalg.svd(np.where(is_observed, R.toarray(), expected), full_matrices=False)
        expected = U * np.maximum(s - 0.7, 0) @ Vt
    empty_bases = [np.empty((size, 0), np.float32) for size in R.shape]
    A, B = SoftImpute(R, empty_bases, np.random.default_rng(0)).solve(0.7, 20, 0)
    np.testing.assert_allclose(A @ B.T, expected, atol=2e-3)


def test_soft_impute_with_priors_reaches_a_stationary_point():
    rng = np.random.default_rng(0)
    R = reference.create_ratings(40, 25, 2, 0.5).tocsr().astype(np.float32) / 8
    Y, Z = (0.9 * np.linalg.qr(rng.normal(size=(size, 3)))[0].astype(np.float32) for size in R.shape)
    A, B = SoftImpute(R, [Y, Z], rng).solve(0.7, 20, 0)
    errors = (R.toarray() - A @ B.T) * (R.toarray() != 0)
    np.testing.assert_allclose(errors @ B, 0.7 * (A - Y @ Y.T @ A), atol=5e-3)
    np.testing.assert_allclose(errors.T @ A, 0.7 * (B - Z @ Z.T @ B), atol=5e-3)
