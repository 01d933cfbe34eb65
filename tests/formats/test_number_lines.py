import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphsvd.errors import InputError
from graphsvd.formats.scanners import number_lines


def parse_with_kernel(text, field_count):
    numbers = np.empty((field_count, text.count(b"\n")))
    record_count = number_lines._parse_compiled(
        np.frombuffer(text, np.uint8), *number_lines._compute_powers_of_ten(), numbers
    )
    return None if record_count < 0 else numbers[:, :record_count]


@pytest.mark.parametrize("number_format", ["%r", "%.17g", "%.18e", "%.25e", "%.6e", "%.3f"])
def test_the_kernel_rounds_as_python_does(number_format):
    rng = np.random.default_rng(0)
    exponent_range = (-4, 10) if number_format == "%.3f" else (-290, 12)
    fields = [
        number_format % value
        for value in (rng.standard_normal(20000) * 10.0 ** rng.integers(*exponent_range, 20000)).tolist()
    ]
    assert parse_with_kernel("\n".join([*fields, ""]).encode(), 1)[0].tolist() == [float(field) for field in fields]


@pytest.mark.parametrize(
    "field",
    ["9007199254740993", "9007199254740993.0000000001", "4503599627370497.5", "1e23", "4.9e-324", "-0", "1e-400",
     "2.2250738585072011e-308", "1.7976931348623157e308", "0." + "0" * 400 + "1e401", "18446744073709551616"],
)  # fmt: skip
def test_ties_and_extremes_round_as_python_does(small_blocks, field):
    assert number_lines.parse_numbers(field.encode() + b"\n", 1, 1, str)[0, 0].hex() == float(field).hex()


@settings(max_examples=500)
@given(
    st.text("0123456789" * 2 + "+-..eEdD   \t\r\n\n%,x\0", max_size=30)
    | st.from_regex(r"\A[0-9]{1,22}\.[0-9]{0,22}e-?[0-9]{1,3}\Z"),
    st.integers(1, 2),
)
def test_the_kernel_agrees_with_the_reference_parser(text, field_count):
    text = text.encode() + b"\n"
    if (numbers := parse_with_kernel(text, field_count)) is not None:
        assert numbers.tobytes() == number_lines._parse_reference(text, field_count, str).tobytes()


@pytest.mark.parametrize("field", ["1e999", "inf", "1_0", "0x10", "1e", "--1", ".", "1.2.3"])
def test_invalid_numbers_are_rejected(small_blocks, field):
    with pytest.raises(InputError, match=r"^1: .* is not a finite number"):
        number_lines.parse_numbers(f"1\n{field}\n".encode(), 2, 1, str)
