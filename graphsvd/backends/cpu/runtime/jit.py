"""Decorators that compile kernels. All compile flags are set here."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import codegen, compiler

from graphsvd.backends.cpu.runtime.kernel_cache import KernelCache, hash_sources

COMPILE_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class KernelLibrary(codegen.JITCodeLibrary):
    """LLVM code that is optimised once, after linking. Numba would also optimise each function before that."""

    pass_options: tuple[tuple[str, Any], ...] = ()

    def __init__(self, code_generator: Any, name: str) -> None:
        super().__init__(code_generator, name)
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager(**dict(self.pass_options))
        pass_manager.run(self._final_module, pass_builder)


class _ControlLibrary(KernelLibrary):
    """LLVM code whose loops are too short to repay the time that full optimisation takes."""

    pass_options = (("opt", 1), ("loop_vectorize", False))


class _InlineLibrary(KernelLibrary):
    """LLVM code that is only linked into other libraries, which then optimise it and generate its machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(compiler.Compiler):
    library_class = KernelLibrary

    def __init__(self, typing_context: Any, target_context: Any, _: Any, *arguments: Any) -> None:
        library = self.library_class(target_context.codegen(), "kernel")
        super().__init__(typing_context, target_context, library, *arguments)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # The compiler creates millions of long-lived objects, which the garbage collector would scan repeatedly.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            result = super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()
        return_type = result.signature.return_type
        if isinstance(return_type, types.BaseTuple) and not self.state.flags.no_cpython_wrapper:
            # Numba turns a KeyboardInterrupt into a SystemError while it boxes such a tuple.
            assert not any(isinstance(item, types.Array) for item in return_type), "a kernel returns arrays in a tuple"
        return result


class _ControlCompiler(_KernelCompiler):
    library_class = _ControlLibrary


class _InlineCompiler(_KernelCompiler):
    library_class = _InlineLibrary

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # There is no machine code for Python to call. In its place, Numba needs any unique built-in function.
        self.state.targetctx = self.state.targetctx.subtarget()
        self.state.targetctx.get_executable = lambda library, descriptor, environment: descriptor.__sizeof__


def create_unique_name(function: Callable[..., Any]) -> str:
    """Return a symbol name that differs between modules, and between closures of the same function."""
    closure_values = "".join(f"_{cell.cell_contents}" for cell in function.__closure__ or ())
    return f"{function.__qualname__}{closure_values}_{hash_sources(Path(function.__code__.co_filename))}"


def _create_cached_dispatcher(function: Callable[..., Any], compiler_class: type, **options: bool) -> Any:
    function.__qualname__ = create_unique_name(function)
    dispatcher = njit(pipeline_class=compiler_class, **options, **COMPILE_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)  # This replaces Numba's `cache=True`.
    # The hook searches all installed packages for Numba extensions. The compiler does so again if the cache misses.
    dispatcher._compilation_chain_init_hook = lambda: None
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, and cache its machine code on disk. It runs without the GIL."""
    return _create_cached_dispatcher(function, _KernelCompiler, nogil=True)


def control_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, for the small serial work between launches. It is optimised less, and so compiles faster."""
    return _create_cached_dispatcher(function, _ControlCompiler, nogil=True)


def kernel_with_gil(function: Callable[..., Any]) -> Any:
    """Like `control_kernel`, for a function that calls Python's C API. It cannot allocate."""
    return _create_cached_dispatcher(function, _ControlCompiler, _nrt=False)


def inline_kernel(function: Callable[..., Any], may_allocate: bool = True) -> Any:
    """Compile `function` as a part of each kernel that calls it. Python cannot call it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": may_allocate}
    return njit(pipeline_class=_InlineCompiler, **options, **COMPILE_OPTIONS)(function)
