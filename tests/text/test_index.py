import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import graphsvd
from graphsvd import InputError, lsa
from graphsvd.sklearn.lsa import LSA
from graphsvd.text.index import choose_rank
from tests.text.reference import (
    TOPICS,
    WORDS,
    assert_ranking,
    compute_lsa_cosines,
    count_words,
    generate_topic_lines,
    join_lines,
    normalize_rows,
)

LINES = generate_topic_lines(30, 6)
TEXTS = [" ".join(line) for line in LINES]
FIXTURES = Path(__file__).parent / "fixtures"
CHINESE_TEXTS = ["我们 喜欢 音乐 和 电影", "今天 的 天气 很 好", "中华人民共和国 的 首都 是 北京", "天 音 乐 气 北 京"]


def get_ids(hits):
    return [id for id, _ in hits]


def save_and_load(index, directory):
    index.save(directory / "index")
    return graphsvd.load(directory / "index")


def test_similar_and_topics():
    index = lsa(TEXTS, 5)
    assert_ranking(index.similar(0, 99), range(1, 30), compute_lsa_cosines(LINES, 5, LINES[0])[1:])
    assert index.similar("0", 3) == index.similar(np.int64(0), 99)[:3]
    assert {frozenset(word for word, _ in topic) for topic in index.topics(3, 5)} == set(map(frozenset, TOPICS))
    assert index.unknown("Crown and ship?") == ["and"]
    assert index.search(["Crown", "crown", "ship"]) == index.search("Crown, crown and ship?")


def test_scores_match_dense_bm25_and_feedback():
    lines, query = generate_topic_lines(300, 6), ["crown", "crown", "ship"]
    index, counts = lsa(lines, 5, dtype="float64", tol=1e-10), count_words(lines)
    frequencies = (counts > 0).sum(axis=0)
    idf = np.log(1 + (300 - frequencies + 0.5) / (frequencies + 0.5))
    bm25 = counts * 2.2 / (counts + 1.2) @ (idf * count_words([query])[0])  # All documents have the same length.
    vectors, query_vector = normalize_rows(index.vectors), normalize_rows(index.transform([query])[0])
    expected = 0.95 * compute_lsa_cosines(lines, 5, query) + 0.05 * bm25 / bm25.max()
    assert_ranking(index.search(query, 300, feedback=False), range(300), expected)
    weights = np.array([1, 2**-0.5, 3**-0.5])
    for _ in range(2):
        centroid = weights @ vectors[np.argsort(-expected)[:3]] / weights.sum()
        expected = 0.95 * vectors @ normalize_rows(query_vector + 3 * centroid) + 0.05 * bm25 / bm25.max()
    assert_ranking(index.search(query, 300), range(300), expected)


@pytest.mark.parametrize("query", ["zebra", "zebra king", "the king and the queen saw a zebra on a ship in a field"])
def test_documents_with_the_rare_word_rank_first(query):
    lines = generate_topic_lines(300, 6)
    for row in range(6):
        lines[row].append("zebra")
    index = lsa(lines, 3)
    assert set(get_ids(index.search(query, 6))) == set(range(6))
    assert set(get_ids(index.search(query, 6, exact=False, feedback=False))) != set(range(6))


def test_added_documents_are_folded_in_and_saved(tmp_path):
    index, added = lsa(TEXTS, 5), [["king", "sail", "moon"], ["wheat"], ["crown", "wave"], ["ship", "ship", "field"]]
    index.search("king")
    expected_vectors = index.transform(added)
    (tmp_path / "more").write_text("\n" + join_lines(added[2:3]))
    assert index.add([" ".join(added[0])]) == [30]
    assert index.add({"new\udcff": added[1]}) == ["new\\udcff"]
    assert index.add(tmp_path / "more") == [32]
    assert index.add(count_words(added[3:]), words=[*map(str.upper, WORDS)]) == [33]
    assert index.add([]) == []
    for invalid in {"5": "king"}, ["king", 3]:
        with pytest.raises(InputError):
            index.add(invalid)
    np.testing.assert_allclose(index.vectors[30:], expected_vectors, atol=1e-6)
    loaded, ids = save_and_load(index, tmp_path), [*range(31), "new\\udcff", 32, 33]
    assert_ranking(loaded.search("king", 99, exact=False), ids, compute_lsa_cosines(LINES, 5, ["king"], added))
    assert loaded.search("king sail", 99) == index.search("king sail", 99)
    assert (loaded.start(30), loaded.topics()) == ("king sail moon", index.topics())


def test_added_document_without_known_words_is_reported():
    with pytest.warns(UserWarning, match="1 added document.*'b'"):
        assert lsa(TEXTS, 5).add({"a": "king", "b": "moon and sun"}) == ["a", "b"]


def test_saved_index_tokenizes_queries_like_its_texts(tmp_path):
    index = save_and_load(lsa(["C++ code", "c code", "C# code"], lower=False, split="spaces"), tmp_path)
    assert [index.search(query, 1)[0][0] for query in ("C++", "c", "C#")] == [0, 1, 2]


def test_stemming_and_stop_words(tmp_path):
    texts = ["The ships sailed", "A ship sails to the university", "Kings and the queens"]
    index = save_and_load(lsa(texts, language="English", stop_words=["The", "a", "to", "and"]), tmp_path)
    assert dict(zip(index.words, index.counts.sum(axis=0), strict=True)) == {
        "ship": 2, "sail": 2, "universiti": 1, "king": 1, "queen": 1,
    }  # fmt: skip
    assert get_ids(index.search("the queen", 1)) == [2]
    assert index.unknown("the sailing moons") == ["moons"]
    np.testing.assert_allclose(index.transform(texts), index.vectors, atol=1e-6)
    assert set(lsa(texts, language="english", min_count=2).words) == {"ship", "sail", "the"}


def test_tokenizer_must_be_assigned_after_loading(tmp_path):
    def split_at_commas(text):
        return text.split(",")

    index = lsa(["new york,boston", "new delhi,york"], tokenizer=split_at_commas)
    loaded, expected = save_and_load(index, tmp_path), index.search("New York")
    assert (get_ids(expected), loaded.search(["new york"])) == ([0, 1], expected)
    with pytest.raises(InputError, match=r"index\.tokenizer"):
        loaded.search("new york")
    loaded.tokenizer = split_at_commas
    assert loaded.search("new york") == expected


def test_unspaced_query_is_segmented_by_the_vocabulary():
    index = lsa(CHINESE_TEXTS)
    assert index.search("今天天气很好") == index.search("今天 天气 很 好")
    assert index.search("北京音乐") == index.search("北京 音乐")
    assert index.unknown("北京量子音乐python") == ["量子", "python"]
    np.testing.assert_allclose(index.transform([CHINESE_TEXTS[2].replace(" ", "")]), index.vectors[2:3], atol=1e-6)
    assert lsa(["研究 生命", "研究 生命", "研究生 命"]).search("研究生命", 1)[0][0] == 0


def test_corpus_split_into_characters_is_reported():
    texts = [text.replace(" ", "") for text in CHINESE_TEXTS[:3]]
    with pytest.warns(UserWarning, match="single characters"):
        index = lsa(texts)
    assert [index.search(query, 1)[0][0] for query in ("音乐", "天气", "中华人民共和国")] == [0, 1, 2]
    with pytest.warns(UserWarning, match="single characters"):
        graphsvd.embed(texts, min_count=1)


def test_documents_outside_the_dimensions_are_found_only_by_exact_terms():
    index = lsa([None, "", "zebra", *TEXTS], 3)
    assert [dict(index.search("king", 99))[row] for row in range(3)] == [0, 0, 0]
    assert get_ids(index.search("zebra", 1)) == [2]
    with pytest.raises(InputError, match="larger k"):
        index.search("zebra", exact=False)
    with pytest.raises(InputError, match="no words"):
        index.similar(1)


def test_k_is_limited_by_the_rank():
    assert lsa(["one document"]).search("one") == [(0, pytest.approx(1))]
    assert len(lsa(["a b", "a b", "c d"], 50).s) == 2
    assert [choose_rank(count) for count in (1000, 10**6)] == [104, 300]


def test_version_1_files_answer_as_they_did(tmp_path):
    """Release 0.2.0 wrote the fixtures, and computed the answers from them."""
    answers, index = (
        json.loads((FIXTURES / "answers_v1.json").read_text("utf-8")),
        graphsvd.load(FIXTURES / "index_v1.npz"),
    )
    for candidate in index, save_and_load(index, tmp_path):
        for query, expected in answers["search"].items():
            assert dict(candidate.search(query, 8)) == pytest.approx(dict(expected), abs=1e-6)
        assert dict(candidate.similar("b", 7)) == pytest.approx(dict(answers["similar"]), abs=1e-6)
    assert index.add(["The ship carried wheat"]) == [8]
    for name in "vectors_v1.txt", "vectors_v1.bin":
        neighbours = graphsvd.load(FIXTURES / name).similar("king", 14)
        assert dict(neighbours) == pytest.approx(dict(answers["neighbours"]), abs=1e-6)
    vectors = graphsvd.embed(
        generate_topic_lines(100), 4, window=5, taper="flat", context=False, subwords=0, drop_first=False
    ).vectors
    np.testing.assert_allclose(vectors @ vectors[0], answers["gram"], atol=1e-4)


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ([], {}, "no documents"),
        (["", "?"], {}, "no words"),
        (TEXTS, {"min_count": 999}, "999 times"),
        (["a", "b"], {"ids": [1, "1"]}, "repeated"),
        (["a", "b"], {"ids": [1]}, "1 ids"),
        (["a", "b"], {"ids": {1, 2}}, "not a set"),
        (np.eye(3), {}, "words"),
        (np.ones((2, 3)), {"words": ["a", "b"]}, "3 columns"),
        (-np.eye(2), {"words": ["a", "b"]}, "negative"),
        *((TEXTS, {name: 0}, name) for name in ("k", "weight", "min_count", "split", "dtype", "threads", "language")),
    ],
)
def test_error_names_the_cause(documents, options, message):
    with pytest.raises(InputError, match=message):
        lsa(documents, **options)


@pytest.mark.parametrize(
    ("query", "message"), [("kings", "no word of the query.*'kings'.*: king$"), (" ?", "no words"), (7, "not int")]
)
def test_query_without_known_words_raises(query, message):
    with pytest.raises(InputError, match=message):
        lsa(TEXTS).search(query)


def test_transformer_matches_dense_reference():
    transformer = LSA(5)
    with pytest.raises(NotFittedError):
        transformer.transform(TEXTS)
    vectors = transformer.fit_transform(TEXTS)
    query_vector = pickle.loads(pickle.dumps(transformer)).transform(["crown ship"])[0]
    np.testing.assert_allclose(vectors @ query_vector, compute_lsa_cosines(LINES, 5, ["crown", "ship"]), atol=1e-4)
    assert transformer.transform([__file__]).tolist() == [[0] * 5]  # A text is never opened as a path.
    assert clone(transformer).set_params(stop_words="english").fit(["the ship", "a sail"]).vocabulary_.keys() == {
        "ship", "sail",
    }  # fmt: skip
    with pytest.raises(InputError, match="not str"):
        transformer.transform("crown ship")


def test_device_is_passed_to_svd(monkeypatch):
    devices, open_source = [], graphsvd.inputs.devices.open_source
    monkeypatch.setattr(
        graphsvd.inputs.devices, "open_source", lambda A, device: devices.append(device) or open_source(A, device)
    )
    graphsvd.embed(LINES, device="cpu")
    LSA(3, device="cpu").fit(TEXTS)
    assert devices == ["cpu", "cpu"]


def test_transformer_in_pipeline():
    frame = pd.DataFrame({"text": TEXTS, "year": 1999}, index=[7] * 30)
    labels = [WORDS.index(line[0]) // 5 for line in LINES]
    for columns in "text", ["text"]:
        pipeline = make_pipeline(ColumnTransformer([("text", LSA(3), columns)]), LogisticRegression())
        assert cross_val_score(pipeline, frame, labels, cv=2).tolist() == [1, 1]
    assert LSA(2).set_output(transform="pandas").fit_transform(frame["text"]).columns.tolist() == ["lsa0", "lsa1"]


@pytest.mark.parametrize(
    ("name", "language", "minimum"),
    [("MED", None, 0.70), ("Cranfield", None, 0.35), ("MED", "english", 0.72), ("Cranfield", "english", 0.365)],
)
def test_mean_average_precision(shared_data, name, language, minimum):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "time_lsa.py"))
    assert script["score_collection"](shared_data / "retrieval", name, "graphsvd", language) >= minimum
