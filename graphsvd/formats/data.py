"""The result of `read`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from graphsvd.errors import InputError
from graphsvd.formats.entries import EntryChunk
from graphsvd.formats.options import Column


@dataclass(frozen=True)
class EntryProvenance:
    """Facts about a list of entries that its matrix no longer shows. The defaults are used where they are unknown.

    Attributes:
        summed_duplicate_count: the number of entries that were added to an earlier entry of the same pair.
        has_values: False if the source lists only pairs, so that each entry had the value 1.
    """

    summed_duplicate_count: int = 0
    has_values: bool = True


@dataclass(frozen=True, eq=False)
class Data:
    """A matrix with the ids of its rows and columns.

    Attributes:
        stored: a NumPy array if the source is dense, and otherwise the same object as `matrix`.
        row_ids, column_ids: arrays of str, or None if the source has only indices. The ids of a list of entries are
            sorted and distinct. All others keep the source's order, and may repeat.
        description: how the source was read.
        duplicates: the number of entries that repeated an earlier pair.
        times: the time of each element of `matrix.data`. None unless times were requested and the source has them.
        summed: whether the values of a repeated pair were summed.
        lists_entries: whether a column that the source does not mention holds zeros. False for a dense table.
        has_values: False if the source lists only pairs, so that each entry had the value 1.
        value_name: the header of the value column of a list of entries, or "".
        dropped_count: the number of entries that were dropped because they lack an id.
        entries: the entries in the source's order, before repeated pairs were merged. None unless they were requested
            with `keep_entries` and a pair repeats.
    """

    stored: Any
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    description: str = ""
    duplicates: int = 0
    times: np.ndarray | None = None
    summed: bool = True
    lists_entries: bool = True
    has_values: bool = True
    column_reader: Callable[[Column], np.ndarray] | None = field(default=None, repr=False)
    value_name: str = ""
    dropped_count: int = 0
    entries: EntryChunk | None = field(default=None, repr=False)

    @cached_property
    def matrix(self) -> csr_array:
        """The matrix as canonical CSR, including the explicit zeros of a list of entries."""
        return csr_array(self.stored) if isinstance(self.stored, np.ndarray) else self.stored

    @property
    def origin(self) -> EntryProvenance:
        return EntryProvenance(self.duplicates if self.summed else 0, self.has_values)

    def text_column(self, column: Column) -> np.ndarray:
        """Return any column of a dense table, such as an omitted class label, as one str for each matrix row."""
        if self.column_reader is None:
            raise InputError(f"there is no column {column!r}: only a dense table has columns beside its matrix")
        return self.column_reader(column)
