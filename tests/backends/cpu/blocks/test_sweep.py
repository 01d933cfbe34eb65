import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.blocks.sweep import sweep_panels
from graphsvd.backends.cpu.runtime import threads
from tests.support import DTYPES, create_gaussian, to_dense

PANEL_COUNT = 7
PANEL_INDICES = st.lists(st.integers(0, PANEL_COUNT - 1), unique=True).map(lambda indices: np.array(indices, np.int64))


def join_panels(panels):
    return to_dense(panels.transpose(1, 0, 2).reshape(panels.shape[1], -1))


@given(
    st.sampled_from([1, 95, 97, 1001, 9001]),
    st.sampled_from(DTYPES),
    st.integers(1, 3),
    PANEL_INDICES,
    PANEL_INDICES,
    st.booleans(),
)
def test_sweep_matches_numpy_at_any_thread_count(row_count, dtype, output_count, sources, product_indices, accumulate):
    rng, width = np.random.default_rng(0), 64 // np.dtype(dtype).itemsize
    original = create_gaussian(rng, (PANEL_COUNT, row_count, width), dtype)
    C = create_gaussian(rng, (len(sources) * width, output_count * width), dtype)
    C[:width] = 0
    expected = join_panels(original[:output_count])
    if len(sources):
        expected = accumulate * expected + join_panels(original[sources]) @ C

    outputs = set()
    for thread_count in 1, 3:
        Q = original.copy()
        with threads.limit_threads(thread_count):
            products = sweep_panels(Q, Q[:output_count], sources, C, accumulate, product_indices)
        outputs.add(Q.tobytes() + products.tobytes())
    assert len(outputs) == 1
    tolerance = 500 * np.finfo(dtype).eps
    np.testing.assert_allclose(join_panels(Q[:output_count]), expected, rtol=0, atol=tolerance)
    assert np.array_equal(Q[output_count:], original[output_count:])
    if len(product_indices):
        expected = join_panels(Q[product_indices]).conj().T @ join_panels(Q[:output_count])
        np.testing.assert_allclose(products, expected, rtol=0, atol=tolerance * np.abs(expected).max())
