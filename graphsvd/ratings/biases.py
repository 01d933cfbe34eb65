"""Fit rating ≈ mean + user bias + item bias by ridge regression. Each column of a block tries another damping."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from graphsvd.backends.cpu.engine.superstep import Gather, run_superstep
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.interface.indexing import COLUMNS, ROWS
from graphsvd.ratings.holdout import Split
from graphsvd.ratings.table import InteractionTable

# Each row is a (user, item) damping: the number of pseudo-ratings at the mean that a bias is fitted with. The first
# row wins ties, and the 32 rows fill one block.
DAMPINGS = np.array([*product((2, 1, 4, 10, 30), (2, 1, 4, 10, 30, 100)), (0.2, 0.2), (100, 100)], np.float32)
# The error left after this many sweeps is a shift between user and item biases, which cancels in their sum.
SWEEP_COUNT = 20


@dataclass(frozen=True, eq=False)
class Biases:
    mean: float
    users: np.ndarray
    items: np.ndarray

    @classmethod
    def from_ratings(cls, ratings: InteractionTable, damping_index: int) -> Self:
        candidates = _fit_all_dampings(ratings)
        return cls(candidates.mean, *(block[:, damping_index].copy() for block in (candidates.users, candidates.items)))

    def predict_ratings(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.mean + self.users[rows] + self.items[columns]


def tune_damping(split: Split) -> int:
    """Return the index of the row of DAMPINGS that has the least validation error."""
    candidates, held_out = _fit_all_dampings(split.train), split.held_out

    def sum_squared_errors(span: slice) -> np.ndarray:
        predicted = candidates.predict_ratings(held_out.rows[span], held_out.matrix.indices[span])
        return np.square(predicted - held_out.matrix.data[span, None]).sum(axis=0)

    return int(np.argmin(sum(threads.map_ranges(sum_squared_errors, held_out.pair_count, 8 * len(DAMPINGS)))))


def _fit_all_dampings(ratings: InteractionTable) -> Biases:
    """Return biases that have a column for each row of DAMPINGS."""
    A, mean = ratings.matrix, float(ratings.matrix.data.mean(dtype=float))
    graph = BipartiteGraph.from_matrix(ratings.create_matrix(1), renumber=False)
    adjacencies, centred = (graph.rows, graph.columns), A.data - mean
    scale_factor = float(np.abs(centred).max()) or 1.0  # This keeps ratings of any magnitude within float32.
    totals, denominators, blocks = [], [], []
    for axis, vertices in (ROWS, ratings.rows), (COLUMNS, A.indices):
        totals.append((np.bincount(vertices, centred, A.shape[axis]) / scale_factor).astype(np.float32)[:, None])
        denominators.append(np.diff(adjacencies[axis].offsets).astype(np.float32)[:, None] + DAMPINGS[:, axis])
        blocks.append(memory.allocate_aligned((A.shape[axis], len(DAMPINGS)), np.float32))
    blocks[ROWS].fill(0)
    for axis in (COLUMNS, ROWS) * SWEEP_COUNT:
        run_superstep(adjacencies, [Gather(axis, blocks[1 - axis], blocks[axis])])
        np.subtract(totals[axis], blocks[axis], out=blocks[axis])
        blocks[axis] /= denominators[axis]
    return Biases(mean, blocks[ROWS] * np.float64(scale_factor), blocks[COLUMNS] * np.float64(scale_factor))
