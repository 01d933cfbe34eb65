"""`lsa`: a document index by latent semantic analysis (Deerwester, Dumais, Furnas, Landauer and Harshman, 1990)."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import scipy.sparse as sp

from graphsvd.errors import InputError
from graphsvd.formats.corpora import sources
from graphsvd.formats.corpora.corpus import Corpus, format_examples
from graphsvd.formats.corpora.vocabulary import convert_to_list
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, devices, resolution
from graphsvd.results import fold_in
from graphsvd.storage import archive
from graphsvd.storage.atomic import PathLike
from graphsvd.text import bags, cosines, options, precomputed, terms
from graphsvd.text.bags import Bags
from graphsvd.text.normalization import suggest_spellings
from graphsvd.text.options import NOISE_LEVEL, Tokenizer, TokenizerOptions
from graphsvd.text.ranking import QueryScorer, TermIndex
from graphsvd.text.tokenization import CHARACTER_TOKENS_WARNING
from graphsvd.weighting import Weighting

type DocumentId = int | str

RANK_PER_ROOT_DOCUMENT = 3.3  # This gives k near 100 for a thousand documents, which suits MED and Cranfield.


def choose_rank(document_count: int) -> int:
    """Return the default k. It is capped, because each dimension costs memory for every document and word."""
    return min(round(RANK_PER_ROOT_DOCUMENT * document_count**0.5), options.DEFAULT_RANK)


def lsa(
    documents: Any,
    k: int | None = None,
    *,
    ids: Iterable[DocumentId] | None = None,
    weight: str = options.DOCUMENT_WEIGHTS[0],
    encoding: str | None = None,
    lower: bool = TokenizerOptions.lower,
    split: str = TokenizerOptions.split,
    stop_words: Iterable[str] | None = None,
    tokenizer: Tokenizer | None = None,
    language: str | None = None,
    min_count: int = 1,
    counts: bool | None = None,
    words: Any = None,
    dtype: Any = "float32",
    tol: float | None = options.DEFAULT_TOLERANCE,
    device: devices.Device = None,
    threads: int | None = None,
    seed: Any = 0,
    progress: Any = None,
    **read_options: Unpack[ReadOptions],
) -> "DocumentIndex":
    """Index documents for search, by the SVD of their weighted word counts.

    Args:
        documents: paths of text files, tables or directories; an iterable of texts, lists of tokens or records; a
            mapping from ids to those; a frame; or precomputed counts with one row per document.
        k: the number of dimensions, at most the rank of the matrix. The default is min(3.3·√documents, 300).
        ids: an int or a str for each document, which replaces its own id or its index.
        weight: "logentropy" or "tfidf".
        encoding, lower, split, stop_words, tokenizer: as in `embed`. Queries are tokenized with the same options.
        language: stem the words with Snowball's stemmer for this language, such as "english".
        min_count: drop words with fewer occurrences.
        counts: whether `documents` is precomputed counts. By default its content decides.
        words: the words of the columns of counts that have no ids, as a list or a {word: index} dict.
        dtype: the precision of the SVD and the index, "float32" or "float64".
        tol, device, threads, seed, progress: as in `svd`.
        read_options: the options of `read`. For a table of texts, `columns` selects the text and `labels` the ids.
    """
    from graphsvd.api.factorize import svd  # Searching a saved index does not import the solvers.

    k = None if k is None else arguments.check_integer("k", k, 1)
    tol, rng = arguments.check_tolerance(tol), arguments.create_generator(seed)
    tokenizer_options = TokenizerOptions.from_arguments(lower, split, stop_words, tokenizer)
    arguments.check_integer("min_count", min_count, 1)
    options.check_dtype(dtype)
    options.check_choice("weight", weight, options.DOCUMENT_WEIGHTS)
    terms.create_stemmer(language)  # An unknown language or an unusable device is reported before the corpus is read.
    devices.create_array_backend(device or "cpu")

    with arguments.configure_threads(threads):
        counts = precomputed.resolve_counts_flag(counts, words)
        opened = sources.open_corpus(documents, counts, encoding, read_options, allow_str_paths=False)
        if isinstance(opened, Corpus):
            word_bags = bags.count_words(opened, tokenizer_options, dtype, progress is True)
        else:
            word_bags = bags.read_bags(opened, words, dtype, read_options)
        term_bags = terms.select_terms(word_bags, tokenizer_options, language, min_count)
        _check_not_empty(term_bags, min_count)
        document_ids = _resolve_ids(term_bags, ids, term_bags.corpus.first_number)
        weighting = Weighting.fit(weight, term_bags.counts)
        A = resolution.resolve_input(weighting.apply(term_bags.counts))
        k = min(k or choose_rank(A.shape[0]), *A.shape)
        U, s, Vt = svd(A, k, tol=tol, device=device, seed=rng, progress=progress)
        del U  # It is as large as the document vectors, which are projected in the same way as added documents.
        rank = np.count_nonzero(s > NOISE_LEVEL * s[0])
        V = np.ascontiguousarray(Vt[:rank].T)
        vectors = _project_rows(A, V)

    for message in term_bags.corpus.report.list_warnings():
        warnings.warn(message, stacklevel=2)
    if term_bags.has_character_tokens and split == "auto":
        warnings.warn(CHARACTER_TOKENS_WARNING, stacklevel=2)
    return DocumentIndex(
        ids=document_ids,
        starts=term_bags.previews,
        vectors=vectors,
        words=term_bags.words,
        V=V,
        s=s[:rank],
        counts=term_bags.counts,
        weighting=weighting,
        tokenizer_options=tokenizer_options,
        language=language,
        description=term_bags.corpus.description,
    )


@dataclass(eq=False, repr=False)
class DocumentIndex:
    """The result of `lsa`. With A the weighted counts and A ≈ U·diag(s)·Vᵀ, the document vectors are A·V.

    Attributes:
        ids, starts, vectors: for each document, its id, the start of its text, and its row of A·V.
        words, V: each term, which is a stem if `language` is set, and its row of V.
        counts: the document-by-term counts. An index in format version 1 has none, and ranks by cosine only.
        description: how the documents were read.
    """

    KIND: ClassVar[str] = "document index"

    ids: list[DocumentId]
    starts: list[str]
    vectors: np.ndarray
    words: list[str]
    V: np.ndarray
    s: np.ndarray
    counts: sp.csr_array | None
    weighting: Weighting
    tokenizer_options: TokenizerOptions
    language: str | None
    description: str

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<DocumentIndex of {len(self):,} documents and {len(self.words):,} words in {len(self.s)} dimensions>"

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The function that was passed to `lsa`. A file cannot hold it, so assign it again after loading."""
        return self.tokenizer_options.tokenizer

    @tokenizer.setter
    def tokenizer(self, tokenizer: Tokenizer | None) -> None:
        self.tokenizer_options = replace(self.tokenizer_options, tokenizer=tokenizer)
        self._clear_caches()

    def search(
        self, query: str | Iterable[str], n: int = 10, *, exact: bool = True, feedback: bool = True
    ) -> list[tuple[DocumentId, float]]:
        """Return the `n` best documents for a text or a list of tokens, with their scores in descending order.

        Args:
            exact: blend in exact term matches, and rank documents with the query's rare words first.
            feedback: move the query towards its top documents. Without both options, the scores are cosines.
        """
        n, query_bag = arguments.check_integer("n", n, 1), self._count_query(query)
        if not query_bag.words:
            raise InputError("the query has no words")
        term_counts = self._convert_to_terms(query_bag)
        if not term_counts.nnz:
            suggestion = suggest_spellings(query_bag.words[0], self.words)
            raise InputError(f"no word of the query is in the index: {format_examples(query_bag.words)}{suggestion}")
        query_vector, term_index = self._project_counts(term_counts)[0], self._term_index if exact else None
        if not (query_vector.any() or term_index):
            raise InputError(f"the query's words lie outside the {len(self.s)} dimensions: index with a larger k")
        scorer = QueryScorer(self.vectors, self._norms, term_counts, term_index)
        if feedback and self.counts is not None:
            query_vector = scorer.apply_feedback(query_vector)
        return self._select_top(scorer.compute_scores(query_vector), n)

    def similar(self, id: DocumentId, n: int = 10) -> list[tuple[DocumentId, float]]:
        """Return the `n` other documents with the largest cosines to document `id`, in descending order."""
        n, row = arguments.check_integer("n", n, 1), self._require_row(id)
        if not self.vectors[row].any():
            raise InputError(f"the document {id!r} has a zero vector: it has no words within the index's dimensions")
        return self._select_top(cosines.compute_cosines(self.vectors, self._norms, self.vectors[row]), n, [row])

    def topics(self, n: int = 10, words: int = 10) -> list[list[tuple[str, float]]]:
        """Return, for each of the `n` leading dimensions, the words with the largest absolute weights."""
        n, words = arguments.check_integer("n", n, 1), arguments.check_integer("words", words, 1)
        return [
            [(self.words[row], float(weights[row])) for row in cosines.select_top_rows(np.abs(weights), words)]
            for weights in self.V.T[:n]
        ]

    def start(self, id: DocumentId) -> str:
        """Return the start of a document's text, on one line."""
        return " ".join(self.starts[self._require_row(id)].split())

    def unknown(self, query: str | Iterable[str]) -> list[str]:
        """Return the words of a query that `search` ignores because they are not in the index."""
        return self._matcher.match_words(self._count_query(query).words)[1]

    def transform(
        self,
        documents: Any,
        *,
        encoding: str | None = None,
        counts: bool | None = None,
        words: Any = None,
        **read_options: Unpack[ReadOptions],
    ) -> np.ndarray:
        """Return the vectors of documents without adding them. A document with no known word gets a zero vector."""
        with arguments.configure_threads(None):
            word_bags = self._read_documents(documents, encoding, counts, words, read_options)
            return self._project_counts(self._convert_to_terms(word_bags))

    def add(
        self,
        documents: Any,
        *,
        ids: Iterable[DocumentId] | None = None,
        encoding: str | None = None,
        counts: bool | None = None,
        words: Any = None,
        **read_options: Unpack[ReadOptions],
    ) -> list[DocumentId]:
        """Fold in documents, in any form that `lsa` takes, and return their ids. Numbers continue from the largest id.

        The dimensions and the weights do not change, so words that are not in the index are ignored. The columns of
        counts without words of their own are `self.words`.
        """
        with arguments.configure_threads(None):
            word_bags = self._read_documents(documents, encoding, counts, words, read_options)
            next_number = max((id + 1 for id in self.ids if isinstance(id, int)), default=len(self))
            new_ids = _resolve_ids(word_bags, ids, next_number)
            if duplicates := [id for id in new_ids if str(id) in self._rows]:
                raise InputError(f"the index already has the id {format_examples(duplicates)}: pass other ids")
            term_counts = self._convert_to_terms(word_bags)
            vectors = np.vstack([self.vectors, self._project_counts(term_counts)])
        if empty_ids := [new_ids[row] for row in np.flatnonzero(np.diff(term_counts.indptr) == 0)]:
            warnings.warn(
                f"{len(empty_ids):,} added document(s) have no word that is in the index, so no query finds them: "
                f"{format_examples(empty_ids)}",
                stacklevel=2,
            )
        self.counts = None if self.counts is None else sp.vstack([self.counts, term_counts], format="csr")
        self._rows.update((str(id), row) for row, id in enumerate(new_ids, len(self)))
        self.ids, self.starts, self.vectors = self.ids + new_ids, self.starts + word_bags.previews, vectors
        self._clear_caches()
        return new_ids

    def save(self, path: PathLike) -> None:
        """Write one .npz file that `graphsvd.load` and NumPy open. It holds each document's start and word counts."""
        values = {
            "ids": _convert_to_strings(map(str, self.ids)),
            "id_is_number": np.array([isinstance(id, int) for id in self.ids]),
            "starts": _convert_to_strings(self.starts),
            "vectors": self.vectors,
            "words": _convert_to_strings(self.words),
            "V": self.V,
            "s": self.s,
            "weight": self.weighting.name,
            "weight_factors": self.weighting.column_factors,
            "lower": self.tokenizer_options.lower,
            "split": self.tokenizer_options.split,
            "stop_words": _convert_to_strings(sorted(self.tokenizer_options.stop_words)),
            "has_tokenizer": self.tokenizer is not None,
            "language": self.language,
            "description": _escape_surrogates(self.description),
        }
        if self.counts is not None:
            values |= {f"counts_{name}": getattr(self.counts, name) for name in ("data", "indices", "indptr")}
        archive.save_archive(path, self.KIND, values)

    @classmethod
    def from_archive(cls, values: Mapping[str, Any]) -> Self:
        """Format version 1 has no counts, stop words, tokenizer or language."""
        stored_ids = zip(values["ids"].tolist(), values["id_is_number"].tolist(), strict=True)
        counts = None
        if "counts_data" in values:
            arrays = values["counts_data"], values["counts_indices"], values["counts_indptr"]
            counts = sp.csr_array(arrays, shape=(len(values["vectors"]), len(values["V"])))
        stop_words = frozenset(values["stop_words"].tolist() if "stop_words" in values else ())
        tokenizer = _raise_missing_tokenizer if values.get("has_tokenizer") else None
        return cls(
            ids=[int(id) if is_number else id for id, is_number in stored_ids],
            starts=values["starts"].tolist(),
            vectors=values["vectors"],
            words=values["words"].tolist(),
            V=values["V"],
            s=values["s"],
            counts=counts,
            weighting=Weighting(values["weight"], values["weight_factors"]),
            tokenizer_options=TokenizerOptions(values["lower"], values["split"], stop_words, tokenizer),
            language=values.get("language"),
            description=values["description"],
        )

    @property
    def _query_options(self) -> TokenizerOptions:
        """A query is too short to show whether it is segmented, so `TermMatcher` divides its runs instead."""
        is_automatic = self.tokenizer_options.split == "auto"
        return replace(self.tokenizer_options, split="words") if is_automatic else self.tokenizer_options

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {str(id): row for row, id in enumerate(self.ids)}

    @cached_property
    def _norms(self) -> np.ndarray:
        return cosines.compute_norms(self.vectors)

    @cached_property
    def _term_index(self) -> TermIndex | None:
        return None if self.counts is None else TermIndex(self.counts)

    @cached_property
    def _matcher(self) -> terms.TermMatcher:
        frequencies = None if self.counts is None else np.bincount(self.counts.indices, minlength=len(self.words))
        return terms.TermMatcher(self.words, self.tokenizer_options, self.language, frequencies)

    def _clear_caches(self) -> None:
        for name in "_norms", "_term_index", "_matcher":
            vars(self).pop(name, None)

    def _read_documents(
        self, documents: Any, encoding: str | None, counts: bool | None, words: Any, read_options: Mapping[str, Any]
    ) -> Bags:
        counts = precomputed.resolve_counts_flag(counts, words)
        opened = sources.open_corpus(documents, counts, encoding, read_options, allow_str_paths=False)
        if not isinstance(opened, Corpus):
            return bags.read_bags(opened, words, self.V.dtype, read_options, default_words=self.words)
        word_bags = bags.count_words(opened, self._query_options, self.V.dtype)
        for message in opened.report.list_warnings():
            warnings.warn(message, stacklevel=3)
        return word_bags

    def _count_query(self, query: Any) -> Bags:
        if isinstance(query, bytes | Mapping) or not isinstance(query, Iterable):
            raise InputError(f"a query must be a text or a list of tokens, not {type(query).__name__}")
        document = query if isinstance(query, str) else list(query)
        return bags.count_words(Corpus([document]), self._query_options, self.V.dtype)

    def _convert_to_terms(self, word_bags: Bags) -> sp.csr_array:
        if word_bags.words == self.words:  # Stemming a stem can change it.
            return word_bags.counts
        return terms.convert_counts(word_bags.counts, self._matcher.match_words(word_bags.words)[0], len(self.words))

    def _project_counts(self, term_counts: sp.csr_array) -> np.ndarray:
        if not term_counts.shape[0]:
            return np.zeros((0, len(self.s)), self.V.dtype)
        return _project_rows(resolution.resolve_input(self.weighting.apply(term_counts)), self.V)

    def _select_top(self, scores: np.ndarray, n: int, excluded_rows: Any = ()) -> list[tuple[DocumentId, float]]:
        return [(self.ids[row], float(scores[row])) for row in cosines.select_top_rows(scores, n, excluded_rows)]

    def _require_row(self, id: DocumentId) -> int:
        if str(id) not in self._rows:
            raise InputError(f"no document has the id {id!r}: the ids are {format_examples(self.ids)}")
        return self._rows[str(id)]


def _project_rows(weighted: resolution.Source, V: np.ndarray) -> np.ndarray:
    """Return unit rows times V. The projection of a row outside these dimensions is solver error, and becomes 0."""
    vectors = fold_in.project_rows(weighted, V.T, None, None)
    vectors[np.vecdot(vectors, vectors) < NOISE_LEVEL**2] = 0
    return vectors


def _raise_missing_tokenizer(text: str) -> list[str]:
    raise InputError(
        "this index was built with a tokenizer function, which a file cannot hold: assign it to index.tokenizer, or "
        "pass lists of tokens"
    )


def _check_not_empty(term_bags: Bags, min_count: int) -> None:
    if not term_bags.previews:
        raise InputError("there are no documents")
    if not term_bags.counts.data.any():
        condition = f" that occur {min_count} times" if min_count > 1 else ""
        raise InputError(f"the documents have no words{condition}")


def _resolve_ids(word_bags: Bags, requested_ids: Any, first_number: int) -> list[DocumentId]:
    corpus, document_count = word_bags.corpus, len(word_bags.previews)
    labels = corpus.ids if requested_ids is None else convert_to_list("ids", requested_ids)
    if labels is None:
        return [first_number + offset for offset in corpus.offsets or range(document_count)]
    ids = [int(label) if isinstance(label, Integral) else _escape_surrogates(str(label)) for label in labels]
    if len(ids) != document_count:
        raise InputError(f"there are {document_count:,} documents and {len(ids):,} ids")
    if duplicates := [id for id, count in Counter(map(str, ids)).items() if count > 1]:
        raise InputError(f"document ids must be unique, but these are repeated: {format_examples(duplicates)}")
    return list(ids)


def _escape_surrogates(text: str) -> str:
    """Python decodes the invalid bytes of a file name as lone surrogates, which UTF-8 cannot encode."""
    return text.encode(errors="backslashreplace").decode()


def _convert_to_strings(texts: Iterable[str]) -> np.ndarray:
    return np.array([_escape_surrogates(text) for text in texts], object)
