"""The eigenvalues at either end of a pencil's spectrum, where the user gives no shift."""

from dataclasses import replace

import numpy as np

from graphsvd.errors import InputError
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.pencils import mass
from graphsvd.solvers.pencils.linear_systems import BlockFunction
from graphsvd.solvers.pencils.pencil import Pencil
from graphsvd.solvers.pencils.shift_invert import ShiftInvertSolver
from graphsvd.solvers.problems.transformed import TransformedOperator, compute_transformed_pairs, measure_quality
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution

MASS_TOL_RATIO = 0.25  # The tolerance for M⁻¹ A, as a fraction of that for the original equation.


def compute_smallest_by_factorization(pencil: Pencil, k: int, options: SolverOptions) -> Solution:
    """Shift-invert at a shift for which A − σ M is positive definite, which proves that no eigenvalue lies below it."""
    if (factorization := pencil.factorize_below_spectrum()) is None:
        raise InputError("no shift makes A − shift · M positive definite, so M is singular or nearly so. Pass sigma")
    return ShiftInvertSolver(pencil, *factorization).solve(k, SelectionRule.MAGNITUDE, options)


def compute_by_mass_solves(
    pencil: Pencil, k: int, rule: SelectionRule, options: SolverOptions, mass_inverse: BlockFunction | None = None
) -> Solution:
    """Lanczos on G = M⁻¹ A. `mass_inverse` is the user's function that multiplies by M⁻¹."""
    if mass_inverse is None:
        solve, scale = mass.create_mass_solver(pencil.backend, pencil.M), 1.0
    else:
        solve, scale = mass_inverse, pencil.mass_scale
    G = TransformedOperator(
        pencil.backend, lambda X: solve(pencil.A @ X) * scale, pencil.multiply_mass, pencil.size, pencil.dtype
    )
    quality, product_count = measure_quality(G, options.rng), 0
    # The run measures residuals in the norm of M⁻¹, so an ill-conditioned M can need a second, tighter run.
    for run_tol in dict.fromkeys([MASS_TOL_RATIO * Accuracy.from_dtype(pencil.result_dtype, options.tol).tol, 0.0]):
        pairs = compute_transformed_pairs(G, quality, k, rule, replace(options, tol=run_tol), product_count)
        product_count = pairs.product_count
        values = pencil.measure_vectors(pairs.vectors).values
        order = np.argsort(-rule.compute_priorities(values), kind="stable")
        solution = pencil.create_solution(
            values[order], pairs.vectors[:, order], options.tol or None, product_count, pairs.converged
        )
        if solution.converged or product_count >= options.max_products:
            break
    return solution
