from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import graphsvd
from graphsvd.formats.data import Data
from tests.ratings import reference

TRAIN, TEST = reference.split_randomly(reference.create_ratings(200, 100, density=0.4), 0)


@pytest.fixture(scope="module")
def full_model():
    return graphsvd.predict(TRAIN, holdout=0)


def reload_model(model, directory):
    model.save(directory / "model.npz")
    return graphsvd.load(directory / "model.npz")


def test_movietweetings_rmse_meets_its_target(movietweetings):
    splits = (reference.split_randomly(movietweetings, seed) for seed in range(3))
    errors = [reference.compute_rmse(graphsvd.predict(train, holdout=0), test) for train, test in splits]
    assert np.mean(errors) <= 1.545


def test_priors_lower_the_rmse_of_dense_ratings_and_survive_an_update(movietweetings):
    train, test = reference.split_randomly(reference.extract_core(movietweetings), 0)
    model = graphsvd.predict(train)
    assert reference.compute_rmse(model, test) < 1.305  # It is 1.318 without the priors.
    item_factors = model.completion.item_factors
    change = model.update(train).completion.item_factors - item_factors
    assert np.linalg.norm(change) < 0.05 * np.linalg.norm(item_factors)


def test_noiseless_low_rank_ratings_are_recovered():
    train, test = reference.split_randomly(reference.create_ratings(noise=0), 0)
    assert reference.compute_rmse(graphsvd.predict(train), test) < 0.15  # The biases alone leave 1.


def test_time_split_reports_on_the_latest_ratings_and_never_tunes_on_them():
    A = reference.create_ratings(80, 60, density=0.5).tocsr()
    times, shifted = np.random.default_rng(0).permutation(A.nnz), A.copy()
    shifted.data[times >= A.nnz - A.nnz // 5] += 100
    first, second = (graphsvd.predict(Data(matrix, times=times), split="time") for matrix in (A, shifted))
    assert first.shrinkage == second.shrinkage
    assert first.quality.rmse < first.quality.biases_rmse < 2
    assert second.quality.rmse == pytest.approx(100, abs=1)


def test_predictions_are_bitwise_identical_at_any_thread_count():
    A = reference.create_ratings(4200, 100, density=0.08)
    np.testing.assert_array_equal(*(graphsvd.predict(A, k=8, threads=count).ratings(*A.coords) for count in (1, 3)))


def test_unknown_ids_are_predicted_from_the_biases(full_model):
    biases = full_model.completion.biases
    expected = TRAIN.data.mean() + np.array([0, biases.users[3], biases.items[5]])
    np.testing.assert_allclose(full_model.ratings(["x", 3, "x"], ["y", "y", 5]), expected)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 6), st.integers(0, 5)), min_size=1, max_size=40))
def test_tiny_inputs_keep_the_latest_rating_and_predict_within_its_range(triples):
    users, items, values = np.array(triples).T
    latest = {(user, item): value for user, item, value in triples}
    model = graphsvd.predict(sp.coo_array((values, (users, items))))
    assert reference.get_history(model) == latest
    predicted = model.update(triples).ratings(users, items)
    assert min(latest.values()) <= predicted.min() <= predicted.max() <= max(latest.values())


@pytest.mark.parametrize(("shrinkage", "expected_rank"), [(1e-60, 3), (1e60, 0)])
def test_extreme_shrinkages_keep_every_factor_or_none(shrinkage, expected_rank):
    A = reference.create_ratings(30, 20, density=0.3)
    model = graphsvd.predict(A, k=3, shrinkage=shrinkage)
    assert model.k == expected_rank
    assert np.isfinite(model.ratings(A.row, A.col)).all()


@pytest.mark.parametrize("late_part", ["users", "items", "ratings"])
def test_update_predicts_almost_as_well_as_a_refit(late_part, full_model, tmp_path):
    def is_affected(A):
        return A.col >= 90 if late_part == "items" else A.row >= 180

    is_late = is_affected(TRAIN) & ((TRAIN.col >= 10) | (late_part != "ratings"))
    early = reference.select_entries(TRAIN, ~is_late)
    model = reload_model(graphsvd.predict(sp.coo_array((early.data, early.coords)), holdout=0), tmp_path)
    test = reference.select_entries(TEST, is_affected(TEST))
    rmse_before = reference.compute_rmse(model, test)
    model.update(reference.select_entries(TRAIN, is_late))
    assert reference.compute_rmse(model, test) < 1.06 * reference.compute_rmse(full_model, test) < 0.85 * rmse_before
    assert reference.compute_rmse(model, TEST) < 1.04 * reference.compute_rmse(full_model, TEST)
    np.testing.assert_allclose(
        model.ratings(190, range(100)), model.ratings_for(TRAIN.tocsr()[[190]], range(100)), atol=1e-5
    )


def test_update_with_a_known_rating_changes_little_and_a_new_value_counts(full_model, tmp_path):
    model, (user, item, rating) = (
        reload_model(full_model, tmp_path),
        (int(TRAIN.row[0]), int(TRAIN.col[0]), TRAIN.data[0]),
    )
    model.update([(user, item, rating)])
    np.testing.assert_allclose(model.ratings(*TEST.coords), full_model.ratings(*TEST.coords), atol=0.1)
    assert model.update([(user, item, rating + 3)]).ratings(user, item) > full_model.ratings(user, item) + 0.3


def test_evaluate_leaves_out_and_counts_the_training_pairs(full_model, tmp_path):
    quality = reload_model(full_model, tmp_path).evaluate(TRAIN + TEST)
    assert (quality.ratings, quality.excluded_pairs) == (TEST.nnz, TRAIN.nnz)
    assert quality.rmse == pytest.approx(reference.compute_rmse(full_model, TEST))
    with pytest.raises(graphsvd.InputError, match="in the training data"):
        full_model.evaluate(TRAIN)


def test_removal_keeps_the_other_predictions(full_model, tmp_path):
    model = reload_model(reload_model(full_model, tmp_path).remove_users([0, 7]).remove_items(3), tmp_path)
    assert {0, 7}.isdisjoint(model.user_ids) and 3 not in model.item_ids
    assert reference.get_history(model) == {
        pair: rating
        for pair, rating in reference.get_history(full_model).items()
        if pair[0] not in (0, 7) and pair[1] != 3
    }
    np.testing.assert_array_equal(model.ratings(8, [2, 4]), full_model.ratings(8, [2, 4]))
    np.testing.assert_array_equal(model.ratings_for({4: 5}, [2, 5]), full_model.ratings_for({4: 5}, [2, 5]))


def test_version_2_predictor_folds_in_new_users_and_names_what_it_cannot_do():
    model = graphsvd.load(Path(__file__).parent / "fixtures" / "predictor_v2.npz")
    with pytest.warns(UserWarning, match="left out 1 rating"):
        model.update([("zoe", "i1", 5), ("u0", "i2", 1)])
    assert model.ratings("zoe", "i3") == model.ratings_for({"i1": 5}, "i3")
    with pytest.warns(UserWarning, match="cannot be left out"):
        assert model.evaluate([("u0", "i2", 1)]).ratings == 1
