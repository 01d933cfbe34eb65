"""networkx's edge lists with attributes: lines such as `a b {'weight': 3}`.

The file does not say whether the graph is directed, so it is read like the table `a b 3`.
"""

import re
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats import files
from graphsvd.formats.entries import EmitCallback, MatrixLayout, quote_excerpt
from graphsvd.formats.options import ReadSettings

FIRST_EDGE = re.compile(rb"(?:\s*+#.*+\n)*+[^{\n]+[ \t,;|]\{(?:'.*)?\}[ \t\r]*\n")
# Ids may contain spaces if the delimiter is not a space, or if they are tuples, as in networkx's grids.
ID_PATTERNS = {" ": r"\([^()]*\)|[^ ]+", **{delimiter: f"[^{delimiter}]+" for delimiter in "\t,;|"}}


def matches_head(head: files.FileHead) -> bool:
    return bool(FIRST_EDGE.match(head.text))


def scan(paths: list[Path], options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    import pyarrow.compute as pc

    from graphsvd.formats import tables
    from graphsvd.formats.tables import labelled_entries

    delimiter_match = re.search(rb"([ \t,;|]) *\{.*\}\s*$", files.FileHead.from_path(paths[0]).text, re.MULTILINE)
    delimiter = delimiter_match[1].decode() if delimiter_match else " "
    id_pattern, separator = ID_PATTERNS[delimiter], f"[{delimiter}] *"
    line_pattern = rf"^(?P<source>{id_pattern}){separator}(?P<target>{id_pattern}){separator}(?P<attributes>\{{.*\}})$"
    weight_name = options.key or "weight"
    # NumPy 2 writes a scalar as `np.float64(1.5)`.
    weight_pattern = rf"(?:^\{{|, )'{re.escape(weight_name)}': *(?:np\.\w+\()?'?(?P<weight>[^,}})']*)"
    has_weights = False

    def parse_block(block: files.LineBlock) -> labelled_entries.LabelledEntries:
        nonlocal has_weights
        lines, line_indices = files.split_data_lines(block)

        def locate_edge(index: int) -> str:
            return block.locate_line(line_indices[index])

        fields = pc.extract_regex(lines, line_pattern)
        if fields.null_count:
            index = int(np.argmax(fields.is_null()))
            raise InputError(f"{locate_edge(index)}: {quote_excerpt(lines[index].as_py())} is not `u v {{attributes}}`")
        sources, targets, attributes = fields.flatten()
        weights = pc.extract_regex(attributes, weight_pattern).flatten()[0]
        if weights.null_count < len(weights):
            has_weights = True
        return labelled_entries.LabelledEntries(
            labelled_entries.parse_ids(sources, 0, options, locate_edge),
            labelled_entries.parse_ids(targets, 1, options, locate_edge),
            tables.cells.parse_numbers(weights.fill_null("1"), lambda: ".", locate_edge),
        )

    batches = files.map_in_batches(parse_block, files.read_blocks_from_paths(paths))
    rows, columns = labelled_entries.emit_entries(batches, options, emit)
    if options.key is not None and not has_weights:
        raise InputError(f"{paths[0]} has no edge attribute {options.key!r}")
    weight_note = f"with weights from {weight_name!r}" if has_weights else "every weight 1"
    description = f"networkx edge list, {weight_note}, leaving out any other edge attribute"
    return MatrixLayout(rows, columns, description, has_values=has_weights)
