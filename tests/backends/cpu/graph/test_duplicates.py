import numpy as np
import pytest
from scipy import sparse

from graphsvd.backends.cpu.graph import duplicates
from graphsvd.errors import InputError


def create_with_duplicates(values, dtype):
    return sparse.coo_array((np.array(values, dtype), ([1, 0, 1, 1], [2, 0, 2, 2])), (2, 3))


def test_small_integers_do_not_overflow_and_input_is_not_modified():
    A = create_with_duplicates([100, 7, 100, 101], np.int8)
    assert duplicates.merge_duplicates(A).toarray().tolist() == [[7, 0, 0], [0, 0, 301]]
    assert duplicates.merge_duplicates(A, keep_last=True).toarray().tolist() == [[7, 0, 0], [0, 0, 101]]
    assert A.data.tolist() == [100, 7, 100, 101]
    assert duplicates.merge_duplicates(create_with_duplicates([1, 1, 1, 1], bool)).toarray().tolist() == [
        [1, 0, 0],
        [0, 0, 1],
    ]


def test_overflowing_sum_raises():
    with pytest.raises(InputError, match="overflows"):
        duplicates.merge_duplicates(create_with_duplicates([1e308] * 4, float))


def test_keys_too_wide_to_pack_are_sorted_stably():
    values = np.array([1.0, 2, 3, 4])
    keys = duplicates.merge_keys(np.array([2**61, 5, 2**61, 5]), values, None, keep_last=True)
    assert (keys.tolist(), values[:2].tolist()) == ([5, 2**61], [4, 3])
