"""The errors that graphsvd raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """The matrix, a file or an option cannot be used. The message is one line that names the cause."""


class NotConverged(RuntimeError):
    """The solve did not meet its tolerance. `result` holds the best pairs so far, with their true residuals."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class MissingExtra(InputError, ModuleNotFoundError):
    """An optional feature's library is not installed."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in the enclosed code to an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed: run `pip install ".[{extra}]"` in graphsvd\'s source directory'
        ) from error
