import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.formats.data import Data
from tests.ratings.reference import get_history, get_items

for_both_models = pytest.mark.parametrize("fit", [graphsvd.recommend, graphsvd.predict])
PADDED_RATINGS = "user,item,rating\n1,0790724,5\n2,0790724,4\n2,0114508,5\n2,1853728,2\n"


@for_both_models
def test_summed_ratings_are_rejected(fit, write_csv, tmp_path, run_command):
    path = write_csv("user,item,rating\na,x,4\nb,y,2\na,x,5\n")
    assert run_command("convert", path, tmp_path / "ratings.graph")[0] == 0
    for summed in graphsvd.read(path), tmp_path / "ratings.graph":
        with pytest.raises(graphsvd.InputError, match="summed"):
            fit(summed)
    with pytest.raises(graphsvd.InputError, match="summed"):
        fit(path, duplicates="sum")


def test_summed_counts_are_accepted(write_csv):
    expected = {("a", "x"): 9, ("b", "y"): 2}
    assert (
        get_history(graphsvd.recommend(graphsvd.read(write_csv("user,item,plays\na,x,4\nb,y,2\na,x,5\n")))) == expected
    )
    data = graphsvd.read(write_csv("user,item,value\na,x,4\nb,y,2\na,x,5\n"))
    assert get_history(graphsvd.recommend(data, values="counts")) == expected


def test_predict_rejects_a_table_without_values(write_csv):
    path = write_csv("user,item\na,x\nb,y\nb,x\n")
    with pytest.raises(graphsvd.InputError, match="no ratings to predict"):
        graphsvd.predict(path)
    assert get_items(graphsvd.recommend(path).top("a")) == ["y"]


@pytest.mark.parametrize("user", [1, 1.0, "1", "1.0"])
def test_ids_that_pandas_wrote_as_floats_are_found(write_csv, user):
    model = graphsvd.recommend(write_csv("user,item,rating\n1.0,10,5\n2.0,10,4\n2.0,11,5\n"))
    assert get_items(model.top(user)) == ["11"]
    assert len(model.update([(user, 12, 5)]).user_ids) == 2


@for_both_models
@pytest.mark.parametrize("fit_on_frame", [False, True])
def test_update_matches_ids_that_pandas_stripped_of_leading_zeros(fit, fit_on_frame, write_csv):
    path = write_csv(PADDED_RATINGS)
    model = fit(pd.read_csv(path) if fit_on_frame else path)
    expected = get_history(model)
    with pytest.warns(UserWarning, match="matched 2 item id"):
        model.update(path if fit_on_frame else pd.read_csv(path))
    assert get_history(model) == expected


@pytest.mark.parametrize("blocked_id", [114508, "114508", "0114508", 114508.0])
def test_exclusions_match_ids_without_leading_zeros(blocked_id, write_csv):
    assert get_items(graphsvd.recommend(write_csv(PADDED_RATINGS)).top(1, exclude=[blocked_id])) == ["1853728"]


def test_leading_zeros_stay_significant_if_they_distinguish_ids():
    model = graphsvd.recommend([("ann", "7"), ("ann", "07"), ("ann", "8")]).update([("ann", "08")])
    assert sorted(model.item_ids) == ["07", "08", "7", "8"]
    model = graphsvd.recommend([("ann", "7")]).update([("bob", "7"), ("bob", "07")])
    assert sorted(model.item_ids) == ["07", "7"]


@for_both_models
def test_read_options_apply(fit, write_csv):
    model = fit(write_csv("p,q,r\nx,ann,4\ny,bob,2\nx,bob,5\n"), columns="q,p,r")
    assert model.user_ids.tolist() == ["ann", "bob"]
    with pytest.raises(graphsvd.InputError, match="does not apply"):
        fit(sp.eye_array(3), columns="q,p,r")


def test_zero_in_a_full_grid_is_no_rating(write_csv):
    model = graphsvd.recommend(write_csv("5,3,0,1,0,2\n4,0,0,1,3,0\n1,1,0,5,0,4\n0,1,5,4,2,0\n"), format="dense")
    assert sorted(get_items(model.top(0))) == [2, 4]


def test_reported_grid_with_a_missing_value_marker(shared_data):
    path = shared_data / "reported" / "grid_99.csv"
    with pytest.raises(graphsvd.InputError, match="99"):
        graphsvd.predict(path, format="dense")
    model = graphsvd.predict(path, format="dense", missing_value=99)
    assert np.abs([model.ratings(user, model.item_ids) for user in model.user_ids]).max() <= 10


def test_labels_keep_their_order_and_a_repeated_label_is_one_user():
    labels = [np.array(texts, np.dtypes.StringDType()) for texts in (["z", "a", "z"], ["y", "x"])]
    model = graphsvd.predict(Data(sp.csr_array([[1.0, 2], [3, 0], [0, 5]]), *labels))
    assert (model.user_ids.tolist(), model.item_ids.tolist()) == (["z", "a"], ["y", "x"])
    assert get_history(model) == {("z", "y"): 1, ("z", "x"): 5, ("a", "y"): 3}


@for_both_models
def test_update_keeps_the_latest_rating_by_time(fit):
    def create_frame(ratings, days):
        times = pd.to_datetime([f"2024-01-{day:02}" for day in days])
        return pd.DataFrame({"user": "ann", "item": ["x", "y"], "rating": ratings, "timestamp": times})

    model = fit(create_frame([5, 1], [10, 10])).update(create_frame([1, 5], [5, 15]))
    assert get_history(model) == {("ann", "x"): 5, ("ann", "y"): 5}


@for_both_models
def test_matrix_indices_are_not_matched_to_ids(fit):
    model = fit([(1, 1, 5), (2, 1, 4), (2, 2, 3)])
    for method in model.update, model.evaluate:
        with pytest.raises(graphsvd.InputError, match="only indices"):
            method(sp.eye_array(2) * 5)


@for_both_models
@pytest.mark.parametrize(
    ("ratings", "options", "message"),
    [
        (np.eye(3), {}, "dense"),
        (sp.csr_array((3, 3)), {}, "no ratings"),
        (sp.eye_array(3) * np.nan, {}, "NaN"),
        (sp.eye_array(3), {"split": "time"}, "have none"),
        (sp.eye_array(3), {"holdout": 1}, "holdout"),
        ([("ann", "x", 5)], {"duplicates": "first"}, "duplicates must be"),
    ],
)
def test_invalid_input_is_rejected(fit, ratings, options, message):
    with pytest.raises(graphsvd.InputError, match=message):
        fit(ratings, **options)
