from dataclasses import astuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import graphsvd
from graphsvd.ratings import item_filter
from graphsvd.ratings.holdout import Split
from graphsvd.ratings.sources import read_interactions
from tests.ratings import reference


@pytest.mark.parametrize(("user_count", "item_count", "is_exact"), [(120, 80, False), (60, 150, True)])
def test_scores_match_the_dense_formula(user_count, item_count, is_exact):
    clicks = reference.create_clicks(user_count, item_count, items_per_user=12)
    model, A = graphsvd.recommend(clicks, k=5, power=-0.5, holdout=0), clicks.toarray()
    assert (model._state.fitted.R is None) == is_exact
    setting, degrees = model.setting, np.maximum(A.sum(0), 1)
    N = A / 12**setting.user_damping / degrees**0.25
    s, Vt = (part[:5] for part in np.linalg.svd(N)[1:])
    G, ridge = N.T @ N, s[-1] ** 2
    R = (G - Vt.T * (s**2 - ridge / 2) @ Vt) * ((G > 0) | is_exact)
    links = Vt.T * (s**2 / (s**2 + ridge)) @ Vt + setting.neighbour_weight / ridge * R
    links *= np.outer(degrees**-0.25, degrees ** (0.25 + setting.tilt / 2))
    expected = A @ links + setting.popularity_weight * A.sum(0) / A.sum(0).max()
    for user in 0, 57, user_count - 1:
        items, scores = zip(*model.top(user), strict=True)
        np.testing.assert_allclose(scores, expected[user, items], atol=5e-3)
        np.testing.assert_allclose(scores, np.sort(expected[user, A[user] == 0])[:-11:-1], atol=5e-3)
        assert list(items) == reference.rank_by_model(model)[user]
        assert model.top_for(np.flatnonzero(A[user])) == model.top(user)
        contributions = {known: links[known, items[0]] for known in np.flatnonzero(A[user])}
        assert dict(model.explain(user, items[0], 99)) == pytest.approx(contributions, abs=2e-3)
    with pytest.warns(UserWarning, match="popular"):
        assert A.sum(0)[model.top("nobody", 1)[0][0]] == A.sum(0).max()


@pytest.mark.parametrize(("user_count", "item_count"), [(60, 8), (7, 8)])
def test_similarity_is_the_cosine_shrunk_for_items_with_few_users(user_count, item_count):
    A = reference.create_clicks(user_count, item_count, items_per_user=4).toarray()
    columns, item = A / np.sqrt(A.sum(0) + 20), A.sum(0).argmax()
    expected = {other: columns[:, other] @ columns[:, item] for other in range(item_count) if other != item}
    assert dict(graphsvd.recommend(sp.csr_array(A), k=2, holdout=0).similar(item)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("growth_factor", [4, 0])
def test_exact_residual_model_serves_new_users_after_it_doubles(growth_factor, monkeypatch, tmp_path):
    """A growth factor of 0 makes the update switch to the pruned residual."""
    train, test = reference.split_randomly(reference.create_clicks(200, 300, rank=3, items_per_user=20), 0)
    model = graphsvd.recommend(train.tocsr()[:100], holdout=0)
    assert model._state.scorer.filter.R is None
    monkeypatch.setattr(item_filter, "EXACT_GROWTH_FACTOR", growth_factor)
    model.update(reference.select_entries(train, train.row >= 100)).save(tmp_path / "model.npz")
    assert (model._state.scorer.filter.R is None) == bool(growth_factor)
    lists = reference.rank_by_model(model)
    assert reference.rank_by_model(graphsvd.load(tmp_path / "model.npz")) == lists
    ndcg = reference.compute_recall_and_ndcg(lists, *test.coords)[1]
    assert ndcg > 1.5 * reference.compute_recall_and_ndcg(reference.rank_by_popularity(train), *test.coords)[1]


def test_exact_residual_scores_do_not_depend_on_the_volume_of_updates():
    clicks = reference.create_clicks(60, 150, items_per_user=12)
    model = graphsvd.recommend(clicks, k=5, holdout=0)
    expected = dict(model.top(3, 150))
    model.update(sp.coo_array((clicks.data, (clicks.row + 60, clicks.col))))  # Every user gets a duplicate.
    assert dict(model.top(3, 150)) == pytest.approx(expected, abs=1e-5)


def test_movietweetings_ndcg_meets_its_target(movietweetings):
    train, test = reference.split_randomly(movietweetings, 0)
    test = reference.select_entries(test, np.isin(test.row, train.row))
    lists = reference.rank_by_model(graphsvd.recommend(train, holdout=0))
    assert reference.compute_recall_and_ndcg(lists, *test.coords)[1] >= 0.135


def test_ranking_of_dense_ratings_beats_popularity(movietweetings):
    train, test = reference.split_randomly(reference.extract_core(movietweetings), 0)
    rankings = reference.rank_by_model(graphsvd.recommend(train)), reference.rank_by_popularity(train)
    ndcg, popularity_ndcg = (reference.compute_recall_and_ndcg(lists, *test.coords)[1] for lists in rankings)
    assert ndcg > 1.2 * popularity_ndcg


def test_held_out_metrics_match_an_independent_evaluation():
    A = reference.create_clicks(200, 100, items_per_user=15)
    A = reference.select_entries(A, (A.row >= 60) | (np.arange(A.nnz) % 15 == 0))  # 60 users have only one item.
    table = read_interactions(A, "interactions", {}).table
    split = Split.from_table(table, A.nnz // 5, False, np.random.default_rng(0))
    train, test = split.train.matrix.tocoo(), split.held_out.matrix.tocoo()
    model = graphsvd.recommend(train, k=6, power=-0.5, holdout=0)
    quality, lists = model.evaluate(test), reference.rank_by_model(model)
    assert (quality.recall, quality.ndcg) == pytest.approx(reference.compute_recall_and_ndcg(lists, *test.coords))
    for group, is_returning in (quality.returning, True), (quality.new, False):
        part = reference.select_entries(test, np.isin(test.row, train.row) == is_returning)
        assert group.users == len(set(part.row))
        for metrics, ranking in (group.model, lists), (group.popularity, reference.rank_by_popularity(train)):
            coverage = len({item for user in part.row for item in ranking[user]}) / 100
            expected = *reference.compute_recall_and_ndcg(ranking, *part.coords), coverage
            assert astuple(metrics) == pytest.approx(expected)

    with_training_pairs = model.evaluate(A)
    assert (with_training_pairs.ndcg, with_training_pairs.excluded_pairs) == (quality.ndcg, train.nnz)
    own_quality = graphsvd.recommend(A, k=6, power=-0.5).quality  # The same seed gives the same split.
    assert own_quality.popularity_ndcg == quality.popularity_ndcg
    assert own_quality.ndcg == pytest.approx(quality.ndcg, abs=0.03)


def test_scores_are_bitwise_identical_at_any_thread_count():
    A = reference.create_ratings(4200, 100, density=0.08)
    models = {count: graphsvd.recommend(A, k=8, holdout=0, threads=count) for count in (1, 3)}
    np.testing.assert_array_equal(*(next(model.top_all(threads=count)).scores for count, model in models.items()))


@pytest.mark.filterwarnings("ignore:the model has nothing")
@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 6), st.integers(0, 5)), min_size=1, max_size=40))
def test_tiny_inputs_with_zeros_and_repeats_list_every_other_item(triples):
    users, items, values = np.array(triples).T
    A, latest = sp.coo_array((values, (users, items))), {(user, item): value for user, item, value in triples}
    try:
        model = graphsvd.recommend(A)
    except graphsvd.InputError as error:
        assert "nobody likes" in str(error) and not any(latest.values())
        return
    has_ratings = model.setting.scale.kind == "ratings"
    known_items = {item for user, item, value in triples if user == users[0] and (value or has_ratings)}
    assert sorted(reference.get_items(model.top(users[0]))) == sorted(set(range(A.shape[1])) - known_items)
