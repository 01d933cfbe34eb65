"""A saved graph: a directory of raw arrays, which are memory-mapped, and the manifest graph.json."""

import filecmp
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.graph import tiles
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.runtime import threads
from graphsvd.errors import InputError
from graphsvd.formats.data import EntryProvenance
from graphsvd.storage import atomic
from graphsvd.storage.atomic import PathLike
from graphsvd.storage.ids import decode_utf8, encode_utf8

FORMAT_VERSION = 2  # Version 1 has no tiles, and stores both axes even if the matrix is symmetric.
MANIFEST_NAME = "graph.json"
# An array's file is named AXIS.SUFFIX.
AXES = ("rows", "columns")
ADJACENCY_SUFFIXES = ("offsets", "neighbours", "weights", "order")
TILE_SUFFIXES = ("tile_degrees", "tile_neighbours", "tile_weights")
ARRAY_SUFFIXES = (*ADJACENCY_SUFFIXES, *TILE_SUFFIXES, "ids", "id_ends")
TILE_BATCH_SIZE = 2**22  # The number of edges in memory while tiles are written.
# A file's checksum is the CRC-32 of its blocks' CRC-32s, so that threads can share the work. Part of the format.
CHECKSUM_BLOCK_BYTES = 2**22


def check_writable(directory: PathLike, inputs: Any = ()) -> None:
    """Raise InputError unless `directory` is new, or is a saved graph that contains no other file and no input."""
    path = Path(directory)
    graph_file_names = {MANIFEST_NAME, *(f"{axis}.{suffix}" for axis in AXES for suffix in ARRAY_SUFFIXES)}
    if path.exists() and not (path.is_dir() and {file.name for file in path.iterdir()} <= graph_file_names):
        raise InputError(f"cannot write {directory}: it exists, and is not just a saved graph")
    atomic.check_writable([path / MANIFEST_NAME if path.exists() else path], inputs)


@contextmanager
def create_atomically(directory: PathLike) -> Iterator[Path]:
    """Yield an empty temporary directory, which replaces `directory` if the block succeeds."""
    check_writable(directory)
    with atomic.write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        yield temporary_directory
        replaced_directory = temporary_directory.with_suffix(".old")
        if Path(directory).exists():
            Path(directory).resolve().rename(replaced_directory)
    shutil.rmtree(replaced_directory, ignore_errors=True)


def append_array(path: Path, array: np.ndarray) -> None:
    with path.open("ab") as file:
        file.write(np.ascontiguousarray(array).data)


def map_array(path: Path, dtype: DTypeLike) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)


def save_graph(
    directory: PathLike,
    graph: BipartiteGraph,
    row_ids: np.ndarray | None,
    column_ids: np.ndarray | None,
    origin: EntryProvenance | None = None,
) -> None:
    arrays: dict[str, Any] = {"rows.ids": row_ids, "columns.ids": column_ids}
    for axis, adjacency in zip(AXES, (graph.rows, graph.columns), strict=True):
        arrays[f"{axis}.offsets"] = adjacency.offsets
        arrays[f"{axis}.neighbours"] = adjacency.neighbours
        arrays[f"{axis}.weights"] = adjacency.weights
        arrays[f"{axis}.order"] = adjacency.permutation
    with create_atomically(directory) as temporary_directory:
        write_manifest(temporary_directory, {}, arrays, graph.dtype, graph.scale_factor, origin or EntryProvenance())


def write_manifest(
    directory: Path,
    written_dtypes: Mapping[str, np.dtype],
    arrays: Mapping[str, np.ndarray | None],
    dtype: np.dtype,
    scale_factor: float,
    provenance: EntryProvenance,
) -> None:
    """Complete a graph that has the files of `written_dtypes`: write `arrays`, the tiles, and the manifest last."""
    dtypes = dict(written_dtypes)
    for name, array in _encode_arrays(arrays):
        append_array(directory / name, array)
        dtypes[name] = array.dtype
    dtypes |= _write_tiles(directory, dtypes)
    _delete_columns_if_symmetric(directory)
    file_records = {}
    for name, file_dtype in dtypes.items():
        if (path := directory / name).exists():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            checksum = _compute_file_checksum(path)
            file_records[name] = {"dtype": file_dtype.str, "bytes": path.stat().st_size, "checksum": checksum}
    manifest = {
        "format": "graphsvd graph",
        "version": FORMAT_VERSION,
        "dtype": dtype.name,
        "unit": scale_factor,
        "origin": {"summed_repeats": provenance.summed_duplicate_count, "has_values": provenance.has_values},
        "files": file_records,
    }
    with atomic.write_atomically(directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(manifest | {"checksum": _compute_manifest_checksum(manifest)}, indent=1))


def load_graph(directory: PathLike) -> tuple[BipartiteGraph, np.ndarray | None, np.ndarray | None]:
    """Map a graph, and read its row and column ids. All checksums are verified, because kernels skip bounds checks."""
    manifest, arrays = _map_files(Path(directory))
    for name, record in manifest["files"].items():
        if _compute_file_checksum(Path(directory, name)) != record["checksum"]:
            raise InputError(f"{directory} is damaged: {name} does not match its checksum")
    return _create_graph(manifest, arrays), _decode_ids(arrays, "rows"), _decode_ids(arrays, "columns")


def read_origin(directory: PathLike) -> EntryProvenance:
    """Return what the manifest records about the entries that the graph was built from."""
    record = _map_files(Path(directory))[0].get("origin")
    return EntryProvenance(record["summed_repeats"], record["has_values"]) if record else EntryProvenance()


def create_row_reader(directory: PathLike) -> Callable[[int, int], Any]:
    """Return a picklable function that reads the row vertices [start, end) as CSR, in the graph's vertex order."""
    path = Path(directory).resolve()
    return partial(_read_rows, path, _map_files(path)[0])


def _read_rows(directory: Path, expected_manifest: Mapping[str, Any], start: int, end: int) -> Any:
    manifest, arrays = _map_files(directory)
    if manifest != expected_manifest:
        raise InputError(f"{directory} holds another graph on this worker, or has changed")
    graph = _create_graph(manifest, arrays)
    offsets = graph.rows.offsets[start : end + 1]
    edges = slice(offsets[0], offsets[-1])
    index_dtype = sp.get_index_dtype(maxval=max(edges.stop - edges.start, graph.shape[1]))
    values = np.multiply(graph.rows.weights[edges], graph.scale_factor, dtype=graph.dtype)
    indices = graph.rows.neighbours[edges].astype(index_dtype)
    indptr = (offsets - offsets[0]).astype(index_dtype)
    return sp.csr_array((values, indices, indptr), shape=(end - start, graph.shape[1]))


def _encode_arrays(arrays: Mapping[str, np.ndarray | None]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each file's name and content. Ids become two files: their UTF-8 bytes and their end offsets."""
    for name, array in arrays.items():
        if array is not None and name.endswith(".ids"):
            yield from zip((name, name.replace(".ids", ".id_ends")), encode_utf8(array.tolist()), strict=True)
        elif array is not None:
            yield name, array


def _decode_ids(arrays: Mapping[str, np.ndarray], axis: str) -> np.ndarray | None:
    return decode_utf8(arrays[f"{axis}.ids"], arrays[f"{axis}.id_ends"]) if f"{axis}.ids" in arrays else None


def _write_tiles(directory: Path, dtypes: Mapping[str, np.dtype]) -> dict[str, np.dtype]:
    """Write the tiles of each axis that has any, and return the dtypes of the new files."""
    adjacencies = _create_adjacencies({name: map_array(directory / name, dtype) for name, dtype in dtypes.items()})
    tile_dtypes = {}
    for axis, adjacency, opposite in zip(AXES, adjacencies, adjacencies[::-1], strict=True):
        for batch in tiles.iterate_tile_batches(adjacency, opposite.occupied_count, TILE_BATCH_SIZE):
            for suffix, array in zip(TILE_SUFFIXES, batch, strict=True):
                append_array(directory / f"{axis}.{suffix}", array)
                tile_dtypes[f"{axis}.{suffix}"] = array.dtype
    return tile_dtypes


def _delete_columns_if_symmetric(directory: Path) -> None:
    """Delete the column adjacency if its files equal those of the row adjacency."""
    row_paths, column_paths = (
        [path for suffix in ADJACENCY_SUFFIXES if (path := directory / f"{axis}.{suffix}").exists()] for axis in AXES
    )
    if len(row_paths) == len(column_paths) and all(map(partial(filecmp.cmp, shallow=False), row_paths, column_paths)):
        for path in column_paths:
            path.unlink()


def _map_files(directory: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the manifest and the mapped arrays, after checking the manifest's checksum and the file sizes."""
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(f"{directory} has format version {manifest['version']}, which needs a newer graphsvd")
        if manifest.pop("checksum") != _compute_manifest_checksum(manifest):
            raise InputError(f"{directory} is damaged: {MANIFEST_NAME} does not match its checksum")
        arrays = {}
        for name, record in manifest["files"].items():
            if (size := (directory / name).stat().st_size) != record["bytes"]:
                raise InputError(f"{directory} is damaged: {name} has {size:,} bytes, not {record['bytes']:,}")
            arrays[name] = map_array(directory / name, record["dtype"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{directory} is not a complete saved graph: {error.filename}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{directory} is damaged: {MANIFEST_NAME} cannot be read ({error})") from error
    return manifest, arrays


def _create_adjacencies(arrays: Mapping[str, np.ndarray]) -> tuple[Adjacency, Adjacency]:
    def create_adjacency(axis: str) -> Adjacency:
        offsets, neighbours, weights = (arrays[f"{axis}.{suffix}"] for suffix in ("offsets", "neighbours", "weights"))
        return Adjacency(offsets, neighbours, weights, arrays.get(f"{axis}.order"))

    rows = create_adjacency("rows")
    return rows, create_adjacency("columns") if "columns.offsets" in arrays else rows


def _create_graph(manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> BipartiteGraph:
    def create_tiles(axis: str) -> Adjacency | None:
        if f"{axis}.tile_degrees" not in arrays:
            return None
        return tiles.create_parts_adjacency(*(arrays[f"{axis}.{suffix}"] for suffix in TILE_SUFFIXES))

    rows, columns = _create_adjacencies(arrays)
    saved_tiles = create_tiles("rows"), create_tiles("columns")
    dtype = np.dtype(manifest["dtype"])
    return BipartiteGraph(rows, columns, dtype, manifest["unit"], is_mapped=True, saved_tiles=saved_tiles)


def _compute_file_checksum(path: Path) -> int:
    content = map_array(path, np.uint8)

    def compute_block_checksum(index: int) -> int:
        return zlib.crc32(content[index * CHECKSUM_BLOCK_BYTES : (index + 1) * CHECKSUM_BLOCK_BYTES].data)

    block_checksums = threads.map_tasks(compute_block_checksum, ceil_div(len(content), CHECKSUM_BLOCK_BYTES))
    return zlib.crc32(np.array(block_checksums, "<u4").tobytes())


def _compute_manifest_checksum(manifest: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())
