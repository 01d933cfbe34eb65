"""Convert and factorize a matrix whose graph is larger than the memory of the process. Linux only.

    python scripts/time_on_disk.py [--entries 300e6] [--memory-limit 2e9] [--directory SCRATCH]

The commands run with their private memory limited by RLIMIT_DATA, which does not count mapped files.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet

import graphsvd
from graphsvd.backends.cpu.graph.adjacency import Adjacency
from graphsvd.bench.workloads import generate_skewed
from graphsvd.inputs.resolution import resolve_input

SHAPE = (1_000_000, 200_000)
FILE_COUNT = 50
K = 50
DRAWS_PER_ENTRY = 1.05  # Some random draws repeat an entry.
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    """A command's JSON output and resource use. Resident memory includes mapped files, and private does not."""

    output: dict[str, Any]
    wall_seconds: float
    cpu_seconds: float
    peak_private_bytes: int
    peak_resident_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.wall_seconds:,.1f} s ({self.cpu_seconds:,.1f} s of CPU), peak memory "
            f"{self.peak_private_bytes / 1e9:.2f} GB private and {self.peak_resident_bytes / 1e9:.2f} GB resident"
        )


def measure_command(*arguments: object, memory_limit: int | None = None) -> Measurement:
    """Run a graphsvd command. Private memory is sampled every POLL_SECONDS."""

    def set_memory_limit() -> None:
        if memory_limit:
            resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))

    command = [sys.executable, "-m", "graphsvd", *map(str, arguments), "--json"]
    start, peak_private_bytes = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile() as stdout,
        psutil.Popen(command, stdout=stdout, preexec_fn=set_memory_limit) as process,
    ):
        try:
            while not (exit_info := os.wait4(process.pid, os.WNOHANG))[0]:
                memory = process.memory_info()
                peak_private_bytes = max(peak_private_bytes, memory.rss - memory.shared)
                time.sleep(POLL_SECONDS)
        except BaseException:
            process.terminate()
            raise
        wall_seconds = time.perf_counter() - start
        _, status, usage = exit_info
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        stdout.seek(0)
        output = json.load(stdout)
    return Measurement(
        output, wall_seconds, usage.ru_utime + usage.ru_stime, peak_private_bytes, 1024 * usage.ru_maxrss
    )


def convert_and_solve(
    tables: list[Path], graph_directory: Path, k: int, *read_options: object, memory_limit: int | None = None
) -> Measurement:
    """Convert the tables, delete them, and factorize the graph. Print both measurements, and return the solve's."""
    conversion = measure_command("convert", *tables, graph_directory, *read_options, memory_limit=memory_limit)
    for path in tables:
        path.unlink()
    graph_bytes = sum(path.stat().st_size for path in graph_directory.iterdir())
    row_count, column_count = conversion.output["shape"]
    print(f"graph: {row_count:,} x {column_count:,}, {conversion.output['nnz']:,} entries, {graph_bytes / 1e9:.2f} GB")
    print(f"convert: {conversion}", flush=True)

    solve = measure_command("svd", graph_directory, "-k", k, memory_limit=memory_limit)
    values = solve.output["singular_values"]
    print(f"svd -k {k}: {solve}")
    print(f"  open {solve.output['read_seconds']:,.1f} s, solve {solve.output['seconds']:,.1f} s")
    print(f"  {solve.output['products']} products, singular values from {values[0]:,.2f} to {values[-1]:,.2f}")
    print(f"  largest relative residual {max(np.divide(solve.output['residuals'], values)):.1e}", flush=True)
    return solve


def write_tables(directory: Path, entry_count: int) -> list[Path]:
    """Write counts as Parquet files, each of which has a random subset of the rows."""
    rng = np.random.default_rng(0)
    paths = []
    for file_index, rows in enumerate(np.array_split(rng.permutation(SHAPE[0]), FILE_COUNT)):
        part = generate_skewed((len(rows), SHAPE[1]), int(entry_count * DRAWS_PER_ENTRY / FILE_COUNT), rng).tocoo()
        paths.append(directory / f"part{file_index}.parquet")
        parquet.write_table(pa.table({"row": rows[part.row], "col": part.col, "count": np.ceil(part.data)}), paths[-1])
    return paths


def copy_into_memory(graph_directory: Path) -> Any:
    source = resolve_input(graph_directory)
    graph = source.build_graph()
    rows, columns = (
        Adjacency(axis.offsets.copy(), axis.neighbours.copy(), axis.weights.copy(), axis.permutation)
        for axis in (graph.rows, graph.columns)
    )
    return source.with_matrix(replace(graph, rows=rows, columns=columns, is_mapped=False, saved_tiles=(None, None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=float, default=300e6)
    parser.add_argument("--memory-limit", type=float, default=2e9, help="in bytes")
    parser.add_argument("--directory", help="where temporary files are written")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch_directory:
        graph_directory = Path(scratch_directory, "counts.graph")
        tables = write_tables(Path(scratch_directory), int(options.entries))
        mapped_solve = convert_and_solve(tables, graph_directory, K, memory_limit=int(options.memory_limit))

        source = copy_into_memory(graph_directory)
        start = time.perf_counter()
        graphsvd.svd(source, K)
        seconds = time.perf_counter() - start
        ratio = mapped_solve.output["seconds"] / seconds
        print(f"in memory: solve {seconds:.1f} s; the mapped graph takes {ratio:.2f} times as long")


if __name__ == "__main__":
    main()
