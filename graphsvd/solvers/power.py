"""The spectral norm by power iteration, on host vectors."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import norm

from graphsvd import dtypes


def create_gaussian_vector(length: int, dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(length * (2 if dtype.kind == "c" else 1), dtypes.get_real_dtype(dtype)).view(dtype)


def estimate_spectral_norm(
    products: list[Callable[[np.ndarray], np.ndarray]], x: np.ndarray, iteration_count: int
) -> float:
    """Return a lower bound on ‖M‖₂, starting from x. `products` multiply by M and Mᴴ, or by a Hermitian M alone."""
    length = norm(x)
    for multiply in products * iteration_count:
        if length == 0:
            break
        x = multiply(x / length)
        length = norm(x, check_finite=False)
    return float(length)
