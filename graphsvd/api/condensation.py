"""The largest eigenvalues after those of penalty rows, which a solve on the whole matrix loses to rounding."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes
from graphsvd.api import hermitian_input
from graphsvd.inputs import resolution
from graphsvd.inputs.devices import DeviceSource
from graphsvd.inputs.sources import Source
from graphsvd.solvers import eigenvalues
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution

# Condensation has a relative error of the squared ratio of the other entries to the penalties. It is used where the
# inverse of that ratio is at least this.
MIN_PENALTY_GAP = {"single": 1e3, "double": 1e6}


def correct_values_after_penalties(
    A: Source, solution: Solution, rule: SelectionRule, options: SolverOptions
) -> Solution:
    """With A = [[P, B], [Bᴴ, C]] and a huge diagonal in P, the other eigenvalues are those of C − Bᴴ P⁻¹ B."""
    gap, magnitudes = MIN_PENALTY_GAP[dtypes.get_precision(A.dtype)], np.abs(solution.values)
    has_host_entries = hermitian_input.has_entries(A) and not isinstance(A, DeviceSource)
    if not (solution.converged and has_host_entries and magnitudes[-1] < magnitudes[0] / gap):
        return solution
    matrix = sp.csr_array(A.to_sparse(), dtype=dtypes.get_double_dtype(A.dtype)) / solution.scale_factor
    diagonal = matrix.diagonal().real
    is_penalty = diagonal > magnitudes[0] / gap
    penalty_count, k = int(is_penalty.sum()), len(magnitudes)
    if not 0 < penalty_count < k:
        return solution
    penalties, others = diagonal[is_penalty, None], matrix - sp.diags_array(diagonal * is_penalty)
    if gap * abs(others).sum(axis=1).max() > penalties.min():
        return solution

    B = matrix[is_penalty][:, ~is_penalty]
    condensed = matrix[~is_penalty][:, ~is_penalty] - B.conj().T @ (B * (1 / penalties))
    source, count = resolution.resolve_input(condensed.astype(A.dtype)), k - penalty_count
    rest = eigenvalues.compute_eigenpairs(source, count, rule, replace(options, checkpoint=None))
    values = np.concatenate([solution.values[:penalty_count], rest.values * rest.scale_factor])
    V = np.array(solution.V, order="F")
    leading, trailing = V[:, :penalty_count], V[:, penalty_count:]
    trailing[~is_penalty], trailing[is_penalty] = rest.V, (B @ rest.V) / (values[penalty_count:] - penalties)
    leading -= trailing @ (trailing.conj().T @ leading)
    residuals = np.linalg.norm(matrix @ V - V * values, axis=0)
    converged = rest.converged and bool(Accuracy.from_dtype(A.dtype, options.tol).is_met(values, residuals).all())
    product_count = solution.product_count + rest.product_count
    return replace(solution, values=values, V=V, residuals=residuals, product_count=product_count, converged=converged)
