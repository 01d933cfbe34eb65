"""A multithreaded matrix-vector product for PROPACK, as a SciPy user with many cores would write it in Numba.

SciPy's own sparse product uses one thread. This one shares no code with graphsvd's engine.
"""

import os
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from graphsvd.bench.problem import get_adjoint

# PROPACK alternates between this product and threaded BLAS. OpenMP threads that spin while idle would take the cores
# from the BLAS threads. OpenMP reads this variable at the first parallel launch.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@numba.njit(parallel=True, fastmath={"reassoc", "contract"})
def _multiply_csr(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row_bounds: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    for part in numba.prange(len(row_bounds) - 1):
        for row in range(row_bounds[part], row_bounds[part + 1]):
            total = out.dtype.type(0)
            for entry in range(indptr[row], indptr[row + 1]):
                total += data[entry] * x[indices[entry]]
            out[row] = total


def _create_product(A: sp.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function x ↦ A x, in which every thread gets a range of rows with the same number of entries."""
    entry_bounds = np.linspace(0, A.nnz, numba.get_num_threads(), endpoint=False)
    row_bounds = np.append(np.searchsorted(A.indptr, entry_bounds), A.shape[0])
    # Unsigned indices spare Numba's test for a negative index on every entry.
    indptr, indices = (array.view(f"u{array.itemsize}") for array in (A.indptr, A.indices))

    def multiply(x: np.ndarray) -> np.ndarray:
        out = np.empty(A.shape[0], A.dtype)
        _multiply_csr(indptr, indices, A.data, row_bounds, np.ascontiguousarray(x.ravel()), out)
        return out

    return multiply


def create_threaded_operator(A: Any) -> Any:
    """Return an operator that holds both A and Aᴴ in CSR. A dense A is returned as it is, since BLAS has threads."""
    if not sp.issparse(A):
        return A
    matvec, rmatvec = _create_product(A.tocsr()), _create_product(get_adjoint(A).tocsr())
    return LinearOperator(A.shape, matvec=matvec, rmatvec=rmatvec, dtype=A.dtype)
