"""Compare `embed_graph` with scikit-learn's `SpectralEmbedding`, in time and in the NMI of k-means clusters.

    python scripts/measure_graph_embedding.py [--threads N] [--solvers lobpcg arpack amg]
    python scripts/measure_graph_embedding.py --edges cora.cites --labels cora.labels

Without files, the graph is a degree-corrected block model with about a million edges. A labels file has a node and
its class on each line. The solver amg requires pyamg.
"""

import argparse
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import normalized_mutual_info_score
from threadpoolctl import threadpool_limits

import graphsvd

NODE_COUNT, EDGE_COUNT, BLOCK_COUNT = 100_000, 1_000_000, 8
MIXING_PROBABILITY = 0.3  # An edge's target is drawn from the whole graph, not from its block, with this probability.
KMEANS_SEED_COUNT = 5


def create_block_model() -> tuple[Any, np.ndarray]:
    """Return a directed adjacency matrix with Pareto degrees, and each node's block."""
    rng = np.random.default_rng(0)
    blocks, propensities = np.arange(NODE_COUNT) % BLOCK_COUNT, 1 + rng.pareto(2, NODE_COUNT)
    sources, targets = rng.choice(NODE_COUNT, (2, EDGE_COUNT), p=propensities / propensities.sum())
    is_internal = rng.random(EDGE_COUNT) > MIXING_PROBABILITY
    for block in range(BLOCK_COUNT):
        members, edges = np.flatnonzero(blocks == block), is_internal & (blocks[sources] == block)
        targets[edges] = rng.choice(members, edges.sum(), p=propensities[members] / propensities[members].sum())
    coordinates = sources.astype(np.int32), targets.astype(np.int32)
    return sp.csr_array((np.ones(EDGE_COUNT), coordinates), shape=(NODE_COUNT, NODE_COUNT)).sign(), blocks


def read_labelled_graph(edges_path: Path, labels_path: Path) -> tuple[Any, np.ndarray]:
    data = graphsvd.read(edges_path, square=True)
    classes = dict(line.split() for line in labels_path.read_text().splitlines())
    return data.matrix, np.array([classes[node] for node in data.row_ids.tolist()])


def print_measurement(name: str, embed: Callable[[], np.ndarray], classes: np.ndarray, clock: Any) -> None:
    vectors = embed()  # The first call also loads or compiles the kernels.
    seconds = timeit.timeit(embed, timer=clock, number=1)
    scores = [
        normalized_mutual_info_score(
            classes, KMeans(vectors.shape[1], n_init=10, random_state=seed).fit_predict(vectors)
        )
        for seed in range(KMEANS_SEED_COUNT)
    ]
    print(f"| {name} | {seconds:.3f} | {np.mean(scores):.3f} | {min(scores):.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edges", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--solvers", nargs="*", default=["lobpcg"])
    parser.add_argument("--threads", type=int, help="with 1, the times are CPU time")
    options = parser.parse_args()
    clock = time.process_time if options.threads == 1 else time.perf_counter
    A, classes = read_labelled_graph(options.edges, options.labels) if options.edges else create_block_model()
    A, k = A.maximum(A.T), len(set(classes.tolist()))

    def embed_graph(**settings: Any) -> np.ndarray:
        return graphsvd.embed_graph(A, k, threads=options.threads, **settings).vectors

    methods = {
        "embed_graph": embed_graph,
        "smoothing_steps=0": partial(embed_graph, smoothing_steps=0),
    }
    for solver in options.solvers:
        estimator = SpectralEmbedding(k, affinity="precomputed", eigen_solver=solver, random_state=0)
        methods[f"SpectralEmbedding, {solver}"] = partial(estimator.fit_transform, A)
    print(f"{A.shape[0]:,} nodes, {sp.triu(A).nnz:,} edges, k = {k}")
    print("| method | seconds | mean NMI | lowest NMI |\n|---|---|---|---|")
    with threadpool_limits(options.threads), warnings.catch_warnings(action="ignore"):
        for name, embed in methods.items():
            print_measurement(name, embed, classes, clock)


if __name__ == "__main__":
    main()
