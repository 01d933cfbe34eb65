"""Sort edges by (vertex, neighbour) on disk, and merge duplicates.

This is a distribution sort. The degrees are known in advance, so the vertices are partitioned into consecutive ranges
(buckets) whose edges fit in memory. One pass appends each edge to its bucket's file, and a second pass sorts each
bucket. Both passes preserve the source order of duplicates.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from graphsvd.backends.cpu.graph import duplicates
from graphsvd.backends.cpu.runtime import memory, threads
from graphsvd.formats.entries import EntryChunk
from graphsvd.formats.graph_directory.store import append_array

# The sort may use this fraction of the memory limit. The rest is for the ids, per-vertex arrays and the reader.
MEMORY_FRACTION = 0.2
# Peak bytes per edge of a batch: records, keys, values, the sort permutation and temporaries.
BYTES_PER_EDGE = 96
# Larger batches sort more slowly per edge. Smaller ones cause more writes, one per batch and bucket.
MAX_BATCH_SIZE = 2**22


@dataclass(frozen=True)
class SortBudget:
    """How many edges a task holds, and how many tasks run at once. `batch_size` is independent of the thread count."""

    batch_size: int
    task_count: int

    @classmethod
    def from_memory_limit(cls) -> Self:
        edge_capacity = int(MEMORY_FRACTION * memory.get_memory_limit()) // BYTES_PER_EDGE
        batch_size = min(MAX_BATCH_SIZE, edge_capacity)
        return cls(batch_size, min(threads.get_thread_count(), edge_capacity // batch_size))

    def map_in_order[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, computing `task_count` results at a time in parallel."""

        def map_group(group: tuple[Item, ...]) -> list[Result]:
            return threads.map_tasks(lambda index: function(group[index]), len(group))

        for group in batched(items, self.task_count):
            yield from map_group(group)


class SortedBucket(NamedTuple):
    """The distinct edges of consecutive vertices, from `first_vertex` on."""

    first_vertex: int
    degrees: np.ndarray
    neighbours: np.ndarray
    values: np.ndarray


class ExternalSorter:
    """Call `distribute_edges` once, and then `iterate_sorted_buckets`, which deletes the bucket files."""

    def __init__(
        self,
        directory: Path,
        budget: SortBudget,
        degrees: np.ndarray,
        neighbour_count: int,
        value_dtype: np.dtype,
        has_times: bool = False,
    ) -> None:
        self._directory = directory
        self._budget = budget
        self._neighbour_bits = (neighbour_count - 1).bit_length()
        self._has_times = has_times
        time_fields = [("time", np.dtype(float))] if has_times else []
        self._record_dtype = np.dtype([("key", np.dtype(np.int64)), ("value", value_dtype), *time_fields])
        # A vertex belongs to the bucket of its first edge. NumPy radix-sorts these indices if they fit in 16 bits.
        bucket_indices = (degrees.cumsum() - degrees) // budget.batch_size
        self._bucket_indices = bucket_indices.astype(np.min_scalar_type(bucket_indices[-1]))

    def distribute_edges[Item](self, read_batch: Callable[[Item], EntryChunk], items: Iterable[Item]) -> None:
        """Append the edges of `read_batch(item)` to the bucket files. Rows are vertices, and columns are neighbours."""
        for records, bucket_sizes in self._budget.map_in_order(lambda item: self._group(read_batch(item)), items):
            for bucket_index, group in enumerate(np.split(records, bucket_sizes.cumsum()[:-1])):
                if len(group):
                    append_array(self._get_bucket_path(bucket_index), group)

    def iterate_sorted_buckets(self, keep_last: bool = False) -> Iterator[SortedBucket]:
        """Yield the buckets in vertex order. Duplicates are summed, or with `keep_last` the latest one is kept."""
        paths = map(self._get_bucket_path, range(int(self._bucket_indices[-1]) + 1))
        return self._budget.map_in_order(lambda path: self._sort_bucket(path, keep_last), filter(Path.exists, paths))

    def _get_bucket_path(self, bucket_index: int) -> Path:
        return self._directory / f"bucket{bucket_index}"

    def _group(self, edges: EntryChunk) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges as records that are grouped by bucket, and the size of each group."""
        bucket_indices = self._bucket_indices.take(edges.rows)
        order = bucket_indices.argsort(kind="stable")
        records = np.empty(len(order), self._record_dtype)
        records["key"] = (edges.rows.astype(np.int64) << self._neighbour_bits | edges.columns).take(order)
        records["value"] = edges.values.take(order)
        if self._has_times and edges.times is not None:
            records["time"] = edges.times.take(order)
        return records, np.bincount(bucket_indices)

    def _sort_bucket(self, path: Path, keep_last: bool) -> SortedBucket:
        """Sort one bucket file, and delete it.

        A file is normally read whole. One vertex with many duplicates can make it arbitrarily large, and it is then
        merged incrementally, so that memory holds only the distinct edges and one batch.
        """
        keys, values, times = np.empty(0, np.int64), np.empty(0), np.empty(0)
        with path.open("rb") as file:
            while content := file.read(max(2 * self._budget.batch_size, len(keys)) * self._record_dtype.itemsize):
                records = np.frombuffer(content, self._record_dtype)
                keys = np.concatenate([keys, records["key"]])
                values = np.concatenate([values, records["value"]])
                if self._has_times:
                    times = np.concatenate([times, records["time"]])
                del content, records
                smallest_key = keys.min()
                keys -= smallest_key  # `merge_keys` is faster on keys with few bits.
                keys = duplicates.merge_keys(keys, values, times if self._has_times else None, keep_last)
                keys += smallest_key
                values, times = values[: len(keys)], times[: len(keys)]
        path.unlink()
        vertices = keys >> self._neighbour_bits
        neighbours = (keys & (2**self._neighbour_bits - 1)).astype(np.uint32)
        return SortedBucket(int(vertices[0]), np.bincount(vertices - vertices[0]), neighbours, values)
