"""Measure the quality figures of docs/ratings.md. The data is split and scored here, without graphsvd's code.

python scripts/measure_ratings.py [--gowalla DIRECTORY] [--lastfm DIRECTORY] [--movielens FILE]
    [--movietweetings FILE] [--few-users FILE] [--retail FILE]

The directories are those of LightGCN's PyTorch repository. --movielens takes u.data or RecBole's copy of it, and
--movietweetings takes ratings.dat. --few-users takes the ratings.csv of a small MovieLens release, and --retail takes
the UCI Online Retail table as CSV.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import graphsvd

LIST_LENGTH = 20
SHORT_LIST_LENGTH = 10
GOWALLA_USER_COUNT = 29_858
SECONDS_PER_DAY = 86_400
MOVIE_TREND_DAYS = 3
RETAIL_TEST_START = "2011-11-01"
RETAIL_TREND_DAYS, RETAIL_HISTORY_DAYS, RETAIL_TREND_POWER = 14, 90, 0.3
EASE_PENALTIES = (50, 100, 200, 400, 800)
USERS_PER_BATCH = 500
COLUMNS = ["user", "item", "rating", "timestamp"]

type Lists = dict[Any, list[Any]]
type Figures = dict[str, float]


def group_items(frame: pd.DataFrame) -> dict[Any, set[Any]]:
    return {user: set(items) for user, items in frame.groupby("user").item}


def compute_ndcg(lists: Lists, test: pd.DataFrame, n: int = LIST_LENGTH) -> float:
    """Return the mean NDCG@n over the users who are both in `test` and in `lists`."""
    discounts, user_ndcgs = 1 / np.log2(np.arange(n) + 2), []
    for user, relevant in group_items(test).items():
        if user in lists:
            dcg = sum(discount for discount, item in zip(discounts, lists[user], strict=False) if item in relevant)
            user_ndcgs.append(dcg / discounts[: len(relevant)].sum())
    return float(np.mean(user_ndcgs))


def fit_recommender(train: pd.DataFrame, **options: Any) -> Any:
    start = time.process_time()
    model = graphsvd.recommend(train, threads=1, **options)
    print(f"  {time.process_time() - start:.1f} CPU seconds: {model.setting}", flush=True)
    return model


def rank_by_model(model: Any, item_type: type = int, **options: Any) -> Lists:
    items = np.concatenate([batch.items for batch in model.top_all(LIST_LENGTH, **options)])
    item_ids = np.array([*map(item_type, model.item_ids.tolist())])
    return dict(zip(map(int, model.user_ids), item_ids[items].tolist(), strict=True))


def rank_by_popularity(train: pd.DataFrame, weights: Any = 1.0) -> Lists:
    order = train.assign(weight=weights).groupby("item").weight.sum().sort_values(ascending=False).index.tolist()
    return {
        user: [item for item in order[: LIST_LENGTH + len(known)] if item not in known]
        for user, known in group_items(train).items()
    }


def rank_by_inner_product(
    user_ids: np.ndarray, item_ids: np.ndarray, U: np.ndarray, V: np.ndarray, train: pd.DataFrame
) -> Lists:
    """Return what an exact vector index would, without the items in `train`."""
    known_items, lists = group_items(train), {}
    item_indices = {item: index for index, item in enumerate(item_ids.tolist())}
    for start in range(0, len(U), USERS_PER_BATCH):
        batch = slice(start, start + USERS_PER_BATCH)
        for user, scores in zip(user_ids[batch].tolist(), U[batch] @ V.T, strict=True):
            scores[[item_indices[item] for item in known_items[user]]] = -np.inf
            best = np.argpartition(scores, -LIST_LENGTH)[-LIST_LENGTH:]
            lists[user] = item_ids[best[np.argsort(-scores[best])]].tolist()
    return lists


def rank_by_ease(train: pd.DataFrame, penalty: float) -> Lists:
    """EASE (Steck, 2019) on binary data, computed from the users' Gram matrix with the Woodbury identity."""
    (user_ids, rows), (item_ids, columns) = (np.unique(train[name], return_inverse=True) for name in COLUMNS[:2])
    X = sp.coo_array((np.ones(len(train), np.float32), (rows, columns))).toarray()
    gram = X @ X.T
    W = np.linalg.solve(gram + penalty * np.eye(len(gram), dtype=np.float32), X)
    return rank_by_inner_product(user_ids, item_ids, gram, (W / (1 - (X * W).sum(axis=0))).T, train)


def compute_decay(times: pd.Series, half_life_days: float) -> pd.Series:
    return 0.5 ** ((times.max() - times) / (half_life_days * SECONDS_PER_DAY))


def measure_ranking(train: pd.DataFrame, test: pd.DataFrame, quick: bool, max_disliked_rating: float = 0) -> Figures:
    model = fit_recommender(train)
    lists = rank_by_model(model)
    figures = {"NDCG@20": compute_ndcg(lists, test), "popularity": compute_ndcg(rank_by_popularity(train), test)}
    if quick:
        return figures
    other_lists = rank_by_model(fit_recommender(train, seed=1))
    shared_counts = [len({*lists[user][:10]} & {*other_lists[user][:10]}) for user in lists]
    figures["top 10 shared with another seed"] = float(np.mean(shared_counts)) / 10
    ids, vectors = (
        (model.user_ids.astype(int), model.item_ids.astype(int)),
        (model.user_vectors(), model.item_vectors()),
    )
    figures["vectors alone"] = compute_ndcg(rank_by_inner_product(*ids, *vectors, train), test)
    if max_disliked_rating:
        unrated_lists = rank_by_model(fit_recommender(train[["user", "item"]]))
        is_dislike = test.rating <= max_disliked_rating
        dislikes = group_items(test[is_dislike])
        figures["NDCG@20, ratings withheld"] = compute_ndcg(unrated_lists, test)
        for suffix, ranking in ("", lists), (", ratings withheld", unrated_lists):
            figures[f"NDCG@20 without dislikes{suffix}"] = compute_ndcg(ranking, test[~is_dislike])
            listed_dislikes = (items & {*ranking.get(user, ())} for user, items in dislikes.items())
            figures[f"dislikes listed{suffix}"] = sum(map(len, listed_dislikes))
    return figures


def measure_ratings(train: pd.DataFrame, test: pd.DataFrame, quick: bool, max_disliked_rating: float) -> Figures:
    errors = graphsvd.predict(train).ratings(test.user, test.item) - test.rating.to_numpy()
    return measure_ranking(train, test, quick, max_disliked_rating) | {"RMSE": float(np.sqrt(np.mean(errors**2)))}


def measure_against_ease(train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    rankings = {"recommend": rank_by_model(fit_recommender(train))}
    rankings |= {f"EASE with penalty {penalty}": rank_by_ease(train, penalty) for penalty in EASE_PENALTIES}
    return {
        f"NDCG@{n}, {name}": compute_ndcg(lists, test, n)
        for n in (SHORT_LIST_LENGTH, LIST_LENGTH)
        for name, lists in rankings.items()
    }


def measure_time_split(ratings: pd.DataFrame) -> Figures:
    ordered = ratings.sort_values("timestamp", kind="stable")
    train, test = ordered.iloc[: len(ordered) * 4 // 5], ordered.iloc[len(ordered) * 4 // 5 :]
    rankings = {
        "NDCG@10": rank_by_model(fit_recommender(train, split="time")),
        "popularity": rank_by_popularity(train),
        "trending": rank_by_popularity(train, compute_decay(train.timestamp, MOVIE_TREND_DAYS)),
    }
    return {name: compute_ndcg(lists, test, SHORT_LIST_LENGTH) for name, lists in rankings.items()}


def measure_retail(path: Path) -> Figures:
    """The model gets the raw lines. The test is what returning customers bought from RETAIL_TEST_START on."""
    lines = pd.read_csv(path, dtype={"InvoiceNo": str, "StockCode": str}, parse_dates=["InvoiceDate"])
    model = fit_recommender(lines[lines.InvoiceDate < RETAIL_TEST_START])
    lines = lines[lines.CustomerID.notna() & (lines.Quantity > 0)]
    seconds = (lines.InvoiceDate - lines.InvoiceDate.min()).dt.total_seconds()
    purchases = pd.DataFrame({"user": lines.CustomerID.astype(int), "item": lines.StockCode, "timestamp": seconds})
    train, test = purchases[lines.InvoiceDate < RETAIL_TEST_START], purchases[lines.InvoiceDate >= RETAIL_TEST_START]
    test = test[test.user.isin(train.user)]
    pairs = ["user", "item"]
    new_items = test[~pd.MultiIndex.from_frame(test[pairs]).isin(pd.MultiIndex.from_frame(train[pairs]))]

    trend_weights = compute_decay(train.timestamp, RETAIL_TREND_DAYS)
    trend_gains = (trend_weights.groupby(train.item).transform("sum") + 1) ** RETAIL_TREND_POWER
    scored = train.assign(score=compute_decay(train.timestamp, RETAIL_HISTORY_DAYS) * trend_gains)
    scores = scored.groupby(pairs, as_index=False).score.sum().sort_values("score", ascending=False)
    history_lists = scores.groupby("user").item.agg(list).to_dict()
    cases = {
        "new items": (rank_by_model(model, str), new_items),
        "new items, trending": (rank_by_popularity(train, trend_weights), new_items),
        "with repeats": (rank_by_model(model, str, repeats=True), test),
        "with repeats, own history": (history_lists, test),
    }
    return {f"NDCG@10, {name}": compute_ndcg(*case, SHORT_LIST_LENGTH) for name, case in cases.items()}


def average_over_splits(ratings: pd.DataFrame, split_count: int, measure: Callable[..., Figures]) -> Figures:
    """Return the mean of each figure over random 80/20 splits."""
    figures = defaultdict(list)
    for seed in range(split_count):
        is_test = np.random.default_rng(seed).permutation(len(ratings)) < len(ratings) // 5
        for name, value in measure(ratings[~is_test], ratings[is_test]).items():
            figures[name].append(value)
    return {name: float(np.mean(values)) for name, values in figures.items()}


def read_gowalla(directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    train = sp.load_npz(directory / "s_adj_mat.npz").tocsr()[:GOWALLA_USER_COUNT, GOWALLA_USER_COUNT:].tocoo()
    lines = [[*map(int, line.split())] for line in (directory / "test.txt").read_text().splitlines()]
    test = [(user, item) for user, *items in lines for item in items]
    return pd.DataFrame({"user": train.row, "item": train.col}), pd.DataFrame(test, columns=COLUMNS[:2])


def read_numeric_table(path: Path) -> pd.DataFrame:
    rows = [re.split(r"::|[,\s]", line) for line in path.read_text().splitlines() if line[:1].isdigit()]
    frame = pd.DataFrame(np.array(rows, float), columns=COLUMNS[: len(rows[0])])
    return frame.astype({"user": int, "item": int})


def print_figures(title: str, figures: Figures) -> None:
    print(title, *(f"    {name}: {value:.4f}" for name, value in figures.items()), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "gowalla", "lastfm", "movielens", "movietweetings", "few-users", "retail":
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--splits", type=int, default=3, help="the number of random splits to average")
    parser.add_argument("--quick", action="store_true", help="skip the second seed, the vectors and the dislikes")
    args = parser.parse_args()

    if args.gowalla:
        print_figures("Gowalla", measure_ranking(*read_gowalla(args.gowalla), args.quick))
    if args.lastfm:
        train, test = (read_numeric_table(args.lastfm / name) for name in ("data1.txt", "test1.txt"))
        print_figures("Last.fm", measure_ranking(train, test, args.quick))
    for title, path, max_disliked in ("MovieLens", args.movielens, 2), ("MovieTweetings", args.movietweetings, 2.5):
        if path:
            measure = partial(measure_ratings, quick=args.quick, max_disliked_rating=max_disliked)
            print_figures(f"{title}, random 80/20", average_over_splits(read_numeric_table(path), args.splits, measure))
    if args.movietweetings:
        figures = measure_time_split(read_numeric_table(args.movietweetings))
        print_figures("MovieTweetings, the last fifth by time", figures)
    if args.few_users:
        figures = average_over_splits(read_numeric_table(args.few_users), args.splits, measure_against_ease)
        print_figures("Few users, random 80/20", figures)
    if args.retail:
        print_figures("Online Retail", measure_retail(args.retail))


if __name__ == "__main__":
    main()
