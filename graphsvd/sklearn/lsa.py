"""A scikit-learn transformer from texts to LSA vectors."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, Self

import numpy as np

from graphsvd.errors import InputError, require_extra
from graphsvd.formats.corpora.corpus import Corpus
from graphsvd.inputs import arguments, devices
from graphsvd.text import cosines, options
from graphsvd.text.index import lsa

with require_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted


class LSA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Tokenize, weight and project documents in one step, in place of `TfidfVectorizer` and `TruncatedSVD`.

    X is a sequence of texts or of lists of tokens, or a table with one column of those. `n_components` is the `k` of
    `graphsvd.lsa`, and `random_state` is its `seed`. `normalize` scales each output row to unit length.
    `stop_words="english"` selects scikit-learn's list. The other parameters are those of `graphsvd.lsa`.

    Attributes:
        index_: the `DocumentIndex` of the training documents.
        components_: Vᵀ, with one column for each word of `vocabulary_`.
        singular_values_: the singular values of the weighted counts.
        vocabulary_: a dict from each word to its column.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        weight: str = options.DOCUMENT_WEIGHTS[0],
        lower: bool = True,
        split: str = "auto",
        stop_words: Iterable[str] | str | None = None,
        tokenizer: options.Tokenizer | None = None,
        language: str | None = None,
        min_count: int = 1,
        normalize: bool = True,
        dtype: Any = "float32",
        tol: float | None = options.DEFAULT_TOLERANCE,
        random_state: Any = 0,
        device: devices.Device = None,
        threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.weight = weight
        self.lower = lower
        self.split = split
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.language = language
        self.min_count = min_count
        self.normalize = normalize
        self.dtype = dtype
        self.tol = tol
        self.random_state = random_state
        self.device = device
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary, the weights and the components from the documents X."""
        stop_words = self.stop_words
        if isinstance(stop_words, str) and stop_words == "english":
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            stop_words = ENGLISH_STOP_WORDS
        self.index_ = lsa(
            _create_corpus(X),
            None if self.n_components is None else arguments.check_integer("n_components", self.n_components, 1),
            weight=self.weight,
            lower=self.lower,
            split=self.split,
            stop_words=stop_words,
            tokenizer=self.tokenizer,
            language=self.language,
            min_count=self.min_count,
            dtype=self.dtype,
            tol=self.tol,
            device=self.device,
            threads=self.threads,
            seed=self.random_state,
        )
        self.components_, self.singular_values_ = self.index_.V.T, self.index_.s
        self.vocabulary_ = {word: column for column, word in enumerate(self.index_.words)}
        self._n_features_out = len(self.index_.s)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the vectors of the documents X."""
        vectors = self.fit(X).index_.vectors
        return cosines.normalize_rows(vectors) if self.normalize else vectors.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors of the documents X. A document with no known word gets a zero vector."""
        check_is_fitted(self)
        with arguments.configure_threads(self.threads):
            vectors = self.index_.transform(_create_corpus(X))
        return cosines.normalize_rows(vectors) if self.normalize else vectors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _create_corpus(X: Any) -> Corpus:
    """Return one document per sample. No text is ever taken for a path, and the index of a Series is ignored."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2:
        if shape[1] != 1:
            raise InputError(f"X must have one column of documents, not {shape[1]:,} columns")
        X = np.asarray(X, object)[:, 0]
    if isinstance(X, str | bytes | Mapping | Set) or not isinstance(X, Iterable):
        raise InputError(f"X must be a sequence of texts or of lists of tokens, not {type(X).__name__}")
    return Corpus(X, "a sequence of documents")
