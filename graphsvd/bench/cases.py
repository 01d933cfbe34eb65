"""Benchmark cases, and the named groups of cases from which the published figures come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphsvd.bench import workloads
from graphsvd.bench.adapters import CUDA_VARIANTS, GRAPHSVD_SOLVERS, SOLVERS
from graphsvd.bench.problem import SpectrumEnd
from graphsvd.errors import InputError

DEFAULT_K = 10
SVD_AND_SCIPY = ("svd", "propack", "arpack")
# `--peers` adds these, by device.
OPTIONAL_PEERS = {
    "cpu": ("propack", "arpack", "sklearn", "fbpca", "primme", "eigsh"),
    "cuda": ("cupy-svds", "cupy-svds-csr", "cupy-eigsh"),
}
LARGE_RANKS = {"words": 100, "documents": 100, "ratings": 100, "web": 50}  # PROPACK needs 10 GB for web at k = 100.


@dataclass(frozen=True)
class Case:
    name: str  # A workload or a path.
    k: int
    solvers: tuple[str, ...]
    table: str = ""  # The title of the summary table that holds the case. By default the title is its k.
    center: bool = False
    which: SpectrumEnd = "largest"
    dtype: str | None = None
    device: str = "cpu"
    thread_counts: tuple[int, ...] = ()
    growth: float = 1  # The workload's size, as a multiple of the size in its name.


def _generate_dense_cases() -> Iterator[Case]:
    """Cover 20,000 to 1,000,000 rows, 50 to 2,000 columns, and k up to a third of the columns."""
    ranks_by_dtype = {
        "float64": {
            "20000x50": 2,
            "20000x600": 200,
            "20000x2000": 20,
            "70000x784": 50,
            "100000x1000": 333,
            "1000000x100": 10,
        },
        "float32": {
            "20000x50": 16,
            "20000x1000": 333,
            "20000x2000": 666,
            "50000x200": 20,
            "100000x1000": 10,
            "200000x384": 128,
            "1000000x50": 2,
        },
    }
    for dtype, ranks in ranks_by_dtype.items():
        for shape, k in ranks.items():
            yield Case(f"dense:{shape}", k, ("svd", "estimator", "sklearn"), "dense PCA", center=True, dtype=dtype)


def _generate_small_cases() -> Iterator[Case]:
    sparse_ranks = {
        "300x300": (1, 6),
        "1000x1000": (1, 6, 10),
        "3000x300": (3,),
        "3000x3000:45k": (1, 10),
        "10000x10000:200k": (1, 10),
    }
    other_ranks = {
        "sparse:100x100:500": 6,
        "complex:3000x3000:45k": 10,
        "complex:20000x20000:800k": 20,
        "dense:200x100": 5,
        "dense:2000x500": 10,
        "dense:4000x3000": 20,
        "dense:100000x100": 10,
    }
    for size, ranks in sparse_ranks.items():
        for k in ranks:
            yield Case(f"sparse:{size}", k, SVD_AND_SCIPY, "small and sparse")
    for name, k in other_ranks.items():
        yield Case(name, k, SVD_AND_SCIPY, "tiny, complex or dense")


def _generate_large_cases() -> Iterator[Case]:
    for name, k in LARGE_RANKS.items():
        yield Case(name, k, SVD_AND_SCIPY, "large, k = 100 (50 for web)")
        yield Case(name, 10, SVD_AND_SCIPY, "large, k = 10")


def _generate_scaling_cases() -> Iterator[Case]:
    for name, k in LARGE_RANKS.items():
        yield Case(name, k, ("svd", "propack-threaded"), "large, k = 100 (50 for web)")


def _generate_gpu_cases() -> Iterator[Case]:
    for name, k in (LARGE_RANKS | {"ratings:500M": 100}).items():
        yield Case(name, k, ("svd",), "large, k = 100 (50 for web)")


def _generate_eigen_cases() -> Iterator[Case]:
    for name in workloads.GRAPH_KINDS:
        for k in (50, 10):
            yield Case(name, k, ("eigen", "eigsh"), f"eigenvalues, k = {k}")


def _generate_smallest_cases() -> Iterator[Case]:
    eigensolvers = ("eigen", "graphsvd-eigsh", "eigsh")
    for k in (10, 50):
        yield Case("elements", k, eigensolvers, "generalised eigenvalues", which="smallest")
    yield Case("laplacian", 3, eigensolvers, "smallest eigenvalues", which="smallest")
    for name in ("sparse:20000x5000", "sparse:100000x20000"):
        yield Case(name, 10, (*SVD_AND_SCIPY, "lobpcg"), "smallest singular values", which="smallest")


GROUPS = {
    "large": _generate_large_cases,
    "scaling": _generate_scaling_cases,
    "gpu": _generate_gpu_cases,
    "dense": _generate_dense_cases,
    "small": _generate_small_cases,
    "eigen": _generate_eigen_cases,
    "smallest": _generate_smallest_cases,
}


def select_cases(matrices: Sequence[str], groups: Sequence[str]) -> list[Case]:
    cases = []
    for name in matrices:
        kind = workloads.get_kind(name)
        if kind is None and not Path(name).exists():
            raise InputError(f"{name} is neither a file nor one of {', '.join(workloads.KINDS)}")
        if kind in workloads.SEMIDEFINITE_KINDS:
            cases.append(Case(name, DEFAULT_K, ("eigen",), which="smallest"))
        elif kind in workloads.GRAPH_KINDS:
            cases.append(Case(name, DEFAULT_K, ("eigen",)))
        else:
            cases.append(Case(name, DEFAULT_K, ("svd", "pcafast", "lanczos")))
    for group in groups:
        if group not in GROUPS:
            raise InputError(f"--group must be one of {', '.join(GROUPS)}, not {group!r}")
        cases += GROUPS[group]()
    return cases


def configure_cases(
    cases: Sequence[Case], ranks: Sequence[int] | None = None, add_peers: bool = False, **overrides: Any
) -> list[Case]:
    """Return the cases at each of `ranks`, with each field in `overrides` replaced unless its value is None."""
    overrides = {name: value for name, value in overrides.items() if value is not None}
    cases = [replace(case, **overrides) for case in cases]
    if ranks:
        cases = [replace(case, k=k, table="") for case in cases for k in ranks]
    if "solvers" not in overrides:
        cases = [replace(case, solvers=_get_default_solvers(case)) for case in cases]
    return list(dict.fromkeys(replace(case, solvers=_select_solvers(case, add_peers)) for case in cases))


def _get_default_solvers(case: Case) -> tuple[str, ...]:
    if case.device == "cpu":
        return case.solvers
    return ("eigen", "cupy-eigsh") if SOLVERS[case.solvers[0]].finds_eigenvalues else ("svd", "cupy-svds")


def _select_solvers(case: Case, add_peers: bool) -> tuple[str, ...]:
    """Return the solvers that can run the case. graphsvd's come first, since peers are checked against their values."""
    for solver in case.solvers:
        if solver not in SOLVERS:
            raise InputError(f"--solvers takes {', '.join(SOLVERS)}, not {solver!r}")
        if not SOLVERS[solver].is_installed:
            raise InputError(f"{solver!r} needs {SOLVERS[solver].required_module}, which is not installed")
        if SOLVERS[solver].device not in ("cpu", case.device):
            raise InputError(f"{solver!r} needs --device {SOLVERS[solver].device}")
    finds_eigenvalues = SOLVERS[case.solvers[0]].finds_eigenvalues
    if any(SOLVERS[solver].finds_eigenvalues != finds_eigenvalues for solver in case.solvers):
        raise InputError(f"--solvers {','.join(case.solvers)} mixes solvers for eigenvalues and for singular values")
    solvers = list(case.solvers)
    if case.device == "cuda":
        solvers = [CUDA_VARIANTS[solver] for solver in solvers if solver in CUDA_VARIANTS] + solvers
    if add_peers:
        solvers += [
            peer
            for peer in OPTIONAL_PEERS[case.device]
            if SOLVERS[peer].is_installed and SOLVERS[peer].finds_eigenvalues == finds_eigenvalues
        ]
    requirements = {
        "supports_center": (case.center, "with --center"),
        "supports_smallest": (case.which == "smallest", "with --which smallest"),
        "supports_mass_matrix": (workloads.get_kind(case.name) == "elements", "with a mass matrix"),
    }
    for capability, (is_required, description) in requirements.items():
        solvers = [solver for solver in solvers if not is_required or getattr(SOLVERS[solver], capability)]
        if not solvers:
            raise InputError(f"{', '.join(case.solvers)} cannot run {description}")
    return tuple(sorted(dict.fromkeys(solvers), key=lambda solver: solver not in GRAPHSVD_SOLVERS))


def expand_for_weak_scaling(cases: Sequence[Case]) -> list[Case]:
    """Return each case once for each thread count, at a size in proportion to that count."""
    for case in cases:
        if workloads.get_kind(case.name) is None:
            raise InputError(f"--weak needs a synthetic workload, and {case.name} is a file")
        if case.device != "cpu" or not set(case.solvers) <= set(GRAPHSVD_SOLVERS):
            raise InputError("--weak times only graphsvd's CPU solvers, since no other follows --threads")
    return [
        replace(case, thread_counts=(thread_count,), growth=thread_count / case.thread_counts[0])
        for case in cases
        for thread_count in case.thread_counts
    ]


def check_workloads(cases: Sequence[Case]) -> None:
    """Raise InputError for an invalid workload before any case runs."""
    for case in cases:
        if workloads.get_kind(case.name):
            workloads.parse_workload(case.name, case.growth)
