"""Convert a graph's edges to the entries of its adjacency matrix."""

from collections.abc import Iterable

import numpy as np

from graphsvd.formats.entries import EmitCallback, EntryChunk, mirror_entries
from graphsvd.formats.options import ReadSettings


def concatenate_edges(chunks: Iterable[EntryChunk]) -> EntryChunk:
    chunks = [EntryChunk(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)), *chunks]
    return EntryChunk(
        np.concatenate([chunk.rows for chunk in chunks]),
        np.concatenate([chunk.columns for chunk in chunks]),
        np.concatenate([chunk.values for chunk in chunks]),
    )


def select_edges(edges: EntryChunk, selection: np.ndarray) -> EntryChunk:
    return EntryChunk(edges.rows[selection], edges.columns[selection], edges.values[selection])


def hash_asymmetry(edges: EntryChunk) -> int:
    """Return a hash to which opposite edges of equal weight contribute 0. Hashes of chunks add modulo 2⁶⁴."""
    low, high = np.minimum(edges.rows, edges.columns), np.maximum(edges.rows, edges.columns)
    hashes = low.astype(np.uint64) << 32 | high.astype(np.uint64)
    for addend in (edges.values + 0.0).view(np.uint64), np.uint64(1):  # Adding 0.0 normalises −0.0.
        hashes *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
        hashes ^= hashes >> 32
        hashes += addend
    return int((hashes.view(np.int64) * np.sign(edges.rows - edges.columns)).sum())


def remove_repeated_edges(edges: EntryChunk, has_weights: bool) -> EntryChunk:
    """Return each undirected edge once, in a format that does not say whether it lists one direction or both.

    Without weights, every repeat is removed. With weights, repeats are parallel edges, and are kept unless the list
    has every edge in both directions.
    """
    if has_weights:
        return select_edges(edges, edges.rows <= edges.columns) if hash_asymmetry(edges) == 0 else edges
    low, high = np.minimum(edges.rows, edges.columns), np.maximum(edges.rows, edges.columns)
    return select_edges(edges, np.unique(low.astype(np.int64) << 32 | high, return_index=True)[1])


def emit_undirected_edges(edges: EntryChunk, options: ReadSettings, emit: EmitCallback) -> None:
    """Emit both directions of edges that are listed once. If `options.symmetric` is set, `emit` mirrors them itself."""
    low, high = np.minimum(edges.rows, edges.columns), np.maximum(edges.rows, edges.columns)
    upper_triangle = EntryChunk(low, high, edges.values)
    emit(upper_triangle if options.symmetric else mirror_entries(upper_triangle))
