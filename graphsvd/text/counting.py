"""The word-by-context matrix of `embed`, counted from a corpus or read from precomputed counts."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from graphsvd.api.progress import show_progress_bar
from graphsvd.errors import InputError
from graphsvd.formats.corpora import saved_matrices
from graphsvd.formats.corpora.corpus import Corpus
from graphsvd.formats.data import Data
from graphsvd.storage.ids import STRING_DTYPE
from graphsvd.text import cooccurrence, phrases, precomputed
from graphsvd.text.encoded_corpus import EncodedCorpus
from graphsvd.text.options import CooccurrenceOptions, TokenizerOptions
from graphsvd.text.tokenization import CHARACTER_TOKENS_WARNING

# Rows and columns are taken for one vocabulary if at least this fraction of the smaller set of ids is in the other.
MIN_SHARED_ID_FRACTION = 0.5
# Rows and columns without ids are taken for the same words if this fraction of the entries has a transposed entry.
MIN_MUTUAL_FRACTION = 0.5
# The absence of mutual pairs is no coincidence if independent rows and columns would have had this many.
MIN_EXPECTED_MUTUAL_PAIRS = 10


@dataclass(frozen=True)
class CorpusStatistics:
    """The field names are keys of the output of `graphsvd embed --json`."""

    tokens: int
    subsample: float  # The threshold that was used.
    unreadable: int  # The number of characters that were invalid in the encoding.
    joined: int  # The number of bigrams that became phrases.


@dataclass(frozen=True, eq=False)
class WordMatrix:
    """A matrix whose rows are words. `saved_matrices.MatrixMetadata` documents the flags."""

    data: Data
    has_word_contexts: bool
    has_text_words: bool
    is_weighted: bool | None = False  # None if it is not known.
    statistics: CorpusStatistics | None = None
    warnings: list[str] = field(default_factory=list)


def count_corpus(
    corpus: Corpus,
    tokenizer_options: TokenizerOptions,
    options: CooccurrenceOptions,
    rng: np.random.Generator,
    show_progress: bool,
) -> WordMatrix:
    with ExitStack() as stack:
        encoded = original = stack.enter_context(closing(EncodedCorpus()))
        _encode_corpus(corpus, encoded, tokenizer_options, not options.cross_lines, show_progress)
        if options.phrases:
            with show_progress_bar("joining phrases", None, show_progress):
                joined = phrases.join_phrases(encoded, options.min_count, tokenizer_options.stop_words)
                encoded = stack.enter_context(closing(joined))
        with show_progress_bar("counting pairs", None, show_progress):
            matrix, words, threshold = _count_pairs(encoded, tokenizer_options, options, rng)

    phrase_count = original.token_count - encoded.token_count
    statistics = CorpusStatistics(original.token_count, threshold, corpus.report.invalid_character_count, phrase_count)
    warnings = corpus.report.list_warnings()
    if original.has_character_tokens and tokenizer_options.split == "auto":
        warnings.append(CHARACTER_TOKENS_WARNING)
    ids = np.array(words, STRING_DTYPE)
    return WordMatrix(Data(matrix, ids, ids, corpus.description), True, True, False, statistics, warnings)


def read_word_matrix(source: Any, words: Any, read_options: Mapping[str, Any]) -> WordMatrix:
    """Read precomputed counts, and find out whether their columns are the same words as their rows."""
    metadata = saved_matrices.read_metadata(source)
    data = precomputed.read_counts(source, read_options)
    matrix, description = data.matrix, data.description
    row_ids = precomputed.resolve_words(data.row_ids, words, matrix.shape[0], "rows")

    if metadata and metadata.matches(matrix):
        saved_ids = np.array(metadata.words, STRING_DTYPE)
        row_ids = saved_ids if row_ids is None else row_ids
        column_ids = data.column_ids
        if data.row_ids is not None and set(row_ids.tolist()) <= set(metadata.words):
            column_ids = saved_ids if metadata.has_word_contexts else column_ids
            matrix, row_ids = _reindex(data, saved_ids, column_ids), saved_ids
        data = Data(matrix, row_ids, row_ids if metadata.has_word_contexts else column_ids, description)
        return WordMatrix(data, metadata.has_word_contexts, metadata.has_text_words, metadata.is_weighted)

    warnings = []
    row_ids = np.arange(matrix.shape[0]).astype(STRING_DTYPE) if row_ids is None else row_ids
    data, has_word_contexts = Data(matrix, row_ids, data.column_ids, description), False
    if square := _convert_to_square(data):
        mutual_count, off_diagonal_count = _count_mutual_pairs(square.matrix)
        keeps_direction = "symmetric" in read_options or read_options.get("square")
        if not (mutual_count or keeps_direction) and off_diagonal_count and _lists_each_pair_once(square.matrix):
            data, has_word_contexts = _mirror(square), True
            warnings.append(
                "the counts list each pair of words once, so each was counted in both directions. To keep the "
                "directions as listed, pass --square or symmetric=False"
            )
        elif data.column_ids is None:
            has_word_contexts = mutual_count >= MIN_MUTUAL_FRACTION * off_diagonal_count
        elif square.matrix.shape == matrix.shape:
            data, has_word_contexts = square, True
    return WordMatrix(data, has_word_contexts, False, None, warnings=warnings)


def _encode_corpus(
    corpus: Corpus, encoded: EncodedCorpus, options: TokenizerOptions, mark_line_ends: bool, show_progress: bool
) -> None:
    if corpus.text_chunks is not None and options.tokenizer is None:
        encoded.append_text(corpus.text_chunks, options, mark_line_ends, show_progress)
        return
    is_text, documents = corpus.read_documents(options.tokenizer)
    if is_text:
        encoded.append_text((f"{text}\n" for text in documents), options, mark_line_ends, show_progress)
    else:
        encoded.append_token_lists(documents, options, mark_line_ends, show_progress)


def _count_pairs(
    encoded: EncodedCorpus, tokenizer_options: TokenizerOptions, options: CooccurrenceOptions, rng: np.random.Generator
) -> tuple[csr_array, list[str], float]:
    """Return the co-occurrence matrix, its words, and the subsampling threshold."""
    if not encoded.token_count:
        raise InputError("the corpus has no words")
    vocabulary = encoded.build_vocabulary(options.min_count, tokenizer_options.stop_words)
    if len(vocabulary.words) < 2:
        raise InputError(
            f"the corpus is too small: among its {encoded.token_count:,} token(s), fewer than two words occur "
            f"{options.min_count} time(s). Add text or lower the minimum count"
        )
    threshold = vocabulary.choose_subsample_threshold() if options.subsample is None else options.subsample
    weights = cooccurrence.compute_distance_weights(options.window, options.taper)
    blocks = encoded.sample_indices(vocabulary, threshold, rng)
    matrix = cooccurrence.count_cooccurrences(blocks, len(vocabulary.words), weights)
    if not matrix.nnz:
        cause = "subsampling left too few" if options.cross_lines else "after subsampling, no line has two of them"
        raise InputError(f"no two words share a window: {cause}")
    return matrix, vocabulary.words, threshold


def _convert_to_square(data: Data) -> Data | None:
    """Return the matrix over the union of its row and column ids, or None if those are different vocabularies."""
    if data.column_ids is None:
        return data if data.matrix.shape[0] == data.matrix.shape[1] else None
    row_words, column_words = np.asarray(data.row_ids).tolist(), data.column_ids.tolist()
    if row_words == column_words:
        return data
    has_duplicates = len(set(row_words)) < len(row_words) or len(set(column_words)) < len(column_words)
    if has_duplicates or len(set(row_words) & set(column_words)) < MIN_SHARED_ID_FRACTION * min(data.matrix.shape):
        return None
    ids = np.array(list(dict.fromkeys(row_words + column_words)), STRING_DTYPE)
    return Data(_reindex(data, ids, ids), ids, ids, data.description)


def _reindex(data: Data, row_ids: np.ndarray, column_ids: Any) -> csr_array:
    """Move the entries of `data` to the rows and columns that have their ids in `row_ids` and `column_ids`."""

    def map_indices(old_ids: Any, new_ids: np.ndarray) -> np.ndarray:
        new_indices = {word: index for index, word in enumerate(new_ids.tolist())}
        return np.array([new_indices[word] for word in old_ids.tolist()], np.int32)

    entries = data.matrix.tocoo()
    rows, columns = map_indices(data.row_ids, row_ids), map_indices(data.column_ids, column_ids)
    return csr_array((entries.data, (rows[entries.row], columns[entries.col])), shape=(len(row_ids), len(column_ids)))


def _count_mutual_pairs(matrix: csr_array) -> tuple[int, int]:
    """Return the number of off-diagonal nonzeros whose transposed entry is nonzero, and the number of all of them."""
    pattern = matrix.astype(bool)
    diagonal_count = int(pattern.diagonal().sum())
    mutual_count = int(pattern.multiply(pattern.T).count_nonzero())
    return mutual_count - diagonal_count, int(pattern.count_nonzero()) - diagonal_count


def _lists_each_pair_once(matrix: csr_array) -> bool:
    """Return whether a matrix without mutual pairs is triangular in some order, or too dense for that to be chance."""
    from scipy.sparse.csgraph import connected_components

    pattern = matrix.astype(bool)
    pattern.eliminate_zeros()
    out_degrees, in_degrees = pattern.sum(axis=1).astype(float), pattern.sum(axis=0)
    expected_mutual_count = (out_degrees @ in_degrees / pattern.nnz) ** 2
    is_acyclic = connected_components(pattern, connection="strong", return_labels=False) == matrix.shape[0]
    return is_acyclic or expected_mutual_count >= MIN_EXPECTED_MUTUAL_PAIRS


def _mirror(data: Data) -> Data:
    transposed = data.matrix.T.tocsr()
    off_diagonal = transposed - diags_array(transposed.diagonal(), dtype=transposed.dtype)
    return Data((data.matrix + off_diagonal).tocsr(), data.row_ids, data.column_ids, data.description)
