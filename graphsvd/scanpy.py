"""A replacement for `scanpy.pp.pca` with the arguments of scanpy 1.13. It requires anndata, but not scanpy."""

import sys
import warnings
from collections.abc import Callable, Mapping
from enum import Enum
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from graphsvd.api.factorize import svd
from graphsvd.errors import InputError, require_extra
from graphsvd.formats import h5ad
from graphsvd.inputs import arguments, resolution

with require_extra("anndata"):
    import pandas as pd
    from anndata import AnnData
    from anndata.acc import A, AdRef, LayerAcc, MetaAcc, MultiAcc

__all__ = ["PcaResult", "pca"]

DEFAULT_COMPONENT_COUNT = 50  # This is scanpy's `settings.N_PCS`, which takes precedence once scanpy is imported.
SOLVERS = (None, "arpack", "auto", "covariance_eigh", "full", "lobpcg", "randomized", "tsqr")
HIGHLY_VARIABLE_COLUMN = "highly_variable"


class Default(Enum):
    """Sentinels that distinguish an omitted argument from None."""

    MASK = f"adata.var.get({HIGHLY_VARIABLE_COLUMN!r})"


class PcaResult(NamedTuple):
    """The outputs for `out=True`. `embedding` has a row for each cell, and `loadings` has a row for each gene."""

    embedding: np.ndarray
    loadings: np.ndarray


class _OutputKeys(NamedTuple):
    """The keys to write in an AnnData object. `varm` is None if the loadings are not written."""

    obsm: str
    varm: str | None
    uns: str


class _Fit(NamedTuple):
    """The outputs of a solve, in the order of `return_info=True`."""

    scores: np.ndarray
    components: np.ndarray
    variance_ratio: np.ndarray
    variance: np.ndarray


def _handle_deprecated_keywords[R](function: Callable[..., R]) -> Callable[..., R]:
    """Accept `random_state` and warn about an explicit `mask_var=None`, while keeping scanpy's signature."""

    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> R:
        if "random_state" in kwargs:
            if "rng" in kwargs:
                raise InputError("pass either rng or random_state, not both")
            kwargs["rng"] = kwargs.pop("random_state")
        if "mask_var" in kwargs and kwargs["mask_var"] is None and "mask" not in kwargs:
            message = "mask_var=None selects the highly variable genes, as in scanpy 1.13. Pass mask=None for all genes"
            warnings.warn(message, FutureWarning, stacklevel=2)
        return function(*args, **kwargs)

    return call_function


@_handle_deprecated_keywords
def pca(
    data: Any,
    n_comps: int | None = None,
    *,
    use: Any = None,
    zero_center: bool | None = True,
    svd_solver: str | None = None,
    chunked: bool = False,
    chunk_size: int | None = None,
    rng: Any = None,
    return_info: bool = False,
    mask: Any = Default.MASK,
    dtype: DTypeLike = "float32",
    out: Any = False,
    key_added: str | None = None,
    copy: bool = False,
    layer: str | None = None,
    obsm: str | None = None,
    mask_var: Any = None,
    threads: int | None = None,
) -> Any:
    """Write `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]` as scanpy does, or return the scores of a plain matrix.

    Args:
        data: an AnnData object, which may be backed by a file, or a matrix of cells × genes.
        n_comps: the number of components. The default is 50, or one less than the smaller dimension if that is lower.
        use: the matrix to factorize, such as `A.layers["counts"]`, `A.obsm["protein"]` or "layers.counts".
        zero_center: False computes a truncated SVD without centring.
        svd_solver: is validated and has no effect.
        chunked: must be False, because incremental PCA is not implemented. `chunk_size` has no effect.
        rng: a seed, a Generator or a RandomState. None is seed 0. `random_state` is scanpy's earlier name for it.
        return_info: for a plain matrix, return the scores, components, variance ratios and variances.
        mask: the genes to use, as a boolean array or a reference such as "var.selected". The default is the column
            "highly_variable" if it exists, and None selects all genes. The other genes get loadings of zero.
        dtype: the type of the scores.
        out: True returns a `PcaResult` and writes nothing. `A.obsm["key"]` writes all outputs under that key. A
            mapping gives the destination of "embedding" and, optionally, of "loadings".
        key_added: equivalent to `out=A.obsm[key_added]`.
        copy: write to a copy of `data`, and return the copy.
        layer: equivalent to `use=A.layers[layer]`.
        obsm: equivalent to `use=A.obsm[obsm]`.
        mask_var: as `mask`, except that a string is a column of `var`, and None leaves `mask` in effect.
        threads: as in `graphsvd.svd`.
    """
    if chunked:
        raise InputError("chunked=True (incremental PCA) is not implemented. Omit it to factorize the whole matrix")
    if svd_solver not in SOLVERS:
        raise InputError(f"svd_solver must be one of {', '.join(map(repr, SOLVERS))}, not {svd_solver!r}")
    is_anndata = isinstance(data, AnnData)
    if not is_anndata and out is not False:
        raise InputError("out applies only to an AnnData object")
    if copy and out is True:
        raise InputError("copy=True cannot be combined with out=True")

    adata = data if is_anndata else AnnData(data)
    layer, obsm = _resolve_use(use, layer, obsm)
    keys = None if out is True else _resolve_output_keys(out, key_added, has_gene_loadings=obsm is None)
    mask_parameter, gene_mask = _resolve_mask(adata, mask, mask_var, has_genes=obsm is None)
    X = h5ad.get_matrix(adata, layer) if obsm is None else _get_obsm_matrix(adata, obsm)
    fit = _fit_components(X if gene_mask is None else X[:, gene_mask], n_comps, bool(zero_center), rng, threads)
    scores = np.ascontiguousarray(fit.scores, dtype)
    if not is_anndata:
        return tuple(fit._replace(scores=scores)) if return_info else scores
    loadings = _expand_loadings(fit.components, gene_mask)
    if keys is None:
        return PcaResult(scores, loadings)

    parameters = {"zero_center": zero_center, "mask_var": mask_parameter}
    parameters |= {name: key for name, key in (("layer", layer), ("obsm", obsm)) if key is not None}
    metadata = {"params": parameters, "variance": fit.variance, "variance_ratio": fit.variance_ratio}
    if obsm is not None:
        metadata["components"] = loadings
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if keys.varm is not None:  # This is the only write that can fail, so it comes first.
        adata.varm[keys.varm] = loadings
    adata.obsm[keys.obsm] = scores
    adata.uns[keys.uns] = metadata
    return adata if copy else None


def _get_scanpy_settings() -> Any:
    """Return scanpy's settings, or None if the program has not imported scanpy."""
    return getattr(sys.modules.get("scanpy"), "settings", None)


def _parse_accessor(parameter: str, value: Any, is_vector: bool = False) -> Any:
    """Convert a string such as "obsm.key" to an anndata accessor. Other values are returned unchanged."""
    if not isinstance(value, str):
        return value
    try:
        return A.resolve(value, vec=True) if is_vector else A.resolve(value, vec=False)
    except ValueError as error:
        raise InputError(f"{parameter}={value!r} is not a valid accessor: {error}") from error


def _resolve_use(use: Any, layer: str | None, obsm: str | None) -> tuple[str | None, str | None]:
    """Return the layer key and the obsm key of the input matrix. Both are None for X."""
    if sum(value is not None for value in (use, layer, obsm)) > 1:
        raise InputError("pass only one of use, layer and obsm")
    match _parse_accessor("use", use):
        case None:
            return layer, obsm
        case LayerAcc(k=key):
            return key, None
        case MultiAcc(dim="obs", k=key):
            return None, key
    raise InputError(f"use must refer to X, a layer or an array in obsm, not {use!r}")


def _get_obsm_matrix(adata: Any, key: str) -> Any:
    if key not in adata.obsm:
        raise InputError(f"obsm has no key {key!r}. Its keys are {list(adata.obsm)}")
    matrix = adata.obsm[key]
    return matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix


def _resolve_output_keys(out: Any, key_added: str | None, has_gene_loadings: bool) -> _OutputKeys:
    preset = getattr(_get_scanpy_settings(), "preset", None)
    preset_key = None if preset is None else preset.pca.key_added
    defaults = _OutputKeys("X_pca", "PCs", "pca") if preset_key is None else _OutputKeys(*[preset_key] * 3)
    if key_added is not None and out is not False:
        raise InputError("pass either out or key_added, not both")

    if isinstance(out, Mapping):
        if "embedding" not in out or out.keys() - set(PcaResult._fields):
            raise InputError(f"out must have the key 'embedding', and may also have 'loadings', not {list(out)}")
        obsm_key = _get_output_key(out["embedding"], "obs")
        varm_key = _get_output_key(out["loadings"], "var") if "loadings" in out else None
        return _OutputKeys(obsm_key, varm_key, defaults.uns if obsm_key == defaults.obsm else obsm_key)
    key = key_added if out is False else _get_output_key(out, "obs")
    keys = defaults if key is None else _OutputKeys(key, key, key)
    return keys if has_gene_loadings else keys._replace(varm=None)


def _get_output_key(destination: Any, dimension: str) -> str:
    accessor = _parse_accessor("out", destination)
    if not (isinstance(accessor, MultiAcc) and accessor.dim == dimension):
        raise InputError(f"out must refer to an array in {dimension}m, not {destination!r}")
    return accessor.k


def _resolve_mask(adata: Any, mask: Any, mask_var: Any, has_genes: bool) -> tuple[Any, np.ndarray | None]:
    """Return the mask as `uns` records it (a column name, an array or None), and as a boolean array or None."""
    parameter = "mask"
    if mask_var is not None:
        if mask is not None and mask is not Default.MASK:
            raise InputError("pass either mask or mask_var, not both")
        parameter, mask = "mask_var", A.var[mask_var] if isinstance(mask_var, str) else mask_var
    if mask is Default.MASK:
        mask = A.var[HIGHLY_VARIABLE_COLUMN] if has_genes and HIGHLY_VARIABLE_COLUMN in adata.var else None
    if mask is None:
        return None, None
    if not has_genes:
        raise InputError(f"{parameter} selects genes, so it cannot be applied to an array in obsm")

    mask = _parse_accessor(parameter, mask, is_vector=True)
    is_reference = isinstance(mask, AdRef)
    if is_reference and (set(mask.dims) != {"var"} or mask not in adata):
        raise InputError(f"{parameter} must refer to an existing vector with a value for each gene, not {mask!r}")
    values = np.asarray(adata[mask] if is_reference else mask)
    if values.dtype != bool or values.shape != (adata.n_vars,):
        raise InputError(
            f"{parameter} must be boolean, with a value for each of the {adata.n_vars:,} genes,"
            f" not {values.dtype} of shape {values.shape}"
        )
    if not values.any():
        raise InputError(f"{parameter} selects no genes")
    return mask.idx if is_reference and isinstance(mask.acc, MetaAcc) else values, values


def _fit_components(X: Any, n_comps: Any, center: bool, rng: Any, threads: int | None) -> _Fit:
    with arguments.configure_threads(threads):
        source = resolution.resolve_input(X)
        k = _choose_component_count(n_comps, source.shape)
        result = svd(source, k, center=center, seed=0 if rng is None else rng, threads=threads)
        scores = result.scores
        if center:
            return _Fit(scores, result.Vt, result.explained_variance_ratio, result.explained_variance)
        # scanpy calls scikit-learn's TruncatedSVD, whose variances are taken about the mean and divided by n.
        variance = scores.var(axis=0, dtype=float).astype(scores.dtype)
        moments, scale_factor = source.compute_moments()
        total_variance = float(moments.deviations.sum()) * scale_factor**2 / source.shape[0]
        return _Fit(scores, result.Vt, variance / (total_variance or np.inf), variance)


def _choose_component_count(n_comps: Any, shape: tuple[int, int]) -> int:
    if n_comps is None:
        return max(1, min(getattr(_get_scanpy_settings(), "N_PCS", DEFAULT_COMPONENT_COUNT), min(shape) - 1))
    return arguments.check_integer("n_comps", n_comps, 1, min(shape), f" for {shape[0]:,} cells and {shape[1]:,} genes")


def _expand_loadings(components: np.ndarray, gene_mask: np.ndarray | None) -> np.ndarray:
    """Return a row of loadings for each gene, with zeros for the genes outside the mask."""
    if gene_mask is None:
        return components.T
    loadings = np.zeros((len(gene_mask), len(components)))
    loadings[gene_mask] = components.T
    return loadings
