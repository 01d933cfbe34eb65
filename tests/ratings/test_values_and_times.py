"""How values and timestamps affect a recommender."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import graphsvd
from graphsvd.ratings.values import ValueScale, infer_value_kind
from tests.ratings import reference
from tests.ratings.reference import SECONDS_PER_DAY, START_TIME, get_items

RNG = np.random.default_rng(0)
DISTRIBUTIONS = {
    "stars": (RNG.choice([1, 2, 3, 4, 5], 1000, p=[0.05, 0.1, 0.25, 0.35, 0.25]), "ratings"),
    "signed": (RNG.uniform(-10, 10, 1000), "ratings"),
    "thumbs": (RNG.choice([-1, 1], 1000, p=[0.15, 0.85]), "ratings"),
    "plays": (RNG.lognormal(4, 1.5, 1000).round() + 1, "counts"),
    "quantities": (RNG.geometric(0.4, 1000), "counts"),
    "clicks": (np.ones(1000), "counts"),
}


def create_scale(values):
    values = np.array(values, float)
    return ValueScale.from_values(values, infer_value_kind(values))


@pytest.mark.parametrize(
    ("values", "expected_kind"),
    [
        ([1, 3, 4, 4, 5], "ratings"),
        ([1, 5], "ratings"),
        ([-1, 1, 1], "ratings"),
        ([1, 1, 1, 2, 3, 40], "counts"),
        ([1, 2, 2], "counts"),
        ([0, 1, 1], "weights"),
    ],
)
def test_distribution_separates_ratings_from_counts(values, expected_kind):
    assert create_scale(values).kind == expected_kind


@pytest.mark.parametrize("outliers", [[], [-1], [-1, -3, -74_215], [9, 10], [99, 74_215, -1]])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_outliers_do_not_change_the_kind(name, outliers):
    values, expected_kind = DISTRIBUTIONS[name]
    assert infer_value_kind(np.append(values, outliers)) == expected_kind


def test_outliers_do_not_change_the_rating_scale():
    stars = DISTRIBUTIONS["stars"][0]
    assert create_scale([*stars, -1, 99]) == create_scale(stars)


@pytest.mark.parametrize(
    ("header", "expected_kind"), [("Quantity", "counts"), ("play_count", "counts"), ("review", "ratings")]
)
def test_header_marks_evenly_distributed_counts(header, expected_kind):
    assert infer_value_kind(np.arange(1.0, 10), header) == expected_kind


@pytest.mark.parametrize(
    ("ratings", "expected_signs"),
    [([3, 4, 5], [1, 1, 1]), ([0, 1, 7, 8, 10], [-1, -1, 1, 1, 1]), ([-1, -1, 0, 1, 9], [-1, -1, 0, 1, 1])],
)
def test_only_the_bottom_of_a_scale_is_negative(ratings, expected_signs):
    for scale in create_scale(ratings).list_candidates(keep_kind=False):
        assert np.sign(scale.compute_query_weights(np.array(ratings))).tolist() == expected_signs


@given(st.lists(st.integers(-20, 50), min_size=1).filter(lambda values: max(values) > 0))
def test_weights_are_monotonic_and_zero_is_never_a_like(values):
    probes = np.arange(-20.0, 51)
    for scale in create_scale(values).list_candidates(keep_kind=False):
        weights, nonpositive = scale.compute_query_weights(probes), probes[probes <= 0]
        assert (np.diff(weights) >= 0).all() and (weights[probes <= 0] <= 0).all() and weights[-1] > 0
        assert not (scale.compute_fit_weights(nonpositive).any() or scale.is_relevant(nonpositive).any())


def test_unclicked_impressions_do_not_change_the_lists():
    clicks = reference.create_clicks(100, 60, items_per_user=8)
    shown = np.nonzero(clicks.toarray() + (np.random.default_rng(0).random(clicks.shape) < 0.3))
    impressions = sp.coo_array((clicks.toarray()[shown], shown), clicks.shape)
    assert graphsvd.recommend(impressions).top(range(100)) == graphsvd.recommend(clicks).top(range(100))


def test_low_rating_lowers_the_scores_of_an_items_neighbours():
    rng = np.random.default_rng(0)
    ratings = [
        (user, f"{'ab'[user % 2]}{item}", int(rng.integers(3, 6)))
        for user in range(80)
        for item in rng.choice(15, 6, replace=False)
    ]
    model = graphsvd.recommend([*ratings, ("critic", "a0", 1), ("critic", "a1", 1)], holdout=0)
    assert {item[0] for item, _ in model.top_for({"a0": 5, "a1": 5}, 5)} == {"a"}
    assert {item[0] for item, _ in model.top_for({"a0": 1, "a1": 1}, 5)} == {"b"}
    assert model.top("critic") == model.top_for({"a0": 1, "a1": 1})
    assert model.update([("zoe", "a0")]).top("zoe") == model.top_for({"a0": 5})
    with pytest.warns(UserWarning, match="outside the fit's 1 to 5"):
        model.top_for({"a0": -0.5})


@pytest.mark.filterwarnings("ignore:.*popular items")
def test_time_split_ranks_recently_popular_items_first():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 100, 4000))
    items = np.maximum(0, days - rng.exponential(4, len(days))).astype(int)  # One item is released each day.
    times = (START_TIME + SECONDS_PER_DAY * days).astype(int)
    events = pd.DataFrame({"user": rng.integers(400, size=len(days)), "item": items, "timestamp": times})
    model = graphsvd.recommend(events)
    for scored in model.top(7, 3), model.top("nobody", 3), graphsvd.recommend(events, split="random").top("nobody", 3):
        assert min(map(int, get_items(scored))) >= 88
    model.update([(f"fan{number}", "hit") for number in range(100)])
    assert get_items(model.top("nobody", 1)) == ["hit"]


@pytest.mark.parametrize(("fitted_unit", "update_unit"), [(1, 1000), (1000, 1), (1, 10**6)])
def test_update_converts_unix_times_to_the_fitted_unit(fitted_unit, update_unit):
    events = reference.create_purchases(30)
    early, late = (events[(events.timestamp < events.timestamp.median()) == is_early] for is_early in (True, False))
    models = [graphsvd.recommend(early.assign(timestamp=early.timestamp * fitted_unit), k=3) for _ in range(2)]
    models[0].update(late.assign(timestamp=late.timestamp * fitted_unit))
    with pytest.warns(UserWarning, match=f"converted {len(late)} time"):
        models[1].update(late.assign(timestamp=late.timestamp * update_unit))
    np.testing.assert_array_equal(*(model._state.history.entry_times for model in models))


@pytest.mark.parametrize("fit", [graphsvd.recommend, graphsvd.predict])
@pytest.mark.parametrize(("start_time", "update_time"), [(0, 99_000), (0, START_TIME), (START_TIME, 20_240_131)])
def test_update_with_implausible_times_is_rejected_and_changes_nothing(fit, start_time, update_time):
    model = fit([("ann", "x", 5, start_time), ("bob", "y", 3, start_time + 100)])
    with pytest.raises(graphsvd.InputError, match="far outside the model's times"):
        model.update([("cy", "x", 4, update_time)])
    assert model.user_ids.tolist() == ["ann", "bob"]


def test_unreadable_times_are_reported(write_csv):
    path = write_csv("user,item,date\nann,x,01/02/2024\nbob,y,03/04/2024\n")
    with pytest.warns(UserWarning, match="times are not used.*dates"):
        graphsvd.recommend(path)
