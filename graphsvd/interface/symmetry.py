"""A randomized test of whether an operator is Hermitian."""

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.interface.operator import Operator

# In units of ε times the largest entry. Scaling the rows and columns of a Hermitian matrix leaves a few ε.
MAX_ASYMMETRY = 100


def create_probe_vector(length: int, dtype: np.dtype) -> np.ndarray:
    """Return a fixed random x. Almost surely, A x = Aᴴ x only if A is Hermitian."""
    return np.random.default_rng(0).uniform(-1, 1, length).astype(dtype)


def are_products_equal(product: np.ndarray, adjoint_product: np.ndarray) -> bool:
    """Whether A x and Aᴴ x differ only by rounding errors."""
    difference = np.abs(product - adjoint_product).max()
    return bool(difference <= MAX_ASYMMETRY * dtypes.get_epsilon(product.dtype) * np.abs(product).max())


def is_hermitian(operator: Operator) -> bool:
    """Test a square operator that keeps all of its rows and columns."""
    backend = operator.backend
    x = backend.copy_from_host(create_probe_vector(operator.shape[ROWS], operator.dtype)[:, None])
    return are_products_equal(*(backend.copy_to_host(operator.multiply_columns(axis, x)) for axis in (ROWS, COLUMNS)))
