"""Emit the adjacency matrix of a graph that networkx has parsed."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import containers
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, MatrixLayout, quote_excerpt
from graphsvd.formats.graphs import edges
from graphsvd.formats.options import ReadSettings


def emit_graph(
    graph: Any, node_ids: Iterable[Any], path: Path, format_name: str, options: ReadSettings, emit: EmitCallback
) -> MatrixLayout:
    """Emit `graph` with its nodes in file order. Parallel edges are duplicates, which are summed by default.

    The weight is the edge attribute `options.key`, or else `weight` in any letter case. It is 1 where it is absent.
    """
    edge_list = list(graph.edges(data=True))
    defaults = graph.graph.get("edge_default", {})
    is_numeric = {
        name: isinstance(value, int | float)
        for attributes in (defaults, *(edge[2] for edge in edge_list))
        for name, value in attributes.items()
    }
    if options.key is not None:
        weight_name: str | None = containers.select_key(path, "edge attribute", is_numeric, options.key)
    else:
        weight_name = next((name for name in sorted(is_numeric, reverse=True) if name.lower() == "weight"), None)

    node_indices = {node: index for index, node in enumerate(graph)}
    default_weight = defaults.get(weight_name, 1)
    chunk = EntryChunk(
        np.array([node_indices[source] for source, _, _ in edge_list], np.int32),
        np.array([node_indices[target] for _, target, _ in edge_list], np.int32),
        np.array([_parse_weight(path, edge, edge[2].get(weight_name, default_weight)) for edge in edge_list], float),
    )
    if graph.is_directed():
        emit(chunk)
    else:
        edges.emit_undirected_edges(chunk, options, emit)

    direction = "a directed" if graph.is_directed() else "an undirected"
    description = f"{format_name}, {direction} graph with {len(edge_list):,} edges"
    description += f", with weights from {weight_name!r}" if weight_name else ", every weight 1"
    if unused_names := [name for name in is_numeric if is_numeric[name] and name not in (weight_name, "id")]:
        description += f", leaving out the edge attribute(s) {containers.format_names(unused_names)}"
    nodes = AxisLayout.from_ids(map(str, node_ids))
    return MatrixLayout(nodes, nodes, description, has_values=weight_name is not None)


def _parse_weight(path: Path, edge: tuple[Any, Any, Any], value: Any) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError, OverflowError):
        weight = math.nan
    if not math.isfinite(weight):
        raise InputError(
            f"{path}: the weight {quote_excerpt(str(value))} of the edge ({edge[0]!r}, {edge[1]!r}) "
            "is not a finite number"
        )
    return weight
