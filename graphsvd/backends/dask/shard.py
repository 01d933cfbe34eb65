"""The functions that a Dask worker runs on a shard, which is a range of the matrix's rows on the CPU back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import get_worker

from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.graph import tiles, validation
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.operators.graph import GraphOperator
from graphsvd.backends.cpu.operators.standardised import StandardisedOperator
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.interface.indexing import COLUMNS, ROWS


@dataclass(frozen=True)
class Shard:
    operator: Any

    def __sizeof__(self) -> int:
        """Report the graph's size, so that Dask sends tasks to the shard instead of moving the shard."""
        matrix: Any = self.operator.matrix if isinstance(self.operator, StandardisedOperator) else self.operator
        return matrix.graph.nbytes


class ShardStatistics(NamedTuple):
    """`squared_norm` is that of the shard's entries divided by `scale_factor`."""

    row_count: int
    nnz: int
    dtype: np.dtype
    scale_factor: float
    squared_norm: float


def stack_chunks(chunks: Sequence[Sequence[Any]]) -> Any:
    """Return a grid of Dask chunks as one validated CSR array."""
    grid = [
        [validation.canonicalise(chunk if sp.issparse(chunk) else sp.csr_array(chunk)) for chunk in row]
        for row in chunks
    ]
    return validation.canonicalise(sp.block_array(grid, format="csr"))


def create_shard(function: Callable[..., Any], *args: Any) -> Shard:
    """Return a shard of `function(*args)`, which is a sparse matrix or an operator."""
    with threads.limit_threads(get_worker().state.nthreads):
        result = function(*args)
        if sp.issparse(result):
            graph = BipartiteGraph.from_matrix(validation.canonicalise(result), renumber=False)
            result = GraphOperator(replace(graph, min_tile_count=tiles.MIN_TILES_IF_SHARED))
    return Shard(result)


def call_method(shard: Shard, method_name: str, *args: Any) -> Any:
    return getattr(shard.operator, method_name)(*args)


def compute_statistics(shard: Shard) -> ShardStatistics:
    A = shard.operator
    return ShardStatistics(A.shape[ROWS], A.nnz, A.dtype, A.scale_factor, A.compute_squared_norm())


def convert_weights(shard: Shard, scale_factor: float, dtype: np.dtype) -> GraphOperator:
    """Return the shard's operator with the scale factor and the dtype of the whole matrix."""
    graph = shard.operator.graph
    ratio = graph.scale_factor / scale_factor if graph.rows.weights.any() else 1.0
    rows, columns = (
        replace(adjacency, weights=adjacency.weights.astype(dtype) * ratio) for adjacency in (graph.rows, graph.columns)
    )
    return GraphOperator(replace(graph, rows=rows, columns=columns, dtype=dtype, scale_factor=scale_factor))


def run_gathers(shard: Shard, axes: Sequence[int], *sources: np.ndarray) -> list[np.ndarray]:
    """Return A X for each source whose axis is ROWS, and Aᴴ Y for each whose axis is COLUMNS, in one superstep."""
    gathers = [
        Gather(axis, _copy_aligned(source), _allocate_target(shard, axis, source))
        for axis, source in zip(axes, sources, strict=True)
    ]
    shard.operator.run_superstep(*gathers)
    return [gather.target for gather in gathers]


def multiply_normal(shard: Shard, source: np.ndarray) -> np.ndarray:
    """Return AᴴA · source."""
    workspace, target = _allocate_target(shard, ROWS, source), _allocate_target(shard, COLUMNS, source)
    shard.operator.multiply_normal(COLUMNS, _copy_aligned(source), workspace, target)
    return target


def _allocate_target(shard: Shard, axis: int, source: np.ndarray) -> np.ndarray:
    return memory.allocate_aligned((shard.operator.shape[axis], source.shape[1]), source.dtype)


def _copy_aligned(panel: np.ndarray) -> np.ndarray:
    """Copy a panel out of its network buffer, in which its rows straddle cache lines."""
    aligned_panel = memory.allocate_aligned(panel.shape, panel.dtype)
    aligned_panel[:] = panel
    return aligned_panel
