"""Time `graphsvd.scanpy.pca` beside `scanpy.pp.pca`, at their defaults, on simulated single-cell counts.

Usage: python scripts/time_scanpy.py [--cells N] [--threads N]
"""

import argparse
import time
import timeit
from functools import partial

import numpy as np
import scanpy
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from graphsvd.scanpy import pca

GENE_COUNT = 2_000  # This is a typical number of highly variable genes.
PROGRAM_COUNT = 30  # A program is a set of genes that are expressed together.
BATCH_SIZE = 2_000


def simulate_counts(cell_count: int) -> scanpy.AnnData:
    """Return log(1 + Poisson counts), with a density of about one in eight."""
    rng = np.random.default_rng(0)
    programs = rng.gamma(0.2, 0.1, (PROGRAM_COUNT, GENE_COUNT))
    sizes = np.diff([*range(0, cell_count, BATCH_SIZE), cell_count])
    batches = [sp.csr_matrix(rng.poisson(rng.gamma(0.25, 1, (size, PROGRAM_COUNT)) @ programs)) for size in sizes]
    return scanpy.AnnData(sp.vstack(batches).astype("float32").log1p())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--threads", type=int, help="with 1, the times are CPU time")
    options = parser.parse_args()
    clock = time.process_time if options.threads == 1 else time.perf_counter
    sparse = simulate_counts(options.cells)
    print("| X | graphsvd, s | scanpy, s | largest relative difference in variance |\n|---|---|---|---|")
    for name, adata in [("sparse", sparse), ("dense", scanpy.AnnData(sparse.X.toarray()))]:
        seconds, variances = [], []
        for function in (partial(pca, threads=options.threads), scanpy.pp.pca):
            with threadpool_limits(options.threads):
                # The first run loads or compiles the kernels.
                seconds.append(f"{min(timeit.repeat(partial(function, adata), timer=clock, repeat=2, number=1)):.2f}")
            variances.append(adata.uns["pca"]["variance"])
        difference = np.abs(variances[0] / variances[1] - 1).max()
        print(f"| {adata.n_obs:,} × {GENE_COUNT:,}, {name} | {' | '.join(seconds)} | {difference:.0e} |")


if __name__ == "__main__":
    main()
