"""The model that `recommend` returns."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, Unpack

import numpy as np
import scipy.sparse as sp

from graphsvd.backends.cpu.runtime.threads import limit_threads
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs.arguments import check_integer
from graphsvd.ratings import queries, serialization
from graphsvd.ratings.holdout import Split
from graphsvd.ratings.item_filter import ItemFilter
from graphsvd.ratings.lookup import UNKNOWN_INDEX, IdLookup
from graphsvd.ratings.ranking_metrics import RankingQuality, measure_quality
from graphsvd.ratings.restrictions import Restrictions, find_remaining_indices, parse_restrictions
from graphsvd.ratings.scorer import ItemCounts, RankingSetting, Scorer
from graphsvd.ratings.sources import read_interactions
from graphsvd.ratings.table import InteractionTable
from graphsvd.ratings.top_items import NO_ITEM, RankedItems
from graphsvd.storage import archive
from graphsvd.storage.atomic import PathLike

# This limit on users × max(n, k) in a batch bounds the memory of ranking for all users.
MAX_BATCH_ELEMENTS = 2**20

type ScoredItems = list[tuple[Any, float]]


class UserLists(NamedTuple):
    """A row for each of `users`, best first. Users and items are indices into `user_ids` and `item_ids`.

    A row with too few items is padded with −1. `popular` marks the users who got the popular items.
    """

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    popular: np.ndarray


class _RecommenderState:
    """Everything that an update replaces. A query reads it once, so it can run while another thread updates."""

    def __init__(self, history: InteractionTable, fitted: ItemFilter, setting: RankingSetting) -> None:
        self.history, self.fitted, self._setting = history, replace(fitted, N=None), setting
        self._filter = fitted.fold_in(history.create_matrix(setting.scale.compute_fit_weights(history.matrix.data)))
        self._counts = ItemCounts.from_table(history, setting.scale, setting.trend_half_life)
        self.scorer = Scorer(self._filter, setting, self._counts)

    @cached_property
    def users(self) -> IdLookup:
        return IdLookup(self.history.user_ids)

    @cached_property
    def items(self) -> IdLookup:
        return IdLookup(self.history.item_ids)

    @cached_property
    def _repeat_scorer(self) -> Scorer:
        return Scorer(self._filter, self._setting, self._counts, repeats=True)

    def get_scorer(self, repeats: bool) -> Scorer:
        return self._repeat_scorer if repeats and self._setting.repeat_weight is not None else self.scorer

    def rank_items(
        self, weights: Any, n: int, restrictions: Restrictions, repeats: bool
    ) -> tuple[RankedItems, np.ndarray]:
        allowed, excluded = restrictions if repeats else restrictions.add_exclusions(weights)
        return self.get_scorer(repeats).rank_items(weights, check_integer("n", n, 1), excluded, allowed)

    def label_items(self, top: RankedItems) -> list[ScoredItems]:
        lists = []
        for items, scores in zip(*top, strict=True):
            is_item = items != NO_ITEM
            item_ids = self.history.item_ids[items[is_item]]
            lists.append(list(zip(item_ids.tolist(), scores[is_item].tolist(), strict=True)))
        return lists


class Recommender:
    """Ranks items for users. `setting` holds what tuning chose, and `quality` is None if nothing was held out.

    The methods that return lists share these parameters:
        only: a collection of items to which every list is limited.
        exclude: a collection of items that no list may hold. For different items in each list, pass a dict from user
            to collection, a sequence with one collection for each list, or a sparse matrix with a row for each list.
        repeats: whether a list may hold items that its user already has. The default is that of `recommend`.
    """

    KIND: ClassVar[str] = "recommender"

    def __init__(
        self, history: InteractionTable, fitted: ItemFilter, setting: RankingSetting, quality: RankingQuality | None
    ) -> None:
        self.setting, self.quality = setting, quality
        self._state = _RecommenderState(history, fitted, setting)

    def __repr__(self) -> str:
        sizes = f"{len(self.user_ids):,} users, {len(self.item_ids):,} items"
        return f"Recommender({sizes}, k={self.k}, power={self.power:g})"

    @property
    def k(self) -> int:
        return len(self._state.fitted.s)

    @property
    def power(self) -> float:
        return self._state.fitted.power

    @property
    def user_ids(self) -> np.ndarray:
        return self._state.history.user_ids

    @property
    def item_ids(self) -> np.ndarray:
        return self._state.history.item_ids

    @property
    def is_event_model(self) -> bool:
        """Whether the values of a repeated pair add up, as those of events do."""
        return self._state.history.is_additive

    def top(self, user: Any, n: int = 10, *, only: Any = None, exclude: Any = None, repeats: bool | None = None) -> Any:
        """Return the user's best n (item, score) pairs, or one such list for each of several users.

        An unknown user gets the popular items, with a warning.
        """
        if isinstance(user, Mapping) or sp.issparse(user):
            raise InputError("top takes user ids: pass a new user's items to top_for")
        state, user_ids, repeats = self._state, queries.parse_ids(user), self._resolve_repeats(repeats)
        if not len(user_ids):
            return []
        rows = state.users.find_indices(user_ids)
        histories = state.history.select_users(np.maximum(rows, 0))
        if (rows == UNKNOWN_INDEX).any():
            histories = histories.select_pairs(rows[histories.rows] != UNKNOWN_INDEX)
        restrictions = parse_restrictions(state.items, only, exclude, len(rows), user_ids, state.users)
        top, is_cold = state.rank_items(state.get_scorer(repeats).compute_weights(histories), n, restrictions, repeats)
        if is_cold.any():
            name = f"the user {queries.quote_first(user_ids, is_cold)}"
            is_unknown = rows[is_cold.argmax()] == UNKNOWN_INDEX
            cause = f"{name} is unknown" if is_unknown else f"the model has nothing on {name}"
            others = f", as for {is_cold.sum() - 1:,} more of the users" if is_cold.sum() > 1 else ""
            warnings.warn(f"{cause}, so these are the popular items{others}", stacklevel=2)
        lists = state.label_items(top)
        return lists if queries.is_collection(user) else lists[0]

    def top_for(
        self, items: Any, n: int = 10, *, only: Any = None, exclude: Any = None, repeats: bool | None = None
    ) -> Any:
        """Return the best n (item, score) pairs for a new user. Unknown items are left out, with a warning.

        `items` is a list of liked items, or a dict, Series or sparse row of values like those of the fit. Several
        sparse rows give one list for each.
        """
        state, scale = self._state, self.setting.scale
        baskets, has_values = queries.parse_baskets(state.items, items)
        values = baskets.data
        if has_values and scale.kind == "ratings" and ((values < scale.lowest) | (values > scale.highest)).any():
            fitted_range = f"{scale.lowest:g} to {scale.highest:g}"
            warnings.warn(f"values are read as ratings, and some are outside the fit's {fitted_range}", stacklevel=2)
        data = scale.compute_query_weights(values) if has_values else values
        weights = sp.csr_array((data.astype(np.float32), baskets.indices, baskets.indptr), baskets.shape)
        restrictions = parse_restrictions(state.items, only, exclude, weights.shape[0])
        top, is_cold = state.rank_items(weights, n, restrictions, self._resolve_repeats(repeats))
        if is_cold.any():
            warnings.warn("the model has nothing on these items, so these are the popular items", stacklevel=2)
        lists = state.label_items(top)
        return lists if len(lists) > 1 else lists[0]

    def top_all(
        self,
        n: int = 10,
        *,
        only: Any = None,
        exclude: Any = None,
        repeats: bool | None = None,
        threads: int | None = None,
    ) -> Iterator[UserLists]:
        """Yield the lists of `top` for every user, in batches of bounded size that are each ranked in parallel."""
        state, repeats = self._state, self._resolve_repeats(repeats)
        user_count, item_count = state.history.matrix.shape
        restrictions = parse_restrictions(state.items, only, exclude, user_count, state.history.user_ids, state.users)
        batch_size = max(1, MAX_BATCH_ELEMENTS // max(self.k, min(check_integer("n", n, 1), item_count)))
        for start in range(0, user_count, batch_size):
            rows = np.arange(start, min(start + batch_size, user_count))
            with limit_threads(threads):
                weights = state.get_scorer(repeats).compute_weights(state.history.select_users(rows))
                top, is_cold = state.rank_items(weights, n, restrictions.select_rows(rows), repeats)
            yield UserLists(rows, top.items, top.scores, is_cold)

    def similar(self, item: Any, n: int = 10, *, only: Any = None, exclude: Any = None) -> Any:
        """Return the n items whose users are most like this item's, or one such list for each of several items.

        The score is the cosine between the items' columns, shrunk for an item that has few users.
        """
        state = self._state
        columns = queries.require_indices(state.items, item, "item")
        count, item_ids = len(columns), state.history.item_ids[columns]
        query_items = sp.csr_array((np.ones(count), columns, np.arange(count + 1)), (count, len(state.items)))
        restrictions = parse_restrictions(state.items, only, exclude, count, item_ids, state.items)
        allowed, excluded = restrictions.add_exclusions(query_items)
        lists = state.label_items(state.scorer.find_similar_items(columns, check_integer("n", n, 1), excluded, allowed))
        return lists if queries.is_collection(item) else lists[0]

    def explain(self, user: Any, item: Any, n: int = 10, *, repeats: bool | None = None) -> ScoredItems:
        """Return the n of the user's items that add most to the item's score, with what each adds."""
        if queries.is_collection(user) or queries.is_collection(item):
            raise InputError("explain takes one user and one item")
        state = self._state
        scorer = state.get_scorer(self._resolve_repeats(repeats))
        weights = scorer.compute_weights(state.history.select_users(queries.require_indices(state.users, user, "user")))
        contributions = scorer.compute_contributions(weights, queries.require_indices(state.items, item, "item")[0])
        order = np.argsort(-contributions, kind="stable")[: check_integer("n", n, 1)]
        return state.label_items(RankedItems(weights.indices[None, order], contributions[None, order]))[0]

    def user_vectors(self, users: Any = None) -> np.ndarray:
        """Return a row for each of these users, or for each of `user_ids`. See `item_vectors`."""
        state = self._state
        history = state.history
        if users is not None:
            history = history.select_users(queries.require_indices(state.users, users, "user"))
        if not len(history.user_ids):
            return np.empty((0, self.k + 1), np.float32)
        return state.scorer.compute_user_vectors(state.scorer.compute_weights(history))

    def item_vectors(self) -> np.ndarray:
        """Return a row of k + 1 numbers for each of `item_ids`. The last number is the item's popularity.

        Its inner product with a user's vector is the score without the residual term.
        """
        scorer = self._state.scorer
        return np.column_stack([scorer.item_vectors, scorer.popularity])

    def update(
        self, events: Any, *, event_weights: Mapping[str, float] | None = None, **reading: Unpack[ReadOptions]
    ) -> Self:
        """Add events or ratings, with their new users and items, without a refit. Changes this model and returns it.

        `events` is any input of `recommend`. Events add to a pair's value, and a rating replaces an earlier one.
        `event_weights` defaults to that of the fit.
        """
        if isinstance(events, list) and not events:
            return self
        state = self._state
        history = state.history.append_entries(self._read_aligned(state, events, event_weights, reading))
        if self.setting.scale.kind != "ratings":
            history = history.drop_zeros()
        self._state = _RecommenderState(history, state.fitted, self.setting)
        return self

    def remove_users(self, users: Any) -> Self:
        """Delete these users' ids and histories. Changes this model and returns it."""
        state = self._state
        history = state.history.select_users(find_remaining_indices(state.users, users, "user"))
        self._state = _RecommenderState(history, state.fitted, self.setting)
        return self

    def remove_items(self, items: Any) -> Self:
        """Delete these items from the catalogue and from every user's history. Changes this model and returns it."""
        state = self._state
        columns = find_remaining_indices(state.items, items, "item")
        history, fitted = state.history.select_items(columns), state.fitted.select_items(columns)
        self._state = _RecommenderState(history, fitted, self.setting)
        return self

    def evaluate(
        self,
        test: Any,
        n: int = 10,
        *,
        repeats: bool | None = None,
        event_weights: Mapping[str, float] | None = None,
        **reading: Unpack[ReadOptions],
    ) -> RankingQuality:
        """Measure how well lists of length n find the items in `test`, which is any input of `recommend`.

        Pairs that the model already has are left out and counted. With `repeats`, they are kept unless their
        timestamps show that they are no later than the model's own.
        """
        state, repeats = self._state, self._resolve_repeats(repeats)
        held_out = self._read_aligned(state, test, event_weights, reading)
        train, pair_count = state.history.append_users(held_out.user_ids), held_out.pair_count
        if repeats and train.times is not None and held_out.times is not None:
            known_times = np.append(train.times, -np.inf)[train.find_pairs(held_out)]
            held_out = held_out.select_pairs(held_out.times > known_times)
        n, rng, split = check_integer("n", n, 1), np.random.default_rng(0), Split(train, held_out)
        quality = measure_quality(state.get_scorer(repeats), split, n, repeats, len(held_out.user_ids), rng)
        if quality is None:
            raise InputError("there is nothing to find: every test pair is a dislike, is 0, or is in the training data")
        return replace(quality, excluded_pairs=quality.excluded_pairs + pair_count - held_out.pair_count)

    def save(self, path: PathLike) -> None:
        """Write one .npz file that `graphsvd.load` opens."""
        state = self._state
        parts = serialization.RecommenderParts(state.history, state.fitted, self.setting, self.quality)
        archive.save_archive(path, self.KIND, serialization.encode_recommender(parts))

    @classmethod
    def from_archive(cls, values: Mapping[str, Any]) -> Self:
        return cls(*serialization.decode_recommender(values))

    def _resolve_repeats(self, repeats: bool | None) -> bool:
        return self.setting.repeats if repeats is None else bool(repeats)

    def _read_aligned(
        self,
        state: _RecommenderState,
        data: Any,
        event_weights: Mapping[str, float] | None,
        reading: Mapping[str, Any],
    ) -> InteractionTable:
        history, scale = state.history, self.setting.scale
        if event_weights is None:
            event_weights = dict(self.setting.event_weights) or None
        source = read_interactions(data, "interactions", reading, event_weights=event_weights)
        table = source.align_to_model(history, state.users, state.items)
        if table.has_values or (history.is_additive and not history.has_values):
            return table
        # An event without a value counts as the smallest fitted quantity, and a rating without one is a like.
        entries = table.to_entries()
        values = entries.values * scale.lowest if table.is_additive else np.full(len(entries.rows), scale.like_value)
        return table.replace_entries(entries._replace(values=values))
