"""Time the README's first command with a warm kernel cache, against a script that calls SciPy's `svds` on that file.

The two processes alternate, and the medians are reported. The SciPy script applies no weighting.

Usage: python scripts/time_startup.py [RUN_COUNT]
"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
MATRIX_PATH = "datasets/kjv_cooccurrence.npz"
SCIPY_SCRIPT = f"""
from scipy.sparse import load_npz
from scipy.sparse.linalg import svds

print(svds(load_npz("{MATRIX_PATH}").astype(float), 10)[1])
"""
COMMANDS = {
    "graphsvd": [sys.executable, "-m", "graphsvd", "svd", MATRIX_PATH, "-k", "10", "--weight", "ppmi"],
    "SciPy": [sys.executable, "-c", SCIPY_SCRIPT],
}


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(command: list[str]) -> tuple[float, float]:
    """Return the wall-clock seconds and the CPU seconds of one run."""
    start, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - start, get_child_cpu_seconds() - start_cpu_seconds


def main() -> None:
    run_count = int(sys.argv[1]) if len(sys.argv) > 1 else 11
    for command in COMMANDS.values():
        time_command(command)  # This compiles the kernels and the bytecode.
    runs = [{name: time_command(command) for name, command in COMMANDS.items()} for _ in range(run_count)]
    for index, clock in enumerate(("wall-clock time", "CPU time")):
        medians = {name: statistics.median(run[name][index] for run in runs) for name in COMMANDS}
        times = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in medians.items())
        print(f"{clock}: {times}, ratio {medians['graphsvd'] / medians['SciPy']:.2f}")


if __name__ == "__main__":
    main()
