import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.engine import dense as dense_engine
from tests.support import DTYPES, create_gaussian, to_dense

SHAPES = st.sampled_from([(1, 1), (7, 5), (13, 9001), (1031, 11), (601, 803)])


@given(SHAPES, st.sampled_from(DTYPES), st.sampled_from([1, 4]), st.booleans(), st.booleans())
def test_products_match_numpy(shape, dtype, width, is_transposed, is_conjugated):
    rng = np.random.default_rng(0)
    stored = create_gaussian(rng, shape, dtype)
    A = to_dense(stored.T if is_transposed else stored)
    source, target = create_gaussian(rng, (A.shape[1], width), dtype), np.full((len(A), width), np.nan, dtype)
    dense_engine.gather_dense(stored, is_transposed, is_conjugated, source, target)
    expected = (A.conj() if is_conjugated else A) @ source
    assert np.abs(target - expected).max() <= 50 * np.finfo(dtype).eps * np.abs(expected).max()
