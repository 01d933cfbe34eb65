"""Event logs: values that add up, event types, and repeat purchases."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphsvd
from tests.ratings import reference
from tests.ratings.reference import get_history, get_items

PURCHASES = reference.create_purchases()
IS_TRAIN = PURCHASES.timestamp < PURCHASES.timestamp.quantile(0.8)
TRAIN, TEST = PURCHASES[IS_TRAIN], PURCHASES[~IS_TRAIN]
WEIGHTS = {"view": 1, "purchase": 10, "hover": 0}

EVENT_LISTS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), st.integers(-3, 9), st.integers(1, 50)), max_size=25
)


@pytest.fixture(scope="module")
def model():
    return graphsvd.recommend(TRAIN)


@settings(max_examples=25)
@given(EVENT_LISTS, EVENT_LISTS)
def test_quantities_add_up_in_the_fit_and_in_updates(fitted_events, later_events):
    fitted_events = [("a", "w", 100, 0), ("b", "x", 100, 50), *fitted_events]
    frame = pd.DataFrame(fitted_events, columns=["user", "item", "quantity", "time"])
    expected = {}
    for user, item, quantity, _ in fitted_events + later_events:
        if quantity:
            expected[user, item] = expected.get((user, item), 0) + quantity
    assert get_history(graphsvd.recommend(frame).update(later_events)) == expected


def test_one_more_play_is_added_with_or_without_a_value():
    plays = pd.DataFrame({"user": ["ann", "bob", "bob"], "item": ["x", "x", "y"], "plays": [7273, 1, 40]})
    model = graphsvd.recommend(plays).update([("ann", "x", 1)]).update([("ann", "x"), ("ann", "x")])
    assert get_history(model)["ann", "x"] == 7276
    assert get_history(graphsvd.recommend([("ann", "x")] * 3).update([("ann", "x")])) == {("ann", "x"): 4}


def test_duplicates_last_keeps_only_the_latest_quantity():
    frame = pd.DataFrame({"user": "ann", "item": "x", "quantity": [5, 2]})
    assert get_history(graphsvd.recommend(frame, duplicates="last")) == {("ann", "x"): 2}


def test_line_order_does_not_change_the_model(model):
    shuffled = graphsvd.recommend(TRAIN.sample(frac=1, random_state=0).reset_index(drop=True))
    assert shuffled.top(model.user_ids, repeats=True) == model.top(model.user_ids, repeats=True)


def test_timed_events_are_split_by_time_and_ratings_at_random(model):
    assert model.setting.split == "time"
    assert graphsvd.recommend(TRAIN.rename(columns={"quantity": "rating"}), k=3).setting.split == "random"


def test_repeats_rank_the_most_often_bought_item_first(model, tmp_path):
    model.save(tmp_path / "model.npz")
    lists = graphsvd.load(tmp_path / "model.npz").top([f"u{user}" for user in range(90)], 1, repeats=True)
    assert np.mean([get_items(top) == [f"g{user % 3}_{user % 20}"] for user, top in enumerate(lists)]) > 0.95
    (item, score), contributions = lists[4][0], model.explain("u4", lists[4][0][0], 99, repeats=True)
    assert contributions[0][0] == item
    assert 0 <= score - sum(share for _, share in contributions) + 1e-5 <= model.setting.popularity_weight + 2e-5


def test_a_returned_item_is_neither_a_repeat_nor_a_new_item():
    total = TRAIN[(TRAIN.user == "u4") & (TRAIN.item == "g1_4")].quantity.sum()
    model = graphsvd.recommend(TRAIN, k=3).update([("u4", "g1_4", -int(total))])
    assert get_items(model.top("u4", 1, repeats=True)) != ["g1_4"]
    assert "g1_4" not in get_items(model.top("u4", 60))


@pytest.mark.parametrize("repeats", [False, True])
def test_evaluate_matches_an_independent_evaluation(model, repeats):
    is_known = pd.MultiIndex.from_frame(TEST[["user", "item"]]).isin(pd.MultiIndex.from_frame(TRAIN[["user", "item"]]))
    relevant = TEST if repeats else TEST[~is_known]
    lists = {user: get_items(model.top(user, repeats=repeats)) for user in set(relevant.user)}
    expected = reference.compute_recall_and_ndcg(lists, relevant.user, relevant.item)
    for test in TEST, PURCHASES:  # The second also holds the training events, which must not count.
        quality = model.evaluate(test, repeats=repeats)
        assert (quality.recall, quality.ndcg) == pytest.approx(expected)
        assert (quality.returning.history is not None) == repeats


def test_repeats_in_the_fit_set_the_default_and_the_reported_quality(model):
    repeat_model = graphsvd.recommend(TRAIN, repeats=True)
    assert repeat_model.top("u4") == model.top("u4", repeats=True)
    assert repeat_model.top("u4", repeats=False) == model.top("u4")
    assert repeat_model.quality.repeats and repeat_model.quality.ndcg > model.quality.ndcg


def test_event_weights_favour_purchases_over_views_and_apply_to_updates(tmp_path):
    """Every user buys from one group of items, and views twice as many items at random."""
    rng = np.random.default_rng(0)
    purchases = TRAIN[["user", "item"]].drop_duplicates().groupby("user").head(4)
    views = pd.DataFrame({name: rng.choice(TRAIN[name].unique(), 2 * len(purchases)) for name in ("user", "item")})
    log = pd.concat([purchases.assign(event="purchase"), views.assign(event="view")], ignore_index=True)

    def measure_group_precision(model):
        lists = model.top([f"u{user}" for user in range(90)], 5)
        return np.mean([item.startswith(f"g{user % 3}") for user, top in enumerate(lists) for item, _ in top])

    graphsvd.recommend(log, k=3, event_weights=WEIGHTS).save(tmp_path / "model.npz")
    model = graphsvd.load(tmp_path / "model.npz")
    assert measure_group_precision(model) > max(0.95, measure_group_precision(graphsvd.recommend(log, k=3)))
    model.update([("zoe", "g0_1", "view"), ("zoe", "g0_1", "purchase"), ("zoe", "g0_2", "hover")])
    assert {pair: value for pair, value in get_history(model).items() if pair[0] == "zoe"} == {("zoe", "g0_1"): 11}
    with pytest.raises(graphsvd.InputError, match="wishlist"):
        model.update([("zoe", "g0_1", "view"), ("zoe", "g0_1", "wishlist")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_weights": ["view"]}, "must be a dict"),
        ({"event_weights": {"view": np.nan}}, "finite"),
        ({"event_weights": WEIGHTS, "values": "ratings"}, "cannot be combined"),
    ],
)
def test_invalid_event_weights_are_rejected(options, message):
    with pytest.raises(graphsvd.InputError, match=message):
        graphsvd.recommend([("ann", "x", "view")], **options)


def test_guest_rows_are_left_out_and_counted():
    frame = pd.DataFrame({"CustomerID": [1, None, 2, None], "StockCode": list("xyyz"), "Quantity": 2})
    with pytest.warns(UserWarning, match="left out 2 row"):
        assert get_history(graphsvd.recommend(frame)) == {("1", "x"): 2, ("2", "y"): 2}


def test_reported_returns_do_not_turn_quantities_into_ratings(shared_data):
    model = graphsvd.recommend(shared_data / "reported" / "returns.csv")
    assert {item[:2] for item in get_items(model.top("c0", 4))} == {"g0"}


@pytest.mark.filterwarnings("ignore:left out")
def test_online_retail_beats_trending_items_and_the_customers_own_history(shared_data):
    path = shared_data / "online_retail" / "retail.csv.xz"
    lines = pd.read_csv(path, dtype={"InvoiceNo": str, "StockCode": str})
    model, test = graphsvd.recommend(lines[lines.InvoiceDate < "2011-11"]), lines[lines.InvoiceDate >= "2011-11"]
    assert model.evaluate(test).returning.model.ndcg >= 0.135
    assert model.evaluate(test, repeats=True).returning.model.ndcg > 0.376  # This is the customer's own history.
