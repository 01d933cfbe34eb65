"""`predict`, and the model that it returns."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import scipy.sparse as sp

from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments
from graphsvd.ratings import fold_in, queries, serialization
from graphsvd.ratings.biases import DAMPINGS, Biases
from graphsvd.ratings.completion import Completion
from graphsvd.ratings.completion_tuning import fit_completion, tune_completion
from graphsvd.ratings.fold_in import Regularisation
from graphsvd.ratings.holdout import create_test_split, create_validation_split
from graphsvd.ratings.lookup import IdLookup
from graphsvd.ratings.priors import DEGREE_FEATURE_COUNT
from graphsvd.ratings.progress import track_fit
from graphsvd.ratings.restrictions import find_remaining_indices
from graphsvd.ratings.sources import read_interactions
from graphsvd.ratings.table import InteractionTable
from graphsvd.storage import archive
from graphsvd.storage.atomic import PathLike

# The factors of a vertex are one SIMD vector, and wider vectors take too long to compile.
MAX_K = 512
NO_HISTORY_CAUSE = "this predictor was saved by graphsvd 0.2 or earlier, without its training ratings"


@dataclass(frozen=True)
class PredictionQuality:
    """Root mean squared errors over `ratings` held-out ratings, without the `excluded_pairs` that were trained on."""

    rmse: float
    biases_rmse: float
    ratings: int
    excluded_pairs: int = 0


@dataclass(frozen=True, eq=False)
class _PredictorState:
    """Everything that an update replaces. A query reads it once, so it can run while another thread updates.

    If `has_history` is False, `history` holds only the ids.
    """

    model: Completion
    regularisation: Regularisation
    history: InteractionTable
    has_history: bool = True

    @cached_property
    def users(self) -> IdLookup:
        return IdLookup(self.history.user_ids)

    @cached_property
    def items(self) -> IdLookup:
        return IdLookup(self.history.item_ids)

    def find_pairs(self, users: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = self.users.find_indices(queries.parse_ids(users))
        columns = self.items.find_indices(queries.parse_ids(items))
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise InputError(f"there are {len(rows):,} users and {len(columns):,} items, which do not make pairs")
        rows, columns = np.broadcast_arrays(rows, columns)
        return rows, columns

    def read_aligned(self, data: Any, reading: Mapping[str, Any]) -> InteractionTable:
        return read_interactions(data, "ratings", reading).align_to_model(self.history, self.users, self.items)


class Predictor:
    """Predicts ratings. `quality` is None if no rating was held out."""

    KIND: ClassVar[str] = "predictor"

    def __init__(self, state: _PredictorState, quality: PredictionQuality | None) -> None:
        self._state, self.quality = state, quality

    def __repr__(self) -> str:
        sizes = f"{len(self.user_ids):,} users, {len(self.item_ids):,} items"
        return f"Predictor({sizes}, k={self.k}, shrinkage={self.shrinkage})"

    @property
    def completion(self) -> Completion:
        return self._state.model

    @property
    def user_ids(self) -> np.ndarray:
        return self._state.history.user_ids

    @property
    def item_ids(self) -> np.ndarray:
        return self._state.history.item_ids

    @property
    def k(self) -> int:
        """The number of factors that remain after shrinkage."""
        return self.completion.rank

    @property
    def shrinkage(self) -> float | None:
        """The weight of the nuclear norm, or None if the biases alone did best."""
        return self._state.regularisation.shrinkage

    def ratings(self, users: Any, items: Any) -> np.ndarray:
        """Return the rating of each (user, item). A single user or item is paired with every element of the other list.

        An unknown user or item has no bias and no factors, so only the other's bias is used.
        """
        state = self._state
        return state.model.predict_ratings(*state.find_pairs(users, items))

    def ratings_for(self, rated: Any, items: Any) -> np.ndarray:
        """Return a new user's rating of each of `items`. `rated` is a dict, Series or sparse row of known ratings."""
        state = self._state
        row, has_values = queries.parse_baskets(state.items, rated)
        if not has_values or row.shape[0] != 1:
            raise InputError("rated must be one user's ratings, as a dict, a Series or a sparse row")
        columns = state.items.find_indices(queries.parse_ids(items))
        return fold_in.fit_users(state.model, state.regularisation, row).predict_ratings(0 * columns, columns)

    def find_pairs(self, users: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's indices into `user_ids` and `item_ids`, with −1 for an unknown id."""
        return self._state.find_pairs(users, items)

    def update(self, ratings: Any, **reading: Unpack[ReadOptions]) -> Self:
        """Add ratings of any users and items, given as to `predict`. Changes this model and returns it.

        The users and items that they name are refitted, while all others stay fixed.
        """
        if isinstance(ratings, list) and not ratings:
            return self
        state = self._state
        added = state.read_aligned(ratings, reading)
        if state.has_history:
            history = state.history.append_entries(added)
            model, regularisation = fold_in.apply_ratings(
                state.model, state.regularisation, state.history, history, added
            )
            self._state = _PredictorState(model, regularisation, history)
            return self
        new_rows = added.matrix[len(state.users) :, : len(state.items)]
        if skipped_count := added.pair_count - new_rows.nnz:
            message = f"left out {skipped_count:,} rating(s) by known users or of unknown items, which need a refit"
            warnings.warn(f"{message}: {NO_HISTORY_CAUSE}", stacklevel=2)
        model = fold_in.append_users(state.model, state.regularisation, new_rows)
        self._state = replace(state, model=model, history=state.history.append_users(added.user_ids))
        return self

    def remove_users(self, users: Any) -> Self:
        """Delete these users' ids, ratings, biases and factors. Changes this model and returns it."""
        state = self._state
        rows = find_remaining_indices(state.users, users, "user")
        self._state = replace(state, model=state.model.select_users(rows), history=state.history.select_users(rows))
        return self

    def remove_items(self, items: Any) -> Self:
        """Delete these items' ids, ratings, biases and factors. Changes this model and returns it."""
        state = self._state
        columns = find_remaining_indices(state.items, items, "item")
        self._state = replace(
            state,
            model=state.model.select_items(columns),
            regularisation=state.regularisation.select_items(columns),
            history=state.history.select_items(columns),
        )
        return self

    def evaluate(self, test: Any, **reading: Unpack[ReadOptions]) -> PredictionQuality:
        """Measure the errors on `test`, given as to `predict`. Pairs that were trained on are left out and counted."""
        state = self._state
        held_out = state.read_aligned(test, reading)
        is_known = state.history.find_pairs(held_out) >= 0
        if is_known.all():
            raise InputError(
                f"all {held_out.pair_count:,} test pairs are in the training data, so none can be measured"
            )
        if not state.has_history:
            warnings.warn(f"test pairs that were trained on cannot be left out: {NO_HISTORY_CAUSE}", stacklevel=2)
        quality = _measure_quality(state.model, held_out.select_pairs(~is_known))
        return replace(quality, excluded_pairs=int(is_known.sum()))

    def save(self, path: PathLike) -> None:
        """Write one .npz file that `graphsvd.load` opens. It includes the training ratings."""
        state = self._state
        model, regularisation = state.model, state.regularisation
        values = {
            "user_ids": state.history.user_ids,
            "item_ids": state.history.item_ids,
            "mean": model.biases.mean,
            "user_biases": model.biases.users,
            "item_biases": model.biases.items,
            "user_factors": model.user_factors,
            "item_factors": model.item_factors,
            "unit": model.scale_factor,
            "lowest": model.lowest,
            "highest": model.highest,
            "shrinkage": regularisation.shrinkage,
            "damping": regularisation.user_damping,
            "item_damping": regularisation.item_damping,
            "item_codes": regularisation.item_codes,
            "coefficients": regularisation.coefficients,
        }
        if state.has_history:
            values |= serialization.encode_table(state.history)
        archive.save_archive(path, self.KIND, values | (vars(self.quality) if self.quality else {}))

    @classmethod
    def from_archive(cls, values: Mapping[str, Any]) -> Self:
        user_ids, item_ids = values["user_ids"], values["item_ids"]
        biases = Biases(values["mean"], values["user_biases"], values["item_biases"])
        factors = values["user_factors"], values["item_factors"]
        model = Completion(biases, *factors, values["unit"], values["lowest"], values["highest"])
        for role in "user", "item":
            size = len(values[f"{role}_ids"])
            if values[f"{role}_factors"].shape != (size, model.rank) or len(values[f"{role}_biases"]) != size:
                raise InputError("the saved predictor is damaged: its arrays differ in size")

        # Version 1 has no priors and no damping. Versions 1 and 2 have no item damping and no history.
        user_damping, item_damping = DAMPINGS[0].tolist()
        item_codes, coefficients = np.empty((len(item_ids), 0)), np.zeros((DEGREE_FEATURE_COUNT, model.rank))
        if values["version"] > 1:
            user_damping, item_codes, coefficients = values["damping"], values["item_codes"], values["coefficients"]
        item_damping = values.get("item_damping", item_damping)
        regularisation = Regularisation(values.get("shrinkage"), user_damping, item_damping, item_codes, coefficients)
        if has_history := "seen_offsets" in values:
            history = serialization.decode_table(values)
        else:
            history = InteractionTable(sp.csr_array((len(user_ids), len(item_ids))), user_ids, item_ids)
        quality = None
        if "rmse" in values:
            quality = PredictionQuality(values["rmse"], values["biases_rmse"], values["ratings"])
        return cls(_PredictorState(model, regularisation, history, has_history), quality)


def predict(
    ratings: Any,
    *,
    k: int | None = None,
    shrinkage: float | None = None,
    split: str | None = None,
    holdout: float = 0.2,
    threads: int | None = None,
    seed: Any = 0,
    progress: bool | None = None,
    **reading: Unpack[ReadOptions],
) -> Predictor:
    """Fit a model that predicts ratings from user and item biases and a low-rank term.

    Args:
        k: the maximum number of factors. The default is 32, or 64 or 128 if that does better on a validation split.
        shrinkage: the weight of the nuclear norm, in the unit of the ratings. By default it is chosen on that split.
        split: "random", which is the default, or "time", which holds out the latest ratings.

    The other arguments are those of `recommend`.
    """
    k = None if k is None else arguments.check_integer("k", k, 1, MAX_K)
    if shrinkage is not None and not (isinstance(shrinkage, Real) and 0 < float(shrinkage) < np.inf):
        raise InputError(f"shrinkage must be a positive number, not {shrinkage!r}")
    shrinkage = None if shrinkage is None else float(shrinkage)
    rng, by_time = arguments.create_generator(seed), split == "time"
    with track_fit(threads, progress) as report_stage:
        table = read_interactions(ratings, "ratings", reading, by_time).merge_pairs(is_additive=False)
        test_split = create_test_split(table, "random" if split is None else split, holdout, rng)
        validation_split = create_validation_split(test_split, by_time, rng)
        setting, model = tune_completion(validation_split, k, shrinkage, rng, report_stage)
        del validation_split
        quality = None
        if test_split.held_out.pair_count:
            report_stage("measuring on the held-out ratings")
            model = fit_completion(test_split.train, setting, model, rng).model
            quality = _measure_quality(model, test_split.held_out)
        del test_split
        report_stage("fitting all ratings")
        model, regularisation = fit_completion(table, setting, model, rng)
    history = deepcopy(replace(table))  # The model must not share arrays with the caller's matrix.
    return Predictor(_PredictorState(model, regularisation, history), quality)


def _measure_quality(model: Completion, held_out: InteractionTable) -> PredictionQuality:
    bias_model = model.replace_factors(model.user_factors[:, :0], model.item_factors[:, :0])
    return PredictionQuality(model.compute_rmse(held_out), bias_model.compute_rmse(held_out), held_out.pair_count)
