"""Machine instructions that Numba does not expose, for processing text 64 bits at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graphsvd.backends.cpu.runtime.simd import emit_prefetch

INT64 = ir.IntType(64)
PADDING_BYTES = 8  # A text is followed by this many bytes, so that a 64-bit load can start at any of its bytes.


def _emit_word_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), INT64.as_pointer())


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    """Load the little-endian 64-bit word that starts at `array[index]`, at any alignment."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_word_pointer(context, builder, signature, args), align=1)

    return types.uint64(array, types.int64), generate_code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the cache. The index may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, _emit_word_pointer(context, builder, signature, args), locality=3)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


@intrinsic
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """Return the upper 64 bits of the 128-bit product."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int128 = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], int128), builder.zext(args[1], int128))
        return builder.trunc(builder.lshr(product, int128(64)), INT64)

    return types.uint64(types.uint64, types.uint64), generate_code


@intrinsic
def count_leading_zeros(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, args: builder.ctlz(args[0], ir.IntType(1)(0))


@intrinsic
def bitcast_to_double(_: Any, word: Any) -> Any:
    return types.float64(types.uint64), lambda context, builder, _, args: builder.bitcast(args[0], ir.DoubleType())
