"""A basis that grows one vector at a time."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import norm

from graphsvd import profiling
from graphsvd.backends.cpu.engine import dense
from graphsvd.backends.cpu.runtime import threads


def compute_norm(vector: np.ndarray) -> float:
    return float(norm(vector, check_finite=False))


class VectorBasis:
    def __init__(self, capacity: int, length: int, dtype: DTypeLike) -> None:
        self.rows = np.empty((capacity, length), dtype)
        self.count = 0

    @property
    def newest(self) -> np.ndarray:
        return self.rows[self.count - 1]

    def append(self, vector: np.ndarray, divisor: float) -> None:
        np.divide(vector, divisor, out=self.rows[self.count])
        self.count += 1

    @profiling.time_dense
    def project_out(self, w: np.ndarray, last: int | None = None) -> np.ndarray:
        """Subtract from w its projection on all the vectors, or on the `last` newest. Return the coefficients."""
        Q = self.rows[max(0, self.count - last) if last else 0 : self.count]
        coefficients = dense.multiply_vector(Q, w, is_conjugated=True)
        w -= dense.multiply_vector(Q, coefficients, is_transposed=True)
        return coefficients

    @profiling.time_dense
    def combine_vectors(self, S: np.ndarray) -> np.ndarray:
        """Return Q S in Fortran order, where the columns of Q are the vectors."""
        Qt, St = self.rows[: self.count], np.ascontiguousarray(S.T, self.rows.dtype)
        out = np.empty((len(St), Qt.shape[1]), Qt.dtype)
        threads.map_ranges(
            lambda span: np.matmul(St, Qt[:, span], out=out[:, span]), Qt.shape[1], Qt[:, :1].nbytes, releases_gil=True
        )
        return out.T
