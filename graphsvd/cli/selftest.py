from dataclasses import asdict

import click

from graphsvd.cli import display, options
from graphsvd.cli.solving import device_option


@click.command()
@device_option
@options.threads
@options.as_json
def selftest(device: str, threads: int | None, as_json: bool) -> None:
    """Check the solvers against LAPACK."""
    from graphsvd.bench import cuda
    from graphsvd.bench.selftest import run_checks

    display.announce_compilation()
    checks = run_checks(threads, device)
    gpu = cuda.describe_device() if device == "cuda" else None
    failure_count = sum(not check.passed for check in checks)
    if as_json:
        records = [asdict(check) | {"passed": check.passed} for check in checks]
        display.print_json({"passed": not failure_count, "checks": records, "gpu": gpu})
    else:
        rows = [
            (check.matrix, check.solver, f"{check.error:.1e}", f"{check.limit:.0e}", "ok" if check.passed else "FAILED")
            for check in checks
        ]
        display.print_table(["matrix", "solver", "error", "limit", ""], rows, left=2)
        location = f" on {gpu['name']}" if gpu else ""
        click.echo(f"{len(checks) - failure_count} of {len(checks)} checks passed{location}")
    if failure_count:
        raise click.ClickException(f"{failure_count} checks failed")
