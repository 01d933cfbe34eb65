"""Convert and factorize a matrix of the size that GraphLab's users reported: 8M x 7M, 1.2 billion entries. Linux only.

    python scripts/time_graphlab_scale.py [--scale 0.01] [--directory SCRATCH]

The generator streams the entries to Parquet files, so no process holds them all. Row and column degrees follow a power
law with the exponent 2.5, both axes are shuffled, and the values are counts from 1 to 5. All files are deleted at exit.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import batched, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from time_on_disk import convert_and_solve

FULL_SHAPE = (8_000_000, 7_000_000)
FULL_ENTRY_COUNT = 1_200_000_000
K = 10
# A fraction x of the vertices has the fraction x^(1 / SKEW) of the edges. The degree exponent is 2 + 1 / (SKEW - 1).
SKEW = 3
BATCH_SIZE = 2**20  # The number of entries in a Parquet row group.
BATCHES_PER_FILE = 16
# The Parquet files take 5 bytes per entry, and `convert` at most 18. The rest is a margin.
DISK_BYTES_PER_ENTRY = 28


def generate_row_degrees(shape: tuple[int, int], entry_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return power-law degrees in random order. They sum to `entry_count`, and no row is more than half full."""
    row_count, column_count = shape
    cumulative_degrees = np.round(entry_count * np.linspace(0, 1, row_count + 1) ** (1 / SKEW)).astype(np.int64)
    degrees = np.minimum(np.diff(cumulative_degrees), column_count // 2)
    quotient, remainder = divmod(entry_count - degrees.sum(), row_count)
    degrees += quotient
    degrees[row_count - remainder :] += 1
    return rng.permutation(degrees)


def generate_batches(shape: tuple[int, int], entry_count: int) -> Iterator[pa.Table]:
    """Yield exactly `entry_count` distinct entries, row by row."""
    rng = np.random.default_rng(0)
    row_degrees = generate_row_degrees(shape, entry_count, rng)
    columns_by_rank = rng.permutation(shape[1]).astype(np.int32)
    boundaries = np.searchsorted(row_degrees.cumsum(), np.arange(BATCH_SIZE, entry_count, BATCH_SIZE))
    for start, end in pairwise(np.unique([0, *boundaries, shape[0]])):
        degrees = row_degrees[start:end]
        entry_degrees = degrees.repeat(degrees)
        offsets_in_row = np.arange(len(entry_degrees)) - (degrees.cumsum() - degrees).repeat(degrees)
        # Stratified quantiles increase along a row. Adding the offset makes the ranks distinct, without a sort.
        quantiles = (offsets_in_row + rng.random(len(entry_degrees))) / entry_degrees
        ranks = offsets_in_row + ((shape[1] - entry_degrees) * quantiles**SKEW).astype(np.int64)
        rows = np.arange(start, end, dtype=np.int32).repeat(degrees)
        counts = rng.integers(1, 6, len(ranks), np.int8)
        yield pa.table({"row": rows, "col": columns_by_rank.take(ranks), "count": counts})


def write_tables(directory: Path, shape: tuple[int, int], entry_count: int) -> list[Path]:
    paths = []
    for file_index, batches in enumerate(batched(generate_batches(shape, entry_count), BATCHES_PER_FILE)):
        paths.append(directory / f"part{file_index}.parquet")
        table = pa.concat_tables(batches)
        parquet.write_table(
            table, paths[-1], compression="none", use_dictionary=["row", "count"], write_statistics=False
        )
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of rows, columns and entries")
    parser.add_argument("--directory", default=tempfile.gettempdir(), help="where temporary files are written")
    options = parser.parse_args()
    shape = round(FULL_SHAPE[0] * options.scale), round(FULL_SHAPE[1] * options.scale)
    entry_count = round(FULL_ENTRY_COUNT * options.scale)

    required_bytes, free_bytes = DISK_BYTES_PER_ENTRY * entry_count, shutil.disk_usage(options.directory).free
    if required_bytes > free_bytes:
        sys.exit(f"{options.directory} has {free_bytes / 1e9:.1f} GB free, and {required_bytes / 1e9:.1f} GB is needed")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Termination also deletes the files.
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch_directory:
        start = time.process_time()
        tables = write_tables(Path(scratch_directory), shape, entry_count)
        table_bytes = sum(path.stat().st_size for path in tables)
        print(
            f"generate: {time.process_time() - start:,.1f} s of CPU, {table_bytes / 1e9:.2f} GB of Parquet", flush=True
        )
        convert_and_solve(tables, Path(scratch_directory, "counts.graph"), K, "--rows", shape[0], "--cols", shape[1])


if __name__ == "__main__":
    main()
