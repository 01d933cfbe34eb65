"""Partition an adjacency into slices of equal work. They depend on the matrix, and never on the thread count.

Work is measured in edges. Each slice is one task of a gather.
"""

import numpy as np

from graphsvd.arithmetic import ceil_div

VERTEX_COST = 6  # Starting and finishing a vertex takes about as long as this many edges.
TARGET_SLICE_COUNT = 1024  # Each of 64 threads then gets 16 slices.
MIN_SLICE_WORK = 2**12  # A smaller slice would not repay claiming it.
THREAD_WORK = 2**15  # Less work does not repay another thread.

# A vertex with more edges than a threshold in this range is split over several slices, which also keeps its sum
# accurate. The threshold determines the rounding of a product, and saved checkpoints contain a hash of one.
SLICE_WORK = (2**14, 2**15)

# The columns of a slice table. In a slice of a split vertex, PARTIAL is the index of its partial sum, and the last two
# columns are the range of all that vertex's partial sums. In other slices, PARTIAL is -1.
FIRST_VERTEX, END_VERTEX, FIRST_EDGE, END_EDGE, PARTIAL, FIRST_PARTIAL, END_PARTIAL = range(7)
FIELD_COUNT = 7


def count_work(offsets: np.ndarray) -> int:
    return offsets.item(-1) - offsets.item(0) + VERTEX_COST * (len(offsets) - 1)


def partition_edges(offsets: np.ndarray) -> np.ndarray:
    """Return the slice table of the adjacency with these offsets."""
    vertex_count, total_work = len(offsets) - 1, count_work(offsets)
    if total_work <= SLICE_WORK[0]:  # The general case would take longer than a product with this matrix.
        return np.array([[0, vertex_count, offsets[0], offsets[-1], -1, 0, 0]], np.int64)
    split_threshold = min(max(total_work // TARGET_SLICE_COUNT, SLICE_WORK[0]), SLICE_WORK[1])
    slice_work = min(max(ceil_div(total_work, TARGET_SLICE_COUNT), MIN_SLICE_WORK), split_threshold)

    # Divide the vertices into ranges of equal work, and give each split vertex a range of its own.
    cumulative_work = offsets + np.arange(0, VERTEX_COST * (vertex_count + 1), VERTEX_COST)
    even_bounds = np.searchsorted(cumulative_work, np.arange(cumulative_work[0], cumulative_work[-1], slice_work))
    split_vertices = np.flatnonzero(offsets[1:] - offsets[:-1] > split_threshold)
    bounds = np.sort(np.concatenate([even_bounds, split_vertices, split_vertices + 1, [vertex_count]]))
    bounds = bounds[np.append(True, bounds[1:] > bounds[:-1])]

    # A range has one slice, or several if it is a split vertex.
    edge_counts = offsets[bounds[1:]] - offsets[bounds[:-1]]
    slice_counts = np.ones(len(edge_counts), np.int64)
    split_ranges = np.searchsorted(bounds, split_vertices)
    slice_counts[split_ranges] = ceil_div(edge_counts[split_ranges], split_threshold)
    ranges = np.repeat(np.arange(len(slice_counts)), slice_counts)
    index_in_range = np.arange(len(ranges)) - (np.cumsum(slice_counts) - slice_counts)[ranges]
    first_edges, edge_counts, slice_counts = offsets[bounds[ranges]], edge_counts[ranges], slice_counts[ranges]

    table = np.empty((len(ranges), FIELD_COUNT), np.int64)
    table[:, FIRST_VERTEX], table[:, END_VERTEX] = bounds[ranges], bounds[ranges + 1]
    table[:, FIRST_EDGE] = first_edges + edge_counts * index_in_range // slice_counts
    table[:, END_EDGE] = first_edges + edge_counts * (index_in_range + 1) // slice_counts
    is_split = slice_counts > 1
    table[:, PARTIAL] = np.where(is_split, np.cumsum(is_split) - 1, -1)
    table[:, FIRST_PARTIAL] = table[:, PARTIAL] - index_in_range
    table[:, END_PARTIAL] = table[:, FIRST_PARTIAL] + slice_counts
    return table
