"""The apply phase, which turns the sum that a vertex has gathered into its row of the target block."""

from typing import NamedTuple

import numpy as np


class Apply(NamedTuple):
    """target[v] = gain[v] · (sum[v] − shift[v] · shift_row), where `shift_row` is the result of a sync.

    Scaling is a gain, and centring is a shift. This is data because Numba cannot cache a kernel that takes a callback.
    """

    gain: np.ndarray | None = None
    shift: np.ndarray | None = None
    shift_row: np.ndarray | None = None

    def update_sums(self, sums: np.ndarray) -> None:
        """Apply the phase in place, to sums that were not computed by the sparse gather kernel."""
        if self.shift is not None:
            sums -= self.shift[:, None] * self.shift_row
        if self.gain is not None:
            sums *= self.gain[:, None]
