"""Parse lines of whitespace-separated numbers, as in Matrix Market.

`_parse_reference` defines the accepted syntax and produces the error messages. `_parse_compiled` is the fast path for
large blocks, and falls back to the reference for any text whose value it cannot determine exactly.
"""

import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy import uint64

from graphsvd.backends.cpu.runtime.jit import inline_kernel, kernel
from graphsvd.errors import InputError
from graphsvd.formats.entries import Locator, quote_excerpt
from graphsvd.formats.scanners.intrinsics import bitcast_to_double, count_leading_zeros, multiply_high

KERNEL_BYTES = 10**6  # Python parses a shorter text in less time than the kernel takes to load.
NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eEdD][-+]?\d+)?")
FORTRAN_EXPONENT = bytes.maketrans(b"dD", b"ee")
MAX_DIGITS = 19  # A mantissa of this many decimal digits fits in 64 bits.
MAX_POWER = 326  # Powers of ten up to this one cover every normal double that is written with MAX_DIGITS digits.
EXACT_POWERS_OF_TEN = np.array([10.0**power for power in range(23)])  # A double represents these exactly.
TAB, NEWLINE, RETURN, SPACE, HASH, PERCENT, PLUS, MINUS, POINT, ZERO, NINE, LOWER_D, LOWER_E = b"\t\n\r #%+-.09de"


def parse_numbers(text: bytes, line_count: int, field_count: int, locate_line: Locator) -> np.ndarray:
    """Return the finite numbers of `text` in an array of shape (field_count, record_count).

    `text` has `line_count` lines, each with its newline. A record is a line that is not blank or a comment.
    """
    if len(text) >= KERNEL_BYTES or _parse_compiled.signatures:  # Once it is loaded, the kernel is always faster.
        numbers = np.empty((field_count, line_count))
        record_count = _parse_compiled(np.frombuffer(text, np.uint8), *_compute_powers_of_ten(), numbers)
        if record_count >= 0:
            return numbers[:, :record_count]
    return _parse_reference(text, field_count, locate_line)


def iterate_records(text: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the line index and the fields of each line that is not blank or a comment."""
    for line_index, line in enumerate(text.split(b"\n")):
        if fields := line.partition(b"%")[0].partition(b"#")[0].split():
            yield line_index, fields


def create_record_locator(text: bytes, locate_line: Locator) -> Locator:
    """Return a function that gives the location of a record, which is a column of `parse_numbers`'s result."""
    return lambda record_index: locate_line(next(islice(iterate_records(text), record_index, None))[0])


def _parse_reference(text: bytes, field_count: int, locate_line: Locator) -> np.ndarray:
    numbers = []
    for line_index, fields in iterate_records(text):
        if len(fields) != field_count:
            expected = f"{field_count} number{'s' * (field_count > 1)}"
            raise InputError(
                f"{locate_line(line_index)}: expected {expected}, found {quote_excerpt(b' '.join(fields))}"
            )
        for field in fields:
            number = float(field.translate(FORTRAN_EXPONENT)) if NUMBER.fullmatch(field) else math.nan
            if not math.isfinite(number):
                hint = "; write decimals with a point, not a comma" if b"," in field else ""
                raise InputError(f"{locate_line(line_index)}: {quote_excerpt(field)} is not a finite number{hint}")
            numbers.append(number)
    return np.array(numbers).reshape(-1, field_count).T


@cache
def _compute_powers_of_ten() -> tuple[np.ndarray, np.ndarray]:
    """Write each power of ten as m · 2^e, with m truncated to 128 bits. Return the two 64-bit words of m, and e."""
    mantissas, exponents = [], []
    scale_bits = 128 + 4 * MAX_POWER
    for power in range(-MAX_POWER, MAX_POWER + 1):
        scaled_power = (10 ** max(power, 0) << scale_bits) // 10 ** max(-power, 0)
        excess_bits = scaled_power.bit_length() - 128
        mantissas.append(divmod(scaled_power >> excess_bits, 2**64))
        exponents.append(excess_bits - scale_bits)
    return np.array(mantissas, uint64), np.array(exponents, np.int64)


@inline_kernel
def _round_to_double(mantissa: Any, power_high: Any, power_low: Any, power_exponent: int) -> float:
    """Return the double nearest to `mantissa` times a power of ten, by the method of Eisel and Lemire.

    Return NaN if the result is subnormal or overflows, or is too close to a tie for 128 bits to decide.
    """
    shift = count_leading_zeros(mantissa)
    mantissa <<= shift
    carry = multiply_high(mantissa, power_low)
    low = mantissa * power_high + carry
    high = multiply_high(mantissa, power_high) + uint64(low < carry)
    excess_bits = uint64(10) + (high >> uint64(63))  # The bits of `high` below a double's 53.
    half_ulp = uint64(1) << (excess_bits - uint64(1))
    remainder = high & (half_ulp + half_ulp - uint64(1))
    biased_exponent = power_exponent + 128 + np.int64(excess_bits) - np.int64(shift) + 1075
    is_near_tie = low + uint64(2) <= uint64(2) and remainder + uint64(low != uint64(0)) == half_ulp
    if not 0 < biased_exponent < 2046 or is_near_tie:
        return math.nan
    exponent_field = uint64(biased_exponent - 1) << uint64(52)
    return bitcast_to_double(exponent_field + (high >> excess_bits) + uint64(remainder >= half_ulp))


@kernel
def _parse_compiled(text: Any, power_mantissas: Any, power_exponents: Any, numbers: Any) -> int:
    """Fill `numbers` and return the record count, or return -1. The final newline terminates every inner loop."""
    cursor, one, field_index, record_count = uint64(0), uint64(1), 0, 0
    while cursor < uint64(len(text)):
        byte = text[cursor]
        if byte == NEWLINE:
            if field_index != 0 and field_index != len(numbers):
                return -1
            record_count += field_index != 0
            field_index = 0
            cursor += one
        elif (byte == SPACE) | (byte == TAB) | (byte == RETURN):
            cursor += one
        elif (byte == PERCENT) | (byte == HASH):
            while text[cursor] != NEWLINE:
                cursor += one
        else:
            sign = 1.0 - 2.0 * (byte == MINUS)
            cursor += uint64((byte == MINUS) | (byte == PLUS))
            start, mantissa, power, is_truncated = cursor, uint64(0), 0, False
            while ZERO <= text[cursor] <= NINE:
                mantissa = mantissa * uint64(10) + uint64(text[cursor] - ZERO)
                cursor += one
            digit_count = np.int64(cursor - start)
            if text[cursor] == POINT:
                cursor += one
                while ZERO <= text[cursor] <= NINE:
                    mantissa = mantissa * uint64(10) + uint64(text[cursor] - ZERO)
                    cursor += one
                    power -= 1
                digit_count -= power
            if digit_count == 0 or field_index == len(numbers):
                return -1
            if digit_count > MAX_DIGITS:  # The mantissa may have overflowed, so keep only the leading digits.
                mantissa = uint64(0)
                while start < cursor:
                    if text[start] != POINT:
                        if mantissa < uint64(10 ** (MAX_DIGITS - 1)):
                            mantissa = mantissa * uint64(10) + uint64(text[start] - ZERO)
                        else:
                            power += 1
                            is_truncated = True
                    start += one
            if (text[cursor] | 32 == LOWER_E) | (text[cursor] | 32 == LOWER_D):
                cursor += one
                exponent_sign = 1 - 2 * (text[cursor] == MINUS)
                cursor += uint64((text[cursor] == MINUS) | (text[cursor] == PLUS))
                start, exponent = cursor, 0
                while ZERO <= text[cursor] <= NINE:
                    exponent = exponent * 10 + text[cursor] - ZERO
                    cursor += one
                if cursor == start or cursor - start > uint64(9):
                    return -1
                power += exponent_sign * exponent
            if text[cursor] > SPACE or not -MAX_POWER <= power <= MAX_POWER:
                return -1
            if (power == 0 and not is_truncated) or mantissa == uint64(0):
                value = float(mantissa)
            elif mantissa < uint64(2**53) and -len(EXACT_POWERS_OF_TEN) < power < 0:
                value = float(mantissa) / EXACT_POWERS_OF_TEN[-power]
            else:
                row = uint64(power + MAX_POWER)
                power_high, power_low = power_mantissas[row, 0], power_mantissas[row, 1]
                value = _round_to_double(mantissa, power_high, power_low, power_exponents[row])
                if math.isnan(value):
                    return -1
                # The exact value lies between the truncated mantissa and its successor, which must round alike.
                if is_truncated and value != _round_to_double(
                    mantissa + one, power_high, power_low, power_exponents[row]
                ):
                    return -1
            numbers[field_index, record_count] = sign * value
            field_index += 1
    return record_count
