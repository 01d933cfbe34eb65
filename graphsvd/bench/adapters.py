"""The table of solvers that a benchmark can time, and the calls to graphsvd's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import graphsvd
from graphsvd.bench import cuda, peers
from graphsvd.bench.problem import BenchmarkProblem, SolverOutput


@dataclass(frozen=True)
class SolverAdapter:
    """One solver behind the call `solve(problem, level)`.

    Accuracy level 0 is the solver's fastest setting, and each higher level is more accurate.
    """

    solve: Callable[[BenchmarkProblem, int], SolverOutput]
    required_module: str = "graphsvd"
    count_levels: Callable[[BenchmarkProblem], int] = lambda _: 1
    describe_setting: Callable[[BenchmarkProblem, int], str] = lambda *_: "defaults"
    device: str = "cpu"
    finds_eigenvalues: bool = False
    supports_center: bool = True
    supports_complex: bool = True
    supports_smallest: bool = False
    supports_mass_matrix: bool = False
    compiles_kernels: bool = False  # A peer that does so is first run on a small matrix.
    has_fixed_work: bool = False  # The solver ignores the tolerance.
    counterpart: str | None = None  # The peer that the solver replaces. They are compared at the peer's defaults.

    @property
    def is_installed(self) -> bool:
        return find_spec(self.required_module.partition(".")[0]) is not None


def _get_end_options(problem: BenchmarkProblem) -> dict[str, Any]:
    """Return the keyword arguments for a problem other than the largest values of A alone."""
    options: dict[str, Any] = {} if problem.which == "largest" else {"which": problem.which}
    return options if problem.M is None else options | {"M": problem.M}


def _run_svd(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    result = graphsvd.svd(problem.A, problem.k, center=problem.center, tol=problem.tol, **_get_end_options(problem))
    return SolverOutput(result.U, result.s, result.Vt, result.products)


def _run_eigen(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    result = graphsvd.eigen(problem.A, problem.k, tol=problem.tol, **_get_end_options(problem))
    return SolverOutput(result.vectors, result.values, product_count=result.products)


def _run_drop_in_eigsh(problem: BenchmarkProblem, level: int) -> SolverOutput:
    return peers.call_eigsh(graphsvd.eigsh, problem, level)


def _run_pcafast(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    U, S, V = graphsvd.pcafast(problem.A, problem.k, raw=not problem.center)
    return SolverOutput(U, S.diagonal(), V.conj().T)


def _run_lanczos(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    run, k = graphsvd.lanczos(problem.A, problem.lanczos_iteration_count), problem.k
    return SolverOutput(run.U[:, :k], np.sqrt(run.T[:k, 0]), run.V[:, :k].conj().T)


def _run_estimator(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    return peers.fit_estimator(graphsvd.sklearn, problem)


def _describe_lanczos_setting(problem: BenchmarkProblem, _level: int) -> str:
    return f"{problem.lanczos_iteration_count} iterations"


def _create_tolerance_adapter(
    solve: Callable[[BenchmarkProblem, int], SolverOutput],
    get_tolerance: Callable[[BenchmarkProblem, int], float],
    level_count: int = 3,
    required_module: str = "scipy.sparse.linalg",
    **capabilities: Any,
) -> SolverAdapter:
    """Return the adapter of a peer whose accuracy levels are tolerances."""
    return SolverAdapter(
        solve,
        required_module,
        count_levels=lambda _: level_count,
        describe_setting=lambda problem, level: f"tolerance {get_tolerance(problem, level):.0e}",
        **capabilities,
    )


_EIGENSOLVER: dict[str, Any] = {"finds_eigenvalues": True, "supports_center": False}
_GENERAL_EIGENSOLVER: dict[str, Any] = _EIGENSOLVER | {"supports_smallest": True, "supports_mass_matrix": True}
_create_cupy_adapter = partial(
    _create_tolerance_adapter,
    get_tolerance=cuda.get_tolerance,
    level_count=2,
    required_module="cupy",
    device="cuda",
    compiles_kernels=True,
    supports_center=False,
)

GRAPHSVD_SOLVERS = {
    "svd": SolverAdapter(_run_svd, supports_smallest=True),
    "estimator": SolverAdapter(_run_estimator, "sklearn", supports_complex=False, counterpart="sklearn"),
    "eigen": SolverAdapter(_run_eigen, **_GENERAL_EIGENSOLVER),
    "graphsvd-eigsh": SolverAdapter(_run_drop_in_eigsh, **_GENERAL_EIGENSOLVER),
    "pcafast": SolverAdapter(_run_pcafast, has_fixed_work=True, counterpart="fbpca"),
    "lanczos": SolverAdapter(
        _run_lanczos,
        describe_setting=_describe_lanczos_setting,
        supports_center=False,
        has_fixed_work=True,
        counterpart="numpy-chains",
    ),
}
# The same call runs on the GPU when the matrix is a CuPy matrix.
CUDA_VARIANTS = {"svd": "svd-cuda", "eigen": "eigen-cuda"}
GRAPHSVD_SOLVERS |= {
    variant: replace(GRAPHSVD_SOLVERS[name], required_module="cupy", device="cuda", supports_mass_matrix=False)
    for name, variant in CUDA_VARIANTS.items()
}

PEER_SOLVERS = {
    "propack": _create_tolerance_adapter(peers.run_propack, peers.get_propack_tolerance, supports_smallest=True),
    "propack-threaded": _create_tolerance_adapter(
        peers.run_threaded_propack, peers.get_propack_tolerance, supports_center=False, compiles_kernels=True
    ),
    "arpack": _create_tolerance_adapter(peers.run_arpack, peers.get_tolerance, supports_smallest=True),
    "lobpcg": _create_tolerance_adapter(peers.run_lobpcg, peers.get_tolerance, supports_smallest=True),
    "primme": _create_tolerance_adapter(peers.run_primme, peers.get_primme_tolerance, required_module="primme"),
    "eigsh": _create_tolerance_adapter(peers.run_eigsh, peers.get_eigsh_tolerance, 2, **_GENERAL_EIGENSOLVER),
    "sklearn": SolverAdapter(
        peers.run_sklearn,
        "sklearn.decomposition",
        # PCA runs only at its defaults, which select a solver by the shape.
        count_levels=lambda problem: 1 if problem.center else 4,
        describe_setting=peers.describe_randomized_setting,
        supports_complex=False,
    ),
    "fbpca": SolverAdapter(peers.run_fbpca, "fbpca", lambda _: 4, peers.describe_randomized_setting),
    "numpy-chains": SolverAdapter(
        peers.run_numpy_chains, "scipy.linalg", describe_setting=_describe_lanczos_setting, supports_center=False
    ),
    "cupy-svds": _create_cupy_adapter(cuda.run_svds),
    "cupy-svds-csr": _create_cupy_adapter(cuda.run_svds_with_csr_adjoint),
    "cupy-eigsh": _create_cupy_adapter(cuda.run_eigsh, finds_eigenvalues=True),
}
SOLVERS = GRAPHSVD_SOLVERS | PEER_SOLVERS
