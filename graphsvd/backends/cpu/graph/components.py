"""Label the connected components of a graph by union-find, in one pass over its edges and without copying them."""

from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime.jit import kernel


@kernel
def find_component_roots(
    offsets: Any, neighbours: Any, weights: Any, row_nodes: Any, column_nodes: Any, parents: Any
) -> None:
    """Set `parents[node]`, which must be `node` on entry, to the smallest node of its component.

    Entry (i, j) of the CSR arrays joins `row_nodes[i]` and `column_nodes[j]`, unless its weight is zero.
    """

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]  # Path halving keeps the trees shallow.
            node = parents[node]
        return node

    for row in range(len(offsets) - 1):
        root = find_root(row_nodes[row])
        for edge in range(offsets[row], offsets[row + 1]):
            if weights[edge] != 0:
                other_root = find_root(column_nodes[np.int64(neighbours[edge])])
                parents[max(root, other_root)] = min(root, other_root)
                root = min(root, other_root)
    # A parent precedes its children, so one ascending pass points every node at its root.
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
