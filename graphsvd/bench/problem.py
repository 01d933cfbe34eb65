"""The input and the output of a benchmarked solver."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

LANCZOS_ITERATION_COUNT = 100

type SpectrumEnd = Literal["largest", "smallest"]


@dataclass(frozen=True)
class BenchmarkProblem:
    """Find k singular triplets of A, or k eigenpairs of A v = λ M v, to a relative residual of `tol`."""

    A: Any
    k: int
    tol: float
    center: bool = False
    which: SpectrumEnd = "largest"
    M: Any = None  # None stands for the identity.
    # The k-th value from an earlier trial, or 0. It converts `tol` for a peer whose tolerance is absolute.
    kth_value_estimate: float = 0

    @property
    def lanczos_iteration_count(self) -> int:
        return min(max(LANCZOS_ITERATION_COUNT, self.k), min(self.A.shape) - 1)

    def create_operator(self) -> Any:
        """Return A itself or, if `center` is set, a LinearOperator for A minus its column means."""
        if not self.center:
            return self.A
        from scipy.sparse.linalg import LinearOperator

        A, adjoint = self.A, get_adjoint(self.A)
        mean = np.asarray(A.mean(axis=0, dtype=np.result_type(A.dtype, float))).ravel().astype(A.dtype)

        def multiply_forward(X: np.ndarray) -> np.ndarray:
            return A @ X - mean @ X

        def multiply_adjoint(Y: np.ndarray) -> np.ndarray:
            return adjoint @ Y - np.multiply.outer(mean.conj(), Y.sum(axis=0))

        return LinearOperator(
            A.shape,
            matvec=multiply_forward,
            matmat=multiply_forward,
            rmatvec=multiply_adjoint,
            rmatmat=multiply_adjoint,
            dtype=A.dtype,
        )


@dataclass(frozen=True)
class SolverOutput:
    """Singular triplets, or eigenvectors in U and eigenvalues in s. The values may be in any order."""

    U: Any
    s: Any
    Vt: Any = None
    product_count: int | None = None  # Matrix-vector products, if the solver counts them.


def get_adjoint(A: Any) -> Any:
    """Return Aᴴ, which is a view if A is real."""
    return A.T.conj(copy=False) if sp.issparse(A) else A.T.conj()
