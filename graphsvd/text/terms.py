"""The mapping from the words of a text to the terms of a document index: stop words, stemming and segmentation."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd.errors import InputError, require_extra
from graphsvd.text import tokenization
from graphsvd.text.bags import Bags
from graphsvd.text.normalization import normalize_text
from graphsvd.text.options import TokenizerOptions

MAX_SEGMENT_LENGTH = 16  # Segmentation matches no term of more characters than this.

type StemFunction = Callable[[list[str]], list[str]]


def create_stemmer(language: str | None) -> StemFunction:
    """Return a function that stems a list of words with Snowball (Porter, 2001). It is not thread-safe."""
    if language is None:
        return list
    with require_extra("stem"):
        import Stemmer
    try:
        return Stemmer.Stemmer(str(language).lower(), 0).stemWords  # The words are distinct, so the cache is disabled.
    except (KeyError, UnicodeError) as error:
        raise InputError(f"language must be one of {', '.join(Stemmer.algorithms())}, not {language!r}") from error


def select_terms(bags: Bags, options: TokenizerOptions, language: str | None, min_count: int) -> Bags:
    """Drop the stop words, merge the words that share a stem, and drop the terms with under `min_count` occurrences."""
    counts, terms = bags.counts, bags.words
    if options.stop_words or language is not None:
        words = [normalize_text(word, options.lower) for word in bags.words]
        columns: dict[str, int] = {}
        matches = [
            [] if word in options.stop_words else [columns.setdefault(stem, len(columns))]
            for word, stem in zip(words, create_stemmer(language)(words), strict=True)
        ]
        counts, terms = convert_counts(counts, matches, len(columns)), list(columns)
    if min_count > 1:
        frequent_columns = np.flatnonzero(counts.sum(axis=0) >= min_count)
        counts, terms = counts[:, frequent_columns], [terms[column] for column in frequent_columns]
    return replace(bags, counts=counts, words=terms)


def convert_counts(counts: sp.csr_array, matches: list[list[int]], term_count: int) -> sp.csr_array:
    """Convert counts of words to counts of terms. `matches` lists the term indices of each word."""
    indices = np.array([column for columns in matches for column in columns], np.int32)
    indptr = np.cumsum([0, *map(len, matches)], dtype=np.int32)
    selection = sp.csr_array((np.ones(len(indices), counts.dtype), indices, indptr), shape=(len(matches), term_count))
    term_counts = counts @ selection
    term_counts.sort_indices()
    return term_counts


class TermMatcher:
    """Finds the terms of an index that stand for the words of a query or a new document.

    `frequencies` are the terms' document frequencies. They are None for an index in format version 1, which matches
    an unknown run of an unspaced script one character at a time.
    """

    def __init__(
        self, terms: list[str], options: TokenizerOptions, language: str | None, frequencies: np.ndarray | None
    ) -> None:
        self.terms, self.options, self.language, self.frequencies = terms, options, language, frequencies
        self._columns = {term: column for column, term in enumerate(terms)}

    def match_words(self, words: list[str]) -> tuple[list[list[int]], list[str]]:
        """Return the term indices of each word, and the words or parts of words that match no term."""
        stop_words = self.options.stop_words
        normalized = [normalize_text(word, self.options.lower) for word in words]
        stems = words if self.language is None else create_stemmer(self.language)(normalized)
        can_segment = self.options.tokenizer is None and (self.frequencies is not None or self.options.split == "auto")
        matches: list[list[int]] = [[] for _ in words]
        unknown, runs = [], {}
        for index, (word, stem) in enumerate(zip(normalized, stems, strict=True)):
            if word in stop_words:
                continue
            if (column := self._find_column(stem)) is not None:
                matches[index].append(column)
            elif can_segment and not word.isascii():
                runs[index] = word
            else:
                unknown.append(words[index])
        for index, units in zip(runs, self._split_into_units(runs.values()), strict=True):
            segments = self._segment(units) if len(units) > 1 else units
            columns = [self._find_column(segment) for segment in segments]
            matches[index] = [column for column in columns if column is not None]
            unknown += _join_unknown_segments(segments, columns, stop_words) if matches[index] else [words[index]]
        return matches, unknown

    def _find_column(self, term: str) -> int | None:
        if term in self._columns:
            return self._columns[term]
        return self._normalized_columns.get(normalize_text(term, self.options.lower))

    @cached_property
    def _normalized_columns(self) -> dict[str, int]:
        """The terms of precomputed counts may not be normalized. The first of several equivalent ones is used."""
        return {normalize_text(term, self.options.lower): column for term, column in reversed(self._columns.items())}

    @cached_property
    def _log_total_frequency(self) -> float:
        return math.log(2 if self.frequencies is None else 2 + int(self.frequencies.sum()))

    def _split_into_units(self, runs: Iterable[str]) -> list[list[str]]:
        """Split each run into the characters of unspaced scripts, and the whole words of other scripts."""
        text = "".join(run.replace("\n", " ") + "\n" for run in runs)
        if not text:
            return []
        block = tokenization.tokenize_text(text, replace(self.options, split="characters"), mark_line_ends=True)
        lines = np.split(block.token_ids, np.flatnonzero(block.token_ids == tokenization.BOUNDARY) + 1)[:-1]
        return [[block.words[token_id] for token_id in line[:-1]] for line in lines]

    def _segment(self, units: list[str]) -> list[str]:
        """Return the most probable division of `units` into terms under a unigram model, by the Viterbi algorithm."""
        if self.frequencies is None:
            return units
        # costs[end] is the smallest negative log probability of units[:end], whose last segment begins at starts[end].
        costs, starts = [0.0], [0]
        for end in range(1, len(units) + 1):
            candidates = [(costs[end - 1] + 2 * self._log_total_frequency, end - 1)]  # An unknown unit.
            for start in range(max(0, end - MAX_SEGMENT_LENGTH), end):
                if (column := self._find_column("".join(units[start:end]))) is not None:
                    cost = self._log_total_frequency - math.log(max(1, self.frequencies[column]))
                    candidates.append((costs[start] + cost, start))
            cost, start = min(candidates)
            costs.append(cost)
            starts.append(start)
        segments, end = [], len(units)
        while end:
            segments.append("".join(units[starts[end] : end]))
            end = starts[end]
        return segments[::-1]


def _join_unknown_segments(segments: list[str], columns: list[Any], stop_words: frozenset[str]) -> list[str]:
    """Return the maximal sequences of segments that match no term, without the stop words."""
    text = "".join(
        segment if column is None and segment not in stop_words else " "
        for segment, column in zip(segments, columns, strict=True)
    )
    return [word for word in text.split() if word not in stop_words]
