"""`eigsh`: SciPy's signature and conventions on the solvers of `eigen`."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from graphsvd.api import drop_in, hermitian_input
from graphsvd.api.eigen import check_sigma, create_eigen_result
from graphsvd.api.eigenproblem import Eigenproblem
from graphsvd.api.solving import create_solver_options
from graphsvd.arpack import conventions, modes
from graphsvd.errors import InputError
from graphsvd.inputs import arguments
from graphsvd.inputs.sources import Source
from graphsvd.results.eigen_result import EigenResult
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.pencils.linear_systems import BlockFunction


def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """Return eigenvalues of A v = λ M v in ascending order, and their vectors, as `scipy.sparse.linalg.eigsh` does.

    Args:
        A: a real symmetric or complex Hermitian matrix, in any form that `graphsvd.eigen` takes on the host.
        k: from 1 to A's size.
        M: a positive definite matrix. With `sigma` it may be semidefinite, and in buckling mode indefinite.
        sigma: find the eigenvalues near this shift, by shift-invert. `which` then applies to the values of `mode`.
        which: "LM" or "SM" for the largest or smallest magnitude, "LA" or "SA" for the largest or smallest values,
            and "BE" for half from each end.
        v0: seeds the random start, in place of `rng`.
        ncv: validated, but the block solver chooses the size of its basis.
        maxiter: raise an error after the work of about this many restarts.
        tol: residuals are at most tol · |λ|. 0 or a negative number means machine precision.
        return_eigenvectors: False returns only the values, in the order that SciPy then uses.
        Minv: multiplies by M⁻¹, in place of a factorization.
        OPinv: multiplies by (A − sigma · M)⁻¹, in place of a factorization.
        mode: with `sigma`, "normal" selects by 1 / (λ − sigma), "buckling" by λ / (λ − sigma), and "cayley" by
            (λ + sigma) / (λ − sigma).
        rng: an integer, a Generator or a RandomState. None is seed 0.
    """
    which = conventions.check_choice("which", which, ("LM", "SM", "LA", "SA", "BE"))
    sigma = None if sigma is None else check_sigma(sigma)
    mode = "normal" if sigma is None else conventions.check_choice("mode", mode, ("normal", "buckling", "cayley"))
    if mode != "normal" and sigma == 0:
        raise InputError(f"mode={mode!r} needs a sigma other than 0")
    if OPinv is not None and sigma is None:
        raise InputError("OPinv needs sigma")
    if Minv is not None and (M is None or sigma is not None):
        raise InputError("Minv needs M, and cannot be combined with sigma")
    relative_residual = drop_in.convert_tolerance(0 if isinstance(tol, Real) and float(tol) < 0 else tol, squared=False)

    with arguments.configure_threads(None), conventions.convert_convergence_errors():
        source = hermitian_input.check_hermitian(conventions.resolve_host_input(A, "eigen"), may_symmetrise=True)
        problem = Eigenproblem(
            source,
            shifted_inverse=_convert_inverse("OPinv", OPinv, source),
            mass_inverse=_convert_inverse("Minv", Minv, source),
        )
        if M is not None:
            mass = conventions.resolve_host_input(M, "eigen")
            problem = replace(problem, M=hermitian_input.resolve_mass(mass, source, may_symmetrise=True))
        size, k = source.shape[0], conventions.convert_integral(k)
        if source.is_array and arguments.check_integer("k", k, 1) > size:
            warnings.warn(f"k is more than the matrix's size, so all {size} pairs are returned", RuntimeWarning, 2)
            k = size
        k = arguments.check_rank(k, source.shape)
        if ncv is not None:
            reason = ", which is more than k"
            arguments.check_integer("ncv", conventions.convert_integral(ncv), min(k + 1, size), why=reason)
        generator = drop_in.create_generator(rng) if v0 is None else conventions.create_generator_from_vector(v0, size)
        max_products = conventions.convert_iteration_limit(maxiter, k, source, products_per_step=1)

        def solve(options: SolverOptions, start: EigenResult | None = None) -> EigenResult:
            solution = modes.solve_request(problem, k, which, sigma, mode, options, start)
            return create_eigen_result(solution, source, modes.RESULT_LABELS[which], options)

        options = create_solver_options(relative_residual, max_products, generator)
        values, vectors = drop_in.solve_to_best_accuracy(solve, options)

    ascending = np.argsort(values, kind="stable")
    if return_eigenvectors:
        return values[ascending], vectors[:, ascending]
    return values[ascending] if sigma is not None else _sort_by_rising_priority(values[ascending], which)


def _convert_inverse(name: str, inverse: Any, source: Source) -> BlockFunction | None:
    if inverse is None:
        return None
    operator = aslinearoperator(inverse)
    if operator.shape != source.shape:
        raise InputError(f"{name} must have A's shape {source.shape}, not {operator.shape}")

    def multiply(B: np.ndarray) -> np.ndarray:
        # SuperLU rejects a right side of another precision than its factors, and a function may overwrite its argument.
        dtype = source.dtype if B.dtype.kind == source.dtype.kind else B.dtype
        return np.asarray(operator.matmat(B.astype(dtype)), B.dtype)

    return multiply


def _sort_by_rising_priority(ascending: np.ndarray, which: str) -> np.ndarray:
    """Without vectors, ARPACK returns the value that `which` ranks first in the last position."""
    if which in ("LM", "SM"):
        ascending = ascending[np.argsort(np.abs(ascending), kind="stable")]
    return ascending[::-1] if which in ("SM", "SA") else ascending
