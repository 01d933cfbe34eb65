"""`embed_graph`: the regularised spectral embedding of Qin and Rohe (2013), smoothed over each node's neighbours."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Unpack

import numpy as np
import scipy.sparse as sp

from graphsvd.api.connected_components import find_components, is_adjacency_matrix
from graphsvd.api.eigen import eigen
from graphsvd.api.progress import Step
from graphsvd.backends.cpu.engine.scatter import rescale_edges
from graphsvd.backends.cpu.graph.entries import find_max_magnitude
from graphsvd.errors import InputError, NotConverged
from graphsvd.formats.input_kinds import is_readable
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, devices, resolution
from graphsvd.inputs.sources import Source
from graphsvd.results.graph_embedding import GraphEmbedding
from graphsvd.storage.atomic import PathLike

# A connected component counts as absent from the eigenvectors if the sum of squares of its rows is below this value.
# The sum is at least 1 if it has an eigenvector, or about k / m if m identical components tie. Otherwise it is only
# the solver's error, of the order (residual / gap)², which scaling rows to unit length would magnify.
MIN_COMPONENT_WEIGHT = 1e-6


def embed_graph(
    graph: Any,
    k: int,
    *,
    regularisation: float = 1.0,
    smoothing_steps: int = 4,
    max_products: int | None = None,
    checkpoint: PathLike | None = None,
    device: devices.Device = None,
    threads: int | None = None,
    seed: int | np.random.Generator | None = 0,
    progress: bool | Callable[[Step], Any] | None = None,
    **read_options: Unpack[ReadOptions],
) -> GraphEmbedding:
    """Return a vector of k numbers for each node of a graph, for clustering or classification.

    Args:
        graph: an edge list (a path or a frame), a networkx graph, or an adjacency matrix in any form that `svd`
            takes, other than a LinearOperator or a Dask array. Weights must not be negative. A directed graph is made
            symmetric by giving both directions of an edge the larger of their weights.
        k: the number of dimensions. For clustering, use the number of clusters.
        regularisation: the multiple of the mean degree that is added to each degree. 0 gives the normalised adjacency.
        smoothing_steps: the number of times that each vector is averaged with the mean of its neighbours' vectors.
        max_products: raise NotConverged after about this many products with a vector.
        checkpoint: a file in which the solver saves its state, and from which it resumes.
        device: "cuda" computes the eigenvectors on a GPU, which is the default for a CuPy matrix. The result always
            has NumPy arrays.
        threads: by default, the number of cores that the process may use.
        seed: the same seed gives bitwise identical results at any thread count.
        progress: True for a progress bar, or a function that receives a `Step` after each step.
        read_options: options of `graphsvd.read`. `square=True` is implied.
    """
    if not (isinstance(regularisation, Real) and 0 <= float(regularisation) < math.inf):
        raise InputError(f"regularisation must be a finite number that is not negative, not {regularisation!r}")
    smoothing_steps = arguments.check_integer("smoothing_steps", smoothing_steps, 0)

    if devices.is_on_gpu(graph):
        graph, device = devices.copy_to_host(graph), device or "cuda"

    with arguments.configure_threads(threads):
        source = resolution.resolve_input(graph, **add_square_option(graph, read_options))
        A, max_weight = _load_adjacency(source)
        k = arguments.check_integer("k", k, 1, A.shape[0], f" for a graph of {A.shape[0]:,} nodes")
        transpose = A.T.tocsr()
        was_directed = bool((transpose != A).nnz)
        A = A.maximum(transpose) if was_directed else A
        del transpose

        degrees = A @ np.ones(A.shape[0])
        has_edges = degrees > 0
        added_degree = float(regularisation) * float(degrees[has_edges].mean())
        factors = np.divide(1, np.sqrt(degrees + added_degree), out=np.zeros_like(degrees), where=has_edges)
        normalised = rescale_edges(A, factors, factors)
        failure = None
        try:
            eigenpairs = eigen(
                normalised,
                k,
                max_products=max_products,
                checkpoint=checkpoint,
                device=device,
                threads=threads,
                seed=seed,
                progress=progress,
            )
        except NotConverged as error:
            eigenpairs, failure = error.result, error

        components = find_components(source)
        component_weights = np.bincount(
            components.labels, np.einsum("ij,ij->i", eigenpairs.vectors, eigenpairs.vectors)
        )
        is_embedded = has_edges & (component_weights[components.labels] >= MIN_COMPONENT_WEIGHT)
        vectors = np.multiply(eigenpairs.vectors, is_embedded[:, None], order="C")
        _normalise_rows(vectors)
        for _ in range(smoothing_steps):  # Each is a step of the lazy random walk, up to the rows' lengths.
            neighbour_sums = A @ vectors
            vectors *= degrees[:, None]
            vectors += neighbour_sums
            _normalise_rows(vectors)

    node_ids = source.column_ids if source.row_ids is None else source.row_ids
    embedding = GraphEmbedding(
        values=eigenpairs.values,
        vectors=vectors,
        residuals=eigenpairs.residuals,
        converged=eigenpairs.converged,
        products=eigenpairs.products,
        which=eigenpairs.which,
        ids=np.arange(len(vectors)) if node_ids is None else node_ids,
        description=f"{source.description}, made symmetric" if was_directed else source.description,
        component_count=components.count,
        isolated_count=int(np.count_nonzero(~has_edges)),
        added_degree=added_degree * max_weight,
        was_directed=was_directed,
    )
    if failure is not None:
        failure.result = embedding
        raise failure
    return embedding


def add_square_option(graph: Any, read_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with which a file or a frame is read, so that both ends of an edge share one set of ids."""
    is_read = is_readable(graph) and not resolution.is_graph_directory(graph)
    return {"square": True, **read_options} if is_read else dict(read_options)


def _load_adjacency(source: Source) -> tuple[Any, float]:
    """Return the float64 CSR adjacency matrix divided by its largest weight, and that weight."""
    if not is_adjacency_matrix(source):
        raise InputError(
            f"a graph must have the same nodes in its rows and its columns, but those of this {source.shape[0]:,} ×"
            f" {source.shape[1]:,} matrix differ. Read an edge list with --square (square=True in Python). For a"
            " bipartite graph, use svd with the degree weighting"
        )
    A = source.to_sparse().tocsr()
    max_weight = find_max_magnitude(A.data)
    if A.dtype.kind == "c" or A.data.min(initial=0) < 0:
        raise InputError("a graph's edge weights must be real and not negative")
    if max_weight == 0:
        raise InputError("the graph has no edges")
    weights = np.divide(A.data, max_weight, dtype=float)
    return sp.csr_array((weights, A.indices, A.indptr), shape=A.shape), max_weight


def _normalise_rows(vectors: np.ndarray) -> None:
    """Scale each row that is not zero to unit length, in place."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, np.inf)[:, None]
