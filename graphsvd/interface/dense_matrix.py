"""`DenseMatrix`: a dense array as the Gram and direct solvers see it."""

import math
from abc import ABC, abstractmethod

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import Array, Shape
from graphsvd.interface.operator import ColumnMoments
from graphsvd.interface.standardisation import Standardisation, compute_column_scaling


class DenseMatrix(ABC):
    """The tall matrix T = (A − mean) / scale / `scale_factor`, which is transposed (not conjugated) if A is wide.

    An entry x of column j of A becomes (x − terms[0, j] − terms[1, j]) · terms[2, j]. The second term is the part of
    the mean that rounding dropped, which matters where a mean is far larger than its column's spread.
    """

    backend: Backend

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype,
        moments: ColumnMoments,
        mean_remainders: np.ndarray,
        moment_scale_factor: float,
        center: bool,
        scale: bool,
    ) -> None:
        """`moments` and `mean_remainders` are those of A / `moment_scale_factor`."""
        self.dtype, self.is_tall = dtype, shape[0] >= shape[1]
        self.short_length, self.long_length = sorted(shape)
        scaling = compute_column_scaling(moments, shape[0], moment_scale_factor, dtype, center, scale)

        # Centring is explicit here, so the scale factor can suit the centred entries.
        rescaling = dtypes.choose_scale_factor(math.sqrt(scaling.squared_norm / math.prod(shape)), dtype)
        self.scale_factor = scaling.scale_factor * rescaling
        self.squared_norm = scaling.squared_norm / rescaling**2
        means, remainders = (part * (moment_scale_factor if center else 0) for part in (moments.means, mean_remainders))
        gains = (np.ones(shape[1]) if scaling.gains is None else scaling.gains) / moment_scale_factor / rescaling
        self.terms = np.array([means, remainders, gains])
        self.standardisation = Standardisation(means if center else None, scaling.divisors)
        self.is_unchanged = not (center or scale or self.scale_factor != 1)

    @abstractmethod
    def compute_gram_matrix(self) -> np.ndarray:
        """Return the lower triangle of Tᴴ T, with zeros above it."""

    @abstractmethod
    def compute_left_vectors(self, W: np.ndarray, projected_count: int, store: bool) -> tuple[Array, np.ndarray]:
        """Return U = T W, and Tᴴ U for the first `projected_count` columns. U has no rows unless `store` is set."""

    @abstractmethod
    def read_rows(self, row_count: int) -> np.ndarray:
        """Return the first rows of T on the host, in double precision. The caller must not write to them."""

    def orient_vectors(self, long_vectors: Array, short_vectors: Array) -> tuple[Array, Array]:
        """Return U and V of the user's array, given the left and right singular vectors of T."""
        if self.is_tall:
            return long_vectors, short_vectors
        return (short_vectors.conj(), long_vectors.conj()) if self.dtype.kind == "c" else (short_vectors, long_vectors)
