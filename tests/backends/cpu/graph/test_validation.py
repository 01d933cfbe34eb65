import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.graph import validation
from graphsvd.errors import InputError


@pytest.mark.parametrize("array_class", [sp.csr_array, sp.csc_array])
def test_duplicate_booleans_stay_one(array_class):
    A = array_class((np.ones(4, bool), [1, 1, 0, 0], [0, 3, 4]), shape=(2, 2))
    for matrix in A, A.tocoo():
        canonical = validation.canonicalise(matrix)
        assert (canonical.dtype, canonical.data.tolist()) == (float, [1, 1, 1])


@given(st.lists(st.lists(st.integers(0, 4), max_size=3), min_size=1, max_size=6))
def test_unsorted_and_duplicate_indices_are_detected(rows):
    indices, offsets = np.concatenate(rows).astype(np.int32), np.cumsum([0, *map(len, rows)], dtype=np.int32)
    A = sp.csr_array((np.ones(len(indices)), indices, offsets), shape=(len(rows), 5))
    canonical = validation.canonicalise(A)
    assert canonical.indices.tolist() == [index for row in rows for index in sorted(set(row))]
    assert np.array_equal(canonical.toarray(), A.toarray())


@pytest.mark.parametrize("position", [validation.TASK_ITEMS - 1, validation.TASK_ITEMS])
def test_indices_are_checked_at_task_boundary(position):
    A = sp.csr_array(np.ones((1, 2 * validation.TASK_ITEMS)))
    assert np.shares_memory(validation.canonicalise(A).indices, A.indices)
    A.indices[position] -= 1
    assert validation.canonicalise(A).nnz == A.nnz - 1
    for invalid_index in -1, A.shape[1]:
        A.indices[position] = invalid_index
        with pytest.raises(InputError, match="index outside"):
            validation.canonicalise(A)
