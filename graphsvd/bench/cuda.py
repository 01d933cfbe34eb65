"""Transfers to and from the GPU, and calls to CuPy's solvers. Each function imports CuPy, which is optional."""

from dataclasses import replace
from typing import Any

import scipy.sparse as sp

from graphsvd.bench.problem import BenchmarkProblem, SolverOutput

TOLERANCE_FACTORS = (1, 0.01)  # Level 0 is the requested residual, by CuPy's own estimate.
FIRST_RELATIVE_TOLERANCE_VERSION = (14, 3)


def synchronize_device() -> None:
    import cupy

    cupy.cuda.Device().synchronize()


def upload_matrix(A: Any) -> Any:
    """Copy a NumPy array or a SciPy sparse matrix to the device, and wait for the copy."""
    import cupy
    import cupyx.scipy.sparse

    if sp.issparse(A):
        device_matrix = cupyx.scipy.sparse.csr_matrix(A)
        device_matrix.sum_duplicates()  # CuPy would otherwise check the format in the first product.
    else:
        device_matrix = cupy.asarray(A)
    synchronize_device()
    return device_matrix


def download_output(output: SolverOutput) -> SolverOutput:
    """Copy the output to the host. This fails if a solver returned host arrays for a matrix on the device."""
    return replace(output, U=output.U.get(), s=output.s.get(), Vt=None if output.Vt is None else output.Vt.get())


def get_pool_bytes() -> int:
    """Return the size of CuPy's memory pool. The pool keeps freed blocks, so this is the peak device memory."""
    import cupy

    return cupy.get_default_memory_pool().total_bytes()


def describe_device() -> dict[str, Any]:
    import cupy

    properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    return {
        "name": properties["name"].decode(),
        "memory_bytes": properties["totalGlobalMem"],
        "cupy": cupy.__version__,
    }


def get_tolerance(problem: BenchmarkProblem, level: int) -> float:
    return problem.tol * TOLERANCE_FACTORS[level]


def _convert_tolerance(tolerance: float, kth_eigenvalue: float) -> float:
    """Return the `tol` argument with which CuPy's `eigsh` stops at a relative residual of `tolerance`.

    Up to version 14.2 it bounds the absolute norm of the residuals. From 14.3 it is relative to each eigenvalue.
    """
    import cupy

    version = tuple(int(number) for number in cupy.__version__.split(".")[:2])
    return tolerance if version >= FIRST_RELATIVE_TOLERANCE_VERSION else tolerance * kth_eigenvalue


def _call_svds(operator: Any, problem: BenchmarkProblem, level: int) -> SolverOutput:
    from cupyx.scipy.sparse.linalg import svds

    # svds solves AᴴA v = σ² v. Its residual relative to σ² equals the triplet's residual relative to σ.
    tol = _convert_tolerance(get_tolerance(problem, level), problem.kth_value_estimate**2)
    return SolverOutput(*svds(operator, problem.k, tol=tol))


def run_svds(problem: BenchmarkProblem, level: int) -> SolverOutput:
    return _call_svds(problem.A, problem, level)


def run_svds_with_csr_adjoint(problem: BenchmarkProblem, level: int) -> SolverOutput:
    """Run `svds` with Aᴴ stored in CSR. Given A alone, it multiplies by Aᴴ with cuSPARSE's transposed product."""
    from cupyx.scipy.sparse import issparse
    from cupyx.scipy.sparse.linalg import LinearOperator

    A = problem.A
    adjoint = A.T.tocsr().conj(copy=False) if issparse(A) else A.T.conj()
    operator = LinearOperator(
        A.shape, matvec=A.dot, matmat=A.dot, rmatvec=adjoint.dot, rmatmat=adjoint.dot, dtype=A.dtype
    )
    return _call_svds(operator, problem, level)


def run_eigsh(problem: BenchmarkProblem, level: int) -> SolverOutput:
    from cupyx.scipy.sparse.linalg import eigsh

    tol = _convert_tolerance(get_tolerance(problem, level), problem.kth_value_estimate)
    values, vectors = eigsh(problem.A, problem.k, which="LA", tol=tol)
    return SolverOutput(vectors, values)
