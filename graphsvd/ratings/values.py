"""Decide whether values are ratings or event counts, and convert them to weights, which are negative for dislikes."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from graphsvd.errors import InputError

VALUE_KINDS = ("ratings", "counts", "presence")
# Words in the header of the value column, in the singular or plural.
COUNT_HEADER = re.compile(
    r"(quantity|quantities|qty|unit|count|amount|frequency|freq|play|listen|(?<!re)view|click|purchase)s?$"
)
RATING_HEADER = re.compile(r"(rating|star|score|overall|vote|like)[sd]?$")
MAX_RATING_SCALE = 10

# The mean of ratings lies at least this far up their range. The mean of counts lies far lower.
MIN_RATING_MEAN_FRACTION = 1 / 3
# Returns are a smaller fraction of a shop's events than this, so more negative values imply a signed rating scale.
MAX_RETURN_FRACTION = 0.25
# At each end of the distribution, up to this fraction of the values, or this many, may be outliers.
OUTLIER_FRACTION, OUTLIER_COUNT = 0.005, 5
# In a short table, OUTLIER_COUNT is limited to this fraction of the values.
MAX_OUTLIER_FRACTION = 0.05
# A held-out rating up to this fraction of the range is a dislike, such as 2 on a scale from 1 to 5.
DISLIKE_FRACTION = 0.25


class RatingCurve(NamedTuple):
    """The fractions of the range at which a rating weighs 0 and 1, and the weight of the lowest rating."""

    neutral_fraction: float
    full_fraction: float
    lowest_weight: float


# The first curve uses ratings least. The last is (rating − 2) / 3 on a scale from 1 to 5.
RATING_CURVES = (RatingCurve(0.2, 0.3, -0.15), RatingCurve(0.2, 0.6, -1 / 3), RatingCurve(0.25, 1.0, -1 / 3))


@dataclass(frozen=True)
class ValueScale:
    """Converts values from `lowest` to `highest` into weights. The value `full` weighs 1, and `neutral` weighs 0.

    Attributes:
        kind: one of VALUE_KINDS, or "weights" if all fitted values were equal, so that a query's values are weights.
        lowest_weight: the weight of the lowest rating.
        weighted_fit: whether counts also weight the fitted matrix, which is right if the user chose the values.
    """

    kind: str
    lowest: float = 1.0
    highest: float = 1.0
    neutral: float = 0.0
    full: float = 1.0
    lowest_weight: float = 0.0
    weighted_fit: bool = False

    @classmethod
    def from_values(cls, values: np.ndarray, kind: str, weighted_fit: bool = False) -> Self:
        """Return the scale that tuning starts from, for the merged values of each pair."""
        positive = values[values > 0]
        if not len(positive):
            raise InputError("no value is above 0, so nobody likes anything")
        if kind == "ratings":
            lowest, highest = _find_rating_range(values)
            if lowest < highest:
                # A scale starts at 1 or below, so 3 is no dislike in data that keeps only ratings from 3 to 5.
                return cls(kind, min(lowest, 1.0), highest)._apply_curve(RATING_CURVES[0])
        lowest, highest = float(positive.min()), float(positive.max())
        if kind != "presence":
            kind = "counts" if lowest < highest else "weights"
        return cls(kind, lowest, highest, full=float(np.median(positive)), weighted_fit=weighted_fit)

    def list_candidates(self, keep_kind: bool) -> list[Self]:
        """Return this scale, followed by the alternatives that validation may prefer."""
        if self.kind == "ratings":
            return [self._apply_curve(curve) for curve in RATING_CURVES]
        if self.kind == "counts" and not (keep_kind or self.weighted_fit):
            return [self, replace(self, kind="presence")]
        return [self]

    @property
    def like_value(self) -> float:
        """The value that stands for a liked item whose value is not given."""
        return self.highest if self.kind == "ratings" else self.full

    def compute_query_weights(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "ratings":
            return np.interp(values, [self.lowest, self.neutral, self.full], [self.lowest_weight, 0, 1])
        if self.kind == "counts":  # This is the logarithmic confidence of Hu, Koren and Volinsky (2008).
            return np.sign(values) * np.log1p(np.abs(values) / self.lowest) / np.log1p(self.full / self.lowest)
        return np.sign(values) if self.kind == "presence" else values / self.full

    def compute_fit_weights(self, values: np.ndarray) -> np.ndarray:
        """Return the non-negative elements of the fitted matrix. Raw counts rank best there as 0 or 1."""
        if self.kind == "ratings" or self.weighted_fit:
            return np.maximum(self.compute_query_weights(values), 0)
        return values > 0

    def is_relevant(self, values: np.ndarray) -> np.ndarray:
        """Return which held-out values a ranking should find: all but the dislikes."""
        return values > (max(0, self._interpolate(DISLIKE_FRACTION)) if self.kind == "ratings" else 0)

    def _interpolate(self, fraction: float) -> float:
        return self.lowest + fraction * (self.highest - self.lowest)

    def _apply_curve(self, curve: RatingCurve) -> Self:
        neutral, full = self._interpolate(curve.neutral_fraction), self._interpolate(curve.full_fraction)
        if self.lowest < 0:  # A signed scale has its own neutral point.
            neutral, full = 0.0, curve.full_fraction * self.highest
        return replace(self, neutral=neutral, full=full, lowest_weight=curve.lowest_weight)


def is_count_header(header: str) -> bool:
    return bool(COUNT_HEADER.search(_normalise_header(header)))


def infer_value_kind(values: np.ndarray, header: str = "") -> str:
    """Return "ratings" or "counts" for unmerged values. A few outliers or negative values do not affect the result."""
    if is_count_header(header):
        return "counts"
    is_negative = values < 0
    negative_fraction = np.count_nonzero(is_negative) / len(values)
    if negative_fraction >= MAX_RETURN_FRACTION:
        return "ratings"
    values = values[~is_negative] if negative_fraction else values
    lowest, highest = _find_trimmed_range(values)
    values = values.clip(lowest, highest)
    is_binary = ((values == lowest) | (values == highest)).all()
    if is_binary and (lowest == 0 or highest - lowest <= 1):  # clicked or not, or bought once or twice
        has_dislikes = negative_fraction > (0 if _is_rating_header(header) else MAX_OUTLIER_FRACTION)
        is_top_of_scale = lowest > 1 and _is_rating_header(header)
        return "ratings" if has_dislikes or is_top_of_scale else "counts"
    threshold = lowest + MIN_RATING_MEAN_FRACTION * (highest - lowest)
    return "ratings" if values.mean(dtype=float) >= threshold else "counts"


def infer_additive(values: np.ndarray, header: str, inferred_kind: str) -> bool:
    """Return whether repeated pairs add up. A column named as ratings does not, even if its values are skewed low."""
    if inferred_kind == "ratings":
        return False
    return not (_is_rating_header(header) and values.max() <= MAX_RATING_SCALE and (values != 1).any())


def _is_rating_header(header: str) -> bool:
    return bool(RATING_HEADER.search(_normalise_header(header)))


def _normalise_header(header: str) -> str:
    from graphsvd.formats.tables import column_names

    return column_names.normalise_name(header)


def _find_trimmed_range(values: np.ndarray) -> tuple[float, float]:
    size = len(values)
    trimmed = int(min(MAX_OUTLIER_FRACTION * size, max(OUTLIER_COUNT, OUTLIER_FRACTION * size)))
    lowest, highest = np.partition(values, [trimmed, size - 1 - trimmed])[[trimmed, size - 1 - trimmed]]
    return float(lowest), float(highest)


def _find_rating_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range without rare values far outside it, such as −1 or 99 among ratings from 1 to 5."""
    lowest, highest = _find_trimmed_range(values)
    if lowest < highest and highest > 0:
        margin = (highest - lowest) / 2
        is_inlier = (values > lowest - margin) & (values < highest + margin)
        values = values[is_inlier & (values >= 0)] if lowest >= 0 else values[is_inlier]
    return float(values.min()), float(values.max())
