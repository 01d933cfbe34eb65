import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from graphsvd import InputError, read

A = np.array([[1.0, 0, 2], [0, 3, 0]])


def write_version_7_3(path, variables):
    """Write the layout of MATLAB's `save -v7.3`, in which a dict is a struct."""

    def write_variable(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            for field_name, field_value in value.items():
                write_variable(node, field_name, field_value)
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(character)] * 2 for character in value], "u2"))
        elif sparse.issparse(value):
            node, csc = group.create_group(name), value.tocsc()
            node.update(data=encode_values(csc.data), ir=csc.indices.astype("u8"), jc=csc.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        else:
            node = group.create_dataset(name, data=encode_values(np.atleast_2d(value).T))
        node.attrs["MATLAB_class"] = np.bytes_({dict: "struct", str: "char"}.get(type(value), "double"))

    def encode_values(values):
        return np.rec.fromarrays([values.real, values.imag], names="real,imag") if values.dtype.kind == "c" else values

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_variable(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=[savemat, write_version_7_3])
def write_mat(request, tmp_path):
    def write_variables(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return write_variables


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("factor", [1, 1 - 2j])
def test_the_only_matrix_is_read_and_vectors_are_reported(write_mat, matrix_type, factor):
    data = read(write_mat(network=matrix_type(factor * A), labels=np.arange(3.0), n=3.0, title="a graph"))
    np.testing.assert_array_equal(data.matrix.toarray(), factor * A)
    assert sparse.issparse(data.stored) == (matrix_type is sparse.csc_array)
    assert data.description == "MATLAB file, variable 'network', leaving out 'labels', 'n'"


def test_suitesparse_problem_struct(write_mat):
    path = write_mat(Problem={"name": "HB/a", "A": sparse.csc_array(A), "b": A.T, "aux": {"coord": 2 * A}})
    assert (read(path).matrix.toarray() == A).all()
    assert (read(path, key="Problem.aux.coord").stored == 2 * A).all()


def test_several_matrices_need_a_key(write_mat):
    path = write_mat(network=sparse.csc_array(A), group=A.T)
    with pytest.raises(InputError, match="more than one numeric matrix") as error:
        read(path)
    assert "key='network'" in str(error.value) and "key='group'" in str(error.value)
    assert (read(path, key="group").stored == A.T).all()
    with pytest.raises(InputError, match="no numeric matrix 'X'"):
        read(path, key="X")


def test_invalid_files_are_rejected(write_mat):
    with pytest.raises(InputError, match="has no numeric matrix"):
        read(write_mat(title="text"))
    with pytest.raises(InputError, match="row 2: the value nan"):
        read(write_mat(A=A * [[1], [np.nan]]))
    invalid_matrix = sparse.csc_array(A)
    invalid_matrix.indices[0] = 9
    with pytest.raises(InputError, match="cannot read"):
        read(write_mat(A=invalid_matrix))
    path = write_mat(A=A)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot read"):
        read(path)


def test_reported_network(shared_data):
    directory = shared_data / "reported"
    assert read(directory / "network.mat").matrix.nnz == 40
    assert (read(directory / "network.mat").matrix != read(directory / "dimacs.col").matrix).nnz == 0
