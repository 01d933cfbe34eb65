"""Time the ratings models, each run in a fresh process, and compare with another checkout if one is given.

python scripts/time_ratings.py [--against CHECKOUT] [--workload ratings:4M] [--gowalla DIRECTORY] [--predict]

The timed work is `recommend`, including tuning, and ten items for every user. With --gowalla, single queries on that
model are timed too. DIRECTORY is that of LightGCN's PyTorch repository.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import graphsvd

THIS_CHECKOUT = Path(__file__).resolve().parent.parent
# A fit on every WARM_UP_STRIDE-th user loads or compiles the kernels.
WARM_UP_STRIDE = 50
QUERY_COUNT = 500
GOWALLA_USER_COUNT = 29_858


def time_call(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    """Return the wall-clock seconds and the result."""
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def fit_and_rank(A: Any) -> Any:
    model = graphsvd.recommend(A)
    if sum(len(batch.users) for batch in model.top_all(10)) != A.shape[0]:
        sys.exit("some users got no list")
    return model


def measure_task(task: str, matrix_path: Path) -> None:
    """Print the figures as JSON. This runs in the child process, which imports the checkout that is being timed."""
    A, run_task = sp.load_npz(matrix_path), fit_and_rank if task == "recommend" else graphsvd.predict
    run_task(A[::WARM_UP_STRIDE])
    cpu_start = time.process_time()
    seconds, model = time_call(run_task, A)
    cpu_seconds = time.process_time() - cpu_start
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    figures = {"seconds": seconds, "CPU seconds": cpu_seconds, "peak GiB": peak_gib, "k": model.k}
    print(json.dumps({"package": graphsvd.__file__} | figures))


def run_in_subprocess(task: str, matrix_path: Path, checkout: Path, cache_directory: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    if checkout != THIS_CHECKOUT:  # Write no files into the other checkout.
        environment |= {"NUMBA_CACHE_DIR": str(cache_directory), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, __file__, "--child", task, str(matrix_path)]
    figures = json.loads(subprocess.check_output(command, env=environment))
    if not Path(figures.pop("package")).is_relative_to(checkout):
        sys.exit(f"graphsvd was not imported from {checkout}")
    print(f"{task}, {checkout}:", ", ".join(f"{name} {value:.3g}" for name, value in figures.items()), flush=True)
    return figures


def time_queries(directory: Path) -> None:
    A = sp.load_npz(directory / "s_adj_mat.npz").tocsr()[:GOWALLA_USER_COUNT, GOWALLA_USER_COUNT:].sign()
    fit_seconds, model = time_call(graphsvd.recommend, A)
    model.top(0)
    users = np.random.default_rng(0).choice(A.shape[0], QUERY_COUNT).tolist()
    median_ms, p99_ms = 1000 * np.quantile([time_call(model.top, user)[0] for user in users], [0.5, 0.99])
    print(f"Gowalla: fitted in {fit_seconds:.1f} s, k = {model.k}")
    print(f"one query: {median_ms:.2f} ms, and 99% take under {p99_ms:.2f} ms")
    update_seconds, _ = time_call(lambda: model.update([(0, 1), (A.shape[0], A.shape[1])]).top(0))
    print(f"an update with a new user and a new item, and the next query: {update_seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--workload", default="ratings")
    parser.add_argument("--gowalla", type=Path, metavar="DIRECTORY")
    parser.add_argument("--predict", action="store_true", help="time `predict` instead")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        measure_task(args.child[0], Path(args.child[1]))
        return

    from graphsvd.bench import workloads

    task = "predict" if args.predict else "recommend"
    with tempfile.TemporaryDirectory() as directory:
        matrix_path = Path(directory, "ratings.npz")
        sp.save_npz(matrix_path, workloads.build_workload(args.workload), compressed=False)
        ours = run_in_subprocess(task, matrix_path, THIS_CHECKOUT, Path(directory))
        if args.against:
            theirs = run_in_subprocess(task, matrix_path, args.against.resolve(), Path(directory))
            for name in "seconds", "CPU seconds":
                print(f"this checkout takes {ours[name] / theirs[name]:.2f} times the {name}", flush=True)
    if args.gowalla:
        time_queries(args.gowalla)


if __name__ == "__main__":
    main()
