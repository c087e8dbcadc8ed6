"""`negcal verify`."""

import sys
from pathlib import Path

import click

from negcal_assets.commands.arguments import run_directory_argument, worker_count_option
from negcal_assets.core.errors import EXIT_FAILURE


@click.command(
    "verify",
    help="Recompute a run's results from its stored evidence. Works offline, and changes nothing.",
)
@run_directory_argument
@click.option(
    "--sample",
    "sample_size",
    type=click.IntRange(min=1),
    default=2,
    help="The number of cells of each arm to rebuild from sequence. Default: 2.",
)
@worker_count_option
def verify_run(run_directory: Path, sample_size: int, worker_count: int | None) -> None:
    from negcal_assets.pipeline.workers import WorkerPool
    from negcal_assets.verification.suite import format_check_results, run_checks

    with WorkerPool(worker_count) as workers:
        check_results = run_checks(run_directory, workers, sample_size)
    click.echo(format_check_results(check_results))
    sys.exit(EXIT_FAILURE if any(result.failed for result in check_results.values()) else 0)
