from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.backends.cpu.graph import build, transposition, validation
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.runtime import threads
from tests.support import create_power_law_matrix

LENGTHS = st.sampled_from([1, 7, 5000, 65_536, 65_537, 200_000])


def assert_equals_matrix(adjacency, expected):
    expected.sort_indices()
    assert np.array_equal(adjacency.offsets, expected.indptr)
    assert np.array_equal(adjacency.neighbours, expected.indices)
    assert np.array_equal(adjacency.weights, expected.data)


@settings(max_examples=60)
@given(LENGTHS, LENGTHS, st.sampled_from([0, 50, 100_000]), st.booleans(), st.sampled_from([1, 5]), st.booleans())
def test_adjacencies_match_scipy_transposition(row_count, column_count, nnz, renumber, thread_count, is_direct):
    A = validation.canonicalise(create_power_law_matrix((row_count, column_count), nnz))
    max_direct_edges = mock.patch.object(transposition, "MAX_DIRECT_EDGES", nnz if is_direct else -1)
    with threads.limit_threads(thread_count), max_direct_edges:
        graph = BipartiteGraph.from_matrix(A, renumber)
    rows, columns = (
        slice(None) if side.permutation is None else side.permutation for side in (graph.rows, graph.columns)
    )
    assert_equals_matrix(graph.rows, A[rows][:, columns])
    assert_equals_matrix(graph.columns, A[rows][:, columns].T.tocsr())


def test_permutation_is_stable_within_degree_class():
    degrees = np.zeros(10_000, np.int64)
    degrees[[5, 9, 20, 30, 40]] = 1, 700, 3, 10**6, 900
    assert build.compute_degree_permutation(degrees)[:7].tolist() == [30, 9, 40, 20, 5, 0, 1]


@pytest.mark.parametrize(("hub_degree", "is_renumbered"), [(3000, False), (4000, True)])
def test_large_side_is_renumbered_if_deviation_exceeds_mean(hub_degree, is_renumbered):
    degrees = np.append(np.full(2**18, 7), hub_degree)
    assert (build.compute_degree_permutation(degrees) is not None) == is_renumbered == (degrees.std() > degrees.mean())


def test_symmetric_adjacency_renumbers_both_axes():
    A = create_power_law_matrix((30_000, 30_000), 20_000)
    A = validation.canonicalise(A + A.T)
    adjacency = build.build_symmetric_adjacency(A.indptr, A.indices, A.data)
    renumbered = sp.csr_array((adjacency.weights, adjacency.neighbours, adjacency.offsets), A.shape)
    assert np.array_equal(np.sort(adjacency.permutation), np.arange(30_000))
    assert (renumbered != A[adjacency.permutation][:, adjacency.permutation]).nnz == 0
