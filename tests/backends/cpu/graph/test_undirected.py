from scipy import sparse

from graphsvd.backends.cpu.graph.undirected import symmetrise


def test_diagonal_counts_once_and_symmetric_matrix_is_unchanged():
    symmetric = symmetrise(sparse.coo_array([[0.0, 2, 0], [0, 0, 0], [0, 3, 4]]))
    assert symmetric.toarray().tolist() == symmetrise(symmetric).toarray().tolist() == [[0, 2, 0], [2, 0, 3], [0, 3, 4]]
