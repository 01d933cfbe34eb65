from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from graphsvd import InputError, WordVectors, embed
from graphsvd.text import cooccurrence, subwords, tokenization
from tests.text.reference import (
    TOPICS,
    WORDS,
    assert_identical_vectors,
    compute_ppmi,
    count_pairs,
    generate_topic_lines,
    join_lines,
    normalize_rows,
)

LINES = generate_topic_lines(100)
SORTED_WORDS = sorted(WORDS)
COUNTS = count_pairs(LINES, SORTED_WORDS, [1] * 5)
PLAIN_OPTIONS = {"context": False, "subwords": 0, "drop_first": False}
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


def generate_zipf_lines(word_count, line_count):
    """The words are spelled with letters, so they share n-grams."""
    rng, letters = np.random.default_rng(1), str.maketrans("0123456789", "abcdefghij")
    return [[f"wo{int(word_count**x)}".translate(letters) for x in rng.random(20)] for _ in range(line_count)]


def list_ngrams(word):
    marked = f"<{word}>"
    return {marked[start : start + n] for n in (5, 6) for start in range(len(marked) - n + 1)}


def compute_subword_directions(queries, words, vectors, min_word_count):
    members = defaultdict(list)
    for word, vector in zip(words, normalize_rows(vectors), strict=True):
        for ngram in list_ngrams(word) if word.isalpha() else ():
            members[ngram].append(vector)
    centroids = {ngram: np.mean(rows, axis=0) for ngram, rows in members.items() if len(rows) >= min_word_count}
    sums = np.zeros((len(queries), vectors.shape[1]))
    for row, query in enumerate(queries):
        for ngram in list_ngrams(query) & centroids.keys() if query.isalpha() else ():
            sums[row] += centroids[ngram] * (centroids[ngram] @ centroids[ngram])
    return normalize_rows(sums)


def assert_same_inner_products(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=tolerance)


@pytest.mark.parametrize("options", [{}, {"smoothing": 1, "shift": 1.5, "power": 1}])
def test_plain_vectors_match_dense_svd(options):
    lines = generate_zipf_lines(200, 400)
    result = embed(
        lines, 8, window=5, taper="flat", subsample=0, dtype="float64", tol=1e-10, **PLAIN_OPTIONS, **options
    )
    counts = count_pairs([list(chain(*lines))], result.words, [1] * 5)
    U, s, _ = np.linalg.svd(compute_ppmi(counts, options.get("smoothing", 0.75), options.get("shift", 1)))
    assert_same_inner_products(result.vectors, U[:, :8] * s[:8] ** options.get("power", 0.5))


def test_default_vectors_match_dense_reference():
    lines = generate_zipf_lines(200, 400)
    result = embed(lines, 8, subsample=0, dtype="float64", tol=1e-10)
    U, s, Vt = np.linalg.svd(compute_ppmi(count_pairs([list(chain(*lines))], result.words, np.arange(6, 0, -1))))
    U, s, V = U[:, 1:9], s[1:9], Vt[1:9].T
    averaged = (U + V * np.sign((U * V).sum(axis=0))) / 2 * s**0.5
    directions = compute_subword_directions(result.words, result.words, averaged, 2)
    assert directions.any()
    assert_same_inner_products(result.vectors, averaged + 0.33 * np.linalg.norm(averaged, axis=1)[:, None] * directions)
    assert_same_inner_products(result.context_vectors, V * s**0.5)
    np.testing.assert_allclose(result.singular_values, s)


@given(st.lists(st.text("abé1", max_size=7), min_size=1, max_size=12, unique=True), st.text("abé", max_size=9))
def test_subword_model_matches_reference(words, query):
    vectors = np.random.default_rng(0).standard_normal((len(words), 3))
    expected = compute_subword_directions([query], words, vectors, 1)[0]
    np.testing.assert_allclose(
        subwords.SubwordModel(words, vectors, range(5, 7), 1).infer_vector(query), expected, atol=1e-12
    )
    directions, blended = compute_subword_directions(words, words, vectors, 2), vectors.copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "ROWS_PER_TASK", 3)
        subwords.SubwordModel(words, blended, range(5, 7), 2).blend_in_place(0.5)
    np.testing.assert_allclose(blended, vectors + 0.5 * np.linalg.norm(vectors, axis=1)[:, None] * directions)


def test_unseen_word_gets_vector_of_its_topic(tmp_path):
    result = embed(LINES, 3)
    result.save(tmp_path / "vectors.bin")
    for vectors in result, WordVectors.load(tmp_path / "vectors.bin"):
        assert {word for word, _ in vectors.similar(vectors.infer_vector("Harvesting"), 5)} == set(TOPICS[1])
        assert vectors.infer_vector("king").tolist() == vectors["king"].tolist()
        with pytest.raises(InputError, match="shares no character n-gram"):
            vectors.infer_vector("zebra")


@pytest.mark.parametrize("options", [{"k": 4}, {"k": 8, "power": 1}, {"k": 5, **PLAIN_OPTIONS}])
def test_derived_embedding_matches_new_solve(options):
    lines, precision = generate_zipf_lines(200, 400), {"dtype": "float64", "tol": 1e-10}
    result = embed(lines, 8, **precision)
    assert_same_inner_products(result.derive(**options).vectors, embed(lines, **options, **precision).vectors)
    assert_identical_vectors(result.derive(), result)
    with pytest.raises(InputError, match="from 1 to 8"):
        result.derive(9)


def test_context_and_subwords_are_not_applied_to_other_ids():
    counts = np.random.default_rng(0).poisson(1, (15, 15))
    words = [f"harvest{suffix}" for suffix in WORDS]
    frame = pd.DataFrame(counts, words, [f"document{column}" for column in range(15)])
    assert_identical_vectors(embed(frame, 4), embed(frame, 4, context=False, subwords=0))
    with pytest.raises(InputError, match="same words"):
        embed(frame, 4, context=True)
    shuffled = pd.DataFrame(counts, words, words)[words[::-1]]
    assert_identical_vectors(embed(shuffled, 4), embed(counts, 4, words=words, context=True, subwords=0))


def test_negative_eigenvalues_do_not_cancel():
    result = embed(np.array([[0, 9, 0], [9, 5, 1], [0, 1, 9]]), weight=None)
    np.testing.assert_allclose(np.linalg.norm(result.vectors, axis=0) ** 2, result.singular_values, rtol=1e-5)


def test_vectors_are_bitwise_identical_at_any_thread_count(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenization, "BLOCK_CHARACTERS", 5000)
    monkeypatch.setattr(cooccurrence, "PAIRS_PER_TASK", 5000)
    (tmp_path / "text").write_text(join_lines(generate_zipf_lines(2000, 3000)))
    serial, parallel, reseeded = (embed(tmp_path, 10, threads=t, seed=s) for t, s in [(1, 0), (5, 0), (1, 1)])
    assert_identical_vectors(serial, parallel)
    assert serial.ppmi.matrix.nnz != reseeded.ppmi.matrix.nnz


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": 5, "cross_lines": False}])
@pytest.mark.parametrize("line_count", [30, 300, 10_000])
def test_small_corpus_recovers_its_topics(line_count, options):
    result = embed(generate_topic_lines(line_count), **options)
    assert result.vectors.shape == (15, options.get("k", 15))
    for topic in TOPICS:
        for word in topic:
            assert {neighbour for neighbour, _ in result.similar(word, 4)} == set(topic) - {word}


def test_words_outside_the_dimensions_are_left_out():
    result = embed([*LINES, *[["alone"]] * 5], cross_lines=False)
    assert (result.left_out, len(result), len(result.context_vectors)) == (["alone"], 15, 15)
    counts = sp.block_diag([sp.coo_array(np.ones((2, 2))), np.ones((9, 9))])
    assert embed(counts, 1).words == ["0", "1"]  # The rarer pair has the higher mutual information.


def test_stop_words_and_tokenizer():
    expected = embed([[word for word in line if word != "king"] for line in LINES], subsample=0)
    texts = ["|".join(line) for line in LINES]
    assert_identical_vectors(embed(LINES, stop_words={"King"}, subsample=0), expected)
    result = embed(iter(["a text", *texts]), tokenizer=lambda text: text.split("|"), stop_words=["king"], subsample=0)
    assert_identical_vectors(result, expected)


@pytest.mark.parametrize("suffix", ["npz", "mtx", "csv", "parquet", "bin"])
def test_saved_counts_and_ppmi_give_the_same_vectors(tmp_path, suffix):
    lines = [*generate_zipf_lines(200, 300), *[["007", "7", "nan", "null"]] * 5]
    result, counts_path, ppmi_path = embed(lines, 8), tmp_path / f"counts.{suffix}", tmp_path / f"ppmi.{suffix}"
    result.save_counts(counts_path)
    result.save_matrix(ppmi_path)
    for path in counts_path, ppmi_path:
        assert_identical_vectors(embed(path, 8), result)
    with pytest.raises(InputError, match="already weighted"):
        embed(ppmi_path, weight="ppmi")
    with pytest.raises(InputError, match="no counts to save"):
        embed(ppmi_path, 8).save_counts(counts_path)


def test_weighted_matrix_without_metadata_is_not_weighted_silently(tmp_path):
    result = embed(generate_zipf_lines(200, 300), 8, subwords=0)
    with pytest.raises(InputError, match="weight='none'"):
        embed(result.ppmi.matrix)
    assert_identical_vectors(embed(result.ppmi.matrix, 8, words=result.words, weight=None), result)

    result.save_matrix(tmp_path / "matrix.npz")
    sp.save_npz(tmp_path / "matrix.npz", sp.csr_array(COUNTS))  # The metadata is now stale.
    np.testing.assert_allclose(embed(tmp_path / "matrix.npz").ppmi.matrix.toarray(), compute_ppmi(COUNTS), rtol=1e-6)


@pytest.mark.parametrize(
    "line", ["{},{},{}\n", "{}\t{}\t{}\r\n", "{} {} {}\n", '"{}";"{}";"{}"\n', "{}::{}::{}\n", "{2:7} {0} {1}\n"]
)
def test_file_of_counts(tmp_path, line):
    rows = [(SORTED_WORDS[i], SORTED_WORDS[j], int(COUNTS[i, j])) for i, j in np.argwhere(COUNTS)]
    header = [] if line.startswith("{2") else [("word", "context", "count")]
    (tmp_path / "counts.txt").write_text("".join(line.format(*row) for row in header + rows))
    result = embed(tmp_path / "counts.txt", 3)
    np.testing.assert_allclose(result.ppmi.matrix.toarray(), compute_ppmi(COUNTS), rtol=1e-6)
    assert_identical_vectors(result, embed(sp.coo_array(COUNTS.astype(int)), 3, words=SORTED_WORDS))


def test_counts_in_python_containers():
    expected = embed(COUNTS, 3, words=SORTED_WORDS)
    pairs = Counter({(SORTED_WORDS[i], SORTED_WORDS[j]): COUNTS[i, j] for i, j in np.argwhere(COUNTS)})
    records = [{"word": word, "context": context, "count": count} for (word, context), count in pairs.items()]
    nested = {word: {context: pairs[row, context] for row, context in pairs if row == word} for word in SORTED_WORDS}
    for source in pairs, records, nested:
        assert_identical_vectors(embed(source, 3), expected)
    vocabulary = {word: SORTED_WORDS.index(word) for word in WORDS}
    for words in vocabulary, pd.Series(vocabulary), {index: word for word, index in vocabulary.items()}:
        assert_identical_vectors(embed(COUNTS, 3, words=words), expected)


@pytest.mark.parametrize("has_diagonal", [True, False])
@pytest.mark.parametrize("orientation", ["upper", "lower", "random"])
def test_counts_that_list_each_pair_once_are_mirrored(orientation, has_diagonal):
    counts = (COUNTS + 1) * (1 if has_diagonal else 1 - np.eye(15))
    rng, pairs = np.random.default_rng(0), {}
    for i, j in np.argwhere(np.triu(counts)):
        is_swapped = orientation == "lower" or (orientation == "random" and rng.random() < 0.5)
        pairs[(SORTED_WORDS[j], SORTED_WORDS[i]) if is_swapped else (SORTED_WORDS[i], SORTED_WORDS[j])] = counts[i, j]
    with pytest.warns(UserWarning, match="each pair of words once"):
        ppmi = embed(pairs, 3).ppmi
    order = np.argsort(ppmi.row_ids)
    np.testing.assert_allclose(ppmi.matrix.toarray()[np.ix_(order, order)], compute_ppmi(counts), rtol=1e-6)
    assert embed(pairs, 3, symmetric=False).ppmi.matrix.nnz != ppmi.matrix.nnz


def test_dense_table_is_counts_and_numeric_walks_are_text(tmp_path):
    pd.DataFrame(COUNTS, SORTED_WORDS, SORTED_WORDS).to_csv(tmp_path / "table.csv")
    assert_identical_vectors(embed(tmp_path / "table.csv"), embed(COUNTS, words=SORTED_WORDS))
    walks = [[str(1000 + WORDS.index(word)) for word in line] for line in LINES]
    (tmp_path / "walks").write_text(join_lines(walks))
    assert_identical_vectors(embed(tmp_path / "walks"), embed(walks, subwords=0))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no words"),
        ([["a", "b"]], {}, "too small"),
        ([["a"], ["b"]] * 5, {"cross_lines": False}, "no line has two"),
        (LINES, {"subsample": 1e-15}, "subsampling"),
        (LINES, {"shift": 1e6}, "lower the shift"),
        (LINES, {"words": WORDS}, "options for precomputed counts"),
        (LINES, {"stop_words": "english"}, "list or a set"),
        (["absent.txt"], {}, "no such file"),
        (["a text"], {"tokenizer": str.lower}, "must return a list"),
        (np.eye(3), {"window": 2}, "window cannot apply"),
        (np.eye(3), {"weight": None, "shift": 2}, "options of PPMI"),
        (np.eye(3), {"words": ["a", "b", "a"]}, "2 are distinct"),
        (np.eye(3), {"words": {"a", "b", "c"}}, "not a set"),
        (np.eye(3), {"words": "abc"}, "list or a dict"),
        (np.eye(3), {"words": Counter("aaabbc")}, "indices 0 to 2"),
        (-np.eye(3), {}, "negative"),
        *((LINES, {name: 0}, name) for name in ("k", "window", "min_count", "shift", "split", "taper", "dtype")),
        *((LINES, {name: np.nan}, name) for name in ("subsample", "power", "smoothing", "tol", "encoding")),
        *((LINES, {name: -1}, name) for name in ("subwords", "weight", "tokenizer", "device")),
    ],
)
def test_error_names_the_cause(source, options, message):
    with pytest.raises(InputError, match=message):
        embed(source, **options)


@pytest.mark.skipif(not GCIDE.exists(), reason="needs Debian's dict-gcide")
def test_default_vectors_correlate_with_human_ratings(shared_data):
    result = embed(GCIDE)
    for name, minimum in ("EN-MEN-TR-3k.txt", 0.75), ("wordsim353.tsv", 0.71), ("simlex999.txt", 0.445):
        score = result.evaluate(shared_data / "wordsim" / name)
        assert score.spearman >= minimum
        assert score.covered > 0.85 * score.pairs
