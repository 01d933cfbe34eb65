from collections import Counter
from contextlib import closing
from itertools import chain

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.formats.corpora.corpus import Corpus
from graphsvd.text import bags, cooccurrence, counting, encoded_corpus, tokenization
from graphsvd.text.options import CooccurrenceOptions, TokenizerOptions
from tests.text.reference import count_pairs

TAPERS = {"flat": lambda d, w: 1, "linear": lambda d, w: (w - d + 1) / w, "harmonic": lambda d, w: 1 / d}


@given(
    st.lists(st.lists(st.sampled_from("abcdefg"), max_size=12), max_size=8),
    st.integers(1, 6),
    st.sampled_from(list(TAPERS)),
    st.booleans(),
    st.integers(1, 30),
)
def test_cooccurrences_match_nested_loops(lines, window, taper, cross_lines, block_size):
    lines = [*lines, list("abab")]
    options = CooccurrenceOptions(min_count=2, subsample=0, window=window, taper=taper, cross_lines=cross_lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoded_corpus, "TOKENS_PER_READ", block_size)
        patch.setattr(encoded_corpus, "MAX_BYTES_IN_MEMORY", block_size)
        patch.setattr(tokenization, "BLOCK_TOKENS", block_size)
        patch.setattr(cooccurrence, "MIN_BATCH_PAIRS", block_size)
        patch.setattr(cooccurrence, "PAIRS_PER_TASK", block_size)
        data = counting.count_corpus(Corpus(lines), TokenizerOptions(), options, np.random.default_rng(0), False).data
    frequencies = Counter(chain(*lines))
    words = sorted((word for word in frequencies if frequencies[word] >= 2), key=lambda w: (-frequencies[w], w))
    weights = [TAPERS[taper](distance, window) for distance in range(1, window + 1)]
    assert data.row_ids.tolist() == words
    expected = count_pairs([list(chain(*lines))] if cross_lines else lines, words, weights)
    np.testing.assert_allclose(data.matrix.toarray(), expected)


def test_large_vocabulary_gives_canonical_matrix():
    ids = np.random.default_rng(0).integers(9000, size=80_000, dtype=np.int32)
    forward = sum(sp.csr_array((np.ones(len(ids) - d), (ids[d:], ids[:-d])), shape=(9000, 9000)) for d in range(1, 6))
    matrix = cooccurrence.count_cooccurrences([ids], 9000, np.ones(5))
    assert matrix.has_canonical_format
    assert (matrix != forward + forward.T).nnz == 0


def test_subsampling_keeps_square_root_of_threshold_over_frequency():
    with closing(encoded_corpus.EncodedCorpus()) as corpus:
        corpus.append_text(["a " * 90_000 + "b " * 9_900 + "c " * 100], TokenizerOptions(), False)
        kept = np.concatenate(list(corpus.sample_indices(corpus.build_vocabulary(1), 0.009, np.random.default_rng(0))))
    np.testing.assert_allclose(np.bincount(kept), [9000, 9900 * (0.009 / 0.099) ** 0.5, 100], rtol=0.05)


@given(st.lists(st.none() | st.text("ab c\n\r.", max_size=15), max_size=8), st.integers(1, 9))
def test_bags_match_counter_at_any_block_size(texts, block_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenization, "BLOCK_CHARACTERS", block_size)
        patch.setattr(encoded_corpus, "TOKENS_PER_READ", block_size)
        actual = bags.count_words(Corpus(texts), TokenizerOptions(), "float32")
    expected = [Counter((text or "").replace(".", " ").split()) for text in texts]
    assert set(actual.words) == set(chain(*expected))
    assert actual.counts.toarray().tolist() == [[bag[word] for word in actual.words] for bag in expected]
