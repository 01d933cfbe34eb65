"""HDF5 files. They share one signature, so the file is opened to distinguish Cell Ranger's .h5 from AnnData."""

from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime import memory
from graphsvd.errors import InputError, require_extra
from graphsvd.formats import containers, files, h5ad, tenx
from graphsvd.formats.entries import AxisLayout, EmitCallback, MatrixLayout
from graphsvd.formats.options import ReadSettings, reject_options


def matches_head(head: files.FileHead) -> bool:
    return head.start.startswith(b"\x89HDF\r\n\x1a\n")


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    with require_extra("anndata" if files.get_format_suffix(path) == ".h5ad" else "hdf5"):
        import h5py

    with containers.translate_read_errors(path, "HDF5"), h5py.File(path, "r") as file:
        if not ("obs" in file and "var" in file):
            # Cell Ranger 3 and later write one group, "matrix". Earlier versions write a group per genome.
            names = [name for name, node in file.items() if isinstance(node, h5py.Group) and "barcodes" in node]
            if not names:
                raise InputError(f"{path} is an HDF5 file, but is not AnnData or a Cell Ranger matrix")
            return _scan_cell_ranger_group(path, file[containers.select_key(path, "genome", names, options.key)], emit)
    reject_options({"key": options.key}, f"{path}, which is AnnData")
    return h5ad.scan(path, options, emit)


def _scan_cell_ranger_group(path: Path, group: Any, emit: EmitCallback) -> MatrixLayout:
    """Emit a genes × cells CSC matrix as the cells × genes CSR matrix that has the same arrays."""
    barcodes = _read_strings(group["barcodes"])
    if "features" in group:
        feature_ids = _read_strings(group["features/id"])
        feature_types = _read_strings(group["features/feature_type"])
    else:
        feature_ids = _read_strings(group["genes"])
        feature_types = [tenx.GENE_EXPRESSION] * len(feature_ids)
    shape = len(barcodes), len(feature_ids)
    if tuple(group["shape"][()]) != shape[::-1] or len(feature_types) != len(feature_ids):
        raise InputError(f"{path} has {shape[0]:,} barcodes and {shape[1]:,} features, which do not match its matrix")
    datasets = [group[name] for name in ("data", "indices", "indptr")]
    memory.require_memory(3 * sum(dataset.nbytes for dataset in datasets), f"reading {path}")
    values, indices, indptr = (dataset[()] for dataset in datasets)
    matrix = containers.create_compressed_matrix("csr", values, indices, indptr, shape)

    is_selected, selection_note = tenx.select_features(feature_types)
    description = f"10x Cell Ranger HDF5 file, with cells as rows and genes as columns{selection_note}"
    layout = containers.emit_matrix(matrix if is_selected.all() else matrix[:, is_selected], path, description, emit)
    selected_ids = (feature_ids[index] for index in np.flatnonzero(is_selected))
    return layout._replace(rows=AxisLayout.from_ids(barcodes), columns=AxisLayout.from_ids(selected_ids))


def _read_strings(dataset: Any) -> list[str]:
    return dataset.asstr("utf-8", "backslashreplace")[()].tolist()
