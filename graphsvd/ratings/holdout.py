"""Split interactions into training data, validation data for tuning, and test data for the reported quality."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from graphsvd.errors import InputError
from graphsvd.ratings.table import InteractionTable

SPLIT_METHODS = ("random", "time")
# The validation set is this fraction of the entries that are not test data.
VALIDATION_FRACTION = 0.15
# A larger validation set would not change a choice, and its entries are more useful in the fit.
MAX_VALIDATION_COUNT = 500_000


@dataclass(frozen=True, eq=False)
class Split:
    """A model is fitted on `train` and measured on `held_out`. A pair with several events can be in both."""

    train: InteractionTable
    held_out: InteractionTable

    @classmethod
    def from_table(cls, table: InteractionTable, count: int, by_time: bool, rng: np.random.Generator) -> Self:
        """Hold out `count` entries: the latest with ties broken at random, or else a random sample."""
        times = table.entry_times
        if by_time and times is not None and count:
            shuffled = rng.permutation(table.entry_count)
            chosen = shuffled[np.argpartition(times[shuffled], -count)[-count:]]
        else:
            chosen = rng.choice(table.entry_count, count, replace=False, shuffle=False)
        is_held_out = np.zeros(table.entry_count, bool)
        is_held_out[chosen] = True
        return cls(table.select_entries(~is_held_out), table.select_entries(is_held_out))


def create_test_split(table: InteractionTable, method: str, holdout: float, rng: np.random.Generator) -> Split:
    if method not in SPLIT_METHODS:
        raise InputError(f"split must be 'random' or 'time', not {method!r}")
    if not (isinstance(holdout, Real) and 0 <= holdout < 1):
        raise InputError(f"holdout must be a fraction of at least 0 and less than 1, not {holdout!r}")
    if method == "time" and table.times is None:
        raise InputError("a split by time needs a time for each rating, and these have none")
    return Split.from_table(table, int(holdout * table.entry_count), method == "time", rng)


def create_validation_split(test_split: Split, by_time: bool, rng: np.random.Generator) -> Split:
    """Split the training side again, so that tuning never sees the test data."""
    count = min(int(VALIDATION_FRACTION * test_split.train.entry_count), MAX_VALIDATION_COUNT)
    return Split.from_table(test_split.train, count, by_time, rng)
