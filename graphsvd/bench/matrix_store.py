"""Pass a benchmark's matrices to the worker processes through temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

# Each array is a separate .npy file, because the checksum of an .npz file takes seconds on a large matrix.
CSR_ARRAYS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class StoredMatrix:
    directory: Path
    layout: Literal["dense", "csr", "graph"]  # "graph" is a user's saved graph.
    shape: tuple[int, int]
    nnz: int
    dtype: np.dtype

    def load_entries(self) -> Any:
        """Return the matrix as a NumPy array or a CSR array in memory."""
        if self.layout == "graph":
            from graphsvd.inputs.resolution import resolve_input

            return resolve_input(self.directory).to_sparse()
        if self.layout == "dense":
            return np.load(self.directory / "data.npy")
        return sp.csr_array(tuple(np.load(self.directory / f"{name}.npy") for name in CSR_ARRAYS), shape=self.shape)


@contextmanager
def store_matrix(A: Any) -> Iterator[StoredMatrix]:
    with tempfile.TemporaryDirectory() as directory:
        if sp.issparse(A):
            A = A.tocsr()
            for name in CSR_ARRAYS:
                np.save(Path(directory, f"{name}.npy"), getattr(A, name))
        else:
            np.save(Path(directory, "data.npy"), A)
        stored = StoredMatrix(Path(directory), "csr" if sp.issparse(A) else "dense", A.shape, A.size, A.dtype)
        del A  # The workers need the memory.
        yield stored
