"""The four working dtypes, and the scaling that keeps a matrix within their range."""

import math
from functools import cache
from typing import Literal

import numpy as np

from graphsvd.errors import InputError

type Precision = Literal["single", "double"]

# Solvers sum fourth powers of singular values. If the largest entry lies between these powers of two, that sum neither
# overflows for ten billion entries nor underflows at the rounding floor.
SAFE_EXPONENTS = {"single": (-4, 12), "double": (-100, 100)}


def get_working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype in which a matrix of this dtype is factorized."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise InputError(f"the matrix must hold numbers, not {dtype}")
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize == 8 else np.complex128)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


@cache
def get_double_dtype(dtype: np.dtype) -> np.dtype:
    """Return the dtype of sums and small matrices: float64 or complex128."""
    return np.result_type(dtype, np.float64)


@cache
def get_real_dtype(dtype: np.dtype) -> np.dtype:
    return np.empty(0, dtype).real.dtype


@cache
def get_epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(get_real_dtype(dtype)).eps)


@cache
def get_precision(dtype: np.dtype) -> Precision:
    """Return the key for constants that depend on the precision."""
    return "single" if get_real_dtype(dtype).itemsize == 4 else "double"


def choose_scale_factor(max_magnitude: float, dtype: np.dtype) -> float:
    """Return the power of two that divides a matrix into the safe range, given its largest entry. It is usually 1."""
    low, high = SAFE_EXPONENTS[get_precision(dtype)]
    exponent = math.frexp(max_magnitude)[1] - 1
    if max_magnitude == 0 or low <= exponent < high:
        return 1.0
    return math.ldexp(1, max(exponent, np.finfo(get_real_dtype(dtype)).minexp))


def apply_scale_factor(values: np.ndarray, scale_factor: float, dtype: np.dtype) -> np.ndarray:
    """Convert real values of A / `scale_factor` to those of A, in the precision of `dtype`."""
    with np.errstate(over="ignore"):
        result = (values * scale_factor).astype(get_real_dtype(dtype))
    if not np.isfinite(result).all():
        raise InputError(f"the result is too large for {result.dtype}: scale the matrix down")
    return result


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round real values to the precision of `dtype`, and return them as float64."""
    return values.astype(get_real_dtype(dtype)).astype(float)
