"""Documents as bags of words: a matrix of counts with one row per document and one column per word."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.errors import InputError
from graphsvd.formats.corpora.corpus import Corpus, CountSource
from graphsvd.text import precomputed
from graphsvd.text.encoded_corpus import OUT_OF_VOCABULARY, EncodedCorpus
from graphsvd.text.options import TokenizerOptions
from graphsvd.text.tokenization import BOUNDARY

PREVIEW_CHARACTERS = 120  # This much of the start of each document is kept, to display with search results.


@dataclass(frozen=True, eq=False)
class Bags:
    counts: sp.csr_array
    words: list[str]
    previews: list[str]
    corpus: Corpus
    has_character_tokens: bool = False


def count_words(corpus: Corpus, options: TokenizerOptions, dtype: Any, show_progress: bool = False) -> Bags:
    """Count every word of the documents. Stop words are left to the caller."""
    is_text, documents = corpus.read_documents(options.tokenizer)
    previews: list[str] = []
    with closing(EncodedCorpus()) as encoded:
        if is_text:
            encoded.append_text(_convert_to_lines(documents, previews), options, True, show_progress)
        else:
            encoded.append_token_lists(_record_previews(documents, previews), options, True, show_progress)
        vocabulary = encoded.build_vocabulary(1)
        counts = _build_count_matrix(encoded.read_indices(vocabulary), len(vocabulary.words), dtype)
    return Bags(counts, vocabulary.words, previews, corpus, encoded.has_character_tokens)


def read_bags(
    source: CountSource, words: Any, dtype: Any, read_options: Mapping[str, Any], default_words: list[str] | None = None
) -> Bags:
    """Read precomputed counts. `default_words` label the columns if neither the source nor `words` does."""
    data = precomputed.read_counts(source.source, read_options)
    row_count, column_count = data.matrix.shape
    words = default_words if words is None and data.column_ids is None else words
    column_ids = precomputed.resolve_words(data.column_ids, words, column_count, "columns")
    if column_ids is None:
        raise InputError("the columns of these counts have no words: pass one per column with --words or words=")
    ids = source.row_ids or (None if data.row_ids is None else data.row_ids.tolist())
    matrix = data.matrix if data.matrix.dtype.kind == "c" else data.matrix.astype(dtype)  # Weighting rejects complex.
    return Bags(matrix, column_ids.tolist(), [""] * row_count, Corpus((), data.description, ids))


def _convert_to_lines(texts: Iterable[str], previews: list[str]) -> Iterator[str]:
    """Yield chunks of a text with one line per document, and append the start of each document to `previews`."""
    for text in texts:
        previews.append(text.lstrip("\ufeff").lstrip()[:PREVIEW_CHARACTERS])
        yield text.replace("\n", " ")
        yield "\n"


def _record_previews(token_lists: Iterable[list[Any]], previews: list[str]) -> Iterator[list[Any]]:
    for tokens in token_lists:
        previews.append(" ".join(map(str, tokens[: PREVIEW_CHARACTERS // 2]))[:PREVIEW_CHARACTERS])
        yield tokens


def _build_count_matrix(blocks: Iterable[np.ndarray], word_count: int, dtype: Any) -> sp.csr_array:
    """Count a stream of vocabulary indices in which a BOUNDARY ends each document."""
    complete_rows = [sp.csr_array((0, word_count), dtype=dtype)]
    partial_row = sp.csr_array((1, word_count), dtype=dtype)
    for block in blocks:
        block = block[block != OUT_OF_VOCABULARY]
        boundaries = np.flatnonzero(block == BOUNDARY)
        columns = np.concatenate([partial_row.indices, block[block != BOUNDARY]])
        values = np.ones(len(columns), dtype)
        values[: partial_row.nnz] = partial_row.data
        row_ends = partial_row.nnz + boundaries - np.arange(len(boundaries))
        indptr = np.concatenate([[0], row_ends, [len(columns)]], dtype=np.int32)
        rows = sp.csr_array((values, columns, indptr), shape=(len(indptr) - 1, word_count))
        rows.sum_duplicates()
        complete_rows.append(rows[:-1])
        partial_row = rows[-1:]
    return sp.vstack(complete_rows, format="csr")
