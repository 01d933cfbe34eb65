"""`lanczos`: GraphLab's algorithm."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from graphsvd import dtypes
from graphsvd.api.progress import show_progress_bar
from graphsvd.backends.cpu import two_sided
from graphsvd.backends.cpu.blocks import phases
from graphsvd.backends.cpu.operators.base import EngineOperator
from graphsvd.errors import InputError
from graphsvd.formats.options import ReadOptions
from graphsvd.inputs import arguments, resolution
from graphsvd.interface.indexing import IndexMap


@dataclass(frozen=True, eq=False)
class LanczosRun:
    """T holds the eigenvalues of AᴴA and of AAᴴ in two columns, descending. They are squared singular values.

    V and U are those matrices' Ritz vectors, and form triplets only where T's columns agree. `residuals` has each
    pair's ‖G s − λ s‖, laid out like T. `quality` estimates ‖V · diag(T[:, 0]) · Vᴴ − AᴴA‖₂.
    """

    U: np.ndarray = field(repr=False)
    V: np.ndarray = field(repr=False)
    T: np.ndarray
    residuals: np.ndarray
    quality: float
    row_ids: np.ndarray | None = field(default=None, repr=False)
    column_ids: np.ndarray | None = field(default=None, repr=False)


def lanczos(
    A: Any,
    iterations: int,
    debug: bool = False,
    threads: int | None = None,
    seed: Any = 0,
    *,
    progress: bool = False,
    **reading: Unpack[ReadOptions],
) -> LanczosRun:
    """Run `iterations` + 1 Lanczos steps on AᴴA and AAᴴ at once. `debug` starts from a constant vector."""
    rng = arguments.create_generator(seed)
    with arguments.configure_threads(threads):
        source = resolution.resolve_input(A, **reading)
        shape = source.shape
        why = f" for a {shape[0]} × {shape[1]} matrix"
        step_count = 1 + arguments.check_integer("iterations", iterations, 0, min(shape) - 1, why)
        vector_bytes = 2 * step_count * sum(shape) * source.dtype.itemsize
        source.require_memory(lambda _: vector_bytes, shape, f"a run of {iterations} iterations")
        operator = source.create_operator()
        assert isinstance(operator, EngineOperator)
        with show_progress_bar("Lanczos steps", step_count, progress) as update_progress:
            chains = two_sided.run_chains(operator, step_count, bool(debug), rng, update_progress)

        U, V = map(_restore_row_order, (chains.U, chains.V), operator.index_maps)
        alignments = np.where(chains.alignments == 0, 1, chains.alignments)
        phases.scale_columns(U, alignments / np.abs(alignments))  # This makes uᴴ A v ≥ 0.
        phases.normalise_phases(V, U)

    squared_factor = operator.scale_factor * operator.scale_factor
    if not 0 < squared_factor < np.inf:
        raise InputError("the squares of this matrix's singular values are outside the range of float64: use svd")
    T = dtypes.apply_scale_factor(chains.T, squared_factor, np.dtype(float))
    residuals = dtypes.apply_scale_factor(chains.residuals, squared_factor, np.dtype(float))
    return LanczosRun(U, V, T, residuals, chains.quality * squared_factor, source.row_ids, source.column_ids)


def _restore_row_order(vectors: np.ndarray, index_map: IndexMap) -> np.ndarray:
    if index_map.permutation is None:
        return vectors
    return vectors.T.take(np.argsort(index_map.permutation), axis=1).T
