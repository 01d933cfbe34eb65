"""Limit BLAS to one thread during a solve, whatever the caller has set.

Idle BLAS threads spin on the cores that the kernels need, and BLAS results depend on the thread count. MKL, and
OpenBLAS built on OpenMP, keep a count for each thread. Other libraries keep one for the process. threadpoolctl finds
the libraries, but its limits have no effect while another thread holds one, so their setters are called directly.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

from graphsvd.backends.cpu.runtime import threads

type Setter = Callable[[int], int]  # It sets a library's thread count, and returns the previous setting.


class _Setters(NamedTuple):
    per_thread: list[Setter]
    per_process: list[Setter]


def _exchange_count(get_count: Callable[[], int], set_count: Callable[[int], Any], thread_count: int) -> int:
    previous_count = get_count()
    if previous_count != thread_count:
        set_count(thread_count)
    return previous_count


def _find_thread_setter(library: Any) -> Setter | None:
    dynlib = library.dynlib
    if library.internal_api == "mkl":
        return dynlib.MKL_Set_Num_Threads_Local
    uses_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    if uses_openmp and hasattr(dynlib, "omp_set_num_threads"):
        return partial(_exchange_count, dynlib.omp_get_max_threads, dynlib.omp_set_num_threads)
    return None


def _find_process_setter(library: Any) -> Setter:
    dynlib = library.dynlib
    if library.internal_api == "openblas":
        getter = next(name for name in library.check_symbols if hasattr(dynlib, name))
        return partial(_exchange_count, getattr(dynlib, getter), getattr(dynlib, getter.replace("_get_", "_set_")))
    return partial(_exchange_count, library.get_num_threads, library.set_num_threads)


@cache
def _find_setters() -> _Setters:
    setters = _Setters([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if setter := _find_thread_setter(library):
            setters.per_thread.append(setter)
        else:
            setters.per_process.append(_find_process_setter(library))
    return setters


class _ProcessLimit:
    """Applies the lowest count that any thread requests, and restores the original counts after the last request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[int, int] = {}  # The keys are thread identifiers.
        self._original_counts: list[int] = []

    @contextmanager
    def request_limit(self, thread_count: int) -> Iterator[None]:
        outer_count = self._requests.get(threading.get_ident())
        try:
            self._replace_request(thread_count)
            yield
        finally:
            self._replace_request(outer_count)

    def _replace_request(self, thread_count: int | None) -> None:
        """Replace the calling thread's request. None removes it."""
        setters = _find_setters().per_process
        with self._lock:
            self._requests.pop(threading.get_ident(), None)
            if thread_count:
                self._requests[threading.get_ident()] = thread_count
            if self._requests:
                previous_counts = [setter(min(self._requests.values())) for setter in setters]
                self._original_counts = self._original_counts or previous_counts
            else:
                for setter, original_count in zip(setters, self._original_counts, strict=False):
                    setter(original_count)
                self._original_counts = []


_process_limit = _ProcessLimit()
if hasattr(os, "register_at_fork"):  # A child process inherits the requests and the lock, but not their threads.
    os.register_at_fork(after_in_child=lambda: globals().update(_process_limit=_ProcessLimit()))


@contextmanager
def _limit_current_thread(thread_count: int) -> Iterator[None]:
    previous_counts = [(setter, setter(thread_count)) for setter in _find_setters().per_thread]
    try:
        with threads.set_worker_context(partial(_limit_current_thread, 1)):
            yield
    finally:
        for setter, previous_count in reversed(previous_counts):  # Two libraries may share one OpenMP runtime.
            setter(previous_count)


@contextmanager
def limit_to_one_thread(enabled: bool = True) -> Iterator[None]:
    """Run the enclosed work, including its `threads.map_tasks` calls, with single-threaded BLAS.

    If not `enabled`, BLAS gets graphsvd's thread count instead, unless a concurrent solve limits the process to one.
    """
    thread_count = 1 if enabled else threads.get_thread_count()
    with _process_limit.request_limit(thread_count), _limit_current_thread(thread_count):
        yield
