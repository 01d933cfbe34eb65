"""The `graphsvd` command. Each subcommand has one module, which parses arguments, calls the library and prints.

A subcommand imports NumPy, SciPy and Numba inside its function, so that `--help` does not load them.
"""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from graphsvd import __version__
from graphsvd.cli.commands import COMMANDS
from graphsvd.cli.interrupts import InterruptHandler
from graphsvd.cli.lazy_imports import LazyModuleFinder
from graphsvd.errors import InputError, NotConverged
from graphsvd.storage.printable import escape_unprintable

EXIT_FAILURE, EXIT_BAD_INPUT = 1, 2
EXIT_SIGNAL_BASE = 128  # A shell reports a signal as this number plus the signal number.
# Importing NumPy, SciPy and Numba creates many objects and little garbage. At Python's default threshold,
# garbage collection takes a fifth of a short run.
GC_THRESHOLD = 200_000


class _WrappedError(BaseException):
    """Carries an exception past Click, which would print a blank line and treat EOFError as Ctrl-C."""


class _LazyGroup(click.Group):
    """Imports a subcommand's module only when the subcommand is used."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        identifier = name.replace("-", "_")
        return getattr(import_module(f"graphsvd.cli.{identifier}"), identifier)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (KeyboardInterrupt, EOFError) as error:
            raise _WrappedError(error) from None


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(__version__, prog_name="graphsvd")
def graphsvd() -> None:
    """Truncated SVD and PCA of large sparse matrices, with residuals as proof."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit.

    Without `arguments`, this also configures the process, and Click reads `sys.argv` and expands `*` on Windows.
    """
    interrupt_handler = InterruptHandler()
    if arguments is None:
        _configure_process(interrupt_handler)
    if not (sys.argv[1:] if arguments is None else arguments):
        arguments = ["--help"]
    try:
        try:
            exit_status = graphsvd.main(arguments, "graphsvd", standalone_mode=False) or 0
        finally:
            interrupt_handler.ignore_signals()
    except BaseException as raised:
        error = raised.args[0] if isinstance(raised, _WrappedError) else raised
        if (description := _describe_error(error, interrupt_handler.signal_number)) is None:
            raise error from error.__cause__
        message, exit_status = description
        click.echo(f"graphsvd: {escape_unprintable(' '.join(message.splitlines()))}", err=True)
        _discard_unwritable_output()
    sys.exit(exit_status)


def _configure_process(interrupt_handler: InterruptHandler) -> None:
    interrupt_handler.install()
    sys.meta_path.insert(0, LazyModuleFinder())
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # This skips the full collections at interpreter exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Escape unencodable characters, as stderr does.


def _describe_error(error: BaseException, signal_number: int | None) -> tuple[str, int] | None:
    """Return the message and the exit status, or None for a bug, whose traceback should be printed."""
    if signal_number or isinstance(error, KeyboardInterrupt | click.Abort):
        number = signal_number or signal.SIGINT
        return "interrupted" if number == signal.SIGINT else "terminated", EXIT_SIGNAL_BASE + number
    match error:
        case click.ClickException():
            return error.format_message(), error.exit_code
        case InputError():
            return str(error), EXIT_BAD_INPUT
        case NotConverged():
            return str(error), EXIT_FAILURE
        case MemoryError():
            return f"out of memory. {error}".strip(), EXIT_FAILURE
        case OSError():
            prefix = f"{error.filename}: " if error.filename else ""
            return f"{prefix}{error.strerror or error}", EXIT_FAILURE
        case RuntimeError() if "can't start new thread" in str(error):
            return "cannot start a thread: raise the limit on memory or processes (ulimit -v, ulimit -u)", EXIT_FAILURE
        case ImportError() if "failed to map segment" in str(error):
            return f"out of memory while loading a library: {error}", EXIT_FAILURE
    return None


def _discard_unwritable_output() -> None:
    """Redirect stdout if it cannot be flushed. Otherwise Python would retry at exit, and print a second error."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
