"""Convert any object that a user passes as a matrix to a validated `Source`."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.graph import undirected, validation
from graphsvd.errors import InputError, require_extra
from graphsvd.formats.data import Data
from graphsvd.formats.input_kinds import READABLE_KINDS, InputKind, classify_input, create_type_error, is_instance_of
from graphsvd.formats.options import reject_options
from graphsvd.inputs.sources import ArraySource, ClusterSource, FunctionSource, GraphSource, Source, SparseSource
from graphsvd.storage.ids import STRING_DTYPE

__all__ = ["Source", "is_graph_directory", "resolve_input"]


def is_graph_directory(A: Any) -> bool:
    """Return whether A is the path of a saved graph. A regular file with the suffix .graph is a METIS file."""
    if not isinstance(A, str | os.PathLike):
        return False
    return (Path(A).suffix == ".graph" and not Path(A).is_file()) or Path(A, "graph.json").is_file()


@profiling.time_build
def resolve_input(A: Any, **reading: Any) -> Source:
    """Return the validated `Source` for any supported input. `reading` holds the keywords of `read`."""
    if is_graph_directory(A):
        reject_options(reading, "a saved graph")
        return open_graph(A)
    kind = classify_input(A)
    if kind in READABLE_KINDS:
        from graphsvd.formats.reading import read

        return _convert_data(read(A, **reading))
    is_undirected = reading.pop("symmetric", False)
    reject_options(reading, "a matrix that is in memory already")
    source = getattr(A, "_source", A)  # A Graph wraps a Source.
    if not isinstance(source, Source):
        if kind is None:
            raise create_type_error(A)
        source = CONVERTERS[kind](A)
    return _symmetrise(source) if is_undirected else source


def open_graph(directory: Any) -> Source:
    from graphsvd.formats import graph_directory

    graph, row_ids, column_ids = graph_directory.load_graph(directory)
    origin = graph_directory.read_origin(directory)
    return GraphSource(graph, row_ids, column_ids, "a saved graph, mapped from disk", lists_entries=True, origin=origin)


def _symmetrise(source: Source) -> Source:
    """Store each edge in both directions. A matrix of zeros and ones has no weights, so it remains binary."""
    row_count, column_count = source.shape
    if row_count != column_count or not np.array_equal(np.asarray(source.row_ids), np.asarray(source.column_ids)):
        raise InputError("symmetric=True needs a square matrix whose rows and columns have the same ids")
    directed = source.to_sparse()
    matrix = undirected.symmetrise(directed)
    if not source.origin.has_values or ((directed.data == 1) | (directed.data == 0)).all():
        matrix = (matrix != 0).astype(matrix.dtype)
    source = source.with_matrix(validation.canonicalise(matrix))
    return replace(source, description=f"{source.description}, with each edge in both directions")


def _convert_sparse(A: Any) -> Source:
    return SparseSource(validation.canonicalise(A), description="a sparse matrix")


def _convert_operator(A: Any) -> Source:
    from scipy.sparse.linalg import aslinearoperator

    validation.check_shape(A.shape)
    return FunctionSource(aslinearoperator(A), description="a LinearOperator")


def _convert_data(data: Data) -> Source:
    return replace(
        resolve_input(data.stored),
        row_ids=data.row_ids,
        column_ids=data.column_ids,
        description=data.description,
        lists_entries=data.lists_entries,
        origin=data.origin,
    )


def _convert_networkx(graph: Any) -> Source:
    validation.check_shape((len(graph), len(graph)))
    try:
        adjacency = sys.modules["networkx"].to_scipy_sparse_array(graph, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the graph's edges must have real numbers as their 'weight': {error}") from error
    nodes = np.array([str(node) for node in graph], STRING_DTYPE)
    description = "the adjacency matrix of a networkx graph, with its nodes in their order"
    return SparseSource(validation.canonicalise(adjacency), nodes, nodes, description, lists_entries=True)


def _convert_dask(A: Any) -> Source:
    with require_extra("dask"):
        from graphsvd.backends.dask import cluster

    A = A.copy().compute_chunk_sizes() if np.isnan(A.shape).any() else A
    validation.check_shape(A.shape)
    if cluster.has_running_client():
        return ClusterSource(cluster.ShardedMatrix.from_array(A), description="a Dask array, on its cluster")
    return SparseSource(cluster.compute_local_matrix(A), description="a Dask array, joined in this process")


def _convert_array(A: Any) -> Source:
    if is_instance_of(A, "numpy.ma.MaskedArray") and A.mask.any():
        raise InputError("the matrix has masked entries: fill them first")
    try:
        array = np.asarray(A)
    except (TypeError, ValueError) as error:
        raise InputError(f"the matrix is not a rectangular array: {error}") from error
    dtypes.get_working_dtype(array.dtype)  # This raises for a dtype that is not numeric.
    validation.check_shape(array.shape)
    return ArraySource(array, description="a dense array")


CONVERTERS: dict[InputKind, Callable[[Any], Source]] = {
    InputKind.DATA: _convert_data,
    InputKind.SPARSE: _convert_sparse,
    InputKind.NETWORKX: _convert_networkx,
    InputKind.DASK: _convert_dask,
    InputKind.OPERATOR: _convert_operator,
    InputKind.ARRAY: _convert_array,
}
