"""Join collocations such as new_york, scored by the normalized pointwise mutual information (NPMI) of Bouma (2009)."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from graphsvd.text.encoded_corpus import EncodedCorpus, Vocabulary
from graphsvd.text.tokenization import BOUNDARY

MIN_NPMI = 0.5  # NPMI is 0 for independent words, 1 for words that only occur together, and about 0.25 for "of the".
MIN_PHRASE_COUNT = 5  # Rarer bigrams reach a high NPMI by chance.
# A batch has at least this many tokens. It also grows with the distinct bigrams counted so far, which keeps the cost
# of adding it to them proportional to its size.
MIN_BATCH_TOKENS = 2**22


def join_phrases(corpus: EncodedCorpus, min_count: int, stop_words: Collection[str] = ()) -> EncodedCorpus:
    """Return a new corpus in which each collocation is one token."""
    min_count = max(min_count, MIN_PHRASE_COUNT)
    vocabulary = corpus.build_vocabulary(min_count, stop_words)
    bigrams = _count_bigrams(corpus, vocabulary).tocoo()
    first, second = bigrams.coords
    npmi = _compute_npmi(bigrams.data, vocabulary.counts[first], vocabulary.counts[second], corpus.token_count)
    is_phrase = (bigrams.data >= min_count) & (npmi > MIN_NPMI) & (first != second)
    phrase_table = _PhraseTable(corpus, vocabulary, first[is_phrase], second[is_phrase], npmi[is_phrase])
    joined_corpus = corpus.create_empty_copy()
    for token_ids in phrase_table.replace_bigrams(corpus.read_ids()):
        joined_corpus.append_ids(token_ids)
    return joined_corpus


def _compute_npmi(
    bigram_counts: np.ndarray, first_counts: np.ndarray, second_counts: np.ndarray, token_count: int
) -> np.ndarray:
    """Return log(p(a, b) / (p(a) p(b))) / −log p(a, b), rounded so that floating-point error breaks no ties."""
    joint = bigram_counts / token_count
    npmi = np.log(joint / (first_counts / token_count) / (second_counts / token_count)) / -np.log(joint)
    return npmi.round(9)


def _count_bigrams(corpus: EncodedCorpus, vocabulary: Vocabulary) -> csr_array:
    """Return the matrix whose entry (a, b) counts the occurrences of word a directly before word b."""
    shape = (len(vocabulary.words), len(vocabulary.words))

    def count_batch(batch: list[np.ndarray]) -> csr_array:
        indices = np.concatenate(batch)
        starts = np.flatnonzero((indices[:-1] >= 0) & (indices[1:] >= 0))
        return csr_array((np.ones(len(starts)), (indices[starts], indices[starts + 1])), shape=shape)

    total, batch = csr_array(shape), [np.zeros(0, np.int32)]
    for indices in corpus.read_indices(vocabulary):
        batch.append(indices)
        if sum(map(len, batch)) >= max(MIN_BATCH_TOKENS, total.nnz):
            total, batch = total + count_batch(batch), [batch[-1][-1:]]
    return total + count_batch(batch)


def _pack_bigrams(first_ids: np.ndarray, second_ids: np.ndarray) -> np.ndarray:
    return (first_ids.astype(np.int64) << 32) + second_ids


class _PhraseTable:
    """The bigrams to join. Of two that overlap, the one with the higher NPMI is joined, and the first in a tie."""

    def __init__(
        self, corpus: EncodedCorpus, vocabulary: Vocabulary, first: np.ndarray, second: np.ndarray, npmi: np.ndarray
    ) -> None:
        phrases = [f"{vocabulary.words[a]}_{vocabulary.words[b]}" for a, b in zip(first, second, strict=True)]
        keys = _pack_bigrams(vocabulary.word_ids[first], vocabulary.word_ids[second])
        order = np.argsort(keys)
        self.keys = np.append(keys[order], np.iinfo(np.int64).max)  # The sentinel keeps searchsorted in range.
        self.scores = np.append(npmi[order], 0)
        self.phrase_ids = corpus.assign_word_ids(phrases)[order]

    def replace_bigrams(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Whether a bigram is joined depends on the next one, so a block's last two tokens are carried over."""
        pending, previous_score = np.zeros(0, np.int32), 0.0
        for block in chain(blocks, [np.full(2, BOUNDARY, np.int32)]):
            pending = token_ids = np.concatenate([pending, block])
            if len(token_ids) <= 2:
                continue
            keys = _pack_bigrams(token_ids[:-1], token_ids[1:])
            matches = np.searchsorted(self.keys, keys)
            scores = np.where(self.keys[matches] == keys, self.scores[matches], 0)
            is_start = (scores[:-1] > np.append(previous_score, scores[:-2])) & (scores[:-1] >= scores[1:])
            starts, end = np.flatnonzero(is_start), len(is_start) + int(is_start[-1])
            token_ids[starts] = self.phrase_ids[matches[starts]]
            yield np.delete(token_ids[:end], starts + 1)
            pending, previous_score = token_ids[end:], scores[end - 1]
