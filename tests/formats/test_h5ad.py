"""AnnData objects and .h5ad files."""

import json

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import graphsvd

COUNTS = np.random.default_rng(0).poisson(1, (12, 5)).astype("float32")
CELLS, GENES = [f"cell{i}" for i in range(12, 0, -1)], ["Z", "A", "M", "A", "B"]
pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")


def create_anndata(X):
    obs = pd.DataFrame({"kind": pd.Categorical(["T", None, "B"] * 4)}, CELLS)
    return anndata.AnnData(X, obs, pd.DataFrame(index=GENES), layers={"counts": COUNTS})


@pytest.mark.parametrize("matrix_type", [np.asarray, sp.csr_matrix, sp.csc_array])
@pytest.mark.parametrize("source_type", ["object", "view", "file", "backed", "backed view"])
def test_the_matrix_keeps_its_order_labels_and_precision(matrix_type, source_type, tmp_path):
    source, rows = create_anndata(matrix_type(COUNTS)), slice(2, 9) if "view" in source_type else slice(None)
    if source_type not in ("object", "view"):
        source.write_h5ad(tmp_path / "x.h5ad")
        source = tmp_path / "x.h5ad" if source_type == "file" else anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    source = source[rows] if "view" in source_type else source
    data = graphsvd.read(source)
    assert sp.issparse(data.stored) == (matrix_type is not np.asarray)
    np.testing.assert_array_equal(data.matrix.toarray(), COUNTS[rows], strict=True)
    assert (data.row_ids.tolist(), data.column_ids.tolist()) == (CELLS[rows], GENES)
    assert data.text_column("kind").tolist() == (["T", "", "B"] * 4)[rows]


def test_pca_transform_and_the_command_accept_anndata(run_command, tmp_path):
    adata = create_anndata(sp.csr_matrix(COUNTS))
    adata.write_h5ad(tmp_path / "x.h5ad")
    expected_values = np.linalg.svd(COUNTS - COUNTS.mean(axis=0), compute_uv=False)[:2]
    result = graphsvd.pca(adata, 2)
    np.testing.assert_allclose(result.s, expected_values, rtol=1e-5)
    np.testing.assert_allclose(result.transform(adata[::-1]), result.scores[::-1], atol=1e-4)
    with pytest.raises(graphsvd.InputError, match="lack 1 of the fitted columns: 'B'"):
        result.transform(adata[:, :4])
    _, stdout, _ = run_command("pca", tmp_path / "x.h5ad", "-k", 2, "--json")
    np.testing.assert_allclose(json.loads(stdout)["singular_values"], expected_values, rtol=1e-5)


def test_unreadable_sources_raise_one_line_errors(tmp_path):
    create_anndata(None).write_h5ad(tmp_path / "layers.h5ad")
    (tmp_path / "truncated.h5ad").write_bytes((tmp_path / "layers.h5ad").read_bytes()[:3000])
    with h5py.File(tmp_path / "other.h5ad", "w") as file:
        file["matrix"] = COUNTS
    for source, message in [
        (create_anndata(None), "no matrix X.*'counts'"),
        (tmp_path / "layers.h5ad", "no matrix X.*'counts'"),
        (tmp_path / "truncated.h5ad", "truncated file"),
        (tmp_path / "other.h5ad", "not AnnData or a Cell Ranger matrix"),
        (create_anndata(COUNTS)[:0], "empty"),
    ]:
        with pytest.raises(graphsvd.InputError, match=rf"\A.*{message}.*\Z"):
            graphsvd.read(source)
    with pytest.raises(graphsvd.InputError, match=r"no column 'type'.*'kind'"):
        graphsvd.read(create_anndata(COUNTS)).text_column("type")
