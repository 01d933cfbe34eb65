"""Integer arithmetic that the standard library lacks."""

from typing import Any


def ceil_div(dividend: Any, divisor: int) -> Any:
    """Return `dividend` / `divisor`, rounded up."""
    return -(-dividend // divisor)
