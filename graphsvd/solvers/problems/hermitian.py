"""The eigenproblem of a real symmetric or complex Hermitian A. Here G is A itself."""

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.interface.indexing import Panels
from graphsvd.solvers.problems.base import MeasuredPairs, Problem, Product

MAX_UNROTATED_ERROR = 0.25  # V is not rotated if that costs less than this fraction of each residual's limit.


class HermitianProblem(Problem):
    PRODUCTS_PER_STEP = 1

    def create_product(self, locked: MeasuredPairs) -> Product:
        return self.A.multiply_forward

    def convert_eigenvalues(self, eigenvalues: np.ndarray) -> np.ndarray:
        return eigenvalues

    def convert_residuals(self, values: np.ndarray, eigen_residuals: np.ndarray) -> np.ndarray:
        return eigen_residuals

    @profiling.time_verification
    def apply_rayleigh_ritz(self, V: Panels, column_count: int, k: int, rng: np.random.Generator) -> MeasuredPairs:
        """With Vᴴ A V = S Λ Sᴴ, the pairs are Λ and V S. S is usually the identity already."""
        backend = self.backend
        images = self.A.multiply_forward(V)
        projected = backend.compute_inner_products(V, images)[:column_count, :column_count]
        values = self.rule.enforce_order(projected.diagonal().real)
        errors = np.linalg.norm(projected - np.diag(values), axis=0)
        if column_count > k or (errors > MAX_UNROTATED_ERROR * self.compute_limits(values)).any():
            values, S = backend.compute_eigenpairs((projected + projected.conj().T) / 2, column_count)
            selected = self.rule.argsort(values)[:k]
            values, V = values[selected], backend.rotate_panels(V, S[:, selected])
            images = self.A.multiply_forward(V, images[: len(V)])
        values = dtypes.round_to_dtype(values, self.A.dtype)
        residuals = np.empty(len(values))
        for panel, columns in self.A.iterate_panels(V):
            residuals[columns] = backend.compute_residual_norms(images[panel], V[panel], values[columns])
        return MeasuredPairs(values, V, residuals, self.create_empty_pairs().U)
