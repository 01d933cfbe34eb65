"""The SVD of a tall A as the eigenproblem of G = AᴴA, whose eigenvalues are σ² and whose eigenvectors are V."""

from collections.abc import Callable

import numpy as np

from graphsvd import dtypes, lapack, profiling
from graphsvd.interface.indexing import Panels
from graphsvd.solvers.accuracy import NEGLIGIBLE_RATIO, Accuracy
from graphsvd.solvers.orthonormalisation import compute_cholesky_factor, orthonormalise
from graphsvd.solvers.problems.base import MeasuredPairs, Problem, Product
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.tall import TallOperator

# A run on AᴴA loses the singular values below this fraction of its largest one to rounding.
MIN_RESOLVABLE_RATIO = {"single": 1e-2, "double": 1e-4}
NULL_VALUE_RATIO = 0.25  # Any vector whose σ is below this fraction of the residual floor passes as a null vector.


class SingularProblem(Problem):
    PRODUCTS_PER_STEP = 2

    def __init__(self, A: TallOperator, accuracy: Accuracy) -> None:
        super().__init__(A, accuracy, SelectionRule.LARGEST)

    def create_product(self, locked: MeasuredPairs) -> Product:
        """Return Aᴴ (I − U Uᴴ) A. Deflating between the products keeps the rounding of large σ out of small ones."""
        A = self.A
        workspace = A.allocate_panels(A.long_length, A.block_width)

        def multiply(X: Panels, out: Panels) -> None:
            if len(locked):
                self.backend.project_out(locked.U, A.multiply_forward(X, workspace))
                A.multiply_adjoint(workspace, out)
            else:
                A.multiply_normal(X, workspace, out)

        return multiply

    def get_deflated_eigenvalues(self, locked: MeasuredPairs) -> np.ndarray:
        return np.zeros(len(locked))

    def convert_eigenvalues(self, eigenvalues: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(eigenvalues, 0))

    def convert_residuals(self, values: np.ndarray, eigen_residuals: np.ndarray) -> np.ndarray:
        """With u = A v / σ, ‖Aᴴ u − σ v‖ = ‖G v − σ² v‖ / σ."""
        if self._are_null(values):
            return np.zeros(len(values))
        return np.divide(eigen_residuals, values, out=np.full(len(values), np.inf), where=values > 0)

    def count_resolvable(self, values: np.ndarray) -> int:
        """Values that squaring loses to rounding are left for a later run, after the larger ones are deflated."""
        if self._are_null(values):
            return len(values)
        return int((values >= MIN_RESOLVABLE_RATIO[dtypes.get_precision(self.A.dtype)] * values[0]).sum())

    def _are_null(self, values: np.ndarray) -> bool:
        return bool(values[0] <= NULL_VALUE_RATIO * self.accuracy.floor * self.norm_estimate)

    @profiling.time_verification
    def apply_rayleigh_ritz(self, V: Panels, column_count: int, k: int, rng: np.random.Generator) -> MeasuredPairs:
        """With A V = Q R and R = P Σ Wᴴ, the triplets are Q P, Σ and V W. Nothing is divided by σ, so σ may be 0."""
        A, backend = self.A, self.backend
        workspace = A.allocate_panels(A.long_length, column_count + A.block_width)
        images = A.multiply_forward(V, workspace[:-1])
        gram_matrix = backend.compute_gram_matrix(images)
        if column_count <= k and (factor := self._try_diagonal_factor(gram_matrix[:column_count, :column_count])):
            return self._measure_without_rotation(V, workspace, *factor)
        R = orthonormalise(backend, images, column_count, rng, inner_products=gram_matrix)
        P, s, W = lapack.compute_leading_triplets(R, k)
        return measure_triplets(A, backend.rotate_panels(images, P), s, backend.rotate_panels(V, W))

    def _try_diagonal_factor(self, gram_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return σ and R⁻¹ from (A V)ᴴ A V = Rᴴ R, if R is so nearly diagonal that V needs no rotation."""
        norms = np.sqrt(gram_matrix.diagonal().real)
        if norms.min() <= self.accuracy.epsilon**0.5 * norms.max():
            return None
        limits = self.accuracy.compute_limits(norms)
        cosines = np.triu(gram_matrix / (norms[:, None] * norms), 1)
        negligible = NEGLIGIBLE_RATIO * np.minimum(5 * self.accuracy.orthogonality_limit, limits / norms[:, None])
        cosines[np.abs(cosines) < negligible] = 0  # The CPU back end skips the zero blocks of R⁻¹.
        left_residuals = np.linalg.norm(cosines, axis=0) * norms + norms - self.rule.enforce_order(norms)
        if (left_residuals > np.minimum(0.25 * limits, 0.01 * norms)).any():
            return None
        factors = compute_cholesky_factor(cosines + np.eye(len(norms)))
        if factors is None:
            return None
        R, inverse = factors
        return self.rule.enforce_order(norms * R.diagonal().real), inverse / norms[:, None]

    def _measure_without_rotation(
        self, V: Panels, workspace: Panels, s: np.ndarray, inverse: np.ndarray
    ) -> MeasuredPairs:
        """Compute U = A V R⁻¹, where A V fills all but the last panel of `workspace`. This saves a product with V."""
        A, backend = self.A, self.backend
        images, U = workspace[:-1], workspace[1:]
        s, left_residuals = dtypes.round_to_dtype(s, A.dtype), np.empty(len(s))
        # Each panel of U overwrites a panel of A V that is no longer needed.
        for panel, columns in reversed(list(A.iterate_panels(V))):
            backend.combine_panels(images[: panel.stop], inverse[: columns.stop, columns], U[panel])
            left_residuals[columns] = backend.compute_residual_norms(images[panel], U[panel], s[columns])
        right_residuals = _compute_product_residuals(A, A.multiply_adjoint, U, V, s)
        return MeasuredPairs(s, V, np.hypot(left_residuals, right_residuals), U)


@profiling.time_verification
def measure_triplets(A: TallOperator, U: Panels, s: np.ndarray, V: Panels) -> MeasuredPairs:
    """Return the triplets with their residuals √(‖A v − σ u‖² + ‖Aᴴ u − σ v‖²)."""
    s = dtypes.round_to_dtype(s, A.dtype)
    left_residuals = _compute_product_residuals(A, A.multiply_forward, V, U, s)
    right_residuals = _compute_product_residuals(A, A.multiply_adjoint, U, V, s)
    return MeasuredPairs(s, V, np.hypot(left_residuals, right_residuals), U)


def _compute_product_residuals(
    A: TallOperator, multiply: Callable[[Panels, Panels], Panels], X: Panels, Y: Panels, s: np.ndarray
) -> np.ndarray:
    """Return ‖multiply(x) − σ y‖ for each pair of columns, with one panel of workspace."""
    workspace, norms = A.allocate_panels(Y.shape[1], A.block_width), np.empty(len(s))
    for panel, columns in A.iterate_panels(X):
        norms[columns] = A.backend.compute_residual_norms(multiply(X[panel], workspace), Y[panel], s[columns])
    return norms
