"""Compare `graphsvd.scanpy.pca` with `scanpy.pp.pca`. scanpy is slow to import, so these tests share one process."""

import inspect

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata.acc import A

import graphsvd
from graphsvd.scanpy import pca

pytestmark = [pytest.mark.xdist_group("scanpy"), pytest.mark.filterwarnings("ignore::FutureWarning")]
GENE_COUNT = 24
EVERY_THIRD_GENE = np.arange(GENE_COUNT) % 3 == 0


@pytest.fixture(scope="module")
def scanpy():
    import scanpy

    return scanpy


def create_cells(container=sp.csr_matrix, dtype="float32", has_variable_genes=True):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.5, 2, (90, 5)) @ rng.gamma(0.5, 1, (5, GENE_COUNT)))
    var = pd.DataFrame({"selected": ~EVERY_THIRD_GENE}, [f"g{i}" for i in range(GENE_COUNT)])
    if has_variable_genes:
        var["highly_variable"] = np.arange(GENE_COUNT) % 2 == 0
    return anndata.AnnData(
        container(np.log1p(counts).astype(dtype)),
        var=var,
        layers={"counts": container(counts)},
        obsm={"protein": rng.normal(size=(90, 7)) * np.arange(1, 8)},
        varm={"flags": np.column_stack([EVERY_THIRD_GENE, ~EVERY_THIRD_GENE])},
    )


def assert_arrays_close(actual, expected):
    assert (type(actual), actual.dtype, actual.shape) == (type(expected), expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def assert_same_annotations(actual, expected):
    for name in ("obsm", "varm", "uns"):
        assert set(getattr(actual, name)) == set(getattr(expected, name))
    for name in ("obsm", "varm"):
        for key, array in getattr(expected, name).items():
            assert_arrays_close(getattr(actual, name)[key], array)
    for key, metadata in expected.uns.items():
        assert actual.uns[key].keys() == metadata.keys()
        np.testing.assert_equal(actual.uns[key]["params"], metadata["params"])
        for name in metadata.keys() - {"params"}:
            assert_arrays_close(actual.uns[key][name], metadata[name])


def test_signature_matches_scanpy(scanpy):
    actual, expected = inspect.signature(pca).parameters, inspect.signature(scanpy.pp.pca).parameters
    assert list(actual) == [*expected, "threads"]
    for name in expected.keys() - {"mask"}:
        assert (actual[name].kind, actual[name].default) == (expected[name].kind, expected[name].default)


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.csc_matrix, np.asarray])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_comps": 4, "mask_var": "selected", "layer": "counts"},
        {"n_comps": 4, "mask_var": EVERY_THIRD_GENE, "key_added": "custom", "dtype": "float64"},
        {"n_comps": 4, "zero_center": False, "svd_solver": "arpack", "random_state": np.random.RandomState(1)},
    ],
)
def test_annotations_match_scanpy_for_each_container(scanpy, container, options):
    actual, expected = create_cells(container), create_cells(container)
    assert pca(actual, **options) is None
    scanpy.pp.pca(expected, **options)
    assert_same_annotations(actual, expected)
    assert abs(actual.X - create_cells(container).X).max() == 0


@pytest.mark.parametrize("preset", ["ScanpyV1", "ScanpyV2Preview"])
@pytest.mark.parametrize(
    "options",
    [
        {"rng": 5},
        {"mask_var": None},
        {"mask": None},
        {"mask": None, "mask_var": "selected"},
        {"mask": "var.selected"},
        {"mask": A.var["selected"], "use": A.layers["counts"]},
        {"mask": A.varm["flags"][:, 1], "use": "X"},
        {"mask": EVERY_THIRD_GENE, "use": "layers.counts"},
        {"obsm": "protein"},
        {"use": A.obsm["protein"], "out": "obsm.custom"},
        {"out": A.obsm["X_pca"]},
        {"out": {"embedding": A.obsm["X_pca"]}},
        {"out": {"embedding": "obsm.scores", "loadings": A.varm["weights"]}},
    ],
    ids=lambda options: "-".join(options),
)
def test_input_and_output_selection_matches_scanpy(scanpy, monkeypatch, preset, options):
    # Selecting the preview preset checks for optional packages that PCA does not use.
    monkeypatch.setattr("scanpy._settings.presets._missing_scanpy2_deps", list)
    monkeypatch.setattr(scanpy.settings, "preset", scanpy.Preset[preset])
    actual, expected = create_cells(), create_cells()
    pca(actual, 3, **options)
    scanpy.pp.pca(expected, 3, **options)
    assert_same_annotations(actual, expected)


def test_explicit_mask_var_none_warns_that_it_selects_variable_genes():
    with pytest.warns(FutureWarning, match="mask=None") as caught:
        result = pca(create_cells(), 3, mask_var=None, out=True)
    assert caught[0].filename == __file__
    assert result.loadings.any(axis=1).tolist() == create_cells().var["highly_variable"].tolist()


def test_out_true_returns_the_outputs_without_writing(scanpy):
    adata = create_cells()
    actual, expected = pca(adata, 3, out=True), scanpy.pp.pca(create_cells(), 3, out=True)
    assert_arrays_close(actual.embedding, expected.embedding)
    assert_arrays_close(actual.loadings, expected.loadings)
    assert_same_annotations(adata, create_cells())


def test_default_component_count_follows_scanpy_settings(scanpy, monkeypatch):
    monkeypatch.setattr(scanpy.settings, "N_PCS", 3)
    actual, expected = (
        function(create_cells(has_variable_genes=False), copy=True) for function in (pca, scanpy.pp.pca)
    )
    assert_same_annotations(actual, expected)


def test_plain_matrix_returns_arrays(scanpy):
    X = create_cells(dtype="float64").X
    assert_arrays_close(pca(X, 3), scanpy.pp.pca(X, 3))
    for pair in zip(pca(X, 3, return_info=True), scanpy.pp.pca(X, 3, return_info=True), strict=True):
        assert_arrays_close(*pair)


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_copies_views_and_backed_files_are_annotated(scanpy, tmp_path):
    adata, expected = create_cells(), scanpy.pp.pca(create_cells(), 3, copy=True)
    pca(adata, 3, copy=True).write_h5ad(tmp_path / "annotated.h5ad")
    assert_same_annotations(anndata.read_h5ad(tmp_path / "annotated.h5ad"), expected)
    view = adata[:60]
    pca(view, 3)
    assert_same_annotations(view, scanpy.pp.pca(adata[:60], 3, copy=True))
    assert "X_pca" not in adata.obsm
    adata.write_h5ad(tmp_path / "x.h5ad")
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    assert_same_annotations(pca(backed, 3, copy=True), expected)
    pca(backed, 3)
    assert_same_annotations(backed, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"chunked": True},
        {"svd_solver": "unknown"},
        {"layer": "spliced"},
        {"obsm": "absent"},
        {"use": "counts"},
        {"use": A.varm["flags"]},
        {"use": "X", "layer": "counts"},
        {"n_comps": 13},
        {"rng": 1, "random_state": 1},
        {"mask": "selected"},
        {"mask": "obs.selected"},
        {"mask": EVERY_THIRD_GENE, "obsm": "protein"},
        {"mask": EVERY_THIRD_GENE, "mask_var": "selected"},
        {"mask_var": "absent"},
        {"mask_var": EVERY_THIRD_GENE[1:]},
        {"mask_var": EVERY_THIRD_GENE.astype(int)},
        {"mask_var": np.zeros(GENE_COUNT, bool)},
        {"out": "varm.scores"},
        {"out": {"loadings": "varm.weights"}},
        {"out": "obsm.scores", "key_added": "other"},
        {"out": True, "copy": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_invalid_arguments_are_named_and_nothing_is_written(options):
    adata = create_cells()
    with pytest.raises(graphsvd.InputError, match=next(iter(options))):
        pca(adata, **options)
    assert_same_annotations(adata, create_cells())
