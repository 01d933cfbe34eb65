"""Document scores that combine LSA cosines with exact term matches and pseudo-relevance feedback."""

import numpy as np
import scipy.sparse as sp

from graphsvd.text import cosines

# The customary parameters of BM25 (Robertson and Zaragoza, 2009).
BM25_K1, BM25_B = 1.2, 0.75
EXACT_WEIGHT = 0.05  # The weight of the normalized BM25 score. A larger one lowers the mean average precision on MED.
# A term is rare if it occurs in at most this number or this fraction of the documents.
MAX_RARE_COUNT, MAX_RARE_FRACTION = 10, 0.01
# A rare term is a key term if the query has at most MAX_SHORT_QUERY_TERMS terms, apart from those that occur in more
# than MIN_COMMON_FRACTION of the documents, or if the term has more than MIN_KEY_TERM_FRACTION of the query's squared
# IDF. Long queries have incidental rare terms, and ranking by those lowers the mean average precision by a tenth.
MAX_SHORT_QUERY_TERMS = 3
MIN_COMMON_FRACTION = 0.25
MIN_KEY_TERM_FRACTION = 0.6
# Each round of feedback (Rocchio, 1971) adds FEEDBACK_WEIGHT times the mean of the top documents to the query.
FEEDBACK_ROUNDS, FEEDBACK_WEIGHT = 2, 3
# Feedback uses at most this number and this fraction of the documents, since a small collection has few relevant ones.
MAX_FEEDBACK_COUNT, MAX_FEEDBACK_FRACTION = 10, 0.01


class TermIndex:
    """An inverted index over a document-by-term matrix of counts."""

    def __init__(self, counts: sp.csr_array) -> None:
        self.postings = counts.tocsc()
        self.postings.eliminate_zeros()
        self.frequencies = np.diff(self.postings.indptr)
        self.document_count = counts.shape[0]
        lengths = counts.sum(axis=1)
        self.saturations = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())

    def compute_idf(self, terms: np.ndarray) -> np.ndarray:
        frequencies = self.frequencies[terms]
        return np.log1p((self.document_count - frequencies + 0.5) / (frequencies + 0.5))

    def compute_bm25(self, query: sp.csr_array) -> np.ndarray:
        """Return each document's BM25 score for a row of term counts, divided by the largest score."""
        matches = self.postings[:, query.indices]
        matches.data = matches.data / (matches.data + self.saturations[matches.indices])
        scores = matches @ (query.data * self.compute_idf(query.indices))
        return scores / (scores.max() or 1)

    def select_key_terms(self, terms: np.ndarray) -> np.ndarray:
        frequencies = self.frequencies[terms]
        is_key = frequencies <= max(MAX_RARE_COUNT, MAX_RARE_FRACTION * self.document_count)
        is_common = ~is_key & (frequencies > MIN_COMMON_FRACTION * self.document_count)
        if np.count_nonzero(~is_common) > MAX_SHORT_QUERY_TERMS:
            weights = self.compute_idf(terms) ** 2
            is_key &= weights > MIN_KEY_TERM_FRACTION * weights.sum()
        return terms[is_key]

    def count_matches(self, terms: np.ndarray) -> np.ndarray:
        """Return the number of `terms` that each document contains."""
        return np.bincount(self.postings[:, terms].indices, minlength=self.document_count)


class QueryScorer:
    """Scores all documents for one query. Without a `term_index`, the scores are cosines."""

    def __init__(
        self, vectors: np.ndarray, norms: np.ndarray, term_counts: sp.csr_array, term_index: TermIndex | None
    ) -> None:
        self.vectors, self.norms, self.term_index = vectors, norms, term_index
        if term_index:
            key_terms = term_index.select_key_terms(term_counts.indices)
            self.bm25 = term_index.compute_bm25(term_counts)
            self.key_term_count, self.key_match_counts = len(key_terms), term_index.count_matches(key_terms)

    def compute_scores(self, query: np.ndarray) -> np.ndarray:
        """Return scores of at most 1, in which a document with more key terms outranks any document with fewer."""
        scores = cosines.compute_cosines(self.vectors, self.norms, query)
        if not self.term_index:
            return scores
        scores = np.where(self.key_match_counts, scores.clip(min=0), scores)
        scores = (1 - EXACT_WEIGHT) * scores + EXACT_WEIGHT * self.bm25
        return (scores + self.key_match_counts) / (1 + self.key_term_count)

    def apply_feedback(self, query: np.ndarray) -> np.ndarray:
        """Return the query vector moved towards its top documents, each weighted by 1 / √rank."""
        feedback_count = min(MAX_FEEDBACK_COUNT, int(MAX_FEEDBACK_FRACTION * len(self.vectors)))
        unit_query = cosines.normalize_rows(query)
        for _ in range(FEEDBACK_ROUNDS if feedback_count else 0):
            scores = self.compute_scores(query)
            rows = [row for row in cosines.select_top_rows(scores, feedback_count) if scores[row] > 0]
            if rows:
                weights = np.arange(1, len(rows) + 1) ** -0.5
                centroid = weights @ cosines.normalize_rows(self.vectors[rows]) / weights.sum()
                query = unit_query + FEEDBACK_WEIGHT * centroid
        return query
