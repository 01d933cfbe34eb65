import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import graphsvd
from tests.ratings import reference
from tests.ratings.reference import get_items

A = reference.create_clicks(150, 60, items_per_user=10)


def fit_model(clicks=A):
    return graphsvd.recommend(clicks, k=6, power=-0.5, holdout=0)


def label_clicks(clicks):
    return [(f"user{row}", f"item{column}") for row, column in zip(*clicks.coords, strict=True)]


@pytest.fixture(scope="module")
def model():
    return fit_model()


def test_filters_keep_the_order_of_the_full_list(model):
    all_items, known_items = get_items(model.top(3, 60, repeats=True)), set(A.col[A.row == 3])
    assert sorted(all_items) == list(range(60))
    assert get_items(model.top(3, 60)) == [item for item in all_items if item not in known_items]
    only, exclude = set(range(0, 60, 2)), [0, 4]
    expected = [item for item in all_items if item in only - known_items - {0, 4}][:5]
    assert get_items(model.top(3, 5, only=only, exclude=exclude)) == expected
    assert next(model.top_all(5, only=only, exclude=exclude)).items[3].tolist() == expected
    assert model.top(3, only=[]) == []
    assert set(get_items(model.similar(1, 60, only=only))) == only
    with pytest.warns(UserWarning, match="unknown, so these are the popular"):
        assert set(get_items(model.top("nobody", only=[5, 6]))) == {5, 6}


@pytest.mark.parametrize("form", ["dict", "series", "lists", "array", "object array", "sparse"])
def test_each_user_can_have_their_own_exclusions(model, form):
    users = range(150)
    full_lists = [get_items(scored) for scored in model.top(users, 7)]
    blocked = [items[:2] for items in full_lists]
    exclude = {
        "dict": {str(user): set(blocked[user]) for user in reversed(users)},
        "series": pd.Series(blocked).iloc[::-1],
        "lists": blocked,
        "array": np.array(blocked),
        "object array": pd.Series(blocked).to_numpy(),
        "sparse": sp.csr_array((np.ones(300), (np.repeat(users, 2), np.ravel(blocked))), A.shape),
    }[form]
    expected = [items[2:] for items in full_lists]
    assert [get_items(scored) for scored in model.top(users, 5, exclude=exclude)] == expected
    assert next(model.top_all(5, exclude=exclude)).items.tolist() == expected


@pytest.mark.filterwarnings("ignore:.*popular items")
def test_dict_of_exclusions_applies_to_unknown_users_and_skips_other_users(model):
    popular, own = get_items(model.top("guest", 3)), get_items(model.top(3, 2))
    lists = model.top(["guest", 3, "other guest"], 2, exclude={"guest": popular[:1], 4: own})
    assert [get_items(scored) for scored in lists] == [popular[1:], own, popular[:2]]


def test_unmatched_exclusions_are_reported():
    model = fit_model(label_clicks(A))
    best, *others = get_items(model.top("user3", 4))
    assert get_items(model.top("user3", 3, exclude=[f" {best.upper()} "])) == others
    with pytest.warns(UserWarning, match="1 excluded item.*'item999'"):
        model.top("user3", exclude=["item999"])
    with pytest.raises(graphsvd.InputError, match="'Alien' is unlike ids such as 'item0'"):
        model.top("user3", exclude=["Alien"])


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"exclude": [[1], [2], [3]]}, "3 collections of items for 2"),
        ({"exclude": {3: 1}}, "must be a collection"),
        ({"exclude": {"ann": [1]}}, "key.* of exclude"),
        ({"exclude": pd.DataFrame({"user": [3], "item": [1]})}, "not a table"),
        ({"only": [[1], [2]]}, "flat list"),
        ({"only": {3: [1]}}, "one collection"),
    ],
)
def test_ambiguous_filters_are_rejected(model, filters, message):
    with pytest.raises(graphsvd.InputError, match=message):
        model.top([3, 4], **filters)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, iter])
def test_several_queries_get_one_list_each(model, container):
    assert model.top(container([9, 2, 9])) == [model.top(9), model.top(2), model.top(9)]
    assert model.similar(container([4])) == [model.similar(4)]


def test_weighted_items_are_accepted_in_every_form(model):
    row = sp.csr_array(([2.0, -1.0], [5, 8], [0, 2]), (1, 60))
    expected = model.top_for({5: 2, "8": -1})
    assert expected != model.top_for([5, 8]) == model.top_for(pd.Series([5, 8], [700, 701], name="item"))
    for form in row, sp.csr_matrix(row), row.reshape(60), [(5, 2), (8, -1)], pd.Series({5: 2, 8: -1, 9: np.nan}):
        assert model.top_for(form) == expected
    assert model.top_for(sp.vstack([row, row])) == [expected, expected]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (pd.Series([5, 8]), "to_dict"),
        ({5: "good"}, "number"),
        ({5: np.inf}, "finite"),
        (sp.csr_array((1, 3)), "60 items"),
        (pd.DataFrame({"item": [5], "rating": [1]}), "table"),
    ],
)
def test_ambiguous_queries_are_rejected(model, query, message):
    with pytest.raises(graphsvd.InputError, match=message):
        model.top_for(query)


def test_vectors_give_the_scores_of_items_that_are_not_neighbours():
    clicks = reference.create_clicks(210, 200, items_per_user=4)
    model, B = fit_model(clicks), clicks.toarray()
    scores, non_neighbours = dict(model.top(3, 200)), np.flatnonzero(B[3] @ B.T @ B == 0)
    products = model.user_vectors([3])[0] @ model.item_vectors().T
    assert len(non_neighbours) > 20
    np.testing.assert_allclose(products[non_neighbours], [scores[item] for item in non_neighbours], atol=1e-6)


def test_update_adds_events_users_and_items(tmp_path):
    model, original = fit_model(), int(np.bincount(A.col).argmax())
    fans = A.row[A.col == original].tolist()
    model.update([(user, "sequel") for user in fans[:1]])
    model.update([(user, "sequel") for user in fans[1:-1]] + [("zoe", 5), ("zoe", 8)])
    assert model.top("zoe") == model.top_for([5, 8])
    assert get_items(model.similar("sequel", 1)) == [str(original)]
    assert get_items(model.similar(original, 1)) == ["sequel"]
    assert "sequel" in get_items(model.top(fans[-1], 3)) and "sequel" not in get_items(model.top(fans[0], 99))
    model.save(tmp_path / "model.npz")
    assert graphsvd.load(tmp_path / "model.npz").top(["zoe", fans[-1]]) == model.top(["zoe", fans[-1]])


def test_rejected_changes_leave_the_model_unchanged(model):
    expected = model.top(3)
    for change in (
        lambda: model.update([(3, 1, np.inf)]),
        lambda: model.remove_users(range(150)),
        lambda: model.remove_items(["Alien"]),
    ):
        with pytest.raises(graphsvd.InputError):
            change()
    assert model.update([]).top(3) == expected


@pytest.mark.parametrize("user_count", [150, 40])
def test_removed_users_and_items_are_absent_from_lists_and_saved_files(user_count, tmp_path):
    """The model of 40 users has the exact residual."""
    clicks = label_clicks(reference.create_clicks(user_count, 60, items_per_user=10))
    model = fit_model(clicks).update([("user1", "late item")])
    best, *others = get_items(model.top("user3", 4))
    model.remove_items([best, "late item"]).remove_users("user7").save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        assert not any({best, "late item", "user7"} & set(arrays[name].ravel().tolist()) for name in arrays)
    loaded = graphsvd.load(tmp_path / "model.npz")
    assert set(reference.get_history(loaded)) == {pair for pair in clicks if not {"user7", best} & set(pair)}
    assert loaded.top("user3", 60) == model.top("user3", 60)
    assert set(get_items(model.top("user3", 3))) == set(others)
