import io

import numpy as np
import pytest
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats.reading import read

A = np.array([[1, 0, 2, 0], [0, 0, 3, 1]])


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.int16, bool])
def test_sparse_files_keep_their_dtype(tmp_path, sparse_format, dtype):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(A.astype(dtype)).asformat(sparse_format))
    matrix = read(tmp_path / "a.npz").matrix
    assert (matrix.dtype, matrix.format, matrix.indices.dtype) == (dtype, "csr", np.int32)
    assert (matrix.toarray() == A.astype(dtype)).all()


def test_dense_files_in_any_byte_order(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(A, ">f4"))
    np.savez(tmp_path / "a.npz", counts=A)
    for name in "a.npy", "a.npz":
        assert (read(tmp_path / name).matrix.toarray() == A).all()


@pytest.mark.parametrize(
    "invalid_arrays",
    [{"indices": [0, 7]}, {"indices": [0, -1]}, {"indices": [0.5, 1]}, {"indptr": [0, 9, 0]}, {"indptr": [0, 1, 5]},
     {"indptr": [0, 2]}, {"shape": [2, 2**40]}, {"data": [1, np.nan]}, {"data": np.array([1, {}], object)}],
)  # fmt: skip
def test_invalid_arrays_are_rejected(tmp_path, invalid_arrays):
    valid_arrays = {"format": b"csr", "shape": [2, 2], "data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2]}
    np.savez(tmp_path / "a.npz", **valid_arrays)
    assert read(tmp_path / "a.npz").matrix.trace() == 3
    np.savez(tmp_path / "a.npz", **valid_arrays | invalid_arrays)
    with pytest.raises(InputError):
        read(tmp_path / "a.npz")


def test_header_that_declares_terabytes_is_rejected(saved):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with pytest.raises(InputError, match="truncated"):
        read(saved(stream.getvalue() + bytes(64), "a.npy"))
