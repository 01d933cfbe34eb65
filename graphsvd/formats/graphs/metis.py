"""METIS graphs: `%` comments, a line `VERTICES EDGES [fmt [ncon]]`, then the 1-based neighbours of one vertex per line.

The three digits of `fmt` say whether each line begins with a vertex size, whether `ncon` vertex weights follow, and
whether each neighbour is followed by an edge weight. An empty line is an isolated vertex.
"""

import re
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import (
    AxisLayout,
    EmitCallback,
    EntryChunk,
    MatrixLayout,
    check_limits,
    convert_to_indices,
)
from graphsvd.formats.graphs import edges
from graphsvd.formats.options import ReadSettings, create_option_error
from graphsvd.formats.scanners import number_lines

HEADER = re.compile(
    rb"(?:\s*+%.*+\n)*+\s*(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+([01]{1,3})(?:[ \t]+(\d{1,9}))?)?[ \t\r]*\n"
)


class _Header(NamedTuple):
    vertex_count: int
    edge_count: int
    vertex_field_count: int  # The size and weights of the vertex, which precede its neighbours.
    fields_per_edge: int
    line_count: int  # Includes the comments above the header line.


def matches_head(head: files.FileHead) -> bool:
    """The format has no signature, so the head must be valid METIS with at least one edge in both directions."""
    return bool(count_head_edges(head))


def count_head_edges(head: files.FileHead) -> int | None:
    """Count the edges between the vertices whose lines are in `head`. Return None if the lines are not METIS.

    A list of pairs can be valid METIS by chance, so it also gives None, and needs the suffix or the `format` option.
    """
    header = _parse_header(head.text)
    if header is None:
        return None
    lines = head.text.split(b"\n")[header.line_count : -1]
    records = [line.split() for line in lines if not _is_comment(line)]
    if set(map(len, records)) <= {0, 2} or any(records[header.vertex_count :]):
        return None
    arcs = set()
    for vertex, fields in enumerate(records, 1):
        for field in fields[header.vertex_field_count :: header.fields_per_edge]:
            if not (field.isdigit() and len(field) <= 18 and 1 <= int(field) <= header.vertex_count):
                return None
            if int(field) <= len(records):
                arcs.add((vertex, int(field)))
    return len(arcs) // 2 if all(u != v and (v, u) in arcs for u, v in arcs) else None


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    header = _parse_header(files.FileHead.from_path(path).text)
    if header is None:
        problem = f"{path} does not begin with a METIS header, `VERTICES EDGES [fmt [ncon]]`"
        raise create_option_error(f"{problem}; if it is a list of edges, use {{}}", format="entries")
    check_limits(path, header.vertex_count, header.vertex_count, 2 * header.edge_count)
    blocks = (
        files.skip_lines(block, max(0, header.line_count + 1 - block.first_line)) for block in files.read_blocks(path)
    )
    first_vertex = entry_count = asymmetry_hash = 0
    for line_count, chunk in chain.from_iterable(files.map_in_batches(lambda b: _parse_block(b, header), blocks)):
        chunk = chunk._replace(rows=chunk.rows + first_vertex)
        first_vertex += line_count
        if chunk.rows.max(initial=-1) >= header.vertex_count:
            raise InputError(f"{path} lists more than the {header.vertex_count:,} vertices of its METIS header")
        entry_count += len(chunk.rows)
        asymmetry_hash += edges.hash_asymmetry(chunk)
        emit(edges.select_edges(chunk, chunk.rows <= chunk.columns) if options.symmetric else chunk)
    if entry_count != 2 * header.edge_count:
        raise InputError(
            f"{path} is truncated or damaged: its METIS header states {header.edge_count:,} edges, "
            f"so it should list {2 * header.edge_count:,} neighbours, not {entry_count:,}"
        )
    if asymmetry_hash % 2**64:
        raise InputError(f"{path} is not a valid METIS graph: some edge has no opposite edge of the same weight")
    description = f"METIS, an undirected graph with {header.edge_count:,} edges"
    description += ", leaving out the vertex weights" * bool(header.vertex_field_count)
    vertices = AxisLayout(header.vertex_count)
    return MatrixLayout(vertices, vertices, description, has_values=header.fields_per_edge == 2)


def _parse_header(text: bytes) -> _Header | None:
    match = HEADER.match(text)
    if match is None:
        return None
    has_sizes, has_vertex_weights, has_edge_weights = (digit == "1" for digit in (match[3] or b"").decode().zfill(3))
    vertex_field_count = has_sizes + has_vertex_weights * int(match[4] or 1)
    return _Header(int(match[1]), int(match[2]), vertex_field_count, 1 + has_edge_weights, match[0].count(b"\n"))


def _is_comment(line: bytes) -> bool:
    return line.lstrip().startswith(b"%")


def _parse_block(block: files.LineBlock, header: _Header) -> tuple[int, EntryChunk]:
    """Return the number of vertices in `block` and their edges, with the block's first vertex as row 0."""
    lines = enumerate(block.text.split(b"\n")[:-1])
    records = {index: line.split()[header.vertex_field_count :] for index, line in lines if not _is_comment(line)}
    field_counts = np.array([len(fields) for fields in records.values()], np.int64)

    def locate_field(index: int) -> str:
        return block.locate_line(list(records)[field_counts.cumsum().searchsorted(index, "right")])

    for line_index, fields in records.items():
        if len(fields) % header.fields_per_edge:
            raise InputError(f"{block.locate_line(line_index)}: the last neighbour has no edge weight")
    text = b"\n".join([*chain.from_iterable(records.values()), b""])
    numbers = number_lines.parse_numbers(text, int(field_counts.sum()), 1, locate_field)[0]
    if len(numbers) != field_counts.sum():
        raise InputError(f"{block.locate_line(0)} or below: a comment follows a vertex's neighbours")
    step = header.fields_per_edge
    targets = convert_to_indices(numbers[::step], 1, header.vertex_count, "vertex", lambda i: locate_field(i * step))
    sources = np.arange(len(records), dtype=np.int32).repeat(field_counts // step)
    return len(records), EntryChunk(sources, targets, numbers[1::2].copy() if step == 2 else np.ones(len(targets)))
