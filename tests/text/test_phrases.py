import math
from collections import Counter
from contextlib import closing
from itertools import chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphsvd.text import encoded_corpus, phrases
from graphsvd.text.options import TokenizerOptions

FILLERS = [f"w{number}" for number in range(30)]


def join_with_reference(lines):
    counts, bigrams = Counter(chain(*lines)), Counter(pair for line in lines for pair in pairwise(line))
    total = counts.total()

    def score_bigram(a, b):
        npmi = round(math.log(bigrams[a, b] * total / counts[a] / counts[b]) / -math.log(bigrams[a, b] / total), 9)
        return npmi if npmi > 0.5 and bigrams[a, b] >= 5 and a != b else 0

    for line in lines:
        scores, index = [0, *(score_bigram(*pair) for pair in pairwise(line)), 0, 0], 0
        while index < len(line):
            length = 2 if scores[index] < scores[index + 1] >= scores[index + 2] else 1
            yield "_".join(line[index : index + length])
            index += length


def join_with_graphsvd(lines):
    with closing(encoded_corpus.EncodedCorpus()) as corpus:
        corpus.append_token_lists(lines, TokenizerOptions(), mark_line_ends=True)
        with closing(phrases.join_phrases(corpus, 1)) as joined:
            vocabulary = joined.build_vocabulary(1)
            return [vocabulary.words[index] for index in chain(*joined.read_indices(vocabulary)) if index >= 0]


@given(
    st.lists(st.lists(st.sampled_from(["new york", "new york city", "york", "new", "a b", *FILLERS]), max_size=9)),
    st.integers(1, 40),
)
def test_phrases_match_reference_at_any_block_size(units, block_size):
    lines = [" ".join(line).split() for line in units] + [["x", "new", "york", "city"], FILLERS[:1], ["a", "b"]] * 5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoded_corpus, "TOKENS_PER_READ", block_size)
        patch.setattr(phrases, "MIN_BATCH_TOKENS", block_size)
        assert join_with_graphsvd(lines) == list(join_with_reference(lines))


def test_overlapping_bigram_with_higher_npmi_is_joined():
    lines = [["in", "new", "york"]] * 5 + [["new", "york"], ["in"]] * 2 + [[word] for word in FILLERS]
    assert join_with_graphsvd(lines)[:2] == ["in", "new_york"]


@pytest.mark.parametrize("lines", [[], [["a"]], [["a"] * 9], [[word] for word in FILLERS] * 5])
def test_text_without_phrases_is_unchanged(lines):
    assert join_with_graphsvd(lines) == list(chain(*lines))
