"""Convert an event log's column of event types, such as view and purchase, to the weights in `event_weights`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.entries import Locator, quote_excerpt
from graphsvd.formats.options import create_option_error
from graphsvd.formats.tables import column_names
from graphsvd.formats.tables.table_reader import MAX_SAMPLE_COLUMNS, TableReader
from graphsvd.storage import ids


def find_event_column(reader: TableReader, candidates: list[int], weights: Mapping[str, float]) -> int:
    """Return the one candidate column that holds event types, judged by its cells and then by its name."""
    event_types = set(map(_normalise_type, weights))
    candidates = candidates[:MAX_SAMPLE_COLUMNS]
    matching = [
        index
        for index in candidates
        if not event_types.isdisjoint(map(_normalise_type, reader.get_sample(index).cells))
    ]
    named = [index for index in matching or candidates if column_names.is_event_type(reader.names[index])]
    found = named or matching
    if len(found) == 1:
        return found[0]
    problem = f"{reader.name} has {'several columns' if found else 'no column'} of the event types that were weighted"
    raise create_option_error(f"{problem}: name the column with {{}}", columns="USER,ITEM,EVENT")


def look_up_weights(column: Any, weights: Mapping[str, float], locate: Locator) -> np.ndarray:
    """Return the weight of each event in an Arrow column. Letter case and surrounding blanks are ignored."""
    weights_by_type = {_normalise_type(event_type): weight for event_type, weight in weights.items()}
    encoded = ids.to_arrow_strings(column).fill_null("").dictionary_encode()
    codes, event_types = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    for code, event_type in enumerate(event_types):
        if _normalise_type(event_type) not in weights_by_type:
            raise InputError(
                f"{locate(int((codes == code).argmax()))}: the event type {quote_excerpt(event_type)} has no weight; "
                "add it to the event weights, with the weight 0 to ignore it"
            )
    return np.array([weights_by_type[_normalise_type(event_type)] for event_type in event_types], float)[codes]


def _normalise_type(event_type: Any) -> str:
    return str(event_type).strip().casefold()
