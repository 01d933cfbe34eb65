"""An operator whose rows are divided into shards on the workers of a Dask cluster.

Each shard is the result of a task, so Dask can recompute a lost one. Only panels of vectors are transferred during a
solve. Partial sums are added in the order of the shards, so the result does not depend on which worker holds a shard.
"""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import dask
import numpy as np
from distributed import get_client

from graphsvd import profiling
from graphsvd.backends.cpu.engine.superstep import Gather
from graphsvd.backends.cpu.graph.bipartite import BipartiteGraph
from graphsvd.backends.cpu.graph.slices import VERTEX_COST
from graphsvd.backends.cpu.operators.base import EngineMatrix, EngineOperator
from graphsvd.backends.cpu.runtime import threads
from graphsvd.backends.dask import shard
from graphsvd.backends.dask.dispatch import ShardDispatcher
from graphsvd.interface.indexing import COLUMNS, ROWS, IndexMap
from graphsvd.interface.operator import ColumnMoments


def has_running_client() -> bool:
    try:
        return get_client().status == "running"
    except ValueError:
        return False


def compute_local_matrix(array: Any) -> Any:
    """Compute a Dask array, and return it as one CSR array in this process."""
    return shard.stack_chunks(dask.compute(array.to_delayed().tolist())[0])


class ShardedMatrix(EngineMatrix):
    """Shard i is a Dask future that holds the rows from `row_offsets[i]` to `row_offsets[i + 1]`."""

    def __init__(
        self,
        dispatcher: ShardDispatcher,
        shards: Sequence[Any],
        column_count: int,
        index_maps: tuple[IndexMap, IndexMap] | None = None,
    ) -> None:
        self.dispatcher, self.shards = dispatcher, list(shards)
        statistics = dispatcher.map_shards(self.shards, shard.compute_statistics)
        self.row_offsets = np.cumsum([0, *(part.row_count for part in statistics)]).tolist()
        self.shape = self.row_offsets[-1], column_count
        self.nnz = sum(part.nnz for part in statistics)
        self.dtype = np.result_type(*(part.dtype for part in statistics))
        self.index_maps = index_maps or (IndexMap(self.shape[ROWS]), IndexMap(column_count))
        self.user_columns = self.index_maps[COLUMNS].get_user_indices()

        nonzero_parts = [part for part in statistics if part.squared_norm]
        self.scale_factor = max((part.scale_factor for part in nonzero_parts), default=1.0)
        self._squared_norm = sum(
            part.squared_norm * (part.scale_factor / self.scale_factor) ** 2 for part in nonzero_parts
        )
        for index, part in enumerate(statistics):
            if (part.scale_factor, part.dtype) != (self.scale_factor, self.dtype):
                self.shards[index] = self._derive_shard(
                    shards[index], shard.convert_weights, self.scale_factor, self.dtype
                )

    @classmethod
    def from_array(cls, array: Any) -> Self:
        """Give each worker consecutive row chunks of a Dask array."""
        dispatcher = ShardDispatcher()
        is_nonempty_row, is_nonempty_column = (np.array(sizes) > 0 for sizes in array.chunks)
        chunks = array.to_delayed()[is_nonempty_row][:, is_nonempty_column]
        groups = np.array_split(chunks, min(len(dispatcher.worker_addresses), len(chunks)))
        shards = []
        for group, address in zip(groups, dispatcher.worker_addresses, strict=False):
            with dask.annotate(workers=[address], allow_other_workers=True):
                task = dask.delayed(shard.create_shard)(shard.stack_chunks, group.tolist())
            shards.append(dispatcher.client.compute(task, optimize_graph=False))  # Fusion would drop the annotation.
        return cls(dispatcher, shards, array.shape[1])

    @classmethod
    def from_saved_graph(cls, graph: BipartiteGraph, read_rows: Callable[[int, int], Any]) -> Self:
        """Have each worker read a range of rows of equal cost from a file system that all of them share."""
        dispatcher = ShardDispatcher()
        addresses, (row_count, column_count) = dispatcher.worker_addresses, graph.shape
        cumulative_costs = graph.rows.offsets + VERTEX_COST * np.arange(row_count + 1)
        cost_boundaries = np.linspace(0, cumulative_costs[-1], len(addresses) + 1)
        row_offsets = np.unique(np.searchsorted(cumulative_costs, cost_boundaries)).tolist()
        shards = [
            dispatcher.client.submit(
                shard.create_shard, read_rows, start, stop, workers=[address], allow_other_workers=True, pure=False
            )
            for (start, stop), address in zip(pairwise(row_offsets), addresses, strict=False)
        ]
        index_maps = IndexMap(row_count, graph.rows.permutation), IndexMap(column_count, graph.columns.permutation)
        return cls(dispatcher, shards, column_count, index_maps)

    @profiling.time_gather
    def run_superstep(self, *gathers: Gather) -> None:
        sources = [
            [gather.source if gather.axis == ROWS else gather.source[start:stop] for gather in gathers]
            for start, stop in pairwise(self.row_offsets)
        ]
        axes = [gather.axis for gather in gathers]
        results = self.dispatcher.map_shards(self.shards, shard.run_gathers, axes, per_shard_args=sources)
        for gather, parts in zip(gathers, zip(*results, strict=True), strict=True):
            if gather.axis == ROWS:
                np.concatenate(parts, out=gather.target)
            else:
                _sum_panels(parts, out=gather.target)
            gather.apply.update_sums(gather.target)

    @profiling.time_gather
    def multiply_normal(self, axis: int, source: np.ndarray, workspace: np.ndarray, target: np.ndarray) -> None:
        if axis == COLUMNS:  # AᴴA is the sum of the shards' AᵢᴴAᵢ, so the intermediate panels stay on the workers.
            _sum_panels(self.dispatcher.map_shards(self.shards, shard.multiply_normal, source), out=target)
        else:
            super().multiply_normal(axis, source, workspace, target)

    def compute_squared_norm(self) -> float:
        return self._squared_norm

    def compute_column_moments(self, with_deviations: bool = True) -> ColumnMoments:
        """Merge the shards' moments in order, with the update of Chan, Golub and LeVeque."""
        shard_moments = self.dispatcher.map_shards(self.shards, shard.call_method, "compute_column_moments")
        means, deviations = shard_moments[0]
        for part, (previous_count, total_count) in zip(shard_moments[1:], pairwise(self.row_offsets[1:]), strict=True):
            difference, weight = part.means - means, (total_count - previous_count) / total_count
            means = means + difference * weight
            deviations = deviations + part.deviations + np.abs(difference) ** 2 * previous_count * weight
        moments = ColumnMoments(np.empty_like(means), np.empty_like(deviations))
        moments.means[self.user_columns], moments.deviations[self.user_columns] = means, deviations
        return moments

    def subtract_column_shifts(self, shifts: np.ndarray) -> EngineMatrix:
        shards = [
            self._derive_shard(parent, shard.call_method, "subtract_column_shifts", shifts[self.user_columns])
            for parent in self.shards
        ]
        return ShardedMatrix(self.dispatcher, shards, self.shape[COLUMNS], self.index_maps)

    def standardise(
        self, means: np.ndarray | None, gains: np.ndarray | None, scale_factor: float, squared_norm: float
    ) -> EngineOperator:
        """Have each shard centre and scale its own rows with the statistics of the whole matrix."""
        means, gains = (None if values is None else values[self.user_columns] for values in (means, gains))
        standardised = copy.copy(self)
        standardised.shards = [
            self._derive_shard(parent, shard.call_method, "standardise", means, gains, scale_factor, 0.0)
            for parent in self.shards
        ]
        standardised.scale_factor, standardised._squared_norm = scale_factor, squared_norm
        return standardised

    def _derive_shard(self, parent: Any, function: Callable[..., Any], *args: Any) -> Any:
        """Return the future of a shard whose operator is `function(parent, *args)`."""
        return self.dispatcher.client.submit(shard.create_shard, function, parent, *args, pure=False)


def _sum_panels(panels: Sequence[np.ndarray], out: np.ndarray) -> None:
    def sum_rows(rows: slice) -> None:
        np.add(panels[0][rows], panels[1][rows] if len(panels) > 1 else 0, out=out[rows])
        for panel in panels[2:]:
            out[rows] += panel[rows]

    threads.map_ranges(sum_rows, len(out), out[:1].nbytes)
