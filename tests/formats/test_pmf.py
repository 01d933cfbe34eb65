import struct

import pytest

from graphsvd.errors import InputError
from graphsvd.formats.reading import read


def test_files_from_graphlab(shared_data):
    assert read(shared_data / "graphlab" / "smalltest").matrix.toarray().tolist() == [[1, 0, 2], [2, 0, 3], [3, 1, 1]]
    matrix = read(shared_data / "graphlab" / "als").matrix
    assert (matrix.shape, matrix.nnz, matrix[3, 0]) == ((4, 4), 9, 2)


@pytest.mark.parametrize("record_format", ["<4f", "<2i2d"])
def test_16_and_24_byte_records(saved, record_format):
    content = (
        struct.pack("<4i", 2, 3, 9, 2)
        + struct.pack(record_format, 2, 5, 9, 0.5)
        + struct.pack(record_format, 1, 3, 4, 7)
    )
    data = read(saved(content, "netflix"), times=True)
    assert (data.matrix.toarray().tolist(), data.times.tolist()) == ([[7, 0, 0], [0, 0, 0.5]], [4, 9])
    for truncated_content in content[:-1], content[: -struct.calcsize(record_format)]:
        with pytest.raises(InputError, match=r"truncated|inside record 2"):
            read(saved(truncated_content, "netflix"))
