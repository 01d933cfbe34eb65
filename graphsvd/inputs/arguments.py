"""Validation of the arguments that the public functions share."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime import blas, threads
from graphsvd.errors import InputError


def check_integer(name: str, value: Any, low: int, high: int | None = None, why: str = "") -> int:
    """Return `value` as an int from `low` to `high`. `why` follows the allowed range in the error message."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be an integer, not {value!r}")
    if int(value) < low or (high is not None and int(value) > high):
        allowed = f"at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be {allowed}{why}, not {value}")
    return int(value)


def check_rank(k: Any, shape: tuple[int, int]) -> int:
    return check_integer("k", k, 1, min(shape), f" for a {shape[0]} × {shape[1]} matrix")


def check_tolerance(tol: Any) -> float | None:
    if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < 1):
        raise InputError(f"tol must be at least 0 and less than 1, not {tol!r}")
    return None if tol is None else float(tol)


def create_generator(seed: Any) -> np.random.Generator:
    """`seed` may also be a RandomState or the `np.random` module, whose state is then advanced."""
    if isinstance(seed, np.random.RandomState) or seed is np.random:
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be an integer that is not negative, a Generator or None, not {seed!r}") from error


@contextmanager
def configure_threads(thread_count: int | None) -> Iterator[None]:
    """Run on `thread_count` threads of our pool, with BLAS limited to one thread so that it does not compete."""
    with threads.limit_threads(thread_count), blas.limit_to_one_thread():
        yield
