"""`Backend.apply_recurrence` as one compiled call, which also orthonormalises a well-conditioned block.

In Python this work would dominate a step on a small matrix. On a large matrix it would run on one thread, from a cache
that the product has just emptied.
"""

from typing import Any

import numpy as np

from graphsvd import profiling
from graphsvd.backends.cpu.blocks.sweep import create_launch_config, run_sweep
from graphsvd.backends.cpu.runtime.jit import control_kernel, inline_kernel
from graphsvd.backends.cpu.runtime.memory import allocate_like
from graphsvd.backends.cpu.runtime.simd import conjugate, store_scalar
from graphsvd.interface.recurrence import RecurrenceResult, RecurrenceStep


@inline_kernel
def _subtract_recurrence(launch_config: Any, basis: Any, H: Any, step: Any) -> tuple[Any, float]:
    """Complete the block column of H for Qⱼ, and subtract it from W.

    Return basis[panel_indices]ᴴ W, and the largest entry of that block column.
    """
    block_width, end = basis.shape[2], step.locked_panel_count + step.newest + 1
    W, first_column = basis[end : end + 1], step.newest * block_width
    first_row, first_unknown_row = step.first_coupled * block_width, step.first_unknown * block_width
    coupled = allocate_like(step.panel_indices, (step.newest + 1 - step.first_coupled,))
    for i in range(len(coupled)):
        coupled[i] = step.locked_panel_count + step.first_coupled + i
    unknown = coupled[step.first_unknown - step.first_coupled :]
    negated = allocate_like(H, (len(coupled) * block_width, block_width))
    false = np.bool_(False)  # A literal would compile `run_sweep` once for each value.

    # Aⱼ = Qⱼᴴ W
    inner_products = run_sweep(launch_config, basis, W, coupled[:0], negated, false, basis, unknown, false)
    max_entry = 0.0
    for row in range(first_row, first_column + block_width):
        for j in range(block_width):
            entry = H[row, first_column + j] if row < first_unknown_row else inner_products[row - first_unknown_row, j]
            H[row, first_column + j], negated[row - first_row, j] = entry, -entry
            if row < first_column:
                H[first_column + j, row] = conjugate(entry)
            max_entry = max(max_entry, abs(entry))

    # W ← W − Qⱼ Aⱼ − Qⱼ₋₁ Bⱼ₋₁ᴴ
    accumulate = np.bool_(True)
    return run_sweep(launch_config, basis, W, coupled, negated, accumulate, basis, step.panel_indices, false), max_entry


@inline_kernel
def _try_cholesky_qr(launch_config: Any, basis: Any, step: Any, inner_products: Any, min_norm: float, C: Any) -> bool:
    """Orthonormalise W in one pass, and write its coefficients to C, which is zero on entry.

    Return False, with W unchanged, if W is ill-conditioned or has a direction no longer than `min_norm`.
    """
    block_width = basis.shape[2]
    earlier_count = len(inner_products) - block_width
    M = allocate_like(C, C.shape)
    for i in range(M.size):
        store_scalar(M, i, 0)
    G, F, inverse = inner_products[earlier_count:], C[earlier_count:], M[earlier_count:]

    # Compute F with Fᴴ F = G, and its inverse, one column at a time. `error` is the rounding error that they amplify.
    error = 0.0
    for j in range(block_width):
        for i in range(j + 1):
            remainder = G[i, j]
            for m in range(i):
                remainder -= conjugate(F[m, i]) * F[m, j]
            if i == j and not remainder.real > min_norm**2:
                return False
            F[i, j] = np.sqrt(remainder.real) if i == j else remainder * (1 / F[i, i].real)
        error_growth = 0.0
        for i in range(j + 1):
            for m in range(i, j):
                inverse[i, j] -= inverse[i, m] * F[m, j]
            inverse[i, j] = (inverse[i, j] + (i == j)) * (1 / F[j, j].real)
            error_growth += abs(inverse[i, j]) ** 2 * G[i, i].real
        error = max(error, error_growth * step.epsilon)

    # W F⁻¹ is orthonormal, and subtracting its components along the earlier panels shortens it by their squares.
    for row in range(earlier_count):
        for j in range(block_width):
            C[row, j] = inner_products[row, j]
            for m in range(j + 1):
                M[row, j] -= inner_products[row, m] * inverse[m, j]
            error += abs(M[row, j]) ** 2 / block_width
    if not error <= step.orthogonality_tolerance:
        return False
    indices, false = step.panel_indices, np.bool_(False)
    run_sweep(launch_config, basis, basis[indices[-1] : indices[-1] + 1], indices, M, false, basis, indices[:0], false)
    return True


@control_kernel
def _run_step(launch_config: Any, basis: Any, H: Any, step: Any, matrix: Any) -> tuple[bool, float]:
    """Write `RecurrenceResult.matrix` to `matrix`, which is zero on entry, and return the other two fields."""
    inner_products, max_entry = _subtract_recurrence(launch_config, basis, H, step)
    norm_estimate = max(step.norm_estimate, max_entry)
    min_norm = max(step.min_norm, step.breakdown_ratio * norm_estimate)
    if step.may_normalise and _try_cholesky_qr(launch_config, basis, step, inner_products, min_norm, matrix):
        return True, norm_estimate
    for row in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[row, j] = inner_products[row, j]
    return False, norm_estimate


@profiling.time_dense
def apply_recurrence(basis: np.ndarray, H: np.ndarray, step: RecurrenceStep) -> RecurrenceResult:
    block_width = basis.shape[2]
    matrix = np.zeros((len(step.panel_indices) * block_width, block_width), H.dtype)
    return RecurrenceResult(matrix, *_run_step(create_launch_config(basis), basis, H, step, matrix))
