import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import graphsvd
from graphsvd.backends.cpu.runtime import blas, threads
from tests.support import assert_bitwise_identical, create_random_sparse

A = create_random_sparse((9000, 7000))
# The libraries are listed at import, because the benchmark's tests later load a BLAS that graphsvd does not use.
LOADED_BLAS = ThreadpoolController().select(user_api="blas")

pytestmark = pytest.mark.skipif(not LOADED_BLAS.lib_controllers, reason="this BLAS has no thread count to set")


def get_thread_counts():
    return {library.num_threads for library in LOADED_BLAS.lib_controllers}


def solve_svd(_=None):
    return tuple(graphsvd.svd(A, 3, threads=2))


def test_limit_applies_to_worker_threads_and_is_restored():
    barrier = threading.Barrier(3, timeout=60)

    def wait_and_get_counts(_):
        barrier.wait()
        return get_thread_counts()

    with threadpool_limits(2, "blas"), threads.limit_threads(3):
        before = get_thread_counts()
        with blas.limit_to_one_thread():
            assert threads.map_tasks(wait_and_get_counts, 3) == [{1}] * 3
        assert get_thread_counts() == before


def test_disabled_limit_uses_graphsvd_thread_count():
    with threadpool_limits(2, "blas"):
        expected = get_thread_counts()
    with threadpool_limits(1, "blas"), threads.limit_threads(2), blas.limit_to_one_thread():
        with blas.limit_to_one_thread(False):
            assert get_thread_counts() == expected
        assert get_thread_counts() == {1}


def test_results_are_bitwise_identical_under_any_caller_limit():
    tall = np.random.default_rng(0).standard_normal((3000, 300))
    runs = []
    for limit in (1, 2):
        with threadpool_limits(limit):
            runs.append([*graphsvd.svd(A, 40, tol=1e-2), *graphsvd.pcafast(A, 100, its=1), *graphsvd.pca(tall, 100)])
    assert_bitwise_identical(*runs)


def test_concurrent_callers_restore_blas_thread_count():
    expected, before, during = solve_svd(), get_thread_counts(), set()
    with ThreadPoolExecutor(4) as callers:
        for result in callers.map(solve_svd, range(8)):
            assert_bitwise_identical(expected, result)
    graphsvd.svd(A, 3, progress=lambda _: during.update(get_thread_counts()))
    assert (during, get_thread_counts()) == ({1}, before)
