"""Cosine similarity between the rows of a matrix and a query vector."""

from collections.abc import Collection

import numpy as np


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return each vector's Euclidean norm. A zero vector gets 1, so that its cosines are 0."""
    norms = np.sqrt(np.vecdot(vectors, vectors))
    return np.where(norms, norms, 1)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / compute_norms(vectors)[..., None]


def compute_cosines(vectors: np.ndarray, norms: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Return the cosine of each row of `vectors` to `query`. `norms` is `compute_norms(vectors)`."""
    return (vectors @ normalize_rows(query).astype(vectors.dtype) / norms).clip(-1, 1)


def select_top_rows(scores: np.ndarray, n: int, excluded_rows: Collection[int] = ()) -> list[int]:
    """Return the indices of the `n` largest scores in descending order. Ties are in index order."""
    count = min(n + len(excluded_rows), len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    rows = candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
    return [row for row in rows.tolist() if row not in excluded_rows][:n]
