"""The convergence check: which Ritz pairs belong in the top k, and how far they are from converged."""

from dataclasses import dataclass

import numpy as np

from graphsvd.interface.indexing import NO_INDICES
from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.lanczos.factorization import RitzPairs
from graphsvd.solvers.problems.base import Problem
from graphsvd.solvers.selection import SelectionRule

FLOOR_RATIO = 0.25  # An estimated residual may use this fraction of the residual floor. The rest covers rounding.

# Values count as one multiple value if their relative distance is below both of these.
MULTIPLICITY_TOL_FACTOR = 100  # In units of tol.
MAX_MULTIPLICITY_WIDTH = 1e-3

# A vector converges anywhere inside a cluster that is narrower than both of these, without resolving the cluster.
UNRESOLVED_LIMIT_FACTOR = 2  # In units of the residual limit.
MAX_UNRESOLVED_WIDTH = 2e-5  # Relative, and added to tol², so that a loose tolerance alone makes no cluster.
# Above a value of multiplicity N, one that is larger by δ shows only as a residual of δ / √N. So the tolerance of an
# unresolved cluster is multiplied by this factor.
CLUSTER_TOL_FACTOR = 1 / 30

# A Ritz value of the opposite end is excluded once its residual is this fraction of its gap to the k-th value.
OPPOSITE_END_GAP_RATIO = 1e-2


@dataclass(frozen=True, eq=False)
class ConvergenceStatus:
    accepted_count: int  # The Ritz pairs that belong in the top k, in addition to locked pairs or in place of them.
    required_count: int  # The leading Ritz pairs that must converge: the accepted ones, and sometimes the next ones.
    converged_count: int  # The accepted pairs that have converged.
    max_residual_ratio: float  # The largest ratio of an estimated residual to its target. The run ends at 1.
    max_relative_residual: float  # The largest ratio of an estimated residual to its value.
    is_complete: bool  # Whether the accepted and locked pairs are certain to be the top k once they have converged.
    opposite_end_indices: np.ndarray  # When selecting by magnitude, the leading Ritz pairs of the other sign.


def check_convergence(
    problem: Problem,
    ritz_pairs: RitzPairs,
    polynomial: ChebyshevFilter,
    locked_values: np.ndarray,
    k: int,
    tolerance_factor: float,
    is_exhausted: bool,
) -> ConvergenceStatus:
    """`ritz_pairs` are those of `polynomial`(G). Their residuals must meet `tolerance_factor` times the tolerance."""
    accuracy, block_width = problem.accuracy, problem.A.block_width
    eigenvalues, eigen_residuals = polynomial.invert(ritz_pairs.values, ritz_pairs.residuals)
    values = problem.convert_eigenvalues(eigenvalues)
    problem.update_norm_estimate(values[np.isfinite(eigen_residuals)])
    residuals, limits = problem.convert_residuals(values, eigen_residuals), problem.compute_limits(values)
    priorities, locked_priorities = map(problem.rule.compute_priorities, (values, locked_values))
    magnitudes, residual_floor = np.abs(values), accuracy.floor * problem.norm_estimate

    # Count the pairs that belong in the top k and that this run can resolve.
    accepted_count, required_count = _count_candidates(priorities, limits, locked_priorities, k)
    resolvable_count = problem.count_resolvable(values)
    has_all_values = len(locked_values) + accepted_count >= k and required_count <= resolvable_count
    accepted_count, required_count = min(accepted_count, resolvable_count), min(required_count, resolvable_count)
    kth_priority = np.sort(np.concatenate([locked_priorities, priorities[:accepted_count]]))[::-1][:k][-1]

    # A slightly larger value could hide in every vector of an unresolved cluster while their residuals still pass.
    tolerances = accuracy.tol * magnitudes
    max_widths = magnitudes * (MAX_UNRESOLVED_WIDTH + accuracy.tol**2) + residual_floor
    widths = np.minimum(UNRESOLVED_LIMIT_FACTOR * limits, max_widths)
    unresolved = _find_clusters(priorities[:resolvable_count], widths, block_width)
    if len(unresolved := unresolved[unresolved < required_count]):
        required_count = max(required_count, int(unresolved[-1]) + block_width - 1)
        tolerances[unresolved[0] :] *= CLUSTER_TOL_FACTOR
    ratios = _divide_residuals(residuals, tolerance_factor * np.maximum(tolerances, FLOOR_RATIO * residual_floor))
    max_residual_ratio = float(ratios[:required_count].max())

    # The leading value of the opposite end must either converge or be seen to stay below the k-th.
    opposite_end = _find_opposite_end_indices(ritz_pairs.values, required_count, problem.rule)[:block_width]
    if len(opposite_end):
        gap = abs(ritz_pairs.values[required_count - 1]) - np.abs(ritz_pairs.values[opposite_end[:1]])
        gap_ratio = _divide_residuals(ritz_pairs.residuals[opposite_end[:1]], OPPOSITE_END_GAP_RATIO * gap)[0]
        max_residual_ratio = max(max_residual_ratio, min(ratios[opposite_end[0]], gap_ratio))

    # A block finds a multiplicity of at most its width. A higher one matters only above the k-th value.
    widths = limits + magnitudes * min(MULTIPLICITY_TOL_FACTOR * accuracy.tol, MAX_MULTIPLICITY_WIDTH)
    clusters = _find_clusters(priorities, widths, block_width)
    may_miss_multiplicity = not is_exhausted and (priorities[clusters] > kth_priority + limits[clusters]).any()

    return ConvergenceStatus(
        accepted_count=accepted_count,
        required_count=required_count,
        converged_count=int((ratios[:accepted_count] <= 1).sum()),
        max_residual_ratio=max_residual_ratio,
        max_relative_residual=float(_divide_residuals(residuals, magnitudes)[:required_count].max()),
        is_complete=has_all_values and not may_miss_multiplicity,
        opposite_end_indices=opposite_end,
    )


def _count_candidates(
    priorities: np.ndarray, limits: np.ndarray, locked_priorities: np.ndarray, k: int
) -> tuple[int, int]:
    """Return how many Ritz pairs belong in the top k, and how many must converge to prove that."""
    # A Ritz value is accepted if fewer than k values precede it. A locked value within the tolerance precedes it.
    preceding_locked_counts = np.searchsorted(-locked_priorities, -(priorities - limits), "right")
    accepted_count = int((np.arange(len(priorities)) + preceding_locked_counts < k).sum())
    # Ritz values only rise. While one could still displace a locked value, the first excluded one must converge too.
    may_displace = accepted_count == 0 or (
        accepted_count < k and bool((locked_priorities < priorities[accepted_count - 1]).any())
    )
    return accepted_count, min(accepted_count + may_displace, len(priorities))


def _find_clusters(priorities: np.ndarray, widths: np.ndarray, block_width: int) -> np.ndarray:
    """Return the first index of each run of `block_width` − 1 values that lie within `widths` of each other.

    One value fewer than the block width counts, because a nearby value can take the place of one more in the block.
    """
    first, last = priorities[: -(block_width - 2)], priorities[block_width - 2 :]
    return np.flatnonzero(first - last <= widths[: len(first)])


def _find_opposite_end_indices(values: np.ndarray, required_count: int, rule: SelectionRule) -> np.ndarray:
    """By magnitude, convergence of the k-th value says nothing about the values of the other sign, which may grow."""
    if rule is not SelectionRule.MAGNITUDE:
        return NO_INDICES
    return required_count + np.flatnonzero(
        np.signbit(values[required_count:]) != np.signbit(values[required_count - 1])
    )


def _divide_residuals(residuals: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the ratios, where a residual of 0 meets a target of 0."""
    return np.divide(residuals, targets, out=np.where(residuals > 0, np.inf, 0), where=targets > 0)
