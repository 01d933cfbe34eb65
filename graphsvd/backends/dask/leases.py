"""Reserve the workers of a Dask cluster for a solve, and check that they run this version of graphsvd.

An adaptive cluster retires idle workers, and a worker looks idle between two steps of a solve. Dask never retires a
worker that runs a seceded task, so each lease keeps one running.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from distributed import get_worker, secede

from graphsvd.errors import InputError

POLL_INTERVAL_SECONDS = 0.5  # A blocked wait checks this often whether its worker or its client still exists.
VERSION_ATTRIBUTE = "graphsvd:__version__"


class WorkerLostError(ConnectionError):
    """The scheduler removed a worker while the client was waiting for it."""


class WorkerLease:
    """Keeps one worker in the cluster until this object is garbage-collected or the client disconnects."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        # The probe uses only the standard library, because another version may lack any of our functions.
        self.version = self.submit(resolve_name, VERSION_ATTRIBUTE)
        self.holding_task = None

    def submit(self, function: Any, *args: Any, **options: Any) -> Any:
        """Submit a task that may run only on this worker."""
        return self.client.submit(function, *args, workers=[self.address], pure=False, **options)

    def wait_for_result(self, future: Any) -> Any:
        """Return the result of a task or an actor call on this worker, or raise WorkerLostError.

        A frozen worker keeps its connections open, so only the scheduler's list of workers shows that it is lost.
        """
        # An exception that passes through `client.sync` forms a reference cycle with the callers' frames, which would
        # keep the leases and the shards alive after the solve. It is therefore raised here, from the finished task.
        return self.client.sync(self._wait_for_completion, future).result()

    async def _wait_for_completion(self, future: Any) -> asyncio.Future[Any]:
        task = asyncio.ensure_future(future)
        while not (await asyncio.wait([task], timeout=POLL_INTERVAL_SECONDS))[0]:
            if self.address not in await self.client.nthreads():
                task.cancel()
                failure = asyncio.get_running_loop().create_future()
                failure.set_exception(WorkerLostError(f"the scheduler removed the worker {self.address}"))
                return failure
        return task

    def activate(self) -> None:
        """Check the worker's version, and start the task that prevents its retirement."""
        try:
            version = self.wait_for_result(self.version)
        except ImportError as error:
            raise InputError(f"the Dask worker {self.address} cannot import graphsvd: {error}") from error
        if version != (client_version := resolve_name(VERSION_ATTRIBUTE)):
            raise InputError(
                f"the Dask worker {self.address} has graphsvd {version}, but the client has {client_version}."
                " Install the same version on both"
            )
        self.holding_task = self.submit(_hold_worker, self.version.key)


def acquire_leases(client: Any, addresses: Iterable[str]) -> dict[str, WorkerLease]:
    """Return a lease for each of the workers that is still in the cluster."""
    leases = {}
    for lease in [WorkerLease(client, address) for address in addresses]:
        with suppress(WorkerLostError):
            lease.activate()
            leases[lease.address] = lease
    return leases


def acquire_all_workers(client: Any) -> dict[str, WorkerLease]:
    """Return a lease for every worker, in the order of their addresses. Wait for one worker if there is none."""
    while not (leases := acquire_leases(client, sorted(client.nthreads()))):
        client.submit(int, pure=False).result()  # An adaptive cluster starts a worker only when a task is pending.
    return leases


def _hold_worker(token_key: str) -> None:
    """Run on a worker, outside its thread pool, until the client releases the result that has `token_key`.

    Dask cannot interrupt a running task, but it deletes a result when its future is released or its client is gone.
    """
    worker = get_worker()
    secede()
    while token_key in worker.data:
        time.sleep(POLL_INTERVAL_SECONDS)
