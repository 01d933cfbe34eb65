"""Vectors for character n-grams, derived from word vectors without another factorization.

The n-grams are those of fastText (Bojanowski, Grave, Joulin and Mikolov, 2017). An n-gram's vector is the centroid of
the unit vectors of the words that contain it, weighted by the centroid's squared norm. That norm is near 1 for a stem
whose words agree in meaning, and near 0 for a sequence of letters that unrelated words share.
"""

import re
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from graphsvd.backends.cpu.runtime import threads
from graphsvd.text import cosines
from graphsvd.text.normalization import normalize_text

# N-gram lengths include the markers of a word's start and end. Blending in 4-grams lowers the similarity scores, but an
# unknown word needs them when it shares no longer n-gram.
BLEND_LENGTHS, INFERENCE_LENGTHS = range(5, 7), range(4, 7)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Similar spelling implies no similar meaning for tokens with digits, such as numbers and ids, or for very long ones.
HAS_SUBWORDS = re.compile(r"[^\d\n]{1,100}")
ROWS_PER_TASK = 1024  # The temporary arrays of a task stay in cache.


class SubwordModel:
    """The vectors of the n-grams of these `lengths` that occur in at least `min_word_count` of `words`."""

    def __init__(self, words: list[str], vectors: np.ndarray, lengths: range, min_word_count: int) -> None:
        self._lengths = lengths
        word_indices, hashes = _hash_ngrams(words, lengths)
        self._hashes, ngram_indices = np.unique(hashes, return_inverse=True)
        ones = np.ones(len(hashes), vectors.dtype)
        ngram_words = csr_array((ones, (ngram_indices, word_indices)), shape=(len(self._hashes), len(words)))
        ngram_words.data[:] = 1  # An n-gram counts once in a word that repeats it.
        is_shared = np.diff(ngram_words.indptr) >= min_word_count
        self._hashes, self._ngram_words = self._hashes[is_shared], ngram_words[is_shared]
        self._vectors = vectors
        self._inverse_norms = 1 / cosines.compute_norms(vectors)

    def infer_vector(self, word: str) -> np.ndarray:
        """Return the normalized sum of the vectors of the n-grams of `word`, or zeros if none of them is known."""
        hashes = np.unique(_hash_ngrams([normalize_text(word, lower=True)], self._lengths)[1])
        indices = np.searchsorted(self._hashes, hashes)
        in_range = indices < len(self._hashes)
        known_indices = indices[in_range][self._hashes[indices[in_range]] == hashes[in_range]]
        return cosines.normalize_rows(self._compute_ngram_vectors(known_indices).sum(axis=0))

    def blend_in_place(self, weight: float) -> None:
        """Add to each word vector the direction of the sum of its n-gram vectors, at `weight` times its own norm."""
        ngram_vectors = np.empty((len(self._hashes), self._vectors.shape[1]), self._vectors.dtype)
        word_ngrams = self._ngram_words.T.tocsr()

        def compute_ngram_rows(rows: slice) -> None:
            ngram_vectors[rows] = self._compute_ngram_vectors(rows)

        def blend_word_rows(rows: slice) -> None:
            sums = word_ngrams[rows] @ ngram_vectors
            sums *= (weight / (cosines.compute_norms(sums) * self._inverse_norms[rows]))[:, None]
            self._vectors[rows] += sums

        map_row_blocks(compute_ngram_rows, len(ngram_vectors))
        map_row_blocks(blend_word_rows, len(self._vectors))

    def _compute_ngram_vectors(self, ngram_indices: slice | np.ndarray) -> np.ndarray:
        selection = self._ngram_words[ngram_indices]
        word_counts = np.diff(selection.indptr).astype(selection.dtype)
        selection.data = self._inverse_norms[selection.indices]
        sums = selection @ self._vectors
        sums *= (np.vecdot(sums, sums) / word_counts**3)[:, None]
        return sums


def map_row_blocks(function: Callable[[slice], None], row_count: int) -> None:
    """Call `function` for each block of ROWS_PER_TASK rows, across threads."""
    starts = range(0, row_count, ROWS_PER_TASK)
    if starts:
        threads.map_tasks(lambda index: function(slice(starts[index], starts[index] + ROWS_PER_TASK)), len(starts))


def _hash_ngrams(words: list[str], lengths: range) -> tuple[np.ndarray, np.ndarray]:
    """Return the word index and a 64-bit hash of every n-gram. Newlines mark the start and the end of each word."""
    marked_words = [f"\n{word.lower()}\n" if HAS_SUBWORDS.fullmatch(word) else "" for word in words]
    code_points = np.frombuffer("".join(marked_words).encode("utf-32-le", "replace"), np.uint32)
    owners = np.repeat(np.arange(len(words), dtype=np.int32), list(map(len, marked_words)))
    word_indices, hashes, prefix_hashes = [], [], np.zeros(len(code_points) + 1, np.uint64)
    for length in range(1, lengths.stop):
        prefix_hashes = (prefix_hashes[:-1] ^ code_points[length - 1 :]) * HASH_MULTIPLIER
        if length in lengths:
            start_owners = owners[: len(prefix_hashes)]
            is_within_word = start_owners == owners[length - 1 :]
            word_indices.append(start_owners[is_within_word])
            hashes.append(prefix_hashes[is_within_word])
    return np.concatenate(word_indices), np.concatenate(hashes)
