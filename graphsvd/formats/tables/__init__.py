"""Tables: delimited text, JSON records, Parquet and frames. Importing this package loads Arrow.

`opening` creates a `TableReader` for each source. `column_roles` decides what each column holds, and `entry_list` or
`dense` then emits the matrix. `records` and `text_columns` read a table that is not a matrix.
"""

from typing import Any

from graphsvd.errors import InputError
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.options import ReadSettings
from graphsvd.formats.tables import column_names, column_roles, dense, entry_list, opening
from graphsvd.formats.tables.records import RecordTable, read_table
from graphsvd.formats.tables.text_columns import TextColumns, read_columns

__all__ = ["RecordTable", "TextColumns", "read_columns", "read_table", "scan"]


def scan(sources: list[Any], options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
    parse_list = column_names.parse_column_list
    mentioned = [*parse_list(options.columns), *parse_list(options.exclude), options.labels]
    all_readers = opening.open_tables(sources, options, mentioned)
    readers = [reader for reader in all_readers if reader.names and reader.get_sample(0).cells]
    if not readers:
        first = all_readers[0]
        raise InputError(f"{first.name} {'has a header but no rows' if first.names else 'is empty'}")
    roles = column_roles.assign_roles(readers[0], options)
    if isinstance(roles, column_roles.DenseRoles):
        layout = dense.scan_dense_table(readers, roles, options, emit)
    else:
        layout = entry_list.scan_entry_list(readers, roles, options, emit)
    return layout._replace(description=f"{opening.describe_tables(readers)}; {layout.description}")
