import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.graph import slices


@given(st.lists(st.one_of(st.integers(0, 40), st.integers(0, 200_000)), min_size=1, max_size=300))
def test_slices_cover_every_edge_and_vertex_once_in_bounded_work(degrees):
    offsets = np.cumsum([0, *degrees])
    first_vertex, end_vertex, first_edge, end_edge, partial, first_partial, end_partial = slices.partition_edges(
        offsets
    ).T
    assert [*first_edge, offsets[-1]] == [0, *end_edge]
    unsplit_vertices = [
        vertex
        for a, b in zip(first_vertex[partial < 0], end_vertex[partial < 0], strict=True)
        for vertex in range(a, b)
    ]
    assert sorted([*unsplit_vertices, *set(first_vertex[partial >= 0])]) == list(range(len(degrees)))
    for vertex in set(first_vertex[partial >= 0]):
        is_of_vertex = first_vertex == vertex
        assert set(zip(first_partial[is_of_vertex], end_partial[is_of_vertex], strict=True)) == {
            (partial[is_of_vertex][0], partial[is_of_vertex][-1] + 1)
        }
    assert (end_edge - first_edge).max() <= 2 * slices.SLICE_WORK[1]
