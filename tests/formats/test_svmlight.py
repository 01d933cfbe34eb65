import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from graphsvd.errors import InputError
from graphsvd.formats.reading import read


@pytest.mark.parametrize("zero_based", [False, True])
def test_files_from_scikit_learn(tmp_path, small_blocks, zero_based):
    rng = np.random.default_rng(0)
    A = rng.integers(1, 9, (50, 7)) / 4 * (rng.random((50, 7)) < 0.3)
    A[[0, -1]] = 0
    dump_svmlight_file(
        A, np.arange(50) - 9, str(tmp_path / "a"), zero_based=zero_based, query_id=range(50), comment="a"
    )
    assert (read(tmp_path / "a").matrix.toarray() == A).all()


def test_file_from_gensim(shared_data):
    path = shared_data / "gensim" / "testcorpus.svmlight"
    assert (read(path).matrix != load_svmlight_file(path)[0]).nnz == 0


@pytest.mark.parametrize("pair", ["3", "3:", "x:1", "1.5:1", "-1:1", "1:2:3", "1:nan", "3000000000:1"])
def test_invalid_pair_reports_its_line_number(saved, pair):
    with pytest.raises(InputError, match="line 4"):
        read(saved(f"1 1:2\n\n0\n1 2:1 {pair}\n", "a"))


@pytest.mark.parametrize("line", ["1 cost:2.5 1:3 2:4", "+1 qid:7 cost:2 sid:1 1:3 2:4 # note", "-1 1:3 2:4 cost:0.5"])
def test_cost_and_example_ids_are_not_features(saved, line):
    assert read(saved(f"{line}\n0 cost:1 2:5\n", "train")).matrix.toarray().tolist() == [[3, 4], [0, 5]]
