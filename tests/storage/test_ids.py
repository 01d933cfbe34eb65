import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.storage import ids


@given(st.lists(st.integers(-1000, 10**25), min_size=1))
def test_numbers_are_sorted_as_numbers(numbers):
    distinct_ids, indices = ids.factorize_ids([str(number) for number in numbers])
    assert list(distinct_ids) == [str(number) for number in sorted(set(numbers))]
    assert list(distinct_ids[indices]) == [str(number) for number in numbers]


@given(st.lists(st.text()))
def test_text_is_sorted_by_code_point(texts):
    assert ids.factorize_ids([*texts, "a"])[0].tolist() == sorted({*texts, "a"})


def test_order_of_equal_numbers_is_deterministic():
    labels = ["10", "07", "7", "+7", "7.0", "1e0", "1e999"]
    assert (
        list(ids.factorize_ids(labels)[0])
        == list(ids.factorize_ids(labels[::-1])[0])
        == ["1e0", "+7", "07", "7", "7.0", "10", "1e999"]
    )


def test_queries_of_any_type():
    known_ids = np.array(["007", "7", "a", str(2**70)], ids.STRING_DTYPE)
    assert ids.find_indices(known_ids, [7, "007", "b", 7.0, np.int8(7), 2**70, None]).tolist() == [
        1,
        0,
        -1,
        1,
        1,
        3,
        -1,
    ]
    assert ids.find_indices(known_ids, np.array([8, 7])).tolist() == [-1, 1]
    assert ids.find_indices(known_ids, "a").tolist() == [2]
    assert ids.find_indices(known_ids, []).tolist() == []


def test_integers_match_with_or_without_a_decimal_point():
    for known_ids in ["3", "1"], ["3.0", "1.0"]:
        assert ids.find_indices(known_ids, [1, 1.0, "1", "1.0", "1.5"]).tolist() == [1, 1, 1, 1, -1]
    assert ids.find_indices(["1", "1.0"], ["1.0", "1"]).tolist() == [1, 0]
