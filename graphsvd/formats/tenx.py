"""A 10x Cell Ranger directory. Its matrix is genes × cells, and is transposed so that the cells are the rows."""

from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files, matrix_market
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, MatrixLayout
from graphsvd.formats.options import ReadSettings

GENE_EXPRESSION = "Gene Expression"


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    directory = path if path.is_dir() else path.parent
    matrix_path = _find_file(directory, "", "matrix.mtx") if path.is_dir() else path
    prefix = matrix_path.name.partition("matrix.mtx")[0]  # GEO prefixes each file with the name of the sample.
    header, body = matrix_market.read_header(matrix_path)
    features = _read_records(_find_file(directory, prefix, "features.tsv", "genes.tsv"), header.row_count)
    barcodes = _read_records(_find_file(directory, prefix, "barcodes.tsv"), header.column_count)
    feature_types = [fields[2] if len(fields) > 2 else GENE_EXPRESSION for fields in features]
    is_selected, selection_note = select_features(feature_types)
    column_indices = (is_selected.cumsum() - 1).astype(np.int32)

    def emit_transposed(chunk: EntryChunk) -> None:
        mask = is_selected[chunk.rows]
        emit(EntryChunk(chunk.columns[mask], column_indices[chunk.rows[mask]], chunk.values[mask]))

    matrix_market.scan_body(matrix_path, header, body, emit_transposed)
    return MatrixLayout(
        AxisLayout.from_ids(fields[0] for fields in barcodes),
        AxisLayout.from_ids(fields[0] for fields in compress(features, is_selected)),
        f"10x Cell Ranger directory, with cells as rows and genes as columns{selection_note}",
    )


def select_features(feature_types: list[str]) -> tuple[np.ndarray, str]:
    """Return a mask of the features to keep, and a clause that describes the others.

    If there are genes, only they are kept: antibody and guide counts have other scales, and would dominate the result.
    """
    if GENE_EXPRESSION not in feature_types:
        return np.ones(len(feature_types), bool), ""
    excluded_counts = Counter(name for name in feature_types if name != GENE_EXPRESSION)
    note = "".join(f", leaving out {count:,} feature(s) of {name}" for name, count in excluded_counts.items())
    return np.array(feature_types) == GENE_EXPRESSION, note


def _find_file(directory: Path, prefix: str, *names: str) -> Path:
    """Return the file named `prefix` plus one of `names`, or else the only file that ends with one of `names`."""
    endings = [name + suffix for name in names for suffix in ("", *files.COMPRESSION_SUFFIXES)]
    paths_by_prefix = {
        path.name.removesuffix(ending): path
        for ending in reversed(endings)
        for path in directory.glob(f"*{ending}")
        if not path.name.startswith(".")
    }
    if prefix not in paths_by_prefix and len(paths_by_prefix) != 1:
        quantity = "more than one" if paths_by_prefix else "no"
        raise InputError(f"{directory} is not a 10x directory: it has {quantity} {names[0]}")
    return paths_by_prefix.get(prefix) or paths_by_prefix.popitem()[1]


def _read_records(path: Path, expected_count: int) -> list[list[str]]:
    records = [line.strip().split("\t") for line in files.read_lines(path) if line.strip()]
    if len(records) != expected_count:
        raise InputError(f"{path} has {len(records):,} lines, and the matrix has {expected_count:,}")
    return records
