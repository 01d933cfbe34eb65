"""The space and the inner product in which a shift-invert iteration runs."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from graphsvd import dtypes
from graphsvd.solvers.pencils.linear_systems import BlockFunction, HostMatrix
from graphsvd.solvers.pencils.mass import Definiteness
from graphsvd.solvers.pencils.pencil import Pencil

MAX_DENSE_MASS = 256  # Up to this size, M is factorized by its eigendecomposition, which reveals its rank.
METRIC_SHIFTS = tuple(-(16.0**exponent) for exponent in range(6))  # These leave A − shift · M well conditioned.


@dataclass(frozen=True, eq=False)
class Coordinates:
    """G y = restrict((A − σ M)⁻¹ · create_right_side(y)), where create_right_side(restrict(v)) = M v.

    G is Hermitian in the inner product of `multiply_metric`, or in the Euclidean one if that is None.
    """

    size: int
    restrict: BlockFunction
    create_right_side: BlockFunction
    multiply_metric: BlockFunction | None

    @classmethod
    def from_pencil(cls, pencil: Pencil) -> Self:
        if pencil.M is None:
            return cls(pencil.size, np.asarray, np.asarray, None)
        if pencil.size <= MAX_DENSE_MASS:
            R = _compute_mass_factor(pencil)
            return cls(R.shape[1], R.conj().T.__matmul__, R.__matmul__, None)
        if isinstance(pencil.M, LinearOperator):
            return cls(pencil.size, np.asarray, pencil.multiply_mass, pencil.multiply_mass)

        # The coordinates are the nonzero rows of the metric, scaled so that its diagonal is 1.
        metric = _choose_metric(pencil)
        roots = np.sqrt(metric.diagonal().real)
        support = np.flatnonzero(roots)
        size, rows, gains = len(support), slice(None) if roots.all() else support, roots[support, None]
        extension = sp.csr_array((1 / roots[support], (support, np.arange(size))), shape=(pencil.size, size))
        metric = extension.T.tocsr() @ (metric @ extension)
        multiply_metric = None if sp.issparse(metric) and metric.nnz == size else metric.__matmul__
        return cls(size, lambda V: V[rows] * gains, (pencil.M @ extension).__matmul__, multiply_metric)


def _choose_metric(pencil: Pencil) -> HostMatrix:
    """In the inner product of a singular M, components in its null space grow unseen until they destroy the basis.

    G is also Hermitian in the inner product of any definite A − shift · M.
    """
    is_singular = pencil.mass_definiteness is Definiteness.SEMIDEFINITE
    if is_singular and pencil.has_entries and (factorization := pencil.factorize_below_spectrum(METRIC_SHIFTS)):
        return pencil.subtract_shift(factorization[0])
    return pencil.M


def _compute_mass_factor(pencil: Pencil) -> np.ndarray:
    """Return an R of full column rank with R Rᴴ = M."""
    M = pencil.multiply_mass(np.eye(pencil.size))
    roots = np.sqrt(M.diagonal().real)
    divisors = np.where(roots > 0, roots, 1)
    values, vectors = np.linalg.eigh(M / divisors / divisors[:, None])
    is_kept = values > 4 * dtypes.get_epsilon(pencil.dtype) * math.sqrt(pencil.size) * values[-1]
    return roots[:, None] * vectors[:, is_kept] * np.sqrt(values[is_kept])
