"""`pcafast` and `diffsnorm`."""

from typing import Any, Unpack

import numpy as np

from graphsvd import dtypes
from graphsvd.api import solving
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, devices, resolution
from graphsvd.interface.indexing import COLUMNS, ROWS, Array, Shape
from graphsvd.interface.standardisation import standardise_operator
from graphsvd.solvers import power, randomized
from graphsvd.solvers.randomized import SketchOptions


def check_sketch_options(shape: Shape, k: Any, its: Any, l: Any) -> SketchOptions:
    k = arguments.check_rank(k, shape)
    l = k + 2 if l is None else arguments.check_integer("l", l, k, why=", which is k")
    return SketchOptions(k, arguments.check_integer("its", its, 0), l)


def pcafast(
    A: Any,
    k: int = 6,
    raw: bool = False,
    its: int = 2,
    l: int | None = None,
    threads: int | None = None,
    seed: Any = 0,
    *,
    device: devices.Device = None,
    **reading: Unpack[ReadOptions],
) -> tuple[Array, Array, Array]:
    """U, S and V such that U S Vᴴ is a nearly optimal rank-k approximation of A with its column means removed.

    `raw` leaves the means in. `its` power iterations run on a random block of `l` vectors, k + 2 by default.
    The smaller singular values are not converged: `svd` and `pca` converge them. `device` is as in `svd`.
    """
    options = solving.create_solver_options(None, None, seed)
    with arguments.configure_threads(threads), devices.open_source(A, device, **reading) as source:
        sketch = check_sketch_options(source.shape, k, its, l)
        solution = randomized.compute_svd(source, sketch, options, center=not raw, scale=False, verify=False)
        source.backend.normalise_phases(solution.V, solution.U)
        S = np.diag(dtypes.apply_scale_factor(solution.values, solution.scale_factor, source.dtype))
        return source.export_vectors(solution.U), source.export_values(S), source.export_vectors(solution.V)


def diffsnorm(
    A: Any,
    U: Any,
    S: Any,
    V: Any,
    raw: bool = False,
    its: int = 20,
    threads: int | None = None,
    seed: Any = 0,
    **reading: Unpack[ReadOptions],
) -> float:
    """Estimate ‖A − U S Vᴴ‖₂ from below by `its` power iterations, with A's column means removed unless `raw`."""
    its, rng = arguments.check_integer("its", its, 1), arguments.create_generator(seed)
    A, U, S, V = map(devices.copy_to_host, (A, U, S, V))
    U, S, V = np.asarray(U), np.diag(S) if np.ndim(S) == 1 else np.asarray(S), np.asarray(V)
    with arguments.configure_threads(threads):
        source = resolution.resolve_input(A, **reading)
        if S.ndim != 2 or U.shape != (source.shape[0], S.shape[0]) or V.shape != (source.shape[1], S.shape[1]):
            raise InputError(f"U {U.shape}, S {S.shape} and V {V.shape} do not multiply to A's shape, {source.shape}")
        dtype = np.result_type(source.dtype, *(dtypes.get_working_dtype(factor.dtype) for factor in (U, S, V)))
        if not all(np.isfinite(factor).all() for factor in (U, S, V)):
            raise InputError("U, S or V holds NaN or infinity")
        operator, _ = standardise_operator(source.create_operator(), center=not raw, scale=False)
        S = S / operator.scale_factor

        def multiply_operator(axis: int, x: np.ndarray) -> np.ndarray:
            if x.dtype.kind == "c" and operator.dtype.kind != "c":
                return multiply_operator(axis, x.real) + 1j * multiply_operator(axis, x.imag)
            return operator.multiply_columns(axis, x[:, None].astype(operator.dtype))[:, 0]

        def multiply_difference(x: np.ndarray) -> np.ndarray:
            return multiply_operator(ROWS, x) - U @ (S @ (x.conj() @ V).conj())

        def multiply_adjoint_difference(y: np.ndarray) -> np.ndarray:
            return multiply_operator(COLUMNS, y) - V @ (y.conj() @ U @ S).conj()

        x = power.create_gaussian_vector(len(V), dtype, rng)
        norm = power.estimate_spectral_norm([multiply_difference, multiply_adjoint_difference], x, its)
        return operator.scale_factor * norm
