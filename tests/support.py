"""Matrices with known answers, and assertions of every guarantee of a result."""

import pkgutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from graphsvd.solvers.plan import Method

ROOT = Path(__file__).parents[1]
DATASETS = ROOT / "datasets"
DTYPES = ["float64", "float32", "complex128", "complex64"]


@contextmanager
def force_method(method):
    """Start every solve with this method, and assert at the end that its solver ran."""
    solvers = {
        Method.DIRECT: ["direct.compute_svd", "direct.compute_eigenpairs"],
        Method.GRAM: ["gram.compute_svd"],
        Method.LANCZOS: ["lanczos.driver.LanczosDriver.solve"],
    }
    with ExitStack() as stack:
        for name in ("choose_svd_method", "choose_eigen_method"):
            stack.enter_context(mock.patch(f"graphsvd.solvers.plan.{name}", lambda *_: method))
        calls = []
        for name in solvers[method]:
            path = f"graphsvd.solvers.{name}"
            stack.enter_context(mock.patch(path, _record_calls(pkgutil.resolve_name(path), calls)))
        yield
    assert calls, f"{method} never ran"


def _record_calls(function, calls):
    def recorded(*args, **kwargs):
        calls.append(function)
        return function(*args, **kwargs)

    return recorded


def is_single(dtype):
    return np.finfo(dtype).bits == 32


def create_gaussian(rng, size, dtype="float64"):
    values = rng.standard_normal(size)
    return (values + 1j * rng.standard_normal(size) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def create_random_sparse(shape, per_row=8, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    count = int(shape[0] * per_row)
    coordinates = tuple(rng.integers(length, size=count, dtype=np.int32) for length in shape)
    return sp.csr_array((create_gaussian(rng, count, dtype), coordinates), shape=shape)


def create_power_law_matrix(shape, entries, dtype="float64", seed=0):
    """Small integers, with a few high-degree rows and columns and many empty ones."""
    rng = np.random.default_rng(seed)
    coordinates = tuple(rng.permutation(n)[(n * rng.random(entries) ** 6).astype(int)] for n in shape)
    A = sp.csr_array((np.ones(entries), coordinates), shape=shape)
    A.data[:] = rng.integers(1, 6, A.nnz)
    return A.astype(dtype)


def create_sparse_unitary(size, dtype, rng):
    """Two rounds of rotations between random pairs of coordinates."""
    Q = sp.eye_array(size, format="csr")
    for _ in range(2):
        order, half = rng.permutation(size), size // 2
        i, j, odd = order[:half], order[half : 2 * half], order[2 * half :]
        angles = rng.uniform(0, 2 * np.pi, half)
        cos, sin = np.cos(angles), np.sin(angles)
        values = np.concatenate([cos, -sin, sin, cos, np.ones(len(odd))])
        Q = Q @ sp.csr_array((values, (np.concatenate([i, i, j, j, odd]), np.concatenate([i, j, i, j, odd]))))
        if np.dtype(dtype).kind == "c":
            Q = Q @ sp.diags_array(np.exp(2j * np.pi * rng.random(size)))
    return Q


def create_matrix_with_spectrum(shape, values, dtype="float64", seed=0):
    """A sparse matrix whose singular values are these, then zeros."""
    rng, diagonal = np.random.default_rng(seed), np.arange(len(values))
    S = sp.csr_array((values, (diagonal, diagonal)), shape=shape)
    return sp.csr_array(
        create_sparse_unitary(shape[0], dtype, rng) @ S @ create_sparse_unitary(shape[1], dtype, rng)
    ).astype(dtype)


def create_hermitian_with_spectrum(values, dtype="float64", seed=0):
    """A sparse matrix with these eigenvalues."""
    Q = create_sparse_unitary(len(values), dtype, np.random.default_rng(seed))
    A = Q @ sp.diags_array(np.asarray(values, float)) @ Q.conj().T
    return sp.csr_array(A / 2 + A.conj().T / 2).astype(dtype)


def create_grid_graph(height, width, wrapped=False):
    """The adjacency matrix of a grid or a torus, and its eigenvalues."""
    paths, spectra = [], []
    for n in (width, height):
        forward = sp.eye_array(n, k=1) + wrapped * sp.eye_array(n, k=1 - n)
        paths.append(forward + forward.T)
        spectra.append(2 * np.cos(np.arange(1, n + 1) * (2 * np.pi / n if wrapped else np.pi / (n + 1))))
    A = sp.csr_array(sp.kronsum(*paths))
    A.eliminate_zeros()
    return A, np.add.outer(*spectra).ravel()


def to_dense(A):
    A = A.toarray() if sp.issparse(A) else np.asarray(A)
    return A.astype(np.result_type(A.dtype, float))


def compute_lapack_singular_values(A):
    return scipy.linalg.svdvals(to_dense(A))


def standardise_columns(A, center=True, scale=False):
    A = to_dense(A).astype(np.clongdouble if np.iscomplexobj(A) else np.longdouble)
    centred = A - A[0] - (A - A[0]).mean(axis=0)
    spread = np.sqrt((np.abs(centred) ** 2).sum(axis=0) / max(1, len(A) - 1))
    result = (centred if center else A) / (np.where(spread > 0, spread, 1) if scale else 1)
    return result.astype(complex if np.iscomplexobj(A) else float)


def _multiply_extended(A, X):
    """In extended precision: a plain running sum over a long row has a larger error than the residual floor."""
    extended = np.clongdouble if np.iscomplexobj(A) or np.iscomplexobj(X) else np.longdouble
    return sp.csr_array(A).astype(extended) @ X.astype(extended)


def compute_true_residuals(A, U, s, Vt):
    V, norm = Vt.conj().T, float(s[0]) or 1.0
    errors = (
        _multiply_extended(A, V) - U * s.astype(np.longdouble),
        _multiply_extended(A.conj().T, U) - V * s.astype(np.longdouble),
    )
    return norm * np.hypot(*(np.linalg.norm(to_dense(error / norm), axis=0) for error in errors)).astype(float)


def assert_orthonormal(Q):
    extended = to_dense(Q)
    assert np.abs(extended.conj().T @ extended - np.eye(Q.shape[1])).max() <= (1e-4 if is_single(Q.dtype) else 1e-10)


def assert_svd_invariants(A, result, expected, tol=None, measurement_error=0.25):
    """`A` is the matrix after centring and scaling, and `expected` its singular values, with or without the zeros.

    A reported residual may differ from the true one by `measurement_error` times the residual floor.
    """
    U, s, Vt = result
    k = len(s)
    assert U.shape == (A.shape[0], k)
    assert Vt.shape == (k, A.shape[1])
    assert result.converged is True
    expected = np.concatenate([np.sort(expected)[::-1], np.zeros(k)])[:k]
    floor = 100 * float(np.finfo(s.dtype).eps) * expected[0]
    limits = np.maximum(((1e-5 if is_single(s.dtype) else 1e-8) if tol is None else tol) * expected, floor)

    assert (np.diff(s) <= 0).all()
    assert (np.abs(s - expected) <= 2 * limits).all(), (s, expected)
    residuals = compute_true_residuals(A, U, s, Vt)
    assert (residuals <= 1.001 * limits).all(), residuals / limits
    assert (np.abs(result.residuals - residuals) <= measurement_error * floor + 1e-3 * residuals).all()
    assert_orthonormal(U)
    assert_orthonormal(Vt.conj().T)
    pivots = Vt[np.arange(k), np.abs(Vt).argmax(axis=1)]
    assert (pivots.real > 0).all()
    assert not pivots.imag.any()


def assert_eigen_invariants(A, result, spectrum):
    """`spectrum` has all of A's eigenvalues. By magnitude, either of λ and −λ may be the last one."""
    values, V = result
    assert result.converged is True
    assert V.shape == (A.shape[0], len(values))
    key = {"largest": np.positive, "smallest": np.negative, "magnitude": np.abs}[result.which]
    expected, norm = np.sort(key(np.asarray(spectrum, float)))[::-1][: len(values)], float(np.abs(spectrum).max())
    floor = 100 * float(np.finfo(values.dtype).eps) * norm
    limits = np.maximum((1e-5 if is_single(values.dtype) else 1e-8) * np.abs(expected), floor)

    assert (np.diff(key(values)) <= 0).all()
    assert (np.abs(key(values) - expected) <= 2 * limits).all(), (values, expected)
    errors = (_multiply_extended(A, V) - V * values.astype(np.longdouble)) / (norm or 1)
    residuals = (norm or 1) * np.linalg.norm(to_dense(errors), axis=0).astype(float)
    assert (residuals <= 1.001 * limits).all(), residuals / limits
    assert (np.abs(result.residuals - residuals) <= floor / 4 + 1e-3 * residuals).all()
    assert_orthonormal(V)
    pivots = V[np.abs(V).argmax(axis=0), np.arange(len(values))]
    assert (pivots.real > 0).all()
    assert not pivots.imag.any()


def assert_bitwise_identical(first, second):
    for a, b in zip(first, second, strict=True):
        assert a.tobytes() == b.tobytes()
