"""The residual term R = NᵀN − W Wᵀ: the item co-occurrences that the low-rank factors W do not explain.

In general R is stored only at the largest elements of each row of NᵀN. With few users, N is so small that R is applied
exactly in factored form, which is faster to fit and ranks better.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.blocks import panels
from graphsvd.backends.cpu.engine import scatter
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.ratings.top_items import NO_ITEM, ItemIndex, QueryBatch

# Time and memory grow in proportion to the neighbours kept for each item, and more than this gain little.
NEIGHBOUR_COUNT = 200
# NᵀN costs one operation for each pair of a user's items. If their total exceeds both limits, the pairs of the users
# with the most items are sampled, which keeps the time linear in nnz.
MAX_EXACT_PAIRS, MAX_PAIRS_PER_ELEMENT = 2**30, 128
# One panel width for every k means that only one kernel is compiled.
FACTORS_PER_PASS = 32


@dataclass(frozen=True, eq=False)
class Residual:
    """R = left · right − V · diag(correction) · Vᵀ, with CSR factors. A `left` of None is the identity."""

    left: Any
    right: Any
    correction: np.ndarray

    @classmethod
    def from_pruned(cls, R: Any, rank: int) -> Self:
        return cls(None, R, np.zeros(rank, np.float32))

    @classmethod
    def from_interactions(cls, N: Any, V: np.ndarray, ridge: float) -> Self:
        """The Rayleigh quotients ‖N v‖² replace σ², so that the top of the spectrum still cancels after an update."""
        return cls(sp.csr_array(N.T), N, np.square(N @ V).sum(axis=0) - np.float32(ridge / 2))

    def multiply_left(self, X: Any) -> Any:
        return X if self.left is None else X @ self.left

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        """Return left · right · vector."""
        product = self.right @ vector
        return product if self.left is None else self.left @ product

    def find_connected_items(self) -> np.ndarray:
        """Return a mask of the items that co-occur with some other item."""
        has_several = np.diff(self.right.indptr) > 1
        return has_several if self.left is None else self.left @ has_several > 0


def compute_top_cooccurrences(N: Any, items: np.ndarray) -> Any:
    """Return NᵀN with the NEIGHBOUR_COUNT largest elements of each row in the sorted `items`. Other rows are empty."""
    item_count = N.shape[1]
    columns = sp.csr_array(_sample_long_rows(N).T)
    queries = QueryBatch(np.zeros((len(items), 1)), columns if len(items) == item_count else columns[items])
    # Since Q is zero, the item vectors only set the order of the search. With the frequent items first, the sums stay
    # in cache and few heap elements are replaced.
    index = ItemIndex(np.bincount(N.indices, minlength=item_count)[:, None], N)
    top = index.find_top_items(queries, NEIGHBOUR_COUNT, min_score=0)
    is_found = top.items != NO_ITEM
    counts = np.zeros(item_count + 1, sp.get_index_dtype(maxval=is_found.size))
    counts[items + 1] = is_found.sum(axis=1)
    offsets = counts.cumsum(dtype=counts.dtype)
    return sp.csr_array((top.scores[is_found], top.items[is_found], offsets), (item_count, item_count))


def subtract_low_rank(G: Any, W: np.ndarray) -> Any:
    """Return G − W Wᵀ on the sparsity pattern of the CSR matrix G."""
    residuals = G.data.astype(np.float32)
    if G.nnz:
        adjacency = replace(BipartiteGraph.from_matrix(G, renumber=False).rows, weights=residuals)
        for panel in panels.pack_columns(W, len(W), FACTORS_PER_PASS, np.float32):
            scatter.compute_edge_residuals(adjacency, panel, panel, residuals)
    return sp.csr_array((residuals, G.indices, G.indptr), G.shape)


def _sample_long_rows(N: Any) -> Any:
    """Return T such that Tᵀ N is an unbiased estimate of NᵀN within the budget, by sampling the longest rows."""
    lengths = np.diff(N.indptr).astype(float)
    budget = max(MAX_EXACT_PAIRS, MAX_PAIRS_PER_ELEMENT * N.nnz)
    if lengths @ lengths <= budget:
        return N
    max_length = bisect_right(range(1, N.shape[1]), budget, key=lambda limit: lengths @ np.minimum(lengths, limit))
    probabilities = np.repeat((max_length / np.maximum(lengths, max_length)).astype(np.float32), np.diff(N.indptr))
    is_kept = np.random.default_rng(0).random(N.nnz, np.float32) < probabilities
    T = sp.csr_array((N.data * is_kept / probabilities, N.indices.copy(), N.indptr.copy()), N.shape)
    T.eliminate_zeros()
    return T
