"""Prior means for the factors, computed from the pattern of who rated what.

Each user and item gets a few features from that pattern alone. Its factors are then shrunk towards a linear function of
the features instead of zero. This applies the idea of Koren's SVD++ to both users and items.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphsvd.api.factorize import svd
from graphsvd.backends.cpu.engine import scatter

# The features are a constant, the logarithm of the degree, and this many singular vectors of the pattern.
CODE_DIMENSION = 16
DEGREE_FEATURE_COUNT = 2
# Any basis near the top of the spectrum is good enough, so the SVD tolerance is loose.
SVD_TOLERANCE = 3e-2
# Singular values below this fraction of the largest lie past the numerical rank.
RANK_TOLERANCE = 1e-3
# The features of a vertex with fewer ratings than this are damped.
FEATURE_DAMPING = 5
# This is the prior variance that the features explain, divided by the variance that they leave.
EXPLAINED_VARIANCE_RATIO = 0.25


@dataclass(frozen=True, eq=False)
class FactorPrior:
    """The features Z of one side. Its factors F are shrunk towards Z C, where C is a ridge regression of F on Z.

    Attributes:
        codes: a row for each vertex of the other side.
        basis: Z · transform, such that basis · basisᵀ is the hat matrix of the regression.
    """

    codes: np.ndarray
    basis: np.ndarray
    transform: np.ndarray

    @classmethod
    def from_pattern(cls, pattern: Any, codes: np.ndarray) -> Self:
        Z = compute_features(pattern, codes).astype(float)
        eigenvalues, eigenvectors = np.linalg.eigh(Z.T @ Z)
        is_nonzero = eigenvalues > RANK_TOLERANCE**4 * eigenvalues[-1]
        signal_to_noise = EXPLAINED_VARIANCE_RATIO * np.count_nonzero(Z[:, 0]) / is_nonzero.sum()
        gains = np.sqrt(signal_to_noise / (1 + signal_to_noise) / eigenvalues[is_nonzero])
        transform = eigenvectors[:, is_nonzero] * gains
        return cls(codes, (Z @ transform).astype(np.float32), transform)

    @classmethod
    def create_zero_prior(cls, size: int, other_size: int) -> Self:
        return cls(np.empty((other_size, 0)), np.empty((size, 0), np.float32), np.empty((DEGREE_FEATURE_COUNT, 0)))

    def compute_coefficients(self, factors: np.ndarray) -> np.ndarray:
        """Return C."""
        return self.transform @ (self.basis.T @ factors)


def compute_priors(pattern: Any, rng: np.random.Generator) -> tuple[FactorPrior, FactorPrior]:
    """Return the priors of the users and the items, from a CSR matrix with a 1 for each rating."""
    # Adding the mean degree keeps the top singular vectors from concentrating on small, isolated components.
    row_degrees, column_degrees = pattern.sum(axis=1), pattern.sum(axis=0)
    row_gains, column_gains = ((degrees + degrees.mean()) ** -0.5 for degrees in (row_degrees, column_degrees))
    rank = min(CODE_DIMENSION + 1, *pattern.shape)
    result = svd(scatter.rescale_edges(pattern, row_gains, column_gains), rank, tol=SVD_TOLERANCE, seed=rng)
    kept = np.flatnonzero(result.s > RANK_TOLERANCE * result.s[0])[1:]  # The first pair only reflects the degrees.
    item_codes, user_codes = result.Vt[kept].T * column_gains[:, None], result.U[:, kept] * row_gains[:, None]
    return FactorPrior.from_pattern(pattern, item_codes), FactorPrior.from_pattern(pattern.T, user_codes)


def compute_features(pattern: Any, codes: np.ndarray) -> np.ndarray:
    """Return for each row: 1, log(1 + degree), and the damped mean of its neighbours' codes. An empty row gets 0."""
    degrees = pattern.sum(axis=1)[:, None]
    mean_codes = pattern @ codes / np.sqrt(np.maximum(degrees, 1) * (degrees + FEATURE_DAMPING))
    return np.hstack([degrees > 0, np.log1p(degrees), mean_codes])
