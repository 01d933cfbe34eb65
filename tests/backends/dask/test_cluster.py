"""Test the Dask back end on real clusters that listen on the loopback interface."""

import gc
import json
import logging
import os
import threading
import time
from functools import partial
from unittest import mock

import dask.array as da
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from distributed import BaseActorFuture, Client, LocalCluster

import graphsvd
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.dask.dispatch import ShardDispatcher
from graphsvd.backends.dask.leases import WorkerLease
from tests.support import (
    assert_bitwise_identical,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    standardise_columns,
)

pytestmark = pytest.mark.xdist_group("cluster")
VALUES = 1 / np.arange(1, 1501)
CORE_COUNT = threads.get_usable_core_count()
TIMEOUT_SECONDS = 60
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
    "silence_logs": logging.CRITICAL,
}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fail_actor_calls(wait_for_result):
    """Wrap `WorkerLease.wait_for_result` to simulate a firewall between the client and the workers."""

    def wait_or_fail(lease, future):
        result = wait_for_result(lease, future)
        if isinstance(future, BaseActorFuture):
            raise OSError("unreachable")
        return result

    return wait_or_fail


def to_dask_array(A, chunks=(700, -1)):
    return da.from_array(sp.csr_matrix(A), chunks, asarray=False)


def test_dask_array_is_solved_locally_without_a_client():
    A = create_matrix_with_spectrum((2000, 1500), VALUES)
    assert_svd_invariants(A, graphsvd.svd(to_dask_array(A, (700, 600)), 4), VALUES)


def test_the_command_starts_its_own_workers(tmp_path, run_command):
    A = create_power_law_matrix((30_000, 20_000), 30_000)
    graphsvd.Graph(A).save(tmp_path / "a.graph")
    status, output, _ = run_command(
        "pca", tmp_path / "a.graph", "-k", 3, "--scale", "--workers", 2, "--json", "-o", tmp_path / "r.npz"
    )
    expected, result = graphsvd.pca(A, 3, scale=True), graphsvd.load(tmp_path / "r.npz")
    assert (status, json.loads(output)["converged"]) == (0, True)
    np.testing.assert_allclose(result.s, expected.s, rtol=1e-8)
    np.testing.assert_allclose(result.transform(A), result.scores, atol=1e-6)


class TestOnACluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        with (
            mock.patch.dict(os.environ),
            LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster,
            Client(cluster) as client,
        ):
            yield client

    def test_worker_environment_does_not_change_the_client_thread_count(self, client):
        if "OMP_NUM_THREADS" in psutil.Process().environ():
            pytest.skip("OMP_NUM_THREADS was set before the tests started")
        assert (os.environ["OMP_NUM_THREADS"], threads.get_usable_core_count()) == ("1", CORE_COUNT)

    def test_steps_use_actors_and_match_tasks_bitwise(self, client, monkeypatch):
        A = to_dask_array(create_matrix_with_spectrum((2000, 1500), VALUES))
        submit_task = mock.create_autospec(ShardDispatcher._submit_task, side_effect=ShardDispatcher._submit_task)
        monkeypatch.setattr(ShardDispatcher, "_submit_task", submit_task)
        expected = graphsvd.svd(A, 4)
        assert submit_task.call_count == 2  # Only the first call on each shard is a task.
        monkeypatch.setattr(WorkerLease, "wait_for_result", fail_actor_calls(WorkerLease.wait_for_result))
        assert_bitwise_identical(graphsvd.svd(A, 4), expected)
        assert submit_task.call_count > 10

    def test_worker_with_another_version_is_rejected(self, client, monkeypatch):
        monkeypatch.setattr(graphsvd, "__version__", "0.0.1")
        with pytest.raises(graphsvd.InputError, match=r"but the client has 0\.0\.1"):
            graphsvd.svd(to_dask_array(np.eye(3)), 1)

    def test_solve_leaves_nothing_on_the_cluster(self, client, monkeypatch):
        monkeypatch.setattr("graphsvd.backends.dask.leases.POLL_INTERVAL_SECONDS", 1e-3)  # Most waits then time out.
        gc.collect()  # The tracebacks of earlier tests refer to their leases.
        graphsvd.pca(to_dask_array(create_matrix_with_spectrum((2000, 1500), VALUES)), 4)
        wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))

    @pytest.mark.parametrize(("shape", "dtype"), [((2000, 1500), "float64"), ((1500, 2000), "complex64")])
    def test_svd(self, client, shape, dtype):
        A = create_matrix_with_spectrum(shape, VALUES, dtype)
        assert_svd_invariants(A, graphsvd.svd(to_dask_array(A), 4), VALUES)

    @pytest.mark.parametrize("rows", [50, 20_000])
    def test_pca_with_a_large_mean_and_shards_of_different_scale(self, client, rows):
        A = create_random_sparse((rows, 60), 4, "float32").toarray()
        A[: rows // 2, :3] *= 1e4
        A[:, 5], A[:, 6] = 0.1, 1e6 + A[:, 6]
        standardised = standardise_columns(A, scale=True)
        assert_svd_invariants(
            standardised,
            graphsvd.pca(to_dask_array(A, (rows // 2, -1)), 4, scale=True),
            compute_lapack_singular_values(standardised),
        )

    def test_pcafast_and_lanczos(self, client):
        A = create_matrix_with_spectrum((2000, 1500), VALUES)
        np.testing.assert_allclose(graphsvd.pcafast(to_dask_array(A))[1], graphsvd.pcafast(A)[1], atol=1e-12)
        np.testing.assert_allclose(graphsvd.lanczos(to_dask_array(A), 4).T, graphsvd.lanczos(A, 4).T, atol=1e-12)

    def test_eigen(self, client):
        A = create_matrix_with_spectrum((2000, 1500), VALUES)
        np.testing.assert_allclose(graphsvd.eigen(to_dask_array(A.T @ A), 3).values, VALUES[:3] ** 2)

    def test_chunk_with_nan_is_rejected(self, client):
        with pytest.raises(graphsvd.InputError, match="NaN"):
            graphsvd.svd(to_dask_array(np.diag([1, np.nan, 3]), (2, -1)), 1)

    def test_command_connects_to_a_scheduler(self, client, tmp_path, run_command):
        graphsvd.Graph(create_matrix_with_spectrum((2000, 1500), VALUES)).save(tmp_path / "a.graph")
        _, output, _ = run_command(
            "svd", tmp_path / "a.graph", "-k", 3, "--scheduler", client.scheduler.address, "--json"
        )
        np.testing.assert_allclose(json.loads(output)["singular_values"], VALUES[:3])

    @pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
    def test_frozen_and_killed_workers_have_their_shards_rebuilt(self, client):
        A = to_dask_array(create_matrix_with_spectrum((2000, 1500), VALUES))
        expected = graphsvd.pca(A, 4)
        address, pid = min(client.run(os.getpid).items())
        frozen_process = psutil.Process(pid)
        # This is what the scheduler does when the worker's heartbeats stop for `worker-ttl`, five minutes by default.
        remove_worker = partial(client.sync, client.cluster.scheduler.remove_worker, address, stimulus_id="test")
        timer = threading.Timer(1, remove_worker)

        def freeze_worker(step):
            if step.step == 3:
                frozen_process.suspend()
                timer.start()

        try:
            assert_bitwise_identical(graphsvd.pca(A, 4, progress=freeze_worker), expected)
            assert frozen_process.status() == psutil.STATUS_STOPPED
        finally:
            frozen_process.kill()  # Its nanny starts a new worker.
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
        surviving_pid = min(client.run(os.getpid).values())

        def kill_worker(step):
            if step.step == 3:
                psutil.Process(surviving_pid).kill()

        assert_bitwise_identical(graphsvd.pca(A, 4, progress=kill_worker), expected)
        assert surviving_pid not in client.run(os.getpid).values()


@pytest.mark.parametrize(("minimum", "initial_count"), [(0, 0), (1, 2)])
def test_adaptive_cluster_keeps_its_workers_until_the_solve_ends(minimum, initial_count):
    A, worker_sets = create_matrix_with_spectrum((2000, 1500), VALUES), set()
    with (
        LocalCluster(n_workers=initial_count, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        start_adapting = partial(cluster.adapt, minimum=minimum, maximum=2, interval="20ms", wait_count=10)
        if initial_count == 0:
            start_adapting()

        def record_workers(step):
            if step.step == 1 and initial_count > 0:
                start_adapting()
            if step.step == 2:
                time.sleep(0.6)  # Without a lease, an idle worker is retired after 0.2 s.
            worker_sets.add(frozenset(client.nthreads()))

        assert_svd_invariants(A, graphsvd.svd(to_dask_array(A), 4, progress=record_workers), VALUES)
        assert [len(workers) for workers in worker_sets] == [max(initial_count, 1)]
        wait_until(lambda: len(client.nthreads()) == minimum)
