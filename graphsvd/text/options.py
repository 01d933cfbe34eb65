"""The options of `embed` and `lsa`, and their defaults. The command line imports this module, so it loads no NumPy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from graphsvd.errors import InputError
from graphsvd.text.normalization import normalize_text

DEFAULT_RANK = 300
DEFAULT_POWER = 0.5  # Levy, Goldberg and Dagan (2015) found σ^0.5 better than σ for word similarity.
DEFAULT_SUBWORD_WEIGHT = 0.33  # A larger weight helps syntactic analogies, and harms word similarity.
DEFAULT_TOLERANCE = 1e-3  # A tighter tolerance takes far more products, and changes no similarity score by 0.001.
# If k dimensions hold less than this fraction of a weighted row's norm, what they hold is the solver's error.
NOISE_LEVEL = 1e-4
MAX_WINDOW = 10_000
WORD_WEIGHTS = ("auto", "ppmi", "none")
DOCUMENT_WEIGHTS = ("logentropy", "tfidf")  # Both scale each document to unit length.
SPLIT_MODES = ("auto", "words", "characters", "spaces")
TAPERS = ("flat", "linear", "harmonic")
DTYPES = ("float32", "float64")

type Tokenizer = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class TokenizerOptions:
    """How text becomes tokens. `graphsvd.embed` documents the fields."""

    lower: bool = True
    split: str = "auto"
    stop_words: frozenset[str] = frozenset()
    tokenizer: Tokenizer | None = None

    @classmethod
    def from_arguments(cls, lower: Any, split: str, stop_words: Any, tokenizer: Any) -> "TokenizerOptions":
        check_choice("split", split, SPLIT_MODES)
        if not (tokenizer is None or callable(tokenizer)):
            raise InputError(f"tokenizer must be a function from a text to its tokens, not {tokenizer!r}")
        if isinstance(stop_words, str | bytes) or not isinstance(stop_words, Iterable | None):
            raise InputError(f"stop_words must be a list or a set of words, not {stop_words!r}")
        words = () if stop_words is None else stop_words
        return cls(bool(lower), split, frozenset(normalize_text(str(word), bool(lower)) for word in words), tokenizer)


@dataclass(frozen=True)
class CooccurrenceOptions:
    """How tokens become co-occurrence counts. `graphsvd.embed` documents the fields."""

    min_count: int = 5
    subsample: float | None = None
    window: int = 6
    taper: str = "linear"
    cross_lines: bool = True
    phrases: bool = False


def check_number(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_dtype(dtype: Any) -> None:
    check_choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES)
