"""What `svd` and `eigen` share: the options of a solve, and the handling of its outcome."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from graphsvd.api.checkpoint import Checkpoint
from graphsvd.api.progress import create_reporter
from graphsvd.errors import NotConverged
from graphsvd.inputs import arguments, devices
from graphsvd.inputs.sources import Source
from graphsvd.interface.indexing import Array
from graphsvd.solvers.accuracy import Accuracy
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.solution import Solution
from graphsvd.storage import atomic

DEFAULT_MAX_PRODUCTS = 2_000_000  # The benchmark matrices take under 2,000 products, and a flat spectrum 20,000.


def create_solver_options(
    tol: Any, max_products: Any, seed: Any, checkpoint: atomic.PathLike | None = None
) -> SolverOptions:
    """Validate the options, before the matrix is read."""
    if checkpoint is not None:
        atomic.check_writable([checkpoint])
    if max_products is not None:
        max_products = arguments.check_integer("max_products", max_products, 1)
    rng = arguments.create_generator(seed)
    return SolverOptions(arguments.check_tolerance(tol), max_products or DEFAULT_MAX_PRODUCTS, rng)


@contextmanager
def monitor_solve(
    options: SolverOptions,
    progress: Any,
    checkpoint: atomic.PathLike | None,
    k: int | float,
    dtype: np.dtype,
    problem_options: Mapping[str, Any],
) -> Iterator[SolverOptions]:
    """Yield `options` with the progress reporter and the checkpoint attached.

    A checkpoint resumes only a solve with the same k, tolerance, `problem_options` and dtype.
    """
    identity = {"k": k, "tol": Accuracy.from_dtype(dtype, options.tol).tol, **problem_options, "dtype": dtype}
    store = None if checkpoint is None else Checkpoint(checkpoint, identity)
    with create_reporter(progress) as report_progress:
        yield replace(options, report_progress=report_progress, checkpoint=store)


def report_outcome(solution: Solution, options: SolverOptions) -> int:
    """Send the final progress report, and return the number of pairs that meet the tolerance."""
    magnitudes, residuals = np.abs(solution.values), solution.residuals
    is_verified = Accuracy.from_dtype(solution.V.dtype, options.tol).is_met(magnitudes, residuals)
    verified_count = len(magnitudes) if solution.converged else int(is_verified.sum())
    with np.errstate(over="ignore"):  # A value past the rank may be subnormal.
        max_relative_residual = float(np.max(residuals / np.where(magnitudes, magnitudes, np.inf)))
    options.report_progress(solution.product_count, verified_count, len(magnitudes), max_relative_residual)
    return verified_count


def require_convergence(solution: Solution, options: SolverOptions, result: Any) -> None:
    """Report the outcome, and raise NotConverged with `result` if the solve did not converge."""
    verified_count = report_outcome(solution, options)
    if not solution.converged:
        is_out_of_products = solution.product_count >= options.max_products
        remedy = "raise max_products or tol" if is_out_of_products else "the products are too inexact for this tol"
        counts = f"{solution.product_count:,} products ({verified_count} of {len(solution.values)} verify)"
        raise NotConverged(f"not converged after {counts}: {remedy}", result)


def convert_initial_vectors(vectors: Array, length: int, source: Source) -> Array:
    """Truncate or pad an earlier result's vectors to `length` rows, for `source`. The solver verifies them."""
    vectors = devices.copy_to_host(vectors)[:length]
    vectors = np.nan_to_num(vectors if source.dtype.kind == "c" else vectors.real, posinf=0, neginf=0)
    return source.backend.copy_from_host(np.pad(vectors, ((0, length - len(vectors)), (0, 0))))
