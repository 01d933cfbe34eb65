"""Allocate arrays on cache-line boundaries, and reject work that cannot fit in memory."""

import math
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from graphsvd.backends.cpu.runtime import limits
from graphsvd.errors import InputError

CACHE_LINE = 64
UNCHECKED_BYTES = 2**28  # Any machine has this much memory, and reading the limit takes a millisecond.


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.__array_interface__["data"][0] % CACHE_LINE)


@intrinsic
def allocate_like(_: Any, array: Any, shape: Any) -> Any:
    """Return an uninitialised, aligned array with the dtype of `array`, in compiled code. `shape` is a tuple.

    Numba's `np.empty` takes 0.1 s to compile for each combination of types.
    """
    result_type = types.Array(array.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, args[1])
        strides = [context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(array.dtype)))]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        meminfo = context.nrt.meminfo_alloc_aligned(builder, strides[0], CACHE_LINE)
        result = context.make_array(result_type)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, meminfo), result.data.type)
        context.populate_array(
            result, data=data, shape=lengths, strides=strides[1:], itemsize=strides[-1], meminfo=meminfo
        )
        return result._getvalue()

    return result_type(array, types.UniTuple(types.intp, len(shape))), emit


def truncate_buffer(holder: list[np.ndarray], length: int) -> np.ndarray:
    """Pop an array from `holder`, return its first `length` items, and free the rest of its buffer.

    The array comes from `allocate_aligned`. Nothing is freed if another view of the buffer exists.
    """
    array = holder.pop()
    buffer, shape, dtype = cast(np.ndarray, array.base), (length, *array.shape[1:]), array.dtype
    byte_offset = array.ctypes.data - buffer.ctypes.data
    del array
    with suppress(ValueError):
        buffer.resize(byte_offset + math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, buffer, byte_offset)


def get_memory_limit() -> int:
    """Return the number of bytes that this process may use."""
    return limits.get_memory_bytes()


def require_memory(byte_count: int, purpose: str) -> None:
    """Raise InputError, naming `purpose`, if `byte_count` exceeds the memory limit."""
    if byte_count > UNCHECKED_BYTES and byte_count > (limit := get_memory_limit()):
        raise InputError(
            f"{purpose} needs {byte_count / 1e9:,.1f} GB of memory, and this process can have {limit / 1e9:,.1f} GB"
        )


def create_readonly_view(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view. Numba compiles a kernel separately for writable and read-only arrays."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view
