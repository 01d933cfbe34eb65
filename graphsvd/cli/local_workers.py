"""A Dask cluster on this machine, for `--workers`. When run as a program, this module is one of its workers.

Dask's LocalCluster opens HTTP servers, and its workers receive the terminal's SIGINT, which hangs its shutdown. These
workers open no HTTP server, run in their own sessions, and exit with the command.
"""

import asyncio
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

import click
from distributed import Client, Scheduler, SpecCluster, Worker

LOOPBACK_ADDRESS = "127.0.0.1"
POLL_INTERVAL_SECONDS = 0.05  # The command checks this often whether the workers have started or exited.


class _NoHttpServerMixin:
    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Scheduler(_NoHttpServerMixin, Scheduler):
    pass


class _Worker(_NoHttpServerMixin, Worker):
    pass


@contextmanager
def run_local_cluster(worker_count: int, threads_per_worker: int) -> Iterator[None]:
    """Start a scheduler and `worker_count` worker processes, and connect the default Dask client to them."""
    options = {"host": LOOPBACK_ADDRESS, "port": 0, "dashboard": False, "dashboard_address": None}
    processes: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()  # Errors reach the command as exceptions, so Dask's logs would only repeat them.
        scratch_directory = stack.enter_context(TemporaryDirectory(prefix="graphsvd-", ignore_cleanup_errors=True))
        cluster = stack.enter_context(SpecCluster(scheduler={"cls": _Scheduler, "options": options}))
        client = stack.enter_context(Client(cluster, direct_to_workers=True))
        stack.callback(_kill_workers, processes)
        for _ in range(worker_count):
            processes.append(_start_worker(cluster.scheduler_address, threads_per_worker, scratch_directory))
        try:
            while len(client.nthreads()) < sum(process.poll() is None for process in processes):
                time.sleep(POLL_INTERVAL_SECONDS)
            finished = threading.Event()
            stack.callback(finished.set)
            threading.Thread(target=_monitor_workers, args=(client, processes, finished), daemon=True).start()
            yield
        except Exception as error:
            if _have_all_exited(processes):
                raise click.ClickException("every worker has died, perhaps for want of memory") from error
            raise


def _start_worker(address: str, thread_count: int, scratch_directory: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, address, str(thread_count), scratch_directory],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _have_all_exited(processes: list[subprocess.Popen[bytes]]) -> bool:
    return all(process.poll() is not None for process in processes)


def _kill_workers(processes: list[subprocess.Popen[bytes]]) -> None:
    """Kill the workers without a graceful shutdown, because they have no state to save and may be in a long step."""
    for process in processes:
        with process:
            process.kill()


def _monitor_workers(client: Any, processes: list[subprocess.Popen[bytes]], finished: threading.Event) -> None:
    """Close the client when no worker is left, because Dask would wait indefinitely for a new one."""
    while not finished.wait(POLL_INTERVAL_SECONDS):
        if _have_all_exited(processes):
            client.close()
            return


async def _run_worker(address: str, thread_count: int, scratch_directory: str) -> None:
    options = {
        "host": LOOPBACK_ADDRESS,
        "nthreads": thread_count,
        "memory_limit": None,
        "local_directory": scratch_directory,
    }
    async with _Worker(address, dashboard=False, **options) as worker:
        await worker.finished()


def _exit_with_parent() -> None:
    """Exit when stdin reaches its end. The command holds the pipe's other end, which closes even on SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    logging.disable()
    # On Windows, loading SciPy's libraries deadlocks while another thread is blocked reading stdin (numpy#24290).
    import_module("scipy.linalg")
    import_module("graphsvd.backends.dask.shard")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_run_worker(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
