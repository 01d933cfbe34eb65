"""The read options, and the errors that name them. This module imports neither NumPy nor Arrow.

`ReadOptions` is the only declaration of the options. Their defaults, their validation, the keywords of `read` and the
command-line flags are all derived from it.
"""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict, get_args

from graphsvd.errors import InputError

MAX_DIMENSION = 2**31 - 1  # Row and column indices are int32.

Column = str | int
"""A table's column, given by its name or by its number from 1."""

ReadPurpose = Literal["interactions", "ratings", "counts"]
"""What the caller will do with the matrix: rank items, predict ratings, or embed words."""


@dataclass(frozen=True)
class OptionSpec:
    """The description of one read option. `flag` is needed only where it differs from the option's name."""

    help: str
    default: Any = None
    choices: tuple[Any, ...] = ()
    metavar: str | None = None
    flag: str | None = None
    tables_only: bool = False


BOOLEAN = (True, False)


class ReadOptions(TypedDict, total=False):
    """The keywords that say how to read a file or a frame. `help(graphsvd.read)` describes each one."""

    format: Annotated[str | None, OptionSpec("The file's format, or `entries` or `dense` for a table.", metavar="NAME")]
    key: Annotated[
        str | None,
        OptionSpec(
            "Which item to read from a file that holds several: a worksheet, a MATLAB variable, a GEO table, "
            "a 10x genome, or a graph's edge attribute.",
            metavar="NAME",
        ),
    ]
    columns: Annotated[
        str | Sequence[Column | None] | None,
        OptionSpec(
            "The columns of a list of entries, by name or by number from 1.",
            metavar="ROW,COLUMN[,VALUE[,TIME]]",
            tables_only=True,
        ),
    ]
    labels: Annotated[
        Column | None, OptionSpec("The column that holds a dense table's row ids.", metavar="COLUMN", tables_only=True)
    ]
    exclude: Annotated[
        str | Sequence[Column] | None, OptionSpec("Columns of a table to omit.", metavar="COLUMNS", tables_only=True)
    ]
    missing: Annotated[
        Literal["drop", "mean"] | None,
        OptionSpec(
            "Drop the rows of a table that lack a value or an entry's id, or fill in a dense column's mean.",
            choices=("drop", "mean"),
            tables_only=True,
        ),
    ]
    missing_value: Annotated[
        float | str | None,
        OptionSpec("The marker that stands for a missing value, such as 99.", metavar="MARKER", tables_only=True),
    ]
    duplicates: Annotated[
        Literal["sum", "last"],
        OptionSpec("Sum the values of a repeated pair, or keep the latest.", default="sum", choices=("sum", "last")),
    ]
    square: Annotated[bool, OptionSpec("Give rows and columns one set of ids.", default=False, choices=BOOLEAN)]
    symmetric: Annotated[
        bool, OptionSpec("The list's edges are undirected: store both directions.", default=False, choices=BOOLEAN)
    ]
    shape: Annotated[
        tuple[int | None, int | None] | None, OptionSpec("The row and column counts. Ids are then indices.")
    ]
    offset: Annotated[
        int | None, OptionSpec("The first index. Ids are then indices.", choices=(0, 1), flag="input_file_offset")
    ]
    header: Annotated[
        bool | None, OptionSpec("Whether a table's first row names its columns.", choices=BOOLEAN, tables_only=True)
    ]
    decimal: Annotated[Literal[".", ","] | None, OptionSpec("The decimal mark.", choices=(".", ","), tables_only=True)]
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        OptionSpec("The order of day and month in 01/02/2024.", choices=("dmy", "mdy"), tables_only=True),
    ]


OPTION_SPECS: dict[str, OptionSpec] = {name: get_args(hint)[1] for name, hint in ReadOptions.__annotations__.items()}
TABLE_OPTIONS = tuple(name for name, spec in OPTION_SPECS.items() if spec.tables_only)


class ReadSettings:
    """Validated read options with their defaults filled in. Each key of `ReadOptions` is an attribute.

    The class attributes below are further settings. They come from the calling function, and have no flag.
    """

    times: bool = False
    need: ReadPurpose | None = None
    used: Collection[str] | None = None
    event_weights: Mapping[str, float] | None = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, **given: Any) -> None:
        _check_keywords(given, {*OPTION_SPECS, *ReadSettings.__annotations__})
        self._given = given
        vars(self).update({name: spec.default for name, spec in OPTION_SPECS.items()} | given)
        self._validate()

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self._given | changes)

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy that takes from `defaults` the options that were not given."""
        return type(self)(**defaults | {name: value for name, value in self._given.items() if value is not None})

    @property
    def requested_shape(self) -> tuple[int | None, int | None]:
        return (None, None) if self.shape is None else self.shape

    @property
    def ids_are_indices(self) -> bool:
        return self.offset is not None or any(self.requested_shape)

    @property
    def for_ratings(self) -> bool:
        return self.need in ("interactions", "ratings")

    @property
    def needs_times(self) -> bool:
        return self.times or self.duplicates == "last"

    @property
    def missing_marker(self) -> str:
        """`missing_value` as text. It is "" if there is no marker."""
        return "" if self.missing_value is None else str(self.missing_value).strip()

    def _validate(self) -> None:
        for name, spec in OPTION_SPECS.items():
            _check_choice(name, getattr(self, name), spec.choices, spec.default)
        _check_choice("need", self.need, get_args(ReadPurpose), None)
        if not isinstance(self.missing_value, Real | str | None):
            raise InputError(f"missing_value must be one number or string, not {self.missing_value!r}")
        shape = self.requested_shape
        if not (isinstance(shape, tuple | list) and len(shape) == 2 and all(map(_is_valid_dimension, shape))):
            raise InputError(f"shape must be two integers from 1 to {MAX_DIMENSION:,}, not {self.shape!r}")


def _is_valid_dimension(size: Any) -> bool:
    return size is None or (isinstance(size, Integral) and 1 <= int(size) <= MAX_DIMENSION)


def _check_choice(name: str, value: Any, choices: tuple[Any, ...], default: Any) -> None:
    if choices and value not in (*choices, default):
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def _check_keywords(given: Mapping[str, Any], known_names: Collection[str]) -> None:
    for name in given:
        if name not in known_names:
            raise TypeError(f"unexpected keyword argument {name!r}")


def reject_options(reading: Mapping[str, Any], input_description: str) -> None:
    """Raise if any read option is set for an input that is not read, such as "an array"."""
    _check_keywords(reading, OPTION_SPECS)
    for name, value in reading.items():
        if value != OPTION_SPECS[name].default:
            cause = f"does not apply to {input_description}"
            raise OptionError(f"{name}={value!r} {cause}", f"{_format_flag(name, value)} {cause}")


class OptionError(InputError):
    """An error that names options: as keywords in its message, and as flags in `cli_message`."""

    def __init__(self, message: str, cli_message: str = "") -> None:
        super().__init__(message)
        self.cli_message = cli_message or message


def create_ambiguity_error(problem: str, interpretations: Mapping[str, Mapping[str, Any]]) -> OptionError:
    """Create an error that lists each interpretation, such as "a dense table", with the options that select it."""

    def format_message(format_options: Callable[[Mapping[str, Any]], str]) -> str:
        choices = (f"for {meaning} use {format_options(options)}" for meaning, options in interpretations.items())
        return f"{problem}: {'; '.join(choices)}"

    return OptionError(format_message(_format_keywords), format_message(_format_flags))


def create_option_error(message: str, **options: Any) -> OptionError:
    """Create an error in which `options` replace the last {} of `message`."""
    before, _, after = message.rpartition("{}")
    return OptionError(before + _format_keywords(options) + after, before + _format_flags(options) + after)


def get_flag(name: str) -> str:
    """Return the command-line flag of a keyword."""
    spec = OPTION_SPECS.get(name)
    return f"--{(spec and spec.flag) or name.replace('_', '-')}"


def _format_keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _format_flags(options: Mapping[str, Any]) -> str:
    return " ".join(_format_flag(name, value) for name, value in options.items())


def _format_flag(name: str, value: Any) -> str:
    if name == "shape":
        return _format_flags({flag: size for flag, size in zip(("rows", "cols"), value, strict=True) if size})
    if isinstance(value, bool):
        return get_flag(name if value else f"no_{name}")
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{get_flag(name)} {shlex.quote(text)}"
