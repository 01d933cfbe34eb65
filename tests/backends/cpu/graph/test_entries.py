import numpy as np
import pytest

from graphsvd.backends.cpu.graph import entries
from graphsvd.errors import InputError
from tests.support import create_gaussian


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (127, "int8"),
        (-128, "int8"),
        (128, "float32"),
        (-129, "float32"),
        (0.5, "float32"),
        (0.1, "float64"),
        (1e60, "float64"),
    ],
)
def test_narrowest_dtype_holds_every_value(value, expected):
    assert entries.find_narrowest_dtype(np.append(np.ones(70_000), value)) == expected


@pytest.mark.parametrize("dtype", ["float64", "complex64", "float16", ">f8"])
@pytest.mark.parametrize("step", [1, 2])
def test_magnitude_and_norm_match_numpy(dtype, step):
    values = create_gaussian(np.random.default_rng(0), (300, 301), dtype)[:, ::step]
    assert entries.find_max_magnitude(values) == max(np.abs(values.real).max(), np.abs(values.imag).max())
    assert entries.compute_squared_norm(values) == pytest.approx(np.linalg.norm(values.astype(complex)) ** 2, rel=1e-13)


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf, complex(0, np.nan)])
def test_non_finite_value_raises(value):
    with pytest.raises(InputError, match="NaN or infinity"):
        entries.find_max_magnitude(np.concatenate([np.ones(40_000), [value], np.ones(40_000)]))
