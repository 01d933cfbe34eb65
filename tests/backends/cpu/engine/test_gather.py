from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.backends.cpu.engine.superstep import Gather, run_superstep
from graphsvd.backends.cpu.graph import slices
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.graph.tiles import MIN_TILES_IF_SHARED
from graphsvd.backends.cpu.operators.graph import GraphOperator
from graphsvd.backends.cpu.runtime import threads
from graphsvd.inputs import resolution
from graphsvd.interface.indexing import COLUMNS, ROWS
from tests.support import DTYPES, create_gaussian, create_power_law_matrix, create_random_sparse, is_single


def assert_products(A, column_counts=(1, 11)):
    """Compare products with A and Aᴴ against SciPy's, and return the graph."""
    tolerance = np.finfo(A.dtype).eps * (20 if is_single(A.dtype) else 200)
    graph, rng = graphsvd.Graph(A), np.random.default_rng(0)
    for operator, matrix in [(graph, A), (graph.H, A.conj().T)]:
        for column_count in column_counts:
            X = create_gaussian(rng, (matrix.shape[1], column_count), A.dtype)
            expected = matrix @ X.astype(np.result_type(X, float))
            assert np.abs(operator @ X - expected).max() <= tolerance * np.abs(expected).max()
    return resolution.resolve_input(graph).build_graph()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
def test_products_match_scipy(dtype, sparse_format):
    assert_products(create_random_sparse((3000, 700), 9, dtype).asformat(sparse_format))


@pytest.mark.parametrize("dtype", DTYPES)
def test_vertex_of_high_degree_is_split_over_slices(dtype):
    A = sp.vstack(
        [
            create_random_sparse((3, 90_000), 5, dtype),
            sp.csr_array(create_gaussian(np.random.default_rng(1), (2, 90_000), dtype)),
        ]
    )
    table = assert_products(A.tocsr()).rows.slices
    assert set(table[table[:, slices.PARTIAL] >= 0, slices.FIRST_VERTEX]) == {3, 4}


@pytest.mark.parametrize(("factor", "stored_dtype"), [(1, "int8"), (0.5, "float32"), (0.1, "float64")])
def test_large_graph_is_renumbered_and_narrowed_without_loss(factor, stored_dtype):
    A = create_power_law_matrix((300_000, 50_000), 2_000_000) * factor
    graph = assert_products(A, [8])
    assert graph.rows.permutation is not None
    assert (graph.rows.weights.dtype, graph.rows.neighbours.dtype, graph.columns.neighbours.dtype) == (
        stored_dtype,
        "uint16",
        "uint32",
    )
    assert (graph.to_csr() != A).nnz == 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_wide", [False, True])
def test_very_tall_or_wide_matrix_is_tiled(dtype, is_wide):
    # The parts of this column span several slices.
    full_column = sp.csr_array(create_gaussian(np.random.default_rng(1), (140_000, 1), dtype))
    A = sp.hstack(
        [create_random_sparse((140_000, 300), 1, dtype), full_column, sp.csr_array((140_000, 2), dtype=dtype)], "csr"
    )
    graph = assert_products(A.T.tocsr() if is_wide else A, [8])
    assert [tiling is not None for tiling in graph.tilings] == [is_wide, not is_wide]


def test_min_tile_count_allows_fewer_tiles():
    A = sp.hstack([create_random_sparse((140_000, 50_000), 1), sp.csr_array(np.ones((140_000, 50)))], "csr")
    graph = BipartiteGraph.from_matrix(A, renumber=False)
    shared = replace(graph, min_tile_count=MIN_TILES_IF_SHARED)
    assert (graph.tilings[COLUMNS], shared.tilings[COLUMNS].source_tile_count) == (None, 2)
    y = create_gaussian(np.random.default_rng(0), (140_000,))
    np.testing.assert_allclose(GraphOperator(shared).multiply_vector(COLUMNS, y), A.T @ y, rtol=1e-10)


def test_split_vertex_is_bitwise_identical_at_any_thread_count():
    rng = np.random.default_rng(0)
    graph = graphsvd.Graph(sp.csr_array(create_gaussian(rng, (4, 120_000))))
    X, products = create_gaussian(rng, (120_000, 8)), set()
    for thread_count in (1, 2, 5) * 20:
        with threads.limit_threads(thread_count):
            products.add((graph @ X).tobytes())
    assert len(products) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [20_000, 1_000_000])
def test_long_sum_of_equal_terms_stays_accurate(length, dtype):
    term = np.dtype(dtype).type(0.1)
    total = graphsvd.Graph(sp.csr_array(np.full((1, length), term))) @ np.ones(length, dtype)
    assert abs(total[0] / (np.longdouble(term) * length) - 1) < 20 * np.finfo(dtype).eps


def test_offsets_past_two_to_the_31():
    start = 2**31 + 5  # The earlier pages are never touched, so they take no memory.
    neighbours, weights = np.zeros(start + 3, np.uint16), np.zeros(start + 3, np.int8)
    neighbours[start:], weights[start:] = [0, 2, 1], [2, 3, 5]
    target = np.empty((2, 1))
    run_superstep(
        [Adjacency(start + np.array([0, 2, 3]), neighbours, weights)],
        [Gather(ROWS, np.array([[1.0], [10], [100]]), target)],
    )
    assert target.tolist() == [[302], [50]]


def test_vectors_and_mixed_types():
    A = create_random_sparse((40, 30), dtype="float32")
    x = create_gaussian(np.random.default_rng(0), 30, "complex128")
    np.testing.assert_allclose(graphsvd.Graph(A) @ x, A @ x, rtol=1e-12)
    with pytest.raises(graphsvd.InputError, match="shape"):
        graphsvd.Graph(A).H @ x
