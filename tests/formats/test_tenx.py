import gzip

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats.reading import read


def test_matrix_is_transposed_so_that_cells_are_rows(shared_data):
    directory = shared_data / "tenx"
    genes, cells = (
        [
            line.split("\t")[0]
            for line in gzip.decompress((directory / f"{name}.tsv.gz").read_bytes()).decode().splitlines()
        ]
        for name in ("features", "barcodes")
    )
    data = read(directory)
    assert (list(data.row_ids), list(data.column_ids)) == (cells, genes)
    expected = scipy.io.mmread(directory / "matrix.mtx.gz", spmatrix=False).toarray().T
    assert (data.matrix.toarray() == expected).all()


def test_version_2_directory_with_a_file_name_prefix(saved, tmp_path):
    saved("%%MatrixMarket matrix coordinate integer general\n2 1 1\n2 1 5\n", "GSM1_matrix.mtx")
    saved("g1\tA\ng2\tB\n", "GSM1_genes.tsv")
    saved("AC-1\n", "GSM1_barcodes.tsv")
    assert read(tmp_path).matrix.toarray().tolist() == [[0, 5]]
    saved("g1\tA\n", "GSM1_genes.tsv")
    with pytest.raises(InputError, match="the matrix has 2"):
        read(tmp_path)


def test_only_gene_features_are_kept_in_file_order(saved, tmp_path):
    saved("%%MatrixMarket matrix coordinate integer general\n4 2 3\n2 1 900\n3 2 5\n4 1 7\n", "GSM1-matrix.mtx")
    features = [("z", "Gene Expression"), ("p", "Antibody Capture"), ("a", "Gene Expression"), ("z", "Gene Expression")]
    saved("".join(f"{name}\tsymbol\t{feature_type}\n" for name, feature_type in features), "GSE9_features.tsv")
    saved("TT-1\nAA-1\n", "GSM1-barcodes.tsv")
    data = read(tmp_path)
    assert (list(data.row_ids), list(data.column_ids)) == (["TT-1", "AA-1"], ["z", "a", "z"])
    assert data.matrix.toarray().tolist() == [[0, 0, 7], [0, 5, 0]]
    assert "leaving out 1 feature(s) of Antibody Capture" in data.description


COUNTS = np.array([[0, 900, 0, 7], [1, 0, 5, 0], [0, 0, 0, 0]], np.int32)  # cells × features
BARCODES = [b"TT-1", b"AA-1", b"CC-1"]
FEATURE_IDS = [b"z", b"p", b"a", b"m"]


def write_cell_ranger_group(file, name, counts):
    matrix = sparse.csc_array(counts.T)
    group = file.create_group(name)
    group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape)
    group["barcodes"] = np.array(BARCODES)
    return group


def test_h5_keeps_only_genes_and_matches_scanpy(tmp_path):
    scanpy = pytest.importorskip("scanpy")
    with h5py.File(tmp_path / "filtered.h5", "w") as file:
        features = write_cell_ranger_group(file, "matrix", COUNTS).create_group("features")
        features.update(id=np.array(FEATURE_IDS), name=np.array(FEATURE_IDS), genome=np.array([b"hg"] * 4))
        features["feature_type"] = np.array([b"Gene Expression", b"Antibody Capture", *[b"Gene Expression"] * 2])
    data, expected = read(tmp_path / "filtered.h5"), scanpy.io.read_10x_h5(tmp_path / "filtered.h5")
    assert data.matrix.toarray().tolist() == expected.X.toarray().tolist() == [[0, 0, 7], [1, 5, 0], [0, 0, 0]]
    assert (list(data.row_ids), list(data.column_ids)) == (list(expected.obs_names), ["z", "a", "m"])
    assert "leaving out 1 feature(s) of Antibody Capture" in data.description


def test_version_2_h5_with_two_genomes_needs_a_key(tmp_path):
    path = tmp_path / "raw.h5"
    with h5py.File(path, "w") as file:
        for genome, factor in ("hg19", 1), ("mm10", 2):
            write_cell_ranger_group(file, genome, factor * COUNTS)["genes"] = np.array(FEATURE_IDS)
    with pytest.raises(InputError, match=r"key='hg19'.*key='mm10'"):
        read(path)
    assert (read(path, key="mm10").matrix.toarray() == 2 * COUNTS).all()
    with h5py.File(path, "r+") as file:
        file["mm10/indices"][0] = 4
    with pytest.raises(InputError, match="indices must be < 4"):
        read(path, key="mm10")
