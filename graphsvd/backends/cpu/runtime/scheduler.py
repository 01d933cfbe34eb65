"""The compiled half of the thread pool. Threads claim tasks, synchronise and sleep without taking the GIL.

A *job* is a kernel, its arguments and a number of tasks. A *launch* runs one or two jobs on several threads, and ends
in a barrier. Each thread starts on its own contiguous range of a job's tasks, and then steals from the other ranges.
A thread thus gets nearly the same rows in every launch: it touches their pages first, and keeps them in its cache.

The work queue is an int64 array that holds a header, a record for each job and each thread, and a log of launches.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graphsvd.backends.cpu.runtime import jit, memory
from graphsvd.backends.cpu.runtime.atomics import fetch_and_add, fetch_and_set, load_atomically
from graphsvd.backends.cpu.runtime.simd import emit_item_pointer

MAX_LAUNCH_JOBS = 2  # A superstep gathers on both sides of the graph in one launch.
MAX_STORED_JOBS = 32  # One call from Python can run this many jobs in sequence.
MAX_THREADS = 1024
MAX_LOGGED_LAUNCHES = 2**15
IDLE_YIELD_COUNT = 2000  # An idle worker spins for 1 to 2 ms, which covers the serial code between most launches.
SLEEP_MICROSECONDS = 1_000_000  # A worker that has slept this long returns to the thread pool.

# The header. Words that different threads write are 128 bytes apart, to prevent false sharing.
EPOCH = 0  # It is incremented when a launch opens and when it closes, so it is odd during a launch.
FIRST_JOB_INDEX, JOB_COUNT, THREAD_COUNT = 1, 2, 3
RELEASE_COUNT = 4  # An increment sends the spinning workers to sleep.
HAS_EXITED_WORKER = 5  # A worker sets it when it returns to the thread pool.
YIELD_FUNCTION = 6
ACTIVE_WORKER_COUNT = 16
CLOCK_FUNCTION = 32  # Launches are logged unless it is 0.
CLOCK_NANOSECONDS, LOG_LENGTH = 33, 34

# The record of a job.
FIRST_JOB, JOB_WORDS = 48, 384
ENTRY_POINT, TASK_COUNT, THREAD_LIMIT, FIRST_ARGUMENT = 0, 1, 2, 3

# The record of a thread. It starts with a range of tasks for each job.
FIRST_THREAD, THREAD_WORDS = FIRST_JOB + MAX_STORED_JOBS * JOB_WORDS, 32
NEXT_TASK, END_TASK, RANGE_WORDS = 0, 1, 2
IS_RUNNING, IS_SLEEPING, LOCK = 16, 17, 18

# A log record holds a launch's nanoseconds, task count and thread limit.
FIRST_LOG_RECORD, LOG_RECORD_WORDS = FIRST_THREAD + MAX_THREADS * THREAD_WORDS, 3

WORD = ir.IntType(64)
ENTRY_POINT_TYPE = ir.FunctionType(WORD, [WORD] * 3)  # The job's address, a range's, and the thread index.

# CPython's own locks are portable, and they work without the GIL.
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_wait_for_lock = types.ExternalFunction("PyThread_acquire_lock_timed", types.intc(types.intp, types.int64, types.intc))
_release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


def _get_address(function: Any) -> int:
    return ctypes.c_ssize_t.from_buffer(function).value


# This is the C function behind `time.perf_counter_ns`.
CLOCK_ADDRESS = _get_address(
    ctypes.pythonapi["PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounterWithInfo"]
)


def create_work_queue() -> np.ndarray:
    queue = memory.allocate_aligned((FIRST_LOG_RECORD + MAX_LOGGED_LAUNCHES * LOG_RECORD_WORDS,), np.int64)
    queue[:FIRST_LOG_RECORD] = 0
    # Spinning threads yield their core, so that more threads than cores cost little.
    if sys.platform == "win32":
        queue[YIELD_FUNCTION] = _get_address(ctypes.windll.kernel32.SwitchToThread)
    else:
        queue[YIELD_FUNCTION] = _get_address(ctypes.CDLL(None).sched_yield)
    return queue


@intrinsic
def get_word_address(_: Any, queue: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(emit_item_pointer(context, builder, signature, args), WORD)

    return types.int64(queue, types.int64), emit


@intrinsic
def call_function(_: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function at `address` with three words, of which it may ignore some.

    If the function returns fewer than 64 bits, the remaining bits of the result are undefined.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ENTRY_POINT_TYPE.as_pointer()), args[1:])

    return types.int64(*[types.int64] * 4), emit


@jit.inline_kernel
def _run_tasks(queue: Any, thread_index: int) -> None:
    """Wake this thread's two children in a binary tree of the threads, and run tasks until all are claimed."""
    thread_count = queue[THREAD_COUNT]
    for child in range(2 * thread_index + 1, min(2 * thread_index + 3, thread_count)):
        record = FIRST_THREAD + child * THREAD_WORDS
        if load_atomically(queue, record + IS_SLEEPING) and fetch_and_set(queue, record + IS_SLEEPING, 0):
            _release_lock(queue[record + LOCK])
    for job_index in range(queue[JOB_COUNT]):
        job = FIRST_JOB + (queue[FIRST_JOB_INDEX] + job_index) * JOB_WORDS
        for owner in range(thread_index, thread_index + thread_count):
            task_range = FIRST_THREAD + owner % thread_count * THREAD_WORDS + job_index * RANGE_WORDS
            if load_atomically(queue, task_range + NEXT_TASK) < queue[task_range + END_TASK]:
                job_address, range_address = get_word_address(queue, job), get_word_address(queue, task_range)
                call_function(queue[job + ENTRY_POINT], job_address, range_address, thread_index)


@jit.inline_kernel
def launch_jobs(queue: Any, first_job_index: int, job_count: int, max_threads: int, part: int, part_count: int) -> None:
    """Run one of `part_count` equal parts of the stored jobs' tasks. A worker that has not joined is not waited for."""
    clock, clock_output = queue[CLOCK_FUNCTION], get_word_address(queue, CLOCK_NANOSECONDS)
    if clock:
        call_function(clock, clock_output, 0, 0)
    start_nanoseconds = queue[CLOCK_NANOSECONDS]

    first_job, thread_limit, total_task_count = FIRST_JOB + first_job_index * JOB_WORDS, 0, 0
    for job_index in range(job_count):
        thread_limit += queue[first_job + job_index * JOB_WORDS + THREAD_LIMIT]
    thread_limit = max(1, thread_limit)
    thread_count = min(max_threads, thread_limit)
    for job_index in range(job_count):
        task_count, range_count = queue[first_job + job_index * JOB_WORDS + TASK_COUNT], part_count * thread_count
        for owner in range(thread_count):
            task_range = FIRST_THREAD + owner * THREAD_WORDS + job_index * RANGE_WORDS
            queue[task_range + NEXT_TASK] = task_count * (part * thread_count + owner) // range_count
            queue[task_range + END_TASK] = task_count * (part * thread_count + owner + 1) // range_count
            total_task_count += queue[task_range + END_TASK] - queue[task_range + NEXT_TASK]
    queue[FIRST_JOB_INDEX], queue[JOB_COUNT], queue[THREAD_COUNT] = first_job_index, job_count, thread_count
    fetch_and_add(queue, EPOCH, 1)
    _run_tasks(queue, np.int64(0))
    fetch_and_add(queue, EPOCH, 1)
    while load_atomically(queue, ACTIVE_WORKER_COUNT):
        call_function(queue[YIELD_FUNCTION], 0, 0, 0)

    if clock and queue[LOG_LENGTH] < MAX_LOGGED_LAUNCHES:
        call_function(clock, clock_output, 0, 0)
        record = FIRST_LOG_RECORD + queue[LOG_LENGTH] * LOG_RECORD_WORDS
        queue[record] = queue[CLOCK_NANOSECONDS] - start_nanoseconds
        queue[record + 1], queue[record + 2] = total_task_count, thread_limit
        queue[LOG_LENGTH] += 1


@jit.inline_kernel
def _join_launches(queue: Any, thread_index: int) -> None:
    """Work in each launch, and sleep when there is none. Return after SLEEP_MICROSECONDS without a launch."""
    record = FIRST_THREAD + thread_index * THREAD_WORDS
    while True:
        idle_count = last_epoch = 0
        release_count = load_atomically(queue, RELEASE_COUNT)
        while idle_count < IDLE_YIELD_COUNT and load_atomically(queue, RELEASE_COUNT) == release_count:
            epoch = load_atomically(queue, EPOCH)
            if epoch & 1 and epoch != last_epoch and thread_index < load_atomically(queue, THREAD_COUNT):
                last_epoch = epoch
                fetch_and_add(queue, ACTIVE_WORKER_COUNT, 1)
                if load_atomically(queue, EPOCH) == epoch:  # The launch is still open, so its barrier sees this thread.
                    _run_tasks(queue, thread_index)
                fetch_and_add(queue, ACTIVE_WORKER_COUNT, -1)
                idle_count = 0
            idle_count += 1
            call_function(queue[YIELD_FUNCTION], 0, 0, 0)

        fetch_and_set(queue, record + IS_SLEEPING, 1)
        # A thread that clears IS_SLEEPING also releases the lock, so a timeout counts only if the flag is still set.
        while not _wait_for_lock(queue[record + LOCK], SLEEP_MICROSECONDS, 0):
            if fetch_and_set(queue, record + IS_SLEEPING, 0):
                return


@jit.control_kernel
def run_thread(
    queue: Any, thread_index: int, launch_count: int, job_count: int, max_threads: int, part: int, part_count: int
) -> None:
    """Run a worker or, if `thread_index` is 0, run the stored jobs in consecutive launches of `job_count` each.

    One kernel serves both roles, so that no worker is still compiling after a launch has returned.
    """
    if thread_index:
        _join_launches(queue, thread_index)
    for launch in range(launch_count):
        launch_jobs(queue, launch * job_count, job_count, max_threads, part, part_count)


def run_worker_loop(queue: np.ndarray, thread_index: int) -> None:
    record = FIRST_THREAD + thread_index * THREAD_WORDS
    queue[record + LOCK] = lock = _allocate_lock()
    _acquire_lock(lock, 0)
    run_thread(queue, thread_index, 0, 0, 0, 0, 0)
    _free_lock(lock)
    queue[record + IS_RUNNING] = 0
    queue[HAS_EXITED_WORKER] = 1


def drain_log(queue: np.ndarray) -> list[list[int]]:
    """Remove and return the log's records."""
    records = queue[FIRST_LOG_RECORD:].reshape(-1, LOG_RECORD_WORDS)[: queue[LOG_LENGTH]].tolist()
    queue[LOG_LENGTH] = 0
    return records
