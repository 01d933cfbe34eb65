"""The Netflix Prize's ratings: a line `film:`, then lines of `user,rating,date`. Users are the rows."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import EmitCallback, MatrixLayout, quote_excerpt
from graphsvd.formats.options import ReadSettings


def matches_head(head: files.FileHead) -> bool:
    return bool(re.match(rb"\s*\d+:\s*\n\d+[,\r\n]", head.text))


def scan(paths: list[Path], options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    import pyarrow.compute as pc

    from graphsvd.formats import tables
    from graphsvd.formats.tables import labelled_entries

    def parse_block(block: files.LineBlock) -> labelled_entries.LabelledEntries:
        lines, line_indices = files.split_data_lines(block)
        is_film_line = pc.ends_with(lines, ":")
        films = pc.fill_null_forward(pc.if_else(is_film_line, pc.ascii_rtrim(lines, ":"), None))
        rating_indices = np.flatnonzero(~is_film_line.to_numpy(zero_copy_only=False))
        rating_lines = lines.take(rating_indices)
        fields = pc.split_pattern(rating_lines, ",")

        def locate_rating(index: int) -> str:
            return block.locate_line(line_indices[rating_indices[index]])

        if len(invalid_indices := np.flatnonzero(pc.list_value_length(fields).to_numpy() != 3)):
            excerpt = quote_excerpt(rating_lines[invalid_indices[0]].as_py())
            raise InputError(f"{locate_rating(invalid_indices[0])}: {excerpt} is not user,rating,date")
        users, ratings, dates = (pc.list_element(fields, index) for index in range(3))
        return labelled_entries.LabelledEntries(
            labelled_entries.parse_ids(users, 0, options, locate_rating),
            labelled_entries.parse_ids(films.take(rating_indices), 1, options, locate_rating),
            tables.cells.parse_numbers(ratings, lambda: ".", locate_rating),
            tables.cells.parse_times(dates, lambda: ".", lambda: "mdy", locate_rating) if options.needs_times else None,
        )

    batches = files.map_in_batches(parse_block, _read_self_contained_blocks(paths))
    rows, columns = labelled_entries.emit_entries(batches, options, emit)
    return MatrixLayout(rows, columns, "Netflix Prize ratings, with users as rows and films as columns")


def _read_self_contained_blocks(paths: list[Path]) -> Iterator[files.LineBlock]:
    """Yield blocks that each begin with the current film's line, so that they can be parsed independently."""
    film_line = b""
    for block in files.read_blocks_from_paths(paths):
        if block.first_line > 1:
            block = files.LineBlock(block.path, block.first_line - 1, block.line_count + 1, film_line + block.text)
        end = block.text.rfind(b":") + 1
        film_line = block.text[block.text.rfind(b"\n", 0, end) + 1 : end] + b"\n"
        yield block
