"""The published figures of the two algorithms that graphsvd reproduces."""

import numpy as np
import pytest

import graphsvd
from tests.support import DATASETS, compute_lapack_singular_values


@pytest.mark.parametrize("debug", [False, True])
def test_three_by_three(debug):
    run = graphsvd.lanczos(DATASETS / "three_by_three.mtx", 2, debug=debug)
    np.testing.assert_allclose(np.sqrt(run.T.T), [[169.9938, 43.92815, 11.93436]] * 2, rtol=5e-7)
    rounding = 100 * np.finfo(float).eps * 169.9938**2
    assert run.quality < rounding
    assert run.residuals.max() < rounding


def test_three_by_two():
    run = graphsvd.lanczos(DATASETS / "three_by_two.mtx", 1)
    np.testing.assert_allclose(np.sqrt(run.T.T), [[1.3459, 0.2354]] * 2, atol=1.5e-4)  # the input is rounded too
    np.testing.assert_allclose(run.T.T, [[1.8116, 0.0554]] * 2, atol=1.5e-4)


def test_our_five_by_twelve():
    A = graphsvd.read(DATASETS / "five_by_twelve.mtx").matrix
    np.testing.assert_allclose(graphsvd.lanczos(A, 4).T.T, [compute_lapack_singular_values(A) ** 2] * 2, rtol=1e-9)


def test_graphlabs_unit_test_131(shared_data):
    run = graphsvd.lanczos(shared_data / "graphlab" / "lanczos2", 4)
    np.testing.assert_allclose(run.T.T, [[17.14276563, 1.83558237, 0.95184042, 0.78015851, 0.03296814]] * 2, atol=6e-9)


def test_powergraphs_example(shared_data):
    result = graphsvd.svd(shared_data / "graphlab" / "A2", 3)
    np.testing.assert_allclose(result.s, [2.160971179601, 0.97902007969, 0.5541592971957], atol=1e-11)


def test_the_long_chain_may_find_zero_through_rounding():
    A = np.random.default_rng(0).standard_normal((500, 40))
    run = graphsvd.lanczos(A, 39)
    np.testing.assert_allclose(run.T[:, 0], compute_lapack_singular_values(A) ** 2, rtol=1e-12)
    assert 0 <= run.T[-1, 1] < 1e-6 * run.T[-1, 0]
    np.testing.assert_allclose(
        run.residuals[:, 1], np.linalg.norm(A @ (A.T @ run.U) - run.U * run.T[:, 1], axis=0), atol=1e-10
    )


def test_pcafast_recovers_rank_two():
    rng = np.random.default_rng(0)
    A = rng.random((1000, 2)) @ rng.random((2, 1000))
    A /= np.linalg.norm(A, 2)
    assert graphsvd.diffsnorm(A, *graphsvd.pcafast(A, 2, True), raw=True) < 1e-14
