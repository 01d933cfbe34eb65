"""Detect penalty rows: huge diagonal entries, with which finite-element codes impose boundary conditions.

They inflate ‖A‖, and with it the residual floor of an iteration on A, until wrong small eigenvalues would pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsvd import dtypes
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.pencils.pencil import PROBE_COUNT, RowNorms, create_sign_probes, summarise_row_norms
from graphsvd.solvers.solution import Solution

# A diagonal entry is a penalty if it exceeds both the rest of its row and a typical row by this factor.
MIN_PENALTY_RATIO = {"single": 1e2, "double": 1e5}
MAX_FLOOR_RATIO = 100  # Where no factorization is possible, the floor may be this many times the default tolerance.


@dataclass(frozen=True)
class PenaltyReport:
    rows: RowNorms
    has_penalties: bool
    is_negative: bool  # Whether the trace is negative, as that of a negative semidefinite matrix is.
    dtype: np.dtype

    @classmethod
    def from_products(cls, multiply: Callable[[np.ndarray], np.ndarray], size: int, dtype: np.dtype) -> Self:
        """Where the diagonal dominates its row, x ∘ A x is about that entry for every x of ±1."""
        probes = create_sign_probes(size, PROBE_COUNT)
        probes[:, 0] = 1  # This vector shows that a hub of a graph Laplacian is no penalty row.
        images = multiply(probes.astype(dtype))
        rows, diagonals = summarise_row_norms(images[:, 1:]), (probes * images).real
        has_penalties = diagonals.min(axis=1).max() / MIN_PENALTY_RATIO[dtypes.get_precision(dtype)] > rows.typical
        return cls(rows, bool(has_penalties), bool((diagonals[:, 1:] / rows.largest).sum() < 0), dtype)

    def is_harmless(self, solution: Solution, can_factorize: bool) -> bool:
        """Whether the residual floor of the whole matrix is negligible beside these values.

        Small residuals would not suffice, because an eigenvalue within the floor of the others could be missing.
        """
        accuracy, scale = Accuracy.from_dtype(self.dtype), abs(solution.values[-1]) * solution.scale_factor
        limit = accuracy.tol * (scale if can_factorize else MAX_FLOOR_RATIO * max(scale, self.rows.typical))
        return accuracy.floor * self.rows.largest <= limit
