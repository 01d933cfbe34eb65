"""Choose Arrow's memory allocator, without importing Arrow."""

import os
import sys


def select_arrow_allocator() -> None:
    """Use the system allocator if `ulimit -d` or `ulimit -v` is set, unless the user has chosen an allocator.

    Arrow's default allocator is faster, but it reserves 1 GB on first use, all of which counts against those limits.
    """
    if sys.platform == "win32" or "ARROW_DEFAULT_MEMORY_POOL" in os.environ:
        return
    import resource

    if any(
        resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)
    ):
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        if pyarrow := sys.modules.get("pyarrow"):  # Arrow reads the variable only when it is imported.
            pyarrow.set_memory_pool(pyarrow.system_memory_pool())
