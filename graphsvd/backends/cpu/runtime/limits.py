"""Find the cores and memory that this process may use, as limited by a container, a scheduler or the shell."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

PROCESS_DIRECTORY = Path("/proc/self")
L2_CACHE_SIZE_FILE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
DEFAULT_L2_CACHE_BYTES = 2**21


def get_core_limit() -> int:
    """Return the minimum of the CPU affinity, the control groups' quotas and OMP_NUM_THREADS."""
    return max(1, math.ceil(min(_count_affinity_cores(), _read_quota_cores(), _read_omp_thread_count())))


def get_memory_bytes() -> int:
    """Return the minimum of the machine's memory, the control groups' limits and `ulimit`."""
    import psutil

    limits = [*_read_memory_quotas()]
    if sys.platform == "linux":
        limits += [psutil.Process().rlimit(resource)[0] for resource in (psutil.RLIMIT_DATA, psutil.RLIMIT_AS)]
    return min([psutil.virtual_memory().total, *(limit for limit in limits if limit > 0)])


@cache
def get_l2_cache_bytes() -> int:
    """Return the size of a core's L2 cache on Linux, and a typical size elsewhere."""
    kibibytes = _read_text(L2_CACHE_SIZE_FILE).strip().removesuffix("K")
    return 1024 * int(kibibytes) if kibibytes.isdecimal() else DEFAULT_L2_CACHE_BYTES


def _count_affinity_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    import psutil

    # The standard library does not read the affinity on Windows, and macOS has none.
    return len(psutil.Process().cpu_affinity()) if hasattr(psutil.Process, "cpu_affinity") else os.cpu_count() or 1


def _read_omp_thread_count() -> float:
    """Return OMP_NUM_THREADS, through which joblib, Dask and Slurm limit a worker, or infinity if it is not set."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    # Dask writes its workers' settings into the environment of their parent process, to which they do not apply.
    if value == "1" and "distributed.nanny" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ:
        value = _read_initial_environment().get("OMP_NUM_THREADS", "")
    outermost = value.partition(",")[0].strip()  # OpenMP takes a list with a count for each level of nesting.
    return int(outermost) if outermost.isdecimal() and int(outermost) > 0 else math.inf


@cache
def _read_initial_environment() -> dict[str, str]:
    import psutil

    try:
        return psutil.Process().environ()
    except psutil.Error:
        return dict(os.environ)


@cache
def _read_memory_quotas() -> tuple[int, ...]:
    names = "memory.max", "memory.limit_in_bytes"
    fields = [field for group in _find_control_groups("memory") for field in _read_fields(group, *names)]
    return tuple(int(field) for field in fields if field.isdigit())


@cache
def _read_quota_cores() -> float:
    core_count = math.inf
    for group in _find_control_groups("cpu"):
        match _read_fields(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                core_count = min(core_count, int(quota) / int(period))
    return core_count


def _find_control_groups(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's Linux control group and of its ancestors, in cgroup versions 1 and 2.

    Slurm and systemd may set a limit on any of them, and a container's limits are at the root.
    """
    memberships = [line.split(":", 2) for line in _read_text(PROCESS_DIRECTORY / "cgroup").splitlines()]
    # In version 2, the controller's name is empty.
    group_paths = {name: path for _, names, path in memberships for name in names.split(",")}
    for line in _read_text(PROCESS_DIRECTORY / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        filesystem_type, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        if filesystem_type == "cgroup2" or (filesystem_type == "cgroup" and controller in options.split(",")):
            root, mount_point = mount.split()[3:5]
            group = PurePosixPath(group_paths.get("" if filesystem_type == "cgroup2" else controller, root))
            relative_path = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, level) for level in (relative_path, *relative_path.parents))


def _read_fields(directory: Path, *file_names: str) -> list[str]:
    return [field for name in file_names for field in _read_text(directory / name).split()]


def _read_text(path: Path) -> str:
    """Return the file's content, or an empty string if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
