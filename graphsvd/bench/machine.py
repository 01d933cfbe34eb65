"""Describe the machine that runs a benchmark."""

import platform
import timeit
from importlib import metadata
from typing import Any

import numpy as np
import psutil
from llvmlite import binding
from threadpoolctl import threadpool_info

from graphsvd.backends.cpu.runtime import memory, threads

PACKAGES = ("graphsvd", "numpy", "scipy", "numba", "scikit-learn", "fbpca", "primme")
STREAM_BYTES = 2**30  # The bandwidth is measured on this much memory, which exceeds any CPU cache.


def describe_machine() -> dict[str, Any]:
    installed_versions = {package.name: package.version for package in metadata.distributions()}
    blas_libraries = {
        f"{library['internal_api']} {library['version']} ({library.get('architecture')})"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    logical_core_count = psutil.cpu_count() or 1
    return {
        "cpu": f"{binding.get_host_cpu_name()} ({platform.machine()})",
        "cores": threads.get_usable_core_count(),
        "threads_per_core": logical_core_count // (psutil.cpu_count(logical=False) or logical_core_count),
        "memory_bytes": memory.get_memory_limit(),
        "system": platform.system(),
        "blas": sorted(blas_libraries),
        "versions": {"python": platform.python_version()}
        | {name: installed_versions[name] for name in PACKAGES if name in installed_versions},
    }


def measure_bandwidth(thread_count: int) -> float:
    """Return the bytes per second that `thread_count` threads read from memory."""
    stream = np.empty(min(STREAM_BYTES, memory.get_memory_limit() // 8) // 8, np.int64)
    parts = np.array_split(stream, thread_count)

    def read_parts() -> None:
        threads.map_tasks(lambda index: parts[index].max(), thread_count)

    with threads.limit_threads(thread_count):
        # Writing in parallel spreads the pages over the NUMA nodes of the threads.
        threads.map_tasks(lambda index: parts[index].fill(1), thread_count)
        return stream.nbytes / min(timeit.repeat(read_parts, number=1, repeat=4))
