"""The SVD of a dense array from the eigenvectors of the Gram matrix G = AᴴA of its short side.

The array is read twice at the speed of a matrix product: once to form G, and once to compute U = A V / σ and verify
every triplet. G has the square of A's condition number, so the caller uses another method if verification fails.
"""

from collections.abc import Callable

import numpy as np

from graphsvd import dtypes, lapack
from graphsvd.interface.backend import Backend
from graphsvd.interface.dense_matrix import DenseMatrix
from graphsvd.interface.indexing import COLUMNS, Array
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.lanczos.driver import LanczosDriver
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.problems.hermitian import HermitianProblem
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution
from graphsvd.solvers.tall import TallOperator

GUARD_COUNT = 16  # Eigenpairs of G past the k-th that are computed, in case rounding has swapped some across it.
ITERATION_COST_MARGIN = 1.2  # A flat spectrum takes more Lanczos steps than the cost model predicts.
ITERATION_TOL_RATIO = 0.1  # The fraction of the tolerance for G's eigenvectors. The rest covers G's rounding errors.
EIGENSOLVER_ERROR = 2e-15  # Relative to ‖G‖: a few ε of double precision, in which G is stored.
MIN_VALUE_RATIO = {"single": 1e-3, "double": 1e-7}  # Below this σ / σ₁, σ² is mostly rounding error.
NULL_VALUE_MARGIN = 4  # A σ that is exactly 0 can be computed as this multiple of MIN_VALUE_RATIO.


def compute_svd(
    A: DenseMatrix,
    max_rank: int,
    select_rank: Callable[[np.ndarray], int],
    accuracy: Accuracy,
    needs_left_vectors: bool,
    rng: np.random.Generator,
) -> tuple[Solution | None, np.ndarray]:
    """Return the first `select_rank(σ)` of the `max_rank` largest triplets, or None if they fail verification.

    The second result is the best right singular vectors of the tall matrix, for another method to start from.
    """
    G = A.compute_gram_matrix()
    eigenvalues, V = _compute_top_eigenpairs(A.backend, G, max_rank, accuracy, rng)
    s = np.sqrt(np.maximum(eigenvalues, 0))
    k = select_rank(s[:max_rank])
    min_ratio = MIN_VALUE_RATIO[dtypes.get_precision(A.dtype)]
    # The rounding error of G along a vector is proportional to the squared norms of the columns that the vector mixes.
    mixed_squared_norms = G.diagonal().real @ np.abs(V) ** 2

    if k < A.short_length:
        count = _count_candidates(s, k, np.trace(G).real - mixed_squared_norms.cumsum(), accuracy, A.short_length)
        if count is None or s[k - 1] <= min_ratio * s[0]:
            return None, V[:, :k]
        solution, V = _verify_triplets(A, G, s[:count], V[:, :count], accuracy, needs_left_vectors)
        return solution and solution.truncate(k), V[:, :k]

    noise_levels = np.maximum(NULL_VALUE_MARGIN * min_ratio * np.sqrt(mixed_squared_norms), EIGENSOLVER_ERROR * s[0])
    is_resolved = s > noise_levels
    if s[-1] > min_ratio * s[0] or is_resolved.all():
        return _verify_triplets(A, G, s, V, accuracy, needs_left_vectors)
    resolved_first = np.hstack([V[:, is_resolved], V[:, ~is_resolved]])
    return _verify_with_null_vectors(A, s[is_resolved], resolved_first, accuracy), V


def _count_candidates(
    s: np.ndarray, k: int, remaining_squared_norms: np.ndarray, accuracy: Accuracy, size: int
) -> int | None:
    """Return how many of G's leading pairs are sure to include A's top k, or None if those in `s` are too few.

    Rounding in G can move an eigenvalue past its neighbours, and a residual cannot show that a larger value is missing.
    So every pair is verified that could belong above the k-th. `remaining_squared_norms[i]` sums the squared column
    norms that the vectors after the i-th mix, which bounds the rounding error among those vectors.
    """
    threshold = (s[k - 1] + accuracy.compute_limits(s)[k - 1]) ** 2
    for count in range(k, len(s)):
        rounding_error = accuracy.floor * min(s[0] ** 2, remaining_squared_norms[count - 1])
        if s[count] ** 2 + rounding_error <= threshold:
            return count
    return size if len(s) == size else None


def _compute_top_eigenpairs(
    backend: Backend, G: np.ndarray, k: int, accuracy: Accuracy, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return G's k largest eigenpairs and, where G has more, at least one of the following ones."""
    costs = backend.cost_model
    direct_seconds = costs.estimate_eigenpairs_seconds(len(G), k, G.dtype)
    if (
        k < len(G)
        and ITERATION_COST_MARGIN * costs.estimate_gram_iteration_seconds(len(G), k, G.dtype) < direct_seconds
    ):
        # Lanczos gets as much time as the direct method would take.
        operator = TallOperator(backend.create_operator(backend.copy_from_host(_fill_upper_triangle(G))))
        gram_accuracy = Accuracy.from_dtype(G.dtype, ITERATION_TOL_RATIO * accuracy.tol)
        problem = HermitianProblem(operator, gram_accuracy, SelectionRule.LARGEST)
        max_products = int(direct_seconds / problem.product_seconds * operator.block_width)
        pairs, converged = LanczosDriver(problem, SolverOptions(gram_accuracy.tol, max_products, rng)).solve(k + 1)
        if converged:
            V = backend.copy_to_host(operator.unpack_columns(COLUMNS, pairs.V, k + 1))
            return pairs.values * operator.operator.scale_factor, V

    # The usual methods have an error of ε times the largest eigenvalue, which is too much for strongly graded columns.
    count = min(k + GUARD_COUNT, len(G))
    diagonal = np.sort(G.diagonal().real)[::-1][:k]
    if diagonal[diagonal > 0].min(initial=np.inf) * accuracy.orthogonality_limit < EIGENSOLVER_ERROR * diagonal[0]:
        return lapack.compute_graded_eigenpairs(_fill_upper_triangle(G), count)
    return backend.compute_eigenpairs(G, count)


def _verify_triplets(
    A: DenseMatrix, G: np.ndarray, s: np.ndarray, V: np.ndarray, accuracy: Accuracy, needs_left_vectors: bool
) -> tuple[Solution | None, np.ndarray]:
    """Return the triplets for these eigenpairs of G if they verify, at once or after one refinement, and the best V."""
    k, store_U = len(s), needs_left_vectors or not A.is_tall
    for pass_count in (1, 2):
        if s[-1] <= EIGENSOLVER_ERROR * s[0]:
            break
        V, s = _normalise_phases(A, V), dtypes.round_to_dtype(s, A.dtype)
        U, adjoint_product = A.compute_left_vectors(V / s, k, store_U)
        residuals = _check_residuals(V, s, adjoint_product, accuracy)
        if residuals is not None:
            return _create_solution(A, U, s, V, residuals, 2 * k * pass_count), V
        del U
        if pass_count == 1:
            s, V = _refine_eigenpairs(G, V, adjoint_product * s)
    return None, V


def _verify_with_null_vectors(A: DenseMatrix, s: np.ndarray, V: np.ndarray, accuracy: Accuracy) -> Solution | None:
    """Return all the triplets if the columns of V past those of `s` are null vectors, as for dependent columns."""
    if not len(s):
        return None
    backend, rank, size = A.backend, len(s), A.short_length
    V, s = _normalise_phases(A, V), dtypes.round_to_dtype(s, A.dtype)
    U, adjoint_product = A.compute_left_vectors(V / np.append(s, np.ones(size - rank)), rank, store=True)
    residuals = _check_residuals(V[:, :rank], s, adjoint_product, accuracy)
    if residuals is None:
        return None

    # Any left vectors that are orthogonal to the others serve for σ = 0, and the first `size` rows have room for them.
    left_residuals = np.linalg.norm(backend.copy_to_host(U[:, rank:]), axis=0)
    null_vectors = np.linalg.qr(backend.copy_to_host(U[:size, :rank]), mode="complete")[0][:, rank:]
    U[:, rank:] = 0
    U[:size, rank:] = backend.copy_from_host(null_vectors)
    null_residuals = np.hypot(left_residuals, np.linalg.norm(null_vectors.conj().T @ A.read_rows(size), axis=1))
    if not (null_residuals <= accuracy.floor * s[0]).all():
        return None
    return _create_solution(
        A, U, np.append(s, np.zeros(size - rank)), V, np.append(residuals, null_residuals), 2 * size
    )


def _check_residuals(
    V: np.ndarray, s: np.ndarray, adjoint_product: np.ndarray, accuracy: Accuracy
) -> np.ndarray | None:
    """Return each ‖Aᴴ u − σ v‖ from `adjoint_product` = Aᴴ U, or None if a residual or U's orthogonality fails.

    The other residual, A v − σ u, is zero by construction.
    """
    residuals = np.linalg.norm(adjoint_product - V * s, axis=0)
    # uᵢᴴ uⱼ = vᵢᴴ (Aᴴ uⱼ) / σᵢ needs no product on the long side. It is accurate where σᵢ is the larger value.
    overlaps = np.triu(V.conj().T @ adjoint_product / s[:, None] - np.eye(len(s)))
    is_orthonormal = np.abs(overlaps).max() <= accuracy.orthogonality_limit / 2
    return residuals if is_orthonormal and accuracy.is_met(s, residuals).all() else None


def _refine_eigenpairs(G: np.ndarray, V: np.ndarray, normal_product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return σ and V again, after correcting G so that G V equals `normal_product`, the more accurate Aᴴ (A V).

    The correction is made in a basis that starts with V. G is graded there, so LAPACK resolves its small values well.
    """
    k = V.shape[1]
    basis = np.linalg.qr(V.astype(G.dtype), mode="complete")[0]
    inverse = np.linalg.inv(basis[:, :k].conj().T @ V)  # V was rounded, so it differs from the basis's first columns.
    leading_columns = basis.conj().T @ normal_product @ inverse
    corrected = basis.conj().T @ _fill_upper_triangle(G) @ basis
    corrected[:, :k], corrected[:k] = leading_columns, leading_columns.conj().T
    eigenvalues, S = lapack.compute_eigenpairs(corrected, k)
    return np.sqrt(np.maximum(eigenvalues, 0)), basis @ S


def _fill_upper_triangle(G: np.ndarray) -> np.ndarray:
    """Return the Hermitian matrix whose lower triangle is G."""
    hermitian = G + G.conj().T
    np.fill_diagonal(hermitian, G.diagonal())
    return hermitian


def _normalise_phases(A: DenseMatrix, V: np.ndarray) -> np.ndarray:
    """Return V in A's dtype with its final signs, so that U needs no sign changes after it is computed."""
    vectors = A.backend.copy_from_host(V.astype(A.dtype, order="F"))
    A.backend.normalise_phases(vectors)
    return A.backend.copy_to_host(vectors)


def _create_solution(
    A: DenseMatrix, U: Array, s: np.ndarray, V: np.ndarray, residuals: np.ndarray, product_count: int
) -> Solution:
    U, V = A.orient_vectors(U, A.backend.copy_from_host(V))
    return Solution(s, V, U, residuals, product_count, True, A.scale_factor, A.squared_norm, A.standardisation)
