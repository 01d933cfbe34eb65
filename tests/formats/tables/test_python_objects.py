"""Python containers as input."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer

import graphsvd
from graphsvd.formats.reading import read
from tests.formats.support import get_entries


def test_a_counter_of_pairs_is_a_list_of_entries():
    counts = Counter([("b", "x"), ("a", 7), ("b", "x")])
    assert get_entries(read(counts)) == {("a", "7"): 1, ("b", "x"): 2}
    assert graphsvd.svd(counts, 2).s.tolist() == pytest.approx([2, 1])
    assert read({(0, 2): 1.5, (1, 0): 2}, offset=0).matrix.toarray().tolist() == [[0, 0, 1.5], [2, 0, 0]]


def test_a_dok_array_keeps_its_shape():
    assert graphsvd.svd(sparse.dok_array(np.eye(5, 3)), 1).U.shape == (5, 1)


def test_dicts_with_different_keys_are_bags_of_counts():
    bags = [Counter("sail ship sail".split()), {}, {"wheat": 1.5, "ship": 1}]  # noqa: SIM905
    vectorizer, data = DictVectorizer(sparse=False), read(bags)
    assert (data.matrix.toarray() == vectorizer.fit_transform(bags)).all()
    assert (data.row_ids, data.column_ids.tolist()) == (None, vectorizer.feature_names_)


def test_dicts_with_shared_keys_are_records():
    assert get_entries(read([{"user": 1, "item": 2, "rating": 3}, {"item": 4, "user": 1, "rating": 5}])) == {
        ("1", "2"): 3,
        ("1", "4"): 5,
    }
    data = read([{"name": "b", "y": 1, "x": 2.5}, {"name": "a", "x": 4, "y": 3}])
    assert (data.row_ids.tolist(), data.stored.tolist()) == (["b", "a"], [[1, 2.5], [3, 4]])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({(0, 1), (1, 0)}, "cannot read a set"),
        ({"a": 0, "b": 1}, "cannot read a dict"),
        ({"a": {"x": 1}}, "cannot read a dict"),
        (Counter(), "cannot read a Counter"),
        (iter([[1, 2]]), "cannot read a list_iterator"),
        (b"1,2", "cannot read a bytes"),
        ({("a", "b"): "many"}, "'many' is not a number"),
        ([{"a": 1}, {"b": np.nan}], "index 1, key 'b'"),
        ([{"user": 1, "item": 2, "rating": 3}, {"user": 1, "item": 4}], "row 2, 'rating': the value is missing"),
    ],
)
def test_other_containers_are_rejected(source, message):
    with pytest.raises(graphsvd.InputError, match=message):
        graphsvd.svd(source, 1)
