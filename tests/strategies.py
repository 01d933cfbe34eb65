"""Hypothesis strategies for matrices on which solvers tend to fail."""

import os

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from tests.support import DTYPES, create_gaussian, create_hermitian_with_spectrum, create_matrix_with_spectrum

GENERAL_KINDS = [
    "product",
    "sparse",
    "binary",
    "repeats",
    "graded",
    "graded columns",
    "collinear",
    "huge",
    "empty rows",
]


def scale_examples(count):
    """Return settings for `count` examples, times GRAPHSVD_EXAMPLE_FACTOR for a long run."""
    return settings(max_examples=count * int(os.environ.get("GRAPHSVD_EXAMPLE_FACTOR", "1")))


@st.composite
def draw_matrix(draw, dtypes=DTYPES, allow_long_side=True):
    shape = draw(st.integers(1, 120)), draw(st.integers(1, 120))
    if allow_long_side and draw(st.integers(0, 7)) == 0:  # Sums over a long side have larger rounding errors.
        shape = draw(st.permutations([40 * shape[0], 1 + shape[1] // 8]))
    shape, kind = tuple(shape), draw(st.sampled_from(GENERAL_KINDS))
    rank, dtype = draw(st.integers(0, min(shape))), draw(st.sampled_from(dtypes))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    if kind == "product":
        return create_gaussian(rng, (shape[0], rank), dtype) @ create_gaussian(rng, (rank, shape[1]), dtype)
    if kind in ("repeats", "graded"):
        values = rng.integers(1, 4, rank) if kind == "repeats" else 10 ** rng.uniform(-14, 0, rank)
        return create_matrix_with_spectrum(shape, values.astype(float), dtype).toarray()

    A = create_gaussian(rng, shape, dtype)
    if kind in ("sparse", "binary"):
        mask = rng.random(shape) < draw(st.sampled_from([0.01, 0.1, 0.9]))
        A = mask if kind == "binary" else mask * A
    elif kind == "graded columns":
        A = A * 10 ** rng.uniform(-draw(st.sampled_from([2, 4, 10])), 0, shape[1])
    elif kind == "collinear":  # Two columns differ by about as much as the other columns are long.
        A = A * 10 ** -draw(st.floats(1, 7.5))
        A[:, :2] += create_gaussian(rng, (shape[0], 1), dtype) if draw(st.booleans()) else 1
    elif kind == "huge":
        indices = rng.integers(min(shape), size=2)
        A[indices, indices] = 10.0 ** draw(st.sampled_from([3, 6, 12]))
    else:
        A[rng.random(shape[0]) < 0.8] = 0
    return A.astype(dtype)


@st.composite
def draw_hermitian_matrix(draw):
    size, dtype = draw(st.integers(1, 90) | st.integers(128, 160)), draw(st.sampled_from(DTYPES))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    kind = draw(st.sampled_from(["repeats", "graded", "tridiagonal", "penalty", "empty rows"]))
    if kind in ("repeats", "graded"):
        repeated = rng.choice([0, 1, -1, 2.5, -2.5, 1e-6, 1 + 1e-6], size)
        values = repeated if kind == "repeats" else rng.choice([-1, 1], size) * 10 ** rng.uniform(-14, 0, size)
        return create_hermitian_with_spectrum(values, dtype).toarray()
    if kind == "tridiagonal":
        exponents = rng.uniform(-draw(st.sampled_from([1, 10, 30])), 0, size - 1)
        A = np.diag(10.0**exponents, 1) + np.diag(rng.integers(0, 2, size))
    else:
        A = create_gaussian(rng, (size, size), dtype) * (rng.random((size, size)) < 0.2)
    if kind == "penalty":
        A[0, 0] = 10.0 ** draw(st.sampled_from([3, 6, 12]))
    if kind == "empty rows":
        is_empty = rng.random(size) < 0.7
        A[is_empty] = A[:, is_empty] = 0
    return (A + A.conj().T).astype(dtype)
