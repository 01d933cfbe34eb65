"""Choose a recommender's hyperparameters by coordinate ascent on validation splits.

A hyperparameter changes only for a gain in NDCG that exceeds its standard error, so that different seeds lead to
similar models.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from graphsvd.ratings.holdout import Split
from graphsvd.ratings.item_filter import ItemFilter, Normalisation, Spectrum
from graphsvd.ratings.progress import StageReporter
from graphsvd.ratings.ranking_metrics import RankingEvaluator
from graphsvd.ratings.scorer import ItemCounts, RankingSetting, Scorer
from graphsvd.ratings.table import InteractionTable
from graphsvd.ratings.timestamps import TimeRange
from graphsvd.ratings.values import ValueScale

# Tuning maximises NDCG at this list length, which is less noisy than NDCG@10.
TUNING_LIST_LENGTH = 20
# Every setting is scored on the same users, so this many are enough to tell settings apart.
MAX_TUNING_USERS = 5000
# The repurchase settings have larger effects, so fewer users are enough for them.
MAX_REPEAT_TUNING_USERS = 1500
# With fewer validation users than this, the initial setting is kept.
MIN_TUNING_USERS = 20
# The first SVD tolerance is enough to fix the quality. The second also fixes the order of near ties.
TUNING_TOLERANCE, FINAL_TOLERANCE = 3e-2, 1e-3
REQUIRED_STANDARD_ERRORS = 1.0
# The search looks this many grid steps in each direction, since the gain of one step is often within the noise.
SEARCH_RADIUS = 2
MAX_ROUNDS = 4


class StartingPoint(NamedTuple):
    """An initial setting. Each has its own normalisation, and therefore needs its own SVD."""

    k: int
    power: float
    user_damping: float
    neighbour_weight: float


SPARSE_START = StartingPoint(k=64, power=-0.75, user_damping=0.2, neighbour_weight=0.5)
DENSE_START = StartingPoint(k=16, power=-0.5, user_damping=0.35, neighbour_weight=0.25)
# These go with the exact residual. If most items have only a few users, their degrees are too noisy to normalise by.
FEW_USER_STARTS = (
    StartingPoint(k=16, power=-0.5, user_damping=0.35, neighbour_weight=0.5),
    StartingPoint(k=32, power=0.0, user_damping=0.2, neighbour_weight=1.0),
)
# For an event log that is split by time, this replaces DENSE_START, and the search starts at EVENT_MOMENTUM.
EVENT_START = StartingPoint(k=32, power=-0.25, user_damping=0.2, neighbour_weight=0.5)
EVENT_MOMENTUM = 1.25
# From this density, DENSE_START is tried first and therefore wins ties.
MIN_DENSE_DENSITY = 0.02
# From this many pairs, only the first starting point is tried. The second gains at most 1% and doubles the time.
SINGLE_START_PAIR_COUNT = 2_000_000

RANKS = (2, 4, 8, 16, 32, 64, 128, 256)
# The exact residual covers the rest of the spectrum, so it needs no higher rank than this.
MAX_EXACT_RESIDUAL_RANK = 64
NEIGHBOUR_WEIGHTS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
TILTS = (-0.5, -0.25, -0.125, 0.0, 0.125)
# The popularity weight is never 0, so that the more popular item wins a tie.
POPULARITY_WEIGHTS = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
MOMENTA = (0.0, 0.5, 1.0, 1.25, 1.5)
REPEAT_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
INITIAL_REPEAT_WEIGHT = 1.0
# Half-lives are given as fractions of the time span of the data.
TREND_HALF_LIVES = (1 / 4, 1 / 16, 1 / 32, 1 / 64, 1 / 128, 1 / 256)
HISTORY_HALF_LIVES = (1 / 4, 1 / 16)
REPEAT_HALF_LIVES = (1, 1 / 4, 1 / 16, 1 / 64)

type SearchGrid = Mapping[str, Sequence[Any]]
type NdcgFunction = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class TuningOptions:
    """What is fixed before the search. A `k` or `power` of None is tuned, and the first of `scales` is the start."""

    k: int | None
    power: float | None
    scales: Sequence[ValueScale]
    trend_half_life: float | None
    by_time: bool
    exact_residual: bool
    has_repeats: bool


def compute_spectrum(
    table: InteractionTable, setting: RankingSetting, exact_residual: bool, tol: float, rng: np.random.Generator
) -> Spectrum:
    A = table.create_matrix(setting.scale.compute_fit_weights(table.matrix.data)).copy()
    A.eliminate_zeros()
    normalisation = Normalisation(setting.power, setting.user_damping)
    return Spectrum.from_matrix(A, setting.k, normalisation, exact_residual, tol, rng)


def get_max_rank(table: InteractionTable) -> int:
    """Return at most half the full rank, since near the full rank V Vᵀ only reproduces the training data."""
    return max(1, min(RANKS[-1], min(table.matrix.shape) // 2))


def tune_trend_half_life(time_split: Split, scale: ValueScale, rng: np.random.Generator) -> float | None:
    """Return the half-life with which item popularity best predicts the latest interactions."""
    span = TimeRange.from_times(time_split.train.times).span
    evaluator = RankingEvaluator(time_split, scale, MAX_TUNING_USERS, rng, include_new_users=True)
    if not (span and evaluator.user_count):
        return None

    @cache
    def compute_ndcg(half_life: float | None) -> np.ndarray:
        counts = ItemCounts.from_table(time_split.train, scale, half_life).recent
        top = evaluator.rank_by_popularity(counts, TUNING_LIST_LENGTH)
        return evaluator.compute_metrics(top, TUNING_LIST_LENGTH).ndcg

    return _select_best(None, [span * fraction for fraction in TREND_HALF_LIVES], compute_ndcg)


def tune_setting(
    splits: Sequence[Split], options: TuningOptions, rng: np.random.Generator, report_stage: StageReporter
) -> RankingSetting:
    """Return the setting with the best NDCG on returning users' new items, with the repurchase model tuned for it."""
    train, scale = splits[0].train, options.scales[0]
    rank_limit = min(get_max_rank(train), MAX_EXACT_RESIDUAL_RANK if options.exact_residual else RANKS[-1])
    ranks = [options.k] if options.k else [rank for rank in RANKS if rank <= rank_limit] or [1]
    # A random split cannot measure the value of recency, so a span of 0 turns that search off.
    span = TimeRange.from_times(train.times).span if options.by_time else 0
    splits = [split for split in splits if scale.compute_fit_weights(split.train.matrix.data).any()]

    starts = _list_initial_settings(train, options, ranks[-1])
    best, best_models = starts[0], None
    if evaluators := _create_evaluators(splits, scale, False, rng):
        grid, best_ndcg, first_start_ndcg = _create_search_grid(options, ranks, span), None, None
        for start in starts:
            report_stage(f"trying power {start.power:g}, k up to {ranks[-1]}")
            models = _ValidationModels(splits, replace(start, k=ranks[-1]), options.exact_residual, rng)
            compute_ndcg = models.create_ndcg_function(evaluators, repeats=False)
            if first_start_ndcg is None:
                first_start_ndcg = compute_ndcg(start)
            elif options.exact_residual and compute_ndcg(start).mean() <= first_start_ndcg.mean():
                continue  # Scoring dominates the time of the exact residual, so only a better start is searched.
            candidate = _run_coordinate_ascent(start, grid, compute_ndcg)
            if best_ndcg is None or _compute_gain_lower_bound(compute_ndcg(candidate), best_ndcg) > 0:
                best, best_ndcg = candidate, compute_ndcg(candidate)
                best_models = models if options.has_repeats else None
            del models, compute_ndcg  # Free the spectra before the next ones are computed.
    if not options.has_repeats:
        return best

    best = replace(
        best,
        repeat_weight=INITIAL_REPEAT_WEIGHT,
        repeat_half_life=span * REPEAT_HALF_LIVES[0] or None,
        repeat_momentum=min(best.momentum, 1.0),
        repeat_uses_values=scale.weighted_fit,
    )
    if evaluators := _create_evaluators(splits, scale, True, rng):
        report_stage("tuning for repeats")
        models = best_models or _ValidationModels(splits, best, options.exact_residual, rng)
        compute_ndcg = models.create_ndcg_function(evaluators, repeats=True)
        best = _run_coordinate_ascent(best, _create_repeat_grid(options, span), compute_ndcg)
    return best


class _ValidationModels:
    """One spectrum for each split, which serves every setting with the same normalisation and no larger k."""

    def __init__(
        self, splits: Sequence[Split], setting: RankingSetting, exact_residual: bool, rng: np.random.Generator
    ) -> None:
        tables = [split.train for split in splits]
        self._spectra = [compute_spectrum(table, setting, exact_residual, TUNING_TOLERANCE, rng) for table in tables]
        self._counts = [ItemCounts.from_table(table, setting.scale, setting.trend_half_life) for table in tables]
        self._filters_by_rank: dict[int, list[ItemFilter]] = {}

    def create_ndcg_function(self, evaluators: Sequence[RankingEvaluator], repeats: bool) -> NdcgFunction:
        """Return a cached function from a setting to the NDCG of every validation user."""

        @cache
        def compute_ndcg(setting: RankingSetting) -> np.ndarray:
            ndcg_by_split = []
            folds = zip(evaluators, self._get_filters(setting.k), self._counts, strict=True)
            for evaluator, item_filter, counts in folds:
                if evaluator.user_count:
                    top = evaluator.rank_by_model(Scorer(item_filter, setting, counts, repeats), TUNING_LIST_LENGTH)
                    ndcg_by_split.append(evaluator.compute_metrics(top, TUNING_LIST_LENGTH).ndcg)
            return np.concatenate(ndcg_by_split)

        return compute_ndcg

    def _get_filters(self, k: int) -> list[ItemFilter]:
        """Only the filters of the latest k are cached, since each holds a residual matrix."""
        if k not in self._filters_by_rank:
            self._filters_by_rank = {k: [spectrum.create_filter(k) for spectrum in self._spectra]}
        return self._filters_by_rank[k]


def _create_evaluators(
    splits: Sequence[Split], scale: ValueScale, repeats: bool, rng: np.random.Generator
) -> list[RankingEvaluator] | None:
    """Return an evaluator for each split, or None if they have too few users to tune on."""
    max_users = MAX_REPEAT_TUNING_USERS // max(1, len(splits)) if repeats else MAX_TUNING_USERS
    evaluators = [
        RankingEvaluator(split, scale, max_users, rng, include_new_users=False, repeats=repeats) for split in splits
    ]
    return evaluators if sum(evaluator.user_count for evaluator in evaluators) >= MIN_TUNING_USERS else None


def _list_initial_settings(train: InteractionTable, options: TuningOptions, max_rank: int) -> list[RankingSetting]:
    is_dense = train.pair_count >= MIN_DENSE_DENSITY * math.prod(train.matrix.shape)
    points = (DENSE_START, SPARSE_START) if is_dense else (SPARSE_START, DENSE_START)
    is_timed_log = options.by_time and train.is_additive
    if options.exact_residual:
        points = FEW_USER_STARTS
    elif is_timed_log and train.pair_count < SINGLE_START_PAIR_COUNT:
        points = EVENT_START, SPARSE_START
    return [
        RankingSetting(
            k=options.k or min(point.k, max_rank),
            power=point.power if options.power is None else options.power,
            scale=options.scales[0],
            user_damping=point.user_damping,
            neighbour_weight=point.neighbour_weight,
            popularity_weight=POPULARITY_WEIGHTS[0],
            trend_half_life=options.trend_half_life,
            momentum=EVENT_MOMENTUM if is_timed_log and options.trend_half_life else 0.0,
        )
        for point in points[: 1 if train.pair_count >= SINGLE_START_PAIR_COUNT else None]
    ]


def _create_search_grid(options: TuningOptions, ranks: Sequence[int], span: float) -> SearchGrid:
    grid: dict[str, Sequence[Any]] = {}
    if span and options.trend_half_life:
        grid["momentum"] = MOMENTA
        grid["history_half_life"] = [None, *(span * fraction for fraction in HISTORY_HALF_LIVES)]
    return grid | {
        "k": ranks,
        "neighbour_weight": NEIGHBOUR_WEIGHTS,
        "tilt": TILTS,
        "scale": options.scales,
        "popularity_weight": POPULARITY_WEIGHTS,
    }


def _create_repeat_grid(options: TuningOptions, span: float) -> SearchGrid:
    grid: dict[str, Sequence[Any]] = {"repeat_weight": REPEAT_WEIGHTS}
    if span:
        grid["repeat_half_life"] = [span * fraction for fraction in REPEAT_HALF_LIVES]
    if span and options.trend_half_life:
        grid["repeat_momentum"] = MOMENTA
    if options.scales[0].kind == "counts" and not options.scales[0].weighted_fit:
        grid["repeat_uses_values"] = (False, True)
    return grid


def _run_coordinate_ascent(setting: RankingSetting, grid: SearchGrid, compute_ndcg: NdcgFunction) -> RankingSetting:
    for _ in range(MAX_ROUNDS):
        previous = setting
        for name, axis in grid.items():
            index = axis.index(getattr(setting, name))
            nearby_values = axis[max(0, index - SEARCH_RADIUS) : index + SEARCH_RADIUS + 1]
            candidates = [replace(setting, **{name: value}) for value in nearby_values]
            setting = _select_best(setting, candidates, compute_ndcg)
        if setting == previous:
            break
    return setting


def _select_best(current: Any, candidates: Sequence[Any], compute_ndcg: NdcgFunction) -> Any:
    """Return the candidate with the largest lower bound on its gain, or `current` if no bound is positive."""
    return max(
        [current, *candidates],
        key=lambda candidate: _compute_gain_lower_bound(compute_ndcg(candidate), compute_ndcg(current)),
    )


def _compute_gain_lower_bound(ndcg: np.ndarray, baseline_ndcg: np.ndarray) -> float:
    gains = ndcg - baseline_ndcg
    return float(gains.mean() - REQUIRED_STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))
