"""Format detection, and properties that hold for every format."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd import InputError, read

SAMPLES = {
    "dimacs": b"c a path\np edge 3 2\ne 1 2 4\ne 3 2 5\n",
    "metis": b"3 2 1\n2 4\n1 4 3 5\n2 5\n",
    "pajek": b'*Vertices 2\n1 "a"\n*Arcs\n1 2 4\n*Edgeslist\n2 1\n*Matrix\n1 0\n0 1\n',
    "gml": "\n".join(nx.generate_gml(nx.Graph([(0, 1, {"weight": 2})]))).encode(),
    "graphml": b'<graphml><graph><node id="a"/><edge source="a" target="a"/></graph></graphml>',
    "networkx": b"a b {'weight': 2}\nb c {}\n",
    "hb": b"title\n 3 1 1 1\nRSA 2 2 3 0\n(3I2) (3I2) (3E5.1)\n 1 3 4\n 1 2 2\n  1.0  2.0  3.0\n",
    "geo": b"!Series_title\tx\n!series_matrix_table_begin\nID_REF\tGSM1\na\t1.5\nb\t2\n!series_matrix_table_end\n",
    "word2vec": b"2 2\na 0.5 1\nb 2 3\n",
}
SIGNATURES = {
    "xlsx": b"PK\x03\x04" + bytes(26) + b"xl/",
    "h5": b"\x89HDF\r\n\x1a\n",
    "mat": b"MATLAB".ljust(126) + b"IM",
}


def test_detection_imports_no_reader_library(saved):
    contents = SAMPLES | SIGNATURES | {"csv": b"user,item\na,b\n"}
    paths = [saved(content, f"file{index}") for index, content in enumerate(contents.values())]
    code = (
        "import sys; from graphsvd.formats import registry;"
        "print(*(registry.resolve_format(path, None)[0].names[0] for path in sys.argv[1:]));"
        "print({'pyarrow', 'pandas', 'networkx', 'h5py', 'python_calamine', 'scipy.io'} & set(sys.modules))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", code, *paths], text=True)
    assert stdout.splitlines() == [" ".join(contents), "set()"]


@pytest.mark.parametrize("name", SAMPLES)
def test_line_endings_and_byte_order_mark_do_not_change_the_matrix(saved, name):
    expected = read(saved(SAMPLES[name], "a")).matrix.toarray()
    for content in SAMPLES[name].replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + SAMPLES[name], SAMPLES[name].rstrip():
        np.testing.assert_array_equal(read(saved(content, "a")).matrix.toarray(), expected)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.text('0129-.e"*%#[] \t\r\n\0é', max_size=3)), max_size=3)
)
def test_damaged_file_is_read_or_raises_a_one_line_error(saved, name, edits):
    content = bytearray(SAMPLES[name])
    for relative_offset, length, replacement in edits:
        start = int(relative_offset * len(content))
        content[start : start + length] = replacement.encode()
    try:
        matrix = read(saved(bytes(content), "a"), format=name).matrix
    except InputError as error:
        assert "\n" not in str(error)
    else:
        matrix.check_format(full_check=True)
        assert np.isfinite(matrix.data).all()


@pytest.mark.parametrize(
    ("name", "text"), [("adjacency", "a b\n"), ("netflix", "1:\n2,1,2005-01-02\n"), ("networkx", "a b {}\n")]
)
def test_labelled_format_is_readable_before_any_table_is_imported(saved, name, text):
    code = "import sys, graphsvd; print(graphsvd.read(sys.argv[1], format=sys.argv[2]).matrix.sum())"
    assert subprocess.check_output([sys.executable, "-c", code, saved(text), name], text=True).strip() == "1.0"
