"""The connected components of a matrix's graph. Edge directions are ignored, and a stored zero is not an edge."""

from dataclasses import dataclass

import numpy as np

from graphsvd.backends.cpu.graph.components import find_component_roots
from graphsvd.inputs.devices import copy_to_host
from graphsvd.inputs.sources import GraphSource, Source


@dataclass(frozen=True, eq=False)
class ConnectedComponents:
    """`labels` has the smallest node of each node's component. A node without edges is a component of its own."""

    count: int
    labels: np.ndarray
    is_bipartite: bool  # If so, the nodes are the matrix's rows followed by its columns.


def is_adjacency_matrix(source: Source) -> bool:
    """Return whether the rows and the columns are the same nodes in the same order."""
    if source.shape[0] != source.shape[1]:
        return False
    row_ids, column_ids = source.row_ids, source.column_ids
    if row_ids is None or column_ids is None or np.array_equal(row_ids, column_ids):
        return True
    # A dense table may label its two axes differently, as long as it does not permute one set of labels.
    return not source.lists_entries and set(row_ids.tolist()) != set(column_ids.tolist())


def find_components(source: Source) -> ConnectedComponents:
    """Return the components of an adjacency matrix's graph, or of the bipartite graph of any other matrix."""
    row_count, column_count = source.shape
    is_bipartite = not is_adjacency_matrix(source)
    column_offset = row_count if is_bipartite else 0
    labels = np.arange(column_offset + column_count)
    row_nodes, column_nodes = np.arange(row_count), np.arange(column_offset, len(labels))
    if isinstance(source, GraphSource):  # The graph may be mapped from a file that exceeds the memory.
        rows, columns = source.matrix.rows, source.matrix.columns
        row_nodes = row_nodes if rows.permutation is None else row_nodes[rows.permutation]
        column_nodes = column_nodes if columns.permutation is None else column_nodes[columns.permutation]
        find_component_roots(rows.offsets, rows.neighbours, rows.weights, row_nodes, column_nodes, labels)
    else:
        A = copy_to_host(source.to_sparse())
        major_nodes, minor_nodes = (row_nodes, column_nodes) if A.format == "csr" else (column_nodes, row_nodes)
        find_component_roots(A.indptr, A.indices, A.data, major_nodes, minor_nodes, labels)
    return ConnectedComponents(int(np.count_nonzero(np.bincount(labels))), labels, is_bipartite)
