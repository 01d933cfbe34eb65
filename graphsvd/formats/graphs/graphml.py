"""GraphML, which networkx parses."""

import re
from pathlib import Path

from graphsvd.errors import InputError, require_extra
from graphsvd.formats import containers, files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.graphs import networkx_graph
from graphsvd.formats.options import ReadSettings

NAMESPACED_ROOT = b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'


def matches_head(head: files.FileHead) -> bool:
    return head.text.lstrip().startswith(b"<") and bool(re.search(rb"<graphml[\s>]", head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    with require_extra("networkx"):
        from networkx.readwrite.graphml import GraphMLReader

    # `networkx.read_graphml` would return the first of several graphs without saying so.
    with containers.translate_read_errors(path, "GraphML"), files.open_input(path) as stream:
        graphs = list(GraphMLReader()(string=stream.read().replace(b"<graphml>", NAMESPACED_ROOT, 1)))
    if len(graphs) != 1:
        raise InputError(f"{path} has {len(graphs)} GraphML graphs, and must have exactly one")
    return networkx_graph.emit_graph(graphs[0], graphs[0].nodes, path, "GraphML", options, emit)
