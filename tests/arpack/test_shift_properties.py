"""`eigsh` with a shift against LAPACK, on random matrices, masses, penalties and shifts."""

import numpy as np
import scipy.sparse as sp
from hypothesis import assume, given
from hypothesis import strategies as st

import graphsvd
from tests.pencil_support import add_penalties, assert_pencil_pairs, compute_low_spectrum, create_element_matrices
from tests.strategies import draw_hermitian_matrix, scale_examples
from tests.support import is_single, to_dense

FORMS = st.sampled_from([sp.csr_array, sp.csc_array, to_dense])


def draw_shift(data, spectrum, norm):
    """Return a shift at an eigenvalue, next to one or anywhere."""
    offset = data.draw(st.sampled_from([0, 1e-16, 1e-14, 1e-12, 1e-10, 1e-8, 1e-5, 1e-2, 0.3]))
    return float(data.draw(st.sampled_from(spectrum)) + data.draw(st.sampled_from([-1, 1])) * offset * norm)


def match_spectrum(values, spectrum, sigma, tolerance):
    """Assert that `values` are the nearest to sigma, and return the eigenvalues that they equal."""
    distances = np.sort(np.abs(spectrum - sigma))[: len(values)]
    np.testing.assert_allclose(np.sort(np.abs(values - sigma)), distances, rtol=0, atol=tolerance)
    return spectrum[np.abs(spectrum[:, None] - values).argmin(axis=0)]


@scale_examples(60)
@given(draw_hermitian_matrix(), st.sampled_from([sp.csr_array, np.array]), st.data())
def test_nearest_values_match_lapack(A, form, data):
    spectrum = np.linalg.eigvalsh(to_dense(A))
    norm, accuracy = np.abs(spectrum).max() or 1, 1e-6 if is_single(A.dtype) else 1e-11
    k, sigma = data.draw(st.integers(1, min(len(A), 20))), draw_shift(data, spectrum, norm)
    values, V = graphsvd.eigsh(form(A), k, sigma=sigma)
    assert V.dtype == A.dtype
    expected = match_spectrum(values.astype(float), spectrum, sigma, accuracy * norm)
    assert_pencil_pairs(to_dense(A), None, (values, V), expected, accuracy, norm)


@scale_examples(20)
@given(draw_hermitian_matrix(), st.sampled_from(["LA", "SA"]), st.data())
def test_values_on_one_side_of_the_shift_match_lapack(A, which, data):
    A = to_dense(A)
    spectrum = np.linalg.eigvalsh(A)
    norm = np.abs(spectrum).max() or 1
    k, sigma = data.draw(st.integers(1, min(len(A), 12))), draw_shift(data, spectrum, norm)
    assume(np.abs(spectrum - sigma).min() > 5e-11 * norm)  # The side of a nearer eigenvalue is ambiguous.
    inverses = np.argsort(1 / (spectrum - sigma))
    expected = np.sort(spectrum[inverses[:k] if which == "SA" else inverses[-k:]])
    assert_pencil_pairs(A, None, graphsvd.eigsh(sp.csr_array(A), k, sigma=sigma, which=which), expected, 1e-10, norm)


@st.composite
def draw_element_problem(draw):
    """Return K with penalties, a mass matrix of some kind, and the finite eigenvalues below the penalties."""
    lengths = draw(st.tuples(st.integers(20, 400)) | st.tuples(st.integers(5, 20), st.integers(5, 20)))
    K, M = create_element_matrices(*lengths, is_free=draw(st.booleans()))
    size, rng = K.shape[0], np.random.default_rng(draw(st.integers(0, 2**16)))
    special_rows = rng.permutation(size)[: draw(st.sampled_from([0, 1, size // 8]))]
    kind = draw(st.sampled_from(["none", "consistent", "lumped", "singular", "graded"]))
    if kind == "singular":
        has_mass = sp.diags_array(1.0 - np.isin(np.arange(size), special_rows))
        return K, has_mass @ M @ has_mass, compute_low_spectrum(K, has_mass @ M @ has_mass)
    gains = sp.diags_array(10 ** rng.uniform(-1, 0, size))
    M = {"none": None, "consistent": M, "lumped": gains, "graded": gains @ M @ gains}[kind]
    K = add_penalties(K, special_rows, 10.0 ** draw(st.integers(8, 30)))
    return K, M, compute_low_spectrum(K, M)


@scale_examples(40)
@given(draw_element_problem(), FORMS, st.sampled_from([1e-15, 1, 1e12]), st.data())
def test_element_problems_match_lapack(problem, form, unit, data):
    K, M, spectrum = problem
    k = data.draw(st.integers(1, 12))
    sigma = data.draw(st.sampled_from([0, 1, None]))
    sigma = draw_shift(data, spectrum, 1) if sigma is None else sigma
    values, V = graphsvd.eigsh(form(unit * K), k, None if M is None else form(M), unit * sigma)
    norm = 4 + abs(sigma)
    expected = match_spectrum(values / unit, spectrum, sigma, 1e-10 * norm)
    assert_pencil_pairs(K, M, (values / unit, V), expected, 1e-10, norm)


@scale_examples(25)
@given(draw_element_problem(), FORMS, st.integers(1, 12))
def test_smallest_values_without_a_shift_match_lapack(problem, form, k):
    K, M, spectrum = problem
    result = graphsvd.eigen(form(K), k, "smallest", M=None if M is None else form(M))
    np.testing.assert_allclose(result.values, spectrum[:k], rtol=1e-8, atol=1e-11)
    assert_pencil_pairs(K, M, result, spectrum[:k], 1e-7, 4 + spectrum[k])
