"""Open checkpoints of versions 1 and 2, which hold the CPU back end's panels and a hash of one product."""

import hashlib

import numpy as np

from graphsvd import dtypes
from graphsvd.interface.indexing import IndexMap, Panels
from graphsvd.solvers import sizes
from graphsvd.solvers.lanczos.chebyshev import ChebyshevFilter
from graphsvd.solvers.lanczos.driver import DriverState
from graphsvd.solvers.lanczos.restarted import RestartState
from graphsvd.solvers.tall import TallOperator
from graphsvd.storage.archive import Archive


def convert_state(saved: Archive, A: TallOperator) -> DriverState | None:
    """Return the saved state, or None if it belongs to another matrix."""
    if saved["basis"].shape[1] != A.short_length:
        return None
    k, H, locked, basis = saved["k"], saved["H"], _convert_panels(saved["V"]), _convert_panels(saved["basis"])
    if saved["version"] == 1:  # It had only singular values, no filter, and a basis of fixed capacity.
        values, norm = saved["s"], float(saved["s"].max(initial=0))
        capacity, polynomial = sizes.compute_basis_capacity(k, A.block_width), ChebyshevFilter()
    else:
        degree, centre, radius = saved["polynomial"]
        values, norm = saved["values"], saved["norm"]
        capacity, polynomial = saved["capacity"], ChebyshevFilter(int(degree), centre, radius)
    locked = locked[:, : len(values)]

    if saved["matrix"] == _hash_product(A):
        restart = RestartState(_pack_columns(A, basis), H, capacity, polynomial)
        return DriverState(k, saved["products"], norm, _pack_columns(A, locked), len(values), restart)
    if saved["version"] == 2:
        return None

    # Some products have been summed in another order since version 1, so its hash may differ for the same matrix. If
    # the saved vectors have the expected ‖A v‖, they serve as a start, which the driver verifies.
    columns = np.hstack([locked, basis[:, : len(H)]])[:, :k]
    vectors = _pack_columns(A, columns)
    expected = np.append(values**2, H.diagonal().real)[: min(A.block_width, columns.shape[1])]
    squared_norms = A.backend.compute_gram_matrix(A.multiply_forward(vectors[:1])).diagonal().real[: len(expected)]
    if np.abs(squared_norms - expected).max() > dtypes.get_epsilon(A.dtype) ** (1 / 3) * expected.max():
        return None
    return DriverState(k, saved["products"], 0.0, vectors, columns.shape[1], None)


def _convert_panels(panels: np.ndarray) -> np.ndarray:
    panel_count, row_count, block_width = panels.shape
    return panels.transpose(1, 0, 2).reshape(row_count, panel_count * block_width)


def _pack_columns(A: TallOperator, columns: np.ndarray) -> Panels:
    """The saved rows are already in the operator's order."""
    backend, row_count = A.backend, len(columns)
    return backend.pack_columns(backend.copy_from_host(columns), row_count, A.block_width, A.dtype, IndexMap(row_count))


def _hash_product(A: TallOperator) -> str:
    X = A.backend.create_random_panels(A.short_length, A.block_width, A.block_width, A.dtype, np.random.default_rng(0))
    product = np.ascontiguousarray(A.backend.copy_to_host(A.multiply_forward(X)))
    return f"{A.operator.user_shape} {A.operator.scale_factor} {hashlib.sha256(product.data).hexdigest()}"
