"""Models that released versions saved still open, and give the results that those versions gave."""

import json
from pathlib import Path

import pytest

import graphsvd

FIXTURES = Path(__file__).parent / "fixtures"
VERSION_2_CALLS = json.loads((FIXTURES / "expected_v2.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:.*popular items")


def load_and_resave(name, directory):
    """Return the fixture as it was saved, and after a round trip through the current format."""
    model = graphsvd.load(FIXTURES / f"{name}.npz")
    model.save(directory / "resaved.npz")
    return model, graphsvd.load(directory / "resaved.npz")


def approximate_scores(scored_items):
    return [(item, pytest.approx(score, abs=1e-5)) for item, score in scored_items]


def test_minimal_version_1_models_open():
    """The recommender was fitted on two cliques in which ann lacks only c, and the predictor on ratings of 4."""
    assert graphsvd.load(FIXTURES / "recommender.npz").top("ann", 1)[0][0] == "c"
    predictor = graphsvd.load(FIXTURES / "predictor.npz")
    assert predictor.ratings("ann", ["c", "new"]).tolist() == [4, 4]
    assert predictor.ratings_for({"c": 4}, ["c"]).tolist() == [4]


def test_version_1_recommender_keeps_its_rankings(tmp_path):
    expected_lists = json.loads((FIXTURES / "recommender_tastes.json").read_text())
    for model in load_and_resave("recommender_tastes", tmp_path):
        assert (model.k, model.quality.users, round(model.quality.ndcg, 4)) == (4, 31, 0.433)
        for method, lists in expected_lists.items():
            for query, expected in lists.items():
                actual = getattr(model, method)(query.split() if method == "top_for" else query, 6)
                assert actual == approximate_scores(expected)
        model.update([("zoe", "i3"), ("zoe", "i8"), ("u0", "fresh")])
        assert model.top("zoe", 3) == model.top_for(["i3", "i8"], 3)


@pytest.mark.parametrize("name", VERSION_2_CALLS)
def test_version_2_models_keep_their_results(name, tmp_path):
    for model in load_and_resave(name, tmp_path):
        for call in VERSION_2_CALLS[name]:
            actual = getattr(model, call["method"])(*call["args"], **call["kwargs"])
            if isinstance(model, graphsvd.Predictor):
                assert actual == pytest.approx(call["expected"], abs=1e-5)
            else:
                assert actual == approximate_scores(call["expected"])
