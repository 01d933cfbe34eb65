"""Time one solver at one setting, and verify its output. This runs in a worker process."""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import graphsvd
from graphsvd import profiling
from graphsvd.bench import cuda
from graphsvd.bench.adapters import GRAPHSVD_SOLVERS, SOLVERS
from graphsvd.bench.matrix_store import StoredMatrix
from graphsvd.bench.measurement_noise import LoadMeter
from graphsvd.bench.problem import BenchmarkProblem, SolverOutput
from graphsvd.bench.verification import Verification, verify_output

PAUSE_SECONDS = 0.2  # The pause before a run, because OpenBLAS's threads spin for this long after a call.
SHORT_RUN_SECONDS = 0.05  # Shorter runs get no pause, which would only let the CPU caches go cold.
WARM_UP_SECONDS = 0.5  # A peer's first run is discarded if it is shorter, since first calls cost milliseconds more.
MIN_TOTAL_SECONDS = 0.4  # Runs are repeated up to this total, for a stable median and load measurement.
MAX_PEER_TOTAL_SECONDS = 10  # A peer is not repeated beyond this total.


@dataclass(frozen=True)
class TrialRequest:
    matrix: StoredMatrix
    mass_matrix: StoredMatrix | None
    problem: BenchmarkProblem  # Its A is an empty matrix of the right shape, which the worker replaces.
    solver: str
    level: int
    thread_count: int
    repeat_count: int
    # The speedup bounds are measured if the one-thread solve that they need is expected to take less than this.
    bounds_timeout_seconds: float = 0


@dataclass(frozen=True)
class Trial:
    """The result of a request. Exactly one of `verification`, `error` and `timeout_seconds` is set."""

    solver: str
    thread_count: int
    level: int
    times: list[float] = field(default_factory=list)
    verification: Verification | None = None
    error: str | None = None
    timeout_seconds: float | None = None
    metrics: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_request(cls, request: TrialRequest, **results: Any) -> "Trial":
        return cls(request.solver, request.thread_count, request.level, **results)

    @property
    def seconds(self) -> float:
        return self.timeout_seconds or statistics.median(self.times)


class _RunTimer:
    """Times calls of one solver, and keeps the last output.

    For a GPU solver, the matrix is uploaded first, and a run ends when the device has finished.
    """

    def __init__(self, request: TrialRequest, problem: BenchmarkProblem) -> None:
        self.adapter, self.level, self.problem = SOLVERS[request.solver], request.level, problem
        self.times: list[float] = []
        self.profiles: list[tuple[float, profiling.Profile]] = []
        self.output: SolverOutput | None = None
        self.metrics: dict[str, Any] = {}
        if self.adapter.device == "cuda":
            cuda.upload_matrix(sp.eye_array(2, format="csr"))  # CUDA's initialisation is no part of the upload.
            start = time.perf_counter()
            self.problem = replace(problem, A=cuda.upload_matrix(problem.A))
            self.metrics["upload_seconds"] = time.perf_counter() - start

    def call_solver(self) -> SolverOutput:
        output = self.adapter.solve(self.problem, self.level)
        if self.adapter.device == "cuda":
            cuda.synchronize_device()
        return output

    def time_run(self, with_profile: bool = False) -> None:
        self.output = None  # The previous output would count towards the peak memory.
        if not self.times or self.times[-1] > SHORT_RUN_SECONDS:
            time.sleep(PAUSE_SECONDS)
        with profiling.record_profile() if with_profile else nullcontext() as profile:
            start = time.perf_counter()
            self.output = self.call_solver()
            self.times.append(time.perf_counter() - start)
        if profile is not None:
            self.profiles.append((self.times[-1], profile))

    def create_trial(self, request: TrialRequest, host_problem: BenchmarkProblem) -> Trial:
        assert self.output is not None
        output, metrics = self.output, self.metrics | {"products": self.output.product_count}
        if self.adapter.device == "cuda":
            output = cuda.download_output(output)
            metrics["device_bytes"] = cuda.get_pool_bytes()
        verification = verify_output(host_problem, output)
        return Trial.from_request(request, times=self.times, verification=verification, metrics=metrics)


def run_trial(request: TrialRequest, enforce_timeout: Callable[[], AbstractContextManager[None]]) -> Trial:
    """Run the request. A peer's first run is made inside `enforce_timeout()`."""
    try:
        if request.solver in GRAPHSVD_SOLVERS:
            return _run_graphsvd_trial(request)
        return _run_peer_trial(request, enforce_timeout)
    except Exception as error:  # A solver's failure is a result of the benchmark.
        return Trial.from_request(request, error=f"{type(error).__name__}: {error}")


def _load_problem(request: TrialRequest) -> BenchmarkProblem:
    M = request.mass_matrix.load_entries() if request.mass_matrix else None
    return replace(request.problem, A=request.matrix.load_entries(), M=M)


def _run_graphsvd_trial(request: TrialRequest) -> Trial:
    from graphsvd.bench import engine_metrics  # It loads Numba, which would count towards a peer's memory.

    is_cpu = SOLVERS[request.solver].device == "cpu"
    is_mapped = is_cpu and request.matrix.layout == "graph"
    if is_mapped:
        problem = replace(request.problem, A=graphsvd.Graph.open(request.matrix.directory))
    else:
        problem = _load_problem(request)
    timer = _RunTimer(request, problem)
    with engine_metrics.warm_up_solver(timer.call_solver, request.thread_count) as compile_seconds:
        resource_meter = _ResourceMeter()
        for _ in range(request.repeat_count):
            timer.time_run(with_profile=is_cpu)
        while sum(timer.times) < MIN_TOTAL_SECONDS:
            timer.time_run()  # The profiler's overhead would show in runs this short.
        timer.metrics |= resource_meter.measure_usage()
    if is_mapped:
        problem = _load_problem(request)
    if is_cpu:
        seconds, profile = sorted(timer.profiles, key=lambda run: run[0])[(request.repeat_count - 1) // 2]
        timer.metrics |= engine_metrics.summarise_profile(problem.A, request.solver, profile, seconds)
        timer.metrics["compile_seconds"] = compile_seconds
        if request.thread_count == 1:
            timer.metrics["speedup_bounds"] = engine_metrics.compute_speedup_bounds(profile, seconds)
        elif seconds * request.thread_count < request.bounds_timeout_seconds:
            timer.metrics["speedup_bounds"] = engine_metrics.measure_speedup_bounds(timer.call_solver)
    return timer.create_trial(request, problem)


def _run_peer_trial(request: TrialRequest, enforce_timeout: Callable[[], AbstractContextManager[None]]) -> Trial:
    import_module(SOLVERS[request.solver].required_module)  # The import is no part of the peer's time.
    problem = _load_problem(request)
    if SOLVERS[request.solver].compiles_kernels:
        _RunTimer(request, _create_warm_up_problem(problem)).call_solver()
    timer, resource_meter = _RunTimer(request, problem), _ResourceMeter()
    with enforce_timeout():
        timer.time_run()
    if timer.times[0] < WARM_UP_SECONDS:
        timer.time_run()
        del timer.times[0]
    while len(timer.times) < request.repeat_count or sum(timer.times) < MIN_TOTAL_SECONDS:
        if sum(timer.times) + timer.times[-1] > MAX_PEER_TOTAL_SECONDS:
            break
        timer.time_run()
    timer.metrics |= resource_meter.measure_usage()
    return timer.create_trial(request, problem)


def _create_warm_up_problem(problem: BenchmarkProblem) -> BenchmarkProblem:
    """Return a small symmetric problem with the same array types. Its values are close, so that a solver restarts."""
    A = sp.diags_array(np.linspace(1, 2, 300), format="csr").astype(problem.A.dtype)
    return BenchmarkProblem(A if sp.issparse(problem.A) else A.toarray(), k=2, tol=1e-5, kth_value_estimate=2)


class _ResourceMeter:
    """Measures this process's peak memory, and the load from other processes, since its creation."""

    def __init__(self) -> None:
        if sys.platform == "linux":  # Other systems cannot reset the peak.
            with suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")
        self._initial_bytes = get_peak_memory_bytes()
        self._load_meter = LoadMeter()

    def measure_usage(self) -> dict[str, Any]:
        peak_bytes = get_peak_memory_bytes()
        return {
            "peak_bytes": peak_bytes,
            "solve_bytes": peak_bytes - self._initial_bytes,
            "other_load": self._load_meter.measure_load(),
        }


def get_peak_memory_bytes() -> int:
    """Return the peak resident memory of this process."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux ru_maxrss starts from the parent's peak, so it serves only where VmHWM is absent, as under gVisor.
    _, found, remainder = Path("/proc/self/status").read_text().partition("VmHWM:")
    return 1024 * (int(remainder.split()[0]) if found else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
