import json
from pathlib import Path

import pandas as pd
import pytest

import graphsvd
from tests.ratings import reference
from tests.ratings.reference import get_items


@pytest.fixture
def run_cli(run_command, tmp_path, monkeypatch):
    """Run a command line in a directory that holds r.csv, and return its error or else its output."""
    monkeypatch.chdir(tmp_path)
    A = reference.create_ratings(50, 30, density=0.4)
    pd.DataFrame({"user": A.row, "item": [f"0{item}" for item in A.col], "rating": A.data}).to_csv("r.csv", index=False)

    def run_line(line, expected_status=0):
        status, stdout, stderr = run_command(*line.split())
        assert (status, stderr.count("\n")) == (expected_status, bool(expected_status)), stderr
        return stderr or stdout

    return run_line


def test_recommend_writes_the_lists_of_the_library(run_cli):
    Path("titles.csv").write_text("movieId,title\n" + "".join(f"0{item},=film\x1b[2J\n" for item in range(30)))
    output = run_cli("recommend r.csv -n 3 -o top.csv --items titles.csv --save m.npz --user 7 --user nobody")
    assert "popularity" in output and "'nobody' is unknown" in output and "\x1b" not in output
    top, expected = pd.read_csv("top.csv", dtype=str), graphsvd.recommend("r.csv").top(7, 3)
    assert len(top) == 150 and top.title.str.startswith("'=film").all()
    assert top.item[top.user == "7"].tolist() == get_items(expected)
    assert json.loads(run_cli("recommend --model m.npz -n 3 --user 7 --json"))["top"]["7"] == [*map(list, expected)]


@pytest.mark.parametrize(
    "text", ["3,05\nx,07\n", "\ufeffmovieId;userId\r\n05;3\r\n07;x\r\n", ",user,item\n0,3,05\n1,x,07\n"]
)
def test_predict_reads_pairs_in_common_layouts(run_cli, text):
    Path("pairs.csv").write_text(text, "utf-8")
    expected = graphsvd.predict("r.csv").ratings([3, "x"], ["05", "07"]).tolist()
    assert "1 have an unknown user" in run_cli("predict r.csv --pairs pairs.csv -o out.csv --save m.npz")
    assert pd.read_csv("out.csv").rating.tolist() == pytest.approx(expected)
    report = json.loads(run_cli("predict --model m.npz --pairs pairs.csv --json"))
    assert [rating for _, _, rating in report["predictions"]] == expected


def test_repeated_pair_keeps_its_latest_rating(run_cli):
    Path("tiny.dat").write_text("ann::a::0::20\nann::a::5::10\n")
    Path("pairs.csv").write_text("user,item\nann,a\n")
    assert json.loads(run_cli("predict tiny.dat --pairs pairs.csv --json"))["predictions"] == [["ann", "a", 0]]


def test_recommend_serves_a_saved_model(run_cli):
    Path("stock.csv").write_text("itemId\n01\n02\n03\nfresh\n")
    Path("block.txt").write_text("2\n")
    Path("new.csv").write_text("user,item,rating\nzoe,01,6\n7,fresh,6\n")
    Path("test.csv").write_text("user,item,rating\nzoe,03,6\n")
    run_cli("recommend r.csv -k 3 --save m.npz")
    output = run_cli("recommend --model m.npz --update new.csv --test test.csv -n 40 --save m.npz")
    assert "NDCG@40" in output and "1 returning users" in output and "coverage" in output

    line = "recommend --model m.npz --only stock.csv --block block.txt --user zoe --rated 01 6 --explain zoe 03"
    report = json.loads(run_cli(f"{line} -o top.csv --user-vectors u.parquet --item-vectors i.csv --json"))
    assert report["top"]["zoe"] == report["top_for"]["01"]
    assert set(get_items(report["top"]["zoe"])) == {"03", "fresh"}
    assert get_items(report["explain"]["zoe gets 03"]) == ["01"]
    assert set(pd.read_csv("top.csv", dtype=str).item) == {"01", "03", "fresh"}
    assert (pd.read_parquet("u.parquet").shape, pd.read_csv("i.csv").shape) == ((51, 5), (31, 5))


def test_block_file_with_users_blocks_only_their_pairs(run_cli):
    before = json.loads(run_cli("recommend r.csv -k 3 --save m.npz --user 7 --user 8 --json"))["top"]
    Path("block.csv").write_text(
        "user,item\n" + "".join(f"7,{item}\n" for item, _ in before["7"][:2] + before["8"][:1])
    )
    after = json.loads(run_cli("recommend --model m.npz --block block.csv --user 7 --user 8 --json"))["top"]
    assert after["8"] == before["8"] and set(get_items(before["7"][:2])).isdisjoint(get_items(after["7"]))


@pytest.mark.parametrize("command", ["recommend", "predict"])
def test_changed_model_is_saved_only_if_the_command_succeeds(run_cli, command):
    Path("users.txt").write_text("7\n8\n")
    Path("items.txt").write_text("03\n")
    Path("empty.csv").write_text("user,item,rating\n")
    run_cli(f"{command} r.csv -k 3 --save m.npz")
    saved_bytes, line = Path("m.npz").read_bytes(), f"{command} --model m.npz --save m.npz --remove-users users.txt"
    run_cli(f"{line} --test empty.csv", expected_status=2)
    assert Path("m.npz").read_bytes() == saved_bytes
    run_cli(f"{line} --remove-items items.txt")
    model = graphsvd.load("m.npz")
    assert (len(model.user_ids), len(model.item_ids)) == (48, 29)


def test_recommend_weights_events_and_measures_repeats(run_cli):
    events = reference.create_purchases(30).drop(columns="quantity").sort_values("timestamp")
    events["event_type"] = ["view", "view", "purchase"] * 240
    events.loc[events.index[:5], "user"] = None
    events[:600].to_csv("train.csv", index=False)
    events[600:].to_csv("test.csv", index=False)
    line = "recommend train.csv --event-weights view=1,purchase=10 --test test.csv --repeats"
    report = json.loads(run_cli(f"{line} --json"))
    with pytest.warns(UserWarning, match="left out 5 row"):
        model = graphsvd.recommend("train.csv", event_weights={"view": 1, "purchase": 10}, holdout=0)
    assert (report["dropped_rows"], report["test"]["ndcg"]) == (5, model.evaluate("test.csv", repeats=True).ndcg)
    assert "own history" in run_cli(line)


def test_predict_updates_and_leaves_training_pairs_out_of_the_test(run_cli):
    Path("new.csv").write_text("user,item,rating\nzoe,01,6\nzoe,02,5\n")
    Path("test.csv").write_text("user,item,rating\nzoe,01,6\nzoe,03,4\n")
    report = json.loads(run_cli("predict r.csv --update new.csv --test test.csv --json"))
    expected = graphsvd.predict("r.csv", holdout=0).update("new.csv").ratings("zoe", "03")[0]
    assert report["held_out"] is None
    assert report["test"]["rmse"] == pytest.approx(abs(expected - 4))
    assert report["notes"] == ["left out 1 test pair(s) that are also in the training data"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend r.csv -o r.csv", "input"),
        ("recommend r.csv -o nowhere/top.csv", "does not exist"),
        ("recommend r.csv --similar nothing", "not in the ratings"),
        ("recommend --model r.csv -k 3", "fitted already"),
        ("recommend --model r.csv --rows 3", "--rows is for fitting"),
        ("recommend r.csv --event-weights view", "view=1"),
        ("predict r.csv -o out.csv", "--pairs"),
        ("predict", "either"),
        ("predict r.csv --test missing.csv", "missing.csv"),
        ("recommend r.csv --test r.csv -o r.csv", "input"),
    ],
)
def test_invalid_input_gives_a_one_line_error(run_cli, line, message):
    assert message in run_cli(line, expected_status=2)
