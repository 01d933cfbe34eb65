"""Time two one-thread Dask workers against one two-thread process, and against Dask's own randomized SVD.

    python scripts/time_cluster.py [--entries 100e6] [-k 50]

Each solver starts with the matrix in its memory, and its time includes building the graph.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait

import graphsvd
from graphsvd.bench.workloads import generate_skewed

CHUNK_COUNT, ENTRIES_PER_ROW, ENTRIES_PER_COLUMN = 10, 200, 1000


def create_chunk(shape: tuple[int, int], seed: int) -> Any:
    return sp.csr_matrix(generate_skewed(shape, shape[0] * ENTRIES_PER_ROW * 21 // 20, np.random.default_rng(seed)))


def time_solve(solve: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    values = solve()
    return time.perf_counter() - start, values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=float, default=100e6)
    parser.add_argument("-k", type=int, default=50)
    options = parser.parse_args()
    k, shape = (
        options.k,
        (int(options.entries / ENTRIES_PER_ROW / CHUNK_COUNT), int(options.entries / ENTRIES_PER_COLUMN)),
    )

    A = sp.vstack([create_chunk(shape, seed) for seed in range(CHUNK_COUNT)], "csr")
    graphsvd.svd(A, k, tol=0.1)  # This compiles the kernels.
    local_seconds, expected = time_solve(lambda A=A: graphsvd.svd(A, k, threads=2).s)
    print(
        f"{A.shape[0]:,} × {A.shape[1]:,}, {A.nnz:,} entries, k = {k}\none process, two threads: {local_seconds:.1f} s"
    )
    del A

    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster,
        Client(cluster, direct_to_workers=True),
    ):
        meta = sp.csr_matrix((0, 0))
        X = da.concatenate(
            [da.from_delayed(dask.delayed(create_chunk)(shape, i), shape, float, meta) for i in range(CHUNK_COUNT)]
        )
        wait(X := X.persist())
        graphsvd.svd(X, k, tol=0.1)  # The workers import graphsvd and compile the kernels.
        solvers = {"two workers": lambda: graphsvd.svd(X, k).s} | {
            f"svd_compressed, {its} power iterations": lambda its=its: da.linalg.svd_compressed(
                X, k, n_power_iter=its, seed=0
            )[1].compute()
            for its in (0, 2)
        }
        for name, solve in solvers.items():
            seconds, values = time_solve(solve)
            error = np.abs(values / expected - 1).max()
            print(f"{name}: {seconds:.1f} s ({seconds / local_seconds:.2f} times), σ error {error:.0e}")


if __name__ == "__main__":
    main()
