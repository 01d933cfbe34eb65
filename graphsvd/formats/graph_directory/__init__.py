"""The saved graph. `store` defines its layout on disk, and `conversion` builds one from files in bounded memory."""

from graphsvd.formats.graph_directory.store import (
    check_writable,
    create_row_reader,
    load_graph,
    read_origin,
    save_graph,
)

__all__ = ["check_writable", "create_row_reader", "load_graph", "read_origin", "save_graph"]
