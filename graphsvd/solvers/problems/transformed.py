"""A spectral transformation G of a pencil, such as (A − σ M)⁻¹ M or M⁻¹ A, as a problem for the Lanczos driver.

G is Hermitian in the inner product of M. Its products solve linear systems, so their rounding errors depend on a
condition number. They are measured before the run, and they set the residual floor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import COLUMNS, IndexMap
from graphsvd.interface.operator import Operator
from graphsvd.solvers import sizes
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.conjugate_gradient import compute_column_products
from graphsvd.solvers.lanczos.driver import LanczosDriver
from graphsvd.solvers.lanczos.restarted import IterationOptions
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.pencils.inner_product import WeightedBackend
from graphsvd.solvers.problems.hermitian import HermitianProblem
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.tall import TallOperator

SOLVE_ENTRIES_PER_ROW = 200  # The cost model treats a solve as a product with this many entries in each row.
MAX_RESIDUAL_FLOOR = 1e-4  # Noisier products than this, relative to ‖G‖, are not trusted.
VERIFICATION_MARGIN = 30  # The noise is measured on a few vectors, so a true residual may exceed it by this factor.
NOISE_GROWTH = 1000  # If the pairs still fail verification, the noise was underestimated, and grows by this factor.
# The product with this combination of three vectors must be the same combination of their products.
LINEARITY_TEST_WEIGHTS = np.array([0.53, -0.61, 0.59])


class TransformedOperator(Operator):
    """G, as a function of host arrays."""

    def __init__(
        self,
        backend: Backend,
        multiply: Callable[[np.ndarray], np.ndarray],
        multiply_mass: Callable[[np.ndarray], np.ndarray] | None,
        size: int,
        dtype: np.dtype,
    ) -> None:
        """`multiply_mass` defines the inner product. None is the Euclidean one."""
        self.backend = backend if multiply_mass is None else WeightedBackend(backend, multiply_mass)
        self.multiply, self.multiply_mass = multiply, multiply_mass or (lambda X: X)
        self.shape, self.index_maps, self.dtype = (size, size), (IndexMap(size), IndexMap(size)), dtype
        self.scale_factor, self.nnz = 1.0, SOLVE_ENTRIES_PER_ROW * size

    def multiply_panel(self, axis: int, source: np.ndarray, target: np.ndarray) -> None:
        np.multiply(self.multiply(source), 1 / self.scale_factor, out=target)

    def compute_squared_norm(self) -> float:
        return math.nan

    def compute_lengths(self, X: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(compute_column_products(X, self.multiply_mass(X))))


class OperatorQuality(NamedTuple):
    norm: float  # A lower bound on ‖G‖. It is not finite if the products overflow.
    noise: float  # The error of a product with a unit vector, relative to `norm`.


@dataclass(frozen=True, eq=False)
class TransformedPairs:
    values: np.ndarray  # The eigenvalues of G, by falling priority.
    vectors: np.ndarray
    quality: OperatorQuality
    product_count: int
    converged: bool


class TransformedProblem(HermitianProblem):
    def compute_limits(self, values: np.ndarray) -> np.ndarray:
        return self.accuracy.compute_limits(values, VERIFICATION_MARGIN * self.norm_estimate)


def measure_quality(G: TransformedOperator, rng: np.random.Generator) -> OperatorQuality:
    """Measure how far G is from linear and Hermitian, on vectors that it amplifies strongly."""
    with np.errstate(all="ignore"):
        X = G.multiply(rng.standard_normal((G.shape[0], len(LINEARITY_TEST_WEIGHTS) + 1)).astype(G.dtype))
        if not X.any():
            return OperatorQuality(0.0, 0.0)
        X = X / np.abs(X).max()
        X /= G.compute_lengths(X).max()
        X[:, -1] = X[:, :-1] @ LINEARITY_TEST_WEIGHTS
        Y = G.multiply(X)
        scale = np.abs(Y).max() or 1.0
        Y = Y / scale
        norm = G.compute_lengths(Y[:, :-1]).max()
        nonlinearity = G.compute_lengths(Y[:, -1:] - Y[:, :-1] @ LINEARITY_TEST_WEIGHTS[:, None])[0]
        projected = G.multiply_mass(X).conj().T @ Y
        asymmetry = np.abs(projected - projected.conj().T).max()
        return OperatorQuality(float(norm * scale), float(np.maximum(nonlinearity, asymmetry) / norm))


def compute_transformed_pairs(
    G: TransformedOperator,
    quality: OperatorQuality,
    k: int,
    rule: SelectionRule,
    options: SolverOptions,
    product_count: int = 0,
) -> TransformedPairs:
    """Return k pairs of G, verified with products of G. `product_count` is that of the solve's earlier runs."""
    backend, shape = G.backend, G.shape
    backend.require_memory(sizes.estimate_lanczos_bytes(backend, shape, shape, k, G.dtype), f"k = {k}")
    G.scale_factor = dtypes.choose_scale_factor(quality.norm, G.dtype)
    tall = TallOperator(G, backend.get_block_width(G.dtype))  # A narrower block would make a solve no faster.
    tall.product_count = product_count
    accuracy = Accuracy.from_dtype(G.dtype, options.tol)
    noise = max(accuracy.floor, quality.noise)
    while True:
        problem = TransformedProblem(tall, replace(accuracy, floor=min(noise, MAX_RESIDUAL_FLOOR)), rule)
        driver = LanczosDriver(problem, replace(options, checkpoint=None))
        # A solve costs more than an orthogonalisation, so a filter would save nothing.
        driver.iteration_options = IterationOptions(full_reorthogonalisation=True, allows_filter=False)
        pairs, converged = driver.solve(k)
        if converged or noise >= MAX_RESIDUAL_FLOOR or tall.product_count >= options.max_products:
            break
        noise *= NOISE_GROWTH
    vectors = np.ascontiguousarray(tall.unpack_columns(COLUMNS, pairs.V, k))
    quality = OperatorQuality(max(quality.norm, problem.norm_estimate * G.scale_factor), noise)
    return TransformedPairs(pairs.values * G.scale_factor, vectors, quality, tall.product_count, converged)
