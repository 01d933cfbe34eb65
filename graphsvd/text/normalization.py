"""Unicode normalization, which maps the equivalent spellings of a word to one string."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from graphsvd.storage.printable import escape_unprintable

# NFKC is applied only to ligatures, Arabic presentation forms, and full-width and half-width forms. Applied to all
# characters, it would turn ™ into letters of the preceding word.
COMPATIBILITY_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\uffef]+")
# The soft hyphen, the two directional marks, the word joiner and the byte-order mark.
INVISIBLE_CHARACTERS = "\u00ad\u200e\u200f\u2060\ufeff"
# A suggested spelling has at least this difflib ratio, which allows one wrong letter in four.
MIN_SUGGESTION_RATIO = 0.75
MAX_SUGGESTIONS = 3


def normalize_text(text: str, lower: bool) -> str:
    """Return `text` in NFC without invisible characters, and in lower case if `lower` is set."""
    if text.isascii():
        return text.lower() if lower else text
    for character in INVISIBLE_CHARACTERS:
        text = text.replace(character, "")
    text = COMPATIBILITY_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text).replace("’", "'")
    if lower:
        text = text.lower().replace("i\u0307", "i")  # str.lower turns the Turkish İ into i and a combining dot.
    return unicodedata.normalize("NFC", text)


def suggest_spellings(word: str, vocabulary: Iterable[str]) -> str:
    """Return a sentence to append to an error message about `word`, or "" if no word of `vocabulary` is similar."""
    matches = get_close_matches(normalize_text(word, lower=True), vocabulary, MAX_SUGGESTIONS, MIN_SUGGESTION_RATIO)
    return f". Close spellings: {escape_unprintable(', '.join(matches))}" if matches else ""
