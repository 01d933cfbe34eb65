"""Each back end's algebra against NumPy, and the CPU's compiled overrides against the generic code."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphsvd
from graphsvd.backends.cpu.backend import CPU_BACKEND, CpuBackend
from graphsvd.interface import recurrence
from graphsvd.interface.backend import Backend
from graphsvd.interface.indexing import IndexMap
from graphsvd.solvers.orthonormalisation import orthonormalise
from tests.support import DTYPES, assert_orthonormal, create_gaussian, create_matrix_with_spectrum, to_dense

CASES = st.integers(40, 3000), st.integers(1, 40), st.sampled_from(DTYPES), st.integers(0, 99)


def pack_matrix(backend, matrix):
    block_width, index_map = backend.get_block_width(matrix.dtype), IndexMap(len(matrix))
    return backend.pack_columns(backend.copy_from_host(matrix), len(matrix), block_width, matrix.dtype, index_map)


def unpack_matrix(backend, panels, column_count):
    return backend.copy_to_host(backend.unpack_columns(panels, column_count, IndexMap(panels.shape[1])))


@settings(max_examples=50)
@given(*CASES)
def test_products_match_numpy(backend, row_count, column_count, dtype, seed):
    rng = np.random.default_rng(seed)
    shapes = (row_count, column_count), (row_count, 5), (column_count, column_count)
    Q, W, C = (create_gaussian(rng, shape, dtype) for shape in shapes)
    tolerances = {"atol": 50 * row_count * np.finfo(dtype).eps, "rtol": 0}
    inner_products = backend.compute_inner_products(pack_matrix(backend, Q), pack_matrix(backend, W))
    np.testing.assert_allclose(inner_products[:column_count, :5], to_dense(Q).conj().T @ W, **tolerances)
    gram_matrix = backend.compute_gram_matrix(pack_matrix(backend, Q))
    np.testing.assert_allclose(gram_matrix[:column_count, :column_count], to_dense(Q).conj().T @ Q, **tolerances)
    rotated = backend.rotate_panels(pack_matrix(backend, Q), C)
    np.testing.assert_allclose(unpack_matrix(backend, rotated, column_count), to_dense(Q) @ C, **tolerances)


@settings(max_examples=50)
@given(*CASES, st.integers(0, 40), st.booleans())
def test_any_rank_is_orthonormalised_and_keeps_its_span(backend, row_count, column_count, dtype, seed, rank, is_flat):
    rng = np.random.default_rng(seed)
    # Equal rows have equal rounding errors, which then lie inside the span.
    left = np.ones((row_count, rank)) if is_flat else create_gaussian(rng, (row_count, rank), dtype)
    W = (left * 0.01 ** np.arange(rank) @ create_gaussian(rng, (rank, column_count), dtype)).astype(dtype)
    basis = pack_matrix(backend, W)
    R = orthonormalise(backend, basis, column_count, rng)
    Q = unpack_matrix(backend, basis, column_count)
    assert_orthonormal(Q)
    assert np.linalg.norm(Q @ R - W) <= 50 * np.finfo(dtype).eps * np.linalg.norm(W)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_compiled_step_matches_generic_step(dtype, monkeypatch):
    compiled_recurrence, compiled_overlaps = CpuBackend.apply_recurrence, CpuBackend.propagate_overlaps
    normalised_steps, overlap_steps = [], []

    def compare_recurrence(self, basis, H, step):
        generic_basis, generic_H, indices = self.copy_panels(basis), H.copy(), step.panel_indices
        expected = Backend.apply_recurrence(self, generic_basis, generic_H, step)
        result = compiled_recurrence(self, basis, H, step)
        np.testing.assert_allclose(H, generic_H, atol=1e-14)
        assert result.norm_estimate == pytest.approx(expected.norm_estimate)
        if result.is_normalised:
            rng = np.random.default_rng(0)
            coefficients = orthonormalise(CPU_BACKEND, generic_basis, basis.shape[2], rng, indices[-1], indices[:-1])
            np.testing.assert_allclose(result.matrix, coefficients, atol=1e-12)
            np.testing.assert_allclose(basis[indices[-1]], generic_basis[indices[-1]], atol=1e-10)
            normalised_steps.append(step)
        return result

    def compare_overlaps(self, state, step):
        generic_state = type(state)(*(array.copy() for array in state))
        expected = recurrence.propagate_overlaps(generic_state, step._replace(panel_bounds=step.panel_bounds.copy()))
        result = compiled_overlaps(self, state, step)
        np.testing.assert_allclose(result, expected, rtol=1e-6)
        np.testing.assert_allclose(state.previous, generic_state.previous, atol=1e-6 * expected.max_overlap)
        overlap_steps.append(step)
        return result

    monkeypatch.setattr(CpuBackend, "apply_recurrence", compare_recurrence)
    monkeypatch.setattr(CpuBackend, "propagate_overlaps", compare_overlaps)
    graphsvd.svd(create_matrix_with_spectrum((4000, 3000), np.arange(1, 3001) ** -0.25, dtype), 30)
    assert len(normalised_steps) > 10
    assert any(step.kept_panel_count for step in overlap_steps)
