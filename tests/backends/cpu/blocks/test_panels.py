import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.blocks import panels, phases
from graphsvd.interface.indexing import IndexMap
from tests.support import DTYPES, create_gaussian

ROW_COUNTS = st.sampled_from([1, 255, 256, 700, 20_000])


@given(ROW_COUNTS, st.integers(1, 17), st.sampled_from([0, 300]), st.booleans(), st.sampled_from("CF"))
def test_unpacking_inverts_packing(row_count, column_count, omitted_count, is_permuted, order):
    rng = np.random.default_rng(0)
    length = row_count + omitted_count
    index_map = IndexMap(length, rng.permutation(length) if is_permuted else None)
    matrix = create_gaussian(rng, (length, column_count)).copy(order)
    packed = panels.pack_columns(matrix, row_count, 8, float, index_map)
    columns = np.hstack(list(packed))
    assert np.array_equal(columns[:, :column_count], matrix[index_map.get_user_indices(slice(row_count))])
    assert not columns[:, column_count:].any()
    matrix[index_map.get_user_indices(slice(row_count, None))] = 0
    assert np.array_equal(panels.unpack_columns(packed, column_count, index_map), matrix)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_panel_keeps_bits_that_checkpoints_hash(dtype):
    width, real_dtype = panels.get_line_width(dtype), np.finfo(dtype).dtype
    key, shape = np.random.default_rng(0).integers(2**63), (8192, 64 // real_dtype.itemsize)
    streams = [np.random.default_rng([key, first_row]).random(shape, real_dtype) for first_row in (0, 8192)]
    expected = (2 * np.vstack(streams)[:10_000] - 1).view(dtype)
    expected[:, -1] = 0
    assert np.array_equal(
        panels.create_random_panels(10_000, width - 1, width, dtype, np.random.default_rng(0)), [expected]
    )


@given(ROW_COUNTS, st.integers(1, 9), st.sampled_from(["float64", "complex128"]), st.sampled_from("CF"))
def test_phases_make_pivots_positive_and_keep_product(row_count, column_count, dtype, order):
    rng = np.random.default_rng(row_count)
    V, U = (create_gaussian(rng, (length, column_count), dtype).copy(order) for length in (row_count, 5))
    expected = U @ V.conj().T
    phases.normalise_phases(V, U)
    pivots = V[np.abs(V).argmax(axis=0), np.arange(column_count)]
    assert (pivots.real > 0).all() and not pivots.imag.any()
    np.testing.assert_allclose(U @ V.conj().T, expected, atol=1e-12)
