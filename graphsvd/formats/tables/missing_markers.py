"""Detect a number such as 99 that a dense table uses for its missing values."""

import numpy as np

from graphsvd.formats.options import ReadSettings, create_ambiguity_error
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, MAX_SAMPLE_ROWS

MARKERS = [sign * magnitude for magnitude in (99, 99.9, 99.99, 999, 999.9, 9999, 99999) for sign in (1, -1)]
RATING_MARKERS = [-1, -9]  # These are common as real values, except among ratings that are otherwise non-negative.
MIN_MARKER_COUNT = 3
MIN_MARKER_FRACTION = 0.01


def reject_unnamed_marker(values: np.ndarray, source_name: str, options: ReadSettings) -> None:
    """Raise an ambiguity error if the first rows of a table appear to use a marker that the options do not name."""
    if options.missing_value is not None or values.dtype.kind not in "iuf":
        return
    sample = values[:MAX_SAMPLE_ROWS, :MAX_SAMPLE_COLUMNS].astype(float)
    for marker in MARKERS + (RATING_MARKERS if options.for_ratings else []):
        if _is_marker(sample, marker):
            raise create_ambiguity_error(
                f"{source_name}: {marker} occurs often, and lies outside the range of the other values",
                {"a missing value": {"missing_value": marker}, "a real value": {"missing_value": ""}},
            )


def _is_marker(sample: np.ndarray, marker: float) -> bool:
    """Return whether `marker` is frequent, occurs in at least half of the columns, and is an outlier in most."""
    is_marker = np.abs(sample - marker) < 1e-4  # The tolerance covers 99.9 in float32.
    if is_marker.sum() < max(MIN_MARKER_COUNT, MIN_MARKER_FRACTION * sample.size) or is_marker.any(0).mean() < 0.5:
        return False
    is_other = np.isfinite(sample) & ~is_marker
    if not (has_others := is_other.any(0)).any():
        return False
    minima = sample.min(0, where=is_other, initial=np.inf)[has_others]
    low, high = np.median(minima), np.median(sample.max(0, where=is_other, initial=-np.inf)[has_others])
    if marker in RATING_MARKERS:
        return bool(minima.min() >= 0 and high > 1)
    return bool(max(marker - high, low - marker) >= high - low > 0)
