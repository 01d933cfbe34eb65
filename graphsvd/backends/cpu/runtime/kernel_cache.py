"""A disk cache of machine code. A corrupt, full or read-only cache only costs a recompilation.

Numba's cache files have no checksum. They also share an index, which a failed write or a second process can leave
pointing at the code of another signature. Here each entry is a single file with its own checksum.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching, serialize
from numba.core.runtime import _nrt_python

CHECKSUM_BYTES = hashlib.sha256().digest_size
CPU_BACKEND = Path(__file__).parents[1]


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def hash_sources(path: Path) -> str:
    """Return a short hash of a Python file, or of all Python files in a directory tree."""
    files = [path] if path.is_file() else []
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = set(subdirectories) - {"__pycache__"}
        files += [Path(directory, name) for name in names if name.endswith(".py") and not name.startswith(".")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files, key=str))).hexdigest()[:12]


@cache
def _register_allocator() -> None:
    """Make Numba's memory allocator available to cached code.

    Numba's own cache does this by loading the whole compiler, which takes 0.13 s.
    """
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class KernelCache(caching.FunctionCache):
    """Stores one file for each signature and processor: a checksum, then a pickle of the key and the code.

    A kernel inlines code and constants from its own directory and from the CPU back end. The checksum covers the
    sources of both, so a stale entry fails it and is overwritten.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # Numba's constructor is not called, because it tests the cache directory by writing a file to it.
        self._py_func = function

    @cached_property
    def _impl(self) -> Any:
        """Numba's serialiser and cache directory, or None if no directory is writable."""
        with suppress(RuntimeError, OSError):
            return self._impl_class(self._py_func)
        return None

    @property
    def cache_path(self) -> str | None:
        return self._impl and self._impl.locator.get_cache_path()

    def create_key(self, signature: Any, code_generator: Any) -> Any:
        return self._index_key(signature, code_generator)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        entry = self.load_entry(self.create_key(signature, target_context.codegen()))
        if entry is None:
            return None
        bitcode, library_state, descriptor, *fields = entry
        target_context.codegen()._engine._defined_symbols.add(descriptor.llvm_cpython_wrapper_name)
        compiled = self._impl.rebuild(target_context, (library_state, descriptor, *fields))
        compiled.library._get_module_for_linking = cache(partial(binding.parse_bitcode, bitcode))
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (self._impl and self._impl.check_cachable(compiled)):
            return
        (name, kind, (machine_code, bitcode)), *fields, environments = self._impl.reduce(compiled)
        # The bitcode is only needed to compile a caller, so it is kept apart from the part that Numba always parses.
        library_state = name, kind, (machine_code, binding.parse_assembly("").as_bitcode())
        # Numba's inlined helpers never read their environments, and unpickling one would import its module.
        environments = [item for item in environments if not item.globals["__name__"].startswith("numba.")]
        self.save_entry(self.create_key(signature, compiled.codegen), (bitcode, library_state, *fields, environments))

    def load_entry(self, key: Any) -> Any:
        """Return the code that was saved under `key`, or None."""
        if self._impl is None:
            return None
        try:
            content = self._get_entry_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != self._compute_checksum(payload):
            return None
        _register_allocator()
        saved_key, code = pickle.loads(payload)
        return code if saved_key == key else None

    def save_entry(self, key: Any, code: Any) -> None:
        if self._impl is None:
            return
        path, payload = self._get_entry_path(key), serialize.dumps((key, code))
        try:
            path.unlink(missing_ok=True)  # In a shared directory, the file may belong to another user.
            path.write_bytes(self._compute_checksum(payload) + payload)
        except OSError:
            with suppress(OSError):
                path.unlink()  # A partial file would only waste space on a full disk.

    def _compute_checksum(self, payload: bytes) -> bytes:
        source_directory = Path(self._py_func.__code__.co_filename).parent
        versions = f"{numba.__version__} {hash_sources(CPU_BACKEND)} {hash_sources(source_directory)}"
        return hashlib.sha256(versions.encode() + payload).digest()

    def _get_entry_path(self, key: Any) -> Path:
        signature, processor, _ = key
        variant = hash_text(repr((signature, processor)))
        return Path(self._impl.locator.get_cache_path(), f"{self._impl.filename_base}.{variant}.nbc")
