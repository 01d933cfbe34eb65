"""Estimate the size of a matrix's graph from its degrees, before it is built."""

from typing import Any

import numpy as np

from graphsvd.backends.cpu.graph import build, entries, tiles

OFFSET_BYTES = 8
PERMUTATION_BYTES = 16  # A renumbered vertex is in the permutation, and in its inverse while a result is unpacked.


def compute_block_lengths(degrees: tuple[np.ndarray, np.ndarray], min_lengths: tuple[int, int]) -> tuple[int, int]:
    """Return the number of vertices in each side's blocks. A renumbered side omits its empty vertices."""

    def compute_length(side_degrees: np.ndarray, min_length: int) -> int:
        if build.compute_degree_permutation(side_degrees) is None:
            return len(side_degrees)
        return min(len(side_degrees), max(min_length, int(np.count_nonzero(side_degrees))))

    row_count, column_count = map(compute_length, degrees, min_lengths)
    return row_count, column_count


def estimate_graph_bytes(A: Any, degrees: tuple[np.ndarray, np.ndarray]) -> int:
    """Return the bytes that the graph needs in addition to the canonical sparse matrix A."""
    renumbered_count = sum(len(side) for side in degrees if build.compute_degree_permutation(side) is not None)
    weight_bytes = (entries.find_narrowest_dtype(A.data) if A.nnz >= build.NARROW_FROM else A.dtype).itemsize
    row_index_bytes, column_index_bytes = (build.choose_neighbour_dtype(length, A.nnz).itemsize for length in A.shape)
    # The row side shares A's arrays, unless it narrows or renumbers them.
    shareable = (weight_bytes, A.dtype), (column_index_bytes, A.indices.dtype)
    copied_bytes = sum(size for size, original in shareable if size < original.itemsize or renumbered_count)
    short_count, long_count = sorted(int(np.count_nonzero(side)) for side in degrees)
    tiled_edge_bytes = weight_bytes + max(row_index_bytes, column_index_bytes)
    return (
        A.nnz * (weight_bytes + row_index_bytes + copied_bytes)
        + tiles.estimate_copy_bytes(short_count, long_count, A.nnz, tiled_edge_bytes)
        + OFFSET_BYTES * sum(A.shape)
        + PERMUTATION_BYTES * renumbered_count
    )
