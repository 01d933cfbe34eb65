"""Partial reorthogonalisation (Simon, 1984): estimate the loss of orthogonality, and correct it only where needed.

The overlaps of each block with the earlier ones obey a recurrence on small matrices, which costs far less than reading
the basis. Ritz values stay accurate while the overlaps are below about √ε.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from graphsvd import dtypes
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import NO_INDICES
from graphsvd.interface.recurrence import OverlapState, OverlapStep

OVERLAP_LIMIT = 3  # In units of √ε. Overlaps cause errors of their square, and single precision diverges from 100.
SELECTION_RATIO = 1e-3  # Once one panel exceeds the limit, all panels above this fraction of the limit are selected.
# A block that is much shorter than the previous one outruns the estimate. Above these overlaps it is corrected at once.
MAX_DEFERRED_OVERLAP = {"single": 2e-3, "double": 1e-6}
CORRECTED_STEP_COUNT = 2  # The recurrence has two terms, so an overlap returns unless two consecutive blocks lose it.
NOISE_STRIDE = 37  # Each step reads the same random numbers, starting this many rows later.


class OrthogonalityEstimator:
    def __init__(self, backend: Backend, H: np.ndarray, block_width: int, dtype: np.dtype) -> None:
        """H is the projected matrix, which the caller continues to fill."""
        self.backend, self.epsilon = backend, dtypes.get_epsilon(dtype)
        self.limit = OVERLAP_LIMIT * self.epsilon**0.5
        self.max_deferred_overlap = MAX_DEFERRED_OVERLAP[dtypes.get_precision(dtype)]
        self.rounding_error = 0.0  # The estimated error of an entry of H.
        self.state = OverlapState(H, *np.zeros((3, len(H), block_width), H.dtype))
        self.noise = np.random.default_rng(0).standard_normal((2 * len(H), block_width)).astype(H.dtype)
        self.solve_system, self.identity = get_lapack_funcs("gesv", (H,)), np.eye(block_width, dtype=H.dtype)
        self.step_count = 0
        self.selected_panels = NO_INDICES
        self.selected_steps_left = 0  # The remaining steps that use `selected_panels`.
        self.full_steps_left = 0  # The remaining steps that reorthogonalise against every panel.

    def reset(self) -> None:
        """The overlaps are unknown, so the next steps reorthogonalise in full, which sets them to zero."""
        self.state.newest[:] = self.state.previous[:] = self.state.image[:] = 0
        self.selected_panels, self.selected_steps_left, self.full_steps_left = NO_INDICES, 0, CORRECTED_STEP_COUNT

    def raise_rounding_error(self, error: float) -> None:
        """Assume from now on that an entry of H may be wrong by `error`."""
        self.rounding_error = max(self.rounding_error, error)

    def select_panels(self, panel_count: int) -> np.ndarray:
        """Return the panels of Q that the next block must be reorthogonalised against."""
        return np.arange(panel_count) if self.full_steps_left else self.selected_panels

    def advance(
        self, panel_count: int, kept_panel_count: int, B: np.ndarray, reorthogonalised: np.ndarray, norm: float
    ) -> bool:
        """Update the estimate after a step with the factor B. Return whether the block is orthogonal enough."""
        self.raise_rounding_error(self.epsilon * norm)
        self.step_count += 1
        *_, inverse, is_singular = self.solve_system(B.T, self.identity)  # Transposing gives LAPACK its Fortran order.
        H, newest, previous, image = self.state
        noise, panel_bounds = self.noise[self.step_count * NOISE_STRIDE % len(H) :], np.empty(panel_count)
        step = OverlapStep(kept_panel_count, inverse.T, noise, self.rounding_error, reorthogonalised, panel_bounds)
        max_image, max_overlap, amplification, self.rounding_error = self.backend.propagate_overlaps(self.state, step)
        self.state = OverlapState(H, previous, newest, image)

        if is_singular or not self.rounding_error * amplification < self.limit:  # The step was a breakdown.
            self.reset()
            return len(reorthogonalised) == panel_count
        if max_overlap > self.max_deferred_overlap:
            self.reset()
            return False

        # The next block's overlaps will be about those of the image, amplified as this block's were.
        self.full_steps_left = max(0, self.full_steps_left - 1)
        self.selected_steps_left = max(0, self.selected_steps_left - 1)
        if max_image * amplification > self.limit:
            is_selected = panel_bounds > SELECTION_RATIO * self.limit / amplification
            is_selected[self.selected_panels] |= self.selected_steps_left > 0
            self.selected_panels, self.selected_steps_left = is_selected.nonzero()[0], CORRECTED_STEP_COUNT
        elif not self.selected_steps_left:
            self.selected_panels = NO_INDICES
        return True
