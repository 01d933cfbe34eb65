"""`read`: identify a source's format, run its reader, and assemble the matrix."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from graphsvd.backends.cpu.runtime import memory
from graphsvd.backends.cpu.runtime.threads import limit_threads
from graphsvd.errors import InputError
from graphsvd.formats import assembly, bag_of_words, files, glove, registry
from graphsvd.formats.data import Data
from graphsvd.formats.entries import EdgeSymmetriser, EmitCallback, EntryChunk, MatrixLayout, check_limits
from graphsvd.formats.graph_headers import parse_graph_header
from graphsvd.formats.input_kinds import InputKind, classify_input, create_type_error
from graphsvd.formats.options import (
    OPTION_SPECS,
    TABLE_OPTIONS,
    ReadOptions,
    ReadPurpose,
    ReadSettings,
    create_option_error,
    reject_options,
)

MAX_CSR_DENSITY = 0.1  # A dense file with a smaller fraction of nonzeros is smaller and faster as CSR.


def read(
    source: Any,
    *,
    times: bool = False,
    need: ReadPurpose | None = None,
    used: Collection[str] | None = None,
    event_weights: Mapping[str, float] | None = None,
    keep_entries: bool = False,
    threads: int | None = None,
    **reading: Unpack[ReadOptions],
) -> Data:
    """Read a matrix and its ids. An ambiguous source raises InputError, with the options for each interpretation.

    Args:
        source: a path; a pandas, polars or Arrow table; a list of those; a Series; AnnData; a list of dicts; or a
            mapping from (row, column) pairs to numbers, such as a Counter.
        times: Fill `Data.times`.
        need: "interactions", "ratings" or "counts". The matrix's purpose is evidence of what a table holds.
        used: The labels of the columns that the caller will use. Missing values in other dense columns remain NaN.
        event_weights: The weight of each type of event in an event log.
        keep_entries: Fill `Data.entries`.
        threads: The number of threads.
    """
    kind = classify_input(source)
    is_from_file = kind in (InputKind.PATH, InputKind.SOURCE_LIST)
    options = ReadSettings(times=times, need=need, used=used, event_weights=event_weights, **reading)
    options = resolve_settings(source, options)
    parts: list[Any] = []
    entry_count = 0

    def collect_part(part: Any) -> None:
        nonlocal entry_count
        if isinstance(part, EntryChunk):
            entry_count += len(part.rows)
            assembly.require_memory(entry_count)
        elif isinstance(part, np.ndarray) and (options.for_ratings or (is_from_file and _prefers_csr(part, parts))):
            part = sparse.csr_array(part)
        elif parts:
            entry_count += part.size
            memory.require_memory(2 * entry_count * part.dtype.itemsize, "the table")
        parts.append(part)

    with limit_threads(threads):
        layout = scan_source(source, options, collect_part)
        if not parts or isinstance(parts[0], EntryChunk):
            kept_chunks = list(parts) if keep_entries else []
            stored, entry_times = assembly.assemble_csr(parts, layout, keep_last=options.duplicates == "last")
            duplicate_count = entry_count - stored.nnz
        else:
            stored, entry_times, kept_chunks = _stack_row_blocks(parts, layout), None, []
            duplicate_count = layout.merged_duplicate_count
    if layout.time_error and duplicate_count:
        raise layout.time_error
    return Data(
        stored,
        layout.rows.ids,
        layout.columns.ids,
        layout.description,
        duplicates=duplicate_count,
        times=entry_times if times else None,
        summed=options.duplicates == "sum" and not layout.is_binary,
        lists_entries=layout.lists_entries,
        has_values=layout.has_values,
        column_reader=layout.column_reader,
        value_name=layout.value_name,
        dropped_count=layout.dropped_count,
        entries=assembly.concatenate_chunks(kept_chunks) if kept_chunks and duplicate_count else None,
    )


read.__doc__ = f"{read.__doc__}\nRead options:\n" + "".join(
    f"    {name}: {spec.help}{f' One of {spec.choices}.' if spec.choices else ''}\n"
    for name, spec in OPTION_SPECS.items()
)


def list_input_files(paths: Sequence[Path]) -> list[Path]:
    """Return the paths that no output may replace: `paths`, and the vocabulary files that belong to them."""
    file_paths = [path for path in paths if path.is_file()]
    return [
        *paths,
        *map(bag_of_words.get_vocabulary_path, file_paths),
        *(vocabulary for path in file_paths for vocabulary in glove.list_vocabulary_paths(path)),
    ]


def resolve_settings(source: Any, options: ReadSettings) -> ReadSettings:
    """Return `options` with the defaults that a KONECT or SNAP header in the first file implies."""
    first = source[0] if classify_input(source) == InputKind.SOURCE_LIST else source
    if classify_input(first) != InputKind.PATH or not Path(first).is_file():
        return options
    if options.format is not None:
        format_name = registry.normalise_format_name(options.format)
        if format_name == "dense" or registry.get_format(format_name) != registry.TABLES:
            return options
    header = parse_graph_header(files.FileHead.from_path(Path(first)).text)
    return header.apply_defaults(options) if header else options


def scan_source(source: Any, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    """Emit a source's matrix in parts, by the protocol in `entries`. `options` come from `resolve_settings`."""
    module, source, name = _select_reader(source, options)
    options = options.replace(format=options.format and registry.normalise_format_name(options.format))
    entry_count = 0

    def count_and_emit(part: Any) -> None:
        nonlocal entry_count
        size = len(part.rows) if isinstance(part, EntryChunk) else part.size
        entry_count += size
        if size or not isinstance(part, EntryChunk):
            emit(part)

    if options.symmetric:
        options, symmetriser = options.replace(square=True), EdgeSymmetriser(count_and_emit)
        layout = symmetriser.finish_layout(module.scan(source, options, symmetriser.add_edges), name, options)
    else:
        layout = module.scan(source, options, count_and_emit)
    if layout.merged_duplicate_count and options.duplicates == "last":
        message = f"{name} is a SciPy matrix, in which repeated pairs are summed, so {{}} cannot apply"
        raise create_option_error(message, duplicates="last")
    return _apply_requested_shape(layout, options, entry_count, name)


def _select_reader(source: Any, options: ReadSettings) -> tuple[Any, Any, str]:
    """Return the reader's module, the source in the form that it takes, and the source's name for messages."""
    kind = classify_input(source)
    if kind is None:
        raise create_type_error(source)
    if kind in (InputKind.PAIR_COUNTS, InputKind.MAPPINGS):
        from graphsvd.formats.tables import python_objects

        reject_options({"key": options.key}, "a Python container")
        return python_objects, source, python_objects.get_name(source)
    source_format, source = registry.resolve_format(source, options.format)
    name = registry.get_source_name(source)
    if not source_format.accepts_key:
        reject_options({"key": options.key}, f"{name}, which holds only one matrix")
    if not source_format.is_table:
        reject_options({option: getattr(options, option) for option in TABLE_OPTIONS}, f"{name}, which is not a table")
        if options.event_weights:
            raise InputError(f"{name} is not a table, so it has no column of event types to weight")
    return source_format.module, source, name


def _prefers_csr(block: np.ndarray, earlier_blocks: list[Any]) -> bool:
    """Return whether to store a dense block as CSR. The density of the first block decides for the whole file."""
    if earlier_blocks:
        return sparse.issparse(earlier_blocks[0])
    return int(np.count_nonzero(block)) < MAX_CSR_DENSITY * block.size


def _stack_row_blocks(blocks: list[Any], layout: MatrixLayout) -> Any:
    """Join blocks of rows into one array or CSR matrix, and pad it to the layout's shape."""
    if len(blocks) == 1:
        matrix = blocks[0]
    elif any(sparse.issparse(block) for block in blocks):
        matrix = sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
    else:
        matrix = np.concatenate(blocks)
    if matrix.shape != (layout.rows.size, layout.columns.size):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.resize(layout.rows.size, layout.columns.size)
    return matrix


def _apply_requested_shape(layout: MatrixLayout, options: ReadSettings, entry_count: int, name: str) -> MatrixLayout:
    """Enlarge a matrix without ids to the shape that `shape` and `square` request, and check the size limits."""
    axes = rows, columns = layout.rows, layout.columns
    found = f"{name} is {rows.size:,} x {columns.size:,}"
    sizes = [int(requested or axis.size) for axis, requested in zip(axes, options.requested_shape, strict=True)]
    if options.square:
        has_ids = rows.ids is not None and columns.ids is not None
        if has_ids and not np.array_equal(np.asarray(rows.ids), np.asarray(columns.ids)):
            raise InputError(f"{found}, and not square: its rows and columns must have the same ids in the same order")
        if not layout.lists_entries and rows.size != columns.size:
            raise InputError(f"{found}, and not square")
        sizes = [max(sizes)] * 2
    for axis, size, requested in zip(axes, sizes, options.requested_shape, strict=True):
        if size < axis.size or size != (requested or size) or (size > axis.size and axis.ids is not None):
            raise InputError(f"{found}, which does not fit the requested shape")
    if 0 in sizes:
        raise InputError(f"{found}: it holds no entries")
    check_limits(name, sizes[0], sizes[1], entry_count)
    return layout._replace(rows=rows._replace(size=sizes[0]), columns=columns._replace(size=sizes[1]))
