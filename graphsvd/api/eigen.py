"""`eigen`: its arguments and its result."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

import numpy as np

from graphsvd import dtypes
from graphsvd.api import hermitian_input, solving
from graphsvd.api.connected_components import find_components
from graphsvd.api.eigenproblem import Eigenproblem
from graphsvd.api.progress import Step
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, devices
from graphsvd.inputs.sources import Source
from graphsvd.results.eigen_result import EigenResult
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.selection import SelectionRule
from graphsvd.solvers.solution import Solution
from graphsvd.storage.atomic import PathLike


def eigen(
    A: Any,
    k: int,
    which: Literal["largest", "smallest", "magnitude", "nearest"] | None = None,
    *,
    M: Any = None,
    sigma: float | None = None,
    weight: str | None = None,
    tol: float | None = None,
    max_products: int | None = None,
    start: EigenResult | None = None,
    checkpoint: PathLike | None = None,
    device: devices.Device = None,
    threads: int | None = None,
    seed: int | np.random.Generator | None = 0,
    progress: bool | Callable[[Step], Any] | None = None,
    **reading: Unpack[ReadOptions],
) -> EigenResult:
    """Return k eigenpairs of A v = λ M v, for a real symmetric or complex Hermitian A, with their true residuals.

    Args:
        A: anything that `svd` takes. A LinearOperator needs only its matvec.
        k: the number of eigenpairs.
        which: "largest" (the default) and "smallest" compare signed values, and "magnitude" selects the largest |λ|.
        M: a positive definite mass matrix, by default the identity. The vectors are M-orthonormal. A semidefinite M
            is allowed with `sigma` or "smallest".
        sigma: return the eigenvalues nearest to this shift, the nearest first. It factorizes A − sigma · M.
        weight: "degree" divides each entry by the square roots of its row's and its column's sums.
        tol: the largest residual, relative to |λ|. 1e-8 in double precision and 1e-5 in single.
        max_products: raise NotConverged after about this many products with a vector.
        start: an earlier result. Its pairs are kept where they still verify.
        checkpoint: a file to save the solve in as it runs, and to resume from if it exists.
        device: "cuda" solves on a GPU and returns host arrays. By default a CuPy matrix is solved on its GPU, and gives
            CuPy arrays, and any other matrix is solved on the CPU.
        threads: the thread count. By default, the number of cores that the process may use.
        seed: the same seed gives bitwise identical results at any number of threads.
        progress: True for a bar, or a function that receives a `Step` after each step.
        reading: options of `graphsvd.read`. `symmetric=True` is for an edge list that lists each edge once.
    """
    rule = _check_which(which, sigma)
    sigma = None if sigma is None else check_sigma(sigma)
    if weight not in (None, "degree"):
        raise InputError(f"weight must be 'degree', the only weighting that keeps a matrix symmetric, not {weight!r}")
    if not (start is None or isinstance(start, EigenResult)):
        raise InputError(f"start must be a result of eigen, not {type(start).__name__}")
    if (M is not None or sigma is not None) and (start is not None or checkpoint is not None):
        raise InputError("start and checkpoint cannot be combined with M or sigma")
    if devices.is_on_gpu(M) and not devices.is_on_gpu(A) and device != "cuda":
        raise InputError("M is on a GPU, but A is not. Pass device='cuda', or copy M with M.get()")
    options = solving.create_solver_options(tol, max_products, seed, checkpoint)
    which = "nearest" if sigma is not None else which or "largest"
    with arguments.configure_threads(threads), devices.open_source(A, device, **reading) as source:
        source, k = hermitian_input.check_hermitian(source), arguments.check_rank(k, source.shape)
        mass = None if M is None else hermitian_input.resolve_mass(devices.copy_to_host(M), source)
        problem = Eigenproblem(source.apply_weighting(weight)[0], mass)
        with solving.monitor_solve(options, progress, checkpoint, k, source.dtype, {"which": which}) as options:
            if sigma is None:
                solution = problem.solve_extreme(k, rule, options, start)
            else:
                solution = problem.solve_near_shift(k, sigma, rule, options)
            return create_eigen_result(solution, source, which, options, weight)


def check_sigma(sigma: Any) -> float:
    value = np.asarray(sigma)
    if value.size != 1 or value.dtype.kind not in "iufc" or value.imag.any() or not np.isfinite(value).all():
        raise InputError(f"sigma must be a finite real number, not {sigma!r}")
    return float(value.real.item())


def _check_which(which: Any, sigma: Any) -> SelectionRule:
    """With a shift, the rule applies to 1 / (λ − sigma)."""
    if sigma is not None:
        if which not in (None, "nearest"):
            raise InputError(f"which={which!r} cannot be combined with sigma, which selects the nearest eigenvalues")
        return SelectionRule.MAGNITUDE
    if which not in [None, *(rule.value for rule in SelectionRule)]:
        raise InputError(f"which must be 'largest', 'smallest', 'magnitude' or, with sigma, 'nearest', not {which!r}")
    return SelectionRule(which or "largest")


def create_eigen_result(
    solution: Solution, source: Source, which: str, options: SolverOptions, weight: str | None = None
) -> EigenResult:
    """Return the result for `source` before weighting, or raise NotConverged with it."""
    source.backend.normalise_phases(solution.V)
    values, residuals = (
        source.export_values(dtypes.apply_scale_factor(scaled, solution.scale_factor, source.dtype))
        for scaled in (solution.values, solution.residuals)
    )
    result = EigenResult(
        values=values,
        vectors=source.export_vectors(solution.V),
        residuals=residuals,
        converged=solution.converged,
        products=solution.product_count,
        which=which,
        ids=source.column_ids if source.row_ids is None else source.row_ids,
        description=source.description,
        weight=weight,
        component_count=find_components(source).count if weight == "degree" else None,
    )
    solving.require_convergence(solution, options, result)
    return result
