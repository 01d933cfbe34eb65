"""Call a function on all shards of a matrix concurrently.

A call normally goes to an actor on the shard's worker, which avoids the scheduling latency of a task at every step.
If that worker is unknown, lost or unreachable, the call is submitted as a task, and Dask recomputes a lost shard.
"""

import gc
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import get_client, get_worker

from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.dask.leases import WorkerLease, WorkerLostError, acquire_all_workers, acquire_leases


class ShardCall(NamedTuple):
    """A request for `function(shard, *args)`, where `shard` is a Dask future."""

    function: Callable[..., Any]
    shard: Any
    args: tuple[Any, ...]


class ShardActor:
    """Runs functions on the shards in one worker's memory."""

    def call(self, function: Callable[..., Any], shard_key: Any, *args: Any) -> Any:
        """Return `function(shard, *args)`, or raise KeyError if the shard is not on this worker."""
        return _run_on_worker(function, get_worker().data[shard_key], *args)[0]


class ShardDispatcher:
    """Holds a lease on the workers of the current client, and routes calls to their shards."""

    def __init__(self) -> None:
        self.client = get_client()
        self.leases: dict[str, WorkerLease] = {}
        self.actors: dict[str, Any] = {}
        self.shard_addresses: dict[Any, str] = {}  # This maps a shard's key to the worker that last used the shard.
        # Each actor call leaves a reference cycle in Dask, which would keep the actor and the call's arguments alive.
        weakref.finalize(self, gc.collect)
        self._add_workers(acquire_all_workers(self.client))

    @property
    def worker_addresses(self) -> list[str]:
        return list(self.leases)

    def map_shards(
        self,
        shards: Sequence[Any],
        function: Callable[..., Any],
        *args: Any,
        per_shard_args: Sequence[Sequence[Any]] | None = None,
    ) -> list[Any]:
        """Return `function(shards[i], *args, *per_shard_args[i])` for each i."""
        calls = [
            ShardCall(function, shard, (*args, *own_args))
            for shard, own_args in zip(shards, per_shard_args or [()] * len(shards), strict=True)
        ]
        results = self._call_actors(calls)
        tasks = {index: self._submit_task(call) for index, call in enumerate(calls) if index not in results}
        if tasks:
            # The scheduler fetches the results, because a direct connection to a frozen worker would never close.
            for index, (result, address) in self.client.gather(tasks, direct=False).items():
                results[index], self.shard_addresses[shards[index].key] = result, address
            self._update_workers()
        return [results[index] for index in range(len(calls))]

    def _call_actors(self, calls: Sequence[ShardCall]) -> dict[int, Any]:
        """Return the results of the calls that succeed, by index. The others are repeated as tasks."""
        pending, results = [], {}
        for index, call in enumerate(calls):
            address = self.shard_addresses.get(call.shard.key)
            if address is not None and address in self.actors:
                with suppress(RuntimeError):  # Dask raises this for an actor whose worker is known to be lost.
                    pending.append(
                        (index, address, self.actors[address].call(call.function, call.shard.key, *call.args))
                    )
        for index, address, future in pending:
            try:
                results[index] = self.leases[address].wait_for_result(future)
            except Exception as error:  # The shard may have moved. If the function itself failed, the task raises too.
                error.__traceback__ = None  # The future refers to the error, so its traceback would form a cycle.
                if isinstance(error, OSError):  # Another call would wait for the same connection timeout.
                    self.actors.pop(address, None)
        return results

    def _submit_task(self, call: ShardCall) -> Any:
        """Embed the arguments in the task, so that Dask can run it again. Scattered data is lost with its worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_run_on_worker, call.function, call.shard, *call.args, pure=False)

    def _update_workers(self) -> None:
        """Release the leases of lost workers, and lease the new workers on which Dask has rebuilt shards."""
        live_addresses = self.client.nthreads().keys()
        for address in self.leases.keys() - live_addresses:
            del self.leases[address]
            self.actors.pop(address, None)
        new_addresses = (live_addresses & set(self.shard_addresses.values())) - self.leases.keys()
        self._add_workers(acquire_leases(self.client, new_addresses))

    def _add_workers(self, leases: dict[str, WorkerLease]) -> None:
        self.leases |= leases
        futures = {address: lease.submit(ShardActor, actor=True) for address, lease in leases.items()}
        for address, future in futures.items():
            with suppress(WorkerLostError):
                self.actors[address] = leases[address].wait_for_result(future)


def _run_on_worker(function: Callable[..., Any], *args: Any) -> tuple[Any, str]:
    """Call the function with all of this worker's threads. Return its result and the worker's address."""
    worker = get_worker()
    with threads.limit_threads(worker.state.nthreads):
        return function(*args), worker.address
