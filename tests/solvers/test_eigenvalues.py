"""`eigen` against LAPACK and against spectra that are known in closed form."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import graphsvd
from tests.support import (
    DTYPES,
    assert_bitwise_identical,
    assert_eigen_invariants,
    create_grid_graph,
    create_hermitian_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    to_dense,
)

pytestmark = pytest.mark.usefixtures("backend")

ENDS = ["largest", "smallest", "magnitude"]
SIZE = 1500


def create_decaying_values(count):
    return np.arange(1, count + 1) ** -0.5


def create_indefinite(dtype):
    values = np.concatenate([create_decaying_values(SIZE // 2), -0.8 * create_decaying_values(SIZE // 2)])
    return create_hermitian_with_spectrum(values, dtype), 9, values


def create_negative_definite(dtype):
    values = np.concatenate([-2 - create_decaying_values(SIZE // 2), -2 + create_decaying_values(SIZE // 2)])
    return create_hermitian_with_spectrum(values, dtype), 6, values


def create_bipartite(dtype):
    B = create_random_sparse((400, 300), 4, dtype)
    s = scipy.linalg.svdvals(to_dense(B))
    return sp.block_array([[None, B], [B.conj().T, None]], format="csr"), 7, np.concatenate([s, -s, np.zeros(100)])


def create_laplacian_of_30_components(dtype):
    rng = np.random.default_rng(0)
    blocks = [np.triu(rng.random((size, size)) < 0.4, 1) + np.eye(size, k=1) for size in rng.integers(10, 40, 30)]
    blocks = [np.diag((B + B.T).sum(axis=1)) - B - B.T for B in blocks]
    values = np.concatenate([np.linalg.eigvalsh(L) for L in blocks])
    return sp.block_diag([sp.csr_array(L) for L in blocks], format="csr").astype(dtype), 34, values


def create_torus(dtype):
    """Its eigenvalues come four or eight times."""
    A, values = create_grid_graph(24, 24, wrapped=True)
    return A.astype(dtype), 22, values


def create_semidefinite(dtype):
    values = np.concatenate([[0], np.linspace(0.05, 1, SIZE - 1)])
    return create_hermitian_with_spectrum(values, dtype), 3, values


def create_low_rank(dtype):
    values = np.concatenate([[3, -2, 1], np.zeros(SIZE - 3)])
    return create_hermitian_with_spectrum(values, dtype), 12, values


def create_zero_matrix(dtype):
    return sp.csr_array((SIZE, SIZE), dtype=dtype), 3, np.zeros(SIZE)


def create_identity(dtype):
    return sp.eye_array(SIZE, dtype=dtype, format="csr"), 19, np.ones(SIZE)


def create_huge_values(dtype):
    values = (create_decaying_values(SIZE) - create_decaying_values(SIZE)[::-1] / 2) * (
        1e25 if np.finfo(dtype).bits == 32 else 1e200
    )
    return create_hermitian_with_spectrum(values, dtype), 4, values


def create_slowly_converging_opposite_end(dtype):
    """The positive values converge long before the negative ones show how far they go."""
    values = np.concatenate([[1, 0.95, 0.9], np.linspace(-0.9005, 0.1, SIZE - 3)])
    return create_hermitian_with_spectrum(values, dtype), 3, values


KINDS = [
    *(
        create_indefinite,
        create_negative_definite,
        create_bipartite,
        create_laplacian_of_30_components,
        create_torus,
        create_semidefinite,
        create_low_rank,
        create_zero_matrix,
        create_identity,
    ),
    *(create_huge_values, create_slowly_converging_opposite_end),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("which", ENDS)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_lanczos_meets_invariants(kind, which, dtype, force_lanczos):
    A, k, spectrum = kind(dtype)
    assert_eigen_invariants(A, graphsvd.eigen(A, k, which), spectrum)


def test_a_renumbered_graph_keeps_its_null_vectors_and_its_stored_zeros():
    A = create_power_law_matrix((30_000, 30_000), 3000)
    A = -(A @ A.T).tocoo()
    empty = np.setdiff1d(np.arange(30_000), A.row)[-1]
    A = sp.csr_array((np.append(A.data, 0), (np.append(A.row, A.row[0]), np.append(A.col, empty))), A.shape)
    used = np.unique(A.nonzero()[0])
    spectrum = np.concatenate([np.linalg.eigvalsh(A[used][:, used].toarray()), np.zeros(9)])
    for matrix in (A, graphsvd.Graph(A)):
        assert_eigen_invariants(A, graphsvd.eigen(matrix, 5, "smallest"), spectrum)
    assert_eigen_invariants(A, graphsvd.eigen(A, 2, "largest"), spectrum)


@pytest.mark.parametrize("which", ENDS)
def test_result_is_bitwise_identical_at_any_thread_count(which):
    A, _ = create_grid_graph(90, 101)
    assert_bitwise_identical(graphsvd.eigen(A, 5, which, threads=1), graphsvd.eigen(A, 5, which, threads=3))
