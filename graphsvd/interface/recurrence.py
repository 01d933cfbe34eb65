"""The two recurrences of a Lanczos step, written for any back end. A back end may override them with compiled code."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphsvd.interface.indexing import Panels

if TYPE_CHECKING:
    from graphsvd.interface.backend import Backend


class RecurrenceStep(NamedTuple):
    """Describes one Lanczos step. The basis holds the locked vectors, then Q = [Q₀ … Qⱼ], and then W = G Qⱼ."""

    locked_panel_count: int
    newest: int  # The index j.
    first_coupled: int  # The block column of H for Qⱼ is zero above this block row,
    first_unknown: int  # and is already known above this one.
    panel_indices: np.ndarray  # The panels of the basis that W is reorthogonalised against, followed by W's own index.
    norm_estimate: float  # The largest entry of H so far, which is a lower bound on ‖G‖.
    may_normalise: bool  # False if the space has no room for another block.
    breakdown_ratio: float  # A direction of W that is shorter than this multiple of ‖G‖ is rounding error.
    min_norm: float  # The squares of a shorter column's entries underflow.
    epsilon: float
    orthogonality_tolerance: float  # The loss of orthogonality that normalising W may leave.


class RecurrenceResult(NamedTuple):
    """If `is_normalised`, W now holds Qⱼ₊₁, and the old W is basis[panel_indices] · `matrix`.

    Otherwise `matrix` is basis[panel_indices]ᴴ W, and the caller orthonormalises W.
    """

    matrix: np.ndarray
    is_normalised: bool
    norm_estimate: float


def apply_recurrence(backend: "Backend", basis: Panels, H: np.ndarray, step: RecurrenceStep) -> RecurrenceResult:
    """Complete the block column of H for Qⱼ, and subtract the three-term recurrence from W."""
    block_width, offset = basis.shape[2], step.locked_panel_count
    end = step.newest + 1
    W = basis[offset + end : offset + end + 1]
    columns = slice(step.newest * block_width, end * block_width)

    # Aⱼ = Qⱼᴴ W
    unknown_indices = np.arange(offset + step.first_unknown, offset + end)
    unknown_rows = slice(step.first_unknown * block_width, columns.stop)
    H[unknown_rows, columns] = backend.compute_inner_products(basis, W, unknown_indices)
    H[columns, : columns.start] = H[: columns.start, columns].conj().T

    # W ← W − Qⱼ Aⱼ − Qⱼ₋₁ Bⱼ₋₁ᴴ
    coupled_indices = np.arange(offset + step.first_coupled, offset + end)
    coefficients = H[step.first_coupled * block_width : columns.stop, columns]
    inner_products = backend.combine_panels(
        basis, -coefficients, W, coupled_indices, accumulate=True, inner_product_indices=step.panel_indices
    )
    return RecurrenceResult(inner_products, False, max(step.norm_estimate, float(np.abs(coefficients).max())))


class OverlapState(NamedTuple):
    """Estimates of Ωⱼ = Qᴴ Qⱼ, the overlaps of a block with the earlier ones. Each has a row for each row of H."""

    H: np.ndarray
    newest: np.ndarray  # Ωⱼ
    previous: np.ndarray  # Ωⱼ₋₁
    image: np.ndarray  # H Ωⱼ


class OverlapStep(NamedTuple):
    kept_panel_count: int  # The leading panels of Q that are Ritz vectors from the last restart.
    inverse: np.ndarray  # Bⱼ⁻¹
    noise: np.ndarray  # Standard normal numbers that stand for the rounding errors.
    rounding_error: float  # The estimated error of an entry of H.
    reorthogonalised: np.ndarray  # The panels of Q that the new block was reorthogonalised against.
    panel_bounds: np.ndarray  # Output, with one item for each panel of Q: the largest entry of H Ωⱼ₊₁ in that panel.


class OverlapBounds(NamedTuple):
    max_image: float  # The largest of `panel_bounds`.
    max_overlap: float  # The largest entry of Ωⱼ₊₁.
    amplification: float  # The largest entry of Bⱼ⁻¹.
    rounding_error: float


def propagate_overlaps(state: OverlapState, step: OverlapStep) -> OverlapBounds:
    """Overwrite `state.previous` with Ωⱼ₊₁ and `state.image` with H Ωⱼ₊₁, by Simon's recurrence:

    Ωⱼ₊₁ Bⱼ = H Ωⱼ − Ωⱼ Aⱼ − Ωⱼ₋₁ Bⱼ₋₁ᴴ + rounding errors
    """
    H, newest, previous, image = state
    panel_count, block_width = len(step.panel_bounds), len(step.inverse)
    end = panel_count * block_width
    start = end - block_width
    diagonal_block = H[start:end, start:end]

    # The asymmetry of Aⱼ shows how inexact the products really are.
    rounding_error = max(step.rounding_error, np.abs(diagonal_block - diagonal_block.conj().T).max())
    overlaps = rounding_error * step.noise[:end]
    if start:
        coupling = H[start - block_width : start, start:end]
        overlaps[:start] += image[:start] - newest[:start] @ diagonal_block - previous[:start] @ coupling
        # Along Qⱼ itself, the step removed everything except what Qⱼ₋₁ contributed.
        overlaps[start:] -= newest[start - block_width : start].conj().T @ coupling
    overlaps = overlaps @ step.inverse
    overlaps.reshape(panel_count, -1)[step.reorthogonalised] = 0

    previous[:end], image[:end] = overlaps, H[:end, :end] @ overlaps
    step.panel_bounds[:] = np.abs(image[:end]).reshape(panel_count, -1).max(axis=1)
    return OverlapBounds(step.panel_bounds.max(), np.abs(overlaps).max(), np.abs(step.inverse).max(), rounding_error)
