"""A pool of daemon threads, which start on demand and are then reused.

The standard library's pool rejects work once the main script has ended, although other threads may still be solving.
"""

import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue

type Task = Callable[[], None]


class ThreadPool:
    def __init__(self) -> None:
        self._idle_queues: list[SimpleQueue[Task]] = []  # Each idle thread waits on its own queue.

    def submit_task(self, task: Task) -> bool:
        """Run `task`, which must not raise, on a thread of its own. Return False if no thread could be started."""
        try:
            queue = self._idle_queues.pop()
        except IndexError:
            queue = SimpleQueue()
            context = contextvars.Context()  # Free-threaded Python would otherwise copy the caller's context.
            thread = threading.Thread(target=context.run, args=(self._run_tasks, queue), name="graphsvd", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # This occurs under `ulimit`, and during interpreter shutdown.
                return False
        queue.put(task)
        return True

    def _run_tasks(self, queue: SimpleQueue[Task]) -> None:
        while True:
            queue.get()()
            self._idle_queues.append(queue)
