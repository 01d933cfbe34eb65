"""Dense reference implementations, and a corpus with known topics."""

import numpy as np
import pytest

TOPICS = [
    ["king", "queen", "crown", "throne", "castle"],
    ["wheat", "barley", "harvest", "plough", "field"],
    ["ship", "sail", "anchor", "harbour", "wave"],
]
WORDS = [word for topic in TOPICS for word in topic]


def generate_topic_lines(line_count, length=12):
    rng = np.random.default_rng(0)
    return [rng.choice(TOPICS[rng.integers(len(TOPICS))], length).tolist() for _ in range(line_count)]


def join_lines(lines):
    return "".join(" ".join(line) + "\n" for line in lines)


def count_pairs(lines, words, weights):
    counts = np.zeros((len(words), len(words)))
    for line in lines:
        indices = [words.index(token) for token in line if token in words]
        for position, row in enumerate(indices):
            for column, weight in zip(indices[position + 1 :], weights, strict=False):
                counts[row, column] += weight
    return counts + counts.T


def compute_ppmi(counts, smoothing=0.75, shift=1):
    contexts = counts.sum(axis=0) ** smoothing
    with np.errstate(divide="ignore"):
        return np.maximum(0, np.log(counts / counts.sum(axis=1)[:, None] / (contexts / contexts.sum()) / shift))


def normalize_rows(rows):
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms, norms, 1)


def count_words(lines):
    return np.array([[line.count(word) for word in WORDS] for line in lines], float)


def weight_log_entropy(counts, fitted_counts):
    fractions = fitted_counts / np.maximum(fitted_counts.sum(axis=0), 1)
    entropies = -(fractions * np.log(np.where(fractions, fractions, 1))).sum(axis=0)
    return normalize_rows(np.log1p(counts) * (1 - entropies / np.log(len(fitted_counts) + 1)))


def compute_lsa_cosines(lines, k, query, added_lines=()):
    weighted = weight_log_entropy(count_words([*lines, *added_lines, query]), count_words(lines))
    vectors = normalize_rows(weighted @ np.linalg.svd(weighted[: len(lines)])[2][:k].T)
    return vectors[:-1] @ vectors[-1]


def assert_ranking(hits, ids, expected_scores):
    assert dict(hits) == pytest.approx(dict(zip(ids, expected_scores, strict=True)), abs=1e-4)
    assert [score for _, score in hits] == sorted((score for _, score in hits), reverse=True)


def assert_identical_vectors(actual, expected):
    assert actual.words == expected.words
    np.testing.assert_array_equal(actual.vectors, expected.vectors, strict=True)
