"""Binary files of fixed-size records, as GraphLab and GloVe write them."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from scipy.sparse import csr_array

from graphsvd.errors import InputError
from graphsvd.formats.entries import CHUNK_ENTRIES, Locator


def read_records(stream: IO[bytes], record_dtype: np.dtype, path: Path) -> Iterator[tuple[np.ndarray, Locator]]:
    """Yield the records in chunks, each with the function that locates its records for an error message."""
    first_record = 1
    while content := stream.read(CHUNK_ENTRIES * record_dtype.itemsize):
        record_count, remainder = divmod(len(content), record_dtype.itemsize)
        if remainder:
            raise InputError(f"{path} is cut short, inside record {first_record + record_count}")

        def locate_record(index: int, first_record: int = first_record) -> str:
            return f"{path}, record {first_record + index}"

        yield np.frombuffer(content, record_dtype), locate_record
        first_record += record_count


def write_records(stream: IO[bytes], record_dtype: np.dtype, matrix: csr_array, **fields: np.ndarray) -> None:
    """Write one record for each stored entry. Each array in `fields` is aligned with `matrix.data`."""
    for start in range(0, matrix.nnz, CHUNK_ENTRIES):
        records = np.empty(min(CHUNK_ENTRIES, matrix.nnz - start), record_dtype)
        for name, values in fields.items():
            records[name] = values[start : start + CHUNK_ENTRIES]
        stream.write(records.tobytes())
