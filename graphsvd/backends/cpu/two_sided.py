"""GraphLab's SVD (Danny Bickson, 2011): Lanczos chains on AᴴA and AAᴴ that advance in the same supersteps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.blocks import panels
from graphsvd.backends.cpu.blocks.vectors import VectorBasis, compute_norm
from graphsvd.backends.cpu.engine import dense
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.operators.base import EngineOperator
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.solvers import power

POWER_ITERATIONS = 20
# A projection that keeps this much of a vector's norm leaves it orthogonal (Daniel, Gragg, Kaufman and Stewart, 1976).
MIN_NORM_RATIO = 0.7


class LanczosChain:
    """The Lanczos recurrence for one Hermitian G, with full reorthogonalisation."""

    def __init__(self, start: np.ndarray, step_count: int, rng: np.random.Generator) -> None:
        self.basis, self.step_count, self.rng = VectorBasis(step_count, len(start), start.dtype), step_count, rng
        self.alphas: list[float] = []
        self.betas: list[float] = []
        self._extend_basis(start)

    def advance(self, w: np.ndarray) -> None:
        """Complete a step, given w = G · the newest vector."""
        self.alphas.append(float(self.basis.project_out(w, last=2)[-1].real))
        if len(self.alphas) < self.step_count:
            self.betas.append(self._extend_basis(w))

    def _extend_basis(self, w: np.ndarray) -> float:
        """Append w's component orthogonal to the basis, and return its norm. If that is 0, append a random vector."""
        norm = compute_norm(w)
        rounding_error = dtypes.get_epsilon(w.dtype) * max(self.alphas, default=0)
        while norm > rounding_error:
            previous_norm = norm
            self.basis.project_out(w)
            norm = compute_norm(w)
            if norm > MIN_NORM_RATIO * previous_norm:
                self.basis.append(w, norm)
                return norm
        w = power.create_gaussian_vector(len(w), w.dtype, self.rng)
        for _ in range(2):
            self.basis.project_out(w)
        self.basis.append(w, compute_norm(w))
        return 0.0

    def compute_ritz_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Ritz values in descending order, and their vectors."""
        values, S = profiling.time_eigenproblem(eigh_tridiagonal)(self.alphas, self.betas, lapack_driver="stev")
        return np.maximum(values[::-1], 0), self.basis.combine_vectors(S[:, ::-1])


class ChainResults(NamedTuple):
    """These use the operator's scale and indices. In T and in the residuals, the first column belongs to AᴴA."""

    U: np.ndarray
    V: np.ndarray
    T: np.ndarray
    residuals: np.ndarray
    alignments: np.ndarray  # uᴴ A v
    quality: float


def run_chains(
    operator: EngineOperator,
    step_count: int,
    debug: bool,
    rng: np.random.Generator,
    report_progress: Callable[[int], None],
) -> ChainResults:
    short_axis = COLUMNS if operator.shape[COLUMNS] <= operator.shape[ROWS] else ROWS
    length = operator.shape[short_axis]
    start = np.ones(length, operator.dtype) if debug else power.create_gaussian_vector(length, operator.dtype, rng)
    start /= compute_norm(start)
    starts = {short_axis: start, 1 - short_axis: operator.multiply_vector(1 - short_axis, start)}
    row_chain, column_chain = (LanczosChain(starts[axis], step_count, rng) for axis in (ROWS, COLUMNS))

    row_products, column_products = (np.empty((2, length, 1), operator.dtype) for length in operator.shape)
    for step in range(step_count):
        u, v = row_chain.basis.newest[:, None], column_chain.basis.newest[:, None]
        _multiply_both_sides(operator, u, v, row_products, column_products)
        row_chain.advance(row_products[1, :, 0])
        column_chain.advance(column_products[1, :, 0])
        report_progress(step + 1)

    (row_values, U), (column_values, V) = row_chain.compute_ritz_pairs(), column_chain.compute_ritz_pairs()
    del row_chain, column_chain, u, v  # This frees both bases.
    T = np.stack([column_values, row_values], axis=1)
    residuals, alignments = _measure_pairs(operator, U, V, T)
    return ChainResults(U, V, T, residuals, alignments, _estimate_error_norm(operator, V, column_values, rng))


def _multiply_both_sides(
    operator: EngineOperator, u: np.ndarray, v: np.ndarray, row_products: np.ndarray, column_products: np.ndarray
) -> None:
    """In two supersteps, set `row_products` to (A v, A Aᴴ u) and `column_products` to (Aᴴ u, Aᴴ A v)."""
    operator.run_superstep(Gather(ROWS, v, row_products[0]), Gather(COLUMNS, u, column_products[0]))
    operator.run_superstep(
        Gather(ROWS, column_products[0], row_products[1]), Gather(COLUMNS, row_products[0], column_products[1])
    )


@profiling.time_verification
def _measure_pairs(
    operator: EngineOperator, U: np.ndarray, V: np.ndarray, T: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each Ritz pair's ‖G s − λ s‖ and each uᴴ A v. They are computed one panel at a time."""
    backend, dtype, width = operator.backend, operator.dtype, panels.get_line_width(operator.dtype)
    residuals, alignments = np.empty_like(T), np.empty(len(T), dtypes.get_double_dtype(dtype))
    row_products, column_products = (
        panels.allocate_panels(length, 2 * width, width, dtype) for length in operator.shape
    )
    for first in range(0, len(T), width):
        span = slice(first, first + width)
        u, v = (panels.pack_columns(Q[:, span], len(Q), width, dtype) for Q in (U, V))
        _multiply_both_sides(operator, u[0], v[0], row_products, column_products)
        alignments[span] = backend.compute_inner_products(u, row_products[:1]).diagonal()[: len(T[span])]
        residuals[span, 0] = backend.compute_residual_norms(column_products[1:], v, T[span, 0])
        residuals[span, 1] = backend.compute_residual_norms(row_products[1:], u, T[span, 1])
    return residuals, alignments


@profiling.time_verification
def _estimate_error_norm(
    operator: EngineOperator, V: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> float:
    """Estimate ‖V · diag(values) · Vᴴ − AᴴA‖₂ by power iteration."""

    def multiply_error(x: np.ndarray) -> np.ndarray:
        coordinates = dense.multiply_vector(V.T, x, is_conjugated=True)
        approximation = dense.multiply_vector(V.T, values * coordinates, is_transposed=True)
        return approximation - operator.multiply_vector(COLUMNS, operator.multiply_vector(ROWS, x))

    start = power.create_gaussian_vector(len(V), V.dtype, rng)
    return power.estimate_spectral_norm([multiply_error], start, POWER_ITERATIONS)
