"""The processes that run trials. No two solvers share one, so none is affected by another's threads or memory."""

import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from graphsvd.bench.trial import PAUSE_SECONDS, Trial, TrialRequest, run_trial

RUN_STARTED, RUN_ENDED = "started", "ended"  # A worker sends these messages around a run that has a timeout.


class WorkerPool:
    """Holds one process for each solver, which is started on first use."""

    def __init__(self) -> None:
        self._idle_workers: dict[str, _Worker] = {}

    def run_trial(self, request: TrialRequest, timeout_seconds: float, isolate: bool) -> Trial:
        """With `isolate`, a new process runs only this request, so that its peak memory is the trial's own."""
        can_reuse = not isolate and request.solver in self._idle_workers
        worker = self._idle_workers.pop(request.solver) if can_reuse else _Worker()
        keep_worker = False
        try:
            trial = worker.run_trial(request, timeout_seconds)
            keep_worker = not isolate and trial.timeout_seconds is None
            return trial
        except (EOFError, ConnectionError):
            return Trial.from_request(request, error="its process died")
        finally:
            if keep_worker:
                self._idle_workers[request.solver] = worker
            else:
                worker.close()

    def close(self) -> None:
        while self._idle_workers:
            self._idle_workers.popitem()[1].close()


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=_run_worker_loop, args=(child_connection,), daemon=True)
        self.process.start()
        child_connection.close()  # Otherwise the worker's death would not close the pipe.

    def run_trial(self, request: TrialRequest, timeout_seconds: float) -> Trial:
        self.connection.send(request)
        while not isinstance(message := self.connection.recv(), Trial):
            if message == RUN_STARTED and not self.connection.poll(PAUSE_SECONDS + timeout_seconds):
                return Trial.from_request(request, timeout_seconds=timeout_seconds)
        return message

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def _run_worker_loop(connection: Connection) -> None:
    @contextmanager
    def enforce_timeout() -> Iterator[None]:
        connection.send(RUN_STARTED)
        yield
        connection.send(RUN_ENDED)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent kills this process.
    with suppress(EOFError, ConnectionError):  # The parent has exited.
        while True:
            connection.send(run_trial(connection.recv(), enforce_timeout))
