"""Choose the method of a solve from the size of the matrix."""

import math
from enum import Enum, auto

from graphsvd.solvers.options import MatrixSource

MAX_DENSIFIED_ENTRIES = 2**20  # A sparse matrix of this many cells may be converted to a dense array.
MAX_DENSE_ENTRIES = 2**25  # The same limit if the matrix is full already, or if its vectors take about as much memory.
MAX_DIRECT_WORK = 2**16  # Up to this long · short², a full SVD takes less time than any other method's overhead.


class Method(Enum):
    DIRECT = auto()  # A dense factorization of the whole matrix.
    GRAM = auto()
    LANCZOS = auto()


def choose_svd_method(A: MatrixSource, k: int, max_products: int) -> Method:
    short_length, long_length = sorted(A.shape)
    # Forming the Gram matrix is the work of two products for each index of the short side.
    if max_products < 2 * short_length or not (A.is_array or may_densify(A, k)):
        return Method.LANCZOS
    if long_length * short_length**2 <= MAX_DIRECT_WORK:
        return Method.DIRECT
    gram_seconds = A.backend.cost_model.estimate_gram_seconds(A.shape, k, A.dtype)
    return Method.GRAM if gram_seconds < _estimate_lanczos_seconds(A, k, 2) else Method.LANCZOS


def choose_eigen_method(A: MatrixSource, k: int, max_products: int) -> Method:
    size = A.shape[0]
    is_cheaper = A.backend.cost_model.estimate_eigenpairs_seconds(size, size, A.dtype) < _estimate_lanczos_seconds(
        A, k, 1
    )
    return Method.DIRECT if is_cheaper and max_products >= size and may_densify(A, k) else Method.LANCZOS


def choose_gram_fallback(A: MatrixSource, k: int) -> Method:
    """Return the method that takes over when the Gram solver fails to verify k triplets."""
    direct_seconds = A.backend.cost_model.estimate_direct_svd_seconds(A.shape)
    is_direct = may_densify(A, k) and direct_seconds < _estimate_lanczos_seconds(A, k, 2)
    return Method.DIRECT if is_direct else Method.LANCZOS


def may_densify(A: MatrixSource, k: int) -> bool:
    """Whether a dense copy is small, or no larger than the memory that the solve needs anyway."""
    cell_count = math.prod(A.shape)
    is_dense_anyway = A.nnz == cell_count or 3 * k >= min(A.shape)
    return cell_count <= (MAX_DENSE_ENTRIES if is_dense_anyway else MAX_DENSIFIED_ENTRIES)


def _estimate_lanczos_seconds(A: MatrixSource, k: int, step_products: int) -> float:
    return A.backend.cost_model.estimate_lanczos_seconds(A.shape, A.nnz, k, A.dtype, step_products)
