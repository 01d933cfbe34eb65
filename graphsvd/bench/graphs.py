"""Symmetric matrices for the eigenvalue benchmarks: graphs and finite elements."""

from typing import Any

import numpy as np
import scipy.sparse as sp

NEIGHBOUR_COUNT = 15  # The default of scanpy and UMAP.
DIMENSION_COUNT = 8  # With fewer dimensions the graph resembles a mesh, and with more a k-d tree is slow.
RANDOM_EDGES_PER_NODE = 5


def compute_normalised_adjacency(A: Any) -> Any:
    """Symmetrise A, remove its self-loops, and return D^-½ A D^-½ of its largest connected component.

    Every component has the eigenvalue 1. With all components, the k largest eigenvalues would all be 1, and the
    benchmark would only test whether a solver finds repeated values.
    """
    from scipy.sparse.csgraph import connected_components

    A = A.maximum(A.T)
    A = sp.csr_array(A - sp.diags_array(A.diagonal()))
    _, component_labels = connected_components(A, directed=False)
    nodes = np.flatnonzero(component_labels == np.bincount(component_labels).argmax())
    A = A[nodes][:, nodes]
    A.sort_indices()
    scales = A.sum(axis=1) ** -0.5
    # Multiplying the two scales first keeps the result exactly symmetric.
    A.data *= np.repeat(scales, np.diff(A.indptr)) * scales[A.indices]
    return A


def generate_neighbour_graph(point_count: int, rng: np.random.Generator) -> Any:
    """Connect each of `point_count` Gaussian points to its nearest neighbours. Coordinate j is divided by √j."""
    from scipy.spatial import KDTree

    points = rng.standard_normal((point_count, DIMENSION_COUNT)) / np.sqrt(np.arange(1, DIMENSION_COUNT + 1))
    _, neighbours = KDTree(points).query(points, range(2, NEIGHBOUR_COUNT + 2))  # The nearest is the point itself.
    indptr = np.arange(0, neighbours.size + 1, NEIGHBOUR_COUNT, dtype=np.int32)
    indices = neighbours.ravel().astype(np.int32)
    return sp.csr_array((np.ones(neighbours.size), indices, indptr), shape=(point_count, point_count))


def generate_grid_graph(shape: tuple[int, int]) -> Any:
    """Connect each point of a rectangular grid to the next one in its row and in its column."""
    column_path, row_path = (sp.eye_array(length, k=1) for length in shape)
    return sp.csr_array(sp.kronsum(row_path, column_path, format="csr"))


def generate_random_laplacian(node_count: int, rng: np.random.Generator) -> Any:
    """Return D − A of a graph in which each node is connected to RANDOM_EDGES_PER_NODE uniformly drawn nodes."""
    sources = np.repeat(np.arange(node_count, dtype=np.int32), RANDOM_EDGES_PER_NODE)
    targets = rng.integers(node_count, size=len(sources), dtype=np.int32)
    A = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count))
    A = (A + A.T).sign()
    return sp.csr_array(sp.diags_array(A.sum(axis=1)) - A)


def _create_interval_matrices(node_count: int) -> tuple[Any, Any]:
    """Return the stiffness and mass matrices of linear elements of unit length, with both ends fixed."""
    shape = (node_count, node_count)
    stiffness = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=shape, format="csr")
    return stiffness, sp.diags_array([1 / 6, 4 / 6, 1 / 6], offsets=[-1, 0, 1], shape=shape, format="csr")


def assemble_stiffness_matrix(shape: tuple[int, int]) -> Any:
    """Return K of bilinear elements for the Laplace operator, on a grid of interior nodes with a fixed boundary."""
    (K1, M1), (K2, M2) = map(_create_interval_matrices, shape)
    return sp.kron(K1, M2, format="csr") + sp.kron(M1, K2, format="csr")


def assemble_mass_matrix(shape: tuple[int, int]) -> Any:
    (_, M1), (_, M2) = map(_create_interval_matrices, shape)
    return sp.kron(M1, M2, format="csr")
