"""Write a matrix, or a table of results, in the format that a path's suffix selects."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files, glove, numpy_files, registry
from graphsvd.formats.data import Data
from graphsvd.storage import atomic, ids
from graphsvd.storage.atomic import PathLike

TABLE_FORMATS = ("csv", "tsv", "parquet")
FORMATS_WITH_IDS = (*TABLE_FORMATS, "glove")
MATRIX_FORMATS = ("mtx", *TABLE_FORMATS, "npz", "npy", "svmlight", "pmf", "glove")
COMPLEX_FORMATS = ("mtx", "npz", "npy")
INCOMPRESSIBLE_FORMATS = ("npz", "npy", "parquet")
ROWS_PER_WRITE = 2**20  # Bounds the text that is held in memory, and is the size of a Parquet row group.


def resolve_output_format(path: PathLike, format: str | None = None, among: tuple[str, ...] = MATRIX_FORMATS) -> str:
    """Return `format`, or else the format of the suffix. Call this before a long computation, to fail early."""
    name = registry.normalise_format_name(format or files.get_format_suffix(path)).replace("pq", "parquet")
    file_format = registry.get_format(name)
    if name not in among and file_format and file_format != registry.TABLES:
        name = file_format.names[0]
    if name not in among:
        raise InputError(f"cannot write {path}: its suffix or format must be one of {', '.join(among)}")
    if name in INCOMPRESSIBLE_FORMATS and str(path).lower().endswith(files.COMPRESSION_SUFFIXES):
        raise InputError(f"cannot write {path}: a {name} file cannot have a compression suffix")
    return name


def list_id_paths(path: PathLike, format: str | None = None) -> list[Path]:
    """Return the paths of the row and column ids, or no paths if the format stores ids itself."""
    if resolve_output_format(path, format) in FORMATS_WITH_IDS:
        return []
    return [Path(f"{path}.rows.csv"), Path(f"{path}.columns.csv")]


def write_matrix(data: Data, path: PathLike, format: str | None = None, write_id_files: bool = False) -> str:
    """Write a matrix. Return one line that says what was written, and what the format could not store."""
    name = resolve_output_format(path, format)
    ids_by_axis = {"row": data.row_ids, "column": data.column_ids}
    if data.stored.dtype.kind == "c" and name not in COMPLEX_FORMATS:
        raise InputError(f"cannot write {path}: only mtx, npz and npy store complex values")
    if name in FORMATS_WITH_IDS and any(map(_has_repeated_id, ids_by_axis.values())):
        raise InputError(f"cannot write {path}: some ids repeat, and {name} would merge them; write .npz or .mtx")
    if name in TABLE_FORMATS:
        write_batches(path, name, _iterate_entry_batches(data))
    elif name == "npy":
        numpy_files.write_matrix(path, data, dense=True)
    else:
        registry.FORMATS[name].module.write_matrix(path, data)
    notes = [f"wrote {path} as {name}", *_describe_changes(data, path, name)]
    id_paths = list_id_paths(path, name) if write_id_files else []
    for id_path, (axis_name, axis_ids) in zip(id_paths, ids_by_axis.items(), strict=False):
        if axis_ids is not None:
            write_table(id_path, {"id": axis_ids})
            notes.append(f"the {axis_name} ids are in {id_path}")
    return "; ".join(notes)


def write_table(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write named columns of equal length as .csv, .tsv or .parquet. A complex column x becomes x_real and x_imag."""
    import pyarrow as pa

    format_name = resolve_output_format(path, among=TABLE_FORMATS)
    arrays: dict[str, Any] = {}
    for name, values in columns.items():
        array = values if isinstance(values, np.ndarray) else np.array(values, object)
        if array.dtype.kind == "c":
            arrays |= {f"{name}_real": array.real, f"{name}_imag": array.imag}
        else:
            arrays[name] = ids.to_arrow_strings(array) if array.dtype.kind in "UT" else array
    table = pa.table(arrays)
    write_batches(path, format_name, (table.slice(start, ROWS_PER_WRITE) for start in _list_batch_starts(len(table))))


def write_batches(path: PathLike, format_name: str, batches: Iterable[Any]) -> None:
    """Write one or more Arrow tables with the same schema as one table. Text in CSV and TSV is formula-escaped."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    from graphsvd.formats.tables import cells

    if format_name == "parquet":
        first_batch = next(batches := iter(batches))
        with (
            atomic.write_atomically(path) as temporary_path,
            temporary_path.open("wb") as stream,
            parquet.ParquetWriter(stream, first_batch.schema) as writer,
        ):
            for batch in chain([first_batch], batches):
                writer.write(batch)
        return
    with files.open_output(path) as output:
        for index, batch in enumerate(batches):
            escaped_batch = pa.table(
                [cells.escape_formulas(column) if cells.is_text(column) else column for column in batch.columns],
                cells.escape_formulas(ids.to_arrow_strings(batch.column_names)).to_pylist(),
            )
            options = csv.WriteOptions(include_header=index == 0, delimiter="," if format_name == "csv" else "\t")
            csv.write_csv(escaped_batch, output, options)


def _has_repeated_id(axis_ids: np.ndarray | None) -> bool:
    return axis_ids is not None and len(set(axis_ids.tolist())) < len(axis_ids)


def _describe_changes(data: Data, path: PathLike, format_name: str) -> Iterator[str]:
    """Yield a note for each way in which the written file differs from `data`."""
    if format_name in TABLE_FORMATS:
        matrix = data.matrix
        if data.row_ids is None or data.column_ids is None:
            yield "the ids are 0-based indices"
        if not (np.diff(matrix.indptr).all() and np.bincount(matrix.indices, minlength=matrix.shape[1]).all()):
            yield "empty rows and columns are dropped"
    elif format_name == "glove":
        yield f"rows and columns share the words of {glove.get_vocabulary_path(path)}"
    elif format_name == "svmlight" and data.matrix.indices.max(initial=-1) + 1 < data.matrix.shape[1]:
        yield "the last columns are empty, and are dropped"


def _list_batch_starts(row_count: int) -> range:
    return range(0, max(1, row_count), ROWS_PER_WRITE)  # An empty table has one batch, which writes the header.


def _iterate_entry_batches(data: Data) -> Iterator[Any]:
    import pyarrow as pa

    coo = data.matrix.tocoo()
    row_ids = None if data.row_ids is None else ids.to_arrow_strings(data.row_ids)
    column_ids = None if data.column_ids is None else ids.to_arrow_strings(data.column_ids)
    for start in _list_batch_starts(coo.nnz):
        span = slice(start, start + ROWS_PER_WRITE)
        columns = {
            "row": coo.row[span] if row_ids is None else row_ids.take(coo.row[span]),
            "column": coo.col[span] if column_ids is None else column_ids.take(coo.col[span]),
            "value": coo.data[span].astype(float),
        }
        yield pa.table(columns if data.times is None else columns | {"time": data.times[span]})
