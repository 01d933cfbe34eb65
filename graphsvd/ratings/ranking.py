"""`recommend`: tune a recommender, measure it on held-out data, and fit it on all data."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments
from graphsvd.ratings import ranking_tuning
from graphsvd.ratings.holdout import create_test_split, create_validation_split
from graphsvd.ratings.item_filter import ItemFilter, should_use_exact_residual
from graphsvd.ratings.progress import track_fit
from graphsvd.ratings.ranking_metrics import MAX_REPORTED_USERS, measure_quality
from graphsvd.ratings.recommender import Recommender
from graphsvd.ratings.scorer import ItemCounts, RankingSetting, Scorer
from graphsvd.ratings.sources import read_interactions
from graphsvd.ratings.table import InteractionTable
from graphsvd.ratings.timestamps import TimeRange
from graphsvd.ratings.values import ValueScale

# With a larger |power|, only the most or the least popular items are ever recommended.
MAX_POWER = 2
# Below both limits one random validation split is too noisy, so POOLED_SPLIT_COUNT splits are pooled.
MAX_POOLED_PAIRS, MAX_POOLED_USERS = 200_000, 5000
POOLED_SPLIT_COUNT = 3


def recommend(
    ratings: Any,
    *,
    k: int | None = None,
    power: float | None = None,
    values: str | None = None,
    event_weights: Mapping[str, float] | None = None,
    repeats: bool = False,
    split: str | None = None,
    holdout: float = 0.2,
    n: int = 10,
    threads: int | None = None,
    seed: Any = 0,
    progress: bool | None = None,
    **reading: Unpack[ReadOptions],
) -> Recommender:
    """Fit a model that ranks items for users, from ratings or from an event log.

    Args:
        ratings: a path, a frame, the result of `read`, a SciPy sparse matrix of users by items, or a list of tuples
            (user, item[, value[, time]]). The options of `read` apply to a path or a frame.
        k: the number of factors. By default it is chosen on a validation split.
        power: items are scaled by their norm to this power, so a negative value damps popular items. By default it is
            chosen on a validation split.
        values: "ratings", of which the low ones are dislikes; "counts", which add up; or "presence", for which all
            positive values are equal. By default it is inferred from the column's name and distribution.
        event_weights: the value of each event type, such as {"view": 1, "cart": 3, "purchase": 10}.
        repeats: whether `quality` and, by default, the model's lists include items that the user already has.
        split: "time" holds out the latest data, which tunes the model for what comes next, and "random" holds out a
            random sample. The default is "time" for events with timestamps, and otherwise "random".
        holdout: the fraction of the data that `quality` is measured on. Tuning never sees it.
        n: the length of the lists that `quality` is measured on.
        threads: the number of threads. The default is the number of usable cores.
        seed: the same seed gives bitwise identical results at any number of threads.
        progress: True shows a progress bar.
    """
    if power is not None and not (isinstance(power, Real) and abs(power) <= MAX_POWER):
        raise InputError(f"power must be a number from -{MAX_POWER} to {MAX_POWER}, not {power!r}")
    n, rng = arguments.check_integer("n", n, 1), arguments.create_generator(seed)
    with track_fit(threads, progress) as report_stage:
        source = read_interactions(ratings, "interactions", reading, split == "time", event_weights)
        kind, is_additive = source.classify_values(values)
        table, event_weights = source.merge_pairs(is_additive), source.event_weights or {}
        del source
        k = None if k is None else arguments.check_rank(k, table.matrix.shape)
        scale = ValueScale.from_values(table.matrix.data, kind, weighted_fit=bool(event_weights))
        if scale.kind != "ratings":  # A rating of 0 shows that the user had the item, but a count of 0 does not.
            table = table.drop_zeros()
        if split is None:
            split = "time" if table.is_additive and TimeRange.from_times(table.times).span else "random"

        by_time = split == "time"
        test_split = create_test_split(table, split, holdout, rng)
        validation_splits = [create_validation_split(test_split, by_time, rng)]
        trend_half_life = None
        if table.times is not None:  # Popular items are served in the future, whichever split is measured.
            time_split = validation_splits[0] if by_time else create_validation_split(test_split, True, rng)
            trend_half_life = ranking_tuning.tune_trend_half_life(time_split, scale, rng)
            del time_split
        if not by_time and table.pair_count < MAX_POOLED_PAIRS and len(table.user_ids) < MAX_POOLED_USERS:
            validation_splits += [create_validation_split(test_split, False, rng) for _ in range(1, POOLED_SPLIT_COUNT)]
        options = ranking_tuning.TuningOptions(
            k=k,
            power=None if power is None else float(power),
            scales=scale.list_candidates(keep_kind=values is not None),
            trend_half_life=trend_half_life,
            by_time=by_time,
            exact_residual=should_use_exact_residual(table.matrix),
            has_repeats=table.events is not None,
        )
        tuned = ranking_tuning.tune_setting(validation_splits, options, rng, report_stage)
        tuned = replace(tuned, split=split, repeats=bool(repeats), event_weights=tuple(event_weights.items()))
        tuning_pair_count = validation_splits[0].train.pair_count
        del validation_splits

        def fit_filter(data: InteractionTable, tol: float) -> tuple[ItemFilter, RankingSetting]:
            setting = tuned if k else _scale_rank(tuned, data, tuning_pair_count)
            spectrum = ranking_tuning.compute_spectrum(data, setting, options.exact_residual, tol, rng)
            return spectrum.create_filter(setting.k), setting

        quality = None
        if test_split.held_out.pair_count and tuned.scale.compute_fit_weights(test_split.train.matrix.data).any():
            report_stage("measuring on the held-out data")
            item_filter, setting = fit_filter(test_split.train, ranking_tuning.TUNING_TOLERANCE)
            counts = ItemCounts.from_table(test_split.train, setting.scale, trend_half_life)
            scorer = Scorer(item_filter, setting, counts, setting.repeats)
            quality = measure_quality(scorer, test_split, n, setting.repeats, MAX_REPORTED_USERS, rng)
            del item_filter, scorer
        del test_split
        report_stage("fitting all data")
        item_filter, setting = fit_filter(table, ranking_tuning.FINAL_TOLERANCE)
        history = deepcopy(replace(table))  # The model must not share arrays with the caller's matrix.
        return Recommender(history, item_filter, setting, quality)


def _scale_rank(setting: RankingSetting, table: InteractionTable, tuning_pair_count: int) -> RankingSetting:
    """More data supports more factors, so k grows in proportion to the pairs that were added since tuning."""
    k = round(setting.k * table.pair_count / tuning_pair_count)
    return replace(setting, k=min(k, ranking_tuning.get_max_rank(table)))
