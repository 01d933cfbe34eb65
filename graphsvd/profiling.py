"""Measure the phases and the parallel launches of a solve. Nothing is measured outside `record_profile`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from time import perf_counter
from typing import Any, NamedTuple, cast

from graphsvd.arithmetic import ceil_div

# A Python task that releases the GIL still holds it for about this long, to call NumPy a dozen times.
GIL_SECONDS_PER_TASK = 3e-5


class Launch(NamedTuple):
    """Work that runs without the GIL, is divided into tasks, and ends in a barrier."""

    seconds: float
    task_count: int
    thread_limit: int  # The launch would use at most this many threads on any machine.

    def estimate_seconds(self, core_count: int) -> float:
        """Return the time on `core_count` cores, given a time on one thread and tasks of equal length."""
        tasks_per_thread = ceil_div(self.task_count, min(core_count, self.thread_limit))
        return self.seconds * tasks_per_thread / self.task_count


@dataclass
class Profile:
    """Seconds and calls by phase, and the parallel launches. It is complete once `record_profile` has exited.

    A phase inside another counts towards the outer one. The key "parallel" has the totals of the launches.
    """

    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    calls: Counter[str] = field(default_factory=Counter)
    launches: list[Launch] = field(default_factory=list)
    is_in_phase: bool = False
    exit_stack: ExitStack = field(default_factory=ExitStack)  # Its callbacks add the launches of compiled code.

    def add_launch(self, launch: Launch) -> None:
        if launch.task_count:
            self.launches.append(launch)
            self.seconds["parallel"] += launch.seconds
            self.calls["parallel"] += 1

    def compute_speedup_bound(self, core_count: int, total_seconds: float) -> float:
        """Return an upper bound on the speedup on `core_count` cores, for a one-thread run of `total_seconds`.

        Each launch is divided as far as its task count and thread limit allow. All other time is serial, including
        Python tasks that hold the GIL. Barriers are free and memory bandwidth is unlimited in this model.
        """
        serial_seconds = max(0.0, total_seconds - sum(launch.seconds for launch in self.launches))
        return total_seconds / (serial_seconds + sum(launch.estimate_seconds(core_count) for launch in self.launches))


_active_profile: ContextVar[Profile | None] = ContextVar("active_profile", default=None)
get_active_profile = _active_profile.get


@contextmanager
def _activate_profile(profile: Profile | None) -> Iterator[None]:
    token = _active_profile.set(profile)
    try:
        yield
    finally:
        _active_profile.reset(token)


@contextmanager
def record_profile() -> Iterator[Profile]:
    """Profile the enclosed work of the calling thread."""
    profile = Profile()
    with _activate_profile(profile), profile.exit_stack:
        yield profile


@contextmanager
def record_launch(task_count: int) -> Iterator[None]:
    """Record the enclosed Python tasks as one launch. Launches and phases inside it are not recorded."""
    profile, start = get_active_profile(), perf_counter()
    with _activate_profile(None):
        yield
    if profile:
        seconds = max(0.0, perf_counter() - start - GIL_SECONDS_PER_TASK * task_count)
        profile.add_launch(Launch(seconds, task_count, task_count))


class _PhaseTimer:
    """A decorator that adds a function's time to a phase of the active profile."""

    def __init__(self, phase: str) -> None:
        self.phase = phase

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        @wraps(function)
        def call_timed(*args: Any, **options: Any) -> Any:
            profile = get_active_profile()
            if profile is None or profile.is_in_phase:
                return function(*args, **options)
            profile.is_in_phase = True
            start = perf_counter()
            try:
                return function(*args, **options)
            finally:
                profile.seconds[self.phase] += perf_counter() - start
                profile.calls[self.phase] += 1
                profile.is_in_phase = False

        return cast(Function, call_timed)


time_build = _PhaseTimer("build")
time_gather = _PhaseTimer("gather")
time_dense = _PhaseTimer("dense")
time_eigenproblem = _PhaseTimer("eigenproblem")
time_verification = _PhaseTimer("verify")
