"""Score items for users by applying the item filter to each user's weighted history.

    scores = x · filter · diag(item_gains) + popularity_weight · popularity

x holds the user's weights, scaled like the columns of N. The item gains undo that scaling and favour rising items. In
a list with repeats, each event adds to its item's weight, and the item's own score gets the repurchase term
repeat_weight · weight · repeat_gain.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.runtime import threads
from graphsvd.ratings.item_filter import ItemFilter, compute_degree_gains
from graphsvd.ratings.table import InteractionTable
from graphsvd.ratings.timestamps import TimeRange
from graphsvd.ratings.top_items import ItemIndex, QueryBatch, RankedItems
from graphsvd.ratings.values import ValueScale

# If all of a user's coordinates are below this, they are rounding error and the factors do not cover the user's items.
COLD_USER_THRESHOLD = 1e-6
# The decay of a user's events stops here, so that old events still break ties.
MIN_DECAY = 1 / 64
# The all-time count enters the recent count with this weight, which orders the items that have no recent events.
ALL_TIME_WEIGHT = 1e-6
# A query whose scores fall with popularity gets this multiple of that slope added, which reverses the slope.
SLOPE_REVERSAL_FACTOR = 2
# This nominal row size makes tasks of 4,096 users, which amortise the cost of slicing a SciPy matrix.
TASK_ROW_BYTES = 256
# An item's repurchase gain grows with its recent popularity to this power.
REPEAT_POPULARITY_POWER = 0.25
# An item's events per user are smoothed towards the overall mean with this many pseudo-users.
REPEAT_RATE_PRIOR_USERS = 4


@dataclass(frozen=True)
class RankingSetting:
    """The hyperparameters of a recommender. Half-lives are in the unit of the timestamps, and None disables decay.

    Attributes:
        neighbour_weight: the weight of the residual term.
        tilt: scores are scaled by the item's norm to this power, so a negative value favours rare items.
        trend_half_life: the half-life of an interaction in an item's popularity.
        history_half_life: the half-life of an interaction in its user's query.
        momentum: scores are scaled by the item's growth ratio to this power.
        split: "time" if the setting was tuned on the latest interactions, and otherwise "random".
        repeats: whether lists include the user's own items by default.
        repeat_weight: the weight of the repurchase term, or None if the data had no repeated events.
        repeat_half_life, repeat_momentum: these replace `history_half_life` and `momentum` in lists with repeats.
        repeat_uses_values: whether a repeated event is weighted by its value, and not as 1.
        event_weights: (event type, weight) pairs, which also apply to updates and test data.
    """

    k: int
    power: float
    scale: ValueScale
    user_damping: float = 0.0
    neighbour_weight: float = 0.0
    tilt: float = 0.0
    popularity_weight: float = 0.0
    trend_half_life: float | None = None
    history_half_life: float | None = None
    momentum: float = 0.0
    split: str | None = None
    repeats: bool = False
    repeat_weight: float | None = None
    repeat_half_life: float | None = None
    repeat_momentum: float = 0.0
    repeat_uses_values: bool = False
    event_weights: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, eq=False)
class ItemCounts:
    """For each item: the summed fit weights, the same with time decay, and the relative number of events per user."""

    total: np.ndarray
    recent: np.ndarray
    repeat_rate: np.ndarray
    time_range: TimeRange

    @classmethod
    def from_table(cls, table: InteractionTable, scale: ValueScale, half_life: float | None) -> Self:
        A, time_range = table.matrix, TimeRange.from_times(table.times)
        weights = scale.compute_fit_weights(A.data)
        total = recent = np.bincount(A.indices, weights, A.shape[1])
        if half_life is not None:
            decayed = weights * time_range.compute_decay(table.times, half_life)
            recent = np.bincount(A.indices, decayed, A.shape[1]) + ALL_TIME_WEIGHT * total
        return cls(total, recent, _compute_repeat_rates(table), time_range)

    @property
    def growth_ratio(self) -> np.ndarray:
        """The recent fraction of each item's count over that of all items, smoothed with one average interaction."""
        mean_fraction = self.recent.sum() / self.total.sum() if self.total.any() else 1
        return (self.recent / mean_fraction + 1) / (self.total + 1)


class PopularityRanker:
    """Gives every user the same ranking, in which an item's score is its fraction of all counts."""

    def __init__(self, counts: np.ndarray) -> None:
        self._index = ItemIndex(counts[:, None] / (counts.sum() or 1))

    def rank_items(self, user_count: int, n: int, excluded: Any, allowed: np.ndarray | None = None) -> RankedItems:
        return self._index.find_top_items(QueryBatch(np.ones((user_count, 1))), n, excluded, allowed)


class Scorer:
    """Ranks items under one setting. With `repeats`, it uses the repurchase model if the setting has one."""

    def __init__(
        self, item_filter: ItemFilter, setting: RankingSetting, counts: ItemCounts, repeats: bool = False
    ) -> None:
        self.filter, self.setting, self.counts = item_filter, setting, counts
        self.popularity = (counts.recent / (counts.recent.max() or 1)).astype(np.float32)
        self._repeat_gains = None
        momentum = setting.momentum
        if repeats and setting.repeat_weight is not None:
            momentum = setting.repeat_momentum
            gains = setting.repeat_weight * counts.repeat_rate * self.popularity**REPEAT_POPULARITY_POWER
            self._repeat_gains = gains.astype(np.float32)
        self._query_gains = compute_degree_gains(item_filter.degrees, item_filter.query_power)
        degree_gains = compute_degree_gains(item_filter.degrees, setting.tilt - item_filter.query_power)
        self._item_gains = (degree_gains * counts.growth_ratio**momentum).astype(np.float32)
        self._residual_gain = np.float32(setting.neighbour_weight / item_filter.ridge if item_filter.ridge else 0)
        self._response = item_filter.response - self._residual_gain * item_filter.residual.correction
        self._is_connected = item_filter.residual.find_connected_items().astype(np.float32)

    @property
    def item_count(self) -> int:
        return len(self._item_gains)

    @property
    def item_vectors(self) -> np.ndarray:
        return self.filter.V * self._item_gains[:, None]

    def compute_weights(self, histories: InteractionTable) -> Any:
        """Return the CSR matrix of each user's query weights."""
        setting, values = self.setting, histories.matrix.data
        if self._repeat_gains is None:
            decay = self._compute_decay(histories.times, setting.history_half_life)
            return histories.create_matrix(setting.scale.compute_query_weights(values) * decay)
        events = histories.to_entries()
        scale = replace(setting.scale, kind="counts" if setting.repeat_uses_values else "presence")
        weights = scale.compute_query_weights(np.maximum(events.values, 0))
        weights = weights * self._compute_decay(events.times, setting.repeat_half_life)
        if histories.events is not None and histories.pair_count:
            weights = np.add.reduceat(weights, histories.events.offsets[:-1])
        return histories.create_matrix(weights * (values > 0))

    def compute_user_vectors(self, weights: Any) -> np.ndarray:
        """Return vectors whose inner products with (item vector, popularity) are the scores without the residual."""
        X = _scale_columns(weights, self._query_gains)
        return np.column_stack([self._project(X) * self.filter.response, self._compute_popularity_weights(X)])

    def rank_items(
        self, weights: Any, n: int, excluded: Any, allowed: np.ndarray | None = None
    ) -> tuple[RankedItems, np.ndarray]:
        """Return the best n items for each row of `weights`, and a mask of the cold users, who get popular items."""
        X = _scale_columns(weights, self._query_gains)
        coordinates = self._project(X)
        is_cold = (np.abs(coordinates).max(axis=1) < COLD_USER_THRESHOLD) & (abs(X) @ self._is_connected == 0)
        sparse_factor = self.filter.residual.multiply_left(X * self._residual_gain)
        if self._repeat_gains is not None:
            sparse_factor = sp.hstack([sparse_factor, weights], "csr")
            is_cold &= abs(weights) @ self._repeat_gains == 0
        queries = QueryBatch(coordinates * self._response, sparse_factor, self._compute_popularity_weights(X))
        top = self._index.find_top_items(queries, n, excluded, allowed)
        if is_cold.any():
            fallback = self._popularity_ranker.rank_items(is_cold.sum(), n, excluded[is_cold], allowed)
            top.items[is_cold], top.scores[is_cold] = fallback
        return top, is_cold

    def compute_contributions(self, weights: Any, item: int) -> np.ndarray:
        """Return what each stored element of one row of `weights` adds to the item's score."""
        V, user_items = self.filter.V, weights.indices
        unit_vector = (np.arange(self.item_count) == item).astype(np.float32)
        links = V[user_items] @ (self._response * V[item])
        links += self._residual_gain * self.filter.residual.multiply_vector(unit_vector)[user_items]
        links *= self._query_gains[user_items] * self._item_gains[item]
        if self._repeat_gains is not None:
            links += self._repeat_gains[item] * unit_vector[user_items]
        return weights.data * links

    def find_similar_items(self, items: np.ndarray, n: int, excluded: Any, allowed: np.ndarray | None) -> RankedItems:
        """Rank by the cosine between columns of N, which is exact where R is stored and estimated elsewhere."""
        item_filter, (vectors, index) = self.filter, self._cosine_index
        selector = 1 / item_filter.norms[items], items, np.arange(len(items) + 1)
        X = item_filter.residual.multiply_left(sp.csr_array(selector, excluded.shape))
        # The exact residual is NᵀN itself, which needs no low-rank estimate.
        Q = vectors[items] * (item_filter.R is not None)
        return index.find_top_items(QueryBatch(Q, X), n, excluded, allowed)

    def _compute_decay(self, times: np.ndarray | None, half_life: float | None) -> np.ndarray:
        return np.maximum(self.counts.time_range.compute_decay(times, half_life), MIN_DECAY)

    def _project(self, X: Any) -> np.ndarray:
        """Return X V. Each row is summed separately and in order, so it is bitwise identical in any batch."""
        return np.concatenate(threads.map_ranges(lambda rows: X[rows] @ self.filter.V, X.shape[0], TASK_ROW_BYTES))

    def _compute_popularity_weights(self, X: Any) -> np.ndarray:
        weights = np.full(X.shape[0], self.setting.popularity_weight, np.float32)
        if (X.data < 0).any():  # Without this, dislikes that outweigh the likes would select the rarest items.
            weights = np.maximum(weights, -SLOPE_REVERSAL_FACTOR * (X @ self._popularity_slopes))
        return weights

    @cached_property
    def _popularity_ranker(self) -> PopularityRanker:
        return PopularityRanker(self.counts.recent)

    @cached_property
    def _popularity_slopes(self) -> np.ndarray:
        """For each query item, the least-squares slope of the scores that it produces against popularity."""
        V, target = self.filter.V, self._item_gains * self.popularity
        products = V @ (self._response * (target @ V))
        products += self._residual_gain * self.filter.residual.multiply_vector(target)
        return products / (self.popularity @ self.popularity or 1)

    @cached_property
    def _index(self) -> ItemIndex:
        S = _scale_columns(self.filter.residual.right, self._item_gains)
        if self._repeat_gains is not None:
            S = sp.vstack([S, sp.diags_array(self._repeat_gains, format="csr")], "csr")
        return ItemIndex(self.item_vectors, S, self.popularity)

    @cached_property
    def _cosine_index(self) -> tuple[np.ndarray, ItemIndex]:
        vectors = (self.filter.loadings / self.filter.norms[:, None]).astype(np.float32)
        return vectors, ItemIndex(vectors, _scale_columns(self.filter.residual.right, 1 / self.filter.norms))


def _compute_repeat_rates(table: InteractionTable) -> np.ndarray:
    A = table.matrix
    if table.events is None or not A.nnz:
        return np.ones(A.shape[1])
    event_counts = np.diff(table.events.offsets)
    relative_counts = np.bincount(A.indices, event_counts / event_counts.mean(), A.shape[1])
    user_counts = np.bincount(A.indices, minlength=A.shape[1])
    return (relative_counts + REPEAT_RATE_PRIOR_USERS) / (user_counts + REPEAT_RATE_PRIOR_USERS)


def _scale_columns(A: Any, gains: np.ndarray) -> Any:
    return sp.csr_array((A.data * gains[A.indices], A.indices, A.indptr), A.shape)
