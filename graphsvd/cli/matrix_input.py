"""Open the matrix that a command was given."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from graphsvd.backends.cpu.runtime import threads as cpu_threads
from graphsvd.cli import display
from graphsvd.errors import InputError
from graphsvd.formats.data import Data
from graphsvd.formats.options import Column, reject_options
from graphsvd.formats.reading import read
from graphsvd.inputs import resolution


@dataclass(frozen=True)
class MatrixInput:
    """A matrix with the facts that a command reports about it. `data` is None for a saved graph."""

    source: resolution.Source
    description: str
    duplicates: int
    seconds: float
    data: Data | None = None

    def text_column(self, column: Column) -> np.ndarray:
        """See `Data.text_column`."""
        return (self.data or Data(None)).text_column(column)

    def summarise(self) -> dict[str, Any]:
        return {
            "shape": self.source.shape,
            "nnz": self.source.nnz,
            "dtype": str(self.source.dtype),
            "read_as": self.description,
            "duplicates": self.duplicates,
            "read_seconds": self.seconds,
        }


def open_matrix(
    files: Sequence[Path], reading: dict[str, Any], threads: int | None, dtype: str | None = None
) -> MatrixInput:
    start = time.perf_counter()
    if display.is_terminal():  # Without a terminal, a rejected file must print exactly one line.
        display.announce_compilation()
    with cpu_threads.limit_threads(threads):
        if len(files) == 1 and resolution.is_graph_directory(files[0]):
            reject_options(reading, f"{files[0]}, a saved graph")
            source, data = resolution.resolve_input(files[0]), None
            description, duplicates = "a saved graph, mapped from disk", 0
            if dtype and source.dtype != dtype:
                raise InputError(
                    f"{files[0]} holds {source.dtype}: choose the precision with `graphsvd convert --dtype`"
                )
        else:
            data = read(files[0] if len(files) == 1 else list(files), **reading)
            data = replace(data, stored=convert_precision(data.stored, dtype))
            source, description, duplicates = resolution.resolve_input(data), data.description, data.duplicates
    display.announce_compilation()
    return MatrixInput(source, description, duplicates, time.perf_counter() - start, data)


def convert_precision(A: Any, name: str | None) -> Any:
    """Convert a dense or sparse matrix to the dtype `name`, and reject overflow. A complex matrix stays complex."""
    if name is None:
        return A
    dtype = np.result_type(name, np.complex64) if A.dtype.kind == "c" else np.dtype(name)
    with np.errstate(over="ignore"):
        converted = A.astype(dtype, copy=False)
    old_values, new_values = (A, converted) if isinstance(A, np.ndarray) else (A.data, converted.data)
    if np.isinf(new_values).any() or (old_values.any() and np.abs(new_values).max() < np.finfo(dtype).tiny):
        raise InputError(f"the matrix's entries are outside the range of {dtype}")
    return converted
