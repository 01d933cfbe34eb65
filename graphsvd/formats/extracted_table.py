"""Read a table that is embedded in another format by extracting it to a temporary text file.

The table reader then treats titles, headers, labels and missing values exactly as it does in a CSV file.
"""

import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.entries import EmitCallback, MatrixLayout
from graphsvd.formats.options import Column, OptionError, ReadSettings


class ExtractedTable:
    """A temporary file, `path`, which is deleted with this object. Errors call it `display_name`.

    The caller writes the table to `path`, with each row on the line that it has in the original file.
    """

    def __init__(self, display_name: str, description: str) -> None:
        directory = tempfile.mkdtemp(prefix="graphsvd-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        self.path = Path(directory, "table.txt")
        self._display_name = display_name
        self._description = description

    def scan_table(self, options: ReadSettings, emit: EmitCallback) -> MatrixLayout:
        """Emit the table's matrix, and return a layout that describes the original file."""
        from graphsvd.formats import tables

        with self._rename_in_errors():
            layout = tables.scan([self.path], options, emit)
        read_extracted_column = layout.column_reader

        def read_column(column: Column) -> np.ndarray:  # This closure keeps the file alive.
            with self._rename_in_errors():
                return read_extracted_column(column)

        return layout._replace(
            description=self._description + re.sub(r"^text, separated by [^,;]*", "", layout.description),
            column_reader=read_extracted_column and read_column,
            time_error=layout.time_error and self._rename_in_error(layout.time_error),
        )

    @contextmanager
    def _rename_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self._rename_in_error(error) from None

    def _rename_in_error(self, error: InputError) -> InputError:
        message = str(error).replace(str(self.path), self._display_name)
        if isinstance(error, OptionError):
            return OptionError(message, error.cli_message.replace(str(self.path), self._display_name))
        return InputError(message)
