"""The solver for small dense eigenproblems, against LAPACK and known spectra."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.backends.cpu.runtime import blas, threads
from graphsvd.backends.cpu.symmetric.eigenpairs import compute_eigenpairs

SPECTRA = {
    "mixed signs": lambda rng, size: rng.standard_normal(size),
    "steep": lambda rng, size: np.logspace(0, -20, size),
    "close pairs": lambda rng, size: np.arange(size) // 2 + 10.0 ** -rng.integers(5, 15) * rng.random(size),
    "one cluster": lambda rng, size: 1 + 10.0 ** -rng.integers(3, 17) * rng.random(size),
    "repeated": lambda rng, size: rng.integers(-1, 3, size).astype(float),
    "rank one": lambda rng, size: np.eye(size)[0],
}


@pytest.fixture(autouse=True)
def use_parallel_solver_at_any_size(monkeypatch):
    monkeypatch.setattr("graphsvd.backends.cpu.backend.MIN_PARALLEL_EIGENPROBLEM", 0)


def create_wilkinson(size):
    return np.diag(np.abs(np.arange(size) - size // 2)) + np.eye(size, k=1) + np.eye(size, k=-1)


STRUCTURED = {
    "zero": np.zeros((70, 70)),
    "identity": np.eye(70),
    "diagonal": np.diag(np.arange(-30.0, 41)),
    "ones": np.ones((77, 77)),
    "path": np.eye(129, k=1) + np.eye(129, k=-1),  # Bisection meets pivots of exactly 0.
    "wilkinson": create_wilkinson(101),
    "blocks": scipy.linalg.block_diag(
        create_wilkinson(41), 1e-120 * create_wilkinson(21), -0.0 * np.eye(3), 0.37 * create_wilkinson(30)
    ),
    "arrow": np.diag(np.arange(90.0)) + np.pad(np.logspace(-300, 0, 90)[None], ((89, 0), (0, 0))),
    "hilbert": scipy.linalg.hilbert(100),
}


def assert_eigenpairs(G, k, spectrum):
    values, V = compute_eigenpairs(np.tril(G), k)
    norm = np.abs(spectrum).max()
    np.testing.assert_allclose(values, np.sort(spectrum)[::-1][:k], rtol=0, atol=1e-14 * norm)
    assert np.abs(V.T @ V - np.eye(k)).max() < 2e-14
    assert np.linalg.norm((G @ V - V * values) / (norm or 1), axis=0).max() < 1e-14


@given(st.sampled_from(list(SPECTRA)), st.integers(2, 200), st.sampled_from([1, 1e-290, 1e290]), st.data())
def test_eigenpairs_match_known_spectrum(spectrum_name, size, scale, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    spectrum, Q = scale * SPECTRA[spectrum_name](rng, size), np.linalg.qr(rng.standard_normal((size, size)))[0]
    assert_eigenpairs(Q * spectrum @ Q.T, data.draw(st.integers(1, size)), spectrum)


@pytest.mark.parametrize("name", STRUCTURED)
@pytest.mark.parametrize("k", [1, 33, None])
def test_matrices_with_zeros_and_ties_agree_with_lapack(name, k):
    G = np.tril(STRUCTURED[name]) + np.tril(STRUCTURED[name], -1).T
    assert_eigenpairs(G, k or len(G), np.linalg.eigvalsh(G))


def test_distinct_values_need_no_fallback_and_are_bitwise_identical_at_any_thread_count(monkeypatch):
    monkeypatch.setattr(scipy.linalg, "eigh_tridiagonal", None)
    G = np.random.default_rng(0).standard_normal((701, 701))
    G += G.T
    assert_eigenpairs(G, 250, np.linalg.eigvalsh(G))
    outputs = []
    for thread_count in (1, 2, 3, 7):
        with threads.limit_threads(thread_count), blas.limit_to_one_thread():
            outputs.append(b"".join(part.tobytes() for part in compute_eigenpairs(G, 250)))
    assert len(set(outputs)) == 1
