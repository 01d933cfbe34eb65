"""Select the device of a solve, and move its matrix there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from graphsvd import dtypes, profiling
from graphsvd.backends.cpu.graph import validation
from graphsvd.errors import InputError, require_extra
from graphsvd.inputs import resolution
from graphsvd.inputs.sources import ClusterSource, FunctionSource, Source
from graphsvd.interface.indexing import Array, Shape
from graphsvd.interface.operator import MatrixOperator
from graphsvd.solvers.options import VectorMemoryModel

if TYPE_CHECKING:
    from graphsvd.backends.array.backend import ArrayBackend

type Device = Literal["cpu", "cuda"] | None


@dataclass(frozen=True, eq=False, kw_only=True)
class DeviceSource(Source):
    """`matrix` is a dense array or a canonical CSR array of an array back end, in its working dtype."""

    array_backend: "ArrayBackend"
    is_device_input: bool  # Whether the user's matrix was on the device, so that the result stays there.

    @property
    def backend(self) -> "ArrayBackend":
        return self.array_backend

    @property
    def is_array(self) -> bool:
        return not self.backend.sparse.issparse(self.matrix)

    @property
    def nnz(self) -> int:
        return int(self.matrix.size if self.is_array else self.matrix.nnz)

    @cached_property
    def _operator(self) -> MatrixOperator:
        return self.backend.create_operator(self.matrix)

    def create_operator(self, vector_count: int | None = None, center: bool = False) -> MatrixOperator:
        return self._operator

    def to_sparse(self) -> Any:
        return self.backend.sparse.csr_array(self.matrix) if self.is_array else self.matrix

    def to_array(self) -> Array:
        return self.matrix if self.is_array else self.matrix.toarray()

    def with_matrix(self, matrix: Any) -> Self:
        return replace(self, matrix=matrix)

    def export_vectors(self, vectors: Array) -> Array:
        return vectors if self.is_device_input else self.backend.copy_to_host(vectors)

    def export_values(self, values: np.ndarray) -> Array:
        return self.backend.copy_from_host(values) if self.is_device_input else values

    def require_memory(self, vector_memory: VectorMemoryModel, min_shape: Shape, purpose: str) -> None:
        self.backend.require_memory(vector_memory(self.shape), purpose)


def is_on_gpu(value: Any) -> bool:
    """Whether this is a CuPy array or sparse matrix. CuPy itself is not imported."""
    return type(value).__module__.partition(".")[0] in ("cupy", "cupyx")


def copy_to_host(value: Any) -> Any:
    """Return a CuPy array or sparse matrix as its NumPy or SciPy equivalent, and anything else unchanged."""
    return value.get() if is_on_gpu(value) else value


def create_array_backend(device: str) -> "ArrayBackend | None":
    """Return the back end of a device, or None for the graph engine on the CPU."""
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cpu":
        return None
    with require_extra("cuda"):
        from graphsvd.backends.array.cuda import CudaBackend
    return CudaBackend()


@contextmanager
def open_source(A: Any, device: Device, **reading: Any) -> Iterator[Source]:
    """Yield the validated matrix on `device`, which by default is the device that holds it."""
    if device == "cpu" and is_on_gpu(A):
        raise InputError("the matrix is on a GPU, but device='cpu'. Omit device, or copy the matrix with A.get()")
    backend = create_array_backend(device or ("cuda" if is_on_gpu(A) else "cpu"))
    if backend is None:
        yield resolution.resolve_input(A, **reading)
        return
    with backend.activate():
        if is_on_gpu(A) and not reading:
            matrix = _validate_device_matrix(backend, A)
            yield DeviceSource(matrix, description="a matrix on the GPU", array_backend=backend, is_device_input=True)
        else:
            yield _upload_source(backend, resolution.resolve_input(copy_to_host(A), **reading), is_on_gpu(A))


@profiling.time_build
def _upload_source(backend: "ArrayBackend", source: Source, is_device_input: bool) -> DeviceSource:
    if isinstance(source, FunctionSource | ClusterSource):
        raise InputError("device='cuda' needs the matrix's entries, which a LinearOperator or a cluster does not offer")
    if source.is_array:
        matrix = backend.copy_from_host(source.to_array().astype(source.dtype, copy=False))
    else:
        A = source.to_sparse()
        arrays = tuple(map(backend.copy_from_host, (A.data, A.indices, A.indptr)))
        matrix = getattr(backend.sparse, f"{A.format}_array")(arrays, shape=A.shape).tocsr()
    labels = {field.name: getattr(source, field.name) for field in fields(Source)}
    return DeviceSource(**labels | {"matrix": matrix}, array_backend=backend, is_device_input=is_device_input)


@profiling.time_build
def _validate_device_matrix(backend: "ArrayBackend", A: Any) -> Any:
    """Return A in the form that `DeviceSource` holds, without modifying it. cuSPARSE does not check its indices."""
    if not (backend.sparse.issparse(A) or isinstance(A, backend.xp.ndarray)):
        raise InputError(f"a matrix on the GPU must be a CuPy array or sparse matrix, not {type(A).__name__}")
    validation.check_shape(A.shape)
    dtype = dtypes.get_working_dtype(A.dtype)
    if not backend.sparse.issparse(A):
        return A.astype(dtype, copy=False)
    if A.format in ("csr", "csc"):
        _check_indices(A.indptr[1:] - A.indptr[:-1], len(A.indices) + 1, "a row or column length")
        _check_indices(A.indptr, len(A.indices) + 1, "an offset")
        _check_indices(A.indices, A.shape[A.format == "csr"], "an index")
    A = A if A.format == "csr" else A.copy().tocsr()  # CuPy's conversions may sort their input in place.
    # The flag on the user's matrix may be stale, so a new wrapper computes it again.
    matrix = backend.sparse.csr_array((A.data.astype(dtype, copy=False), A.indices, A.indptr), shape=A.shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _check_indices(indices: Array, limit: int, name: str) -> None:
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < limit:
        raise InputError(f"the matrix has {name} outside 0 to {limit - 1}")
