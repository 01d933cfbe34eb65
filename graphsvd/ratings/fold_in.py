"""Fit the biases and factors of some users or items by ridge regression, while the other side stays fixed."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from graphsvd.ratings import priors
from graphsvd.ratings.completion import Completion
from graphsvd.ratings.soft_impute import MAX_SHRINKAGE, MIN_SHRINKAGE
from graphsvd.ratings.table import InteractionTable


@dataclass(frozen=True, eq=False)
class Regularisation:
    """The regularisation of the fit, which later ratings are fitted with too.

    Attributes:
        shrinkage: λ in the unit of the ratings, or None if the model has no factors.
        item_codes, coefficients: these give a user's prior mean, as `priors` describes.
    """

    shrinkage: float | None
    user_damping: float
    item_damping: float
    item_codes: np.ndarray
    coefficients: np.ndarray

    def select_items(self, columns: np.ndarray) -> Self:
        return replace(self, item_codes=self.item_codes[columns])

    def compute_ridge(self, model: Completion) -> float:
        return float(np.clip((self.shrinkage or np.inf) / model.scale_factor, MIN_SHRINKAGE, MAX_SHRINKAGE))


def fit_users(model: Completion, regularisation: Regularisation, ratings: Any) -> Completion:
    """Return a model with the same items whose users are the rows of the CSR matrix `ratings`."""
    residuals = ratings.data - model.biases.mean - model.biases.items[ratings.indices]
    user_biases, residuals = _fit_row_biases(ratings, residuals, regularisation.user_damping)
    pattern = sp.csr_array((np.ones(ratings.nnz), ratings.indices, ratings.indptr), ratings.shape)
    prior_means = priors.compute_features(pattern, regularisation.item_codes) @ regularisation.coefficients
    ridge = regularisation.compute_ridge(model)
    factors = _fit_row_factors(ratings, residuals / model.scale_factor, model.item_factors, prior_means, ridge)
    return replace(model, biases=replace(model.biases, users=user_biases), user_factors=factors)


def apply_ratings(
    model: Completion,
    regularisation: Regularisation,
    old: InteractionTable,
    merged: InteractionTable,
    added: InteractionTable,
) -> tuple[Completion, Regularisation]:
    """Refit the users and items that occur in `added`. `merged` is the history `old` with those ratings included."""
    user_count, item_count = merged.matrix.shape
    rows, columns = np.unique(added.rows), np.unique(added.matrix.indices)
    padded = replace(
        model,
        biases=replace(
            model.biases,
            users=_pad_rows(model.biases.users, user_count),
            items=_pad_rows(model.biases.items, item_count),
        ),
        user_factors=_pad_rows(model.user_factors, user_count),
        item_factors=_pad_rows(model.item_factors, item_count),
        lowest=min(model.lowest, float(merged.matrix.data.min())),
        highest=max(model.highest, float(merged.matrix.data.max())),
    )
    regularisation = replace(regularisation, item_codes=_pad_rows(regularisation.item_codes, item_count))
    item_prior_means = _recover_item_prior_means(padded, regularisation, _select_columns(old, columns), columns)

    # These are three half-steps of alternating least squares. They write to the copies that padding made.
    user_ratings = merged.select_users(rows).matrix
    _store_users(padded, rows, fit_users(padded, regularisation, user_ratings))
    _refit_items(padded, regularisation, _select_columns(merged, columns), columns, item_prior_means)
    _store_users(padded, rows, fit_users(padded, regularisation, user_ratings))
    return padded, regularisation


def append_users(model: Completion, regularisation: Regularisation, ratings: Any) -> Completion:
    """Return the model with one more user for each row of the CSR matrix `ratings`."""
    new = fit_users(model, regularisation, ratings)
    biases = replace(model.biases, users=np.concatenate([model.biases.users, new.biases.users]))
    return replace(model, biases=biases, user_factors=np.concatenate([model.user_factors, new.user_factors]))


def _store_users(model: Completion, rows: np.ndarray, fitted: Completion) -> None:
    model.biases.users[rows], model.user_factors[rows] = fitted.biases.users, fitted.user_factors


def _refit_items(
    model: Completion, regularisation: Regularisation, ratings: Any, columns: np.ndarray, prior_means: np.ndarray
) -> None:
    """`ratings` has a row for each of `columns`."""
    residuals = ratings.data - model.biases.mean - model.biases.users[ratings.indices]
    model.biases.items[columns], residuals = _fit_row_biases(ratings, residuals, regularisation.item_damping)
    ridge, targets = regularisation.compute_ridge(model), residuals / model.scale_factor
    model.item_factors[columns] = _fit_row_factors(ratings, targets, model.user_factors, prior_means, ridge)


def _recover_item_prior_means(
    model: Completion, regularisation: Regularisation, ratings: Any, columns: np.ndarray
) -> np.ndarray:
    """Return the prior means m for which the items' factors v are optimal: Bᵀ (r − B v) = λ (v − m).

    With these, an item whose ratings and users are unchanged keeps its factors, and a new item has m = 0.
    """
    ridge, prior_means = regularisation.compute_ridge(model), model.item_factors[columns].astype(float)
    for column, prior_mean, (start, stop) in zip(columns, prior_means, pairwise(ratings.indptr), strict=True):
        users = ratings.indices[start:stop]
        B = model.user_factors[users].astype(float)
        targets = (ratings.data[start:stop] - model.biases.predict_ratings(users, column)) / model.scale_factor
        prior_mean -= B.T @ (targets - B @ prior_mean) / ridge
    return prior_means


def _fit_row_biases(ratings: Any, residuals: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's damped mean residual, and the residuals without it."""
    degrees = np.diff(ratings.indptr)
    rows = np.repeat(np.arange(len(degrees)), degrees)
    biases = np.bincount(rows, residuals, len(degrees)) / (degrees + damping)
    return biases, residuals - biases[rows]


def _fit_row_factors(
    ratings: Any, targets: np.ndarray, other_factors: np.ndarray, prior_means: np.ndarray, ridge: float
) -> np.ndarray:
    """Minimise ‖targets − B x‖² + ridge · ‖x − prior mean‖² for each row, where B holds its neighbours' factors."""
    factors, penalty = prior_means.astype(float), ridge * np.eye(prior_means.shape[1])
    for x, (start, stop) in zip(factors, pairwise(ratings.indptr), strict=True):
        B = other_factors[ratings.indices[start:stop]].astype(float)
        x += np.linalg.solve(B.T @ B + penalty, B.T @ (targets[start:stop] - B @ x))
    return factors.astype(np.float32)


def _select_columns(table: InteractionTable, columns: np.ndarray) -> Any:
    """Return a CSR row of ratings for each of the sorted `columns`. Columns past the table's own are empty."""
    A = table.matrix
    widened = sp.csr_array((A.data, A.indices, A.indptr), (A.shape[0], max(A.shape[1], columns[-1] + 1)))
    return sp.csr_array(widened[:, columns].T)


def _pad_rows(array: np.ndarray, row_count: int) -> np.ndarray:
    """Return a copy with zero rows appended."""
    return np.concatenate([array, np.zeros((row_count - len(array), *array.shape[1:]), array.dtype)])
