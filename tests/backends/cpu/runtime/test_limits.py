"""Control groups are simulated in a temporary directory, because creating real ones would modify the machine."""

import os

import psutil
import pytest

from graphsvd.backends.cpu.runtime import limits

MB = 2**20


@pytest.fixture
def create_control_groups(tmp_path, monkeypatch):
    def write_files(membership, mounts, files):
        (tmp_path / "cgroup").write_text(membership)
        lines = [
            f"36 25 0:30 {root} {tmp_path / point} rw shared:9 - {filesystem}\n" for root, point, filesystem in mounts
        ]
        (tmp_path / "mountinfo").write_text("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + "".join(lines))
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    limits._read_quota_cores.cache_clear()
    limits._read_memory_quotas.cache_clear()
    yield write_files
    limits._read_quota_cores.cache_clear()
    limits._read_memory_quotas.cache_clear()


def test_limits_on_an_ancestor_in_version_2(create_control_groups):
    files = {
        "v2/slurm/cpu.max": "800000 100000",
        "v2/slurm/job_7/cpu.max": "250000 100000",
        "v2/slurm/job_7/memory.max": 300 * MB,
        "v2/slurm/job_7/step_0/cpu.max": "max 100000",
        "v2/slurm/job_7/step_0/memory.max": "max",
        "v2/slurm/job_8/memory.max": MB,
    }
    create_control_groups("0::/slurm/job_7/step_0\n", [("/", "v2", "cgroup2 cgroup2 rw,nsdelegate")], files)
    assert (limits.get_core_limit(), limits.get_memory_bytes()) == (3, 300 * MB)


@pytest.mark.parametrize(
    ("root", "subdirectory"), [("/", "docker/abc"), ("/docker/abc", "")], ids=["host", "container"]
)
def test_limits_in_version_1(create_control_groups, root, subdirectory):
    files = {
        f"cpu/{subdirectory}/cpu.cfs_quota_us": 400000,
        f"cpu/{subdirectory}/cpu.cfs_period_us": 100000,
        f"cpu/{subdirectory}/job/cpu.cfs_quota_us": -1,
        f"cpu/{subdirectory}/job/cpu.cfs_period_us": 100000,
        f"memory/{subdirectory}/memory.limit_in_bytes": 9223372036854771712,
        f"memory/{subdirectory}/other/memory.limit_in_bytes": 200 * MB,
    }
    mounts = [(root, "cpu", "cgroup cgroup rw,cpu,cpuacct"), (root, "memory", "cgroup cgroup rw,memory")]
    create_control_groups("4:memory:/docker/abc/other\n2:cpu,cpuacct:/docker/abc/job\n0::/\n", mounts, files)
    assert (limits.get_core_limit(), limits.get_memory_bytes()) == (4, 200 * MB)


@pytest.mark.parametrize(("value", "expected"), [("2", 2), ("40", 12), ("", 12), ("0", 12), ("1,1", 1), (" 3, 2", 3)])
def test_affinity_and_omp_num_threads_limit_cores(create_control_groups, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert limits.get_core_limit() == expected


def test_affinity_is_read_without_sched_getaffinity(create_control_groups, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")  # Windows does not have it.
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [0, 2, 4, 6, 8], raising=False)
    assert limits.get_core_limit() == 5
