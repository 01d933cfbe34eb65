"""Progress reports of a solve, as a bar or as calls of the user's function."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from graphsvd.errors import InputError


@dataclass(frozen=True)
class Step:
    """What a `progress` function receives after each step."""

    step: int
    products: int
    converged: int  # The converged pairs, as of the last convergence check.
    k: int
    residual: float  # The largest estimated residual relative to its value. It is infinite before the first check.
    seconds: float


@contextmanager
def show_progress_bar(title: str, total: float | None, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Show a bar on stderr, and remove it when the work ends. Yields `update(done, note="", total=None)`."""
    if not shown:
        yield lambda *_, **__: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False) as display:
        task = display.add_task("", total=total)
        yield lambda done, note="", total=None: display.update(task, completed=done, description=note, total=total)


@contextmanager
def create_reporter(progress: Any) -> Iterator[Callable[[int, int, int, float], None]]:
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise InputError(f"progress must be True, False, None or a function, not {progress!r}")
    start_time, step_numbers = time.perf_counter(), count(1)
    with show_progress_bar("factorizing", None, shown=progress is True) as update:

        def report_progress(products: int, converged: int, k: int, residual: float) -> None:
            if callable(progress):
                progress(Step(next(step_numbers), products, converged, k, residual, time.perf_counter() - start_time))
            elif progress:
                residual_text = f", residual {residual:.0e}" if math.isfinite(residual) else ""
                update(converged, f"{converged} of {k} converged, {products:,} products{residual_text}", k)

        yield report_progress
