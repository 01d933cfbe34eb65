"""The conventions for `tol` and seeds that SciPy and scikit-learn share."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from graphsvd.errors import InputError, NotConverged
from graphsvd.inputs import arguments
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import SolverOptions

# SciPy's solvers return far smaller residuals than a loose tol asks for, and their callers rely on that.
MAX_RELATIVE_RESIDUAL = 1e-5


def convert_tolerance(tol: Any, squared: bool) -> float:
    """Convert SciPy's `tol` to a relative residual. For singular values, SciPy squares it before any solver sees it."""
    if not (isinstance(tol, Real) and 0 <= float(tol) < math.inf):
        raise InputError(f"tol must be a finite number that is not negative, not {tol!r}")
    return min(min(float(tol), 1) ** (2 if squared else 1), MAX_RELATIVE_RESIDUAL)


def create_generator(seed: Any) -> np.random.Generator:
    """None means seed 0, so that calls are reproducible."""
    return arguments.create_generator(0 if seed is None else seed)


def solve_to_best_accuracy[Result](solve: Callable[..., Result], options: SolverOptions) -> Result:
    """Call `solve(options=..., start=...)`, where tol = 0 means the best accuracy that the products allow.

    A LinearOperator may have larger rounding errors than a matrix, and then gets the default tolerance.
    """
    try:
        return solve(options=options)
    except NotConverged as error:
        best = error.result
        values = best.s if hasattr(best, "s") else best.values
        has_stagnated = options.tol == 0 and best.products < options.max_products
        if not (has_stagnated and Accuracy.from_dtype(values.dtype).is_met(values, best.residuals).all()):
            raise
    # Residuals do not show that no larger value is missing, but a solve that converges does.
    return solve(options=replace(options, tol=None), start=best)
