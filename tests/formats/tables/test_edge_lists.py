"""Undirected edge lists, the headers of SNAP and KONECT, and columns that may not be what their position suggests."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import graphsvd
from graphsvd.formats.reading import read
from tests.formats.support import get_entries, get_offered_options

TEMPORAL_EDGES = "5 3 0\n1 4 2797\n1 2 3304\n2 5 4523\n5 3 7926\n4 1 8061\n3 2 19403\n"


@pytest.mark.parametrize("text", ["a b\nb a\nb c\nb c\nc c\n", "a b\nb a\nb c\nc b\n"])
def test_an_unweighted_undirected_list_matches_networkx(saved, small_blocks, text):
    path = saved(text)
    expected = nx.to_numpy_array(nx.read_edgelist(path), "abc")
    data = read(path, symmetric=True)
    assert (data.matrix.toarray() == expected).all()
    assert data.origin.summed_duplicate_count == 0
    directed = read(path, square=True)
    for source in directed, sparse.csr_array(directed.matrix != 0):
        values = graphsvd.svd(source, 3, symmetric=True).s
        np.testing.assert_allclose(values, np.linalg.svd(expected, compute_uv=False), atol=1e-12)


def test_cora_has_the_published_largest_eigenvalue(shared_data):
    matrix = read(shared_data / "graphs" / "cora.cites", symmetric=True).matrix
    assert sparse.linalg.eigsh(matrix, 1, which="LA", rng=0)[0][0] == pytest.approx(14.390924)


@pytest.mark.parametrize("comment", ["# Undirected graph: a.txt\r\n# Nodes: 4", "# Roads\n# undirected graph", "% sym"])
def test_a_header_declares_an_undirected_graph(saved, comment):
    path = saved(f"{comment}\n0\t1\n0\t2\n1\t2\n2\t3\n")
    assert np.linalg.norm(read(path).matrix.toarray(), 2) == pytest.approx(2.170086)
    assert read(path, symmetric=False).matrix.nnz == 4


@pytest.mark.parametrize("weight_kind", ["multiweighted", "multiposweighted", "multisigned"])
def test_repeated_konect_ratings_keep_the_latest(saved, weight_kind):
    path = saved(f"% bip {weight_kind}\n% 3 1 2\n1 1 5 200\n1 1 4 100\n1 2 3 300\n")
    assert get_entries(read(path)) == {("1", "1"): 5, ("1", "2"): 3}
    assert read(path, duplicates="sum").matrix[0, 0] == 9


@pytest.mark.parametrize(("unweighted_count", "last_line"), [(1, "2 1\t5 100"), (1500, "2 1 5")])
def test_a_konect_weight_is_optional_on_each_line(saved, unweighted_count, last_line):
    path = saved("% asym posweighted\n" + "1 2\n" * unweighted_count + f"1 1 3 \n{last_line}\n")
    assert read(path).matrix.toarray().tolist() == [[3, unweighted_count], [5, 0]]


def test_elapsed_seconds_are_not_assumed_to_be_weights(saved):
    path = saved(TEMPORAL_EDGES)
    assert get_offered_options(path, square=True) == [{"columns": "1,2,3"}, {"columns": "1,2,,3"}]
    data = read(path, columns="1,2,,3", times=True)
    assert (data.matrix.sum(), data.times.max()) == (7, 19403)
    assert read(saved("src dst weight\n" + TEMPORAL_EDGES)).matrix.max() == 19403


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("      2 cat sat\n     10 cat mat\n      2 dog sat\n", "2,3,1"),
        ("cat\t2\tsat\ncat\t10\tmat\ndog\t2\tsat\n", "1,3,2"),
        ("2.0,cat,sat\n10.5,cat,mat\n2.0,dog,sat\n", "2,3,1"),
    ],
)
def test_counts_before_their_words(saved, text, columns):
    path = saved(text)
    assert get_offered_options(path)[0] == {"columns": columns}
    entries = get_entries(read(path, need="counts"))
    assert entries == get_entries(read(path, columns=columns))
    assert {pair: int(count) for pair, count in entries.items()} == {
        ("cat", "sat"): 2,
        ("cat", "mat"): 10,
        ("dog", "sat"): 2,
    }
