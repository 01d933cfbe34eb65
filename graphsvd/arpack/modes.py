"""Translate each combination of ARPACK's `which`, `sigma` and `mode` into solves of an `Eigenproblem`."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from graphsvd.api import hermitian_input
from graphsvd.api.eigenproblem import Eigenproblem
from graphsvd.inputs import resolution
from graphsvd.results.eigen_result import EigenResult
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution

RULES = {"LM": SelectionRule.MAGNITUDE, "LA": SelectionRule.LARGEST, "SA": SelectionRule.SMALLEST}
RESULT_LABELS = {"LM": "magnitude", "LA": "largest", "SA": "smallest", "SM": "nearest", "BE": "magnitude"}
OPPOSITE_ENDS = {"LA": "SA", "SA": "LA"}


def solve_request(
    problem: Eigenproblem,
    k: int,
    which: str,
    sigma: float | None,
    mode: str,
    options: SolverOptions,
    start: EigenResult | None = None,
) -> Solution:
    """Return the requested pairs in any order."""
    if which == "BE":
        return _solve_both_ends(problem, k, sigma, mode, options)
    if sigma is None and which == "SM":
        return problem.solve_smallest_magnitude(k, options)
    if sigma is None:
        return problem.solve_extreme(k, RULES[which], options, start)
    if mode == "buckling":
        return _solve_buckling(problem, k, which, sigma, options)
    if mode == "cayley":
        return _solve_cayley(problem, k, which, sigma, options)
    if which == "SM":
        return _solve_farthest(problem, k, sigma, options)
    return problem.solve_near_shift(k, sigma, RULES[which], options)


def _solve_buckling(problem: Eigenproblem, k: int, which: str, sigma: float, options: SolverOptions) -> Solution:
    """Solve M v = μ A v with μ = 1 / λ, in which λ / (λ − σ) = −1 / (σ (μ − 1 / σ)). The vectors are A-orthonormal."""
    A, inverse = problem.A, problem.shifted_inverse
    swapped = Eigenproblem(
        problem.M or resolution.resolve_input(sp.eye_array(A.shape[0], dtype=A.dtype)),
        A,
        shifted_inverse=None if inverse is None else lambda B: -sigma * inverse(B),
        mass_name="in buckling mode, A",
    )
    which = OPPOSITE_ENDS.get(which, which) if sigma > 0 else which
    solution = solve_request(swapped, k, which, 1 / sigma, "normal", options)
    values = 1 / (solution.values * solution.scale_factor)
    residuals = solution.residuals * solution.scale_factor * np.abs(values)
    return replace(solution, values=values, residuals=residuals, scale_factor=1.0)


def _solve_cayley(problem: Eigenproblem, k: int, which: str, sigma: float, options: SolverOptions) -> Solution:
    """(λ + σ) / (λ − σ) = 2 σ (1 / (λ − σ) + 1 / (2 σ)). Its reciprocal is the same expression at −σ."""
    if which == "SM":
        problem, which, sigma = replace(problem, shifted_inverse=None), "LM", -sigma
    if which == "LM":
        return problem.solve_near_shift(k, sigma, SelectionRule.MAGNITUDE, options, value_offset=0.5 / sigma)
    return problem.solve_near_shift(k, sigma, RULES[which if sigma > 0 else OPPOSITE_ENDS[which]], options)


def _solve_farthest(problem: Eigenproblem, k: int, sigma: float, options: SolverOptions) -> Solution:
    """The values farthest from σ are those of largest magnitude for A − σ M, which needs no inverse."""
    A = hermitian_input.convert_to_host_matrix(problem.A)
    M = sp.eye_array(A.shape[0]) if problem.M is None else hermitian_input.convert_to_host_matrix(problem.M)
    shifted = hermitian_input.create_function_source(lambda X: A @ X - sigma * (M @ X), A.shape, problem.A.dtype)
    solution = replace(problem, A=shifted).solve_extreme(k, SelectionRule.MAGNITUDE, options)
    return replace(solution, values=solution.values + sigma / solution.scale_factor)


def _solve_both_ends(problem: Eigenproblem, k: int, sigma: float | None, mode: str, options: SolverOptions) -> Solution:
    solve_end = partial(solve_request, problem, sigma=sigma, mode=mode, options=options)
    high = solve_end(k=k - k // 2, which="LA")
    if k == 1:
        return high
    low = solve_end(k=k // 2, which="SA")

    # If both ends reach one repeated eigenvalue, their vectors for it are not orthogonal. One end then supplies them.
    high_values, low_values = high.values * high.scale_factor, low.values * low.scale_factor
    accuracy = Accuracy.from_dtype(high.V.dtype, options.tol)
    mass = problem.A if mode == "buckling" else problem.M
    overlaps = high.V.conj().T @ (low.V if mass is None else hermitian_input.multiply_columns(mass, low.V))
    is_distinct = np.ones(len(high_values), bool)
    if np.abs(overlaps).max() > accuracy.orthogonality_limit:
        limits = accuracy.compute_limits(high_values, float(np.abs([*low_values, *high_values]).max()))
        is_distinct = np.abs(high_values - low_values[:, None]).min(axis=0) > 2 * limits
    if not is_distinct.all():
        low = solve_end(k=k - int(is_distinct.sum()), which="SA")
    return Solution(
        values=np.concatenate([low.values * low.scale_factor, high_values[is_distinct]]),
        V=np.asfortranarray(np.hstack([low.V, high.V[:, is_distinct]])),
        U=None,
        residuals=np.concatenate([low.residuals * low.scale_factor, high.residuals[is_distinct] * high.scale_factor]),
        product_count=low.product_count + high.product_count,
        converged=low.converged and high.converged,
        scale_factor=1.0,
    )
