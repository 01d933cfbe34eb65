"""Unusual input is read correctly and is not modified. Invalid input is rejected before any kernel runs."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import graphsvd
from tests.support import (
    assert_bitwise_identical,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_matrix_with_spectrum,
    create_random_sparse,
    standardise_columns,
)

SOLVERS = [graphsvd.svd, graphsvd.pca, graphsvd.pcafast, graphsvd.lanczos]


def create_noncanonical_csr(shape):
    """Return CSR with duplicate, unsorted and zero entries that is flagged as canonical, and its dense form."""
    rng = np.random.default_rng(0)
    data = rng.integers(0, 4, 6 * shape[0]).astype(float)
    A = sp.csr_array((data, rng.integers(shape[1], size=len(data)), np.arange(0, len(data) + 1, 6)), shape=shape)
    reference = A.copy().toarray()
    A.has_canonical_format = True
    return A, reference


@pytest.mark.parametrize("shape", [(30, 8), (20_000, 90)])
@pytest.mark.parametrize("transposed", [False, True])
def test_duplicate_unsorted_and_zero_entries(shape, transposed):
    A, reference = create_noncanonical_csr(shape)
    A, reference = (A.T, reference.T) if transposed else (A, reference)
    before = copy.deepcopy([A.data, A.indices, A.indptr])
    target = standardise_columns(reference, scale=True)
    assert_svd_invariants(target, graphsvd.pca(A, 4, scale=True), compute_lapack_singular_values(target))
    assert_bitwise_identical(before, [A.data, A.indices, A.indptr])


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, ">f8", np.longdouble])
@pytest.mark.parametrize("shape", [(30, 8), (20_000, 90)])
def test_read_only_strided_arrays_of_other_types(shape, dtype, force_lanczos):
    A = (np.random.default_rng(0).random((2 * shape[0], 2 * shape[1])) ** 9 * 9).astype(int).astype(dtype)[::2, ::-2]
    A.flags.writeable = False
    reference = A.astype(float)
    assert_svd_invariants(reference, graphsvd.svd(A, 3), compute_lapack_singular_values(reference))
    if dtype != ">f8":
        assert_svd_invariants(reference, graphsvd.svd(sp.csr_array(A), 3), compute_lapack_singular_values(reference))


def test_read_only_and_strided_sparse_arrays():
    A = create_random_sparse((20_000, 90))
    B = A.copy()
    B.data, B.indices, B.indptr = (np.repeat(part, 2)[::2] for part in (A.data, A.indices.astype(np.int64), A.indptr))
    for part in (B.data, B.indices, B.indptr):
        part.flags.writeable = False
    assert_bitwise_identical(graphsvd.svd(B, 3), graphsvd.svd(A, 3))


def test_repeated_small_integers_do_not_overflow():
    A = sp.coo_array((np.full(3, 100, np.int8), ([0, 0, 0], [1, 1, 1])), shape=(2, 2))
    assert graphsvd.svd(A, 1).s[0] == 300


@pytest.mark.parametrize("form", ["dok", "dia", "lil", "bsr", "coo", "csc"])
def test_every_sparse_format(form):
    A = sp.diags_array([np.arange(1.0, 41), np.ones(39)], offsets=[0, 1])
    assert_svd_invariants(A.tocsr(), graphsvd.svd(A.asformat(form), 3), compute_lapack_singular_values(A))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, complex(0, np.nan)])
@pytest.mark.parametrize("form", [sp.csr_array, np.asarray, aslinearoperator])
@pytest.mark.parametrize("shape", [(6, 5), (3000, 400)])
def test_nan_and_infinity_are_rejected(shape, form, value, solver):
    A = np.eye(*shape, dtype=type(value))
    A[-1, -2] = value
    with pytest.raises(graphsvd.InputError, match="NaN or infinity"), np.errstate(all="ignore"):
        solver(form(A), 2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("form", "part", "index", "value"),
    [
        ("csr", "indices", 5, 400), ("csr", "indices", 5, -1), ("csc", "indices", 0, 3000),
        ("csr", "indptr", -1, 10**6), ("csr", "indptr", 4, 10**6), ("csr", "indptr", 0, -3),
        ("coo", "row", 2, 3000), ("coo", "col", 2, -2), ("bsr", "indices", 1, 10**6),
    ],
)  # fmt: skip
def test_out_of_range_indices_are_rejected(form, part, index, value, solver):
    A = create_random_sparse((3000, 400)).asformat(form)
    getattr(A, part)[index] = value
    with pytest.raises(graphsvd.InputError, match=r"index|indptr"):
        solver(A, 2)


@pytest.mark.parametrize(
    "options",
    [
        *({"k": k} for k in (0, -1, 6, 1.0, 2.5, 0.0, np.nan, "3", None, True)),
        *({"tol": tol} for tol in (-1, 1, np.nan, "small")),
        {"method": "arpack"}, {"threads": 0}, {"threads": 1.5}, {"seed": -1}, {"weight": "bm25"}, {"max_products": 0},
        {"progress": "yes"}, {"start": 3}, {"method": "randomized", "k": 0.5},
    ],
    ids=str,
)  # fmt: skip
def test_errors_name_the_invalid_option(options):
    with pytest.raises(graphsvd.InputError, match=list(options)[-1]):
        graphsvd.svd(np.eye(5), **{"k": 2} | options)


@pytest.mark.parametrize(
    "A",
    [np.ones(4), np.ones((2, 2, 2)), np.empty((0, 3)), [[1, 2], [3]], None, [["a"]], np.ma.masked_equal(np.eye(2), 1)],
)
def test_objects_that_are_not_matrices_are_rejected(A):
    with pytest.raises(graphsvd.InputError):
        graphsvd.svd(A, 1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_solve_that_exceeds_memory_is_rejected_with_its_size(solver):
    with pytest.raises(graphsvd.InputError, match=r"needs [\d,.]+ GB"):
        solver(sp.eye_array(2_000_000, format="csr"), 1_000_000)


def test_a_huge_empty_shape_is_rejected_before_allocation():
    with pytest.raises(graphsvd.InputError, match="limit"):
        graphsvd.svd(sp.coo_array((10**12, 10**12)), 1)


def test_singular_values_that_overflow_the_dtype_are_rejected():
    with pytest.raises(graphsvd.InputError, match="too large for float32"):
        graphsvd.svd(np.full((4, 4), 3e38, np.float32), 1)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_linear_operator_of_plain_functions(size, dtype):
    values = size / np.arange(1, 1501)
    A = create_matrix_with_spectrum((1500, 2000), values, dtype)
    operator = LinearOperator(A.shape, lambda x: A @ x, lambda y: A.conj().T @ y, dtype=dtype)
    assert_svd_invariants(A, graphsvd.svd(operator, 5), values)


def test_a_linear_operator_is_centred_and_scaled(force_lanczos):
    A = create_random_sparse((500, 60), dtype="complex128")
    for scale in (False, True):
        target = standardise_columns(A, scale=scale)
        assert_svd_invariants(
            target, graphsvd.pca(aslinearoperator(A), 4, scale=scale), compute_lapack_singular_values(target)
        )


@pytest.mark.parametrize("rmatvec", [None, lambda y: 2 * y[:4]])
def test_a_linear_operator_needs_a_true_adjoint(rmatvec):
    with pytest.raises(graphsvd.InputError, match="rmatvec"):
        graphsvd.svd(LinearOperator((5, 4), lambda x: np.eye(5, 4) @ x, rmatvec, dtype=float), 2)
