"""A completed ratings matrix, made of biases and a low-rank term."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import norm

from graphsvd.backends.cpu.runtime import threads
from graphsvd.ratings.biases import Biases
from graphsvd.ratings.lookup import UNKNOWN_INDEX
from graphsvd.ratings.table import InteractionTable


@dataclass(frozen=True, eq=False)
class Completion:
    """rating = biases + scale_factor · user_factors[user] · item_factors[item], clipped to [lowest, highest]."""

    biases: Biases
    user_factors: np.ndarray
    item_factors: np.ndarray
    scale_factor: float
    lowest: float
    highest: float

    @classmethod
    def fit_biases(cls, ratings: InteractionTable, damping_index: int) -> tuple[Self, Any]:
        """Return the model without factors, and the matrix of its residuals divided by `scale_factor`."""
        A, biases = ratings.matrix, Biases.from_ratings(ratings, damping_index)
        residuals = A.data - biases.predict_ratings(ratings.rows, A.indices)
        scale_factor = float(np.abs(residuals).max()) or 1.0
        user_factors, item_factors = (np.empty((size, 0), np.float32) for size in A.shape)
        model = cls(biases, user_factors, item_factors, scale_factor, float(A.data.min()), float(A.data.max()))
        return model, ratings.create_matrix(residuals / scale_factor)

    @property
    def rank(self) -> int:
        return self.user_factors.shape[1]

    def replace_factors(self, user_factors: np.ndarray, item_factors: np.ndarray) -> Self:
        return replace(self, user_factors=user_factors, item_factors=item_factors)

    def select_users(self, rows: np.ndarray) -> Self:
        biases = replace(self.biases, users=self.biases.users[rows])
        return replace(self, biases=biases, user_factors=self.user_factors[rows])

    def select_items(self, columns: np.ndarray) -> Self:
        biases = replace(self.biases, items=self.biases.items[columns])
        return replace(self, biases=biases, item_factors=self.item_factors[columns])

    def predict_ratings(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the rating of each (row, column). UNKNOWN_INDEX stands for a zero bias and zero factors."""
        predicted = np.empty(len(rows))

        def predict_range(span: slice) -> None:
            users, items = rows[span], columns[span]
            has_user, has_item = users != UNKNOWN_INDEX, items != UNKNOWN_INDEX
            products = np.einsum("ij,ij->i", self.user_factors[users], self.item_factors[items]).astype(float)
            biases = self.biases.users[users] * has_user + self.biases.items[items] * has_item
            predicted[span] = self.biases.mean + biases + self.scale_factor * products * (has_user & has_item)

        threads.map_ranges(predict_range, len(rows), 8 * self.rank + 64)
        return predicted.clip(self.lowest, self.highest, out=predicted)

    def compute_rmse(self, ratings: InteractionTable) -> float:
        """`ratings` has this model's numbering. Its users and items past the model's own count as unknown."""
        A = ratings.matrix
        rows = np.where(ratings.rows < len(self.user_factors), ratings.rows, UNKNOWN_INDEX)
        columns = np.where(A.indices < len(self.item_factors), A.indices, UNKNOWN_INDEX)
        return float(norm(self.predict_ratings(rows, columns) - A.data) / np.sqrt(max(1, A.nnz)))
