import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.formats import assembly
from graphsvd.formats.entries import AxisLayout, EntryChunk, MatrixLayout


def assemble_entries(entries, shape, keep_last):
    parts = np.array_split(np.array(entries, float), min(3, len(entries)))
    chunks = [EntryChunk(*(part[:, index].astype(kind) for index, kind in enumerate("iidd"))) for part in parts]
    return assembly.assemble_csr(chunks, MatrixLayout(AxisLayout(shape[0]), AxisLayout(shape[1]), ""), keep_last)


@pytest.mark.parametrize("keep_last", [False, True])
@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(0, 11), st.integers(0, 4), st.integers(-3, 3), st.integers(0, 3)),
        min_size=1,
        max_size=200,
    )
)
def test_assembly_matches_a_dict_reference(small_blocks, keep_last, entries):
    expected = {}
    for row, column, value, time in sorted(entries, key=lambda entry: entry[3]):
        expected[row, column] = (value if keep_last else value + expected.get((row, column), [0])[0], time)
    matrix, times = assemble_entries(entries, (12, 5), keep_last)
    coo = matrix.tocoo()
    actual = zip(coo.row, coo.col, coo.data, times, strict=True)
    assert [((row, column), (value, time)) for row, column, value, time in actual] == sorted(expected.items())
    assert matrix.indices.dtype == matrix.indptr.dtype == np.int32


def test_sums_do_not_depend_on_the_order_of_entries(small_blocks):
    rng = np.random.default_rng(0)
    entries = np.column_stack(
        [rng.integers(0, 9, 900), rng.integers(0, 3, 900), rng.standard_normal(900), np.zeros(900)]
    )
    first, second = (assemble_entries(order, (9, 3), False)[0] for order in (entries, rng.permutation(entries)))
    assert first.data.tobytes() == second.data.tobytes()
