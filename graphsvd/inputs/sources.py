"""A validated matrix with its labels. There is one class for each form in which users hold a matrix on the host."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.backend import CPU_BACKEND
from graphsvd.backends.cpu.dense.chunks import Chunks
from graphsvd.backends.cpu.dense.matrix import compute_column_statistics
from graphsvd.backends.cpu.graph import build, entries, footprint
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.operators import hermitian
from graphsvd.backends.cpu.operators.base import EngineMatrix
from graphsvd.backends.cpu.operators.graph import GraphOperator
from graphsvd.backends.cpu.operators.hermitian import HermitianGraphOperator
from graphsvd.backends.cpu.operators.linear import FunctionOperator, estimate_function_nnz
from graphsvd.errors import InputError
from graphsvd.formats.data import EntryProvenance
from graphsvd.interface import symmetry
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import ROWS, Array, Shape
from graphsvd.interface.operator import ColumnMoments, MatrixOperator, Operator
from graphsvd.solvers.options import VectorMemoryModel
from graphsvd.weighting import Weighting

INTERPRETER_BYTES = 170 * 10**6  # Python with NumPy, SciPy and Numba loaded.
MAX_BYTES_PER_ELEMENT = 100  # An upper bound on what a matrix and its graph take for each edge and each vertex.

type Degrees = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Source(ABC):
    matrix: Any
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    description: str = ""  # It says how the input was read.
    lists_entries: bool = False  # Whether an absent column holds zeros, as it does in a list of entries.
    origin: EntryProvenance = EntryProvenance()  # noqa: RUF009  It is immutable.

    @property
    def backend(self) -> Backend:
        return CPU_BACKEND

    @property
    def shape(self) -> Shape:
        return self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return dtypes.get_working_dtype(self.matrix.dtype)

    @property
    def is_array(self) -> bool:
        return False

    @property
    def nnz(self) -> int:
        """The number of entries that a product reads."""
        return int(self.matrix.nnz)

    @abstractmethod
    def create_operator(self, vector_count: int | None = None, center: bool = False) -> MatrixOperator:
        """Its blocks have room for `vector_count` orthonormal vectors. None keeps every empty row and column."""

    @abstractmethod
    def to_sparse(self) -> Any:
        """Return a canonical CSR or CSC array."""

    def to_array(self) -> Array:
        return self.to_sparse().toarray()

    def build_graph(self) -> BipartiteGraph:
        return BipartiteGraph.from_matrix(self.to_sparse())

    def compute_moments(self) -> tuple[ColumnMoments, float]:
        """Return the moments of the columns, and their scale factor."""
        operator = self.create_operator()
        return operator.compute_column_moments(), operator.scale_factor

    def is_hermitian(self) -> bool:
        """The matrix must be square."""
        return symmetry.is_hermitian(self.create_operator())

    def create_hermitian_operator(self, vector_count: int) -> Operator:
        """For a Hermitian matrix, return an operator whose rows and columns share one index map."""
        return self.create_operator()

    def with_matrix(self, matrix: Any) -> "Source":
        """Return the same labels on another validated matrix, such as another form or a weighting of this one."""
        labels = {field.name: getattr(self, field.name) for field in fields(self)}
        return _get_source_class(matrix)(**labels | {"matrix": matrix})

    def apply_weighting(self, weight: str | None) -> tuple["Source", Weighting | None]:
        if weight is None:
            return self, None
        counts = self.to_sparse()
        weighting = Weighting.fit(weight, counts)
        return self.with_matrix(weighting.apply(counts)), weighting

    def export_vectors(self, vectors: Array) -> Array:
        """Return an array of the back end on the device that held the user's matrix."""
        return vectors

    def export_values(self, values: np.ndarray) -> Array:
        """Return a host array on the device that held the user's matrix."""
        return values

    def compute_degrees(self) -> Degrees:
        """Return the number of entries in each row and in each column."""
        A = self.to_sparse().tocsr()
        return np.diff(A.indptr), np.bincount(A.indices, minlength=A.shape[1])

    def estimate_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape) -> dict[str, int]:
        """Return the private bytes of the process at the peak of a solve whose blocks have at least `min_shape`."""
        return {"Python": INTERPRETER_BYTES, "vectors": vector_memory(self.shape)}

    def require_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape, purpose: str) -> None:
        """Raise InputError if the solve cannot fit. The exact estimate counts degrees, so a cheap bound comes first."""
        upper_bound = vector_memory(self.shape) + MAX_BYTES_PER_ELEMENT * (self.nnz + sum(self.shape))
        if upper_bound > INTERPRETER_BYTES and 2 * upper_bound > self.backend.get_memory_limit():
            self.backend.require_memory(sum(self.estimate_memory(vector_memory, min_shape).values()), purpose)


class ArraySource(Source):
    matrix: np.ndarray

    @property
    def is_array(self) -> bool:
        return True

    @property
    def nnz(self) -> int:
        return self.matrix.size

    @cached_property
    def _operator(self) -> MatrixOperator:
        return self.backend.create_operator(self.matrix)

    def create_operator(self, vector_count: int | None = None, center: bool = False) -> MatrixOperator:
        return self._operator

    def to_sparse(self) -> Any:
        return sp.csr_array(self.matrix.astype(self.dtype, copy=False))

    def to_array(self) -> np.ndarray:
        return self.matrix

    def compute_moments(self) -> tuple[ColumnMoments, float]:
        moments, _, scale_factor = compute_column_statistics(Chunks(self.matrix))
        return moments, scale_factor

    def is_hermitian(self) -> bool:
        return hermitian.is_array_hermitian(self.matrix)

    def estimate_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape) -> dict[str, int]:
        is_mapped = isinstance(self.matrix.base, np.memmap)
        return super().estimate_memory(vector_memory, min_shape) | ({} if is_mapped else {"matrix": self.matrix.nbytes})


class _GraphBackedSource(Source):
    def create_operator(self, vector_count: int | None = None, center: bool = False) -> GraphOperator:
        if vector_count is None:
            return GraphOperator(self.build_graph())
        min_row_count = self.shape[ROWS] if center else vector_count  # Centring fills the empty rows.
        return GraphOperator(self.build_graph(), (min_row_count, vector_count))


class SparseSource(_GraphBackedSource):
    """`matrix` is a result of `validation.canonicalise`."""

    def to_sparse(self) -> Any:
        return self.matrix

    @profiling.time_build
    def is_hermitian(self) -> bool:
        return hermitian.is_sparse_hermitian(self.matrix)

    @profiling.time_build
    def create_hermitian_operator(self, vector_count: int) -> Operator:
        A = self.matrix
        values, scale_factor = entries.normalise_values(A.data)
        if A.format == "csc" and A.dtype.kind == "c":  # Its columns are the conjugates of its rows.
            values = values.conj()
        adjacency = build.build_symmetric_adjacency(A.indptr, A.indices, values)
        return HermitianGraphOperator(adjacency, A.dtype, scale_factor, vector_count)

    def estimate_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape) -> dict[str, int]:
        A, degrees = self.matrix, self.compute_degrees()
        return {
            "Python": INTERPRETER_BYTES,
            "vectors": vector_memory(footprint.compute_block_lengths(degrees, min_shape)),
            "matrix": A.data.nbytes + A.indices.nbytes + A.indptr.nbytes,
            "graph": footprint.estimate_graph_bytes(A, degrees),
        }


class GraphSource(_GraphBackedSource):
    matrix: BipartiteGraph

    def to_sparse(self) -> Any:
        return self.matrix.to_csr()

    def build_graph(self) -> BipartiteGraph:
        return self.matrix

    def create_hermitian_operator(self, vector_count: int) -> Operator:
        graph = self.matrix
        if not graph.has_shared_index_map:  # This happens if zeros are stored on only one side of the diagonal.
            return self.with_matrix(self.to_sparse()).create_hermitian_operator(vector_count)
        return HermitianGraphOperator(graph.rows, graph.dtype, graph.scale_factor, vector_count)

    def compute_degrees(self) -> Degrees:
        return np.diff(self.matrix.rows.offsets), np.diff(self.matrix.columns.offsets)

    def estimate_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape) -> dict[str, int]:
        """The edges of a mapped graph are not private memory."""
        graph = self.matrix
        parts = {"Python": INTERPRETER_BYTES, "vectors": vector_memory(GraphOperator(graph, min_shape).shape)}
        return parts if graph.is_mapped else parts | {"graph": graph.nbytes}


class _ImplicitSource(Source):
    """A matrix that offers only products."""

    @abstractmethod
    def create_operator(self, vector_count: int | None = None, center: bool = False) -> EngineMatrix: ...

    def to_sparse(self) -> Any:
        raise InputError("this needs the matrix's entries, which a LinearOperator or a Dask array does not offer")

    def to_array(self) -> np.ndarray:
        operator = self.create_operator()
        return operator.to_dense() * operator.scale_factor


class ClusterSource(_ImplicitSource):
    matrix: EngineMatrix

    def create_operator(self, vector_count: int | None = None, center: bool = False) -> EngineMatrix:
        return self.matrix

    def create_hermitian_operator(self, vector_count: int) -> Operator:
        row_permutation, column_permutation = (index_map.permutation for index_map in self.matrix.index_maps)
        if not np.array_equal(np.asarray(row_permutation), np.asarray(column_permutation)):
            raise InputError("this graph stores zeros on one side of its diagonal only: solve it without a cluster")
        return self.matrix


class FunctionSource(_ImplicitSource):
    """`matrix` is a SciPy LinearOperator."""

    @property
    def nnz(self) -> int:
        return estimate_function_nnz(self.shape)

    @cached_property
    def _operator(self) -> FunctionOperator:
        operator = FunctionOperator(self.matrix, self.matrix.rmatmat)
        if not operator.has_consistent_adjoint():
            raise InputError("the LinearOperator's rmatvec is not the conjugate transpose of its matvec")
        return operator

    def create_operator(self, vector_count: int | None = None, center: bool = False) -> EngineMatrix:
        return self._operator


class HermitianFunctionSource(FunctionSource):
    """A LinearOperator that serves as its own adjoint, so that it needs no rmatvec."""

    @cached_property
    def _operator(self) -> FunctionOperator:
        return FunctionOperator(self.matrix, self.matrix.matmat)

    def is_hermitian(self) -> bool:
        return self._operator.has_consistent_adjoint()


def _get_source_class(matrix: Any) -> type[Source]:
    classes = {
        np.ndarray: ArraySource,
        sp.sparray: SparseSource,
        BipartiteGraph: GraphSource,
        EngineMatrix: ClusterSource,
    }
    return next((source_class for form, source_class in classes.items() if isinstance(matrix, form)), FunctionSource)
