"""The Graph Modelling Language (GML), which networkx parses."""

import re
from pathlib import Path

from graphsvd.errors import require_extra
from graphsvd.formats import containers, files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.graphs import networkx_graph
from graphsvd.formats.options import ReadSettings

# Comments and top-level attributes, such as `Creator "…"`, and then the opening of the graph.
PREAMBLE = r'(?:\s*+(?:#.*+|(?!graph\b)[A-Za-z]\w*+\s++(?:"[^"]*+"|[\d.]++)))*+\s*graph\s*\['


def matches_head(head: files.FileHead) -> bool:
    return bool(re.match(PREAMBLE.encode(), head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    with require_extra("networkx"):
        import networkx

    text = "\n".join(files.read_lines(path))
    is_multigraph = bool(re.search(r"\bmultigraph\s+1\b", text))
    # networkx rejects parallel edges unless the file declares a multigraph, and many published files do not.
    text = re.sub(rf"\A{PREAMBLE}", r"\g<0> multigraph 1 ", text)
    with containers.translate_read_errors(path, "GML"):
        graph = networkx.parse_gml(text, label=None)  # Labels may be absent or repeated.
    node_ids = (attributes.get("label", attributes.get("name", node)) for node, attributes in graph.nodes(data=True))
    layout = networkx_graph.emit_graph(graph, node_ids, path, "GML", options, emit)
    # In a simple undirected graph without weights, an edge that is listed in both directions is one edge.
    return layout._replace(is_binary=not (is_multigraph or graph.is_directed() or layout.has_values))
