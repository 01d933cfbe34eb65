"""Sort, look up and encode row and column ids. Arrow is imported on use, since a matrix without ids never needs it."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

STRING_DTYPE = np.dtypes.StringDType()  # Variable-width, so that one long id does not enlarge the others.
NUMBER_PATTERN = r"^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def argsort_ids(ids: Any) -> np.ndarray:
    """Return the indices that sort `ids`: numerically if all are numbers, and otherwise by code point."""
    import pyarrow as pa
    import pyarrow.compute as pc

    strings = to_arrow_strings(ids)
    sort_keys = {"text": strings}
    # Testing the first id alone avoids a pass over ids that are words.
    if all(pc.all(pc.match_substring_regex(part, NUMBER_PATTERN)).as_py() for part in (strings[:1], strings)):
        digits = pc.ascii_ltrim(strings, "+0")  # These order integers that round to the same double.
        sort_keys = {"value": strings.cast(pa.float64()), "length": pc.binary_length(digits), "digits": digits}
        sort_keys["text"] = strings
    return pc.sort_indices(pa.table(sort_keys), [(key, "ascending") for key in sort_keys]).to_numpy().astype(np.intp)


def factorize_ids(ids: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ids in sorted order, and the index of each of `ids` among them."""
    import pyarrow.compute as pc

    strings = to_arrow_strings(ids)
    order = argsort_ids(strings)
    sorted_strings = pc.take(strings, order)
    is_first = np.ones(len(strings), bool)
    is_first[1:] = pc.not_equal(sorted_strings[1:], sorted_strings[:-1]).to_numpy(zero_copy_only=False)
    indices = np.empty(len(strings), np.int32)
    indices[order] = is_first.cumsum() - 1
    return np.array(sorted_strings.filter(is_first).to_pylist(), STRING_DTYPE), indices


def find_indices(ids: Any, queries: Any) -> np.ndarray:
    """Return the index of each query's first occurrence in `ids`, or -1.

    An integer matches in any notation: 1, 1.0, "1" and "1.0" all find the id "1", or else the id "1.0".
    """
    import pyarrow.compute as pc

    ids, queries = to_arrow_strings(ids), to_arrow_strings(queries)
    indices = pc.index_in(queries, ids)
    if indices.null_count:
        indices = pc.coalesce(indices, pc.index_in(strip_decimal_zero(queries), strip_decimal_zero(ids)))
    return indices.fill_null(-1).to_numpy().astype(np.int64)


def strip_decimal_zero(strings: Any) -> Any:
    """Replace "1.0" by "1" in an Arrow array. pandas writes integers that way in a column with missing values."""
    import pyarrow.compute as pc

    if not pc.any(pc.ends_with(strings, ".0")).as_py():
        return strings
    return pc.replace_substring_regex(strings, r"^(-?[0-9]+)\.0$", r"\1")


def encode_utf8(ids: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated UTF-8 bytes of the ids, and the end offset of each."""
    encoded_ids = [str(item).encode() for item in ids]
    end_offsets = np.cumsum([len(item) for item in encoded_ids], dtype=np.int64)
    return np.frombuffer(b"".join(encoded_ids), np.uint8), end_offsets


def decode_utf8(content: np.ndarray, end_offsets: np.ndarray) -> np.ndarray:
    """Invert `encode_utf8`."""
    encoded = content.tobytes()
    return np.array([encoded[start:end].decode() for start, end in pairwise([0, *end_offsets.tolist()])], STRING_DTYPE)


def to_arrow_strings(ids: Any) -> Any:
    """Convert ids of any type, or a single id, to an Arrow array of strings."""
    import pyarrow as pa

    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    if not isinstance(ids, pa.Array):
        array = np.atleast_1d(np.asarray(ids) if hasattr(ids, "dtype") else np.asarray(ids, object))
        ids = pa.array(array if array.dtype.kind in "iu" else [format_id(item) for item in array.tolist()])
    if pa.types.is_floating(ids.type):  # pandas stores integers as floats in a column with missing values.
        encoded = ids.dictionary_encode()
        ids = pa.array([format_id(item) for item in encoded.dictionary.to_pylist()]).take(encoded.indices)
    return ids.cast(pa.large_string())


def format_id(item: Any) -> str:
    """Convert one id to a string. A float with an integer value has no decimal point."""
    return str(int(item) if isinstance(item, float | np.floating) and item.is_integer() else item)
