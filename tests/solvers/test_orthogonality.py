"""Partial reorthogonalisation: the estimated overlaps against the measured ones."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import graphsvd
from graphsvd.solvers.lanczos.factorization import LanczosFactorization
from graphsvd.solvers.lanczos.orthogonality import OrthogonalityEstimator
from tests.support import (
    DTYPES,
    assert_bitwise_identical,
    assert_svd_invariants,
    create_gaussian,
    create_matrix_with_spectrum,
)

SIZE = 6000
VALUES = np.arange(1, SIZE + 1) ** -0.4


@pytest.fixture
def steps(monkeypatch):
    """For each step, the fraction of the basis that was selected for reorthogonalisation, and the largest overlap."""
    expand, records = LanczosFactorization.expand, []

    def expand_and_measure(self):
        panel_count = self.panel_count + 1
        selected_count = len(self.estimator.select_panels(panel_count)) if self.estimator else panel_count
        expand(self)
        index = self.locked_panel_count + panel_count
        overlaps = self.backend.compute_inner_products(self.basis[:index], self.basis[index : index + 1])
        records.append((selected_count / panel_count, np.abs(overlaps).max()))

    monkeypatch.setattr("graphsvd.solvers.lanczos.factorization.MIN_PARTIAL_REORTHOGONALISATION_WORK", 0)
    monkeypatch.setattr(LanczosFactorization, "expand", expand_and_measure)
    return records


@pytest.mark.parametrize("dtype", DTYPES)
def test_partial_reorthogonalisation_keeps_half_the_digits(backend, dtype, steps):
    A = create_matrix_with_spectrum((SIZE + 500, SIZE), VALUES, dtype)
    assert_svd_invariants(A, graphsvd.svd(A, 40), VALUES)
    fractions, overlaps = np.transpose(steps)
    assert overlaps.max() < 10 * np.finfo(dtype).eps ** 0.5
    assert fractions.mean() < (0.4 if np.finfo(dtype).bits == 64 else 0.8)


def test_it_takes_no_more_products_than_full_reorthogonalisation(monkeypatch):
    A = create_matrix_with_spectrum((SIZE, SIZE), VALUES)
    partial = graphsvd.svd(A, 40, tol=1e-12)
    monkeypatch.setattr("graphsvd.solvers.lanczos.factorization.MIN_PARTIAL_REORTHOGONALISATION_WORK", np.inf)
    assert partial.products == graphsvd.svd(A, 40, tol=1e-12).products


def test_result_is_bitwise_identical_at_any_thread_count():
    A = create_matrix_with_spectrum((SIZE, SIZE), VALUES)
    assert_bitwise_identical(graphsvd.svd(A, 40, threads=1), graphsvd.svd(A, 40, threads=5))


@pytest.mark.parametrize("error", [1e-12, 1e-7])
def test_inexact_products_are_detected(error, steps):
    A, rng = create_matrix_with_spectrum((SIZE, SIZE), VALUES), np.random.default_rng(0)

    def create_inexact_product(M):
        return lambda X: (M @ X) * (1 + error * create_gaussian(rng, X.shape))

    operator = LinearOperator(
        A.shape,
        create_inexact_product(A),
        create_inexact_product(A.T),
        create_inexact_product(A),
        float,
        create_inexact_product(A.T),
    )
    np.testing.assert_allclose(graphsvd.svd(operator, 20, tol=1e-4).s, VALUES[:20], rtol=1e-6)
    assert max(overlap for _, overlap in steps) < 1e-5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_wrong_overlap_estimate_does_not_change_the_result(backend, dtype, monkeypatch):
    monkeypatch.setattr(OrthogonalityEstimator, "advance", lambda *_: True)
    A = create_matrix_with_spectrum((SIZE, SIZE), VALUES, dtype)
    assert_svd_invariants(A, graphsvd.svd(A, 40), VALUES)


@pytest.mark.parametrize("seed", [*range(6), 17, 26])
def test_blocks_of_alternating_norm_stay_orthogonal(seed, steps):
    rng = np.random.default_rng(seed)
    values = 1 + 10.0 ** -(3 + seed % 3) * rng.integers(30, size=300)  # one tight cluster, and zeros
    A = create_matrix_with_spectrum((1500, 1200), values, "complex64", seed)
    assert_svd_invariants(A, graphsvd.svd(A, 12), values)
    assert max(overlap for _, overlap in steps) < 1e-2
