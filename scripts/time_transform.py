"""Time `Result.transform` of dense arrays against scikit-learn's `PCA.transform`, and measure its peak allocation.

Usage: python scripts/time_transform.py [--row-divisor N] [--threads N]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import graphsvd

CASES = [  # rows, columns, k, precision, memory order
    (70_000, 784, 50, "float64", "C"),
    (70_000, 784, 50, "float64", "F"),  # pandas stores a frame in this order.
    (1_000_000, 100, 10, "float64", "C"),
    (200_000, 384, 128, "float32", "C"),
    (4_000, 20_000, 50, "float32", "C"),
]
FITTED_ROW_COUNT = 200  # The size of the fit does not affect the time of a transform.
REPEAT_COUNT = 5


def measure_best_seconds(run: Callable[[], object], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(REPEAT_COUNT):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def measure_peak_megabytes(run: Callable[[], object]) -> float:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row-divisor", type=int, default=1, help="divide the rows by this")
    parser.add_argument("--threads", type=int, help="with 1, the times are CPU time")
    options = parser.parse_args()
    clock = time.process_time if options.threads == 1 else time.perf_counter
    print("| array | k | graphsvd, s | scikit-learn, s | input, MB | scores, MB | graphsvd's peak, MB |")
    print("|---|---|---|---|---|---|---|")
    for rows, columns, k, dtype, order in CASES:
        X = np.asarray(np.random.default_rng(0).random((rows // options.row_divisor, columns), dtype), order=order)
        with threadpool_limits(options.threads):
            graphsvd_transform = partial(graphsvd.pca(X[:FITTED_ROW_COUNT], k).transform, X, threads=options.threads)
            sklearn_transform = partial(PCA(k).fit(X[:FITTED_ROW_COUNT]).transform, X)
            seconds = " | ".join(
                f"{measure_best_seconds(run, clock):.3f}" for run in (graphsvd_transform, sklearn_transform)
            )
        peak = measure_peak_megabytes(graphsvd_transform)
        sizes = f"{X.nbytes / 1e6:.0f} | {len(X) * k * X.itemsize / 1e6:.0f} | {peak:.0f}"
        print(f"| {len(X):,} × {columns:,}, {dtype}, {order} order | {k} | {seconds} | {sizes} |")


if __name__ == "__main__":
    main()
