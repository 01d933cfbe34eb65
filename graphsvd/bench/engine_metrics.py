"""Metrics of graphsvd's CPU back end beyond a solve's time: phases, gather throughput and speedup bounds."""

import heapq
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba.core import event

from graphsvd.backends.cpu.graph import slices
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.profiling import Profile, record_profile

PHASES = ("build", "gather", "dense", "eigenproblem", "verify")
BOUND_CORE_COUNTS = (16, 64)
IMBALANCE_THREAD_COUNT = 64


@contextmanager
def warm_up_solver(solve: Callable[[], Any], thread_count: int) -> Iterator[float]:
    """Solve once, and yield the seconds spent compiling. The enclosed block also runs on `thread_count` threads."""
    compile_times: list[float] = []
    with threads.limit_threads(thread_count):
        with event.install_timer("numba:compile", compile_times.append):
            solve()
        yield sum(compile_times)


def compute_speedup_bounds(profile: Profile, seconds: float) -> dict[int, float]:
    """Map each core count to the upper bound on the speedup of a one-thread solve that took `seconds`."""
    return {core_count: profile.compute_speedup_bound(core_count, seconds) for core_count in BOUND_CORE_COUNTS}


def measure_speedup_bounds(solve: Callable[[], Any]) -> dict[int, float]:
    with threads.limit_threads(1), record_profile() as profile:
        start = time.perf_counter()
        solve()
        seconds = time.perf_counter() - start
    return compute_speedup_bounds(profile, seconds)


def summarise_profile(A: Any, solver: str, profile: Profile, seconds: float) -> dict[str, Any]:
    """Return the metrics of a solve of the array or CSR matrix A that took `seconds`."""
    phases = {name: profile.seconds[name] for name in PHASES}
    metrics = {
        "phases": phases | {"other": seconds - sum(phases.values())},
        "serial_share": 1 - profile.seconds["parallel"] / seconds,
        "barriers": profile.calls["parallel"],
    }
    if sp.issparse(A) and profile.calls["gather"]:
        metrics |= _compute_gather_metrics(A.tocsr(), solver, profile)
    return metrics


def _compute_gather_metrics(A: Any, solver: str, profile: Profile) -> dict[str, Any]:
    degrees_by_axis = [degrees[degrees > 0] for degrees in (np.diff(A.indptr), np.bincount(A.indices))]
    # A pass streams the edges of one axis, reads one block of vectors and writes another.
    # `lanczos` makes two passes in a superstep, with a block width of 1.
    pass_count = profile.calls["gather"] * (2 if solver == "lanczos" else 1)
    bytes_per_vertex = A.dtype.itemsize if solver == "lanczos" else memory.CACHE_LINE
    bytes_per_pass = A.data.nbytes + A.indices.nbytes + bytes_per_vertex * sum(map(len, degrees_by_axis))
    passes_per_second = pass_count / profile.seconds["gather"]
    return {
        "passes": pass_count,
        "edges_per_second": passes_per_second * A.nnz,
        "bytes_per_second": passes_per_second * bytes_per_pass,
        f"imbalance_at_{IMBALANCE_THREAD_COUNT}_threads": max(map(_compute_imbalance, degrees_by_axis)),
    }


def _compute_imbalance(degrees: np.ndarray) -> float:
    """Return the busiest thread's work divided by the mean, when each idle thread claims the next slice."""
    slice_table = slices.partition_edges(np.concatenate([[0], np.cumsum(np.sort(degrees)[::-1])]))
    edge_counts = slice_table[:, slices.END_EDGE] - slice_table[:, slices.FIRST_EDGE]
    vertex_counts = slice_table[:, slices.END_VERTEX] - slice_table[:, slices.FIRST_VERTEX]
    thread_loads = [0] * IMBALANCE_THREAD_COUNT
    for work in (edge_counts + slices.VERTEX_COST * vertex_counts).tolist():
        heapq.heapreplace(thread_loads, thread_loads[0] + work)
    return max(thread_loads) * IMBALANCE_THREAD_COUNT / max(sum(thread_loads), 1)
