import numba
import numpy as np
import pytest
from numba.core import config

from graphsvd.backends.cpu.runtime import jit, work_queue
from tests.faults import create_tmpfs_command, run_python


def create_kernel():
    """Return a kernel with nothing compiled in memory, as in a new process."""

    def double_value(x):
        return 2 * x

    return jit.kernel(double_value)


def is_loaded_from_disk(value):
    kernel = create_kernel()
    assert kernel(value) == 2 * value
    return bool(kernel.stats.cache_hits)


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "one bit": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_entry_is_recompiled_and_replaced(tmp_path, monkeypatch, corruption):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert not is_loaded_from_disk(3)
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(CORRUPTIONS[corruption](entry.read_bytes()))
    assert [is_loaded_from_disk(3), is_loaded_from_disk(3)] == [False, True]


def test_each_signature_gets_its_own_code(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert [is_loaded_from_disk(value) for value in (3, 0.25, 3, 0.25)] == [False, False, True, True]
    first, second = tmp_path.glob("*/*")
    first.write_bytes(second.read_bytes())
    assert sorted(is_loaded_from_disk(value) for value in (3, 0.25)) == [False, True]


def test_full_disk_leaves_no_partial_entry(tmp_path):
    code = f"""
        from pathlib import Path
        from tests.backends.cpu.runtime.test_kernel_cache import is_loaded_from_disk
        print(is_loaded_from_disk(3), is_loaded_from_disk(3), list(Path({str(tmp_path)!r}).glob("*/*")))
    """
    assert (
        run_python(code, before=create_tmpfs_command(tmp_path, 4096), NUMBA_CACHE_DIR=str(tmp_path)) == "False False []"
    )


def test_parallel_kernel_is_loaded_from_disk_by_second_process(tmp_path):
    code = """
        from numba.core import event
        from tests.backends.cpu.runtime.test_kernel_cache import np, square_items
        from graphsvd.backends.cpu.runtime import threads
        items = np.arange(4.0)
        with event.install_recorder("numba:compile") as recorder:
            threads.run_kernel(square_items, len(items), items)
        print(items, bool(recorder.buffer))
    """
    outputs = [run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert outputs == ["[0. 1. 4. 9.] True", "[0. 1. 4. 9.] False"]


@work_queue.parallel_kernel
def square_items(task_indices, items):
    for task_index in task_indices:
        items[task_index] *= items[task_index]


def test_kernel_that_returns_arrays_in_tuple_is_rejected():
    with pytest.raises(AssertionError, match="tuple"):
        jit.kernel(lambda array: (array, 1))(np.zeros(1))


def test_cached_kernel_can_be_linked_into_new_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    create_kernel()(3)
    cached = create_kernel()
    assert numba.njit(lambda x: cached(x) + 1)(3) == 7
    assert cached.stats.cache_hits
