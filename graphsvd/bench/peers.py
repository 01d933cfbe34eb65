"""Calls to other libraries' CPU solvers. Each function imports its own library, so no trial loads another's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphsvd.bench.problem import BenchmarkProblem, SolverOutput, get_adjoint

# A solver's error estimate may be pessimistic, so level 0 is looser than the requested tolerance.
TOLERANCE_FACTORS = (10, 1, 0.01)
LOBPCG_MAX_ITERATIONS = 10_000  # SciPy's default of 20 stops far from any tolerance.
POWER_ITERATION_COUNT = 20  # For the approximation quality, as in `graphsvd.lanczos`.


def get_tolerance(problem: BenchmarkProblem, level: int) -> float:
    return min(problem.tol * TOLERANCE_FACTORS[level], 0.1)


def get_propack_tolerance(problem: BenchmarkProblem, level: int) -> float:
    """PROPACK bounds the error of a value, which is about the square of its residual.

    At a loose tolerance, as in float32, that square would be below the rounding error.
    """
    return get_tolerance(problem, level) if problem.tol > 1e-6 else problem.tol**2 * 100.0 ** (1 - level)


def get_primme_tolerance(problem: BenchmarkProblem, level: int) -> float:
    """PRIMME's tolerance is relative to σ₁, so it must be tighter than one that is relative to each value."""
    return get_tolerance(problem, level) / 10


def get_eigsh_tolerance(problem: BenchmarkProblem, level: int) -> float:
    """ARPACK's test equals the benchmark's. Level 1 iterates to rounding error, which can find more repeated values."""
    return 0 if level else problem.tol


def _call_svds(operator: Any, problem: BenchmarkProblem, tolerance: float, **options: Any) -> SolverOutput:
    from scipy.sparse.linalg import svds

    which = "LM" if problem.which == "largest" else "SM"
    # svds squares its `tol` argument.
    return SolverOutput(*svds(operator, problem.k, tol=tolerance**0.5, which=which, rng=0, **options))


def _call_propack(operator: Any, problem: BenchmarkProblem, level: int) -> SolverOutput:
    # `maxiter` is the capacity of PROPACK's basis. It stops earlier when it has converged.
    basis_capacity = max(8 * problem.k, 400) * 3**level
    tolerance = get_propack_tolerance(problem, level)
    return _call_svds(operator, problem, tolerance, solver="propack", maxiter=basis_capacity)


def run_propack(problem: BenchmarkProblem, level: int) -> SolverOutput:
    return _call_propack(problem.create_operator(), problem, level)


def run_threaded_propack(problem: BenchmarkProblem, level: int) -> SolverOutput:
    from graphsvd.bench.threaded_product import create_threaded_operator

    return _call_propack(create_threaded_operator(problem.A), problem, level)


def run_arpack(problem: BenchmarkProblem, level: int) -> SolverOutput:
    return _call_svds(problem.create_operator(), problem, get_tolerance(problem, level), solver="arpack")


def run_lobpcg(problem: BenchmarkProblem, level: int) -> SolverOutput:
    tolerance = get_tolerance(problem, level)
    return _call_svds(problem.create_operator(), problem, tolerance, solver="lobpcg", maxiter=LOBPCG_MAX_ITERATIONS)


def run_primme(problem: BenchmarkProblem, level: int) -> SolverOutput:
    import primme

    return SolverOutput(*primme.svds(problem.create_operator(), problem.k, tol=get_primme_tolerance(problem, level)))


def call_eigsh(eigsh: Callable[..., Any], problem: BenchmarkProblem, level: int) -> SolverOutput:
    """Call SciPy's `eigsh` or graphsvd's as a SciPy user would. "smallest" assumes that A is semidefinite."""
    options: dict[str, Any]
    if problem.which == "largest":
        options = {"which": "LA"}
    elif problem.M is None:
        options = {"which": "SM"}
    else:
        options = {"sigma": 0}
    v0 = np.random.default_rng(0).standard_normal(problem.A.shape[0]).astype(problem.A.dtype)
    values, vectors = eigsh(problem.A, problem.k, problem.M, tol=get_eigsh_tolerance(problem, level), v0=v0, **options)
    return SolverOutput(vectors, values)


def run_eigsh(problem: BenchmarkProblem, level: int) -> SolverOutput:
    from scipy.sparse.linalg import eigsh

    return call_eigsh(eigsh, problem, level)


def fit_estimator(module: Any, problem: BenchmarkProblem, **options: Any) -> SolverOutput:
    """Fit `module.PCA` or `module.TruncatedSVD`. U holds the scores, whose columns the verification normalises."""
    model = (module.PCA if problem.center else module.TruncatedSVD)(problem.k, random_state=0, **options)
    return SolverOutput(model.fit_transform(problem.A), model.singular_values_, model.components_)


def _get_power_iteration_count(level: int) -> int:
    return 4**level


def describe_randomized_setting(_problem: BenchmarkProblem, level: int) -> str:
    return f"{_get_power_iteration_count(level)} iterations on 2k vectors" if level else "defaults"


def run_sklearn(problem: BenchmarkProblem, level: int) -> SolverOutput:
    from sklearn import decomposition

    options = {"n_iter": _get_power_iteration_count(level), "n_oversamples": problem.k} if level else {}
    return fit_estimator(decomposition, problem, **options)


def run_fbpca(problem: BenchmarkProblem, level: int) -> SolverOutput:
    import fbpca

    options = {"n_iter": _get_power_iteration_count(level), "l": min(2 * problem.k, *problem.A.shape)} if level else {}
    return SolverOutput(*fbpca.pca(problem.A, problem.k, raw=not problem.center, **options))


def _run_lanczos_chain(
    multiply: Callable[[np.ndarray], np.ndarray], q: np.ndarray, iteration_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run Lanczos with full reorthogonalisation from q. Return the Ritz values, vectors and residual norms."""
    from scipy.linalg import eigh_tridiagonal

    Q = np.empty((iteration_count + 1, len(q)), q.dtype)
    alphas, betas = [], []
    for j in range(len(Q)):
        betas.append(np.linalg.norm(q))
        Q[j] = q / betas[j]
        q = multiply(Q[j]) - (betas[j] * Q[j - 1] if j else 0)
        alphas.append(np.vdot(Q[j], q).real)
        q -= alphas[j] * Q[j]
        q -= (Q[: j + 1] @ q.conj()).conj() @ Q[: j + 1]
    ascending_values, S = eigh_tridiagonal(alphas, betas[1:])
    values, vectors = ascending_values[::-1], Q.T @ S[:, ::-1]
    return values, vectors, np.linalg.norm(multiply(vectors) - vectors * values, axis=0)


def run_numpy_chains(problem: BenchmarkProblem, _level: int) -> SolverOutput:
    """Run the algorithm of `graphsvd.lanczos` in NumPy and SciPy.

    The residuals and the approximation quality are computed and discarded, so that both solvers do the same work.
    """
    A, adjoint, k = problem.A, get_adjoint(problem.A), problem.k
    x = np.random.default_rng(0).standard_normal(A.shape[1]).astype(A.dtype)
    values, V, _ = _run_lanczos_chain(lambda v: adjoint @ (A @ v), x, problem.lanczos_iteration_count)
    _, U, _ = _run_lanczos_chain(lambda u: A @ (adjoint @ u), A @ x, problem.lanczos_iteration_count)
    for _iteration in range(POWER_ITERATION_COUNT):
        x = V @ (values * (x.conj() @ V).conj()) - adjoint @ (A @ x)
        x /= np.linalg.norm(x)
    U, V = U[:, :k], V[:, :k]
    signs = np.sign(np.einsum("ij,ij->j", U.conj(), A @ V))
    return SolverOutput(U * signs, np.sqrt(np.abs(values[:k])), V.conj().T)
