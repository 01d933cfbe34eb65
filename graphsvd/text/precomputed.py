"""Read precomputed counts, and label their rows or columns with words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphsvd.errors import InputError
from graphsvd.formats.corpora.vocabulary import convert_to_list
from graphsvd.formats.data import Data
from graphsvd.formats.input_kinds import is_readable
from graphsvd.formats.options import create_ambiguity_error
from graphsvd.inputs import resolution
from graphsvd.storage.ids import STRING_DTYPE


def resolve_counts_flag(counts: bool | None, words: Any) -> bool | None:
    """Return the `counts` argument for `open_corpus`. Passing `words` implies that the source holds counts."""
    if words is not None and counts is False:
        raise InputError("words is an option for precomputed counts, but counts=False says that the source is text")
    return counts if words is None else True


def read_counts(source: Any, read_options: Mapping[str, Any]) -> Data:
    is_read = is_readable(source) and not resolution.is_graph_directory(source)
    resolved = resolution.resolve_input(source, **read_options, **({"need": "counts"} if is_read else {}))
    if resolved.shape[1] == 1:
        raise InputError(
            f"the input has no column of text, and as counts it has only one column ({resolved.description})"
        )
    description = ", ".join(filter(None, ["precomputed counts", resolved.description]))
    return Data(resolved.to_sparse().tocsr(), resolved.row_ids, resolved.column_ids, description)


def resolve_words(own_ids: np.ndarray | None, words: Any, size: int, axis_name: str) -> np.ndarray | None:
    """Return the words of the "rows" or "columns" of a matrix: the argument `words`, or else the matrix's own ids."""
    if words is None:
        return own_ids
    if own_ids is not None:
        if np.strings.isdigit(own_ids).all():
            choices = {f"indices from {first}": {"offset": first} for first in (0, 1)}
            raise create_ambiguity_error(f"the {axis_name} of these counts are numbered", choices)
        raise InputError(f"words cannot be passed, because the {axis_name} of these counts have their own")
    spellings = [str(word) for word in convert_to_list("words", words)]
    if not len(spellings) == len(set(spellings)) == size:
        raise InputError(
            f"the counts have {size:,} {axis_name}, but words has {len(spellings):,} items, of which "
            f"{len(set(spellings)):,} are distinct"
        )
    return np.array(spellings, STRING_DTYPE)


def reject_text_options(*option_groups: Any) -> None:
    """Raise InputError if a field of these dataclasses, which apply only to text, differs from its default."""
    names = [
        name for group in option_groups for name, value in vars(group).items() if value != getattr(type(group), name)
    ]
    if names:
        raise InputError(f"the corpus is precomputed counts, so {' and '.join(names)} cannot apply")
