"""A corpus as a sequence of word ids in a temporary file, so that the source is read only once."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from graphsvd.api.progress import show_progress_bar
from graphsvd.backends.cpu.runtime import threads
from graphsvd.errors import InputError
from graphsvd.text import tokenization
from graphsvd.text.options import TokenizerOptions
from graphsvd.text.tokenization import BOUNDARY, TokenBlock

OUT_OF_VOCABULARY = -2  # The vocabulary index of a word that is not in the vocabulary.
MAX_BYTES_IN_MEMORY = 2**25  # A smaller encoded corpus is never written to disk.
BLOCKS_PER_THREAD = 4  # Tokenizing this many blocks at a time bounds memory and still balances the threads.
TOKENS_PER_READ = 2**18  # NumPy's passes over this many tokens stay in cache.
DEFAULT_SUBSAMPLE = 1e-4  # The customary threshold for a corpus of millions of tokens.
# The default threshold rises until words with MAX_UNSAMPLED_COUNT occurrences keep all of them, and MIN_KEPT_FRACTION
# of all tokens remain. With fewer tokens, the words in one window would have been far apart in the text.
MAX_UNSAMPLED_COUNT = 50
MIN_KEPT_FRACTION = 0.25


class Vocabulary(NamedTuple):
    """Words sorted by descending count and then by spelling, with their ids in the encoded corpus."""

    words: list[str]
    counts: np.ndarray
    word_ids: np.ndarray

    def compute_keep_probabilities(self, threshold: float) -> np.ndarray:
        """Return min(1, √(threshold / frequency)) for each word. A threshold of 0 keeps every token."""
        return np.minimum(1, np.sqrt((threshold or 1) * self.counts.sum() / self.counts))

    def choose_subsample_threshold(self) -> float:
        token_count = int(self.counts.sum())
        threshold = max(DEFAULT_SUBSAMPLE, MAX_UNSAMPLED_COUNT / token_count)
        while self.compute_keep_probabilities(threshold) @ self.counts < MIN_KEPT_FRACTION * token_count:
            threshold *= 2
        return min(threshold, 1.0)


class EncodedCorpus:
    """Word ids are assigned in the order in which threads reach the words, so no result may depend on their values."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._word_ids: dict[str, int] = defaultdict(count().__next__)
        self._word_counts = np.zeros(0, np.int64)
        self._lock = threading.Lock()
        self.token_count = 0
        self.has_character_tokens = False

    def close(self) -> None:
        self._file.close()

    def create_empty_copy(self) -> "EncodedCorpus":
        """Return an empty corpus that shares this one's word ids."""
        copy = EncodedCorpus()
        copy._word_ids, copy._lock = self._word_ids, self._lock
        return copy

    def append_text(
        self, chunks: Iterable[str], options: TokenizerOptions, mark_line_ends: bool, show_progress: bool = False
    ) -> None:
        """Tokenize and append the concatenation of `chunks`."""
        self._append_blocks(
            tokenization.group_text(chunks),
            lambda block: tokenization.tokenize_text(block, options, mark_line_ends),
            BLOCKS_PER_THREAD * threads.get_thread_count(),
            show_progress,
        )

    def append_token_lists(
        self, lines: Iterable[list[Any]], options: TokenizerOptions, mark_line_ends: bool, show_progress: bool = False
    ) -> None:
        """Append lists of tokens. Encoding them holds the GIL, so it uses one thread."""
        self._append_blocks(
            tokenization.group_token_lists(lines),
            lambda block: tokenization.encode_token_lists(block, options, mark_line_ends),
            1,
            show_progress,
        )

    def append_ids(self, token_ids: np.ndarray) -> None:
        counts = np.bincount(token_ids - BOUNDARY)[1:]
        if len(counts) > len(self._word_counts):
            self._word_counts = np.pad(self._word_counts, (0, len(counts)))
        self._word_counts[: len(counts)] += counts
        self.token_count += int(counts.sum())
        try:
            self._file.write(token_ids.data)
            self._file.flush()
        except OSError as error:
            location = f"{tempfile.gettempdir()} (set TMPDIR)"
            raise InputError(f"cannot write a temporary file in {location}: {error.strerror}") from error

    def assign_word_ids(self, words: list[str]) -> np.ndarray:
        """Return the id of each word, and assign new ids to new words. This method is thread-safe."""
        with self._lock:
            return np.fromiter(map(self._word_ids.__getitem__, words), np.int32, len(words))

    def build_vocabulary(self, min_count: int, stop_words: Collection[str] = ()) -> Vocabulary:
        words = list(self._word_ids)
        frequent_ids = np.flatnonzero(self._word_counts >= min_count).tolist()
        kept_ids = [word_id for word_id in frequent_ids if words[word_id] and words[word_id] not in stop_words]
        word_ids = np.array(sorted(kept_ids, key=words.__getitem__), np.intp)
        word_ids = word_ids[np.argsort(-self._word_counts[word_ids], kind="stable")]
        return Vocabulary([words[word_id] for word_id in word_ids.tolist()], self._word_counts[word_ids], word_ids)

    def read_ids(self) -> Iterator[np.ndarray]:
        """Yield the token ids in blocks of TOKENS_PER_READ."""
        self._file.seek(0)
        while content := self._file.read(np.dtype(np.int32).itemsize * TOKENS_PER_READ):
            yield np.frombuffer(content, np.int32)

    def read_indices(self, vocabulary: Vocabulary) -> Iterator[np.ndarray]:
        """Yield blocks in which each token is its index in `vocabulary`, BOUNDARY or OUT_OF_VOCABULARY."""
        return map(self._build_index_table(vocabulary).take, self.read_ids())

    def sample_indices(
        self, vocabulary: Vocabulary, threshold: float, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield the blocks of `read_indices` without the tokens that are subsampled or out of the vocabulary."""
        index_table = self._build_index_table(vocabulary)
        probabilities = np.zeros(len(index_table))
        probabilities[vocabulary.word_ids] = vocabulary.compute_keep_probabilities(threshold)
        probabilities[BOUNDARY] = 1
        for token_ids in self.read_ids():
            yield index_table.take(token_ids.compress(rng.random(len(token_ids)) < probabilities.take(token_ids)))

    def _build_index_table(self, vocabulary: Vocabulary) -> np.ndarray:
        """Map word ids to vocabulary indices. The extra last element maps BOUNDARY, which is -1, to itself."""
        index_table = np.full(len(self._word_ids) + 1, OUT_OF_VOCABULARY, np.int32)
        index_table[vocabulary.word_ids] = np.arange(len(vocabulary.words))
        index_table[BOUNDARY] = BOUNDARY
        return index_table

    def _append_blocks(
        self, blocks: Iterator[Any], tokenize: Callable[[Any], TokenBlock], batch_size: int, show_progress: bool
    ) -> None:
        """Only the calling thread advances `blocks`, because a generator such as a database cursor may require it."""

        def encode_block(block_index: int) -> np.ndarray:
            block = tokenize(batch[block_index])
            if block.has_character_tokens:
                self.has_character_tokens = True
            return np.append(self.assign_word_ids(block.words), np.int32(BOUNDARY)).take(block.token_ids)

        with show_progress_bar("reading", None, show_progress) as update_progress:
            while batch := list(islice(blocks, batch_size)):
                for token_ids in threads.map_tasks(encode_block, len(batch)):
                    self.append_ids(token_ids)
                update_progress(0, f"{self.token_count:,} words")
