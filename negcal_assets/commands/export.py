"""`negcal export`."""

from pathlib import Path

import click

from negcal_assets.commands.arguments import (
    PATH_TYPE,
    run_directory_argument,
    validate_cell_options,
)
from negcal_assets.commands.output import print_note
from negcal_assets.core.formatting import format_count


@click.command("export", help="A run's positives and negatives, with stable ids and folds.")
@run_directory_argument
@click.option("--dataset", help="With --arm: print that cell.")
@click.option("--arm")
@click.option("--format", "file_format", type=click.Choice(["tsv", "bed", "fasta"]), default="tsv")
@click.option(
    "--to", "output_directory", type=PATH_TYPE, help="Write every cell to this directory."
)
@click.option("--plan", is_flag=True, help="With --to: also list the jobs that cross-fit a model.")
def export_windows(
    run_directory: Path,
    dataset: str | None,
    arm: str | None,
    file_format: str,
    output_directory: Path | None,
    plan: bool,
) -> None:
    from negcal_assets.pipeline.context import StudyContext
    from negcal_assets.pipeline.export import export_cells, format_cell

    reader = StudyContext(run_directory)
    validate_cell_options(run_directory, reader, dataset, arm)
    if reader.study.simulated:
        print_note("These windows are simulated.")
    if output_directory:
        datasets = [dataset] if dataset else sorted(reader.datasets)
        arms = [arm] if arm else reader.study.arms
        cell_count, skip_messages = export_cells(
            reader, datasets, arms, output_directory, file_format, plan=plan
        )
        for message in skip_messages:
            print_note(f"Not written: {message}")
        index_path = output_directory / "cells.tsv"
        print_note(f"Wrote {format_count(cell_count, 'cell')}, listed in {index_path}.")
    elif dataset and arm and not plan:
        click.echo(format_cell(reader, dataset, arm, file_format), nl=False)
    else:
        raise click.UsageError("Pass --dataset and --arm, or --to DIRECTORY. --plan needs --to.")
