"""Conversions between Python objects and Arrow columns, and between Arrow types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import pyarrow as pa

from graphsvd.errors import InputError
from graphsvd.storage import ids

MAX_MESSAGE_LENGTH = 200


def is_number_type(arrow_type: Any) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_boolean(arrow_type))


def normalise_column(array: Any) -> Any:
    """Convert a column of any Arrow type to one array of numbers, times or strings."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    array.validate(full=True)
    if pa.types.is_dictionary(array.type):
        return normalise_column(array.dictionary).take(array.indices)
    if is_number_type(array.type) or pa.types.is_temporal(array.type):
        return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array
    if array.type == pa.binary(16):
        return pa.array([cell and str(UUID(bytes=cell)) for cell in array.to_pylist()], pa.large_string())
    try:
        return array.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # The cells are lists, or bytes that are not text.
        return convert_to_strings(array.to_pylist())


def convert_to_strings(objects: Sequence[Any]) -> Any:
    """Convert Python objects to an Arrow string array. An unpaired surrogate becomes a question mark."""
    encoded = [None if item is None else ids.format_id(item).encode(errors="replace") for item in objects]
    return pa.array(encoded, pa.large_string())


def convert_objects(objects: Sequence[Any]) -> Any:
    """Convert Python objects to an Arrow array of their common type, or to strings if they have none."""
    types = set(map(type, objects)) - {type(None)}
    if not {str, list} <= types:  # Arrow would split each string into a list of characters.
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(objects, pa.large_string() if types == {str} else None, from_pandas=True)
    return convert_to_strings([None if isinstance(item, float) and item != item else item for item in objects])


def concatenate_columns(arrays: list[Any]) -> Any:
    """Concatenate normalised arrays into one. Mixed numeric types become float64, and other mixtures strings."""
    if len({array.type for array in arrays}) > 1:
        common_type = pa.float64() if all(is_number_type(array.type) for array in arrays) else pa.large_string()
        arrays = [array.cast(common_type, safe=False) for array in arrays]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def concatenate_chunks(chunks: list[Any]) -> Any:
    """Concatenate the chunks of one column in their common type, or as strings if they have none."""
    if not chunks:
        return pa.chunked_array([], pa.large_string())
    with suppress(pa.ArrowException):
        return pa.concat_tables([pa.table([chunk], [""]) for chunk in chunks], promote_options="permissive").column(0)
    return pa.chunked_array([ids.to_arrow_strings(normalise_column(chunk)) for chunk in chunks])


@contextmanager
def translate_errors(source_name: str) -> Iterator[None]:
    """Convert the errors that Arrow raises for an invalid source to InputError."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, KeyError, OverflowError) as error:
        cause = " ".join(str(error).split())
        if "more than 64 bits" in cause:  # polars writes Int128 to Parquet with a schema that Arrow rejects.
            cause = "it has 128-bit integers; load it with polars and pass the frame, or cast them to Int64 or String"
        raise InputError(f"cannot read {source_name}: {cause[:MAX_MESSAGE_LENGTH]}") from error
