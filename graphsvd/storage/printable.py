"""Escape text from a user's file, so that it cannot control a terminal or invalidate an XML document."""

import re

# Control characters, and the code points that UTF-8 or XML cannot represent: lone surrogates and two noncharacters.
UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(value: object) -> str:
    """Return `str(value)` with each unprintable character replaced by its Python escape sequence."""
    return UNPRINTABLE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(value))
