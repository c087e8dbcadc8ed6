"""`negcal explain`."""

from pathlib import Path

import click

from negcal_assets.commands.arguments import run_directory_argument, validate_cell_options


@click.command("explain", help="Where a number came from, and why it last changed.")
@run_directory_argument
@click.option("--dataset", required=True)
@click.option("--arm", required=True)
def explain_result(run_directory: Path, dataset: str, arm: str) -> None:
    from negcal_assets.pipeline.context import StudyContext
    from negcal_assets.report.explain import explain_cell

    reader = StudyContext(run_directory)
    validate_cell_options(run_directory, reader, dataset, arm)
    click.echo(explain_cell(reader, dataset, arm))
