"""Adjacency lists, as in LightGCN's splits and networkx: each line is a row's id and then the ids of its columns."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np

from graphsvd.formats import files
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.graphs import metis
from graphsvd.formats.options import ReadSettings

NUMBERED_ID = re.compile(rb"[A-Za-z_]*\d+")
NAMED_ID = re.compile(rb"[\w\x80-\xff][-\w\x80-\xff]*")
# If more than this fraction of the lines have the same length, the file is a table with a few damaged rows.
MAX_EQUAL_LENGTH_FRACTION = 0.9


def is_plausible(path: Path) -> bool:
    """Return whether the first lines of a file could be adjacency lists, so that an error may suggest this format."""
    head = files.FileHead.from_path(path)
    if metis.count_head_edges(head) is not None:  # METIS lines have no row id.
        return False
    lines = head.text.split(b"\n")
    records = [fields for line in lines if (fields := line.split()) and not fields[0].startswith((b"#", b"%"))]
    row_ids, all_ids = {fields[0] for fields in records}, set(chain.from_iterable(records))
    if not records or len(row_ids) < len(records):
        return False
    # A single line of another length is a header or a damaged row. Files of up to three lines are exempt.
    equal_length_count = Counter(map(len, records)).most_common(1)[0][1]
    if equal_length_count > max(2, min(len(records) - 2, MAX_EQUAL_LENGTH_FRACTION * len(records))):
        return False
    # Words are ids only if each also begins a line, as every node does in networkx's files. Otherwise this is prose.
    return all(map(NUMBERED_ID.fullmatch, all_ids)) or (all_ids == row_ids and all(map(NAMED_ID.fullmatch, all_ids)))


def scan(paths: list[Path], options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    import pyarrow.compute as pc

    from graphsvd.formats.tables import labelled_entries

    def parse_block(block: files.LineBlock) -> labelled_entries.LabelledEntries:
        lines, line_indices = files.split_data_lines(block)
        fields = pc.ascii_split_whitespace(lines)
        neighbours = pc.list_slice(fields, 1)
        row_indices = pc.list_parent_indices(neighbours).to_numpy()

        def locate_row(index: int) -> str:
            return block.locate_line(line_indices[index])

        rows = labelled_entries.parse_ids(pc.list_element(fields, 0), 0, options, locate_row)
        columns = labelled_entries.parse_ids(neighbours.flatten(), 1, options, lambda i: locate_row(row_indices[i]))
        return labelled_entries.LabelledEntries(rows, columns, np.ones(len(row_indices)), row_indices=row_indices)

    batches = files.map_in_batches(parse_block, files.read_blocks_from_paths(paths))
    rows, columns = labelled_entries.emit_entries(batches, options, emit)
    return MatrixLayout(rows, columns, "adjacency lists, one row per line, every value 1", has_values=False)
