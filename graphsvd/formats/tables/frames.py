"""Tables that are held in memory: pandas, and any object with Arrow's stream interface. A Series is one row."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsvd.formats.input_kinds import is_instance_of
from graphsvd.formats.tables import arrow_columns, columnar
from graphsvd.formats.tables.table_reader import ColumnGroups, get_sample_row_count


class FrameReader(columnar.TypedTableReader):
    """A segment is a slice of rows."""

    row_count: int

    def read_first_cells(self, index: int) -> Any:
        return self.read_arrays(slice(0, get_sample_row_count(len(self.names))), [index])[0]

    def iterate_segments(self, groups: ColumnGroups) -> Iterator[slice]:
        size = columnar.get_batch_row_count(groups)
        return (slice(start, start + size) for start in range(0, self.row_count, size))


class ArrowTableReader(FrameReader):
    def __init__(self, table: Any, name: str, description: str, in_memory: bool) -> None:
        """`in_memory` is False for a table that was loaded from a file."""
        range_index = columnar.find_range_index(table.schema, len(table))
        if range_index and not range_index.is_default:
            table = table.append_column(range_index.name, range_index.to_arrow(slice(None)))
        self.table, self.row_count, self.in_memory = table, len(table), in_memory
        is_numeric = [arrow_columns.is_number_type(field.type) for field in table.schema]
        super().__init__(name, description, table.schema.names, is_numeric, columnar.find_index_columns(table.schema))

    @classmethod
    def from_stream(cls, source: Any) -> Self:
        with arrow_columns.translate_errors("the table"):
            if is_instance_of(source, "polars.DataFrame"):
                source = source.with_columns(map(_convert_polars_column, source))
            elif is_instance_of(source, "polars.Series"):
                source = _convert_polars_column(source)
            stream = pa.chunked_array(source)
            if pa.types.is_struct(stream.type):
                table = source if isinstance(source, pa.Table) else pa.Table.from_struct_array(stream)
            else:
                table = pa.table({str(index): stream[index : index + 1] for index in range(len(stream))})
            return cls(table, "the table", "a table in memory", in_memory=True)

    def read_arrays(self, segment: slice, indices: Sequence[int]) -> list[Any]:
        return [self.table.column(index)[segment] for index in indices]

    def to_matrix(self, features: Sequence[int]) -> Any:
        if not self.is_numeric[features].all():
            return None
        columns = (self.table.column(index) for index in features)
        return np.array(
            [(column.cast(pa.int8()) if column.type == pa.bool_() else column).to_numpy() for column in columns]
        ).T


def _convert_polars_column(column: Any) -> Any:
    """Convert the polars types that Arrow lacks: Python objects and 128-bit integers."""
    polars = sys.modules["polars"]
    if column.dtype == polars.Object:
        return polars.Series(column.name, arrow_columns.convert_to_strings(column.to_list()))
    if str(column.dtype) not in ("Int128", "UInt128"):
        return column
    for dtype in polars.Int64, polars.Decimal(38, 0):
        with suppress(polars.exceptions.PolarsError):
            return column.cast(dtype)
    return column.cast(polars.String)


class PandasTableReader(FrameReader):
    """The levels of the index are the last columns, so that the other columns keep their numbers."""

    in_memory = True

    def __init__(self, frame: Any) -> None:
        import pandas as pd

        if isinstance(frame, pd.Series):
            if frame.index.nlevels == 2:  # The result of a groupby on two keys is a list of entries.
                frame = frame.to_frame(frame.name or "value")
            else:
                frame = frame.to_frame().T.infer_objects()
        self.frame, self.row_count, self.dtypes = frame, len(frame), list(frame.dtypes)
        has_default_index = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
        level_names = [] if has_default_index else ["" if name is None else str(name) for name in frame.index.names]
        names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        is_numeric = [dtype.kind in "biufc" for dtype in self.dtypes] + [False] * len(level_names)
        index_columns = list(range(len(names), len(is_numeric)))
        super().__init__("the frame", "a frame", names + level_names, is_numeric, index_columns)

    def read_first_cells(self, index: int) -> Any:
        if self.is_numeric[index] and self.dtypes[index].kind == "c":
            return pa.array([0.5])  # Arrow has no complex type. Any fraction marks the column as values, not ids.
        return super().read_first_cells(index)

    def read_arrays(self, segment: slice, indices: Sequence[int]) -> list[Any]:
        return [self._read_array(segment, index) for index in indices]

    def _read_array(self, rows: slice, index: int) -> Any:
        level = index - len(self.dtypes)
        values = self.frame.iloc[rows, index] if level < 0 else self.frame.index[rows].get_level_values(level)
        with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            array = pa.array(np.asarray(values) if _is_sparse(values.dtype) else values, from_pandas=True)
            if not isinstance(array.type, pa.BaseExtensionType):  # Arrow would store periods as numbers.
                return array
        objects = [None if is_missing else item for item, is_missing in zip(values, values.isna(), strict=True)]
        return arrow_columns.convert_to_strings(objects)

    def to_matrix(self, features: Sequence[int]) -> Any:
        if not self.is_numeric[features].all():
            return None
        frame = self.frame if len(features) == len(self.dtypes) else self.frame.iloc[:, features]
        dtypes = {self.dtypes[index] for index in features}
        dtype = np.result_type(*(getattr(dtype, "subtype", getattr(dtype, "numpy_dtype", dtype)) for dtype in dtypes))
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return frame.to_numpy(np.float32 if dtype == np.float16 else dtype)  # A frame of one dtype is not copied.
        dtype = np.result_type(dtype, np.float32) if dtype.kind in "fc" else np.dtype(float)
        if any(map(_is_sparse, dtypes)):
            matrix = _stack_sparse_columns([column.array for _, column in frame.items()], dtype)
            if np.isfinite(matrix.data).all():
                return matrix
        return frame.to_numpy(dtype, na_value=np.nan)


def _is_sparse(dtype: Any) -> bool:
    return is_instance_of(dtype, "pandas.SparseDtype")


def _stack_sparse_columns(columns: list[Any], dtype: np.dtype) -> sparse.csr_array:
    rows, values = [], []
    for column in columns:
        if _is_sparse(column.dtype) and column.fill_value == 0:
            rows.append(column.sp_index.indices)
            values.append(column.sp_values)
        else:
            dense_column = column.to_numpy(dtype, na_value=np.nan)
            rows.append(np.flatnonzero(dense_column))
            values.append(dense_column[rows[-1]])
    offsets = np.cumsum([0, *map(len, rows)])
    csc_arrays = np.concatenate(values, dtype=dtype), np.concatenate(rows), offsets
    return sparse.csc_array(csc_arrays, (len(columns[0]), len(columns))).tocsr()
