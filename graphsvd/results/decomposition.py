"""The base class of results, which provides printing, saving and labelled tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from graphsvd.errors import InputError, require_extra
from graphsvd.inputs.devices import copy_to_host
from graphsvd.results.summary import Summary
from graphsvd.storage import archive, ids
from graphsvd.storage.atomic import PathLike

if TYPE_CHECKING:
    import pandas as pd

# An integer that fits in 64 bits and converts back to the same text. For example, "007" does not match.
CANONICAL_INTEGER_PATTERN = r"^(0|-?[1-9][0-9]{0,17})$"


class LabelledTable(NamedTuple):
    """A matrix with a name for each column, and a label for each row. `index_name` is the heading of the labels."""

    index_name: str
    labels: np.ndarray
    column_names: list[str]
    values: np.ndarray

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, row_ids: np.ndarray | None) -> Self:
        """Create a table with a column for each vector. Rows without ids are numbered from 0."""
        column_names = [f"component_{number}" for number in range(1, vectors.shape[1] + 1)]
        if row_ids is None:
            return cls("index", np.arange(len(vectors)), column_names, vectors)
        return cls("id", row_ids, column_names, vectors)

    @classmethod
    def from_spectrum(cls, **columns: np.ndarray) -> Self:
        """Create a table with a row for each component, numbered from 1. The first column must be the spectrum."""
        values = np.column_stack(list(columns.values()))
        return cls("component", np.arange(1, len(values) + 1), list(columns), values)


class Decomposition(ABC):
    """Subclasses are frozen dataclasses whose fields are arrays, numbers and strings."""

    KIND: ClassVar[str]  # This identifies the class in a saved file.
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @abstractmethod
    def _create_summary(self) -> Summary: ...

    @abstractmethod
    def create_export_tables(self) -> dict[str, LabelledTable]:
        """Return the tables that `-o NAME.csv` writes, as NAME.KEY.csv. The key "" is written as NAME.csv."""

    def __repr__(self) -> str:
        return self._create_summary().format_text()

    def _repr_html_(self) -> str:
        return self._create_summary().format_html()

    def to_host(self) -> Self:
        """Return this result with NumPy arrays in place of CuPy arrays. Arrays that are on the host are not copied."""
        return replace(self, **{field.name: copy_to_host(getattr(self, field.name)) for field in fields(self)})

    def save(self, path: PathLike) -> None:
        """Write one .npz file, which both `graphsvd.load` and `numpy.load` can open."""
        archive.save_archive(path, self.KIND, self.to_host()._to_archive())

    def _to_archive(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_archive(cls, values: Mapping[str, Any]) -> Self:
        """Restore a saved result. A field whose default is None may be absent from the file."""
        optional_names = {field.name for field in fields(cls) if field.default is None}
        names = [field.name for field in fields(cls)]
        return cls(**{name: values.get(name) if name in optional_names else values[name] for name in names})


def create_frame(name: str, table_factories: Mapping[str, Callable[[], LabelledTable]]) -> "pd.DataFrame":
    """Return a copy of the table with this name as a pandas frame."""
    if not isinstance(name, str) or name not in table_factories:
        raise InputError(f"the frame's name must be one of {', '.join(map(repr, table_factories))}, not {name!r}")
    with require_extra("pandas"):
        import pandas as pd

    table = table_factories[name]()
    index = pd.Index(_restore_integer_ids(table.labels), name=None if table.index_name == "index" else table.index_name)
    return pd.DataFrame(table.values, index=index, columns=table.column_names, copy=True)


def _restore_integer_ids(row_ids: np.ndarray) -> np.ndarray:
    """Convert string ids to integers if all of them are integers, so that the frame joins with the input frame."""
    if row_ids.dtype.kind not in "TU":
        return row_ids
    import pyarrow.compute as pc

    if pc.all(pc.match_substring_regex(ids.to_arrow_strings(row_ids), CANONICAL_INTEGER_PATTERN)).as_py():
        return row_ids.astype(np.int64)
    return row_ids.astype(object)
