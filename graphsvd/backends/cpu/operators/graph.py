"""A sparse matrix's bipartite graph as an operator."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from graphsvd import profiling
from graphsvd.backends.cpu.engine import sync
from graphsvd.backends.cpu.engine.superstep import Gather, create_jobs, run_superstep
from graphsvd.backends.cpu.graph import entries, validation
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.operators.base import EngineMatrix
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.interface.indexing import IndexMap, Shape
from graphsvd.interface.operator import ColumnMoments

_run_gather_jobs = profiling.time_gather(threads.run_sequence)


class GraphOperator(EngineMatrix):
    def __init__(self, graph: BipartiteGraph, min_shape: Shape | None = None) -> None:
        """Blocks omit the trailing empty vertices, but keep at least `min_shape` rows and columns. None keeps all."""
        self.graph, self.adjacencies, self.min_shape = graph, (graph.rows, graph.columns), min_shape
        min_rows, min_columns = min_shape or graph.shape
        self.shape = _compute_block_length(graph.rows, min_rows), _compute_block_length(graph.columns, min_columns)
        self.index_maps = (
            IndexMap(len(graph.rows), graph.rows.permutation),
            IndexMap(len(graph.columns), graph.columns.permutation),
        )
        self.dtype, self.scale_factor, self.nnz = graph.dtype, graph.scale_factor, graph.nnz

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        run_superstep(self.adjacencies, gathers, self.graph.tilings)

    def multiply_normal(self, axis: int, source: np.ndarray, workspace: np.ndarray, target: np.ndarray) -> None:
        self._run_in_sequence([Gather(1 - axis, source, workspace), Gather(axis, workspace, target)])

    def multiply_block(self, axis: int, sources: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        if self.graph.tilings[axis]:  # Each panel in a sequence would need its own buffer for the parts' sums.
            return super().multiply_block(axis, sources, out)
        if out is None:
            out = memory.allocate_aligned((len(sources), self.shape[axis], sources.shape[2]), sources.dtype)
        self._run_in_sequence([Gather(axis, source, out[index]) for index, source in enumerate(sources)])
        return out

    def _run_in_sequence(self, gathers: list[Gather]) -> None:
        tilings, jobs = self.graph.tilings, []
        for gather in gathers:
            jobs += create_jobs(self.adjacencies[gather.axis], gather, tilings[gather.axis])
        _run_gather_jobs(jobs)
        if (profile := profiling.get_active_profile()) and not profile.is_in_phase:
            profile.calls["gather"] += len(gathers) - 1  # The benchmark counts each call as one pass over the edges.

    @profiling.time_build
    def compute_squared_norm(self) -> float:
        return entries.compute_squared_norm(self.graph.rows.weights)

    @profiling.time_build
    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        moments = ColumnMoments(*sync.compute_moments(self.graph.columns, len(self.graph.rows)))
        if (permutation := self.graph.columns.permutation) is not None:
            for values in moments:
                values[permutation] = values.copy()
        return moments

    @profiling.time_build
    def subtract_column_shifts(self, shifts: np.ndarray) -> "GraphOperator":
        A = self.graph.to_csr()
        shifted = A - sp.csr_array(np.ones((A.shape[0], 1))) @ sp.csr_array(shifts[None])
        renumber = self.min_shape is not None
        graph = BipartiteGraph.from_matrix(validation.canonicalise(shifted.astype(self.dtype)), renumber)
        return GraphOperator(replace(graph, min_tile_count=self.graph.min_tile_count), self.min_shape)


def _compute_block_length(adjacency: Adjacency, min_length: int) -> int:
    return min(len(adjacency), max(adjacency.occupied_count, min_length))
