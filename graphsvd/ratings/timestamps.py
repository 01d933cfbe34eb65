"""Weight events by their age, and check that new timestamps are in the unit of the fitted ones."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphsvd.errors import InputError

# This fraction of the timestamps at each end may be wrong without changing the time range.
OUTLIER_FRACTION = 1e-3
UNIX_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
# Unix times from 1973 to 2096, in seconds. Multiplied by powers of 1,000, the ranges of the units are disjoint.
UNIX_RANGE = 1e8, 4e9
# Timestamps that are not Unix times are rejected if they lie this many spans outside the fitted range.
MAX_SPANS_OUTSIDE = 100


@dataclass(frozen=True)
class TimeRange:
    """The latest time and the duration that the events cover, in the unit of their timestamps."""

    end: float
    span: float

    @classmethod
    def from_times(cls, times: np.ndarray | None) -> Self:
        if times is None or not len(times):
            return cls(0.0, 0.0)
        start, end = np.quantile(times, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], method="nearest").astype(float)
        return cls(float(end), float(end - start))

    def compute_decay(self, times: np.ndarray | None, half_life: float | None) -> np.ndarray | float:
        """Return 0.5 ** (age / half_life), where the age is measured back from `end`."""
        if times is None or half_life is None:
            return 1.0
        return np.exp2(np.minimum(times - self.end, 0) / half_life)


def convert_times(times: np.ndarray, fitted_times: np.ndarray) -> np.ndarray:
    """Return `times` in the unit of `fitted_times`. Unix times are converted, and implausible ones raise InputError."""
    if not (len(times) and len(fitted_times)):
        return times
    fitted = TimeRange.from_times(fitted_times)
    start = fitted.end - fitted.span
    start_unit, fitted_unit = _find_unix_units(np.array([start, fitted.end]))
    units = _find_unix_units(times)
    is_unix = (units >= 0) & (start_unit == fitted_unit >= 0)
    tolerance = MAX_SPANS_OUTSIDE * (fitted.span or abs(fitted.end) or np.inf)
    if start_unit == fitted_unit >= 0:
        is_plausible = is_unix | ((times >= start - fitted.span) & (times <= fitted.end))
    else:
        is_plausible = (times >= start - tolerance) & (times <= fitted.end + tolerance)
    if not is_plausible.all():
        raise InputError(
            f"the time {times[is_plausible.argmin()]:.15g} is far outside the model's times, which run from "
            f"{start:.15g} to {fitted.end:.15g}: convert the times to the unit that the model was fitted with"
        )
    needs_conversion = is_unix & (units != fitted_unit)
    if not needs_conversion.any():
        return times
    source, target = UNIX_UNITS[units[needs_conversion.argmax()]], UNIX_UNITS[fitted_unit]
    warnings.warn(f"converted {needs_conversion.sum():,} time(s) from {source} to the model's {target}", stacklevel=2)
    return np.where(needs_conversion, times * 1000.0**fitted_unit / 1000.0**units, times)


def _find_unix_units(times: np.ndarray) -> np.ndarray:
    """Return each time's index in UNIX_UNITS, or −1 if it is not a plausible Unix time."""
    bounds = np.outer(1000.0 ** np.arange(len(UNIX_UNITS)), UNIX_RANGE).ravel()
    intervals = np.searchsorted(bounds, times)
    return np.where(intervals % 2 == 1, intervals // 2, -1)
