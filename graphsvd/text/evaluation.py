"""Scores of word vectors on similarity ratings and on analogies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from graphsvd.backends.cpu.runtime import threads
from graphsvd.formats.corpora.evaluation_sets import AnalogySet, SimilaritySet
from graphsvd.text import cosines

COSINES_PER_TASK = 2**24  # These take 64 MB on each thread.
SYNTACTIC_PREFIX = "gram"  # Mikolov and others (2013) name their syntactic sections gram1 to gram9.

type RowLookup = Callable[[str], int | None]


@dataclass(frozen=True)
class SimilarityScore:
    """Spearman's ρ over the `covered` pairs, whose words both have vectors. It is None if they cannot be ranked."""

    spearman: float | None
    covered: int
    pairs: int


@dataclass(frozen=True)
class AnalogyScore:
    """The accuracy on the `covered` questions, whose four words have vectors. It is None if there are none.

    `semantic` and `syntactic` are set if the titles of the set's sections distinguish the two kinds.
    """

    accuracy: float | None
    covered: int
    questions: int
    semantic: "AnalogyScore | None" = None
    syntactic: "AnalogyScore | None" = None


def score_similarity(vectors: np.ndarray, find_row: RowLookup, test_set: SimilaritySet) -> SimilarityScore:
    is_covered, rows = _find_covered_rows(find_row, test_set.pairs)
    first, second = cosines.normalize_rows(vectors[rows.reshape(-1, 2).T])
    spearman = _compute_spearman(np.vecdot(first, second), test_set.ratings[is_covered])
    return SimilarityScore(spearman, len(rows), len(test_set.pairs))


def score_analogies(vectors: np.ndarray, find_row: RowLookup, test_set: AnalogySet) -> AnalogyScore:
    is_covered, rows = _find_covered_rows(find_row, test_set.questions)
    is_correct = np.zeros(len(is_covered), bool)
    if len(rows):
        is_correct[is_covered] = _solve_analogies(cosines.normalize_rows(vectors), rows[:, :3]) == rows[:, 3]

    def score_subset(mask: np.ndarray, *parts: AnalogyScore) -> AnalogyScore:
        covered_count = int(is_covered[mask].sum())
        accuracy = int(is_correct[mask].sum()) / covered_count if covered_count else None
        return AnalogyScore(accuracy, covered_count, int(mask.sum()), *parts)

    is_syntactic = np.array([section.lower().startswith(SYNTACTIC_PREFIX) for section in test_set.sections], bool)
    parts = [score_subset(~is_syntactic), score_subset(is_syntactic)] if is_syntactic.any() else []
    return score_subset(np.ones_like(is_covered), *parts)


def _find_covered_rows(find_row: RowLookup, word_groups: Iterable[Iterable[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the groups whose words all have vectors, and the rows of those groups' words."""
    rows = [[find_row(word) for word in group] for group in word_groups]
    is_covered = np.array([None not in group for group in rows], bool)
    return is_covered, np.array([group for group in rows if None not in group], np.intp)


def _solve_analogies(unit_vectors: np.ndarray, questions: np.ndarray) -> np.ndarray:
    """For each question's rows a, b and c, return the other row nearest to b − a + c (Mikolov, Yih and Zweig, 2013)."""
    batch_size = max(1, COSINES_PER_TASK // len(unit_vectors))
    starts = range(0, len(questions), batch_size)

    def solve_batch(batch_index: int) -> np.ndarray:
        batch = questions[starts[batch_index] :][:batch_size]
        a, b, c = unit_vectors[batch.T]
        similarities = (b - a + c) @ unit_vectors.T
        np.put_along_axis(similarities, batch, -np.inf, axis=1)
        return similarities.argmax(axis=1)

    return np.concatenate(threads.map_tasks(solve_batch, len(starts)))


def _compute_spearman(x: np.ndarray, y: np.ndarray) -> float | None:
    """This avoids scipy.stats, whose import would take a tenth of the time of `graphsvd embed`."""
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(_compute_mean_ranks(x), _compute_mean_ranks(y))[0, 1])


def _compute_mean_ranks(values: np.ndarray) -> np.ndarray:
    _, group_indices, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    return (tie_counts.cumsum() - tie_counts / 2)[group_indices]
