"""Facts about a matrix that help to plan a solve."""

import numpy as np

from graphsvd.inputs import arguments
from graphsvd.inputs.sources import Source
from graphsvd.solvers import singular_values

QUANTILES = {"least": 0, "median": 0.5, "90%": 0.9, "99%": 0.99, "most": 1}


def summarise_degrees(source: Source) -> dict[str, dict[str, float]]:
    """Return statistics of the number of entries in the rows and in the columns."""
    return {
        axis_name: {"empty": int((counts == 0).sum()), "mean": float(counts.mean())}
        | {name: int(np.quantile(counts, quantile, method="nearest")) for name, quantile in QUANTILES.items()}
        for axis_name, counts in zip(("rows", "columns"), source.compute_degrees(), strict=True)
    }


def estimate_memory(source: Source, k: int) -> dict[str, int]:
    """Return the private bytes of the process at the peak of `svd`, by the estimate that `svd` itself checks."""
    k = arguments.check_rank(k, source.shape)
    parts = source.estimate_memory(singular_values.create_memory_model(source, k), (k, k))
    return parts | {"total": sum(parts.values())}
