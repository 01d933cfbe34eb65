"""The comment lines in which KONECT and SNAP describe an edge list."""

import re
from typing import NamedTuple

from graphsvd.formats.options import ReadSettings

KONECT_HEADER = re.compile(rb"%[ \t]*(sym|asym|bip)\b[ \t]*(\w*)")
SNAP_UNDIRECTED_HEADER = re.compile(rb"(?i)(?:#.*\n|\r?\n)*?#[ \t]*undirected (?:\w+ )?(?:graph|network)\b")


class GraphHeader(NamedTuple):
    """`structure` is "sym", "asym" or "bip". `weight_kind` is KONECT's word for the weights, and None for SNAP."""

    structure: str
    weight_kind: str | None = None

    @property
    def has_weights(self) -> bool:
        return self.weight_kind != "unweighted" and str(self.weight_kind).endswith(("weighted", "signed"))

    def apply_defaults(self, options: ReadSettings) -> ReadSettings:
        """Return `options` with the values that this header implies for the options that were not given."""
        options = options.with_defaults(
            square=self.structure != "bip",
            symmetric=self.structure == "sym" and not options.square,
            # KONECT's multiweighted, multiposweighted and multisigned networks hold repeated ratings.
            duplicates="last" if self.has_weights and str(self.weight_kind).startswith("multi") else "sum",
        )
        return options.replace(format="entries")


def parse_graph_header(text: bytes) -> GraphHeader | None:
    """Return the header at the start of a file's text, if it has one."""
    if match := KONECT_HEADER.match(text):
        return GraphHeader(match[1].decode(), match[2].decode())
    return GraphHeader("sym") if SNAP_UNDIRECTED_HEADER.match(text) else None
