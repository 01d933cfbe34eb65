"""The block solve with LU factors, against SuperLU's own."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from graphsvd.backends.cpu import triangular
from tests.support import create_gaussian, create_random_sparse


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_solve_matches_superlu_with_pivoting(monkeypatch, dtype):
    monkeypatch.setattr(triangular, "MIN_KERNEL_ENTRIES", 0)
    A = create_random_sparse((200, 200), dtype=dtype)
    factors, B = splu(sp.csc_array(A + A.conj().T)), create_gaussian(np.random.default_rng(0), (200, 11), dtype)
    assert (factors.perm_r != factors.perm_c).any()
    np.testing.assert_allclose(triangular.create_lu_solver(factors)(B), factors.solve(B), atol=1e-9)
