"""Multiply a centred dense array by V in tiles, so that the whole array is never copied or converted."""

import numpy as np

from graphsvd.arithmetic import ceil_div
from graphsvd.backends.cpu.runtime import threads
from graphsvd.errors import InputError

TILE_ENTRY_COUNT = 2**19  # A tile has enough rows to amortise BLAS's packing of V, and takes a few megabytes.
TILE_COLUMN_COUNT = 1024
SAMPLE_ROW_COUNT = 8  # The cancellation test compares this many rows with the mean.
# If the mean is at most this many times a row's distance from it, subtracting it last loses less than one digit.
MAX_MEAN_TO_DISTANCE_RATIO = 8


def multiply_centred(
    A: np.ndarray, V: np.ndarray, mean: np.ndarray | None, column_indices: np.ndarray | None
) -> np.ndarray:
    """Return (A[:, column_indices] − mean) · V in V's precision. None means all columns, or no centring."""
    column_count, dtype = len(V), V.dtype
    column_ranges = [slice(start, start + TILE_COLUMN_COUNT) for start in range(0, column_count, TILE_COLUMN_COUNT)]
    tile_row_count = TILE_ENTRY_COUNT // min(column_count, TILE_COLUMN_COUNT)
    scores = np.empty((len(A), V.shape[1]), dtype)

    # Subtracting mean · V from the scores saves a pass over A. If that would cancel, the mean is subtracted from each
    # tile, and only its rounding error in this precision is subtracted from the scores.
    tile_offset = score_offset = None
    if mean is not None:
        sample = A[:SAMPLE_ROW_COUNT] if column_indices is None else A[:SAMPLE_ROW_COUNT, column_indices]
        tile_offset = mean.astype(dtype) if _has_dominant_mean(sample, mean, V) else None
        remainder = mean if tile_offset is None else mean - tile_offset
        score_offset = np.einsum("i,ij->j", remainder, V).astype(dtype)  # `@` would copy V to double precision.

    @np.errstate(over="ignore", invalid="ignore")
    def multiply_rows(task_index: int) -> None:
        rows = slice(task_index * tile_row_count, (task_index + 1) * tile_row_count)
        output = scores[rows]
        for columns in column_ranges:
            tile = A[rows, columns if column_indices is None else column_indices[columns]].astype(dtype, copy=False)
            if tile_offset is not None:
                tile = tile - tile_offset[columns]
            if columns.start == 0:
                np.matmul(tile, V[columns], out=output)
            else:
                output += tile @ V[columns]
        if score_offset is not None:
            output -= score_offset
        if not np.isfinite(output).all():  # NaN and infinity in A propagate to the scores, which are cheaper to check.
            raise InputError(f"the matrix contains NaN or infinity, or its scores overflow {dtype}")

    threads.map_tasks(multiply_rows, ceil_div(len(A), tile_row_count))
    return scores


@np.errstate(over="ignore", invalid="ignore")
def _has_dominant_mean(rows: np.ndarray, mean: np.ndarray, V: np.ndarray) -> bool:
    """Return whether the mean is far larger than some row's distance from it, with columns weighted as in V."""
    weights = np.einsum("ij,ij->i", V, V.conj()).real
    squared_distances = np.abs(rows - mean) ** 2 @ weights
    return not np.abs(mean) ** 2 @ weights < MAX_MEAN_TO_DISTANCE_RATIO**2 * squared_distances.min()
