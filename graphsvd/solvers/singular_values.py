"""The largest singular triplets, by the planned method."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from graphsvd.interface.indexing import COLUMNS, ROWS, Array
from graphsvd.interface.standardisation import standardise_operator
from graphsvd.solvers import direct, gram, plan, sizes
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.lanczos.driver import LanczosDriver, create_tall_operator
from graphsvd.solvers.options import MatrixSource, SolverOptions, VectorMemoryModel
from graphsvd.solvers.plan import Method
from graphsvd.solvers.problems.singular import SingularProblem
from graphsvd.solvers.solution import Solution

# These apply when k is a ratio of the variance, so that the rank is not known in advance.
INITIAL_RANK = 16  # The Lanczos basis is first sized for this rank.
PLANNED_RANK_RATIO = 1 / 8  # The method is chosen for a rank of this fraction of the short side.

type InitialVectors = Mapping[int, Array]  # Approximate U under ROWS, V under COLUMNS, or both.


def compute_svd(
    A: MatrixSource,
    k: int | float,
    options: SolverOptions,
    center: bool = False,
    scale: bool = False,
    initial_vectors: InitialVectors | None = None,
    needs_left_vectors: bool = True,
) -> Solution:
    """Return k triplets or, if k is a float, the fewest that explain that ratio of the variance.

    If `needs_left_vectors` is not set, the solution's U may have no rows. It is verified all the same.
    """
    accuracy, short_length = Accuracy.from_dtype(A.dtype, options.tol), min(A.shape)
    planned_rank = k if isinstance(k, int) else math.ceil(PLANNED_RANK_RATIO * short_length)
    method = plan.choose_svd_method(A, planned_rank, options.max_products)
    if method is Method.LANCZOS:
        return _compute_by_lanczos(A, k, options, center, scale, initial_vectors)

    matrix = A.backend.create_dense_matrix(A.to_array(), center, scale)
    max_rank = k if isinstance(k, int) else short_length
    select_rank = partial(_select_rank, k, matrix.squared_norm, accuracy)
    if method is Method.GRAM:
        solution, vectors = gram.compute_svd(matrix, max_rank, select_rank, accuracy, needs_left_vectors, options.rng)
        if solution:
            return solution
        method = plan.choose_gram_fallback(A, vectors.shape[1])
        axis, vectors = (COLUMNS, vectors) if matrix.is_tall else (ROWS, vectors.conj())
        initial_vectors = {axis: A.backend.copy_from_host(vectors)}
    if method is Method.DIRECT:
        solution = direct.compute_svd(matrix, max_rank, accuracy)
        solution = solution.truncate(select_rank(solution.values))
        if solution.converged:
            return solution
        initial_vectors = {ROWS: solution.U, COLUMNS: solution.V}
    return _compute_by_lanczos(A, k, options, center, scale, initial_vectors)


def create_memory_model(A: MatrixSource, k: int) -> VectorMemoryModel:
    return lambda block_shape: sizes.estimate_lanczos_bytes(A.backend, block_shape, A.shape, k, A.dtype)


def _compute_by_lanczos(
    A: MatrixSource,
    k: int | float,
    options: SolverOptions,
    center: bool,
    scale: bool,
    initial_vectors: InitialVectors | None,
) -> Solution:
    accuracy = Accuracy.from_dtype(A.dtype, options.tol)
    fixed_rank = k if isinstance(k, int) else None
    rank = fixed_rank or min(INITIAL_RANK, *A.shape)
    min_shape = (A.shape[ROWS] if center else rank, rank) if fixed_rank else A.shape
    A.require_memory(create_memory_model(A, rank), min_shape, f"k = {k}")
    matrix = A.create_operator(fixed_rank, center)
    operator, standardisation = standardise_operator(matrix, center, scale, needs_norm=not fixed_rank)
    squared_norm = operator.compute_squared_norm()
    tall = create_tall_operator(operator, fixed_rank, options)
    driver = LanczosDriver(SingularProblem(tall, accuracy), options)

    if initial_vectors:
        # Omitting empty rows and columns can swap the short and long sides, so the vectors may be on either.
        axis = tall.short_axis if tall.short_axis in initial_vectors else tall.long_axis
        vectors = initial_vectors[axis][:, : fixed_rank or tall.short_length]
        panels = tall.pack_columns(axis, vectors)
        rank = max(rank, vectors.shape[1])
        driver.start_from(panels if axis == tall.short_axis else tall.multiply_adjoint(panels), vectors.shape[1], rank)

    def estimate_rank(values: np.ndarray) -> int:
        """Ritz values never exceed the true ones, so this is an upper bound once they explain the ratio."""
        is_past_rank = values[-1] <= accuracy.floor * values[0]
        is_sufficient = is_past_rank or values @ values / (1 - accuracy.floor) >= k * squared_norm
        estimate = _select_rank(k, squared_norm, accuracy, values) if is_sufficient else len(values) + 1
        purpose = f"k = {k}, a rank of about {estimate},"
        A.require_memory(create_memory_model(A, estimate), min_shape, purpose)
        return min(estimate, tall.short_length)

    pairs, converged = driver.solve(rank, None if fixed_rank else estimate_rank)
    U, V = tall.unpack_singular_vectors(pairs.U, pairs.V, len(pairs))
    solution = Solution(
        pairs.values,
        V,
        U,
        pairs.residuals,
        tall.product_count,
        converged,
        operator.scale_factor,
        squared_norm,
        standardisation,
    )
    return solution.truncate(_select_rank(k, squared_norm, accuracy, pairs.values))


def _select_rank(k: int | float, squared_norm: float, accuracy: Accuracy, values: np.ndarray) -> int:
    """Return how many of these descending singular values the request `k` needs."""
    if isinstance(k, int):
        return k
    explained = np.cumsum(values**2) / (1 - accuracy.floor)  # A ratio that is met to rounding counts as met.
    return 1 + int(np.searchsorted(explained, min(k * squared_norm, explained[-1])))
