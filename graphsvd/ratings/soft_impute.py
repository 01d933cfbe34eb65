"""softImpute-ALS (Hastie, Mazumder, Lee and Zadeh, 2015) on the graph engine.

It minimises ‖R − A Bᵀ‖² over the known elements + λ (‖A‖² + ‖B‖²), which shrinks the singular values of A Bᵀ as the
nuclear norm does. Each side in turn scatters the residuals to its edges, gathers them, and takes a step. A side may
have a prior basis Z, along which its penalty is reduced to ‖A‖² − ‖Zᵀ A‖².

The published step size suits a vertex that has every possible edge, so on sparse ratings it is hundreds of times too
small. Here each vertex does an exact line search, which leads to the same solution.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphsvd.backends.cpu.engine import scatter
from graphsvd.backends.cpu.engine.superstep import Gather, run_superstep
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.interface.indexing import COLUMNS, ROWS

# Narrower blocks would save little time, and each block width compiles another kernel.
MIN_BLOCK_WIDTH = 32
# A new factor needs a few sweeps before it affects the objective.
MIN_SWEEPS, MAX_SWEEPS = 4, 100
# A new factor starts with a squared norm of this fraction of λ.
INITIAL_FACTOR_FRACTION = 0.1
# For elements up to 1, a λ outside these bounds has the same effect but leaves the range of float32.
MIN_SHRINKAGE, MAX_SHRINKAGE = 1e-6, 1e6
# A factor whose singular value is below this fraction of λ is dropped.
DROP_FRACTION = 1e-4


class SoftImpute:
    """A solver that can continue with another shrinkage or rank. `blocks` holds A and B."""

    def __init__(self, R: Any, prior_bases: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """R is a float32 CSR matrix whose largest element is about 1. Each prior basis has a norm below 1."""
        graph = BipartiteGraph.from_matrix(R, renumber=False)
        self.adjacencies, self.prior_bases, self.rng = (graph.rows, graph.columns), prior_bases, rng
        self.residuals = np.empty(R.nnz, np.float32)
        self.residual_adjacencies = [replace(adjacency, weights=self.residuals) for adjacency in self.adjacencies]
        self.degrees = [np.diff(adjacency.offsets).astype(np.float32)[:, None] for adjacency in self.adjacencies]
        self.set_factors([np.empty((size, 0), np.float32) for size in R.shape])

    def set_factors(self, factors: Sequence[np.ndarray]) -> None:
        """Continue from the A and B of an earlier solve, which may have used other ratings."""
        self.blocks = list(factors)
        self.singular_values = self._compute_penalty_matrix(ROWS).diagonal()

    def solve(self, shrinkage: float, k: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
        """Return A and B with at most k columns, once a sweep lowers the objective by less than the fraction `tol`."""
        shrinkage = float(np.clip(shrinkage, MIN_SHRINKAGE, MAX_SHRINKAGE))
        self._resize_blocks(shrinkage, k)
        scratch = [[memory.allocate_aligned(block.shape, np.float32) for _ in range(2)] for block in self.blocks]
        previous_objective = np.inf
        for sweep in range(1, MAX_SWEEPS + 1):
            squared_error = self._update_side(ROWS, shrinkage, *scratch[ROWS])
            objective = squared_error + 2 * shrinkage * self.singular_values.sum()
            self._update_side(COLUMNS, shrinkage, *scratch[COLUMNS])
            self._balance_factors(shrinkage)
            if sweep >= MIN_SWEEPS and previous_objective - objective <= tol * objective:
                break
            previous_objective = objective
        rank = np.count_nonzero(self.singular_values)
        return self.blocks[ROWS][:, :rank].copy(), self.blocks[COLUMNS][:, :rank].copy()

    def _resize_blocks(self, shrinkage: float, k: int) -> None:
        """Allocate k factors, and initialise the missing or decayed ones at random, since a zero factor stays zero."""
        width, initial_value = max(MIN_BLOCK_WIDTH, 1 << (k - 1).bit_length()), INITIAL_FACTOR_FRACTION * shrinkage
        memory.require_memory(16 * width * sum(map(len, self.adjacencies)), f"k = {k}")
        kept_count = np.count_nonzero(self.singular_values[:k] > initial_value)
        for axis, old_block in enumerate(self.blocks):
            self.blocks[axis] = memory.allocate_aligned((len(old_block), width), np.float32)
            self.blocks[axis][:, :kept_count] = old_block[:, :kept_count]
            self.blocks[axis][:, kept_count:] = 0
        degree_fractions = self.degrees[COLUMNS] / len(self.residuals)  # An item without ratings stays at zero.
        noise = self.rng.standard_normal((len(degree_fractions), k - kept_count), np.float32)
        self.blocks[COLUMNS][:, kept_count:k] = noise * np.sqrt(initial_value * degree_fractions)
        new_values = np.full(k - kept_count, initial_value)
        self.singular_values = np.concatenate([self.singular_values[:kept_count], new_values, np.zeros(width - k)])

    def _update_side(self, axis: int, shrinkage: float, descent: np.ndarray, direction: np.ndarray) -> float:
        """Improve the factors of one side, and return the squared error before that step."""
        factors, other_factors, basis = self.blocks[axis], self.blocks[1 - axis], self.prior_bases[axis]
        error = scatter.compute_edge_residuals(self.adjacencies[axis], factors, other_factors, self.residuals).sum()
        run_superstep(self.residual_adjacencies, [Gather(axis, other_factors, descent)])
        curvature_per_edge = np.einsum("ij,ij->j", other_factors, other_factors) / len(other_factors)
        prior_coordinates = _compute_inner_products(basis, factors).astype(np.float32)

        def compute_directions(span: slice) -> None:
            descent[span] -= shrinkage * (factors[span] - basis[span] @ prior_coordinates)
            np.divide(descent[span], self.degrees[axis][span] * curvature_per_edge + shrinkage, out=direction[span])

        def apply_line_search(span: slice) -> None:
            step = direction[span]
            curvature = data_curvature[span] + shrinkage * np.einsum("ij,ij->i", step, step)
            step_size = np.einsum("ij,ij->i", descent[span], step) / np.where(curvature > 0, curvature, np.inf)
            step *= step_size.astype(np.float32)[:, None]
            factors[span] += step

        threads.map_ranges(compute_directions, len(factors), 4 * factors[0].nbytes)
        data_curvature = scatter.sum_squared_products(self.adjacencies[axis], direction, other_factors)
        threads.map_ranges(apply_line_search, len(factors), 4 * factors[0].nbytes)
        return float(error)

    def _balance_factors(self, shrinkage: float) -> None:
        """Minimise the penalty of A and B while keeping A Bᵀ. Without priors, they become U √σ and V √σ."""
        roots = [_compute_matrix_root(self._compute_penalty_matrix(axis)) for axis in (ROWS, COLUMNS)]
        left, values, right = np.linalg.svd(roots[ROWS].T @ roots[COLUMNS])
        is_kept = values > DROP_FRACTION * shrinkage
        gains = np.where(is_kept, values, np.inf) ** -0.5
        _multiply_in_place(self.blocks[ROWS], roots[COLUMNS] @ right.T * gains)
        _multiply_in_place(self.blocks[COLUMNS], roots[ROWS] @ left * gains)
        self.singular_values = values * is_kept

    def _compute_penalty_matrix(self, axis: int) -> np.ndarray:
        """Return Fᵀ (I − Z Zᵀ) F for this side's factors F and prior basis Z."""
        factors = self.blocks[axis]
        prior_coordinates = _compute_inner_products(self.prior_bases[axis], factors)
        return _compute_inner_products(factors, factors) - prior_coordinates.T @ prior_coordinates


def _compute_inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    partial_sums = threads.map_ranges(lambda span: left[span].T @ right[span], len(right), right[0].nbytes)
    return np.sum(partial_sums, axis=0, dtype=float)


def _compute_matrix_root(gram: np.ndarray) -> np.ndarray:
    """Return F with F Fᵀ = gram, for any rank. Rows and columns that are zero stay exactly zero."""
    nonzero = np.flatnonzero(gram.diagonal())
    submatrix, root = np.ix_(nonzero, nonzero), np.zeros_like(gram)
    eigenvalues, eigenvectors = np.linalg.eigh(gram[submatrix])
    root[submatrix] = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return root


def _multiply_in_place(block: np.ndarray, matrix: np.ndarray) -> None:
    matrix = matrix.astype(np.float32)
    threads.map_ranges(lambda span: np.copyto(block[span], block[span] @ matrix), len(block), 2 * block[0].nbytes)
