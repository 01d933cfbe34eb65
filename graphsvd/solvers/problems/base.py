"""A `Problem` tells the Lanczos driver what to multiply by, which values are requested, and how to verify them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Panels
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.orthonormalisation import orthonormalise
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.tall import TallOperator

type Product = Callable[[Panels, Panels], object]  # Called as (X, out), it sets out = G X for one panel.


@dataclass(frozen=True, eq=False)
class MeasuredPairs:
    """Values by falling priority, with their vectors and the true residuals of those vectors.

    V is on the short side. U holds the left singular vectors, and has no panels in an eigenproblem.
    """

    values: np.ndarray
    V: Panels
    residuals: np.ndarray
    U: Panels

    def __len__(self) -> int:
        return len(self.values)

    def select(self, backend: Backend, mask: np.ndarray) -> "MeasuredPairs":
        if mask.all():
            return self
        selection = np.eye(len(self))[:, mask]
        U = backend.multiply_panels(self.U, selection) if len(self.U) else self.U
        return MeasuredPairs(self.values[mask], backend.multiply_panels(self.V, selection), self.residuals[mask], U)


class Problem(ABC):
    """The driver finds eigenvectors of a Hermitian G. The problem's own values are a function of G's eigenvalues."""

    PRODUCTS_PER_STEP: ClassVar[int]  # The number of products with A or Aᴴ in one product with G.

    def __init__(self, A: TallOperator, accuracy: Accuracy, rule: SelectionRule) -> None:
        self.A, self.backend, self.accuracy, self.rule = A, A.backend, accuracy, rule
        self.norm_estimate = 0.0  # The largest |value| seen so far, which is a lower bound on ‖A‖.

    @property
    def product_seconds(self) -> float:
        """The modelled time of one product with G."""
        operator = self.A.operator
        return self.PRODUCTS_PER_STEP * self.backend.cost_model.estimate_product_seconds(operator.shape, operator.nnz)

    def create_empty_pairs(self) -> MeasuredPairs:
        V, U = (self.A.allocate_panels(length, 0) for length in (self.A.short_length, self.A.long_length))
        return MeasuredPairs(np.empty(0), V, np.empty(0), U)

    def update_norm_estimate(self, values: np.ndarray) -> None:
        self.norm_estimate = max(self.norm_estimate, float(np.abs(values).max(initial=0)))

    def compute_limits(self, values: np.ndarray) -> np.ndarray:
        """Return the largest residual that each value may have."""
        return self.accuracy.compute_limits(values, self.norm_estimate)

    def measure_pairs(self, V: Panels, column_count: int, k: int, rng: np.random.Generator) -> MeasuredPairs:
        """Return the best k pairs in the span of V's columns, with their true residuals. This overwrites V."""
        gram_matrix = self.backend.compute_gram_matrix(V)
        error = np.abs(gram_matrix[:column_count, :column_count] - np.eye(column_count)).max()
        if error > self.accuracy.negligible_overlap:
            orthonormalise(self.backend, V, column_count, rng, inner_products=gram_matrix)
        pairs = self.apply_rayleigh_ritz(V, column_count, k, rng)
        self.update_norm_estimate(pairs.values)
        return pairs

    def count_resolvable(self, values: np.ndarray) -> int:
        """Return how many of these leading Ritz values one run can compute accurately."""
        return len(values)

    def get_deflated_eigenvalues(self, locked: MeasuredPairs) -> np.ndarray:
        """Return the eigenvalues that the locked vectors have under the result of `create_product`."""
        return locked.values

    @abstractmethod
    def create_product(self, locked: MeasuredPairs) -> Product:
        """Return the product with G, for a run that stays orthogonal to the locked vectors."""

    @abstractmethod
    def convert_eigenvalues(self, eigenvalues: np.ndarray) -> np.ndarray:
        """Return the problem's values for these eigenvalues of G."""

    @abstractmethod
    def convert_residuals(self, values: np.ndarray, eigen_residuals: np.ndarray) -> np.ndarray:
        """Return the problem's residuals for vectors whose ‖G v − θ v‖ is `eigen_residuals`."""

    @abstractmethod
    def apply_rayleigh_ritz(self, V: Panels, column_count: int, k: int, rng: np.random.Generator) -> MeasuredPairs:
        """`measure_pairs` for an orthonormal V."""
