import bz2
import gzip
import lzma
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from graphsvd.cli.options import READ_FLAGS
from graphsvd.errors import InputError
from graphsvd.formats import writing
from graphsvd.formats.data import Data
from graphsvd.formats.options import OPTION_SPECS, ReadOptions, reject_options
from graphsvd.formats.reading import read

FUZZ_EXAMPLES = int(os.environ.get("GRAPHSVD_FUZZ", 40))
TABLE = "user,item,rating\nu1,a,1.5\nu2,b,250\nu1,b,0\n"
EXPECTED_ERRORS = {
    "decimal_comma.mtx": "line 3: '1,5'.*comma",
    "empty.csv": "is empty",
    "huge_header.mtx": "line 2.*past the limit",
    "index_past_shape.mtx": "line 8: the column index 9",
    "index_zero.mtx": "line 3: the row index 0",
    "not_a_number.mtx": "line 5: 'nan'",
    "short_row.csv": "line 8: 1 cell",
    "symmetric_both_triangles.mtx": "line 4.*triangle",
    "truncated.mtx": "says 6 entries, and it holds 4",
    "word_as_value.csv": "line 3.*'good'",
}


def test_every_format_of_one_matrix_has_the_same_spectrum(shared_data):
    paths = list((shared_data / "same_matrix").iterdir())
    assert len(paths) == 19
    for path in paths:
        values = np.linalg.svd(read(path).matrix.toarray(), compute_uv=False)
        np.testing.assert_allclose(values, [250.0020001200097, 100.04499999721553, 2.4995822754552943], rtol=1e-13)


@pytest.mark.parametrize("name", EXPECTED_ERRORS)
def test_malformed_files_are_rejected_with_the_cause(shared_data, name):
    with pytest.raises(InputError, match=EXPECTED_ERRORS[name]):
        read(shared_data / "refused" / name)


def test_real_matrix_market_files_match_scipy(shared_data, tmp_path):
    paths = [*shared_data.glob("suitesparse/*"), *shared_data.glob("matrix_market/*.mtx*"), *shared_data.glob("*/*.mm")]
    assert len(paths) > 40
    for path in paths:
        text = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(path.suffix, bytes)(path.read_bytes())
        lines = [line.strip() for line in text.decode().splitlines() if line.strip()]
        (tmp_path / "clean.mtx").write_text("\n".join(["%%" + lines[0].lstrip("%"), *lines[1:], ""]))
        expected = sparse.csr_array(scipy.io.mmread(tmp_path / "clean.mtx", spmatrix=False))
        assert (read(path).matrix != expected).nnz == 0, path


def test_real_ratings_keep_their_zeros_ids_and_times(shared_data):
    path = shared_data / "movietweetings" / "ratings.dat"
    data = read(path, times=True)
    coo = data.matrix.tocoo()
    actual = zip(data.row_ids[coo.row], data.column_ids[coo.col], coo.data, data.times, strict=True)
    lines = (line.split("::") for line in path.read_text().splitlines())
    assert set(actual) == {(user, item, float(rating), float(time)) for user, item, rating, time in lines}
    assert data.matrix.shape == (16554, 10506)
    assert (data.matrix.data == 0).sum() == 12


def test_snap_and_graphlab_edge_lists(shared_data):
    for name, nodes, edges in ("wiki-vote.txt", 7115, 103689), ("as20graph.txt", 6474, 26467):
        data = read(shared_data / "snap" / name, square=True)
        assert (data.matrix.shape, data.matrix.nnz) == ((nodes, nodes), edges)
        assert list(data.row_ids) == list(data.column_ids)
    coo = np.loadtxt(shared_data / "graphlab" / "A2")
    assert (read(shared_data / "graphlab" / "A2").matrix.toarray().ravel() == coo[:, 2]).all()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_detected_by_content(saved, compress):
    assert read(saved(compress(TABLE.encode()), "ratings")).matrix.toarray().tolist() == [[1.5, 0], [0, 250]]
    with pytest.raises(InputError, match="cannot read"):
        read(saved(compress(TABLE.encode())[:-9], "cut"))


@pytest.mark.parametrize("rows", [0x8B1F, 0x88B1F, 0x685A42])
def test_a_binary_file_may_begin_with_the_magic_of_a_compressor(tmp_path, rows):
    writing.write_matrix(Data(sparse.eye_array(rows, 2, format="csr")), tmp_path / "a", "pmf")
    assert read(tmp_path / "a").matrix.shape == (rows, 2)


def test_every_read_option_is_a_keyword_and_a_flag(saved):
    path = saved(TABLE)
    assert read(path, **{name: spec.default for name, spec in OPTION_SPECS.items()}).matrix.sum() == 251.5
    assert set(READ_FLAGS) ^ set(ReadOptions.__annotations__) == {"shape", "rows", "cols"}
    assert all(f"{name}: " in read.__doc__ for name in OPTION_SPECS)
    with pytest.raises(TypeError, match="'label'"):
        read(path, label=1)
    with pytest.raises(TypeError, match="'label'"):
        reject_options({"label": 1}, "an array")


def test_a_path_is_not_a_glob_or_a_url(saved, tmp_path, monkeypatch):
    saved("user,item,rating\nx,y,9\n", "a1.csv")
    monkeypatch.chdir(tmp_path)
    for name in "a[1].csv", "a*.csv", "it's; --.csv", "-", "s3:x.csv":
        saved(TABLE, name)
        assert read(name).matrix.sum() == 251.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "docx"}, "not one of"),
        ({"duplicates": "first"}, "'sum' or 'last'"),
        ({"key": "a"}, "key='a' does not apply"),
        ({"missing_value": [1, 2]}, "one number or string"),
        ({"offset": 2}, "0 or 1"),
        ({"shape": (2**31, 1)}, "shape must be"),
        ({"columns": "user,film"}, "no single column named 'film'"),
        ({"columns": [1, 9]}, "no column 9"),
        ({"columns": "1,1"}, "different columns"),
    ],
)
def test_invalid_options_are_rejected(saved, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(TABLE), **options)


def test_missing_and_unknown_sources_are_rejected(tmp_path, saved):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="has no files"):
        read(tmp_path)
    with pytest.raises(InputError, match="binary file"):
        read(saved(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), "picture.png"))
    with pytest.raises(InputError, match="cannot read a dict"):
        read({})


def test_matrices_without_ids_load_no_table_library_and_no_kernel(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.eye_array(3, format="csr"))
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse.eye_array(3))
    code = (
        "import sys; from graphsvd.formats import reading; from graphsvd.formats.scanners import number_lines;"
        " reading.read('a.npz'); reading.read('a.mtx');"
        "print({'duckdb', 'pyarrow', 'pandas'} & set(sys.modules), number_lines._parse_compiled.signatures)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set() []\n"


@pytest.mark.parametrize("suffix", ["mtx", "csv", "tsv", "parquet", "npz", "npy", "svmlight", "pmf", "bin", "mtx.gz"])
@settings(max_examples=FUZZ_EXAMPLES)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 4),
            st.binary(max_size=4) | st.text(',;"#%: \t\r\n-e.9', max_size=4).map(str.encode),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_a_corrupted_file_is_read_or_rejected_in_one_line(tmp_path, small_blocks, suffix, edits):
    path = tmp_path / f"matrix.{suffix}"
    writing.write_matrix(Data(sparse.csr_array(np.arange(20.0).reshape(5, 4) / 4)), path)
    content = bytearray(path.read_bytes())
    for position, length, replacement in edits:
        content[(start := int(position * len(content))) : start + length] = replacement
    path.write_bytes(content)
    try:
        matrix = read(path).matrix
    except InputError as error:
        assert "\n" not in str(error)
    else:
        matrix.check_format(full_check=True)
        assert np.isfinite(matrix.data).all()


@settings(max_examples=5 * FUZZ_EXAMPLES)
@given(
    st.lists(
        st.lists(st.sampled_from([*'ab012,,,;"#% \t\r.-:é\0', "::", "user", "item", "1e5"]), max_size=9), max_size=7
    )
)
def test_arbitrary_text_is_read_or_rejected(saved, small_blocks, lines):
    with suppress(InputError):
        read(saved("\n".join(map("".join, lines))), times=True).matrix.check_format(full_check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA covers mapped memory only on Linux")
@pytest.mark.parametrize("first_import", ["sys", "pyarrow"])
def test_arrow_uses_the_system_allocator_under_a_memory_limit(monkeypatch, first_import):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**36, 2**36));"
        f"import {first_import}, graphsvd.formats, pyarrow; print(pyarrow.default_memory_pool().backend_name)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "system\n"
