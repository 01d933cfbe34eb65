"""Centring and scaling of columns. The statistics are derived here, and each back end applies them."""

from dataclasses import dataclass

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.indexing import ROWS
from graphsvd.interface.operator import ColumnMoments, MatrixOperator, Operator

# Implicit centring loses accuracy in proportion to a column's mean over its standard deviation. A column above this
# ratio is at least 94% full, so subtracting its mean explicitly adds few entries.
MAX_IMPLICIT_MEAN_RATIO = 4.0


@dataclass(frozen=True)
class Standardisation:
    """The factorized matrix is (A − mean) / scale, column by column. None means that the step was not applied."""

    mean: np.ndarray | None = None
    scale: np.ndarray | None = None


@dataclass(frozen=True)
class ColumnScaling:
    """The factors that multiply the columns after any centring, and the properties of the resulting matrix."""

    gains: np.ndarray | None  # They convert from the operator's scale factor to the new one.
    divisors: np.ndarray | None  # The standard deviations, in the user's units.
    scale_factor: float
    squared_norm: float


def compute_column_scaling(
    moments: ColumnMoments, row_count: int, scale_factor: float, dtype: np.dtype, center: bool, scale: bool
) -> ColumnScaling:
    """Scaling divides a column by its standard deviation over n − 1, and a constant column by 1."""
    squared_norms = moments.deviations if center else moments.deviations + row_count * np.abs(moments.means) ** 2
    if not scale:
        return ColumnScaling(None, None, scale_factor, float(squared_norms.sum()))
    standard_deviations = np.sqrt(moments.deviations / max(row_count - 1, 1))
    divisors = np.where(standard_deviations > 0, standard_deviations * scale_factor, 1.0)
    gains = np.where(squared_norms > 0, scale_factor / divisors, 0.0)
    new_scale_factor = dtypes.choose_scale_factor(float((np.sqrt(squared_norms / row_count) * gains).max()), dtype)
    gains /= new_scale_factor
    return ColumnScaling(gains, divisors, new_scale_factor, float(((np.sqrt(squared_norms) * gains) ** 2).sum()))


def standardise_operator(
    matrix: MatrixOperator, center: bool, scale: bool, needs_norm: bool = False
) -> tuple[Operator, Standardisation]:
    """Centre and scale the columns implicitly. `needs_norm` computes the squared norm even where that is costly."""
    if not (center or scale or (needs_norm and np.isnan(matrix.compute_squared_norm()))):
        return matrix, Standardisation()
    row_count = matrix.user_shape[ROWS]
    moments = matrix.compute_column_moments(scale or needs_norm)
    mean = moments.means * matrix.scale_factor if center else None
    if mean is not None:
        has_large_mean = row_count * np.abs(moments.means) ** 2 > MAX_IMPLICIT_MEAN_RATIO**2 * moments.deviations
        if has_large_mean.any():
            matrix = matrix.subtract_column_shifts(np.where(has_large_mean, mean, 0))
            moments = matrix.compute_column_moments(scale or needs_norm)
    scaling = compute_column_scaling(moments, row_count, matrix.scale_factor, matrix.dtype, center, scale)
    means = moments.means if center else None
    operator = matrix.standardise(means, scaling.gains, scaling.scale_factor, scaling.squared_norm)
    return operator, Standardisation(mean, scaling.divisors)
