"""Weightings of counts. Each is fitted once, and then weights new rows in the same way.

The counts are a sparse array of SciPy or of CuPy. The fitted factors are always on the host.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.array.sparse import find_entry_rows, replace_values
from graphsvd.backends.cpu.engine.scatter import rescale_edges
from graphsvd.errors import InputError
from graphsvd.interface.indexing import Array

NAMES = ("ppmi", "tfidf", "logentropy", "lognorm", "degree")
CONTEXT_SMOOTHING = 0.75  # The exponent of Levy, Goldberg and Dagan (2015).


@dataclass(frozen=True, eq=False)
class Weighting:
    """An entry becomes f(its row's factor × the count × its column's factor).

    | name       | row factor     | column factor                             | f           |
    | ppmi       | 1 / row total  | 1 / (shift × smoothed share of the total) | max(log, 0) |
    | tfidf      | unit length    | 1 + log((1 + rows) / (1 + rows with it))  |             |
    | logentropy | unit length    | 1 − its entropy / log(1 + rows)           |             |
    | lognorm    | 1 / row total  | the median total of the non-empty rows    | log1p       |
    | degree     | 1 / √row total | 1 / √column total                         |             |

    Log-entropy (Dumais, 1991) uses log(1 + count) in place of the count. It divides by log(1 + rows) and not by
    log(rows), so that a matrix with a single row keeps some weight.
    """

    name: str
    column_factors: np.ndarray

    @classmethod
    def fit(cls, name: str, counts: Any, smoothing: float = CONTEXT_SMOOTHING, shift: float = 1.0) -> Self:
        """`counts` is a canonical sparse array. `smoothing` and `shift` apply to PPMI."""
        if name not in NAMES:
            raise InputError(f"weight must be one of {', '.join(NAMES)}, not {name!r}")
        factors = _compute_column_factors(name, _check_counts(name, counts), smoothing, shift)
        return cls(name, factors if sp.issparse(counts) else factors.get())

    def apply(self, counts: Any) -> Any:
        """Return the weighted CSR array."""
        counts, xp = _check_counts(self.name, counts), _get_array_module(counts)
        column_factors = xp.asarray(self.column_factors)
        if self.name == "tfidf":
            return _normalise_rows(counts, column_factors)
        if self.name == "logentropy":
            return _normalise_rows(replace_values(counts, xp.log1p(counts.data)), column_factors)
        row_factors = _invert_positive(xp, _sum_rows(counts))
        if self.name == "degree":
            return _rescale_entries(counts, xp.sqrt(row_factors), column_factors)
        if self.name == "lognorm":
            return _rescale_entries(counts, row_factors, column_factors, xp.log1p)
        weighted = _rescale_entries(counts, row_factors, column_factors, lambda ratios: xp.log(xp.maximum(ratios, 1)))
        weighted.indices, weighted.indptr = weighted.indices.copy(), weighted.indptr.copy()  # `counts` shares them.
        weighted.eliminate_zeros()
        return weighted


def _compute_column_factors(name: str, counts: Any, smoothing: float, shift: float) -> Array:
    xp, (row_count, column_count) = _get_array_module(counts), counts.shape
    if name == "ppmi":
        smoothed_totals = _sum_rows(counts.T) ** smoothing
        return smoothed_totals.sum() / shift * _invert_positive(xp, smoothed_totals)
    if name == "tfidf":
        document_counts = _sum_rows(replace_values(counts, xp.sign(counts.data)).T)
        return 1 + xp.log((1 + row_count) / (1 + document_counts))
    if name == "logentropy":
        # A column's entropy is −Σ p log p, where p is an entry's fraction of the column's total.
        reciprocals = _invert_positive(xp, _sum_rows(counts.T))
        terms = _rescale_entries(counts, xp.ones(row_count), reciprocals, lambda p: -p * xp.log(xp.where(p > 0, p, 1)))
        return 1 - _sum_rows(terms.T) / np.log1p(row_count)
    if name == "degree":
        return xp.sqrt(_invert_positive(xp, _sum_rows(counts.T)))
    totals = _sum_rows(counts)
    return xp.full(column_count, float(xp.median(totals[totals > 0])) if totals.any() else 1.0)


def _get_array_module(A: Any) -> Any:
    return np if sp.issparse(A) else sys.modules["cupy"]


def _check_counts(name: str, counts: Any) -> Any:
    if counts.dtype.kind == "c" or (counts.data.size and counts.data.min() < 0):
        raise InputError(f"the {name} weighting needs counts: real entries that are not negative")
    if counts.data.size and not np.isfinite(float(counts.data.max())):
        raise InputError("the matrix holds NaN or infinity")
    return counts.tocsr()


def _invert_positive(xp: Any, values: Array) -> Array:
    """Return 1 / values, or 0 where a value is 0."""
    return 1 / xp.where(values > 0, values, np.inf)


def _sum_rows(A: Any) -> Array:
    return A @ _get_array_module(A).ones(A.shape[1])


def _rescale_entries(
    A: Any, row_factors: Array, column_factors: Array, transform: Callable[[Array], Array] = lambda values: values
) -> Any:
    """Return the CSR array of transform(row factor × entry × column factor)."""
    if sp.issparse(A):
        return rescale_edges(A, row_factors, column_factors, transform)
    rows = find_entry_rows(_get_array_module(A), A.indptr)
    return replace_values(A, transform(row_factors[rows] * A.data * column_factors[A.indices]).astype(A.dtype))


def _normalise_rows(A: Any, column_factors: Array) -> Any:
    """Return A with its columns scaled by `column_factors`, and then its rows scaled to unit length."""
    xp = _get_array_module(A)
    row_factors = _invert_positive(xp, _sum_rows(A))  # These keep the squares from overflowing or underflowing.
    norms = xp.sqrt(_sum_rows(_rescale_entries(A, row_factors, column_factors, xp.square)))
    return _rescale_entries(A, row_factors * _invert_positive(xp, norms), column_factors)
