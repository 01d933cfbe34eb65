"""The compiled matrix product against NumPy's, at every kind of edge and stride."""

from functools import partial

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.backends.cpu.dense.multiply import BAND_ROWS, SCRATCH_VECTORS, STRIP_DEPTH, multiply_matrices
from graphsvd.backends.cpu.runtime import memory
from tests.support import DTYPES, create_gaussian

LENGTHS = st.one_of(st.integers(1, 40), st.sampled_from([STRIP_DEPTH, STRIP_DEPTH + 1, BAND_ROWS - 1, BAND_ROWS + 9]))
FLAGS = st.tuples(st.booleans(), st.booleans(), st.booleans())


def create_inner_view(rng, dtype, shape, transposed):
    """Return a view of the given shape, and the larger array that contains it."""
    outer = create_gaussian(rng, (shape[0] + 3, shape[1] + 20), dtype).copy("F" if transposed else "C")
    return outer[1 : 1 + shape[0], 1 : 1 + shape[1]], outer


@pytest.fixture(scope="module", params=DTYPES)
def compiled_product(request):
    item = numba.from_dtype(np.dtype(request.param))
    signature = (*[item[:, :]] * 3, item[:, ::1], *[numba.boolean] * 3)
    function = numba.njit(signature)(lambda A, B, out, scratch, a, b, c: multiply_matrices(A, B, out, scratch, a, b, c))
    return function, np.dtype(request.param)


@pytest.mark.xdist_group("multiply")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(LENGTHS, LENGTHS, LENGTHS, FLAGS, FLAGS)
def test_product_matches_numpy_and_writes_nothing_else(
    compiled_product, row_count, depth, column_count, transposed, options
):
    (function, dtype), (is_conjugated, accumulate, lower_only), rng = (
        compiled_product,
        options,
        np.random.default_rng(row_count),
    )
    shapes = (row_count, depth), (depth, column_count), (row_count, column_count)
    (A, _), (B, _), (out, outer) = map(partial(create_inner_view, rng, dtype), shapes, transposed)
    before, double_dtype = outer.copy(), np.result_type(dtype, float)
    expected = (A.conj() if is_conjugated else A).astype(double_dtype) @ B + accumulate * out
    scratch = np.full((SCRATCH_VECTORS, memory.CACHE_LINE // dtype.itemsize), np.nan, dtype)

    function(A, B, out, scratch, is_conjugated, accumulate, lower_only)

    error = np.tril(out - expected) if lower_only else out - expected
    assert np.abs(error).max() <= 10 * (depth + 2) * np.finfo(dtype).eps
    outer[1 : 1 + row_count, 1 : 1 + column_count] = before[1 : 1 + row_count, 1 : 1 + column_count]
    assert np.array_equal(outer, before)
