"""Export a result for other tools. The files of one export are renamed into place only after all are written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import matrix_market
from graphsvd.results.decomposition import Decomposition, LabelledTable
from graphsvd.storage import atomic

SUFFIXES = (".npz", ".csv", ".tsv", ".parquet", ".mtx")


def list_svd_paths(output: Path, centred: bool) -> list[Path]:
    """Return the paths that `write_result` may write for `svd`: NAME.npz, or NAME.s.csv, NAME.U.csv and so on."""
    return _list_paths(output, ["s"], ["U", "V", "scores"] if centred else ["U", "V"])


def list_eigen_paths(output: Path) -> list[Path]:
    """Return the paths that `write_result` may write for `eigen`: NAME.npz, or NAME.values.csv and NAME.vectors.csv."""
    return _list_paths(output, ["values"], ["vectors"])


def list_embedding_paths(output: Path) -> list[Path]:
    """Return the paths that `write_result` may write for `embed_graph`: `output`, and the id file of a .mtx file."""
    return _list_paths(output, [], [""])


def write_result(result: Decomposition, output: Path) -> list[Path]:
    """Write in the format of the suffix, and return the paths. The ids of a .mtx file go to a separate CSV file."""
    suffix = _check_suffix(output)
    if suffix == ".npz":
        result.save(output)
        return [output]
    from graphsvd.formats.writing import write_table

    tables = {_get_table_path(output, name): table for name, table in result.to_host().create_export_tables().items()}
    if suffix == ".mtx":
        matrices = {path: _get_matrix(table) for path, table in tables.items()}
        columns_by_path = _collect_id_columns(tables)
    else:
        matrices = {}
        columns_by_path = {path: _collect_columns(table) for path, table in tables.items()}
    paths = [*matrices, *columns_by_path]
    with _create_temporary_paths(paths) as temporary_paths:
        for path, matrix in matrices.items():
            matrix_market.write_matrix(temporary_paths[path], matrix)
        for path, columns in columns_by_path.items():
            write_table(temporary_paths[path], columns)
    return paths


def write_matrices(paths: Sequence[Path], matrices: Sequence[np.ndarray]) -> None:
    """Write each matrix to its path in Matrix Market format."""
    with _create_temporary_paths(paths) as temporary_paths:
        for path, matrix in zip(paths, matrices, strict=True):
            matrix_market.write_matrix(temporary_paths[path], matrix)


def _check_suffix(output: Path) -> str:
    """Return the suffix in lower case, or raise InputError if it is not a supported format."""
    if output.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot write {output}: its name must end in one of {', '.join(SUFFIXES)}")
    return output.suffix.lower()


def _list_paths(output: Path, spectrum_names: Sequence[str], vector_names: Sequence[str]) -> list[Path]:
    suffix = _check_suffix(output)
    if suffix == ".npz":
        return [output]
    spectrum_paths = [_get_table_path(output, name) for name in spectrum_names]
    vector_paths = [_get_table_path(output, name) for name in vector_names]
    id_paths = [_get_id_path(path) for path in vector_paths] if suffix == ".mtx" else []
    return [*spectrum_paths, *vector_paths, *id_paths]


def _get_table_path(output: Path, name: str) -> Path:
    return output.with_suffix(f".{name}{output.suffix}") if name else output


def _get_id_path(matrix_path: Path) -> Path:
    return matrix_path.with_name(f"{matrix_path.name}.rows.csv")


def _get_matrix(table: LabelledTable) -> np.ndarray:
    """Return all columns of a table of vectors, or only the first column of a spectrum."""
    return table.values[:, :1] if table.index_name == "component" else table.values


def _collect_columns(table: LabelledTable) -> dict[str, Any]:
    return {table.index_name: table.labels} | dict(zip(table.column_names, table.values.T, strict=True))


def _collect_id_columns(tables: Mapping[Path, LabelledTable]) -> dict[Path, dict[str, Any]]:
    """Return the id files to write. For vectors without ids, row indices overwrite a stale id file if one exists."""
    return {
        _get_id_path(path): {"id": table.labels}
        for path, table in tables.items()
        if table.index_name == "id" or (table.index_name == "index" and _get_id_path(path).exists())
    }


@contextmanager
def _create_temporary_paths(paths: Sequence[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a temporary path for each path. All are renamed on success, and all are deleted on an exception."""
    with ExitStack() as stack:
        yield {path: stack.enter_context(atomic.write_atomically(path)) for path in paths}
