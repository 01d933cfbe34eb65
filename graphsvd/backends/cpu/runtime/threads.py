"""Set the thread count, and run a kernel or a Python function on that many threads.

Numba's `parallel=True` is not used. Under OpenMP it kills a forked child, and otherwise it aborts the process when
two threads call it at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from graphsvd import profiling
from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import limits, scheduler
from graphsvd.backends.cpu.runtime.scheduler import FIRST_JOB, JOB_WORDS, MAX_THREADS
from graphsvd.backends.cpu.runtime.thread_pool import ThreadPool
from graphsvd.backends.cpu.runtime.work_queue import ParallelKernel
from graphsvd.errors import InputError

TASKS_PER_THREAD = 2  # By default, fewer tasks do not repay moving their data to another core.
RANGE_BYTES = 2**20  # NumPy work on this many bytes stays in cache, and outweighs its time under the GIL.
MAX_TASKS_PER_THREAD = 8192  # This limits one call of compiled code, as Python handles Ctrl-C only between calls.
LOG_DRAIN_LENGTH = scheduler.MAX_LOGGED_LAUNCHES // 8  # The rest is for the launches of one compiled call.

type ContextFactory = Callable[[], AbstractContextManager[None]]

_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)
_worker_context: ContextVar[ContextFactory] = ContextVar("worker_context", default=nullcontext)


class _WorkerGroup(threading.local):
    """The work queue and the workers of one calling thread."""

    def __init__(self) -> None:
        self.queue = scheduler.create_work_queue()
        self.running_count = 1  # The threads below this index are running, unless HAS_EXITED_WORKER is set.
        self.profile: profiling.Profile | None = None

    def prepare_launch(self, thread_limit: int) -> tuple[np.ndarray, int]:
        """Start the workers for launches on at most `thread_limit` threads. Return the queue and the thread count."""
        queue, profile = self.queue, profiling.get_active_profile()
        if profile is not self.profile or (profile and queue.item(scheduler.LOG_LENGTH) > LOG_DRAIN_LENGTH):
            self._switch_profile(profile)
        if thread_limit <= 1:
            return queue, 1
        thread_count = min(get_thread_count(), thread_limit)
        if thread_count > self.running_count or queue.item(scheduler.HAS_EXITED_WORKER):
            self._start_missing_workers(thread_count)
        return queue, thread_count

    def release_workers(self) -> None:
        """Send spinning workers to sleep, which frees their cores."""
        self.queue[scheduler.RELEASE_COUNT] += 1

    def _start_missing_workers(self, thread_count: int) -> None:
        self.queue[scheduler.HAS_EXITED_WORKER] = 0
        self.running_count = 1
        for thread_index in range(1, thread_count):
            flag = scheduler.FIRST_THREAD + thread_index * scheduler.THREAD_WORDS + scheduler.IS_RUNNING
            if not self.queue[flag]:
                self.queue[flag] = 1
                if not _pool.submit_task(partial(scheduler.run_worker_loop, self.queue, thread_index)):
                    self.queue[flag] = 0
                    return  # The other threads steal the missing ones' tasks, with identical results.
            self.running_count += 1

    def _switch_profile(self, profile: profiling.Profile | None) -> None:
        """Move the logged launches to the current profile, and log later ones for `profile`."""
        if self.profile:
            for nanoseconds, task_count, thread_limit in scheduler.drain_log(self.queue):
                self.profile.add_launch(profiling.Launch(nanoseconds / 1e9, task_count, thread_limit))
        if profile and profile is not self.profile:
            profile.exit_stack.callback(self._switch_profile, None)
        self.profile = profile
        self.queue[scheduler.CLOCK_FUNCTION] = scheduler.CLOCK_ADDRESS if profile else 0


_pool, _workers = ThreadPool(), _WorkerGroup()
if hasattr(os, "register_at_fork"):  # A child process inherits these objects, but not their threads.
    os.register_at_fork(after_in_child=lambda: globals().update(_pool=ThreadPool(), _workers=_WorkerGroup()))


def get_usable_core_count() -> int:
    """Return the default thread count."""
    return min(limits.get_core_limit(), MAX_THREADS)


def get_thread_count() -> int:
    """Return the number of threads that work in the current context may use."""
    return _thread_count.get() or get_usable_core_count()


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Run the enclosed work on `thread_count` threads. None keeps the current count."""
    if thread_count is not None and not (isinstance(thread_count, Integral) and 1 <= thread_count <= MAX_THREADS):
        raise InputError(f"threads must be an integer from 1 to {MAX_THREADS}, not {thread_count!r}")
    token = _thread_count.set(int(thread_count or get_thread_count()))
    try:
        yield
    finally:
        _thread_count.reset(token)


@contextmanager
def set_worker_context(create_context: ContextFactory) -> Iterator[None]:
    """Make the worker threads of the enclosed `map_tasks` calls run inside `create_context()`."""
    token = _worker_context.set(create_context)
    try:
        yield
    finally:
        _worker_context.reset(token)


class Job(NamedTuple):
    """A call of a parallel kernel. Each task should take 5 to 500 microseconds."""

    kernel: ParallelKernel
    task_count: int
    args: tuple[Any, ...]
    thread_limit: int  # More threads than this would not repay their overhead.


def run_kernel(kernel: ParallelKernel, task_count: int, *args: Any, thread_limit: int | None = None) -> None:
    """Run one job. By default, each thread gets at least TASKS_PER_THREAD tasks."""
    if thread_limit is None:
        thread_limit = task_count // TASKS_PER_THREAD
    run_jobs([Job(kernel, task_count, args, thread_limit)])


def run_jobs(jobs: Sequence[Job]) -> None:
    """Run up to MAX_LAUNCH_JOBS independent jobs with a single barrier."""
    assert len(jobs) <= scheduler.MAX_LAUNCH_JOBS
    queue, thread_count = _workers.prepare_launch(sum([job.thread_limit for job in jobs]))
    _store_jobs(queue, jobs)
    part_count = ceil_div(max([job.task_count for job in jobs]), MAX_TASKS_PER_THREAD * thread_count)
    for part in range(part_count):
        scheduler.run_thread(queue, 0, 1, len(jobs), thread_count, part, part_count)


def run_sequence(jobs: Sequence[Job]) -> None:
    """Run jobs in order, with a barrier after each.

    Short jobs share one call of compiled code. Python between them would be slow, as each job evicts it from the cache.
    """
    queue, thread_count = _workers.prepare_launch(max([job.thread_limit for job in jobs], default=1))
    task_count = max([job.task_count for job in jobs], default=0)
    batch_size = min(scheduler.MAX_STORED_JOBS, MAX_TASKS_PER_THREAD * thread_count // max(1, task_count))
    if batch_size < 2:
        for job in jobs:
            run_jobs([job])
        return
    for first in range(0, len(jobs), batch_size):
        batch = jobs[first : first + batch_size]
        _store_jobs(queue, batch)
        scheduler.run_thread(queue, 0, len(batch), 1, thread_count, 0, 1)


def _store_jobs(queue: np.ndarray, jobs: Sequence[Job]) -> None:
    for index, (kernel, task_count, args, thread_limit) in enumerate(jobs):
        kernel.store_job(queue, FIRST_JOB + index * JOB_WORDS, task_count, thread_limit, args)


def start_workers(thread_limit: int) -> tuple[np.ndarray, int]:
    """Start up to `thread_limit` threads. Return the work queue and the thread count for `work_queue.run_job`."""
    return _workers.prepare_launch(thread_limit)


def map_ranges[T](function: Callable[[slice], T], length: int, item_bytes: int, releases_gil: bool = False) -> list[T]:
    """Apply `map_tasks` to consecutive slices that cover `length` items. They do not depend on the thread count."""
    step = max(1, RANGE_BYTES // max(1, item_bytes))

    def run_task(task_index: int) -> T:
        return function(slice(task_index * step, min(length, (task_index + 1) * step)))

    return map_tasks(run_task, ceil_div(length, step), releases_gil)


def map_tasks[T](function: Callable[[int], T], task_count: int, releases_gil: bool = False) -> list[T]:
    """Return `[function(i) for i in range(task_count)]`, computed on several threads.

    A profile counts this as serial work, unless `releases_gil` states that a task spends nearly all of its time
    without the GIL, as a large BLAS call does.
    """
    with profiling.record_launch(task_count) if releases_gil else nullcontext():
        thread_count = min(get_thread_count(), task_count)
        if thread_count <= 1:
            return [function(task_index) for task_index in range(task_count)]
        return _map_on_threads(function, task_count, thread_count)


def _map_on_threads[T](function: Callable[[int], T], task_count: int, thread_count: int) -> list[T]:
    results: list[Any] = [None] * task_count
    pending_indices = list(reversed(range(task_count)))
    caller_thread_count, create_context = get_thread_count(), _worker_context.get()

    def run_pending_tasks() -> None:
        while True:
            try:
                task_index = pending_indices.pop()
            except IndexError:
                return
            results[task_index] = function(task_index)

    def run_worker(future: Future[None]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                with limit_threads(caller_thread_count), create_context():
                    run_pending_tasks()
            except BaseException as error:
                pending_indices.clear()
                future.set_exception(error)
            else:
                future.set_result(None)

    _workers.release_workers()
    futures: list[Future[None]] = [Future() for _ in range(thread_count - 1)]
    try:
        for future in futures:
            if not _pool.submit_task(partial(run_worker, future)):
                break
        run_pending_tasks()
    finally:
        pending_indices.clear()
        # Workers that have not started are cancelled, and the others are waited for.
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results
