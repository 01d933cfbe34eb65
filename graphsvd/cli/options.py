"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from graphsvd.errors import InputError
from graphsvd.formats.options import BOOLEAN, OPTION_SPECS, OptionError, OptionSpec, get_flag

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH_TYPE = click.Path(path_type=Path)

threads = click.option(
    "--threads", "--ncpus", "threads", type=click.IntRange(1), help="The thread count.  [default: the usable cores]"
)
seed = click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives bitwise identical results.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
dtype = click.option(
    "--dtype",
    type=click.Choice(["float32", "float64", "complex64", "complex128"], case_sensitive=False),
    help="The precision. A complex matrix stays complex.  [default: the file's]",
)


def _create_read_flag(name: str, spec: OptionSpec) -> Decorator:
    flag = get_flag(name)
    if spec.choices is not BOOLEAN:
        choices = click.Choice(spec.choices) if spec.choices else None
        return click.option(flag, name, type=choices, default=spec.default, metavar=spec.metavar, help=spec.help)
    if spec.default is None:
        return click.option(f"{flag}/{get_flag(f'no_{name}')}", name, default=None, help=spec.help)
    return click.option(flag, name, is_flag=True, help=spec.help)


# The option `shape` has two flags, with the names that GraphLab uses.
READ_FLAGS = {name: _create_read_flag(name, spec) for name, spec in OPTION_SPECS.items() if name != "shape"} | {
    "rows": click.option("--rows", type=click.IntRange(1), help="The row count. Ids are then indices."),
    "cols": click.option("--cols", type=click.IntRange(1), help="The column count. Ids are then indices."),
}


def combine_decorators(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def add_read_options(*names: str) -> Decorator:
    """Add these keys of `READ_FLAGS` to a command, which receives those that were given as one dict, `reading`.

    An OptionError from the command then names flags instead of Python keywords.
    """

    def decorate_command(command: Callable[..., Any]) -> Callable[..., Any]:
        @combine_decorators(*(READ_FLAGS[name] for name in names))
        @wraps(command)
        def run_command(**options: Any) -> Any:
            get_source = click.get_current_context().get_parameter_source
            values = {name: options.pop(name) for name in names}
            reading = {name: value for name, value in values.items() if get_source(name) != ParameterSource.DEFAULT}
            if "rows" in reading or "cols" in reading:
                reading["shape"] = reading.pop("rows", None), reading.pop("cols", None)
            try:
                return command(reading=reading, **options)
            except OptionError as error:
                raise InputError(error.cli_message) from error

        return run_command

    return decorate_command


matrix_read_options = add_read_options(*READ_FLAGS)
