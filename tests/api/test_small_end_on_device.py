"""Mass matrices, shifts and the smallest values on CuPy, or on a mock that is as strict about device arrays."""

import numpy as np
import pytest
import scipy.sparse as sp

import graphsvd
from graphsvd.solvers import plan
from tests.backends.array.test_cuda import cupy, upload_matrix  # noqa: F401  `cupy` is a fixture.
from tests.pencil_support import add_penalties, compute_low_spectrum, create_element_matrices
from tests.support import create_matrix_with_spectrum

pytestmark = pytest.mark.usefixtures("cupy")
K, M = create_element_matrices(12, 13)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_array.toarray])
def test_diagonal_mass_stays_on_the_device(form):
    mass = sp.csr_array(sp.diags_array(np.linspace(1, 2, K.shape[0])))
    result = graphsvd.eigen(upload_matrix(form(K)), 3, "smallest", M=upload_matrix(mass))
    np.testing.assert_allclose(result.values.get(), compute_low_spectrum(K, mass)[:3])


def test_small_matrix_with_penalty_rows_is_solved():
    stiffness = add_penalties(K, [0], 1e30)
    result = graphsvd.eigen(upload_matrix(stiffness), 3, "smallest")
    np.testing.assert_allclose(result.values.get(), compute_low_spectrum(stiffness)[:3])


@pytest.mark.parametrize("max_dense_entries", [0, plan.MAX_DENSE_ENTRIES], ids=["iteration", "direct"])
def test_smallest_singular_values_stay_on_the_device(monkeypatch, max_dense_entries):
    monkeypatch.setattr(plan, "MAX_DENSE_ENTRIES", max_dense_entries)
    A = create_matrix_with_spectrum((130, 100), np.array([0, 1e-7, *np.linspace(0.3, 1, 98)]))
    result = graphsvd.svd(upload_matrix(A), 2, which="smallest")
    np.testing.assert_allclose(result.s.get(), [0, 1e-7], atol=1e-14)


def test_host_factorizations_are_rejected():
    for options in ({"sigma": 0}, {"M": upload_matrix(M)}):
        with pytest.raises(graphsvd.InputError, match="factorization on the host"):
            graphsvd.eigen(upload_matrix(K), 3, **options)
    with pytest.raises(graphsvd.InputError, match=r"use graphsvd\.eigen"):
        graphsvd.eigsh(upload_matrix(K), 3)
