"""Compile parallel kernels, and store their jobs in a work queue for `scheduler` to run.

A kernel's machine code has one entry point, which reads its arguments from a job record. One shared function copies
Python objects into that record. Numba's own wrapper would add 0.07 s to the compilation of each kernel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from graphsvd.backends.cpu.runtime import jit
from graphsvd.backends.cpu.runtime.kernel_cache import KernelCache, hash_text
from graphsvd.backends.cpu.runtime.scheduler import (
    END_TASK,
    ENTRY_POINT,
    ENTRY_POINT_TYPE,
    FIRST_ARGUMENT,
    FIRST_JOB,
    JOB_WORDS,
    NEXT_TASK,
    TASK_COUNT,
    THREAD_LIMIT,
    WORD,
    get_word_address,
    launch_jobs,
)
from graphsvd.backends.cpu.runtime.simd import emit_item_pointer, get_float_bits

MAX_DIMENSIONS = 5
ARGUMENT_WORDS = 5 + 2 * MAX_DIMENSIONS  # This is the size of Numba's descriptor of an array.
MAX_ARGUMENTS = (JOB_WORDS - FIRST_ARGUMENT) // ARGUMENT_WORDS

_get_tuple_item = types.ExternalFunction("PyTuple_GetItem", types.intp(types.intp, types.intp))
_unbox_integer = types.ExternalFunction("PyLong_AsLongLong", types.int64(types.intp))
_unbox_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(types.intp))
_unbox_array = types.ExternalFunction("numba_adapt_ndarray", types.intc(types.intp, types.intp))


class _TaskIndices(types.SimpleIteratorType):
    """An iterator that claims the tasks of one range. Its value is the range's address and the thread index."""

    def __init__(self) -> None:
        super().__init__("TaskIndices", types.int64)


@register_model(_TaskIndices)
class _TaskIndicesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.LiteralStructType([WORD, WORD]))


@lower_builtin("iternext", _TaskIndices)
@iternext_impl(RefType.UNTRACKED)
def _claim_task(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    task_range = builder.inttoptr(builder.extract_value(args[0], 0), WORD.as_pointer())
    task_index = builder.atomic_rmw("add", builder.gep(task_range, [WORD(NEXT_TASK)]), WORD(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", task_index, builder.load(builder.gep(task_range, [WORD(END_TASK)]))))
    result.yield_(task_index)


@intrinsic
def get_thread_index(_: Any, task_indices: Any) -> Any:
    """Return this thread's index in the launch, which selects its scratch memory. It is below the thread count."""
    return types.int64(task_indices), lambda _, builder, __, args: builder.extract_value(args[0], 1)


def _get_stored_type(argument_type: Any) -> Any:
    """Return the Numba type that represents an argument in a job record."""
    if isinstance(argument_type, types.Array) and argument_type.ndim <= MAX_DIMENSIONS:
        return argument_type
    if isinstance(argument_type, types.Integer):
        return types.int64
    if isinstance(argument_type, types.Float | types.Boolean):
        return types.float64
    raise TypeError(f"a kernel takes real scalars and arrays of up to {MAX_DIMENSIONS} dimensions, not {argument_type}")


def _emit_argument_pointer(context: Any, builder: Any, job: Any, index: int, stored_type: Any) -> Any:
    assert index < MAX_ARGUMENTS
    word = builder.gep(job, [WORD(FIRST_ARGUMENT + index * ARGUMENT_WORDS)])
    return builder.bitcast(word, context.get_value_type(stored_type).as_pointer())


def _emit_entry_point(context: Any, name: str, body: Any) -> Any:
    """Return an LLVM module with the function `name`, which calls the compiled `body` with a job's arguments."""
    module = context.create_module(name)
    entry_point = ir.Function(module, ENTRY_POINT_TYPE, name)
    builder = ir.IRBuilder(entry_point.append_basic_block())
    job_address, *iterator_fields = entry_point.args
    job = builder.inttoptr(job_address, WORD.as_pointer())
    values = [cgutils.make_anonymous_struct(builder, iterator_fields)]
    for index, argument_type in enumerate(body.signature.args[1:]):
        stored_type = _get_stored_type(argument_type)
        value = builder.load(_emit_argument_pointer(context, builder, job, index, stored_type))
        if isinstance(argument_type, types.Array):  # Arrays are borrowed, so threads never update a reference count.
            array = context.make_array(argument_type)(context, builder, value)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            value = array._getvalue()
        values.append(context.cast(builder, value, stored_type, argument_type))
    context.call_internal_no_propagate(builder, body.fndesc, body.signature, values)
    builder.ret(ENTRY_POINT_TYPE.return_type(0))
    return module


class _Specialisation(NamedTuple):
    """A kernel's machine code for one combination of argument types."""

    entry_point: int
    float_mask: int  # Bit i is set if argument i is stored as a float64.


class ParallelKernel:
    """A function `body(task_indices, *args)` that is compiled on first use, for `threads.run_kernel`."""

    def __init__(self, body: Callable[..., None]) -> None:
        body.__qualname__ = jit.create_unique_name(body)
        self._body = body
        self._specialisations: dict[bytes, _Specialisation] = {}

    def store_job(self, queue: np.ndarray, job: int, task_count: int, thread_limit: int, args: tuple[Any, ...]) -> None:
        """Write a job record to `queue[job : job + JOB_WORDS]`. The caller keeps `args` alive until the job has run."""
        entry_point, float_mask = self.specialise(args)
        _store_python_job(queue, job, entry_point, task_count, thread_limit, id(args), len(args), float_mask)

    def specialise(self, args: tuple[Any, ...]) -> _Specialisation:
        fingerprint = compute_fingerprint(args)
        if fingerprint not in self._specialisations:
            argument_types = tuple(typeof(argument) for argument in args)
            stored_types = [_get_stored_type(argument_type) for argument_type in argument_types]
            float_mask = sum(1 << i for i, stored_type in enumerate(stored_types) if stored_type == types.float64)
            with global_compiler_lock:
                if fingerprint not in self._specialisations:
                    self._specialisations[fingerprint] = _Specialisation(self._load(argument_types), float_mask)
        return self._specialisations[fingerprint]

    def _load(self, argument_types: tuple[Any, ...]) -> int:
        """Return the entry point's address, from the disk cache or by compilation."""
        dispatcher = jit.inline_kernel(self._body, may_allocate=False)
        context, cache = dispatcher.targetctx, KernelCache(self._body)
        codegen = context.codegen()
        key = cache.create_key(argument_types, codegen)
        name = f"entry_point_{hash_text(f'{self._body.__qualname__} {key}')}"
        if machine_code := cache.load_entry(key):
            codegen._engine._ee.add_object_file(binding.ObjectFileRef.from_data(machine_code))
            codegen._engine.finalize_object()
        else:
            with event.trigger_event("numba:compile", data={"dispatcher": dispatcher, "args": argument_types}):
                body = dispatcher.get_compile_result(types.void(_TaskIndices(), *argument_types))
                library = jit.KernelLibrary(codegen, name)
                with context.push_code_library(library):
                    library.add_ir_module(_emit_entry_point(context, name, body))
                library.add_linking_library(body.library)
                library.finalize()
            if not library.has_dynamic_globals:
                cache.save_entry(key, library._get_compiled_object())
        return codegen._engine.get_function_address(name)


def parallel_kernel(body: Callable[..., None]) -> ParallelKernel:
    """Decorate `body(task_indices, *args)`, which loops `for task_index in task_indices` and cannot allocate.

    A thread may call the body several times in one launch.
    """
    return ParallelKernel(body)


def get_entry_point(kernel: ParallelKernel, *args: Any) -> int:
    """Return the address of a kernel's machine code for these argument types. It stays valid until the process ends."""
    return kernel.specialise(args).entry_point


@jit.kernel_with_gil
def _store_python_job(
    queue: Any,
    job: int,
    entry_point: int,
    task_count: int,
    thread_limit: int,
    args_address: int,
    argument_count: int,
    float_mask: int,
) -> None:
    queue[job + ENTRY_POINT], queue[job + TASK_COUNT], queue[job + THREAD_LIMIT] = entry_point, task_count, thread_limit
    for index in range(argument_count):
        argument, word = _get_tuple_item(args_address, index), job + FIRST_ARGUMENT + index * ARGUMENT_WORDS
        if float_mask >> index & 1:
            queue[word] = get_float_bits(_unbox_float(argument))
        elif _unbox_array(argument, get_word_address(queue, word)):  # It fails if the argument is not an array.
            queue[word] = _unbox_integer(argument)


@intrinsic
def _store_arguments(_: Any, queue: Any, job: Any, args: Any) -> Any:
    """Write `args` to the job record at `queue[job]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        record = emit_item_pointer(context, builder, signature, values)
        for index, (argument_type, value) in enumerate(
            zip(args, cgutils.unpack_tuple(builder, values[2]), strict=True)
        ):
            stored_type = _get_stored_type(argument_type)
            pointer = _emit_argument_pointer(context, builder, record, index, stored_type)
            builder.store(context.cast(builder, value, argument_type, stored_type), pointer)

    return types.void(queue, types.int64, args), emit


@jit.inline_kernel
def run_job(queue: Any, max_threads: int, entry_point: int, task_count: int, thread_limit: int, args: Any) -> None:
    """Launch a job from compiled code. `args` must have the types that were passed to `get_entry_point`.

    Calling by address keeps the job's code out of the caller, which would otherwise compile it again.
    """
    queue[FIRST_JOB + ENTRY_POINT], queue[FIRST_JOB + TASK_COUNT] = entry_point, task_count
    queue[FIRST_JOB + THREAD_LIMIT] = thread_limit
    _store_arguments(queue, FIRST_JOB, args)
    zero, one = np.int64(0), np.int64(1)  # Numba would compile `launch_jobs` again for literal arguments.
    launch_jobs(queue, zero, one, max_threads, zero, one)
