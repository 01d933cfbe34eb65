"""The array back end on CuPy. Importing this module requires CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import cupyx.scipy.sparse
import numpy as np

from graphsvd.backends.array.backend import ArrayBackend
from graphsvd.errors import InputError
from graphsvd.interface.costs import CostModel
from graphsvd.interface.indexing import Array

# The block width and the cost model are estimates for a data-centre GPU. They affect only the speed of a solve.
BLOCK_WIDTH = 16


class CudaBackend(ArrayBackend):
    """It uses CuPy's current device and stream."""

    cost_model = CostModel(
        sparse_entry=3e-11,
        dense_entry=4e-12,
        output_row=2e-10,
        product_call=1e-4,
        step_call=5e-4,
        basis_entry=1.5e-11,
        multiply_add=5e-14,
        memory_entry=2e-11,
    )

    def __init__(self) -> None:
        try:
            cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise InputError(f"device='cuda' needs a CUDA GPU and its driver, but CuPy found none: {error}") from error
        super().__init__(cupy, cupyx.scipy.sparse)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """TF32 has a 10-bit significand, so it is switched off even if CUPY_TF32 is set."""
        linalg, single = cupy._core._routines_linalg, np.dtype(np.float32)
        compute_type = linalg.get_compute_type(single)
        linalg.set_compute_type(single, linalg.COMPUTE_TYPE_DEFAULT)
        try:
            yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise InputError(f"the GPU has too little memory for this solve: {error}") from error
        finally:
            linalg.set_compute_type(single, compute_type)

    def multiply_long(self, left: Array, right: Array) -> Array:
        """cuBLAS splits a long sum between many threads by itself."""
        return left @ right

    def get_block_width(self, dtype: np.dtype, k: int | None = None) -> int:
        return BLOCK_WIDTH

    def get_memory_limit(self) -> int:
        free_bytes, _ = cupy.cuda.runtime.memGetInfo()
        return free_bytes + cupy.get_default_memory_pool().free_bytes()

    def require_memory(self, byte_count: int, purpose: str) -> None:
        if byte_count > (limit := self.get_memory_limit()):
            raise InputError(
                f"{purpose} needs {byte_count / 1e9:,.1f} GB of GPU memory, but only {limit / 1e9:,.1f} GB is free"
            )

    def copy_to_host(self, array: Array) -> np.ndarray:
        return array.get(order="A")

    def copy_from_host(self, array: np.ndarray) -> Array:
        return cupy.asarray(array)
