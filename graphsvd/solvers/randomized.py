"""Randomized PCA: `pcafast` of Li, Linderman and Stanton, after Halko, Martinsson and Tropp (arXiv:0909.4061)."""

import math
from dataclasses import dataclass

import numpy as np

from graphsvd import dtypes, lapack
from graphsvd.interface.indexing import ROWS, Panels
from graphsvd.interface.standardisation import standardise_operator
from graphsvd.solvers import direct
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import MatrixSource, SolverOptions
from graphsvd.solvers.orthonormalisation import orthonormalise
from graphsvd.solvers.problems.singular import measure_triplets
from graphsvd.solvers.solution import Solution
from graphsvd.solvers.tall import TallOperator

DIRECT_RATIO = 1.25  # As in the original, a direct SVD is used if a side is within this factor of l.
# Between products a block only has to be well conditioned, as it is after the original's LU factorization.
INTERMEDIATE_ORTHOGONALITY = 1e-3
FINAL_ORTHOGONALITY = 100  # In units of ε.


@dataclass(frozen=True)
class SketchOptions:
    """k triplets are computed by `its` power iterations on `l` random vectors."""

    k: int
    its: int
    l: int


def compute_svd(
    A: MatrixSource, sketch: SketchOptions, options: SolverOptions, center: bool, scale: bool, verify: bool
) -> Solution:
    """Unless `verify` is set, the residuals and the squared norm are not computed."""
    k, l, accuracy = sketch.k, min(sketch.l, *A.shape), Accuracy.from_dtype(A.dtype, options.tol)
    min_shape = A.shape[ROWS] if center else l, l
    A.require_memory(lambda shape: (l + 2 * k) * sum(shape) * A.dtype.itemsize, min_shape, f"k = {k}, l = {l},")
    if sketch.l >= min(A.shape) / DIRECT_RATIO:
        return direct.compute_svd(A.backend.create_dense_matrix(A.to_array(), center, scale), k, accuracy)

    operator, standardisation = standardise_operator(A.create_operator(l, center), center, scale)
    tall = TallOperator(operator)
    long_panels, s, short_panels = _iterate_subspace(tall, sketch, options)
    residuals, converged, squared_norm = np.full(k, np.nan), False, math.nan
    if verify:
        pairs = measure_triplets(tall, long_panels, s, short_panels)
        s, residuals, squared_norm = pairs.values, pairs.residuals, operator.compute_squared_norm()
        converged = bool(accuracy.is_met(s, residuals).all())
    U, V = tall.unpack_singular_vectors(long_panels, short_panels, k)
    return Solution(
        s, V, U, residuals, tall.product_count, converged, operator.scale_factor, squared_norm, standardisation
    )


def _iterate_subspace(
    A: TallOperator, sketch: SketchOptions, options: SolverOptions
) -> tuple[Panels, np.ndarray, Panels]:
    """Return U, σ and V of the tall matrix."""
    backend, final_tolerance = A.backend, FINAL_ORTHOGONALITY * dtypes.get_epsilon(A.dtype)

    def factorize_qr(panels: Panels, tolerance: float) -> np.ndarray:
        return orthonormalise(backend, panels, sketch.l, options.rng, orthogonality_tolerance=tolerance)

    Z = backend.create_random_panels(A.short_length, sketch.l, A.block_width, A.dtype, options.rng)
    Q = A.multiply_forward(Z)
    for _ in range(sketch.its):
        options.report_progress(A.product_count, 0, sketch.k, math.inf)
        factorize_qr(Q, INTERMEDIATE_ORTHOGONALITY)
        factorize_qr(A.multiply_adjoint(Q, Z), INTERMEDIATE_ORTHOGONALITY)
        A.multiply_forward(Z, Q)
    factorize_qr(Q, final_tolerance)

    # Aᴴ Q = Z R, so A ≈ Q Qᴴ A = Q Rᴴ Zᴴ.
    R = factorize_qr(A.multiply_adjoint(Q, Z), final_tolerance)
    left_rotation, s, right_rotation = lapack.compute_leading_triplets(R.conj().T, sketch.k)
    options.report_progress(A.product_count, 0, sketch.k, math.inf)
    return backend.rotate_panels(Q, left_rotation), s, backend.rotate_panels(Z, right_rotation)
