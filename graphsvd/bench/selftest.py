"""Check the solvers against LAPACK on a tiny matrix, on one that occupies every thread, and on a dense one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import graphsvd
from graphsvd.backends.cpu.runtime import threads
from graphsvd.bench import cuda
from graphsvd.bench.problem import SolverOutput

ERROR_LIMITS = {"float64": 1e-8, "float32": 2e-5}  # TF32 arithmetic would exceed the second.
COLUMN_COUNT, ENTRIES_PER_ROW = 160, 16
MIN_NNZ = 2**20
NNZ_PER_THREAD = 2**18  # This gives every thread several tasks in each product.
DENSE_SHAPE = (8000, 128)


@dataclass(frozen=True)
class CheckResult:
    matrix: str
    solver: str
    error: float  # The largest error in a value or in A v = σ u, relative to σ₁.
    limit: float

    @property
    def passed(self) -> bool:
        return bool(self.error <= self.limit)


def run_checks(thread_count: int | None, device: str = "cpu") -> list[CheckResult]:
    rng = np.random.default_rng(0)
    with threads.limit_threads(thread_count):
        row_count = max(MIN_NNZ, threads.get_thread_count() * NNZ_PER_THREAD) // ENTRIES_PER_ROW
        density = ENTRIES_PER_ROW / COLUMN_COUNT
        large = sp.random_array((row_count, COLUMN_COUNT), density=density, format="csr", rng=rng)
        large.data *= 0.8**large.indices  # With geometrically decaying columns, the fixed-work solvers converge too.
        tiny, dense = sp.csr_array(rng.random((5, 12))), rng.random(DENSE_SHAPE)
        run_device_checks = _run_cuda_checks if device == "cuda" else _run_cpu_checks
        return list(run_device_checks([(tiny, 3), (large, 5)], dense))


def _run_cpu_checks(sparse_cases: Sequence[tuple[Any, int]], dense: np.ndarray) -> Iterator[CheckResult]:
    for A, k in sparse_cases:
        graph = graphsvd.Graph(A)
        run = graphsvd.lanczos(graph, min(40, min(A.shape) - 1))
        yield _check_triplets(A, "lanczos", SolverOutput(run.U[:, :k], run.T[:k, 0] ** 0.5, run.V[:, :k].T))
        yield _check_triplets(A, "svd", SolverOutput(*graphsvd.svd(graph, k)))
        yield _check_triplets(A, "pcafast", _run_pcafast(graph, k))
    yield _check_triplets(dense, "svd", SolverOutput(*graphsvd.svd(dense, 20)))


def _run_cuda_checks(sparse_cases: Sequence[tuple[Any, int]], dense: np.ndarray) -> Iterator[CheckResult]:
    for A, k in sparse_cases:
        # Host input gives host arrays.
        yield _check_triplets(A, "svd", SolverOutput(*graphsvd.svd(A, k, device="cuda")))
        yield _check_triplets(A, "pca", SolverOutput(*graphsvd.pca(A, k, device="cuda")), center=True)
        single = A.astype(np.float32)  # The columns of the large matrix are long sums in float32.
        yield _check_triplets(single, "svd, float32", SolverOutput(*graphsvd.svd(single, k, device="cuda")))
        # The eigenpairs of a positive definite matrix are its singular triplets.
        gram = A.T @ A
        values, vectors = graphsvd.eigen(gram, k, device="cuda")
        yield _check_triplets(gram, "eigen", SolverOutput(vectors, values, vectors.T))
        # CuPy input gives CuPy arrays.
        device_matrix = cuda.upload_matrix(A)
        yield _check_triplets(A, "svd, CuPy input", cuda.download_output(SolverOutput(*graphsvd.svd(device_matrix, k))))
        yield _check_triplets(A, "pcafast, CuPy input", cuda.download_output(_run_pcafast(device_matrix, k)))
    for solver, A in {"svd": dense, "svd, float32": dense.astype(np.float32)}.items():
        yield _check_triplets(A, solver, SolverOutput(*graphsvd.svd(A, 20, device="cuda")))


def _run_pcafast(A: Any, k: int) -> SolverOutput:
    U, S, V = graphsvd.pcafast(A, k, raw=True, its=6, l=k + 11)
    return SolverOutput(U, S.diagonal(), V.T)


def _check_triplets(A: Any, solver: str, output: SolverOutput, center: bool = False) -> CheckResult:
    """Compare with LAPACK's eigenvalues of AᵀA, which are accurate for the leading singular values."""
    limit = ERROR_LIMITS[A.dtype.name]
    A = A.astype(float, copy=False)
    mean = A.mean(axis=0) if center else np.zeros(A.shape[1])
    gram = A.T @ A - A.shape[0] * np.outer(mean, mean)
    expected = np.sqrt(np.abs(np.linalg.eigvalsh(gram)))[::-1][: len(output.s)]
    V = output.Vt.T
    residuals = np.linalg.norm(A @ V - mean @ V - output.U * output.s, axis=0)
    error = np.max([np.abs(output.s - expected), residuals]) / expected[0]
    return CheckResult(f"{A.shape[0]:,} × {A.shape[1]:,}", solver, float(error), limit)
