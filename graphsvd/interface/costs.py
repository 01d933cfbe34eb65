"""The cost model, which chooses between ways to compute the same answer.

Costs are approximate seconds, and only their ratios matter. They are modelled and never timed, so that a solve is
bitwise reproducible.
"""

import math
from dataclasses import dataclass

import numpy as np

from graphsvd.interface.indexing import Shape

LAPACK_CALL_SECONDS = 1e-4
CHECK_CALL_SECONDS = 1.5e-4  # The Python overhead of one convergence check.
BASIS_VECTOR_SECONDS = 3e-7  # A step's work on small matrices, per basis vector.

# A solve takes about this many Lanczos steps, plus one for every two values. Dense data is often noisy, so its spectrum
# is flatter.
BASE_STEP_COUNTS = {"sparse": 24, "dense": 32}
SINGLE_VALUE_FACTOR = 0.3  # Scales the time for k = 1, since the first value of sparse data is usually well separated.


@dataclass(frozen=True)
class CostModel:
    """The rates of one back end, in seconds. The defaults describe two CPU cores."""

    sparse_entry: float = 7e-10  # Multiplying one stored entry by one row of a block.
    dense_entry: float = 2e-10  # The same for a dense array, which has no indices to follow.
    output_row: float = 4e-9  # Starting and writing one row of a product.
    product_call: float = 1e-5  # The fixed overhead of one product.
    step_call: float = 3e-5  # The fixed overhead of the rest of a Lanczos step.
    basis_entry: float = 4e-10  # A step's share of reorthogonalisation and restarts, per entry of the basis.
    multiply_add: float = 1.5e-11  # One multiply-add of a large matrix product.
    memory_entry: float = 4e-10  # Reading one entry of a dense array from memory.
    min_parallel_eigenproblem: float = math.inf  # The size from which real eigenproblems are solved in parallel.

    def estimate_product_seconds(self, shape: Shape, nnz: int) -> float:
        """One product of the matrix with a block."""
        entry_seconds = self.dense_entry if nnz == math.prod(shape) else self.sparse_entry
        return self.product_call + entry_seconds * nnz + self.output_row * sum(shape) / 2

    def estimate_filter_seconds(self, row_count: int) -> float:
        """The work that a polynomial filter adds to each product."""
        return self.product_call + self.output_row * row_count / 2

    def estimate_orthogonalisation_seconds(self, row_count: int, dimension: int) -> float:
        """A Lanczos step without its products, for a basis of `dimension` vectors."""
        return self.step_call + (BASIS_VECTOR_SECONDS + self.basis_entry * row_count) * dimension

    def estimate_eigenpairs_seconds(self, size: int, k: int, dtype: np.dtype) -> float:
        """k eigenpairs of a dense Hermitian matrix."""
        if size < self.min_parallel_eigenproblem or dtype.kind == "c":
            return LAPACK_CALL_SECONDS + size**2 * (6e-8 + 1e-10 * size)
        return 3 * LAPACK_CALL_SECONDS + size**2 * (4e-9 + 1.2e-11 * size) + k * size * (2e-8 + 1.2e-11 * size)

    def estimate_check_seconds(self, dimension: int, dtype: np.dtype) -> float:
        """One convergence check of a basis of `dimension` vectors."""
        return CHECK_CALL_SECONDS + self.estimate_eigenpairs_seconds(dimension, dimension, dtype)

    def estimate_lanczos_seconds(self, shape: Shape, nnz: int, k: int, dtype: np.dtype, step_products: int) -> float:
        """A whole solve with `step_products` products in each step, on a spectrum that decays moderately."""
        short_length, is_dense = min(shape), nnz == math.prod(shape)
        step_count = min(short_length / 8, BASE_STEP_COUNTS["dense" if is_dense else "sparse"] + k / 2)
        step_seconds = step_products * self.estimate_product_seconds(shape, nnz)
        step_seconds += self.estimate_orthogonalisation_seconds(short_length, 2 * k)
        dimension = min(short_length, max(3 * k, k + 64))
        seconds = step_count * step_seconds + 4 * self.estimate_check_seconds(dimension, dtype)
        return seconds * (SINGLE_VALUE_FACTOR if k == 1 and not is_dense else 1)

    def estimate_gram_iteration_seconds(self, size: int, k: int, dtype: np.dtype) -> float:
        """Lanczos for k eigenpairs of a Gram matrix that has been formed."""
        return self.estimate_lanczos_seconds((size, size), size**2, k, dtype, 1)

    def estimate_gram_seconds(self, shape: Shape, k: int, dtype: np.dtype) -> float:
        """The Gram solver: forming AᴴA, its eigenvectors, and the pass that verifies them."""
        short_length, entry_count = min(shape), math.prod(shape)
        pass_seconds = entry_count * (3 * self.memory_entry + self.multiply_add * (short_length / 2 + 2 * k))
        return pass_seconds + min(
            self.estimate_eigenpairs_seconds(short_length, k, dtype),
            self.estimate_gram_iteration_seconds(short_length, k, dtype),
        )

    def estimate_direct_svd_seconds(self, shape: Shape) -> float:
        """A full SVD by LAPACK."""
        short_length = min(shape)
        reduction_seconds = math.prod(shape) * (2e-8 + 1.5e-10 * short_length)
        return 3 * LAPACK_CALL_SECONDS + reduction_seconds + short_length**2 * (1.2e-7 + 2e-10 * short_length)
