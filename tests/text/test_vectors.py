import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group, spearmanr

import graphsvd
from graphsvd import InputError, WordVectors
from graphsvd.text import evaluation
from graphsvd.text.evaluation import AnalogyScore, SimilarityScore
from tests.text.reference import normalize_rows

WORDS = ["king", "café", "语言", "#tag", "1913", "don't"]
VECTORS = np.random.default_rng(0).standard_normal((6, 20), np.float32)
UNIT_VECTORS = normalize_rows(VECTORS)
MODEL = WordVectors(WORDS, VECTORS)
PAIRS, RATINGS = [(0, 1), (0, 2), (1, 2), (2, 5), (1, 5)], [1.5, 4, 4, 9, 0]
RATED_ROWS = [(WORDS[a].title(), WORDS[b], rating) for (a, b), rating in zip(PAIRS, RATINGS, strict=True)]
RATED_ROWS.append(("king", "x", 3))
SPEARMAN = spearmanr([UNIT_VECTORS[a] @ UNIT_VECTORS[b] for a, b in PAIRS], RATINGS).statistic


def rank_words(query, excluded_rows=()):
    cosines = UNIT_VECTORS @ normalize_rows(query)
    rows = [row for row in np.argsort(-cosines) if row not in excluded_rows]
    return [(WORDS[row], pytest.approx(cosines[row], abs=1e-6)) for row in rows]


def test_length_iteration_and_normalized_lookup():
    assert (len(MODEL), list(MODEL)) == (6, WORDS)
    assert MODEL.similar("CAFE\u0301", 99) == rank_words(VECTORS[1], [1])


@pytest.mark.parametrize(("plus", "minus"), [([0, 1], []), ([0, 4], [3]), ([0], [1, 4]), ([], [0])])
def test_query_is_signed_sum_of_unit_vectors(plus, minus):
    expected = rank_words(UNIT_VECTORS[plus].sum(axis=0) - UNIT_VECTORS[minus].sum(axis=0), plus + minus)
    assert MODEL.similar([WORDS[row] for row in plus], minus=[WORDS[row] for row in minus]) == expected


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, lambda vector: [vector]])
def test_vector_as_query(convert):
    vector = VECTORS[0] + 3 * VECTORS[1]
    assert MODEL.similar(convert(vector), 3) == rank_words(vector)[:3]


@pytest.mark.parametrize(
    ("plus", "minus", "message"),
    [
        ([], [], "empty"),
        ("king", "king", "zero"),
        (np.ones(3), [], "20 finite"),
        (np.full(20, np.nan), [], "finite"),
        ("kings", [], r"'kings' is not among .* king$"),
    ],
)
def test_invalid_query_raises(plus, minus, message):
    with pytest.raises(InputError, match=message):
        MODEL.similar(plus, minus=minus)


def test_suggested_spellings_are_escaped():
    with pytest.raises(InputError, match=r"kingdom\\x1b$"):
        WordVectors(["kingdom\x1b"], VECTORS[:1]).similar("kingdoms")


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_analogy_accuracy_matches_loop(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(evaluation, "COSINES_PER_TASK", 50)
    words, rng = list("abcdef"), np.random.default_rng(0)
    questions = [rng.permutation([*words, "unknown"])[:4].tolist() for _ in range(200)]

    def score_questions(subset, *parts):
        rows = [list(map(words.index, question)) for question in subset if "unknown" not in question]
        correct = [
            rank_words(UNIT_VECTORS[b] - UNIT_VECTORS[a] + UNIT_VECTORS[c], [a, b, c])[0][0] == WORDS[d]
            for a, b, c, d in rows
        ]
        return AnalogyScore(pytest.approx(np.mean(correct)), len(rows), len(subset), *parts)

    lines = [separator.join(question).upper() for question in questions]
    (tmp_path / "set").write_text("\n".join([": family", *lines[:80], ": gram1-plural", *lines[80:]]))
    expected = score_questions(questions, score_questions(questions[:80]), score_questions(questions[80:]))
    assert WordVectors(words, VECTORS).evaluate(tmp_path / "set") == expected
    assert WordVectors(words, VECTORS).evaluate(questions) == score_questions(questions)
    assert MODEL.evaluate(questions) == AnalogyScore(None, 0, 200)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{} {} {}\n"),
        ("\ufeffWord 1,Word 2,Human (mean)\r\n", "{},{},{}\r\n"),
        ("word1\tword2\tPOS\tSimLex999\tconc\n", "{}\t{}\tN\t{}\t1\n"),
        (",word1,word2,score\n", "7,{},{},{}\n"),
    ],
)
def test_spearman_on_file_matches_scipy(tmp_path, header, line):
    (tmp_path / "set").write_bytes((header + "".join(line.format(*row) for row in RATED_ROWS)).encode())
    assert MODEL.evaluate(tmp_path / "set") == SimilarityScore(pytest.approx(SPEARMAN), 5, 6)


@pytest.mark.parametrize(
    "convert", [list, iter, lambda rows: {row[:2]: row[2] for row in rows}, lambda rows: pd.DataFrame(rows)]
)
def test_spearman_in_memory_matches_scipy(convert):
    assert MODEL.evaluate(convert(RATED_ROWS)) == SimilarityScore(pytest.approx(SPEARMAN), 5, 6)


@pytest.mark.parametrize(
    ("name", "pair_count"), [("EN-MEN-TR-3k.txt", 3000), ("simlex999.txt", 999), ("wordsim353.tsv", 353)]
)
def test_published_sets_are_read_completely(shared_data, name, pair_count):
    assert MODEL.evaluate(shared_data / "wordsim" / name) == SimilarityScore(None, 0, pair_count)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1\nb 2\n", "two words"),
        ("a b c d\na b c\na b c d\n", "line 2"),
        ("a b 1\nc d 2\ne f ?\ng h 3\n", "'e', 'f'"),
        ([("a", "b", 1), ("a", "b")], "index 1"),
        (7, "not int"),
    ],
)
def test_malformed_evaluation_set_raises(tmp_path, content, message):
    if isinstance(content, str):
        (tmp_path / "set").write_text(content)
    with pytest.raises(InputError, match=message):
        MODEL.evaluate(tmp_path / "set" if isinstance(content, str) else content)


def test_align_inverts_rotation_and_ranks_changed_words(tmp_path):
    rng = np.random.default_rng(0)
    words, old = [f"w{row}" for row in range(200)], rng.standard_normal((200, 8))
    new = old @ ortho_group.rvs(8, random_state=0)
    new[7], new[150] = -new[7], new[151]
    earlier, later = WordVectors(words, old), WordVectors(["fresh", *words[:2:-1]], np.vstack([old[0], new[:2:-1]]))
    aligned = later.align(earlier)
    rotation = orthogonal_procrustes(normalize_rows(new[3:]), normalize_rows(old[3:]))[0]
    np.testing.assert_allclose(aligned.vectors, later.vectors @ rotation)
    assert [word for word, _ in aligned.moved[:2]] == ["w7", "w150"]
    assert len(aligned.moved) == 197
    assert aligned.moved[0][1] == pytest.approx(2, 0.01)
    assert aligned.moved[2][1] < 0.01
    assert {word for word, _ in later.align(earlier, first=120).moved} == set(words[81:120])
    aligned.save(tmp_path / "v.bin")
    assert graphsvd.load(tmp_path / "v.bin").words == later.words


@pytest.mark.parametrize(
    ("other", "message"),
    [(MODEL, "too few"), (WordVectors(WORDS, VECTORS[:, :2]), "other.align"), (VECTORS, "ndarray")],
)
def test_invalid_alignment_raises(other, message):
    with pytest.raises(InputError, match=message):
        MODEL.align(other)
