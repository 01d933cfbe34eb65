"""Pajek networks (.net): `*Vertices N` with optional labels, then sections of directed arcs and undirected edges.

networkx's parser is not used: it ignores `*Arcslist` and `*Edgeslist`, and reads `*Edges` after `*Arcs` as directed.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import AxisLayout, EmitCallback, EntryChunk, MatrixLayout, check_limits, quote_excerpt
from graphsvd.formats.graphs import edges
from graphsvd.formats.options import ReadSettings

SIGNATURE = re.compile(rb"(?:\s*+(?:%|\*network\b).*+\n)*+\s*\*vertices[ \t]+\d", re.IGNORECASE)
VERTEX_LINE = re.compile(r'\S+\s+(?:"([^"]*)"|(\S+))')
EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")


@dataclass
class _Network:
    """The state of the parser. Its methods raise ValueError for an invalid line."""

    vertex_count: int = 0
    first_mode_size: int = 0  # In a two-mode network, the rows of `*Matrix` are the first vertices.
    labels: dict[int, str] = field(default_factory=dict)
    directed_edges: list[tuple[int, int, float]] = field(default_factory=list)
    undirected_edges: list[tuple[int, int, float]] = field(default_factory=list)
    matrix_value_count: int = 0
    has_weights: bool = False
    section: str = ""

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return self.first_mode_size or self.vertex_count, self.vertex_count - self.first_mode_size

    def parse_line(self, line: str) -> None:
        fields = line.split()
        if line.startswith("*"):
            self._start_section(fields)
        elif self.section == "*vertices":
            vertex = self._parse_vertex(fields[0])
            if match := VERTEX_LINE.match(line):
                self.labels[vertex] = match[2] or match[1]
        elif self.section == "*matrix":
            self.directed_edges.extend(self._parse_matrix_values(fields))
        elif self.section in EDGE_SECTIONS:
            edge_list = self.directed_edges if self.section.startswith("*arcs") else self.undirected_edges
            edge_list.extend(self._parse_edges(fields))
        else:
            raise ValueError("expected `*Vertices N`")

    def _start_section(self, fields: list[str]) -> None:
        self.section = fields[0].lower()
        if self.section == "*vertices" and not self.vertex_count:
            self.vertex_count, self.first_mode_size = (int(text) for text in [*fields, "0", "0"][1:3])
            if not 0 <= self.first_mode_size < self.vertex_count:
                raise ValueError("expected a positive number of vertices")
        elif self.section not in (EDGE_SECTIONS if self.vertex_count else ("*network",)):
            raise ValueError("expected one network, with `*Vertices` and then arcs, edges or a matrix")

    def _parse_vertex(self, text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= self.vertex_count):
            raise ValueError(f"the vertex {quote_excerpt(text)} is not an integer from 1 to {self.vertex_count}")
        return int(text) - 1

    def _parse_edges(self, fields: list[str]) -> list[tuple[int, int, float]]:
        source = self._parse_vertex(fields[0])
        if self.section.endswith("list"):
            return [(source, self._parse_vertex(text), 1) for text in fields[1:]]
        if len(fields) < 2:
            raise ValueError("expected two vertices")
        # The weight is optional, and drawing attributes such as `c Blue` may follow.
        has_weight = len(fields) > 2 and not re.fullmatch(r"(?!nan|inf)[a-z]\w*", fields[2], re.IGNORECASE)
        self.has_weights |= has_weight
        return [(source, self._parse_vertex(fields[1]), _parse_weight(fields[2]) if has_weight else 1)]

    def _parse_matrix_values(self, fields: list[str]) -> Iterator[tuple[int, int, float]]:
        self.has_weights = True
        row_count, column_count = self.matrix_shape
        for weight in map(_parse_weight, fields):
            row, column = divmod(self.matrix_value_count % (row_count * column_count), column_count)
            self.matrix_value_count += 1
            if weight:
                yield row, self.first_mode_size + column, weight


def matches_head(head: files.FileHead) -> bool:
    return bool(SIGNATURE.match(head.text))


def scan(path: Path, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    network = _Network()
    for line_number, line in enumerate(map(str.strip, files.read_lines(path)), 1):
        try:
            if line and not line.startswith("%"):
                network.parse_line(line)
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}, in {quote_excerpt(line)}") from error
    arc_count, edge_count = len(network.directed_edges), len(network.undirected_edges)
    check_limits(path, network.vertex_count, network.vertex_count, arc_count + edge_count)
    if network.matrix_value_count and network.matrix_value_count % math.prod(network.matrix_shape):
        raise InputError(
            f"{path} is truncated or damaged: its `*Matrix` does not have the shape {network.matrix_shape}"
        )

    arcs, undirected_edges = _create_chunk(network.directed_edges), _create_chunk(network.undirected_edges)
    emit(arcs)
    edges.emit_undirected_edges(undirected_edges, options, emit)
    vertices = AxisLayout(network.vertex_count)
    if network.labels:
        vertices = AxisLayout.from_ids(network.labels.get(index, str(index + 1)) for index in range(vertices.size))
    description = f"Pajek, a graph with {arc_count:,} directed and {edge_count:,} undirected edges"
    # In an undirected graph without weights, an edge that is listed in both directions is one edge.
    is_binary = not (network.has_weights or arc_count)
    return MatrixLayout(vertices, vertices, description, has_values=network.has_weights, is_binary=is_binary)


def _parse_weight(text: str) -> float:
    weight = float(text)
    if not math.isfinite(weight):
        raise ValueError("the weight is not a finite number")
    return weight


def _create_chunk(edge_list: list[tuple[int, int, float]]) -> EntryChunk:
    sources, targets, weights = np.array(edge_list, float).reshape(-1, 3).T
    return EntryChunk(sources.astype(np.int32), targets.astype(np.int32), weights.copy())
