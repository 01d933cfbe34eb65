"""Graph formats, compared with networkx's adjacency matrices."""

import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphsvd
from graphsvd import InputError, read

PATH_MATRIX = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
EDGES = st.dictionaries(st.tuples(st.integers(0, 7), st.integers(0, 7)), st.integers(2, 9), min_size=1)


def read_rows(path, **options):
    return read(path, **options).matrix.toarray().tolist()


def create_graph(weights_by_edge, graph_class=nx.Graph):
    graph = graph_class()
    graph.add_nodes_from(range(8))
    graph.add_weighted_edges_from((u, v, weight) for (u, v), weight in weights_by_edge.items())
    return graph


@pytest.mark.parametrize("write_graph", [nx.write_gml, nx.write_graphml, nx.write_pajek])
@settings(max_examples=15)
@given(EDGES, st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph]))
def test_files_from_networkx_have_its_adjacency_matrix(tmp_path, write_graph, weights_by_edge, graph_class):
    graph = nx.relabel_nodes(create_graph(weights_by_edge, graph_class), lambda node: f"é {7 - node}")
    write_graph(graph, tmp_path / "graph")
    data = read(tmp_path / "graph")
    np.testing.assert_array_equal(data.matrix.toarray(), nx.to_numpy_array(graph))
    assert data.row_ids.tolist() == data.column_ids.tolist() == list(graph)


@settings(max_examples=30)
@given(EDGES, st.sampled_from(["", " 1", " 011 2", " 110"]))
def test_metis_with_any_weights_and_isolated_vertices(saved, small_blocks, weights_by_edge, format_code):
    graph = create_graph(weights_by_edge)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    has_weights = format_code in (" 1", " 011 2")
    vertex_fields = "5 6 " * (len(format_code) > 2)
    lines = [
        vertex_fields + " ".join(f"{v + 1} {edge['weight'] if has_weights else ''}" for v, edge in graph[u].items())
        for u in graph
    ]
    text = f"% a comment\n8 {graph.number_of_edges()}{format_code}\n" + f"\n%{'-' * 99}\n".join(lines) + "\n"
    expected = nx.to_numpy_array(graph, weight="weight" if has_weights else None)
    assert read_rows(saved(text, "a.graph")) == expected.tolist()


@pytest.mark.parametrize("options", [{}, {"symmetric": True}])
@pytest.mark.parametrize(
    "text",
    [
        "c a path\np edge 3 2\ne 1 2\ne 3 2\n",
        "c\r\n\r\np col 3 2\r\nn 1 7\r\ne\t1\t2\r\nc a comment\r\ne 2 3",
        "p edge 3 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n",
        "p edge 3 2\ne 1 2 1\ne 2 1 1\ne 2 3 1\ne 3 2 1\n",
        "3 2\n2\n1 3\n2\n",
        'Creator "x"\ngraph\n[\nnode [ id 5 ]\nnode [ id 6 ]\nnode [ id 7 ]\n'
        "edge [ source 5 target 6 ] edge [ source 7 target 6 ] edge [ source 6 target 7 ] ]",
        '<graphml><graph edgedefault="undirected"><node id="a"/><node id="b"/><node id="c"/>'
        '<edge source="a" target="b"/><edge source="b" target="c"/></graph></graphml>',
        "*Vertices 3\n*Arcs\n*Edges\n1 2\n2 1\n2 3 c Blue\n",
        '% a comment\n*Network path\n*vertices 3\n1 "a b" 0.1 0.2\n*Edgeslist\n2 1 3\n',
    ],
)
def test_undirected_formats_are_detected_by_content(saved, text, options):
    assert read_rows(saved(text, "no_suffix"), **options) == PATH_MATRIX


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p sp 2 3\na 1 2 5\na 1 2 1\na 2 2 7\n", [[0, 6], [0, 7]]),
        ("p edge 2 2\ne 1 2 5\ne 1 1 3\n", [[3, 5], [5, 0]]),
        ("*Vertices 2\n*Arcs\n1 1 4\n*Edges\n1 2 .5\n*Arcslist\n2 2\n", [[4, 0.5], [0.5, 1]]),
        ("*Vertices 2\n*Matrix\n0 2\n3 0\n", [[0, 2], [3, 0]]),
        ("*Vertices 3 1\n*Matrix\n4 5\n", [[0, 4, 5], [0, 0, 0], [0, 0, 0]]),
        (
            'graph [ directed 1 node [ id 0 label "a" ] node [ id 1 label "a" ]\n'
            "edge [ source 0 target 1 weight 2 ] edge [ source 0 target 1 ] ]",
            [[0, 3], [0, 0]],
        ),
        (
            '<graphml><key id="w" for="edge" attr.name="Weight" attr.type="double"><default>2.5</default></key>'
            '<graph edgedefault="directed"><node id="a"/><node id="b"/><edge source="a" target="b"/>'
            '<edge source="b" target="a"><data key="w">4</data></edge></graph></graphml>',
            [[0, 2.5], [4, 0]],
        ),
    ],
)
def test_directions_weights_and_parallel_edges(saved, text, expected):
    assert read_rows(saved(text, "no_suffix")) == expected


def test_key_selects_an_edge_attribute(saved):
    path = saved("graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 value 8 ] ]", "a.gml")
    assert "leaving out the edge attribute(s) 'value'" in read(path).description
    assert (read_rows(path), read_rows(path, key="value")) == ([[0, 1], [1, 0]], [[0, 8], [8, 0]])
    with pytest.raises(InputError, match=r"no edge attribute 'cost'. It has: 'value'"):
        read(path, key="cost")


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_networkx_edge_list_with_attribute_dicts(tmp_path, delimiter):
    graph = nx.Graph([("a", "b", {"weight": np.float64(2.5), "cost": 7}), ("b", "c", {"note": "x, y"})])
    nx.write_edgelist(graph, tmp_path / "edges", delimiter=delimiter)
    assert read_rows(tmp_path / "edges", symmetric=True) == nx.to_numpy_array(graph).tolist()
    assert read_rows(tmp_path / "edges", key="cost") == [[7, 0], [0, 1]]


def test_networkx_edge_list_with_tuples_as_nodes(tmp_path):
    graph = nx.grid_2d_graph(2, 3)
    nx.write_edgelist(graph, tmp_path / "edges")
    data = read(tmp_path / "edges", symmetric=True)
    assert (data.matrix.toarray() == nx.to_numpy_array(graph)).all()
    assert not data.has_values


@pytest.mark.parametrize("text", ["3 3\n2 3\n1 3\n1 2\n", "4 2\n1 2 5\n3 4 1\n", "7 1\nann 3\nbob 2\n"])
def test_rows_of_equal_length_are_not_detected_as_metis_or_word_vectors(saved, text):
    assert graphsvd.formats.registry.resolve_format(saved(text, "edges.txt"), None)[0].is_table


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a", "p edge 3 3\ne 1 2\ne 2 3\n", "states 3 edges, not 2"),
        ("a", "p edge 3 2\nc\ne 1 2\ne 2 4\n", "line 4: the vertex 4"),
        ("a", "p edge 3 2\ne 1 2\na 2 3\n", "line 3"),
        ("a", "p cnf 3 1\n1 -2 0\n", "not one matrix"),
        ("a.graph", "3 2\n2\n1 3\n", "should list 4 neighbours, not 3"),
        ("a.graph", "3 2\n2\n1 3\n1\n", "no opposite edge"),
        ("a.graph", "2 1 1\n2 5\n1 6\n", "no opposite edge"),
        ("a.graph", "2 1 1\n2 5\n1\n", "line 3: the last neighbour"),
        ("a.graph", "2 1\n2\n0\n", "line 3: the vertex 0"),
        ("a.graph", "2 1\n2\n1\n1\n", "more than the 2 vertices"),
        ("a.graph", "a b\nb c\n", "format='entries'"),
        ("a", "*Vertices 2\n*Edges\n1 3\n", "line 3: the vertex '3'"),
        ("a", "*Vertices 2\n*Edges\n1 2 nan\n", "line 3: .* finite"),
        ("a", "*Vertices 2\n*Matrix\n1 2\n", "truncated"),
        ("a", "*Vertices 2\n*Edges\n1 2\n*Vertices 2\n", "line 4: expected one network"),
        ("a", "*Vertices 2000000000\n1 a\n", "too large"),
        ("a", "graph [ node [ id 0 ]", "as GML"),
        ("a", 'graph [ node [ id 0 ] edge [ source 0 target 0 weight "heavy" ] ]', "'heavy'"),
        ("a", "<graphml><graph/><graph/></graphml>", "2 GraphML graphs"),
        ("a", "a b {}\nb c d {}\n", "line 2"),
        ("a", "a b {}\nb c {'weight': None}\n", "line 2"),
    ],
)
def test_invalid_files_raise_errors_that_name_the_cause(saved, name, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, name))


@pytest.mark.parametrize("name", ["dimacs.col", "metis.graph", "graph.gml"])
def test_reported_files_have_the_eigenvalues_of_networkx(shared_data, run_command, name):
    adjacency = nx.to_numpy_array(nx.read_gml(shared_data / "reported" / "graph.gml"))
    summary = json.loads(run_command("eigen", shared_data / "reported" / name, "-k", 3, "--json")[1])
    assert (summary["shape"], summary["nnz"]) == ([11, 11], 40)
    np.testing.assert_allclose(summary["eigenvalues"], np.linalg.eigvalsh(adjacency)[:-4:-1])
