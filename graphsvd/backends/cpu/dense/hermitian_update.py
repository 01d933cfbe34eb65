"""Compute G += Xᴴ X with BLAS, without holding the GIL.

NumPy's `X.T @ X` allocates and mirrors a new G for each X, and SciPy's Python wrappers hold the GIL.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

from graphsvd import dtypes

ROUTINES = {"f": "ssyrk", "d": "dsyrk", "F": "cherk", "D": "zherk"}


@cache
def _load_routine(dtype: np.dtype) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_blas", ROUTINES[dtype.char])
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def add_gram(X: np.ndarray, G: np.ndarray) -> None:
    """Add Xᴴ X to the lower triangle of a C-contiguous G. X's rows or its columns must each be contiguous."""
    row_count, column_count = X.shape
    if X.flags.c_contiguous:  # BLAS sees Xᵀ, and computes the upper triangle of Gᵀ = Xᵀ · conj(X).
        operation, stride = b"N", column_count
    else:
        X = np.asfortranarray(X.conj() if X.dtype.kind == "c" else X)
        operation, stride = b"C", row_count
    size, depth, leading_dimension = (ctypes.byref(ctypes.c_int(value)) for value in (column_count, row_count, stride))
    one = np.ones(1, dtypes.get_real_dtype(X.dtype))
    _load_routine(X.dtype)(
        b"U",
        operation,
        size,
        depth,
        one.ctypes.data,
        X.ctypes.data,
        leading_dimension,
        one.ctypes.data,
        G.ctypes.data,
        size,
    )
