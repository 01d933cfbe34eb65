import struct

import pytest

from graphsvd.errors import InputError
from graphsvd.formats.reading import read


def test_counts_with_and_without_their_vocabulary(saved):
    path = saved(struct.pack("<2id2id", 1, 2, 0.5, 2, 2, 3), "cooccurrence.bin")
    assert read(path).matrix.toarray().tolist() == [[0, 0.5], [0, 3]]
    saved('the 9\n" 5\nrare 1\n', "vocab.txt")
    data = read(path)
    assert list(data.row_ids) == list(data.column_ids) == ["the", '"', "rare"]
    assert data.matrix.toarray().tolist() == [[0, 0.5, 0], [0, 3, 0], [0, 0, 0]]
    saved("the 9\n", "vocab.txt")
    with pytest.raises(InputError, match=r"record 2: the word number .* 2 is not"):
        read(path)


def test_sorted_counts_are_not_detected_as_pmf(saved):
    path = saved(struct.pack("<2id2id2id", 1, 1, 4, 1, 2, 2, 2, 1, 2), "counts")
    assert read(path).matrix.toarray().tolist() == [[4, 2], [2, 0]]
