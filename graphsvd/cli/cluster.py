"""Run a command's solve on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphsvd.cli import options
from graphsvd.errors import InputError, require_extra

if TYPE_CHECKING:
    from graphsvd.inputs.sources import Source

CONNECT_TIMEOUT_SECONDS = 10

cluster_options = options.combine_decorators(
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Solve on this Dask cluster, whose workers can read the .graph directory.",
    ),
    click.option("--workers", type=click.IntRange(1), help="Solve on this many local Dask workers."),
)


@contextmanager
def distribute_source(
    source: "Source", files: Sequence[Path], scheduler: str | None, workers: int | None, threads: int | None
) -> Iterator["Source"]:
    """Yield the source as shards on a cluster if `scheduler` or `workers` is given, and otherwise unchanged."""
    if not (scheduler or workers):
        yield source
        return
    from graphsvd.backends.cpu.runtime.threads import get_thread_count
    from graphsvd.formats import graph_directory
    from graphsvd.inputs.resolution import is_graph_directory

    if scheduler and workers:
        raise InputError("pass --scheduler or --workers, not both")
    if not is_graph_directory(files[0]):
        raise InputError(f"a cluster reads a saved graph: run `graphsvd convert {files[0]} OUT.graph` first")
    with require_extra("dask"):
        from graphsvd.backends.dask.cluster import ShardedMatrix
        from graphsvd.cli import local_workers

    if workers:
        threads_per_worker = max(1, (threads or get_thread_count()) // workers)
        cluster_context = local_workers.run_local_cluster(workers, threads_per_worker)
    else:
        cluster_context = _connect_to_scheduler(scheduler)
    with cluster_context:
        row_reader = graph_directory.create_row_reader(files[0])
        yield source.with_matrix(ShardedMatrix.from_saved_graph(source.build_graph(), row_reader))


def _connect_to_scheduler(address: str | None) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
