"""Atomic operations on the items of an int64 array, for compiled code. All are sequentially consistent."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from graphsvd.backends.cpu.runtime.simd import emit_item_pointer


@intrinsic
def load_atomically(_: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(emit_item_pointer(context, builder, signature, args), "seq_cst", 8)

    return types.int64(words, types.int64), emit


def _define_update(operation: str) -> Any:
    """Return an intrinsic `update(words, index, operand)` that returns the previous value of `words[index]`."""

    @intrinsic
    def update(_: Any, words: Any, index: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = emit_item_pointer(context, builder, signature, args)
            return builder.atomic_rmw(operation, pointer, args[2], "seq_cst")

        return types.int64(words, types.int64, types.int64), emit

    return update


fetch_and_add = _define_update("add")
fetch_and_set = _define_update("xchg")
