"""Build the matrix of an undirected graph whose edges are each listed once."""

from typing import Any

import scipy.sparse as sp


def symmetrise(A: Any) -> sp.csr_array:
    """Return A + Aᴴ for a square SciPy matrix, with the diagonal counted once. A Hermitian matrix is left unchanged."""
    A = sp.csr_array(A)
    adjoint = A.T.conjugate()
    if (adjoint != A).nnz == 0:
        return A
    return sp.csr_array(A + sp.triu(adjoint, 1) + sp.tril(adjoint, -1))
