"""Measure rankings against held-out interactions."""

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.ratings.holdout import Split
from graphsvd.ratings.scorer import PopularityRanker, Scorer
from graphsvd.ratings.top_items import NO_ITEM, ItemIndex, QueryBatch, RankedItems
from graphsvd.ratings.values import ValueScale

# The mean over this many users is within about 0.002 of the mean over all users.
MAX_REPORTED_USERS = 30_000
# This limit on users × n bounds the memory of measuring long lists.
MAX_LIST_ELEMENTS = 2**22


@dataclass(frozen=True)
class RankingMetrics:
    """`recall` is the fraction of a user's relevant items found, and `coverage` the fraction of items in any list."""

    recall: float
    ndcg: float
    coverage: float


@dataclass(frozen=True)
class GroupQuality:
    """Mean metrics over `users` users, for the model and its baselines.

    `trending` is None if popularity does not decay. `history` ranks each user's own items by their decayed number of
    events, and is None unless repeats are measured.
    """

    users: int
    model: RankingMetrics
    popularity: RankingMetrics
    trending: RankingMetrics | None = None
    history: RankingMetrics | None = None


@dataclass(frozen=True)
class RankingQuality:
    """Mean metrics of lists of length `n`, over the `users` users who have a relevant held-out item.

    Attributes:
        returning, new: the users with and without training data. An empty group is None.
        repeats: whether lists and relevant items include the items that a user already has.
        excluded_pairs: the number of held-out pairs that were left out because the model had been trained on them.
    """

    recall: float
    ndcg: float
    popularity_recall: float
    popularity_ndcg: float
    users: int
    n: int = 10
    coverage: float | None = None
    returning: GroupQuality | None = None
    new: GroupQuality | None = None
    repeats: bool = False
    excluded_pairs: int = 0

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        for group_name in "returning", "new":
            if group := fields[group_name]:
                user_count = group.pop("users")
                metrics = {method: values and RankingMetrics(**values) for method, values in group.items()}
                fields[group_name] = GroupQuality(user_count, **metrics)
        return cls(**fields)


class UserMetrics(NamedTuple):
    recall: np.ndarray
    ndcg: np.ndarray


class RankingEvaluator:
    """A sample of users with their training data and the held-out items that a ranking should find."""

    def __init__(
        self,
        split: Split,
        scale: ValueScale,
        max_users: int,
        rng: np.random.Generator,
        *,
        include_new_users: bool,
        repeats: bool = False,
    ) -> None:
        is_relevant = scale.is_relevant(split.held_out.matrix.data)
        self.excluded_pair_count = 0
        if not repeats:
            is_known = split.train.find_pairs(split.held_out) >= 0
            self.excluded_pair_count = int(is_known.sum())
            is_relevant &= ~is_known
        relevant = split.held_out.select_pairs(is_relevant).matrix
        is_returning = np.diff(split.train.matrix.indptr) > 0
        users = np.flatnonzero((np.diff(relevant.indptr) > 0) & (is_returning | include_new_users))
        if len(users) > max_users:
            users = np.sort(rng.choice(users, max_users, replace=False))
        relevant = relevant[users]

        self.user_count, self.is_returning = len(users), is_returning[users]
        self._histories = split.train.select_users(users)
        self._excluded = sp.csr_array(self._histories.matrix.shape) if repeats else self._histories.matrix
        self._relevant_counts = np.diff(relevant.indptr)
        self._row_keys = np.arange(len(users)) * relevant.shape[1]
        self._relevant_keys = np.repeat(self._row_keys, self._relevant_counts) + relevant.indices  # These are sorted.

    def rank_by_model(self, scorer: Scorer, n: int) -> RankedItems:
        return scorer.rank_items(scorer.compute_weights(self._histories), n, self._excluded)[0]

    def rank_by_popularity(self, counts: np.ndarray, n: int) -> RankedItems:
        return PopularityRanker(counts).rank_items(self.user_count, n, self._excluded)

    def rank_by_history(self, scorer: Scorer, n: int) -> RankedItems:
        """Rank by the users' own weights. Popularity breaks ties, since the index prefers longer item vectors."""
        index = ItemIndex(scorer.popularity[:, None], sp.eye_array(scorer.item_count, format="csr"))
        queries = QueryBatch(np.zeros((self.user_count, 1)), scorer.compute_weights(self._histories))
        return index.find_top_items(queries, n)

    def compute_metrics(self, top: RankedItems, n: int) -> UserMetrics:
        keys = self._row_keys[:, None] + top.items
        nearest_keys = self._relevant_keys.take(np.searchsorted(self._relevant_keys, keys), mode="clip")
        is_hit = (nearest_keys == keys) & (top.items != NO_ITEM)
        discounts = 1 / np.log2(np.arange(max(is_hit.shape[1], self._relevant_counts.max())) + 2)
        ideal_dcg = np.cumsum(discounts)[np.minimum(self._relevant_counts, n) - 1]
        dcg = is_hit @ discounts[: is_hit.shape[1]]
        return UserMetrics(is_hit.sum(axis=1) / self._relevant_counts, dcg / ideal_dcg)


def measure_quality(
    scorer: Scorer, split: Split, n: int, repeats: bool, max_users: int, rng: np.random.Generator
) -> RankingQuality | None:
    """Return None if no user has a relevant item. Held-out items that the model does not know count as misses."""
    max_users = min(max_users, max(1, MAX_LIST_ELEMENTS // min(n, scorer.item_count)))
    evaluator = RankingEvaluator(split, scorer.setting.scale, max_users, rng, include_new_users=True, repeats=repeats)
    if not evaluator.user_count:
        return None
    rankings = {
        "model": evaluator.rank_by_model(scorer, n),
        "popularity": evaluator.rank_by_popularity(scorer.counts.total, n),
    }
    if scorer.setting.trend_half_life:
        rankings["trending"] = evaluator.rank_by_popularity(scorer.counts.recent, n)
    if repeats:
        rankings["history"] = evaluator.rank_by_history(scorer, n)
    user_metrics = {method: evaluator.compute_metrics(top, n) for method, top in rankings.items()}

    def summarise_group(is_member: np.ndarray) -> Any:
        if not is_member.any():
            return None
        metrics = {}
        for method, (recall, ndcg) in user_metrics.items():
            listed_count = int(np.count_nonzero(np.unique(rankings[method].items[is_member]) != NO_ITEM))
            coverage = listed_count / scorer.item_count
            metrics[method] = RankingMetrics(float(recall[is_member].mean()), float(ndcg[is_member].mean()), coverage)
        return GroupQuality(int(is_member.sum()), **metrics)

    overall = summarise_group(np.ones(evaluator.user_count, bool))
    return RankingQuality(
        recall=overall.model.recall,
        ndcg=overall.model.ndcg,
        popularity_recall=overall.popularity.recall,
        popularity_ndcg=overall.popularity.ndcg,
        users=overall.users,
        n=n,
        coverage=overall.model.coverage,
        returning=summarise_group(evaluator.is_returning),
        new=summarise_group(~evaluator.is_returning),
        repeats=repeats,
        excluded_pairs=evaluator.excluded_pair_count,
    )
