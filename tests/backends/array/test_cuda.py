"""The public functions on CuPy, or on a mock of it that is as strict about host and device arrays."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import graphsvd
from graphsvd.inputs import devices
from graphsvd.solvers.plan import Method
from graphsvd.weighting import NAMES as WEIGHTING_NAMES
from tests.mock_cupy import OutOfMemoryError, install_mock_cupy
from tests.support import (
    DTYPES,
    assert_eigen_invariants,
    assert_orthonormal,
    assert_svd_invariants,
    compute_lapack_singular_values,
    create_grid_graph,
    create_matrix_with_spectrum,
    create_power_law_matrix,
    create_random_sparse,
    force_method,
    standardise_columns,
)


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("cupy")
    return install_mock_cupy(monkeypatch)


def upload_matrix(A):
    backend = devices.create_array_backend("cuda")
    if not sp.issparse(A):
        return backend.copy_from_host(A)
    arrays = tuple(map(backend.copy_from_host, (A.data, A.indices, A.indptr)))
    return getattr(backend.sparse, f"{A.format}_array")(arrays, shape=A.shape)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array, sp.csr_array.toarray])
@pytest.mark.parametrize("shape", [(400, 70), (70, 400)])
def test_device_input_gives_device_arrays(cupy, shape, form, method, dtype):
    A = create_random_sparse(shape, shape[1] / 2, dtype).toarray()
    A[:, 0] += 100  # This column is centred explicitly.
    with force_method(method):
        result = graphsvd.pca(upload_matrix(form(sp.csr_array(A))), 5, scale=True)
    for array in (*result, result.residuals, result.scores, result.mean, result.scale, result.explained_variance_ratio):
        assert isinstance(array, cupy.ndarray)
    standardised = standardise_columns(A, scale=True)
    assert_svd_invariants(standardised, result.to_host(), compute_lapack_singular_values(standardised))


@pytest.mark.parametrize("weight", WEIGHTING_NAMES)
def test_host_input_is_weighted_on_the_device_and_gives_host_arrays(cupy, weight):
    A = create_power_law_matrix((1500, 1200), 20_000)
    result, expected = graphsvd.svd(A, 6, weight=weight, device="cuda"), graphsvd.svd(A, 6, weight=weight)
    np.testing.assert_allclose(
        result.weighting.column_factors, expected.weighting.column_factors, rtol=1e-12, atol=1e-15
    )
    assert_svd_invariants(expected.weighting.apply(A), result, expected.s)


@pytest.mark.parametrize("which", ["largest", "smallest", "magnitude"])
@pytest.mark.parametrize("shape", [(4, 5), (60, 71)])
def test_eigen_runs_on_the_device(cupy, shape, which):
    A, spectrum = create_grid_graph(*shape)
    result = graphsvd.eigen(upload_matrix(A), 4, which)
    assert isinstance(result.values, cupy.ndarray)
    assert_eigen_invariants(A, result.to_host(), spectrum)
    assert_eigen_invariants(A, graphsvd.eigen(A, 6, which, device="cuda", start=result), spectrum)
    with pytest.raises(graphsvd.InputError, match="not symmetric"):
        graphsvd.eigen(upload_matrix(sp.csr_array(sp.triu(A))), 2)


def test_pcafast_runs_on_the_device(cupy):
    A = upload_matrix(create_matrix_with_spectrum((900, 700), [3.0, 2, 1]))
    U, S, V = graphsvd.pcafast(A, 3, raw=True)
    np.testing.assert_allclose(S.get().diagonal(), [3, 2, 1])
    assert_orthonormal(U.get())
    assert graphsvd.diffsnorm(A, U, S, V, raw=True) < 1e-13


def test_variance_ratio_progress_and_checkpoint_work_on_the_device(cupy, tmp_path):
    values = np.arange(1, 3001) ** -0.25
    A, path, steps, resumed_steps = create_matrix_with_spectrum((4000, 3000), values), tmp_path / "solve.ckpt", [], []
    result = graphsvd.svd(A, 0.1, device="cuda", progress=steps.append)
    assert len(result.s) == 1 + np.searchsorted(np.cumsum(values**2) / (values @ values), 0.1)

    def interrupt_solve(step):
        if step.step == len(steps) - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graphsvd.svd(A, 0.1, device="cuda", checkpoint=path, progress=interrupt_solve)
    resumed = graphsvd.svd(A, 0.1, device="cuda", checkpoint=path, progress=resumed_steps.append)
    assert_svd_invariants(A, resumed, values)
    assert len(resumed_steps) < len(steps) - 10


def test_float32_rows_of_very_high_degree_meet_the_tolerance(cupy):
    A = sp.vstack([sp.csr_array(np.full((1, 300_000), 0.1)), sp.eye_array(3, 300_000)], format="csr").astype("float32")
    with force_method(Method.LANCZOS):
        assert_svd_invariants(A, graphsvd.svd(A, 2, device="cuda"), compute_lapack_singular_values(A))


def test_duplicate_entries_are_summed_and_the_input_is_unchanged(cupy):
    A = sp.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    on_device = upload_matrix(A)
    np.testing.assert_allclose(graphsvd.svd(on_device, 2).s.get(), compute_lapack_singular_values([[2, 4], [4, 0]]))
    assert on_device.indices.get().tolist() == [1, 0, 1, 0]


def test_invalid_device_input_is_rejected(cupy):
    A = upload_matrix(sp.eye_array(3, format="csr"))
    with pytest.raises(graphsvd.InputError, match="device='cpu'"):
        graphsvd.svd(A, 1, device="cpu")
    with pytest.raises(graphsvd.InputError, match="NaN"):
        graphsvd.svd(upload_matrix(np.array([[1, np.nan]])), 1)
    with pytest.raises(graphsvd.InputError, match="LinearOperator"):
        graphsvd.svd(aslinearoperator(np.eye(3)), 1, device="cuda")
    A.indices[0] = 3
    with pytest.raises(graphsvd.InputError, match="outside 0 to 2"):
        graphsvd.svd(A, 1)


def test_solve_that_exceeds_device_memory_is_rejected(cupy):
    with pytest.raises(graphsvd.InputError, match="GB of GPU memory"):
        graphsvd.svd(sp.eye_array(2_000_000, format="csr"), 10_000, device="cuda")


def test_tf32_is_off_during_a_solve_and_restored_after_a_memory_error(monkeypatch):
    linalg, compute_types = install_mock_cupy(monkeypatch)._core._routines_linalg, []

    def fail_allocation(step):
        compute_types.append(linalg.get_compute_type(np.dtype("float32")))
        raise OutOfMemoryError("Out of memory allocating 1,024 bytes")

    with pytest.raises(graphsvd.InputError, match="too little memory"):
        graphsvd.svd(np.eye(3), 1, device="cuda", progress=fail_allocation)
    assert [*compute_types, linalg.get_compute_type(np.dtype("float32"))] == ["default", "TF32"]


def test_missing_gpu_is_named(monkeypatch):
    def fail_to_count_devices():
        raise RuntimeError("cudaErrorNoDevice")

    install_mock_cupy(monkeypatch).cuda.runtime.getDeviceCount = fail_to_count_devices
    with pytest.raises(graphsvd.InputError, match="needs a CUDA GPU"):
        graphsvd.svd(np.eye(3), 1, device="cuda")


def test_missing_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "graphsvd.backends.array.cuda", raising=False)
    with pytest.raises(graphsvd.InputError, match=r"cupy is not installed.*\[cuda\]"):
        graphsvd.svd(np.eye(3), 1, device="cuda")
