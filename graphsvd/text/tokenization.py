"""Split text in any script into tokens, and assign an id to each distinct word."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from graphsvd.backends.cpu.runtime.jit import kernel
from graphsvd.backends.cpu.runtime.simd import load_scalar
from graphsvd.errors import InputError
from graphsvd.text.normalization import normalize_text
from graphsvd.text.options import TokenizerOptions

# Character classes. A LETTER starts or continues a word. A STANDALONE character is a word together with the MARKs that
# follow it. A JOINER is kept only between letters. For each block of text, IDEOGRAPH and SOUTHEAST_ASIAN are resolved
# to LETTER or STANDALONE.
LETTER, STANDALONE, MARK, JOINER, SEPARATOR, LINE_END, IDEOGRAPH, SOUTHEAST_ASIAN = range(8)
JOINERS = "'_\u200c\u200d"
# The prefixes of the Unicode character names of the scripts that are written without spaces.
UNSPACED_SCRIPTS = {
    IDEOGRAPH: ("CJK", "HIRAGANA", "IDEOGRAPHIC"),
    SOUTHEAST_ASIAN: ("THAI", "LAO", "KHMER", "MYANMAR"),
}
# Words in these scripts average under 2 and about 4 letters, so a larger mean run length shows unsegmented text.
MAX_MEAN_WORD_LENGTH = {IDEOGRAPH: 3, SOUTHEAST_ASIAN: 7}
BOUNDARY = -1  # The token id that ends a line or a document. No context window crosses it.
NEWLINE = ord("\n")
BLOCK_CHARACTERS = 2**21  # With smaller blocks, merging the blocks' vocabularies dominates the time.
BLOCK_TOKENS = 2**18  # This many tokens are about as much text as BLOCK_CHARACTERS.
INITIAL_SLOT_COUNT = 2**17  # A hash table of this size holds the words of a block of English, and fits in cache.
MAX_WORD_LENGTH = 1000  # A longer run of letters may be split between two blocks.
FNV_PRIME, GOLDEN_RATIO = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)
CHARACTER_TOKENS_WARNING = (
    "text without spaces between its words was split into single characters. To use words, segment the text first, "
    "or pass tokenizer="
)


class TokenBlock(NamedTuple):
    """A part of a corpus. Each of `token_ids` is BOUNDARY or an index into `words`."""

    token_ids: np.ndarray
    words: list[str]
    has_character_tokens: bool = False  # Whether text in an unspaced script was split into characters.


def tokenize_text(text: str, options: TokenizerOptions, mark_line_ends: bool) -> TokenBlock:
    """Split `text` into words. With `mark_line_ends`, each newline becomes a BOUNDARY."""
    text = normalize_text(text, options.lower) + " "
    code_points = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
    classes = _build_class_table(code_points, text.isascii(), options.split)
    classes[NEWLINE] = LINE_END if mark_line_ends else SEPARATOR
    token_ids = np.empty(len(code_points), np.int32)
    word_buffer = np.empty(2 * len(code_points), np.uint32)
    slot_count = INITIAL_SLOT_COUNT
    while True:
        slots, word_offsets = np.full(slot_count, -1, np.int32), np.zeros(slot_count // 2, np.int64)
        token_count, word_count = _scan_tokens(code_points, classes, slots, token_ids, word_buffer, word_offsets)
        if token_count >= 0:
            words = word_buffer[: word_offsets[word_count]].tobytes().decode("utf-32-le").split("\n")[:-1]
            return TokenBlock(token_ids[:token_count], words, bool((classes == STANDALONE).any()))
        slot_count *= 4


def encode_token_lists(lines: Iterable[list[Any]], options: TokenizerOptions, mark_line_ends: bool) -> TokenBlock:
    """Assign ids to the user's own tokens, which are normalized but never split."""
    word_ids: dict[Any, int] = defaultdict(count().__next__)
    token_ids: list[int] = []
    try:
        for line in lines:
            token_ids += map(word_ids.__getitem__, line)
            if mark_line_ends:
                token_ids.append(BOUNDARY)
    except TypeError as error:
        raise InputError(f"a token must be a str: {error}") from error
    for token in word_ids:
        if not isinstance(token, str):
            raise InputError(f"a token must be a str, not {type(token).__name__}")
    return TokenBlock(np.array(token_ids, np.int32), [normalize_text(str(token), options.lower) for token in word_ids])


def group_text(chunks: Iterable[str]) -> Iterator[str]:
    """Regroup a text into blocks of about BLOCK_CHARACTERS that end between words."""
    pending, pending_length = [], 0
    for chunk in chunks:
        for start in range(0, len(chunk), BLOCK_CHARACTERS):
            pending.append(chunk[start : start + BLOCK_CHARACTERS])
            pending_length += len(pending[-1])
            if pending_length >= BLOCK_CHARACTERS:
                text = "".join(pending)
                end = _find_last_word_boundary(text)
                yield text[:end]
                pending, pending_length = [text[end:]], len(text) - end
    yield "".join(pending)


def group_token_lists(lines: Iterable[list[Any]]) -> Iterator[list[list[Any]]]:
    """Group lists of tokens into blocks of about BLOCK_TOKENS."""
    block: list[list[Any]] = []
    token_count = 0
    for line in lines:
        block.append(line)
        token_count += len(line) + 1
        if token_count >= BLOCK_TOKENS:
            yield block
            block, token_count = [], 0
    yield block


def has_unspaced_script(word: str) -> bool:
    return not word.isascii() and any(_classify_character(character) in UNSPACED_SCRIPTS for character in word)


@cache
def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "L":
        name = unicodedata.name(character, "")
        return next((script for script, prefixes in UNSPACED_SCRIPTS.items() if name.startswith(prefixes)), LETTER)
    if category[0] == "M":
        return MARK
    if category in ("Nd", "Nl"):
        return LETTER
    return JOINER if character in JOINERS else SEPARATOR


def _find_last_word_boundary(text: str) -> int:
    """Return an index near the end at which `text` can be split without changing its tokens."""
    indices = range(len(text) - 1, max(-1, len(text) - MAX_WORD_LENGTH), -1)
    predicates = (str.isspace, lambda character: _classify_character(character) == SEPARATOR, has_unspaced_script)
    for is_boundary in predicates:
        for index in indices:
            if is_boundary(text[index]):
                return index
    return 0 if len(text) < MAX_WORD_LENGTH else len(text)


def _build_class_table(code_points: np.ndarray, is_ascii: bool, split: str) -> np.ndarray:
    """Return the character class of each code point that occurs, indexed by code point."""
    present = range(128) if is_ascii else np.flatnonzero(np.bincount(code_points)).tolist()
    classes = np.full(present[-1] + 1, SEPARATOR, np.uint8)
    for code_point in present:
        if split != "spaces":
            classes[code_point] = _classify_character(chr(code_point))
        elif not chr(code_point).isspace():
            classes[code_point] = LETTER
    for script, max_mean_length in MAX_MEAN_WORD_LENGTH.items():
        if (script_mask := classes == script).any():
            in_script = script_mask[code_points[(classes != MARK)[code_points]]]
            run_count = np.count_nonzero(in_script[:-1] > in_script[1:])
            is_unsegmented = np.count_nonzero(in_script) > max_mean_length * run_count
            use_characters = split == "characters" or (split == "auto" and is_unsegmented)
            classes[script_mask] = STANDALONE if use_characters else LETTER
    return classes


@kernel
def _scan_tokens(
    code_points: Any, classes: Any, slots: Any, token_ids: Any, word_buffer: Any, word_offsets: Any
) -> tuple[int, int]:
    """Fill `token_ids`, and write each distinct word to `word_buffer` followed by a newline.

    `code_points` must end with a separator, and `slots` is an empty hash table with linear probing. Return the token
    count and the word count, or (-1, -1) if the hash table is too small.
    """
    position = token_count = word_count = 0
    slot_mask = np.uint64(len(slots) - 1)
    while position < len(code_points):
        first_class = load_scalar(classes, load_scalar(code_points, position))
        if first_class > STANDALONE:
            if first_class == LINE_END:
                token_ids[token_count] = BOUNDARY
                token_count += 1
            position += 1
            continue

        # Copy the token behind the last distinct word, and hash it.
        start = end = load_scalar(word_offsets, word_count)
        digest = np.uint64(0)
        while True:
            word_buffer[np.uint64(end)] = load_scalar(code_points, position)
            digest = (digest ^ np.uint64(load_scalar(code_points, position))) * FNV_PRIME
            end += 1
            position += 1
            next_class = load_scalar(classes, load_scalar(code_points, position))
            if next_class == JOINER and load_scalar(classes, load_scalar(code_points, position + 1)) == LETTER:
                next_class = LETTER
            if not (next_class == LETTER == first_class or next_class == MARK):
                break
        word_buffer[end] = NEWLINE
        end += 1

        # Probe for an equal word. The copy is kept only if there is none.
        slot = (digest * GOLDEN_RATIO >> np.uint64(32)) & slot_mask
        while slots[slot] >= 0:
            stored_index, index = load_scalar(word_offsets, slots[slot]), start
            while index < end and load_scalar(word_buffer, stored_index) == load_scalar(word_buffer, index):
                stored_index += 1
                index += 1
            if index == end:
                break
            slot = (slot + np.uint64(1)) & slot_mask
        if slots[slot] < 0:
            if word_count + 1 == len(word_offsets):
                return -1, -1
            slots[slot] = word_count
            word_count += 1
            word_offsets[word_count] = end
        token_ids[token_count] = slots[slot]
        token_count += 1
    return token_count, word_count
