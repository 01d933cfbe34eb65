"""Defer two NumPy subpackages that SciPy imports and no command uses. They are 7% of the time of a small solve."""

from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from types import ModuleType

# SciPy's array API layer runs `from numpy import *`, which imports these.
LAZY_MODULES = ("numpy.f2py", "numpy.testing")


class LazyModuleFinder:
    """A finder for `sys.meta_path`, under which each of LAZY_MODULES is executed on its first attribute access."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in LAZY_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec
