"""The arguments and the exception that `svds` and `eigsh` share."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence

from graphsvd.errors import InputError, NotConverged
from graphsvd.inputs import arguments, devices, resolution
from graphsvd.inputs.sources import Source
from graphsvd.results.eigen_result import EigenResult
from graphsvd.solvers.accuracy import Accuracy

MIN_RESTART_STEPS = 20  # ARPACK's default basis has max(2k + 1, MIN_RESTART_STEPS) vectors.


class IterationLimitError(NotConverged, ArpackNoConvergence, np.linalg.LinAlgError):
    """It is also each exception that ARPACK and PROPACK raise, so that code written for SciPy catches it."""

    def __init__(self, message: str, result: Any = None) -> None:
        RuntimeError.__init__(self, message)  # The constructors of the base classes have different signatures.
        self.result = result
        self.eigenvalues, self.eigenvectors = np.empty(0), np.empty((0, 0))
        if isinstance(result, EigenResult):
            # A norm of 0 removes the residual floor, which penalty rows can inflate until any pair would pass.
            is_verified = Accuracy.from_dtype(result.vectors.dtype).is_met(result.values, result.residuals, 0.0)
            self.eigenvalues, self.eigenvectors = result.values[is_verified], result.vectors[:, is_verified]


@contextmanager
def convert_convergence_errors() -> Iterator[None]:
    try:
        yield
    except NotConverged as error:
        raise IterationLimitError(str(error).replace("max_products", "maxiter"), error.result) from None


def resolve_host_input(A: Any, alternative: str) -> Source:
    """`alternative` names the function that takes a matrix on a GPU."""
    if devices.is_on_gpu(A):
        raise InputError(f"SciPy's functions take host matrices. For a CuPy matrix, use graphsvd.{alternative}")
    return resolution.resolve_input(A)


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if not np.isscalar(value) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def convert_integral(value: Any) -> Any:
    """Return a float such as 6.0 or 1e3 as an int, as SciPy does. Any other value is unchanged."""
    return int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value


def create_generator_from_vector(v0: Any, length: int) -> np.random.Generator:
    """One vector cannot start a block, but callers pass `v0` to make a result reproducible. So it serves as a seed."""
    v0 = np.asarray(v0)
    if v0.dtype.kind not in "biufc" or v0.size != length:
        raise InputError(f"v0 must be a vector of {length} numbers, not {v0.dtype} of shape {v0.shape}")
    return arguments.create_generator(zlib.crc32(v0.tobytes()))


def convert_iteration_limit(maxiter: Any, k: int, source: Source, products_per_step: int) -> int | None:
    """Return the products in `maxiter` restarts of ARPACK, if each of its steps multiplied a whole block."""
    if maxiter is None:
        return None
    step_count = arguments.check_integer("maxiter", convert_integral(maxiter), 1) * max(2 * k + 1, MIN_RESTART_STEPS)
    return step_count * products_per_step * source.backend.get_block_width(source.dtype)
