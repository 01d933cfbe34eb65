"""DIMACS graphs: `c` comments, a line `p TYPE VERTICES EDGES`, then one edge per line, with 1-based vertices.

An edge is `e u v [weight]` if it is undirected, and `a u v [weight]` if it is directed.
"""

import re
from itertools import chain
from pathlib import Path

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
    quote_excerpt,
)
from graphsvd.formats.graphs import edges
from graphsvd.formats.options import ReadSettings
from graphsvd.formats.scanners import number_lines

HEADER = re.compile(
    rb"(?:\s*+c.*+\n)*+\s*p[ \t]+(?P<problem>[a-z]+)[ \t]+(?P<vertex_count>\d+)[ \t]+(?P<edge_count>\d+)[ \t\r]*\n",
    re.I,
)
EDGE_LINE = re.compile(rb"^[ \t]*(?P<descriptor>[ea])[ \t](?P<fields>.*)", re.I | re.M)
PROBLEM_TYPES = (b"edge", b"edges", b"col", b"clq", b"sp", b"max", b"asn")


def matches_head(head: files.FileHead) -> bool:
    header = HEADER.match(head.text)
    return bool(header and header["problem"].lower() in (*PROBLEM_TYPES, b"min", b"cnf"))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    header = HEADER.match(files.FileHead.from_path(path).text)
    if not header:
        raise InputError(f"{path} has no DIMACS problem line, such as `p edge 11 20`, after its comments")
    if header["problem"].lower() not in PROBLEM_TYPES:
        raise InputError(f"{path} is a DIMACS {quote_excerpt(header['problem'])} problem, which is not one matrix")
    vertex_count, stated_count = int(header["vertex_count"]), int(header["edge_count"])
    check_limits(path, vertex_count, vertex_count, stated_count)
    first_edge = next(filter(None, (EDGE_LINE.search(block.text) for block in files.read_blocks(path))), None)
    descriptor = first_edge["descriptor"].lower() if first_edge else b"e"
    is_directed = descriptor == b"a"
    has_weights = bool(first_edge and len(first_edge["fields"].split()) > 2)
    # Comments, the problem line and vertex (`n`) lines are removed whole, and edge lines lose their descriptor.
    removed_text = re.compile(rb"^[ \t]*(?:c.*|[pn][ \t].*|%s(?=[ \t]))" % descriptor, re.I | re.M)

    def parse_block(block: files.LineBlock) -> EntryChunk:
        text = removed_text.sub(b"", block.text)
        numbers = number_lines.parse_numbers(text, block.line_count, 2 + has_weights, block.locate_line)
        locate_edge = number_lines.create_record_locator(text, block.locate_line)
        sources, targets = (convert_to_indices(row, 1, vertex_count, "vertex", locate_edge) for row in numbers[:2])
        return EntryChunk(sources, targets, numbers[2].copy() if has_weights else np.ones(len(sources)))

    chunks = chain.from_iterable(files.map_in_batches(parse_block, files.read_blocks(path)))
    if is_directed:
        listed_count = 0
        for chunk in chunks:
            listed_count += len(chunk.rows)
            emit(chunk)
        distinct_count = listed_count
    else:
        # Many benchmark files list both directions of each edge. Their problem line counts either lines or edges.
        listed_edges = edges.concatenate_edges(chunks)
        distinct_edges = edges.remove_repeated_edges(listed_edges, has_weights)
        listed_count, distinct_count = len(listed_edges.rows), len(distinct_edges.rows)
        edges.emit_undirected_edges(distinct_edges, options, emit)
    if stated_count not in (listed_count, distinct_count):
        raise InputError(
            f"{path} is truncated or damaged: its problem line states {stated_count:,} edges, not {listed_count:,}"
        )
    description = f"DIMACS, {'a directed' if is_directed else 'an undirected'} graph with {distinct_count:,} edges"
    return MatrixLayout(AxisLayout(vertex_count), AxisLayout(vertex_count), description, has_values=has_weights)
