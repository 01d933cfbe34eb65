"""Word vectors: lookup, nearest neighbours, evaluation and alignment."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import word2vec
from graphsvd.formats.corpora.evaluation_sets import AnalogySet, read_evaluation_set
from graphsvd.inputs import arguments
from graphsvd.storage.atomic import PathLike
from graphsvd.text import cosines, evaluation
from graphsvd.text.evaluation import AnalogyScore, SimilarityScore
from graphsvd.text.normalization import normalize_text, suggest_spellings
from graphsvd.text.options import NOISE_LEVEL

if TYPE_CHECKING:
    from graphsvd.text.subwords import SubwordModel

type Query = str | np.ndarray | Iterable[Any]
"""A word, a vector, or a list of words and vectors."""


@dataclass(frozen=True, eq=False, repr=False)
class WordVectors:
    """Row i of `vectors` belongs to `words[i]`. `len` and iteration refer to the words.

    A word is looked up as typed, then normalized, and then in lower case. "New York" also matches new_york.
    """

    words: list[str]
    vectors: np.ndarray

    @staticmethod
    def load(path: PathLike) -> "WordVectors":
        """Read a file in word2vec's text or binary format, or in GloVe's text format."""
        return WordVectors(*word2vec.read_vectors(path))

    def save(self, path: PathLike, binary: bool | None = None) -> None:
        """Write word2vec's text format, or its binary format if `binary` is set or the suffix is .bin."""
        word2vec.write_vectors(path, self.words, self.vectors, binary)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} words in {self.vectors.shape[1]} dimensions>"

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: str) -> bool:
        return self._find_row(word) is not None

    def __getitem__(self, word: str) -> np.ndarray:
        return self.vectors[self._require_row(word)]

    def infer_vector(self, word: str) -> np.ndarray:
        """Return the vector of a known word, or a unit vector for an unknown word from its character n-grams."""
        if not isinstance(word, str):
            raise InputError(f"word must be a str, not {type(word).__name__}")
        if word in self:
            return self[word]
        vector = self._subword_model.infer_vector(word.strip())
        if not vector.any():
            raise InputError(f"{word!r} has no vector, and shares no character n-gram with the words that have one")
        return vector

    def similar(self, word: Query, n: int = 10, *, minus: Query = ()) -> list[tuple[str, float]]:
        """Return the `n` other words with the largest cosines to a word, a vector, or the sum of several.

        Each term is scaled to unit length. `similar(["king", "woman"], minus="man")` is king − man + woman.
        """
        n = arguments.check_integer("n", n, 1)
        query, query_rows = np.zeros(self.vectors.shape[1]), set()
        for sign, terms in (1, word), (-1, minus):
            for term in _list_terms(terms):
                query += sign * cosines.normalize_rows(self._resolve_term(term))
                if np.ndim(term) == 0:
                    query_rows.add(self._require_row(term))
        if np.linalg.norm(query) < NOISE_LEVEL:
            raise InputError("the query is empty, or its vectors add up to zero")
        scores = cosines.compute_cosines(self.vectors, self._norms, query)
        return [(self.words[row], float(scores[row])) for row in cosines.select_top_rows(scores, n, query_rows)]

    def evaluate(self, test_set: Any) -> SimilarityScore | AnalogyScore:
        """Score the vectors on rated word pairs, or on analogies of four words.

        `test_set` is a path, a frame, a list of (word, word, rating), a {(word, word): rating} dict, or a list of
        (a, b, c, d).
        """
        test_set = read_evaluation_set(test_set)
        if isinstance(test_set, AnalogySet):
            with arguments.configure_threads(None):
                return evaluation.score_analogies(self.vectors, self._find_row, test_set)
        return evaluation.score_similarity(self.vectors, self._find_row, test_set)

    def align(self, other: "WordVectors", *, first: int | None = None) -> "Alignment":
        """Rotate these vectors to minimize the distances to the vectors of the same words in `other`.

        This is orthogonal Procrustes on unit vectors, as in Hamilton, Leskovec and Jurafsky (2016). With `first`, the
        rotation is fitted only to words among the first `first` of both, which for `embed` are the most frequent.
        """
        if not isinstance(other, WordVectors):
            raise InputError(f"other must be word vectors, not {type(other).__name__}")
        k, other_k = self.vectors.shape[1], other.vectors.shape[1]
        if k > other_k:
            raise InputError(f"{k} dimensions cannot be rotated into {other_k}: call other.align instead")
        first = None if first is None else arguments.check_integer("first", first, 1)
        other_words = set(other.words[:first])
        shared_words = [word for word in dict.fromkeys(self.words[:first]) if word in other_words]
        if len(shared_words) < k:
            raise InputError(f"{len(shared_words):,} shared words are too few to fit a rotation of {k} dimensions")

        X = cosines.normalize_rows(self.vectors[[self._rows[word] for word in shared_words]])
        Y = cosines.normalize_rows(other.vectors[[other._rows[word] for word in shared_words]])
        U, _, Vt = np.linalg.svd((X.T @ Y).astype(float), full_matrices=False)
        rotation = (U @ Vt).astype(self.vectors.dtype)
        distances = (1 - np.vecdot(X @ rotation, Y)).clip(0, 2)
        moved = [(shared_words[index], float(distances[index])) for index in np.argsort(-distances, kind="stable")]
        return Alignment(self.words, self.vectors @ rotation, rotation, moved)

    @cached_property
    def _rows(self) -> dict[str, int]:
        """The first row of each word."""
        return {word: row for row, word in reversed(list(enumerate(self.words)))}

    @cached_property
    def _norms(self) -> np.ndarray:
        return cosines.compute_norms(self.vectors)

    @cached_property
    def _subword_model(self) -> "SubwordModel":
        from graphsvd.text.subwords import INFERENCE_LENGTHS, SubwordModel  # Importing it loads SciPy.

        return SubwordModel(self.words, self.vectors, INFERENCE_LENGTHS, min_word_count=1)

    def _resolve_term(self, term: Any) -> np.ndarray:
        if np.ndim(term) == 0:
            return self[term]
        vector, k = np.asarray(term), self.vectors.shape[1]
        if vector.shape != (k,) or vector.dtype.kind not in "iuf" or not np.isfinite(vector).all():
            raise InputError(f"a query must be words, or vectors of {k} finite numbers")
        return vector.astype(float)

    def _find_row(self, word: str) -> int | None:
        spellings = [str(word), *(normalize_text(str(word).strip(), lower) for lower in (False, True))]
        spellings += ["_".join(spelling.split()) for spelling in spellings]
        return next((self._rows[spelling] for spelling in spellings if spelling in self._rows), None)

    def _require_row(self, word: str) -> int:
        if (row := self._find_row(word)) is None:
            suggestion = suggest_spellings(str(word), self.words)
            raise InputError(f"{word!r} is not among the {len(self):,} words that have vectors{suggestion}")
        return row


@dataclass(frozen=True, eq=False, repr=False)
class Alignment(WordVectors):
    """The result of `align`. `moved` has each shared word with its remaining cosine distance, in descending order."""

    rotation: np.ndarray
    moved: list[tuple[str, float]]


def _list_terms(query: Query) -> list[Any]:
    """Return the words and vectors of a query. A list of numbers is one vector."""
    if isinstance(query, str) or not isinstance(query, Iterable):
        return [query]
    terms = list(query)
    return [terms] if terms and all(isinstance(term, int | float | np.number) for term in terms) else terms
