"""The matrices on which other solvers fail: small and large, tall, wide and square, in every precision."""

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from tests.support import (
    DTYPES,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_gaussian,
    create_matrix_with_spectrum,
    create_random_sparse,
    is_single,
    standardise_columns,
)

pytestmark = pytest.mark.usefixtures("backend")

SHAPES = {"small": (70, 63), "tall": (20_000, 200), "wide": (200, 20_000), "square": (20_000, 20_000)}


def create_decaying_values(count, top=0.5):
    return top / np.arange(1, count + 1) ** 0.5


def create_identity(shape, dtype):
    return sp.eye_array(*shape, dtype=dtype, format="csr"), 5, np.ones(5)


def create_identity_wider_than_block(shape, dtype):
    return sp.eye_array(*shape, dtype=dtype, format="csr"), 37, np.ones(37)


def create_all_ones(shape, dtype):
    shape = (shape[0], 200) if min(shape) > 200 else shape
    return sp.csr_array(np.ones(shape, dtype)), 3, [np.sqrt(shape[0] * shape[1])]


def create_rank_below_k(shape, dtype):
    return create_matrix_with_spectrum(shape, [3.0, 2.0, 1.0], dtype), 21, [3, 2, 1]


def create_zero_matrix(shape, dtype):
    return sp.csr_array(shape, dtype=dtype), 4, [0]


def create_multiplicity_case(count):
    def create_blocks(shape, dtype):
        size = min(shape[0] // count, 40), min(shape[1] // count, 40)
        block = create_gaussian(np.random.default_rng(count), size, dtype)
        A = sp.block_diag([sp.csr_array(block)] * count, format="csr")
        A.resize(shape)
        return A, count + 3, np.repeat(compute_lapack_singular_values(block), count)

    create_blocks.__name__ = f"multiplicity_{count}"
    return create_blocks


def create_one_hot(shape, dtype):
    long, short = max(shape), min(*shape, 200)
    A = sp.csr_array((np.ones(long, dtype), (np.arange(long), np.arange(long) % (short - 7))), shape=(long, min(shape)))
    return (A if shape[0] >= shape[1] else A.T), 30, np.sqrt(np.bincount(A.indices))


def create_disconnected_components(shape, dtype):
    rng, count = np.random.default_rng(1), 30 if min(shape) > 100 else 12
    blocks = []
    for _ in range(count):
        B = rng.random((min(shape[0] // count, 50), min(shape[1] // count, 50))) ** 4
        blocks.append(B / np.sqrt(B.sum(axis=1, keepdims=True) * B.sum(axis=0)))
    A = sp.block_diag([sp.csr_array(B) for B in blocks], format="csr").astype(dtype)
    A.resize(shape)
    return A, count + 5, np.concatenate([compute_lapack_singular_values(B) for B in blocks])


def create_extreme_scale_case(sign):
    def create_scaled(shape, dtype):
        values = create_decaying_values(min(shape)) * 10.0 ** (sign * (25 if is_single(dtype) else 200))
        return create_matrix_with_spectrum(shape, values, dtype), 6, values

    create_scaled.__name__ = "huge" if sign > 0 else "tiny"
    return create_scaled


def create_graded_spectrum(shape, dtype):
    values = np.concatenate([np.logspace(0, -12, 25), create_decaying_values(min(shape) - 25, 1e-13)])
    return create_matrix_with_spectrum(shape, values, dtype), 25, values


def create_one_dominant_value(shape, dtype):
    values = np.concatenate([[1e6], create_decaying_values(min(shape) - 1, 1)])
    return create_matrix_with_spectrum(shape, values, dtype), 10, values


def create_slow_decay(shape, dtype):
    values = np.arange(1, min(shape) + 1) ** -0.25
    return create_matrix_with_spectrum(shape, values, dtype), 40, values


def create_cluster_across_k(shape, dtype):
    values = np.concatenate([[3, 2], 1 + 1e-7 * np.arange(24), create_decaying_values(min(shape) - 26)])
    return create_matrix_with_spectrum(shape, values, dtype), 12, values


def create_isolated_value_above_cluster(shape, dtype):
    values = np.concatenate([[1.001], np.ones(min(shape) - 1)])
    return create_matrix_with_spectrum(shape, values, dtype), 1, values


def create_mostly_empty(shape, dtype):
    return create_matrix_with_spectrum(shape, create_decaying_values(20), dtype), 8, create_decaying_values(20)


def create_one_full_row(shape, dtype):
    A = sp.vstack([sp.csr_array(np.ones((1, shape[1]))), sp.eye_array(shape[0] - 1, shape[1])], format="csr")
    ones, rest = min(shape[0] - 1, shape[1]), shape[1] - min(shape[0] - 1, shape[1])
    coupled = compute_lapack_singular_values([[np.sqrt(ones), np.sqrt(rest)], [1, 0]])
    return A.astype(dtype), 4, np.concatenate([coupled, np.ones(4)])


KINDS = [
    *(
        create_identity,
        create_identity_wider_than_block,
        create_all_ones,
        create_rank_below_k,
        create_zero_matrix,
        create_multiplicity_case(6),
        create_multiplicity_case(20),
        create_multiplicity_case(50),
        create_one_hot,
    ),
    *(
        create_disconnected_components,
        create_extreme_scale_case(-1),
        create_extreme_scale_case(+1),
        create_graded_spectrum,
        create_one_dominant_value,
        create_slow_decay,
        create_cluster_across_k,
    ),
    *(create_isolated_value_above_cluster, create_mostly_empty, create_one_full_row),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_lanczos_meets_invariants(kind, shape, dtype, force_lanczos):
    A, k, expected = kind(SHAPES[shape], dtype)
    assert_svd_invariants(A, graphsvd.svd(A, k), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_default_method_for_small_matrices_meets_invariants(kind, dtype):
    A, k, expected = kind(SHAPES["small"], dtype)
    assert_svd_invariants(A, graphsvd.svd(A, k), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((20_000, 50), 50),
        ((51, 20_000), 51),
        ((45, 45), 45),
        ((1, 40_000), 1),
        ((40_000, 1), 1),
        ((1, 1), 1),
        ((20_000, 100), 1),
    ],
)
def test_k_and_shape_at_their_limits(shape, k, dtype, force_lanczos):
    A = create_random_sparse(shape, 3 * max(shape) / shape[0], dtype)
    assert_svd_invariants(A, graphsvd.svd(A, k), compute_lapack_singular_values(A))


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", [sp.csr_array, np.asarray])
@pytest.mark.parametrize("shape", [(40, 30), (20_000, 40), (40, 20_000)])
def test_centring_a_large_mean_and_scaling_a_constant(shape, form, dtype, scale):
    rng = np.random.default_rng(3)
    A = create_random_sparse(shape, shape[1] / 8, dtype).toarray() * (1 + 5 * (np.arange(shape[1]) < 3)).astype(dtype)
    A[:, 5] = 1e6 + rng.standard_normal(shape[0])
    A[:, 6], A[:, 7] = 0.1, 0
    A[:, 8] = 30 * (np.arange(shape[0]) > 0)
    expected = standardise_columns(A, scale=scale)
    result = graphsvd.pca(form(A), 6, scale=scale)
    # A mean of 1e6 is itself only known to 1e6 · ε in double precision.
    if is_single(dtype):
        assert_svd_invariants(expected, result, compute_lapack_singular_values(expected))
    else:
        assert_close(expected, result)
    assert scale is False or result.scale[6] == result.scale[7] == 1


def assert_close(A, result):
    np.testing.assert_allclose(result.s, compute_lapack_singular_values(A)[:6], rtol=1e-9)
    np.testing.assert_allclose(A @ result.Vt.conj().T, result.scores, atol=1e-8 * result.s[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "kind", [create_slow_decay, create_graded_spectrum, create_multiplicity_case(20)], ids=lambda kind: kind.__name__
)
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_extreme_tolerances_are_met(kind, tol, dtype, force_lanczos):
    A, k, expected = kind((3000, 2000), dtype)
    assert_svd_invariants(A, graphsvd.svd(A, k, tol=tol), expected, tol)
