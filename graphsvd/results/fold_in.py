"""Fold new rows into a factorization: apply the fitted weighting, centring and scaling, and project onto V."""

from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes
from graphsvd.backends.cpu.dense.projection import multiply_centred
from graphsvd.backends.cpu.graph import entries
from graphsvd.errors import InputError
from graphsvd.formats.input_kinds import is_readable
from graphsvd.inputs import resolution
from graphsvd.inputs.products import multiply_source
from graphsvd.inputs.sources import Source
from graphsvd.interface.indexing import ROWS
from graphsvd.weighting import Weighting

# Below this value of nnz × k, SciPy's serial product takes less time than building a graph for the parallel one.
MIN_WORK_FOR_GRAPH = 2**24
BATCH_ENTRY_COUNT = 2**20  # To be weighted, a dense array is converted to CSR in batches of this many entries.


def resolve_rows(rows: Any, fitted_ids: np.ndarray | None, **read_options: Any) -> tuple[Source, bool]:
    """Return the rows as a matrix, and whether the input was a single vector."""
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Number | np.bool_):
        rows = np.asarray(rows)
    is_vector = len(getattr(rows, "shape", ())) == 1
    if is_vector and (isinstance(rows, np.ndarray) or sp.issparse(rows)):  # `read` handles a Series, with its labels.
        rows = rows.reshape(1, -1)
    if is_readable(rows) and not resolution.is_graph_directory(rows):
        # `read` handles missing values only in the `used` columns. Imputation is left to `impute_missing_values`.
        read_options["used"] = () if read_options.get("missing") == "mean" else fitted_ids
    return resolution.resolve_input(rows, **read_options), is_vector


def impute_missing_values(source: Source, column_indices: np.ndarray | None, means: np.ndarray | None) -> Source:
    """Replace NaN with the fitted `means`, so that a row's scores do not depend on the other new rows."""
    if not (source.is_array or np.isnan(source.to_sparse().data).any()):
        return source
    A = source.to_array()
    used_columns = slice(None) if column_indices is None else column_indices[column_indices >= 0]
    is_missing = np.isnan(A)
    if not is_missing.any(axis=0)[used_columns].any():
        return source
    if means is None:
        raise InputError(
            "the new rows have missing values, and only a centred, unweighted fit stores the means that"
            " missing='mean' requires. Impute them first, or pass missing='drop'"
        )
    fill_values = np.zeros(A.shape[1], np.result_type(source.dtype, 1j if means.dtype.kind == "c" else 1))
    fill_values[used_columns] = means if column_indices is None else means[column_indices >= 0]
    return source.with_matrix(np.where(is_missing, fill_values, A))


def project_rows(
    source: Source,
    Vt: np.ndarray,
    mean: np.ndarray | None,
    scale: np.ndarray | None,
    column_indices: np.ndarray | None = None,
    weighting: Weighting | None = None,
) -> np.ndarray:
    """Return ((A − mean) / scale) · V, where A is the weighted matrix of the source's `column_indices`.

    `column_indices` is the result of `match_columns`, in which -1 stands for a column of zeros.
    """
    dtype = np.result_type(source.dtype, Vt.dtype)
    V = Vt.conj().T if scale is None else Vt.conj().T / scale[:, None]
    if source.is_array and weighting is None and (column_indices is None or column_indices.min() >= 0):
        return multiply_centred(source.to_array(), np.ascontiguousarray(V, dtype), mean, column_indices)

    # A sparse matrix is centred after the product. That subtraction cancels, so it uses double precision.
    V = V.astype(dtype if mean is None else dtypes.get_double_dtype(dtype), copy=False)
    if source.is_array:
        A, batch_size = source.to_array(), max(1, BATCH_ENTRY_COUNT // source.shape[1])
        batches = (A[start : start + batch_size].astype(source.dtype) for start in range(0, len(A), batch_size))
        scores = np.vstack([_multiply_sparse(sp.csr_array(batch), V, column_indices, weighting) for batch in batches])
    elif sp.issparse(source.matrix) or weighting is not None or column_indices is not None:
        scores = _multiply_sparse(source.to_sparse(), V, column_indices, weighting)
    else:
        scores = multiply_source(source, ROWS, V)
    if mean is not None:
        scores -= mean @ V
    return scores.astype(dtype, copy=False)


def _multiply_sparse(A: Any, V: np.ndarray, column_indices: np.ndarray | None, weighting: Weighting | None) -> Any:
    """Select the columns of A, apply the weighting, and multiply by V."""
    if column_indices is not None:
        A = A @ _create_selection_matrix(column_indices, A.shape[1], A.dtype)
    if weighting is not None:
        A = weighting.apply(A)
    if A.nnz * V.shape[1] >= MIN_WORK_FOR_GRAPH:
        return multiply_source(resolution.resolve_input(A), ROWS, V)
    entries.find_max_magnitude(A.data)  # This raises InputError for NaN and infinity.
    return A @ V


def _create_selection_matrix(column_indices: np.ndarray, source_column_count: int, dtype: np.dtype) -> Any:
    """Return the matrix S for which column j of A · S is column `column_indices[j]` of A, or zero for -1."""
    present = np.flatnonzero(column_indices >= 0)
    coordinates = column_indices[present], present
    return sp.csr_array((np.ones(len(present), dtype), coordinates), shape=(source_column_count, len(column_indices)))
