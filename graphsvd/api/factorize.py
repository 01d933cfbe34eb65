"""`svd` and `pca`."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal, Unpack

import numpy as np

from graphsvd import dtypes
from graphsvd.api import solving
from graphsvd.api.progress import Step
from graphsvd.api.randomized import check_sketch_options
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, devices
from graphsvd.inputs.sources import Source
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.results.result import Result
from graphsvd.solvers import randomized, singular_values, smallest_singular_values
from graphsvd.solvers.options import SolverOptions
from graphsvd.solvers.solution import Solution
from graphsvd.storage.atomic import PathLike
from graphsvd.weighting import Weighting

# The products that the smallest values take grow with the condition number, so a hopeless solve must end sooner.
DEFAULT_SMALLEST_MAX_PRODUCTS = 500_000


def svd(
    A: Any,
    k: int | float,
    *,
    which: Literal["largest", "smallest"] = "largest",
    center: bool = False,
    scale: bool = False,
    weight: str | None = None,
    method: Literal["block", "randomized"] = "block",
    tol: float | None = None,
    max_products: int | None = None,
    start: Result | None = None,
    checkpoint: PathLike | None = None,
    its: int = 2,
    l: int | None = None,
    device: devices.Device = None,
    threads: int | None = None,
    seed: int | np.random.Generator | None = 0,
    progress: bool | Callable[[Step], Any] | None = None,
    **reading: Unpack[ReadOptions],
) -> Result:
    """Return the k largest or smallest singular triplets of A, with their true residuals.

    Args:
        A: a SciPy sparse matrix, a NumPy array, a frame, a path, a LinearOperator, a Graph, a Dask array, an AnnData
            object, a networkx graph, a CuPy array or sparse matrix, or what `read` returns.
        k: the number of triplets or, between 0 and 1, the fraction of the variance that they must explain.
        which: "largest" returns the values in descending order, and "smallest" in ascending order.
        center: subtract each column's mean.
        scale: divide each column by its standard deviation.
        weight: "ppmi", "tfidf", "logentropy", "lognorm" or "degree", applied before centring and scaling.
        method: "block" solves to `tol`. "randomized" is `pcafast`, a fixed amount of work.
        tol: the largest residual, relative to its singular value. 1e-8 in double precision and 1e-5 in single.
        max_products: raise NotConverged after about this many products with a vector.
        start: an earlier result. Its triplets are kept where they still verify.
        checkpoint: a file to save the solve in as it runs, and to resume from if it exists.
        its: the randomized method's number of power iterations.
        l: the randomized method's number of random vectors, k + 2 by default.
        device: "cuda" solves on a GPU and returns host arrays. By default a CuPy matrix is solved on its GPU, and gives
            CuPy arrays, and any other matrix is solved on the CPU.
        threads: the thread count. By default, the number of cores that the process may use.
        seed: the same seed gives bitwise identical results at any number of threads.
        progress: True for a bar, or a function that receives a `Step` after each step.
        reading: options of `graphsvd.read`, such as `labels` or `exclude`, for a file or a frame.
    """
    if method not in ("block", "randomized"):
        raise InputError(f"method must be 'block' or 'randomized', not {method!r}")
    if method == "randomized" and (start is not None or checkpoint is not None):
        raise InputError("start and checkpoint need method='block'")
    if not (start is None or isinstance(start, Result)):
        raise InputError(f"start must be a result of svd or pca, not {type(start).__name__}")
    if which not in ("largest", "smallest"):
        raise InputError(f"which must be 'largest' or 'smallest', not {which!r}")
    if which == "smallest":
        if method != "block" or start is not None or checkpoint is not None:
            raise InputError("which='smallest' cannot be combined with method='randomized', start or checkpoint")
        max_products = DEFAULT_SMALLEST_MAX_PRODUCTS if max_products is None else max_products
    options = solving.create_solver_options(tol, max_products, seed, checkpoint)
    center, scale = bool(center), bool(scale)
    with arguments.configure_threads(threads), devices.open_source(A, device, **reading) as source:
        sketch = check_sketch_options(source.shape, k, its, l) if method == "randomized" else None
        k, problem_options = _check_rank_or_ratio(k, source), {"center": center, "scale": scale}
        with solving.monitor_solve(options, progress, checkpoint, k, source.dtype, problem_options) as options:
            if which == "smallest":
                return factorize_smallest(source, k, options, center, scale, weight)
            if sketch is None:
                return factorize(source, k, options, center, scale, weight, start)
            source, weighting = source.apply_weighting(weight)
            solution = randomized.compute_svd(source, sketch, options, center, scale, verify=True)
            solving.report_outcome(solution, options)
            return _create_result(solution, source, weighting)


def pca(
    A: Any,
    k: int | float,
    *,
    which: Literal["largest", "smallest"] = "largest",
    center: bool = True,
    scale: bool = False,
    weight: str | None = None,
    method: Literal["block", "randomized"] = "block",
    tol: float | None = None,
    max_products: int | None = None,
    start: Result | None = None,
    checkpoint: PathLike | None = None,
    its: int = 2,
    l: int | None = None,
    device: devices.Device = None,
    threads: int | None = None,
    seed: int | np.random.Generator | None = 0,
    progress: bool | Callable[[Step], Any] | None = None,
    **reading: Unpack[ReadOptions],
) -> Result:
    """`svd` with `center=True`. The components are `result.Vt`, and the rows' coordinates `result.scores`."""
    return svd(
        A, k, which=which, center=center, scale=scale, weight=weight, method=method, tol=tol,
        max_products=max_products, start=start, checkpoint=checkpoint, its=its, l=l, device=device, threads=threads,
        seed=seed, progress=progress, **reading,
    )  # fmt: skip


if svd.__doc__ and pca.__doc__:  # `python -OO` removes docstrings.
    pca.__doc__ += "\n" + svd.__doc__.partition("\n")[2]


def factorize(
    source: Source,
    k: int | float,
    options: SolverOptions,
    center: bool = False,
    scale: bool = False,
    weight: str | None = None,
    start: Result | None = None,
    needs_left_vectors: bool = True,
) -> Result:
    """`svd` of a validated matrix, on the caller's threads. Without `needs_left_vectors`, U may have no rows."""
    k, initial_vectors = _check_rank_or_ratio(k, source), None
    source, weighting = source.apply_weighting(weight)
    if start is not None:
        initial_vectors = {
            ROWS: solving.convert_initial_vectors(start.U, source.shape[ROWS], source),
            COLUMNS: solving.convert_initial_vectors(start.Vt.conj().T, source.shape[COLUMNS], source),
        }
    solution = singular_values.compute_svd(source, k, options, center, scale, initial_vectors, needs_left_vectors)
    result = _create_result(solution, source, weighting)
    solving.require_convergence(solution, options, result)
    return result


def factorize_smallest(
    source: Source,
    k: int | float,
    options: SolverOptions,
    center: bool = False,
    scale: bool = False,
    weight: str | None = None,
) -> Result:
    """`factorize` for the k smallest triplets."""
    rank = arguments.check_rank(k, source.shape)
    source, weighting = source.apply_weighting(weight)
    solution = smallest_singular_values.compute_smallest_triplets(source, rank, options, center, scale)
    result = _create_result(solution, source, weighting)
    solving.require_convergence(solution, options, result)
    return result


def _check_rank_or_ratio(k: Any, source: Source) -> int | float:
    if not isinstance(k, Real) or isinstance(k, Integral):
        return arguments.check_rank(k, source.shape)
    if not 0 < float(k) < 1:
        raise InputError(f"k must be an integer, or a share of the variance between 0 and 1, not {k!r}")
    return float(k)


def _create_result(solution: Solution, source: Source, weighting: Weighting | None) -> Result:
    source.backend.normalise_phases(solution.V, solution.U)
    V, mean, scale = solution.V, solution.standardisation.mean, solution.standardisation.scale
    s = dtypes.apply_scale_factor(solution.values, solution.scale_factor, source.dtype)
    variance_ratios = solution.values**2 / (solution.squared_norm or np.inf)
    return Result(
        U=source.export_vectors(solution.U),
        s=source.export_values(s),
        Vt=source.export_vectors(V.conj() if V.dtype.kind == "c" else V).T,
        residuals=source.export_values(
            dtypes.apply_scale_factor(solution.residuals, solution.scale_factor, source.dtype)
        ),
        converged=solution.converged,
        products=solution.product_count,
        explained_variance_ratio=source.export_values(variance_ratios.astype(s.dtype)),
        row_ids=source.row_ids,
        column_ids=source.column_ids,
        mean=None if mean is None else source.export_values(mean),
        scale=None if scale is None else source.export_values(scale),
        weighting=weighting,
        description=source.description,
    )
