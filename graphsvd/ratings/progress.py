"""Set up the threads and the progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from graphsvd.api.progress import show_progress_bar
from graphsvd.errors import InputError
from graphsvd.inputs import arguments

type StageReporter = Callable[[str], None]


@contextmanager
def track_fit(threads: int | None, progress: Any) -> Iterator[StageReporter]:
    """Limit the threads, and yield a function that shows the current stage if `progress` is True."""
    if not (progress is None or isinstance(progress, bool)):
        raise InputError(f"progress must be True, False or None, not {progress!r}")
    with arguments.configure_threads(threads), show_progress_bar("fitting", None, shown=bool(progress)) as update:
        yield lambda stage: update(0, stage)
