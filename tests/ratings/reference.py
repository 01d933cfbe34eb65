"""Test data, and an evaluation in plain NumPy that shares no code with the package."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

START_TIME = 1_600_000_000
SECONDS_PER_DAY = 86_400


def read_movietweetings(shared_data):
    lines = (shared_data / "movietweetings" / "ratings.dat").read_text().split()
    users, items, values, _ = np.array([line.split("::") for line in lines]).T
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in (users, items))
    return sp.coo_array((values.astype(float), (rows, columns)))


def select_entries(A, mask):
    return sp.coo_array((A.data[mask], (A.row[mask], A.col[mask])), A.shape)


def extract_core(A, min_degree=15):
    """Drop users and items with fewer than `min_degree` ratings until none is left."""
    while not (mask := np.minimum(np.bincount(A.row)[A.row], np.bincount(A.col)[A.col]) >= min_degree).all():
        A = select_entries(A, mask)
    return sp.coo_array((A.data, [np.unique(indices, return_inverse=True)[1] for indices in A.coords]))


def create_ratings(user_count=400, item_count=300, rank=5, density=0.2, noise=0.5, seed=0):
    """Return ratings made of biases, a low-rank term of variance 1, and noise."""
    rng = np.random.default_rng(seed)
    full = rng.normal(size=(user_count, rank)) @ rng.normal(size=(rank, item_count)) / rank**0.5
    full += 3 + rng.normal(0, 0.5, (user_count, 1)) + rng.normal(0, 0.5, item_count) + rng.normal(0, noise, full.shape)
    observed = np.nonzero(rng.random(full.shape) < density)
    return sp.coo_array((full[observed], observed), full.shape)


def create_clicks(user_count=600, item_count=400, rank=8, items_per_user=40, seed=0):
    """Each user draws distinct items from a softmax of low-rank affinity plus popularity."""
    rng = np.random.default_rng(seed)
    affinity = 2 * rng.normal(size=(user_count, rank)) @ rng.normal(size=(rank, item_count)) / rank**0.5
    logits = affinity + rng.normal(size=item_count)
    columns = np.argsort(logits + rng.gumbel(size=logits.shape))[:, -items_per_user:].ravel()
    return sp.coo_array((np.ones(len(columns)), (np.arange(user_count).repeat(items_per_user), columns)), logits.shape)


def create_purchases(user_count=90, events_per_user=24, seed=0):
    """Return 100 days of purchases. User u buys the 20 items of group u % 3, and one of them half of the time."""
    rng = np.random.default_rng(seed)
    users = np.arange(user_count).repeat(events_per_user)
    items = np.where(rng.random(len(users)) < 0.5, users % 20, rng.integers(20, size=len(users)))
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"g{user % 3}_{item}" for user, item in zip(users, items, strict=True)],
            "quantity": rng.integers(1, 10, len(users)),
            "timestamp": START_TIME + rng.integers(100 * SECONDS_PER_DAY, size=len(users)),
        }
    )


def split_randomly(A, seed):
    is_test = np.random.default_rng(seed).permutation(A.nnz) < A.nnz // 5
    return select_entries(A, ~is_test), select_entries(A, is_test)


def group_items(users, items):
    items_by_user = {}
    for user, item in zip(users.tolist(), items.tolist(), strict=True):
        items_by_user.setdefault(user, set()).add(item)
    return items_by_user


def compute_recall_and_ndcg(lists, users, items):
    """Return the means over the users of these test pairs. `lists[user]` holds ten items, best first."""
    metrics = []
    for user, relevant in group_items(users, items).items():
        hit_ranks = np.array([rank for rank, item in enumerate(lists[user]) if item in relevant])
        ideal_dcg = np.sum(1 / np.log2(np.arange(min(len(relevant), 10)) + 2))
        metrics.append((len(hit_ranks) / len(relevant), np.sum(1 / np.log2(hit_ranks + 2)) / ideal_dcg))
    return np.mean(metrics, axis=0)


def rank_by_model(model):
    return np.concatenate([batch.items for batch in model.top_all(10)]).tolist()


def rank_by_popularity(train):
    order, known_items = np.argsort(-np.bincount(train.col), kind="stable").tolist(), group_items(*train.coords)
    histories = (known_items.get(user, ()) for user in range(train.shape[0]))
    return [[item for item in order[: 10 + len(known)] if item not in known][:10] for known in histories]


def compute_rmse(model, test):
    return np.sqrt(np.mean((model.ratings(test.row, test.col) - test.data) ** 2))


def get_items(scored_items):
    return [item for item, _ in scored_items]


def get_history(model):
    """Return the model's stored value of each (user, item)."""
    A = model._state.history.matrix.tocoo()
    return dict(
        zip(zip(model.user_ids[A.row].tolist(), model.item_ids[A.col].tolist(), strict=True), A.data, strict=True)
    )
