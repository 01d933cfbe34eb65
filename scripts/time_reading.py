"""Time `graphsvd.read` against SciPy's `mmread` and pandas, each in its own process. This runs only on Linux.

It also times `graphsvd.read` on two very wide tables.

python scripts/time_reading.py [--entries 20e6] [--repeats 3] [--ours]
"""

import argparse
import multiprocessing
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.io
import scipy.sparse as sp
from pyarrow import csv

from graphsvd.bench.trial import get_peak_memory_bytes
from graphsvd.formats.reading import read

WIDE_ROW_COUNT = 5


def write_large_files(directory: Path, entry_count: int) -> None:
    """Write the same pairs as Matrix Market and as CSV. They are unsorted, and some repeat."""
    rng = np.random.default_rng(0)
    user_count, item_count = entry_count // 100, entry_count // 600
    users = rng.integers(user_count, size=entry_count, dtype=np.int32)
    items = (item_count * rng.random(entry_count) ** 2).astype(np.int32)
    scipy.io.mmwrite(directory / "matrix.mtx", sp.coo_array((rng.standard_normal(entry_count), (users, items))))
    columns = {
        "user": pa.array([f"user{index}" for index in range(user_count)], pa.large_string()).take(users),
        "item": pa.array([f"tt{index:07}" for index in range(item_count)], pa.large_string()).take(items),
        "rating": rng.integers(1, 11, entry_count) / 2,
    }
    csv.write_csv(pa.table(columns), directory / "ratings.csv", csv.WriteOptions(quoting_style="none"))


def write_wide_table(path: Path, column_count: int) -> None:
    values = np.random.default_rng(0).integers(20, size=(WIDE_ROW_COUNT, column_count))
    np.savetxt(path, values, "%d", ",", header=",".join(f"g{index}" for index in range(column_count)), comments="")


def read_with_pandas(path: Path) -> Any:
    frame = pd.read_csv(path)
    rows, columns = pd.factorize(frame["user"])[0], pd.factorize(frame["item"])[0]
    return sp.csr_array((frame["rating"].to_numpy(), (rows, columns)))


def measure_reader(read_file: Callable[[Path], Any], path: Path, repeat_count: int) -> str:
    """Return the shortest time and the peak memory of this process, formatted."""
    seconds = min(timeit.repeat(lambda: read_file(path), number=1, repeat=repeat_count))
    return f"{seconds:.2f} s, peak {get_peak_memory_bytes() / 1e9:.2f} GB"


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=float, default=20e6)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ours", action="store_true", help="time only `read`, and only on the two large files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(write_large_files, Path(directory), int(options.entries))
        for name, read_with_peer in ("matrix.mtx", scipy.io.mmread), ("ratings.csv", read_with_pandas):
            for read_file in [read] if options.ours else [read, read_with_peer]:
                result = run_in_subprocess(measure_reader, read_file, Path(directory, name), options.repeats)
                print(f"{name}, {read_file.__name__}: {result}")
        for column_count in [] if options.ours else [100_000, 1_000_000]:
            path = Path(directory, "wide.csv")
            run_in_subprocess(write_wide_table, path, column_count)
            print(f"a CSV of {WIDE_ROW_COUNT} x {column_count:,}: {run_in_subprocess(measure_reader, read, path, 1)}")


if __name__ == "__main__":
    main()
