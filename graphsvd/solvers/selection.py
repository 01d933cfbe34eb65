"""The rule that selects which eigenvalues a solve returns."""

from enum import Enum

import numpy as np


class SelectionRule(Enum):
    LARGEST = "largest"
    SMALLEST = "smallest"
    MAGNITUDE = "magnitude"

    def compute_priorities(self, values: np.ndarray) -> np.ndarray:
        """Return a sort key for each value. The requested values are those of the highest priority."""
        if self is SelectionRule.MAGNITUDE:
            return np.abs(values)
        return values if self is SelectionRule.LARGEST else -values

    def argsort(self, descending_values: np.ndarray) -> np.ndarray:
        """Return the indices that sort by falling priority. Of λ and −λ, the positive one comes first."""
        return np.argsort(-self.compute_priorities(descending_values), kind="stable")

    def enforce_order(self, values: np.ndarray) -> np.ndarray:
        """Clamp values that rounding left slightly out of order, so that their priorities never rise."""
        priorities = np.minimum.accumulate(self.compute_priorities(values))
        if self is SelectionRule.MAGNITUDE:
            return np.copysign(priorities, values)
        return self.compute_priorities(priorities)

    def get_excluded_interval(self, priority: float, spectrum: tuple[float, float]) -> tuple[float, float]:
        """Return the part of the interval `spectrum` whose priority is below `priority`."""
        if self is SelectionRule.MAGNITUDE:
            return -priority, priority
        return (spectrum[0], priority) if self is SelectionRule.LARGEST else (-priority, spectrum[1])
