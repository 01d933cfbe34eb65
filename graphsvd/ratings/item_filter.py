"""The item-to-item filter: ridge regression on the top of the spectrum, plus a residual term for the rest.

A holds the fit weights, and Du and Di are its row and column sums. (σ, V) are the top k singular values and right
vectors of N = Du^-p · A · Di^(power/2), and λ = σ_k². The filter is

    V · diag(σ² / (σ² + λ)) · Vᵀ  +  neighbour_weight / λ · R,    R = NᵀN − V · diag(σ² − λ/2) · Vᵀ

The first term is the ridge regression behind EASE (Steck), and its pairing with a linear term follows GF-CF (Shen et
al.). With λ = 0 and no R, the filter is EigenRec (Nikolakopoulos et al.).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.api.factorize import svd
from graphsvd.backends.cpu.engine import scatter
from graphsvd.ratings.residual import Residual, compute_top_cooccurrences, subtract_low_rank

# Singular values below this fraction of σ₁ lie past the numerical rank, where the vectors are arbitrary.
RANK_TOLERANCE = 1e-3
# An item with this many users has its cosines divided by √2, so that rare items do not dominate `similar`.
COSINE_SHRINKAGE = 20
# The exact residual costs nnz operations for each query, so it is used only within these limits. With more users for
# each item, the pruned residual is faster and ranks as well.
EXACT_MAX_USERS, EXACT_MAX_NNZ, EXACT_MAX_MEAN_ITEM_DEGREE = 1000, 250_000, 15
# If updates grow a model past this multiple of the limits, its residual is pruned.
EXACT_GROWTH_FACTOR = 4


class Normalisation(NamedTuple):
    """The exponents in N = Du^-user_damping · A · Di^(power/2)."""

    power: float
    user_damping: float

    def apply(self, A: Any, item_degrees: np.ndarray) -> Any:
        user_gains = np.maximum(A.sum(axis=1), 1) ** -self.user_damping
        return scatter.rescale_edges(A, user_gains, compute_degree_gains(item_degrees, self.power))


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """The fitted part of a recommender.

    Attributes:
        ridge: λ.
        R: the pruned residual, or None if it is applied exactly.
        degrees: Di, which is 0 for an item that the fit did not see.
        norms: the shrunk column norms of N, which are the denominators of cosines.
        query_power: a query's items are scaled by their degree to half this power, and the scores by the inverse.
        N: the factor of the exact residual. It is rebuilt from the history, so it never holds a removed user.
    """

    V: np.ndarray
    s: np.ndarray
    ridge: float
    R: Any
    degrees: np.ndarray
    norms: np.ndarray
    power: float
    query_power: float
    user_damping: float
    N: Any = None

    @property
    def response(self) -> np.ndarray:
        return self.s**2 / (self.s**2 + self.ridge)

    @property
    def loadings(self) -> np.ndarray:
        """W, such that W Wᵀ + R equals NᵀN wherever R is stored."""
        return _compute_loadings(self.V, self.s, self.ridge)

    @cached_property
    def residual(self) -> Residual:
        if self.R is None:
            return Residual.from_interactions(self.N, self.V, self.ridge)
        return Residual.from_pruned(self.R, len(self.s))

    def select_items(self, columns: np.ndarray) -> Self:
        """Keep the items at these sorted indices. Indices past the fitted items are ignored."""
        columns = columns[columns < len(self.V)]
        R = None if self.R is None else self.R[columns][:, columns]
        return replace(self, V=self.V[columns], R=R, degrees=self.degrees[columns], norms=self.norms[columns], N=None)

    def fold_in(self, A: Any) -> Self:
        """Return the filter for the current fit weights A, with vectors for the items that the fit did not see."""
        column_sums = _sum_columns(A)
        extended = self._fold_in_items(A, column_sums)
        if self.R is not None:
            return extended
        # Scale N to the fitted volume, so that updates do not change the balance between the two terms.
        growth = max(1.0, column_sums.sum() / (extended.degrees.sum() or 1))
        N = self._normalisation.apply(A, extended.degrees) / np.float32(np.sqrt(growth))
        N.eliminate_zeros()
        if A.shape[0] <= EXACT_GROWTH_FACTOR * EXACT_MAX_USERS and A.nnz <= EXACT_GROWTH_FACTOR * EXACT_MAX_NNZ:
            return replace(extended, N=N)
        G = compute_top_cooccurrences(N, np.arange(N.shape[1])).sorted_indices()
        return replace(extended, R=subtract_low_rank(G, extended.loadings))

    @property
    def _normalisation(self) -> Normalisation:
        return Normalisation(self.power, self.user_damping)

    def _fold_in_items(self, A: Any, column_sums: np.ndarray) -> Self:
        item_count = A.shape[1]
        added_count = item_count - len(self.V)
        degrees = np.pad(self.degrees, (0, added_count)).astype(float)
        is_new = (degrees == 0) & (column_sums > 0)
        if not (added_count or is_new.any()):
            return self
        degrees[is_new] = column_sums[is_new]
        users_with_new_items = np.flatnonzero(A @ is_new.astype(np.float32))
        N = self._normalisation.apply(A[users_with_new_items], degrees)

        V = np.pad(self.V, [(0, added_count), (0, 0)])
        V[is_new] = N[:, is_new].T @ (N @ V) / self.s**2  # V = Nᵀ U / σ, and U = N V / σ.
        norms = np.pad(self.norms, (0, added_count), constant_values=1)
        norms[is_new] = _compute_shrunk_norms(N, degrees)[is_new]

        R = self.R
        if R is not None:
            R = sp.csr_array((R.data, R.indices, np.pad(R.indptr, (0, added_count), "edge")), (item_count, item_count))
            if self.ridge and is_new.any():
                G = compute_top_cooccurrences(N, np.flatnonzero(is_new))
                R = R + subtract_low_rank(G.maximum(G.T).tocsr(), _compute_loadings(V, self.s, self.ridge))
        return replace(self, V=V, R=R, degrees=degrees, norms=norms)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The expensive part of a fit, which serves every smaller k. It has the pruned NᵀN as G, or else N itself."""

    V: np.ndarray
    s: np.ndarray
    G: Any
    N: Any
    degrees: np.ndarray
    norms: np.ndarray
    normalisation: Normalisation

    @classmethod
    def from_matrix(
        cls, A: Any, k: int, normalisation: Normalisation, exact: bool, tol: float, rng: np.random.Generator
    ) -> Self:
        degrees = _sum_columns(A)
        N = normalisation.apply(A, degrees)
        result = svd(N, k, tol=tol, seed=rng)
        is_nonzero = result.s > RANK_TOLERANCE * result.s[0]
        G = None
        if not exact:
            G = compute_top_cooccurrences(N, np.arange(N.shape[1]))
            G.sort_indices()
        V, norms = np.ascontiguousarray(result.Vt[is_nonzero].T), _compute_shrunk_norms(N, degrees)
        return cls(V, result.s[is_nonzero], G, N if exact else None, degrees, norms, normalisation)

    def create_filter(self, k: int) -> ItemFilter:
        V, s = np.ascontiguousarray(self.V[:, :k]), self.s[:k]
        ridge = float(s[-1]) ** 2
        R = None if self.G is None else subtract_low_rank(self.G, _compute_loadings(V, s, ridge))
        power, user_damping = self.normalisation
        return ItemFilter(V, s, ridge, R, self.degrees, self.norms, power, power, user_damping, self.N)


def should_use_exact_residual(A: Any) -> bool:
    user_count, item_count = A.shape
    max_nnz = min(EXACT_MAX_NNZ, EXACT_MAX_MEAN_ITEM_DEGREE * item_count)
    return user_count <= min(EXACT_MAX_USERS, item_count) and A.nnz <= max_nnz


def compute_degree_gains(degrees: np.ndarray, power: float) -> np.ndarray:
    """Return each item's column norm, which is the square root of its degree, to this power."""
    return (np.maximum(degrees, 1) ** (power / 2)).astype(np.float32)


def _sum_columns(A: Any) -> np.ndarray:
    return np.bincount(A.indices, A.data, A.shape[1])


def _compute_shrunk_norms(N: Any, degrees: np.ndarray) -> np.ndarray:
    squares = np.bincount(N.indices, N.data**2, N.shape[1])
    return np.sqrt(np.where(squares > 0, squares, 1) * (1 + COSINE_SHRINKAGE / np.where(degrees > 0, degrees, 1)))


def _compute_loadings(V: np.ndarray, s: np.ndarray, ridge: float) -> np.ndarray:
    return V * np.sqrt(s.astype(float) ** 2 - ridge / 2).astype(np.float32)
