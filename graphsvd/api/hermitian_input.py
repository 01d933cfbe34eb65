"""Validate the matrices of an eigenproblem, and convert them to the forms that its solvers need."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from graphsvd import dtypes
from graphsvd.api.connected_components import is_adjacency_matrix
from graphsvd.backends.array.sparse import find_entry_rows, replace_values
from graphsvd.errors import InputError
from graphsvd.inputs import resolution
from graphsvd.inputs.products import multiply_source
from graphsvd.inputs.sources import ClusterSource, FunctionSource, GraphSource, HermitianFunctionSource, Source
from graphsvd.interface.indexing import ROWS, Array, Shape
from graphsvd.solvers.pencils.linear_systems import BlockFunction, HostMatrix

REMEDY = "If an edge list names each edge once, read it with --symmetric (symmetric=True in Python). Otherwise use svd"
MAX_DENSIFIED_OPERATOR = 2048  # Up to this size, a LinearOperator's entries are computed for a factorization.


def check_hermitian(source: Source, may_symmetrise: bool = False) -> Source:
    """Return the source as a Hermitian one. Raise InputError unless it is Hermitian up to rounding errors.

    `may_symmetrise` also accepts the larger errors of a computed matrix such as an inverse, and averages them out.
    """
    row_count, column_count = source.shape
    if row_count != column_count:
        raise InputError(f"the matrix is {row_count:,} × {column_count:,}, so it is not symmetric. {REMEDY}")
    if not is_adjacency_matrix(source):
        raise InputError(f"the matrix's rows and columns differ in their ids or in the order of those. {REMEDY}")
    if hermitian := _try_hermitian(source, may_symmetrise):
        return hermitian
    raise InputError(f"the matrix is not {'Hermitian' if source.dtype.kind == 'c' else 'symmetric'}. {REMEDY}")


def _try_hermitian(source: Source, may_symmetrise: bool) -> Source | None:
    if type(source) is FunctionSource:
        source = HermitianFunctionSource(source.matrix, description=source.description)
    if source.is_hermitian():
        return source
    if not (may_symmetrise and has_entries(source)):
        return None
    half = convert_to_host_matrix(source).astype(source.dtype, copy=False) / 2
    adjoint_half = half.conj().T
    if abs(half - adjoint_half).max() > dtypes.get_epsilon(source.dtype) ** (1 / 3) * abs(half).max():
        return None
    return source.with_matrix(resolution.resolve_input(half + adjoint_half).matrix)


def resolve_mass(M: Any, A: Source, may_symmetrise: bool = False) -> Source:
    """Return the validated mass matrix for A."""
    mass = resolution.resolve_input(M)
    if mass.shape != A.shape:
        shapes = [f"{row_count:,} × {column_count:,}" for row_count, column_count in (A.shape, mass.shape)]
        raise InputError(f"M must be {shapes[0]}, as A is, not {shapes[1]}")
    has_other_ids = not (mass.row_ids is None or A.row_ids is None or np.array_equal(mass.row_ids, A.row_ids))
    if has_other_ids or not is_adjacency_matrix(mass):
        raise InputError("M must have the same ids as A, in the same order")
    if hermitian := _try_hermitian(mass, may_symmetrise):
        return hermitian
    raise InputError(f"M is not {'Hermitian' if mass.dtype.kind == 'c' else 'symmetric'}")


def has_entries(source: Source) -> bool:
    return not isinstance(source, FunctionSource | ClusterSource)


def create_function_source(multiply: BlockFunction, shape: Shape, dtype: np.dtype) -> Source:
    return HermitianFunctionSource(_create_linear_operator(multiply, shape, dtype))


def _create_linear_operator(multiply: BlockFunction, shape: Shape, dtype: np.dtype) -> LinearOperator:
    return LinearOperator(shape, lambda x: multiply(x.reshape(-1, 1)), matmat=multiply, dtype=dtype)


def multiply_columns(source: Source, X: Array) -> Array:
    """Return A X for an array of the source's back end, without building a graph for so few products."""
    if isinstance(source, FunctionSource):
        return np.asarray(source.matrix.matmat(X.copy()))  # The user's function may overwrite its argument.
    return multiply_source(source, ROWS, X) if isinstance(source, GraphSource | ClusterSource) else source.matrix @ X


def convert_to_host_matrix(source: Source, needs_entries: bool = False) -> HostMatrix:
    """Return a sparse or dense array if there are entries, or if they are needed and cheap to compute."""
    if has_entries(source):
        return source.backend.copy_to_host(source.to_array()) if source.is_array else _copy_sparse_to_host(source)
    if needs_entries and source.shape[0] <= MAX_DENSIFIED_OPERATOR:
        return source.to_array()
    return _create_linear_operator(lambda X: multiply_columns(source, X), source.shape, source.dtype)


def _copy_sparse_to_host(source: Source) -> Any:
    A = source.to_sparse()
    return A if sp.issparse(A) else sp.csr_array(A.get())


def find_positive_diagonal(source: Source) -> np.ndarray | None:
    """Return the diagonal of a host matrix, if that is positive and the matrix has no other nonzero entry."""
    if not has_entries(source):
        return None
    M = convert_to_host_matrix(source)
    diagonal, nonzero_count = M.diagonal().real.astype(float), np.count_nonzero(M.data if sp.issparse(M) else M)
    return diagonal if nonzero_count == len(diagonal) and (diagonal > 0).all() else None


def scale_symmetrically(source: Source, gains: np.ndarray) -> Source:
    """Return diag(gains) · A · diag(gains), on the same device."""
    dtype, factors = source.dtype, source.backend.copy_from_host(gains)
    if not has_entries(source):
        column = gains[:, None].astype(dtypes.get_real_dtype(dtype))
        return create_function_source(lambda X: column * multiply_columns(source, column * X), source.shape, dtype)
    if source.is_array:
        return source.with_matrix((source.to_array() * factors * factors[:, None]).astype(dtype, copy=False))
    A = source.to_sparse().tocsr()
    rows = find_entry_rows(getattr(source.backend, "xp", np), A.indptr)
    return source.with_matrix(replace_values(A, (A.data * factors[rows] * factors[A.indices]).astype(dtype)))
