"""Build a saved graph from files of any size, in bounded memory.

The entries are staged on disk and sorted by row, which merges duplicates and gives the row adjacency. Sorting that
adjacency by column gives the column adjacency. Each temporary file is deleted as soon as it has been read.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphsvd import dtypes
from graphsvd.backends.cpu.graph import build, entries
from graphsvd.errors import InputError
from graphsvd.formats import reading
from graphsvd.formats.data import EntryProvenance
from graphsvd.formats.entries import EntryChunk, MatrixLayout
from graphsvd.formats.graph_directory import store
from graphsvd.formats.graph_directory.external_sort import ExternalSorter, SortBudget, SortedBucket
from graphsvd.formats.graph_directory.staging import Segment, StagedEntries
from graphsvd.formats.options import ReadSettings
from graphsvd.storage.atomic import PathLike


class ConversionSummary(NamedTuple):
    layout: MatrixLayout
    nnz: int
    duplicate_count: int


class _Vertices(NamedTuple):
    """The vertices of one axis. `degrees` includes duplicates, and is indexed by vertex."""

    degrees: np.ndarray
    permutation: np.ndarray | None  # vertex → index in the matrix
    vertex_map: np.ndarray | None  # code that the reader emitted → vertex

    def map_codes(self, codes: np.ndarray) -> np.ndarray:
        return codes if self.vertex_map is None else self.vertex_map.take(codes)


def convert_to_graph(
    source: Any, destination: PathLike, dtype: np.dtype, report_stage: Callable[[str], None], options: ReadSettings
) -> ConversionSummary:
    """Save the matrix that `read(source)` would return as a graph, without holding its entries in memory."""
    options = reading.resolve_settings(source, options)
    budget = SortBudget.from_memory_limit()
    with store.create_atomically(destination) as directory:
        report_stage("reading")
        staged = StagedEntries(directory, budget.batch_size)
        layout = reading.scan_source(source, options, staged.add_part)
        staged.flush()
        rows, columns = _number_vertices(staged, layout, budget)

        report_stage("sorting by rows")
        sorter = _distribute_by_row(directory, staged, rows, columns, budget)
        column_dtype = build.choose_neighbour_dtype(layout.columns.size, staged.entry_count)
        keep_last = options.duplicates == "last" or layout.is_binary  # A binary matrix has only entries of 1.
        buckets = sorter.iterate_sorted_buckets(keep_last)
        row_offsets = _write_adjacency(directory / "rows", buckets, layout.rows.size, column_dtype, np.dtype(float))
        nnz = int(row_offsets[-1])
        duplicate_count = staged.entry_count - nnz + layout.merged_duplicate_count
        if layout.time_error and duplicate_count:
            raise layout.time_error
        scale_factor, weight_dtype = _compact_weights(directory / "rows.weights", dtype, budget.batch_size)

        report_stage("sorting by columns")
        sorter = ExternalSorter(directory, budget, columns.degrees, layout.rows.size, weight_dtype)
        _distribute_by_column(sorter, directory / "rows", row_offsets, column_dtype, weight_dtype, budget.batch_size)
        row_dtype = build.choose_neighbour_dtype(layout.rows.size, staged.entry_count)
        buckets = sorter.iterate_sorted_buckets()
        column_offsets = _write_adjacency(directory / "columns", buckets, layout.columns.size, row_dtype, weight_dtype)

        report_stage("finishing")
        written_dtypes = {
            "rows.neighbours": column_dtype,
            "rows.weights": weight_dtype,
            "columns.neighbours": row_dtype,
            "columns.weights": weight_dtype,
        }
        arrays = {
            "rows.offsets": row_offsets,
            "rows.order": rows.permutation,
            "rows.ids": layout.rows.ids,
            "columns.offsets": column_offsets,
            "columns.order": columns.permutation,
            "columns.ids": layout.columns.ids,
        }
        provenance = EntryProvenance(0 if keep_last else duplicate_count, layout.has_values)
        store.write_manifest(directory, written_dtypes, arrays, dtype, scale_factor, provenance)
    return ConversionSummary(layout, nnz, duplicate_count)


def _number_vertices(staged: StagedEntries, layout: MatrixLayout, budget: SortBudget) -> list[_Vertices]:
    """Count the entries of each row and column, and order both axes by degree as a graph in memory is ordered."""
    axes = layout.rows, layout.columns
    degrees_by_axis = [np.zeros(axis.size, np.int64) for axis in axes]
    for chunk in budget.map_in_order(Segment.read_entries, staged.segments):
        for axis, degrees, codes in zip(axes, degrees_by_axis, (chunk.rows, chunk.columns), strict=True):
            np.add.at(degrees, codes if axis.index_map is None else axis.index_map.take(codes), 1)
    return [_order_by_degree(degrees, axis.index_map) for axis, degrees in zip(axes, degrees_by_axis, strict=True)]


def _order_by_degree(degrees: np.ndarray, index_map: np.ndarray | None) -> _Vertices:
    permutation = build.compute_degree_permutation(degrees)
    if permutation is None:
        return _Vertices(degrees, None, index_map)
    inverse = np.empty(len(degrees), np.int32)
    inverse[permutation] = np.arange(len(degrees))
    return _Vertices(degrees[permutation], permutation, inverse if index_map is None else inverse[index_map])


def _distribute_by_row(
    directory: Path, staged: StagedEntries, rows: _Vertices, columns: _Vertices, budget: SortBudget
) -> ExternalSorter:
    def consume_segment(segment: Segment) -> EntryChunk:
        chunk = segment.read_entries()
        segment.path.unlink()
        return chunk._replace(rows=rows.map_codes(chunk.rows), columns=columns.map_codes(chunk.columns))

    sorter = ExternalSorter(directory, budget, rows.degrees, len(columns.degrees), staged.value_dtype, staged.has_times)
    sorter.distribute_edges(consume_segment, staged.segments)
    return sorter


def _distribute_by_column(
    sorter: ExternalSorter,
    stem: Path,
    offsets: np.ndarray,
    neighbour_dtype: np.dtype,
    weight_dtype: np.dtype,
    batch_size: int,
) -> None:
    """Give `sorter` the reversed edges of the adjacency whose files are `stem.neighbours` and `stem.weights`."""

    def read_reversed_edges(start: int) -> EntryChunk:
        neighbours = _read_slice(stem.with_suffix(".neighbours"), neighbour_dtype, start, batch_size)
        weights = _read_slice(stem.with_suffix(".weights"), weight_dtype, start, batch_size)
        end = start + len(weights)
        first_vertex, end_vertex = offsets.searchsorted(start, "right") - 1, offsets.searchsorted(end)
        degrees = np.diff(offsets[first_vertex : end_vertex + 1].clip(start, end))
        return EntryChunk(neighbours, np.arange(first_vertex, end_vertex, dtype=np.int32).repeat(degrees), weights)

    sorter.distribute_edges(read_reversed_edges, range(0, offsets[-1], batch_size))


def _write_adjacency(
    stem: Path, buckets: Iterable[SortedBucket], vertex_count: int, neighbour_dtype: np.dtype, weight_dtype: np.dtype
) -> np.ndarray:
    """Write the files `stem.neighbours` and `stem.weights`, and return the offsets of the vertices in them."""
    neighbours_path, weights_path = stem.with_suffix(".neighbours"), stem.with_suffix(".weights")
    neighbours_path.touch()
    weights_path.touch()
    offsets = np.zeros(vertex_count + 1, np.int64)
    for bucket in buckets:
        offsets[bucket.first_vertex + 1 :][: len(bucket.degrees)] = bucket.degrees
        store.append_array(neighbours_path, bucket.neighbours.astype(neighbour_dtype, copy=False))
        store.append_array(weights_path, bucket.values.astype(weight_dtype, copy=False))
    return offsets.cumsum()


def _compact_weights(path: Path, dtype: np.dtype, batch_size: int) -> tuple[float, np.dtype]:
    """Rewrite a file of float64 weights as a graph in memory stores them. Return their scale factor and dtype."""
    weights = store.map_array(path, np.float64)
    nnz, max_magnitude = len(weights), entries.find_max_magnitude(weights)
    if max_magnitude and not np.finfo(dtype).tiny <= max_magnitude <= np.finfo(dtype).max:
        raise InputError(f"the matrix's entries are outside the range of {dtype}")
    scale_factor = dtypes.choose_scale_factor(max_magnitude, dtype)
    weight_dtype = dtype
    if scale_factor == 1 and nnz >= build.NARROW_FROM:
        weight_dtype = min(entries.find_narrowest_dtype(weights), dtype, key=lambda candidate: candidate.itemsize)
    del weights  # Windows cannot replace a mapped file.
    if scale_factor != 1 or weight_dtype != np.float64:
        compact_path = path.with_suffix(".compact")
        compact_path.touch()
        for start in range(0, nnz, batch_size):
            batch = _read_slice(path, np.dtype(float), start, batch_size)
            store.append_array(compact_path, (batch / scale_factor).astype(weight_dtype))
        compact_path.replace(path)
    return scale_factor, weight_dtype


def _read_slice(path: Path, dtype: np.dtype, start: int, max_count: int) -> np.ndarray:
    return np.fromfile(path, dtype, max_count, offset=start * dtype.itemsize)
