"""What opening a source of text returns."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from graphsvd.errors import InputError

MAX_EXAMPLES = 5


@dataclass
class ReadReport:
    """The input that a reader could not use. It is complete only after the documents have been consumed."""

    encoding: str | None = None
    invalid_character_count: int = 0
    skipped_files: list[str] = field(default_factory=list)
    skip_reason: str = "are not plain text"

    def list_warnings(self) -> list[str]:
        messages = []
        if self.skipped_files:
            file_count, examples = len(self.skipped_files), format_examples(self.skipped_files)
            messages.append(f"skipped {file_count:,} file(s) that {self.skip_reason}: {examples}")
        if self.invalid_character_count:
            messages.append(
                f"skipped {self.invalid_character_count:,} character(s) that are not valid {self.encoding or 'UTF-8'}. "
                "If the text has another encoding, pass it with --encoding or encoding="
            )
        return messages


@dataclass
class Corpus:
    """A sequence of documents that can be consumed once.

    Attributes:
        documents: texts or lists of tokens, with None or NaN for a missing document.
        description: how the source was read.
        ids: the documents' own ids, if they have any. A reader may fill the list while `documents` is consumed.
        offsets: each document's number relative to `first_number`, if the numbers are not consecutive.
        first_number: the number of the first document, for documents without ids.
        text_chunks: for text files, their text in chunks of bounded size. Consume either this or `documents`.
    """

    documents: Iterable[Any]
    description: str = ""
    ids: list[Any] | None = None
    offsets: list[int] | None = None
    first_number: int = 0
    text_chunks: Iterable[str] | None = None
    report: ReadReport = field(default_factory=ReadReport)

    def read_documents(self, tokenizer: Callable[[str], Any] | None = None) -> tuple[bool, Iterator[Any]]:
        """Return whether the documents are texts, and the documents: all of them str, or all of them new lists."""
        first, documents = peek_first(self.documents)
        is_text = first is None or isinstance(first, str)
        check_document: Callable[[Any, int], Any] = _check_text if is_text else _check_tokens
        checked = (check_document(document, index) for index, document in enumerate(documents))
        if is_text and tokenizer:
            return False, (run_tokenizer(tokenizer, text) for text in checked)
        return is_text, checked


@dataclass(frozen=True)
class CountSource:
    """A source of precomputed counts that `resolve_input` accepts, with row ids that the source itself lacks."""

    source: Any
    row_ids: list[Any] | None = None


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN or pandas.NA."""
    missing_marker = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is missing_marker or (isinstance(value, float) and math.isnan(value))


def peek_first(items: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Return the first item that is not missing, or None, and an iterator over all the items."""
    remaining, consumed = iter(items), []
    for item in remaining:
        consumed.append(item)
        if not is_missing(item):
            return item, chain(consumed, remaining)
    return None, iter(consumed)


def run_tokenizer(tokenizer: Callable[[str], Any], text: str) -> list[Any]:
    tokens = tokenizer(text)
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise InputError(f"tokenizer must return a list of tokens, not {type(tokens).__name__}")
    return list(tokens)


def _check_text(document: Any, index: int) -> str:
    if isinstance(document, str):
        return document
    if is_missing(document):
        return ""
    raise InputError(f"the document at index {index} must be a text like the first, not {type(document).__name__}")


def _check_tokens(document: Any, index: int) -> list[Any]:
    """Return a copy, because a generator may reuse one list for all its documents."""
    if isinstance(document, list) or (
        isinstance(document, Iterable) and not isinstance(document, str | bytes | Mapping | Set)
    ):
        return list(document)
    if is_missing(document):
        return []
    expected = "a list of tokens like the first" if index else "a text or a list of tokens"
    raise InputError(f"the document at index {index} must be {expected}, not {type(document).__name__}")


def format_examples(items: Sequence[Any]) -> str:
    """Return the first few of `items` for a message."""
    return ", ".join(map(repr, items[:MAX_EXAMPLES])) + (", …" if len(items) > MAX_EXAMPLES else "")
