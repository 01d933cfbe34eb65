"""AnnData, as an object or an .h5ad file. The matrix is X, with the observations (cells) as rows."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes
from graphsvd.backends.cpu.graph import validation
from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import InputError, require_extra
from graphsvd.formats import containers
from graphsvd.formats.entries import AxisLayout, EmitCallback, MatrixLayout
from graphsvd.formats.input_kinds import is_instance_of
from graphsvd.formats.options import Column, ReadSettings
from graphsvd.storage import ids


def is_anndata(source: Any) -> bool:
    """Return whether `source` is an AnnData object, without importing anndata."""
    return is_instance_of(source, "anndata.AnnData")


def scan(source: Any, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    """Emit X whole, dense or sparse as it is stored, from an AnnData object or the path of a file."""
    X, obs, var = (get_matrix(source), source.obs, source.var) if is_anndata(source) else _read_file(source)
    if hasattr(X, "compute"):  # a Dask array
        X = X.compute()
    if sp.issparse(X):
        X = validation.canonicalise(X).tocsr()
    else:
        X = np.asarray(X)
        validation.check_shape(X.shape)
        dtypes.get_working_dtype(X.dtype)  # Rejects a dtype that is not numeric.
    if X.shape != (len(obs), len(var)):
        raise InputError(
            f"X has the shape {X.shape}, and there are {len(obs):,} observations and {len(var):,} variables"
        )
    emit(X)
    return MatrixLayout(
        AxisLayout.from_ids(map(str, obs.index.tolist())),
        AxisLayout.from_ids(map(str, var.index.tolist())),
        "AnnData's X, with observations (cells) as rows and variables (genes) as columns",
        lists_entries=False,
        column_reader=partial(_read_annotation, obs),
    )


def get_matrix(adata: Any, layer: str | None = None) -> Any:
    """Return X, or the layer `layer`. A file-backed matrix is read into memory."""
    if layer is not None and layer not in adata.layers:
        raise InputError(f"there is no layer {layer!r}. The layers are: {containers.format_names(adata.layers)}")
    X = adata.X if layer is None else adata.layers[layer]
    if X is None:
        raise _create_missing_matrix_error("the AnnData object", adata.layers)
    if hasattr(X, "to_memory"):  # a file-backed sparse matrix
        return X.to_memory()
    return X[...] if adata.isbacked and hasattr(X, "attrs") else X


def _read_file(path: Path) -> tuple[Any, Any, Any]:
    """Return X, obs and var. Layers, raw counts and neighbour graphs, which are often larger, are not read."""
    with require_extra("anndata"):
        import anndata
        import h5py

    with containers.translate_read_errors(path, "AnnData"):
        with h5py.File(path, "r") as file:
            if "obs" not in file or "var" not in file:
                raise InputError(f"{path} is an HDF5 file, but not AnnData: it has no obs and var")
            if "X" not in file:
                raise _create_missing_matrix_error(str(path), file.get("layers", ()))
            datasets = file["X"].values() if isinstance(file["X"], h5py.Group) else [file["X"]]
            memory.require_memory(sum(dataset.nbytes for dataset in datasets), f"reading {path}")
            if "encoding-type" in file.attrs:
                X, obs, var = (anndata.io.read_elem(file[name]) for name in ("X", "obs", "var"))
                return X, obs, var
        adata = anndata.read_h5ad(path)  # Files from before anndata 0.8 do not record each element's encoding.
        return adata.X, adata.obs, adata.var


def _create_missing_matrix_error(source_name: str, layers: Any) -> InputError:
    remedy = f": set X to one of its layers ({containers.format_names(layers)})" if len(layers) else ""
    return InputError(f"{source_name} has no matrix X{remedy}")


def _read_annotation(obs: Any, column: Column) -> np.ndarray:
    if column not in obs.columns:
        raise InputError(f"obs has no column {column!r}. Its columns are: {containers.format_names(obs.columns)}")
    texts = np.array([str(value) for value in obs[column].tolist()], ids.STRING_DTYPE)
    return np.where(obs[column].isna(), "", texts)
