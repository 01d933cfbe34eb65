"""Detect unreliable timings: load from other processes, a wide spread of the runs, or more threads than cores."""

import os
import statistics
import time
from collections.abc import Sequence
from typing import Any

import psutil

MAX_SPREAD = 0.15  # With a wider spread, a ratio of two times cannot resolve a change of 25%.
# The cores that other processes may keep busy, and as many again for each core that the trial leaves idle.
# The resolution of the system's CPU accounting is about 0.05 cores.
MAX_OTHER_LOAD = 0.2
BUSY_STATES = ("user", "nice", "system", "irq", "softirq", "steal")  # A hypervisor gave "steal" time to other guests.


class LoadMeter:
    """Measures how many of this process's cores other processes keep busy, on average since its creation."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()
        self._start_cpu_seconds = _get_other_cpu_seconds()

    def measure_load(self) -> float:
        cpu_seconds = _get_other_cpu_seconds() - self._start_cpu_seconds
        return max(0.0, cpu_seconds / (time.perf_counter() - self._start_time))


def _get_core_times() -> list[Any]:
    """Return the CPU times of the cores in this process's affinity mask."""
    core_times = psutil.cpu_times(percpu=True)
    allowed_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(core_times))
    return [times for core, times in enumerate(core_times) if core in allowed_cores]


def _get_other_cpu_seconds() -> float:
    busy_seconds = sum(getattr(times, state, 0) for times in _get_core_times() for state in BUSY_STATES)
    return busy_seconds - time.process_time()


def compute_spread(times: Sequence[float]) -> float | None:
    """Return the interquartile range of `times` divided by their median, or None for a single run."""
    if len(times) < 2:
        return None
    sorted_times, quarter = sorted(times), len(times) // 4
    return (sorted_times[-1 - quarter] - sorted_times[quarter]) / statistics.median(sorted_times)


def list_warnings(times: Sequence[float], other_load: float, thread_count: int, core_count: int) -> list[str]:
    """Return the reasons why `times` are unreliable."""
    warnings = []
    if thread_count > core_count:
        warnings.append(f"more threads than the {core_count} usable cores")
    idle_core_count = max(0, len(_get_core_times()) - thread_count)
    if other_load > MAX_OTHER_LOAD * (1 + idle_core_count):
        warnings.append(f"other processes kept {other_load:.1f} cores busy")
    if (spread := compute_spread(times)) and spread > MAX_SPREAD:
        warnings.append(f"its runs spread by {spread:.0%}")
    return warnings
