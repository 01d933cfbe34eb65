"""Factorizations of Hermitian host matrices, and an estimate of their cost."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, splu

from graphsvd.interface.backend import Backend

type HostMatrix = Any  # A SciPy sparse array, a NumPy array or a LinearOperator.
type BlockFunction = Callable[[np.ndarray], np.ndarray]  # A linear map that is applied to each column.

# A diagonal pivot is accepted down to this fraction of its column's largest entry, which keeps the symmetric ordering.
PIVOT_THRESHOLD = 0.01
MIN_DIAGONAL_RATIO = 0.1  # With a smaller diagonal, so many pivots leave it that a column ordering gives less fill.
PANEL_COLUMNS = 4  # SuperLU's default of 20 takes a third longer on a planar mesh, and is hardly faster on others.
DENSE_ROW_FACTOR = 10  # Minimum degree takes quadratic time on a row with more than this times √n entries.

# Nested dissection with separators of w vertices takes about 10 w³ multiply-adds and fills about 30 w² entries.
SEPARATOR_WORK, SEPARATOR_FILL = 10, 30
SPARSE_MULTIPLY_ADD_SECONDS = 5e-10
ORDERING_ENTRY_SECONDS = 3e-7
SOLVE_ENTRY_SECONDS = 1e-7  # All of the solves of one iteration, for each entry of a triangular factor.
FACTOR_ENTRY_BYTES = 64  # Both triangles with their indices, SuperLU's workspace, and the back end's copy.
DENSE_COPY_COUNT = 3  # The scaled matrix, the shifted one and its factors.


class FactorizationCost(NamedTuple):
    seconds: float
    byte_count: float
    diameter: float  # An estimate for the matrix's graph. An iteration needs that many products to cross it.


def estimate_factorization_cost(backend: Backend, A: HostMatrix) -> FactorizationCost:
    """The rows of the reverse Cuthill-McKee envelope bound the fill, and their median length estimates a separator."""
    size = A.shape[0]
    if not sp.issparse(A):
        seconds = backend.cost_model.multiply_add * size**3 + SOLVE_ENTRY_SECONDS * size**2 / 2
        return FactorizationCost(seconds, DENSE_COPY_COUNT * size**2 * A.dtype.itemsize, 1)
    positions = np.empty(size, np.int64)
    positions[reverse_cuthill_mckee(A, symmetric_mode=True)] = np.arange(size)
    occupied = np.flatnonzero(np.diff(A.indptr))
    if not len(occupied):
        return FactorizationCost(0, 0, 1)
    first_positions = np.minimum.reduceat(positions[A.indices], A.indptr[occupied])
    widths = 1.0 + np.maximum(positions[occupied] - first_positions, 0)
    separator = max(float(np.median(widths)), float(widths.mean()))
    work = min(widths @ widths, SEPARATOR_WORK * separator**3)
    entry_count = min(widths.sum(), SEPARATOR_FILL * separator**2 + A.nnz)
    seconds = SPARSE_MULTIPLY_ADD_SECONDS * work + ORDERING_ENTRY_SECONDS * A.nnz + SOLVE_ENTRY_SECONDS * entry_count
    return FactorizationCost(seconds, FACTOR_ENTRY_BYTES * entry_count, size / separator)


def fits_in_memory(backend: Backend, A: HostMatrix) -> bool:
    """Whether A has entries, and its factors would fit in memory."""
    if isinstance(A, LinearOperator):
        return False
    return estimate_factorization_cost(backend, A).byte_count <= backend.get_memory_limit()


def factorize_indefinite(backend: Backend, A: HostMatrix) -> BlockFunction | None:
    """Return a function that solves A X = B, or None if a pivot is exactly zero."""
    if isinstance(A, np.ndarray):
        with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
            factors = scipy.linalg.lu_factor(A, check_finite=False)
        return partial(scipy.linalg.lu_solve, factors, check_finite=False) if factors[0].diagonal().all() else None
    column_maxima = abs(A).max(axis=0).toarray()
    has_large_diagonal = (np.abs(A.diagonal()) >= MIN_DIAGONAL_RATIO * column_maxima).all()
    factors = _call_superlu(A, PIVOT_THRESHOLD if has_large_diagonal else None)
    return None if factors is None else backend.create_lu_solver(factors)


def factorize_definite(backend: Backend, A: HostMatrix) -> BlockFunction | None:
    """Return a function that solves A X = B, or None if A is not positive definite."""
    if not (A.diagonal().real > 0).all():
        return None
    if isinstance(A, np.ndarray):
        try:
            return partial(scipy.linalg.cho_solve, scipy.linalg.cho_factor(A), check_finite=False)
        except np.linalg.LinAlgError:
            return None
    # With all pivots on the diagonal, their signs are those of the eigenvalues (Sylvester's law of inertia).
    factors = _call_superlu(A, 0.0)
    if factors is None or (factors.perm_r != factors.perm_c).any() or not (factors.U.diagonal().real > 0).all():
        return None
    return backend.create_lu_solver(factors)


def _call_superlu(A: Any, pivot_threshold: float | None) -> Any:
    """A threshold selects the symmetric mode, and None selects partial pivoting. A singular matrix gives None."""
    A, options = sp.csc_array(A), {}
    if pivot_threshold is not None:
        has_dense_row = np.diff(A.indptr).max() > DENSE_ROW_FACTOR * A.shape[0] ** 0.5
        options = {
            "permc_spec": "COLAMD" if has_dense_row else "MMD_AT_PLUS_A",
            "diag_pivot_thresh": pivot_threshold,
            "panel_size": PANEL_COLUMNS,
            "options": {"SymmetricMode": True},
        }
    try:
        return splu(A, **options)
    except RuntimeError:
        return None
