"""What the commands `recommend` and `predict` share: fitting, loading, changing and summarising a model."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from graphsvd.cli import display, options
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadPurpose

FIT_ONLY_OPTIONS = ("k", "power", "values", "shrinkage", "split", "holdout", "seed")


@dataclass(frozen=True)
class ModelFiles:
    """The files that a model is read from, changed by and written to.

    The options in `reading` apply to `ratings`, `update` and `test` alike.
    """

    ratings: tuple[Path, ...]
    saved_model: Path | None
    update: Path | None
    remove_users: Path | None
    remove_items: Path | None
    test: Path | None
    save: Path | None
    reading: dict[str, Any]

    @property
    def changes_model(self) -> bool:
        return bool(self.update or self.remove_users or self.remove_items)


def create_file_option(*names: str, help: str) -> options.Decorator:
    return click.option(*names, type=options.PATH_TYPE, metavar="FILE", help=help)


def add_model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the shared options to a command, which receives the files as one `ModelFiles` named `files`."""

    @options.combine_decorators(
        click.argument("ratings", metavar="[RATINGS]...", nargs=-1, type=options.PATH_TYPE),
        click.option(
            "--split",
            type=click.Choice(["random", "time"]),
            help="Hold out a random sample, or the latest data.  [default: time for timed events, else random]",
        ),
        click.option("--holdout", type=float, help="The fraction to report on.  [default: 0.2, or 0 with --test]"),
        create_file_option("--test", help="Measure the model on this data."),
        create_file_option("--update", help="Add this data without a refit."),
        create_file_option("--remove-users", help="Delete the users in this file from the model."),
        create_file_option("--remove-items", help="Delete the items in this file from the model."),
        create_file_option("--save", help="Save the model as one .npz file."),
        create_file_option("--model", "saved_model", help="Use a saved model instead of RATINGS."),
        options.matrix_read_options,
        options.threads,
        options.seed,
        options.as_json,
    )
    @wraps(command)
    def run_command(holdout: float | None, **arguments: Any) -> Any:
        files = ModelFiles(**{field.name: arguments.pop(field.name) for field in fields(ModelFiles)})
        if holdout is not None or files.test:
            arguments["holdout"] = holdout or 0.0
        return command(files=files, **arguments)

    return run_command


def check_paths(files: ModelFiles, inputs: Iterable[Path | None], output_tables: Iterable[Path | None]) -> list[Path]:
    """Reject invalid options and paths before any work starts. Return the paths that will be written.

    `inputs` and `output_tables` are the command's files apart from those in `files`.
    """
    from graphsvd.formats import writing
    from graphsvd.storage import atomic

    if bool(files.ratings) == bool(files.saved_model):
        raise InputError("give either a file of ratings, or a saved model with --model")
    if files.saved_model:
        _reject_fit_options(reads_data=bool(files.update or files.test))
    extra_inputs = [path for path in (files.update, files.remove_users, files.remove_items, files.test) if path]
    for path in extra_inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")

    outputs = [path for path in output_tables if path]
    for path in outputs:
        writing.resolve_output_format(path, among=writing.TABLE_FORMATS)
    if files.save:
        outputs.append(files.save)
    # A changed model may replace the file that it was loaded from.
    protected = (*files.ratings, None if files.changes_model else files.saved_model, *extra_inputs, *inputs)
    atomic.check_writable(outputs, [path for path in protected if path])
    return outputs


@contextmanager
def collect_notes(notes: list[str]) -> Iterator[None]:
    """Append the library's distinct warnings to `notes`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    notes += dict.fromkeys(str(warning.message) for warning in caught if str(warning.message) not in notes)


@contextmanager
def open_model(
    fit: Callable[..., Any],
    model_class: type,
    purpose: ReadPurpose,
    files: ModelFiles,
    notes: list[str],
    fit_options: dict[str, Any],
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the fitted or loaded model, with the requested changes, and a summary of it. Handles --save.

    A new fit is saved at once, so that a mistake in a query does not lose it. A changed model is saved only if the
    whole command succeeds, so that running the command again does not apply an update twice.
    """
    from graphsvd.backends.cpu.runtime import threads
    from graphsvd.loading import load
    from graphsvd.ratings.auxiliary_tables import read_ids

    start, summary = time.perf_counter(), dict[str, Any]()
    if display.is_terminal():  # In a script, a rejected file must leave exactly one line on stderr.
        display.announce_compilation()
    removed_users = read_ids(files.remove_users, "user") if files.remove_users else None
    removed_items = read_ids(files.remove_items, "item") if files.remove_items else None
    with threads.limit_threads(fit_options["threads"]), collect_notes(notes):
        if not files.saved_model:
            model, summary = _fit_model(fit, purpose, files, fit_options)
        elif not isinstance(model := load(files.saved_model), model_class):
            actual, expected = type(model).__name__.lower(), model_class.__name__.lower()
            raise InputError(f"{files.saved_model} holds a {actual}, not a {expected}")
        if files.update:
            model.update(files.update, **files.reading)
        if removed_users is not None:
            model.remove_users(removed_users)
        if removed_items is not None:
            model.remove_items(removed_items)
        summary |= {
            "users": len(model.user_ids),
            "items": len(model.item_ids),
            "ids_are_positions": model.user_ids.dtype.kind == "i" or model.item_ids.dtype.kind == "i",
            "k": model.k,
            "held_out": model.quality and asdict(model.quality),
            "seconds": time.perf_counter() - start,
        }
        if files.save and not files.saved_model:
            model.save(files.save)
        yield model, summary
        if files.save and files.saved_model:
            model.save(files.save)


def note_excluded_pairs(test_quality: Any, notes: list[str]) -> None:
    if test_quality and test_quality.excluded_pairs:
        notes.append(f"left out {test_quality.excluded_pairs:,} test pair(s) that are also in the training data")


def print_summary(summary: dict[str, Any], has_events: bool = False) -> None:
    line = f"{summary['users']:,} users and {summary['items']:,} items"
    if "read_as" in summary:
        click.echo(f"Read as {display.escape_unprintable(summary['read_as'])}")
        pair_count, duplicate_count = summary["ratings"], summary["duplicates"]
        if has_events:
            line += f", with {pair_count + duplicate_count:,} events in {pair_count:,} pairs"
        else:
            line += f", with {pair_count:,} ratings"
            line += f" ({duplicate_count:,} earlier ones replaced)" if duplicate_count else ""
    if summary["ids_are_positions"]:
        line += ". They have no ids, so their indices from 0 are used"
    click.echo(line)


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table in which all columns but the last hold ids or titles."""
    display.print_table(header, rows, left=len(header) - 1)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {display.escape_unprintable(note)}")


def _reject_fit_options(reads_data: bool) -> None:
    context = click.get_current_context()
    unused = FIT_ONLY_OPTIONS if reads_data else (*FIT_ONLY_OPTIONS, *options.READ_FLAGS, "event_weights")
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in unused and context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise InputError(f"{parameter.opts[0]} is for fitting, and --model is fitted already")


def _fit_model(
    fit: Callable[..., Any], purpose: ReadPurpose, files: ModelFiles, fit_options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    from graphsvd.ratings.sources import read_interactions

    read_options = dict(files.reading)
    event_weights = read_options.pop("event_weights", None)
    paths = files.ratings[0] if len(files.ratings) == 1 else list(files.ratings)
    source = read_interactions(paths, purpose, read_options, fit_options["split"] == "time", event_weights)
    summary = {
        "read_as": source.description,
        "ratings": source.table.pair_count,
        "duplicates": source.duplicate_count,
        "dropped_rows": source.dropped_count,
    }
    return fit(source, progress=display.is_terminal(), **fit_options), summary
