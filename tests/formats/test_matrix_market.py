import tracemalloc

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from graphsvd.errors import InputError
from graphsvd.formats import matrix_market
from graphsvd.formats.reading import read

BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("storage", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_every_storage_and_symmetry_that_scipy_writes(tmp_path, small_blocks, storage, symmetry):
    rng = np.random.default_rng(0)
    A = (rng.standard_normal((23, 23)) + 1j * rng.standard_normal((23, 23))) * (rng.random((23, 23)) < 0.4)
    A = {"general": A[:, :9], "symmetric": A + A.T, "skew-symmetric": A - A.T, "hermitian": A + A.conj().T}[symmetry]
    scipy.io.mmwrite(tmp_path / "a.mtx", storage(A), symmetry=symmetry)
    assert (read(tmp_path / "a.mtx").matrix.toarray() == A).all()


def test_r_and_fortran_number_syntax(saved):
    text = "%%matrixmarket matrix coordinate integer general\n1e+05 2 2\n1e+05 1 1e+05\n+1 2 2.5D+02\r"
    matrix = read(saved(text, "r")).matrix
    assert (matrix.shape, matrix[99999, 0], matrix[0, 1]) == ((100000, 2), 1e5, 250)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "9 9 301\n" + "1 1 1\n% note\n\n" * 300 + "1 1.5 1\n", "line 903: the column index 1.5"),
        (BANNER + "9 9 300\n" + "1 1 1\n" * 301, "line 303: more than the 300 entries"),
        (BANNER + "2 2 1\n1 1\n", "line 3: expected 3 numbers"),
        (BANNER + "2 2 2\n1 1 1e308\n1 1 1e308\n", "overflows"),
        (BANNER + "% only\n", "no size line"),
        (BANNER + "2 -2 0\n", "line 2: the size line"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "must be square"),
        (BANNER.replace("real", "quaternion"), "line 1: .* not a Matrix Market matrix type"),
        ("%%MatrixMarket matrix array real general\n2 2\n1 2\n3 4\n", "line 3: expected 1 number"),
        ("2 2 1\n1 1 1\n", "does not begin with"),
    ],
)
def test_errors_report_the_line_number(saved, small_blocks, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "a.mtx"))


@pytest.mark.parametrize("sizes", ["2000000000 2000000000 1", "2000000000 2000000000 900000000000", "9 9 1e13"])
def test_sizes_in_the_header_cause_no_allocation(saved, sizes):
    path = saved(f"{BANNER}{sizes}\n1 1 1\n", "a.mtx")
    tracemalloc.start()
    with pytest.raises(InputError, match=r"too large|truncated|past the limit"):
        read(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**23


def test_shape_option_pads_but_does_not_truncate(saved):
    path = saved(BANNER + "2 3 1\n2 3 7\n", "a.mtx")
    assert read(path, shape=(4, None), offset=1).matrix.shape == (4, 3)
    assert read(path, square=True).matrix.shape == (3, 3)
    with pytest.raises(InputError, match="does not fit"):
        read(path, shape=(1, 3))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_written_values_are_exact_and_no_suffix_is_added(tmp_path, storage, dtype):
    A = (np.random.default_rng(0).standard_normal((3, 5)) * (1 + 2j if dtype is np.complex128 else 1)).astype(dtype)
    matrix_market.write_matrix(tmp_path / "out.U", storage(A))
    assert [path.name for path in tmp_path.iterdir()] == ["out.U"]
    with (tmp_path / "out.U").open("rb") as stream:
        assert (sparse.csr_array(scipy.io.mmread(stream, spmatrix=False)).toarray() == A).all()
