import threading
import time

import numpy as np
import pytest

from graphsvd.backends.cpu.runtime import scheduler, threads
from graphsvd.backends.cpu.runtime.work_queue import get_thread_index, parallel_kernel

TIMEOUT_SECONDS = 60


@parallel_kernel
def count_calls(task_indices, counts):
    for task_index in task_indices:
        counts[task_index] += 1


@parallel_kernel
def record_thread_indices(task_indices, thread_indices, workload):
    for task_index in task_indices:
        thread_indices[task_index] = get_thread_index(task_indices)
        for i in range(len(workload)):
            workload[i] = np.sin(workload[i] + task_index)


def collect_thread_indices():
    thread_indices = np.empty(200, int)
    threads.run_kernel(record_thread_indices, len(thread_indices), thread_indices, np.zeros(2000))
    return set(thread_indices.tolist())


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(("thread_count", "task_count", "repeats"), [(8, 40, 2000), (2, 5000, 20), (1, 0, 1)])
def test_every_task_runs_exactly_once(thread_count, task_count, repeats):
    first, second = np.zeros(task_count, int), np.zeros(task_count // 2, int)
    jobs = [threads.Job(count_calls, len(counts), (counts,), thread_count) for counts in (first, second)]
    with threads.limit_threads(thread_count):
        for _ in range(repeats):
            threads.run_jobs(jobs)
    assert set(first) | set(second) <= {repeats}


def test_launch_uses_no_more_threads_than_requested():
    for thread_count in (6, 2, 1):  # The workers of the first launches are still running in the later ones.
        with threads.limit_threads(thread_count):
            assert all(max(collect_thread_indices()) < thread_count for _ in range(10))


@pytest.mark.parametrize(
    ("word", "value"), [(scheduler.IS_SLEEPING, 1), (scheduler.IS_RUNNING, 0)], ids=["sleep", "exit"]
)
def test_idle_worker_rejoins_launches(word, value):
    with threads.limit_threads(4):
        queue, _ = threads.start_workers(100)
        wait_until(lambda: queue[scheduler.FIRST_THREAD + 3 * scheduler.THREAD_WORDS + word] == value)
        wait_until(lambda: 3 in collect_thread_indices())


def test_kernel_receives_scalars_and_strided_arrays():
    @parallel_kernel
    def copy_arguments(task_indices, out, integer, real, single, flag, matrix):
        for _ in task_indices:
            out[0], out[1], out[2], out[3], out[4] = integer - 2**62, real, single, flag, matrix[1, 1]

    out, matrix = np.zeros(5), np.arange(12).reshape(3, 4)[::-1, ::2]
    threads.run_kernel(copy_arguments, 1, out, 2**62 + 1, 0.1, np.float32(2.5), np.True_, matrix)
    assert out.tolist() == [1, 0.1, 2.5, 1, 6]


def test_concurrent_callers_have_separate_queues():
    counts = np.zeros((4, 64), int)

    def launch_repeatedly(row):
        with threads.limit_threads(3):
            for _ in range(500):
                threads.run_kernel(count_calls, len(row), row)
                threads.map_tasks(abs, 2)

    callers = [threading.Thread(target=launch_repeatedly, args=(row,)) for row in counts]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert (counts == 500).all()


def test_exception_on_any_thread_reaches_caller():
    with threads.limit_threads(4), pytest.raises(ZeroDivisionError):
        threads.map_tasks(lambda task_index: 1 / (task_index - 50), 100)


def test_workers_inherit_thread_count():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    with threads.limit_threads(3):
        assert threads.map_tasks(lambda _: (barrier.wait(), threads.get_thread_count())[1], 3) == [3, 3, 3]
