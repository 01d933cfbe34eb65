import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import graphsvd
from graphsvd.weighting import Weighting
from tests.text.reference import weight_log_entropy


@given(arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.integers(0, 4)))
def test_weights_match_dense_formula(counts):
    with_explicit_zeros = sp.csr_array(np.ones(counts.shape))
    with_explicit_zeros.data[:] = counts.ravel()
    weighted = Weighting.fit("logentropy", with_explicit_zeros).apply(with_explicit_zeros)
    np.testing.assert_allclose(weighted.toarray(), weight_log_entropy(counts, counts))


def test_svd_applies_weighting_to_fitted_and_new_rows():
    counts = np.random.default_rng(0).poisson(0.5, (30, 20))
    result = graphsvd.svd(counts, 4, weight="logentropy")
    np.testing.assert_allclose(result.s, np.linalg.svdvals(weight_log_entropy(counts, counts))[:4])
    np.testing.assert_allclose(result.transform(counts[:3]), result.scores[:3], atol=1e-7)
