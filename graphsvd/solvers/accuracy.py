"""The convergence criterion."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsvd import dtypes

DEFAULT_TOL = {"single": 1e-5, "double": 1e-8}
# The smallest residual that is ever required, in units of ε ‖A‖. It is below 100, so that a user's check at 100 ε ‖A‖
# agrees in spite of its own rounding.
RESIDUAL_FLOOR = {"single": 32, "double": 80}
ORTHOGONALITY_LIMIT = {"single": 1e-4, "double": 1e-10}
# An entry of a small matrix is ignored if the error that it causes is below this fraction of that error's limit.
NEGLIGIBLE_RATIO = 0.02


@dataclass(frozen=True)
class Accuracy:
    """A value has converged when its residual is at most max(tol · |value|, floor · ‖A‖)."""

    tol: float
    floor: float
    orthogonality_limit: float  # The largest entry that |Vᴴ V − I| may have.
    epsilon: float

    @classmethod
    def from_dtype(cls, dtype: np.dtype, tol: float | None = None) -> Self:
        precision, epsilon = dtypes.get_precision(dtype), dtypes.get_epsilon(dtype)
        tol = DEFAULT_TOL[precision] if tol is None else tol
        return cls(tol, RESIDUAL_FLOOR[precision] * epsilon, ORTHOGONALITY_LIMIT[precision], epsilon)

    @property
    def negligible_overlap(self) -> float:
        """Vectors whose inner products are this small need no orthogonalisation."""
        return NEGLIGIBLE_RATIO * min(5 * self.orthogonality_limit, self.tol)

    def compute_limits(self, values: np.ndarray, norm: float | None = None) -> np.ndarray:
        """Return the largest residual that each value may have. `norm` is ‖A‖, by default the largest |value|."""
        magnitudes = np.abs(values)
        return np.maximum(self.tol * magnitudes, self.floor * (magnitudes.max(initial=0) if norm is None else norm))

    def is_met(self, values: np.ndarray, residuals: np.ndarray, norm: float | None = None) -> np.ndarray:
        return residuals <= self.compute_limits(values, norm)
