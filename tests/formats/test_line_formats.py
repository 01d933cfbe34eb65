"""Text formats whose lines are not the rows of a table."""

import numpy as np
import pytest

from graphsvd.errors import InputError
from graphsvd.formats import adjacency
from graphsvd.formats.reading import read


def test_netflix_film_sections_span_blocks_and_files(saved, small_blocks, tmp_path):
    ratings = np.random.default_rng(0).integers(1, 6, (40, 4))
    films = [
        f"{film}:\n" + "".join(f"{user},{ratings[user, film]},2005-01-02\n" for user in range(40)) for film in range(4)
    ]
    saved("".join(films[:3]), "a.txt")
    saved(films[3].replace("\n", "\r\n"), "b.txt")
    assert (read(tmp_path).matrix.toarray() == ratings).all()
    with pytest.raises(InputError, match="line 42: '7,3' is not user,rating,date"):
        read(saved(films[0] + "7,3\n"))


def test_adjacency_lists_keep_a_row_without_neighbours(saved):
    path = saved("# by networkx\n2 0\t1\n\n3\n0  1\n")
    data = read(path, format="adjacency")
    assert (data.row_ids.tolist(), data.matrix.toarray().tolist()) == (["0", "2", "3"], [[0, 1], [1, 1], [0, 0]])
    assert read(path, format="adjacency", symmetric=True).matrix.sum(0).tolist() == [2, 2, 2, 0]
    assert read(path, format="adjacency", offset=0).matrix.shape == (4, 2)


def test_bag_of_words_with_a_vocabulary(saved):
    path = saved("2\n3\n2\n1 3 4\n2 1 1\n", "docword.kos.txt")
    saved("zoo\nant\nbee\n", "vocab.kos.txt")
    data = read(path)
    assert (data.column_ids.tolist(), data.matrix.toarray().tolist()) == (["zoo", "ant", "bee"], [[0, 0, 4], [1, 0, 0]])
    with pytest.raises(InputError, match="truncated"):
        read(saved("2\n3\n2\n1 3 4\n"))


def test_svmlight_with_a_size_line(saved):
    assert read(saved("2 4 9\n3,7 1:1\n5 2:3\n")).matrix.toarray().tolist() == [[0, 1, 0, 0], [0, 0, 3, 0]]
    with pytest.raises(InputError, match="size line"):
        read(saved("3 4 9\n3,7 1:1\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 5 9 2\n1 4 5\n2 9 4 7\n3\n", True),
        ("u1 i5 i9\nu2 i4\nu3 i9 i4 i7\n", True),
        ("# comment\nann bob cy\nbob cy\ncy\n", True),
        ("1 2 5\n1 3 4\n2 1\n3\n", False),  # A row id repeats.
        ("4 3\nw0 0.5 1.5\nw1 2.5\nw2 1 2 3\n", False),
        ("graph [\nnode [ id 0 ]\n]\n", False),
        ("the ship sails north\na field of wheat and barley\nrain fell\n", False),
        ("".join(f"{row} 7 3\n" for row in range(9)) + "9 7\n", False),  # A table with one incomplete row.
        ("900 400\n500 600 700\n800\n510 520\n530 540 550 560\n", False),  # The start of a large METIS file.
        ("", False),
    ],
)
def test_adjacency_format_is_suggested_only_for_plausible_files(saved, text, expected):
    assert adjacency.is_plausible(saved(text)) == expected


def test_lightgcn_split_is_a_plausible_adjacency_list(shared_data):
    assert adjacency.is_plausible(shared_data / "gowalla" / "test.txt")
