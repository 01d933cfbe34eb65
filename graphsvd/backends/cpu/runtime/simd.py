"""Intrinsics for explicit SIMD vectors and for prefetching.

A vector holds one row of a block. LLVM splits it over the registers that the CPU has, so the same kernel uses AVX-512,
AVX2 or NEON. Complex vectors interleave real and imaginary parts, as in memory. A block is any C-contiguous array,
addressed as a flat sequence of rows that each have the vector's width. A `like` argument only supplies a vector type.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from graphsvd.backends.cpu.runtime.memory import CACHE_LINE

INT32 = ir.IntType(32)
MAX_TILE_COLUMNS, MAX_TILE_VECTORS = 2, 16  # The vectors in one row of a register tile, and in the whole tile.
FMA_FLAGS = ("contract",)  # This allows fused multiply-adds, but no reordering of sums and no assumption about NaN.

# LLVM's locality hints for a prefetch.
NON_TEMPORAL, L2_CACHE, L1_CACHE = 0, 2, 3


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.is_complex = isinstance(dtype, types.Complex)
        self.real_dtype = dtype.underlying_float if self.is_complex else dtype
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element_type = manager.lookup(vector.real_dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element_type, vector.width * (1 + vector.is_complex)))


def emit_item_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the address of `args[0].flat[args[1]]`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.int64)])


def _emit_row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the address of row `args[1]` of the block `args[0]`, as a pointer to vectors like `args[2]`."""
    assert signature.args[0].layout == "C"
    vector_type = args[2].type
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.int64)
    elements = builder.bitcast(data, vector_type.element.as_pointer())
    return builder.bitcast(
        builder.gep(elements, [builder.mul(row, row.type(vector_type.count))]), vector_type.as_pointer()
    )


def _emit_shuffle(builder: Any, vector: Any, lane_indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(INT32, len(lane_indices)), lane_indices))


def _emit_broadcast(builder: Any, scalars: list[Any], lane_count: int) -> Any:
    """Emit a vector that repeats `scalars` cyclically."""
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), None)
    for index, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, INT32(index))
    return _emit_shuffle(builder, vector, [lane % len(scalars) for lane in range(lane_count)])


@intrinsic(prefer_literal=True)
def create_zero_vector(_: Any, block: Any, width: Any) -> Any:
    """Return a vector of `width` zeros of the block's dtype. `width` is a compile-time constant."""
    vector = Vector(block.dtype, width.literal_value)
    return vector(block, width), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def create_zero_line(_: Any, block: Any) -> Any:
    """Return a zero vector of the block's dtype that is as wide as a cache line."""
    vector = Vector(block.dtype, 8 * CACHE_LINE // block.dtype.bitwidth)
    return vector(block), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def get_register_tile_shape(_: Any, like: Any) -> Any:
    """Return three constants: the rows of a register tile, the vectors in each row, and the width of a vector.

    A register tile is the part of a matrix product that is accumulated at once. A large tile hides the latency of a
    multiply-add and reuses loads, but it must fit in the registers: 32 cache lines in AVX-512, and 8 in AVX2 or NEON.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        shape = (4, 1) if like.is_complex else (8, 2) if "+avx512f" in features else (6, 1)
        return context.get_constant_generic(builder, signature.return_type, (*shape, like.width))

    return types.UniTuple(types.int64, 3)(like), emit


@intrinsic(prefer_literal=True)
def allocate_registers(_: Any, like: Any, count: Any) -> Any:
    """Return stack space for `count` values. They stay in registers if every loop over them has a constant length."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, args[0].type, size=count.literal_value)

    return types.CPointer(like)(like, count), emit


@intrinsic
def load_scalar(_: Any, array: Any, index: Any) -> Any:
    """Return `array.flat[index]`, without the check for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(emit_item_pointer(context, builder, signature, args))

    return (array.dtype(array, index), emit) if array.layout == "C" else None


@intrinsic
def store_scalar(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array.flat[index] = value`, without the check for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        converted = context.cast(builder, args[2], value, array.dtype)
        builder.store(converted, emit_item_pointer(context, builder, signature, args))

    return (types.void(array, index, value), emit) if array.layout == "C" and array.mutable else None


@intrinsic
def load_vector(_: Any, block: Any, row: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, signature, args), align=4)

    return (like(block, row, like), emit) if block.dtype == like.dtype else None


@intrinsic
def store_vector(_: Any, block: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_row_pointer(context, builder, signature, args), align=4)

    return (types.void(block, row, vector), emit) if block.dtype == vector.dtype else None


@intrinsic
def load_four_factors(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Return `array.flat[index : index + 4]` as factors for `add_scaled`.

    Items that are narrower than the vector's lanes are widened in one instruction, and each is then broadcast.
    """
    is_narrower = not like.is_complex and array.dtype in (types.int8, types.float32) and array.dtype != like.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit_item_pointer(context, builder, signature, args)
        if is_narrower:
            stored_type = ir.VectorType(context.get_value_type(array.dtype), 4)
            widen = builder.sitofp if isinstance(array.dtype, types.Integer) else builder.fpext
            narrow = builder.load(builder.bitcast(pointer, stored_type.as_pointer()), align=1)
            wide = widen(narrow, ir.VectorType(args[2].type.element, 4))
            factors = [_emit_shuffle(builder, wide, [i] * like.width) for i in range(4)]
        else:
            factors = [builder.load(builder.gep(pointer, [INT32(i)])) for i in range(4)]
        return context.make_tuple(builder, signature.return_type, factors)

    return types.UniTuple(like if is_narrower else array.dtype, 4)(array, index, like), emit


def _emit_element_pointer(context: Any, builder: Any, signature: Any, args: Any, pointee_type: Any) -> Any:
    """Emit the address of `args[0][args[1], args[2]]`, for a matrix with any strides."""
    matrix_type = signature.args[0]
    matrix = context.make_array(matrix_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, args[1:3])
    return builder.bitcast(pointer, pointee_type.as_pointer())


def _emit_masked_access(context: Any, builder: Any, signature: Any, args: Any, is_store: bool) -> Any:
    """Emit LLVM's masked load or store, for the arguments of `load_partial_vector` or `store_partial_vector`."""
    count, vector = args[3:]
    vector_type = vector.type
    lane_count = builder.trunc(builder.shl(count, count.type(int(signature.args[4].is_complex))), INT32)
    lane_indices = ir.Constant(ir.VectorType(INT32, vector_type.count), list(range(vector_type.count)))
    mask = builder.icmp_signed("<", lane_indices, _emit_broadcast(builder, [lane_count], vector_type.count))
    access = [_emit_element_pointer(context, builder, signature, args, vector_type), INT32(4), mask]
    operands = [vector, *access] if is_store else [*access, ir.Constant(vector_type, None)]
    name = f"llvm.masked.{'store' if is_store else 'load'}.v{vector_type.count}{vector_type.element.intrinsic_name}.p0"
    function_type = ir.FunctionType(ir.VoidType() if is_store else vector_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


@intrinsic
def load_partial_vector(_: Any, matrix: Any, row: Any, column: Any, count: Any, like: Any) -> Any:
    """Return `matrix[row, column : column + count]`, padded with zeros. The matrix's rows must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_masked_access(context, builder, signature, args, is_store=False)

    return (like(matrix, types.int64, types.int64, types.int64, like), emit) if matrix.dtype == like.dtype else None


@intrinsic
def store_partial_vector(_: Any, matrix: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Store the first `count` lanes in `matrix[row, column : column + count]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_masked_access(context, builder, signature, args, is_store=True)

    signature = types.void(matrix, types.int64, types.int64, types.int64, vector)
    return (signature, emit) if matrix.dtype == vector.dtype else None


def emit_prefetch(builder: Any, pointer: Any, locality: int, for_write: bool = False) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    builder.call(function, [address, INT32(int(for_write)), INT32(locality), INT32(1)])


@intrinsic
def prefetch_element(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch `matrix[row, column]`, which may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, _emit_element_pointer(context, builder, signature, args, INT32), L2_CACHE)

    return types.void(matrix, types.int64, types.int64), emit


def _define_prefetch(locality: int, for_write: bool = False) -> Any:
    """Return an intrinsic `prefetch_item(array, index)` for `array.flat[index]`, which may be out of bounds."""

    @intrinsic
    def prefetch_item(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            emit_prefetch(builder, emit_item_pointer(context, builder, signature, args), locality, for_write)

        return types.void(array, index), emit

    return prefetch_item


prefetch = _define_prefetch(L2_CACHE)
prefetch_non_temporal = _define_prefetch(NON_TEMPORAL)
prefetch_for_write = _define_prefetch(L1_CACHE, for_write=True)


@intrinsic
def add_vectors(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def add_unordered(_: Any, total: Any, term: Any) -> Any:
    """Return `total + term` in float64, and allow LLVM to vectorise a loop by reordering the sum."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda _, builder, __, args: builder.fadd(*args, flags=("reassoc",))


@intrinsic
def get_float_bits(_: Any, value: Any) -> Any:
    """Return the bit pattern of `value` as a float64."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the pairwise sum of a real vector's lanes. Its width must be a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_emit_shuffle(builder, sums, list(range(i, i + half))) for i in (0, half)))
        return builder.extract_element(sums, INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def conjugate(_: Any, scalar: Any) -> Any:
    """Return the complex conjugate of a scalar. A real scalar is returned unchanged."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(scalar, types.Complex):
            return args[0]
        return builder.insert_value(args[0], builder.fneg(builder.extract_value(args[0], 1)), 1)

    return scalar(scalar), emit


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """Return total + factor · vector. `factor` is a scalar of any numeric type, or a real vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addend, multiplier, multiplicand = args
        lane_count = multiplicand.type.count

        def emit_fma(addend: Any, left: Any, right: Any) -> Any:
            return builder.fadd(addend, builder.fmul(left, right, flags=FMA_FLAGS), flags=FMA_FLAGS)

        if isinstance(factor, Vector):
            return emit_fma(addend, multiplier, multiplicand)
        if not isinstance(factor, types.Complex):
            real = context.cast(builder, multiplier, factor, total.real_dtype)
            return emit_fma(addend, _emit_broadcast(builder, [real], lane_count), multiplicand)
        parts = context.make_complex(builder, total.dtype, context.cast(builder, multiplier, factor, total.dtype))
        addend = emit_fma(addend, _emit_broadcast(builder, [parts.real], lane_count), multiplicand)
        imaginary = _emit_broadcast(builder, [builder.fneg(parts.imag), parts.imag], lane_count)
        return emit_fma(addend, imaginary, _emit_shuffle(builder, multiplicand, [i ^ 1 for i in range(lane_count)]))

    return total(total, factor, vector), emit
