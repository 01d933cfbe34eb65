import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.backends.cpu.operators.graph import GraphOperator
from tests.support import (
    DTYPES,
    assert_orthonormal,
    compute_lapack_singular_values,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    is_single,
    to_dense,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(300, 80), (80, 300), (120, 120)])
def test_diagnostics_are_true_and_converged_pairs_are_triplets(shape, dtype):
    values = 0.7 ** np.arange(min(shape))
    A = create_matrix_with_spectrum(shape, values, dtype)
    run, A, tolerance = graphsvd.lanczos(A, 14), to_dense(A), 2e-5 if is_single(dtype) else 1e-11
    assert run.U.dtype == run.V.dtype == dtype
    np.testing.assert_allclose(run.T[:3].T, [values[:3] ** 2] * 2, atol=tolerance)
    np.testing.assert_allclose(A @ run.V[:, :3], run.U[:, :3] * values[:3], atol=tolerance)
    for column, (G, Q) in enumerate([(A.conj().T @ A, run.V), (A @ A.conj().T, run.U)]):
        assert_orthonormal(Q)
        np.testing.assert_allclose(
            run.residuals[:, column], np.linalg.norm(G @ Q - Q * run.T[:, column], axis=0), atol=tolerance
        )
    alignments = np.einsum("ij,ij->j", run.U.conj(), A @ run.V)
    np.testing.assert_allclose(alignments, np.abs(alignments), atol=tolerance)
    exact = np.linalg.norm((run.V * run.T[:, 0]) @ run.V.conj().T - A.conj().T @ A, 2)
    assert run.quality == pytest.approx(exact, rel=0.1, abs=tolerance / 10)


@pytest.mark.parametrize("A", [np.eye(9), np.ones((12, 7)), np.zeros((6, 8)), np.array([[1.0, -1], [2, -2], [0, 0]])])
@pytest.mark.parametrize("debug", [False, True])
def test_invariant_subspace_continues_from_random_vector(A, debug):
    run = graphsvd.lanczos(sp.csr_array(A), min(A.shape) - 1, debug=debug)
    np.testing.assert_allclose(
        run.T[:, int(A.shape[0] < A.shape[1])], compute_lapack_singular_values(A) ** 2, atol=1e-12
    )
    assert_orthonormal(run.U)
    assert_orthonormal(run.V)


def test_each_superstep_gathers_on_both_axes(monkeypatch):
    axes, original = [], GraphOperator.run_superstep
    monkeypatch.setattr(
        GraphOperator,
        "run_superstep",
        lambda self, *gathers: (axes.append([g.axis for g in gathers]), original(self, *gathers)),
    )
    graphsvd.lanczos(create_random_sparse((50, 40)), 4)
    assert axes[1:11] == [[0, 1]] * 10  # The first product only starts the chain of the long side.


def test_debug_mode_does_not_depend_on_the_seed():
    A = create_random_sparse((50, 40))
    np.testing.assert_array_equal(*(graphsvd.lanczos(A, 3, debug=True, seed=seed).T for seed in (1, 2)))


def test_renumbered_graph_returns_vectors_in_original_order():
    A = create_power_law_matrix((30_000, 20_000), 20_000)
    run = graphsvd.lanczos(A, 30)
    np.testing.assert_allclose(A @ run.V[:, 0], run.U[:, 0] * run.T[0, 0] ** 0.5, atol=1e-9)


def test_too_many_iterations_error_names_maximum():
    with pytest.raises(graphsvd.InputError, match="from 0 to 4"):
        graphsvd.lanczos(np.ones((5, 12)), 5)


@pytest.mark.parametrize("magnitude", [1e200, 1e-200])
def test_squares_outside_float64_range_raise(magnitude):
    with pytest.raises(graphsvd.InputError, match="range"):
        graphsvd.lanczos(magnitude * np.eye(4), 2)
