"""`embed`: word vectors from the SVD of a PPMI matrix, after Levy, Goldberg and Dagan (2015)."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from scipy.sparse import csr_array

from graphsvd.api.factorize import svd
from graphsvd.errors import InputError
from graphsvd.formats.corpora import saved_matrices, sources
from graphsvd.formats.corpora.corpus import Corpus
from graphsvd.formats.data import Data
from graphsvd.formats.options import ReadOptions, create_ambiguity_error
from graphsvd.inputs import arguments, devices
from graphsvd.storage.atomic import PathLike
from graphsvd.text import counting, options, precomputed
from graphsvd.text.counting import CorpusStatistics, WordMatrix
from graphsvd.text.options import NOISE_LEVEL, CooccurrenceOptions, Tokenizer, TokenizerOptions
from graphsvd.text.subwords import BLEND_LENGTHS, SubwordModel, map_row_blocks
from graphsvd.text.vectors import WordVectors
from graphsvd.weighting import CONTEXT_SMOOTHING, Weighting

MAX_SHIFT = 1e9  # No pair of words is that much more frequent than chance.
# The first component mostly encodes word frequency. If it holds more than this fraction of the squared norm of some
# word's row, it describes a separate group of words instead, and is kept by default.
MAX_DROPPED_FRACTION = 0.5
# Values look like PPMI if the largest is in this range, and most are not sums of the weights of a tapered window.
PPMI_MAXIMUM_RANGE = (1, 25)
TAPER_DENOMINATORS = np.array([*range(11, 21), 2520])  # 2520 is a multiple of every number up to 10.
SAMPLE_VALUES = 1000


@dataclass(frozen=True)
class VectorOptions:
    """How the factors become word vectors. `embed` documents the fields."""

    k: int
    power: float
    context: bool | None
    subwords: float | None
    drop_first: bool | None

    def __post_init__(self) -> None:
        arguments.check_integer("k", self.k, 1)
        options.check_number("power", self.power, 0, 1)
        if not isinstance(self.subwords, bool | None):
            options.check_number("subwords", self.subwords, 0, 1)

    def get_subword_weight(self, has_text_words: bool) -> float:
        subwords = has_text_words if self.subwords is None else self.subwords
        return options.DEFAULT_SUBWORD_WEIGHT * subwords if isinstance(subwords, bool) else subwords


@dataclass(frozen=True, eq=False)
class Factors:
    """The truncated SVD of the weighted matrix, with the matrix as it was before and after weighting."""

    source: WordMatrix
    weighted: Data
    U: np.ndarray
    s: np.ndarray
    V: np.ndarray
    max_residual: float

    @cached_property
    def row_norms(self) -> np.ndarray:
        A = self.weighted.matrix
        is_nonempty = np.diff(A.indptr) > 0
        norms = np.zeros(A.shape[0])
        norms[is_nonempty] = np.sqrt(np.add.reduceat(np.square(A.data), A.indptr[:-1][is_nonempty]))
        return norms

    def select_components(self, vector_options: VectorOptions) -> slice:
        drop_first = vector_options.drop_first
        if drop_first is None:
            first_norms = np.abs(self.U[:, 0]) * self.s[0]
            is_shared = (first_norms**2 <= MAX_DROPPED_FRACTION * self.row_norms**2 + NOISE_LEVEL**2).all()
            drop_first = is_shared and len(self.s) > vector_options.k
        if drop_first and len(self.s) == 1:
            raise InputError("drop_first=True would leave no component, because the matrix has only one")
        start = int(bool(drop_first))
        return slice(start, start + vector_options.k)


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(WordVectors):
    """The result of `embed`.

    Attributes:
        singular_values: one for each dimension of `vectors`.
        left_out: the words that got no vector, because their rows lie outside the computed dimensions.
    """

    singular_values: np.ndarray
    left_out: list[str]
    _factors: Factors
    _options: VectorOptions
    _has_vector: np.ndarray

    @property
    def ppmi(self) -> Data:
        """The matrix that was factorized. It has a row for each of `words` and `left_out`."""
        return self._factors.weighted

    @property
    def residual(self) -> float:
        """The largest residual of the SVD, relative to its singular value."""
        return self._factors.max_residual

    @property
    def description(self) -> str:
        """How the corpus was read."""
        return self._factors.source.data.description

    @property
    def statistics(self) -> CorpusStatistics | None:
        """The statistics of the text, or None for precomputed counts."""
        return self._factors.source.statistics

    @cached_property
    def context_vectors(self) -> np.ndarray:
        """V·σ^power, with a row for each of `words`. If the contexts are other ids, it has a row for each context."""
        V = self._factors.V[:, self._factors.select_components(self._options)]
        V = V[self._has_vector] if self._factors.source.has_word_contexts else V
        return V * self.singular_values**self._options.power

    def derive(
        self,
        k: int | None = None,
        *,
        power: float | None = None,
        context: bool | None = None,
        subwords: float | None = None,
        drop_first: bool | None = None,
    ) -> "Embedding":
        """Return the embedding for a smaller `k` or other options of `embed`, without a new SVD.

        An argument that is None keeps its value in this embedding.
        """
        changes = {"k": k, "power": power, "context": context, "subwords": subwords, "drop_first": drop_first}
        given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
        vector_options = replace(self._options, **given)
        if k is not None:
            arguments.check_integer(
                "k", k, 1, len(self._factors.s) - self._factors.select_components(self._options).start
            )
        with arguments.configure_threads(None):
            return _build_embedding(self._factors, vector_options)

    def save_matrix(self, path: PathLike) -> None:
        """Write the weighted matrix in the format that the suffix names. `embed` never weights it again."""
        self._write_matrix(path, self.ppmi, is_weighted=True)

    def save_counts(self, path: PathLike) -> None:
        """Write the raw counts in the format that the suffix names. `embed` reads them back to the same vectors."""
        if self._factors.source.is_weighted:
            raise InputError("there are no counts to save, because the input was a weighted matrix")
        self._write_matrix(path, self._factors.source.data, is_weighted=False)

    def _write_matrix(self, path: PathLike, data: Data, is_weighted: bool) -> None:
        source = self._factors.source
        metadata = saved_matrices.MatrixMetadata(
            is_weighted=is_weighted,
            has_text_words=source.has_text_words,
            has_word_contexts=source.has_word_contexts,
            value_sum=float(data.matrix.data.sum(dtype=float)),
            words=np.asarray(data.row_ids).tolist(),
        )
        saved_matrices.write_matrix(path, data, metadata)


def embed(
    corpus: Any,
    k: int = options.DEFAULT_RANK,
    *,
    encoding: str | None = None,
    lower: bool = TokenizerOptions.lower,
    split: str = TokenizerOptions.split,
    stop_words: Any = None,
    tokenizer: Tokenizer | None = None,
    min_count: int = CooccurrenceOptions.min_count,
    subsample: float | None = CooccurrenceOptions.subsample,
    window: int = CooccurrenceOptions.window,
    taper: str = CooccurrenceOptions.taper,
    cross_lines: bool = CooccurrenceOptions.cross_lines,
    phrases: bool = CooccurrenceOptions.phrases,
    counts: bool | None = None,
    words: Any = None,
    weight: str | None = "auto",
    smoothing: float = CONTEXT_SMOOTHING,
    shift: float = 1.0,
    power: float = options.DEFAULT_POWER,
    context: bool | None = None,
    subwords: float | None = None,
    drop_first: bool | None = None,
    dtype: Any = "float32",
    tol: float | None = options.DEFAULT_TOLERANCE,
    device: devices.Device = None,
    threads: int | None = None,
    seed: Any = 0,
    progress: Any = None,
    **read_options: Unpack[ReadOptions],
) -> Embedding:
    """Compute word vectors from the SVD of a corpus's positive pointwise mutual information (PPMI).

    Args:
        corpus: paths of text files, tables or directories; an iterable of texts, lists of tokens or records; a frame;
            or precomputed counts with one row per word.
        k: the number of dimensions. A smaller vocabulary gets one dimension per word.
        encoding: the encoding of the files. The default is UTF-8, or UTF-16 or UTF-32 if a file's first bytes show it.
        lower: convert the text to lower case.
        split: "words" are runs of letters and digits. "characters" also splits Chinese, Japanese, Thai and similar
            scripts into characters, and "auto" does so only for unsegmented text. "spaces" splits at whitespace only.
        stop_words: words to drop.
        tokenizer: a function from a text to its tokens, which replaces `split`.
        min_count: drop words with fewer occurrences.
        subsample: keep a token with probability √(subsample / frequency), or keep all tokens with 0. The default is
            1e-4, or more for a small corpus.
        window: the number of words on each side that are a word's context.
        taper: a pair at distance d counts 1 ("flat"), 1 - (d - 1) / window ("linear") or 1 / d ("harmonic").
        cross_lines: let a window cross the end of a line, a document or a list of tokens.
        phrases: join two words that mostly occur together into one, such as new_york.
        counts: whether the corpus is precomputed counts. By default its content decides.
        words: the words of the rows of counts that have no ids, as a list or a {word: index} dict.
        weight: "ppmi", or None for a matrix that is already weighted. "auto" applies PPMI unless `save_matrix` wrote
            the matrix.
        smoothing: the exponent of the context counts in PPMI.
        shift: subtract log(shift) from the mutual information.
        power: the exponent of the singular values, from 0 to 1.
        context: average the word and context vectors. By default, they are averaged if the columns are the row words.
        subwords: the weight of a word's character n-grams, from 0 to 1. The default is 0.33 for the words of a text,
            and 0 for other ids.
        drop_first: drop the first component. By default it is dropped unless it holds most of some word's row.
        dtype: the precision of the SVD, "float32" or "float64".
        tol, device, threads, seed, progress: as in `svd`.
        read_options: the options of `read`. For a table of texts, `columns` selects the text.
    """
    tol, rng = arguments.check_tolerance(tol), arguments.create_generator(seed)
    solver_rng = rng.spawn(1)[0]  # It is independent of subsampling, so that saved counts give the same vectors.
    tokenizer_options = TokenizerOptions.from_arguments(lower, split, stop_words, tokenizer)
    count_options = CooccurrenceOptions(min_count, subsample, window, taper, bool(cross_lines), bool(phrases))
    vector_options = VectorOptions(k, power, context, subwords, drop_first)
    weight = "none" if weight is None else weight
    _check_count_options(count_options)
    options.check_choice("weight", weight, options.WORD_WEIGHTS)
    options.check_number("smoothing", smoothing, 0, 1)
    options.check_number("shift", shift, 1 / MAX_SHIFT, MAX_SHIFT)
    options.check_dtype(dtype)
    devices.create_array_backend(device or "cpu")  # An unusable device is reported before the corpus is read.

    with arguments.configure_threads(threads):
        counts = precomputed.resolve_counts_flag(counts, words)
        opened = sources.open_corpus(corpus, counts, encoding, read_options, allow_str_paths=True)
        if isinstance(opened, Corpus):
            source = counting.count_corpus(opened, tokenizer_options, count_options, rng, progress is True)
        else:
            precomputed.reject_text_options(tokenizer_options, count_options)
            source = counting.read_word_matrix(opened.source, opened.row_ids or words, read_options)
        _check_context(vector_options, source)
        source, A = _apply_weight(source, weight, smoothing, shift)
        A = csr_array((A.data.astype(dtype, copy=False), A.indices, A.indptr), shape=A.shape)

        rank = min(k if drop_first is False else k + 1, *A.shape)
        result = svd(A, rank, tol=tol, device=device, seed=solver_rng, progress=progress)
        max_residual = float(np.max(result.residuals / np.maximum(result.s, NOISE_LEVEL * result.s[0])))
        factors = Factors(source, replace(source.data, stored=A), result.U, result.s, result.Vt.T, max_residual)
        embedding = _build_embedding(factors, vector_options)
    for message in source.warnings:
        warnings.warn(message, stacklevel=2)
    return embedding


def _check_count_options(count_options: CooccurrenceOptions) -> None:
    arguments.check_integer("min_count", count_options.min_count, 1)
    arguments.check_integer("window", count_options.window, 1, options.MAX_WINDOW)
    options.check_number("subsample", count_options.subsample or 0, 0, 1)
    options.check_choice("taper", count_options.taper, options.TAPERS)


def _check_context(vector_options: VectorOptions, source: WordMatrix) -> None:
    if vector_options.context and not source.has_word_contexts:
        raise InputError("context=True requires a matrix whose rows and columns are the same words")


def _apply_weight(source: WordMatrix, weight: str, smoothing: float, shift: float) -> tuple[WordMatrix, csr_array]:
    """Return the source with `is_weighted` decided, and the matrix to factorize."""
    matrix = source.data.matrix
    if source.is_weighted and weight == "ppmi":
        raise InputError("the matrix is already weighted, because --save-matrix wrote it: use --save-counts instead")
    if source.is_weighted is None:
        if weight == "auto" and _resembles_ppmi(matrix.data):
            choices = {"a weighted matrix": {"weight": "none"}, "raw counts": {"weight": "ppmi"}}
            raise create_ambiguity_error("the values look like PPMI weights, and not like counts", choices)
        source = replace(source, is_weighted=weight == "none")
    if source.is_weighted or weight == "none":
        if (smoothing, shift) != (CONTEXT_SMOOTHING, 1):
            raise InputError("smoothing and shift are options of PPMI, which is not applied to this matrix")
        if matrix.dtype.kind == "c" or not matrix.data.any():
            raise InputError("a weighted matrix must be real, and must have a nonzero value")
        return source, matrix
    A = Weighting.fit("ppmi", matrix, smoothing, shift).apply(matrix)
    if not A.nnz:
        remedy = "lower the shift" if shift > 1 else "the corpus is too small or too uniform"
        raise InputError(f"no pair of words occurs together more often than by chance: {remedy}")
    return source, A


def _resembles_ppmi(values: np.ndarray) -> bool:
    if values.dtype.kind != "f" or not PPMI_MAXIMUM_RANGE[0] < values.max(initial=0) < PPMI_MAXIMUM_RANGE[1]:
        return False
    scaled = values[:: max(1, len(values) // SAMPLE_VALUES), None] * TAPER_DENOMINATORS
    is_tapered_count = np.isclose(scaled, scaled.round(), rtol=1e-6, atol=0).any(axis=1)
    return bool(is_tapered_count.mean() < 0.5)


def _build_embedding(factors: Factors, vector_options: VectorOptions) -> Embedding:
    source = factors.source
    _check_context(vector_options, source)
    components = factors.select_components(vector_options)
    U, s, V = factors.U[:, components], factors.s[components], factors.V[:, components]
    scale = s**vector_options.power
    use_context = source.has_word_contexts if vector_options.context is None else vector_options.context
    # For a negative eigenvalue of a symmetric matrix, v is −u. Its sign is flipped so that the two do not cancel.
    context_signs = np.where(np.einsum("ij,ij->j", U, V) < 0, -1, 1).astype(s.dtype) if use_context else None
    vectors, captured_norms = np.empty(U.shape, U.dtype), np.empty(len(U))

    def fill_rows(rows: slice) -> None:
        scores = U[rows] * s
        captured_norms[rows] = np.sqrt(np.vecdot(scores, scores))
        vectors[rows] = (U[rows] + context_signs * V[rows]) * (scale / 2) if use_context else U[rows] * scale

    map_row_blocks(fill_rows, len(U))
    # A word that is disconnected from the main part of the corpus may lie outside all the computed dimensions.
    has_vector = (factors.row_norms > 0) & (captured_norms > NOISE_LEVEL * factors.row_norms)
    vectors = vectors if has_vector.all() else vectors[has_vector]
    ids = np.asarray(source.data.row_ids)
    words = ids[has_vector].tolist()
    if subword_weight := vector_options.get_subword_weight(source.has_text_words):
        SubwordModel(words, vectors, BLEND_LENGTHS, min_word_count=2).blend_in_place(subword_weight)
    return Embedding(words, vectors, s, ids[~has_vector].tolist(), factors, vector_options, has_vector)
