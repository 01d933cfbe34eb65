"""Atomic writes: a file appears complete or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphsvd.errors import InputError

PathLike = str | os.PathLike[str]
# A temporary name ends with this many characters of the target's name: enough for its suffixes, and under 255 bytes.
KEPT_NAME_LENGTH = 48


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield an unused path with the same directory and suffix, and rename it to `path` if the block succeeds.

    The block may create a file or a directory there.
    """
    with translate_write_errors(path):
        target = _resolve_target(path)
        temporary_path = _create_temporary_path(target.parent, Path(path).name)
        try:
            yield temporary_path
            if temporary_path.is_file():
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
                if target.is_file():
                    shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        except InputError as error:
            if str(temporary_path) not in str(error):
                raise
            # The error is from a writer that knows only the temporary path.
            raise InputError(str(error).replace(str(temporary_path), os.fspath(path))) from error
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)
            with suppress(OSError):
                temporary_path.unlink()


def check_writable(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Raise InputError if an output cannot be written, is named twice, is an input, or is inside an input."""
    input_paths = [Path(path) for path in inputs]
    targets = set()
    for output in outputs:
        with translate_write_errors(output):
            target = _resolve_target(output)
            affected_paths = [path for path in (target, *target.parents) if path.exists()]
            for input_path in input_paths:
                if input_path.exists() and any(path.samefile(input_path) for path in affected_paths):
                    raise InputError(f"cannot write {output}: it would change the input {input_path}")
            if target in targets:
                raise InputError(f"cannot write {output}: two outputs have this name")
            if target.is_dir():
                raise InputError(f"cannot write {output}: it is a directory")
            targets.add(target)
            probe_path = _create_temporary_path(target.parent, target.name)
            probe_path.touch()
            probe_path.unlink()


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Raise an OSError as an InputError that names `path`. The original message may name a temporary file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from error


def _resolve_target(path: PathLike) -> Path:
    target = Path(os.path.realpath(path))  # Symbolic links are followed, as in a shell's redirection.
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the directory {Path(path).parent} does not exist")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise InputError(f"cannot write {path}: it is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    return target


def _create_temporary_path(directory: Path, name: str) -> Path:
    return directory / f".{secrets.token_hex(6)}-{name[-KEPT_NAME_LENGTH:]}"
