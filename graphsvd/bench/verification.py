"""Verify a solver's output on the host in double precision, with SciPy's and NumPy's products."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphsvd.bench.problem import BenchmarkProblem, SolverOutput, SpectrumEnd, get_adjoint

ROUNDING_FLOOR = 100  # A residual below this multiple of ε‖A‖ meets any tolerance.
COLUMNS_PER_TASK = 8
MAX_COSINE = 1e-2  # The cosine of two output vectors is far below this, unless one vector was returned twice.


@dataclass(frozen=True)
class Verification:
    values: np.ndarray  # In descending order.
    max_relative_residual: float
    meets_tolerance: bool  # Every residual is within the tolerance or the rounding floor.
    is_orthogonal: bool
    error_bound: float  # With orthogonal vectors, each value is this close to a distinct true value (Kahan, 1967).
    which: SpectrumEnd = "largest"

    def misses_values_of(self, other: "Verification") -> bool:
        """Return whether `other` proves that these values are not the k at the requested end of the spectrum."""
        gaps = other.values - self.values if self.which == "largest" else self.values - other.values
        return other.is_orthogonal and bool((gaps > self.error_bound + other.error_bound).any())


def verify_output(problem: BenchmarkProblem, output: SolverOutput) -> Verification:
    magnitudes = np.abs(output.s).astype(float)
    residuals = _compute_residual_norms(problem, output)
    norm = float(magnitudes.max()) if problem.which == "largest" else _estimate_norm(problem)
    floor = ROUNDING_FLOOR * float(np.finfo(problem.A.dtype).eps) * norm
    scales = np.where(magnitudes > floor, magnitudes, norm or 1)  # A residual relative to a zero value has no meaning.
    vectors = output.U if output.Vt is None else output.Vt.T
    gram = vectors.conj().T @ _multiply_mass(problem, vectors)
    return Verification(
        values=np.sort(output.s.astype(float))[::-1],
        max_relative_residual=float((residuals / scales).max()),
        meets_tolerance=bool((residuals <= np.maximum(problem.tol * magnitudes, floor)).all()),
        is_orthogonal=bool(np.abs(gram - np.eye(len(gram))).max() <= MAX_COSINE),
        error_bound=float(np.linalg.norm(residuals)) + floor,
        which=problem.which,
    )


def _estimate_norm(problem: BenchmarkProblem) -> float:
    """Return √(‖A‖₁ ‖A‖∞), an upper bound on ‖A‖₂, divided by the same bound for M if there is one."""

    def bound_norm(A: Any) -> float:
        return float(np.sqrt(abs(A).sum(axis=0).max() * abs(A).sum(axis=1).max()))

    return bound_norm(problem.A) / (1 if problem.M is None else bound_norm(problem.M))


def _multiply_mass(problem: BenchmarkProblem, X: np.ndarray) -> np.ndarray:
    return X if problem.M is None else problem.M @ X


def _compute_residual_norms(problem: BenchmarkProblem, output: SolverOutput) -> np.ndarray:
    """Return ‖A u − λ M u‖ / ‖M u‖ for each eigenpair, or ‖(A v − σ u, Aᴴ u − σ v)‖ for each triplet."""
    dtype = np.result_type(problem.A.dtype, float)
    A = replace(problem, A=problem.A.astype(dtype, copy=False)).create_operator()
    adjoint = A.H if problem.center else get_adjoint(A)

    def compute_column_range(first_column: int) -> np.ndarray:
        columns = slice(first_column, first_column + COLUMNS_PER_TASK)
        U, s = _normalise_columns(output.U[:, columns], dtype), output.s[columns]
        if output.Vt is None:
            MU = _multiply_mass(problem, U)
            return np.linalg.norm(A @ U - MU * s, axis=0) / np.maximum(np.linalg.norm(MU, axis=0), np.finfo(float).tiny)
        V = _normalise_columns(output.Vt[columns].conj().T, dtype)
        return np.hypot(np.linalg.norm(A @ V - U * s, axis=0), np.linalg.norm(adjoint @ U - V * s, axis=0))

    with ThreadPoolExecutor(os.cpu_count()) as executor:  # SciPy's sparse products release the GIL.
        return np.concatenate(list(executor.map(compute_column_range, range(0, len(output.s), COLUMNS_PER_TASK))))


def _normalise_columns(Q: np.ndarray, dtype: np.dtype) -> np.ndarray:
    Q = Q.astype(dtype, order="C")
    return Q / np.maximum(np.linalg.norm(Q, axis=0), np.finfo(float).tiny)
