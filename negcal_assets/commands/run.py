"""`negcal run`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from negcal_assets.commands.arguments import PATH_TYPE, overrides_option, worker_count_option
from negcal_assets.commands.cluster import update_on_cluster
from negcal_assets.commands.output import print_note
from negcal_assets.core.errors import EXIT_BAD_INPUT, EXIT_FAILURE, InputError
from negcal_assets.core.progress import show_progress_bars

if TYPE_CHECKING:
    from negcal_assets.config.study import Study
    from negcal_assets.pipeline.context import StudyContext
    from negcal_assets.pipeline.stages.results import StudyResults


@click.command(
    "run",
    help="Run a study, or bring it up to date.\n\n"
    "STUDY is a YAML file, `demo` (simulated), `paper` (its 95 ENCODE files) or `encode` (every "
    "released experiment). Only what has changed is recomputed.",
)
@click.argument("arguments", metavar="[STUDY]...", nargs=-1)
@click.option(
    "--out",
    "run_directory",
    type=PATH_TYPE,
    required=True,
    help="The run directory: new, empty, or that of an earlier run.",
)
@click.option("--peaks", type=PATH_TYPE, multiple=True, help="BED files, instead of a study file.")
@click.option("--genome", help="With --peaks: FASTA or 2bit.")
@click.option("--annotation", help="With --peaks: GTF or GFF3.")
@click.option("--protein", help="With --peaks: the protein, if all files are of one.")
@overrides_option
@worker_count_option
@click.option("--cluster", "uses_cluster", is_flag=True, help="Compute on the cluster's workers.")
@click.option(
    "--set-up",
    "set_up_only",
    is_flag=True,
    help="Create the run directory and download the inputs, but compute nothing.",
)
def run_study(
    arguments: tuple[str, ...],
    run_directory: Path,
    peaks: tuple[Path, ...],
    genome: str | None,
    annotation: str | None,
    protein: str | None,
    overrides: tuple[str, ...],
    worker_count: int | None,
    uses_cluster: bool,
    set_up_only: bool,
) -> None:
    from negcal_assets.pipeline.context import StudyContext
    from negcal_assets.pipeline.releases import list_releases
    from negcal_assets.pipeline.stages.controls import summarize_controls
    from negcal_assets.pipeline.stages.results import gather_results
    from negcal_assets.pipeline.study_setup import create_demo_study, load_named_study, set_up_study
    from negcal_assets.report.study_summary import format_study_summary
    from negcal_assets.storage.locks import acquire_write_lock
    from negcal_assets.storage.run_directory import (
        REPORT_FILE,
        RESULTS_DIRECTORY,
        initialize_run_directory,
    )

    study = None  # the demo is created later, as its inputs are written to the run directory
    if peaks:  # with `--peaks *.bed`, the shell makes every file but the first an argument
        peak_paths = [*peaks, *map(Path, arguments)]
        study = _create_study_from_peaks(peak_paths, genome, annotation, protein, overrides)
    elif len(arguments) != 1 or genome or annotation or protein:
        raise click.UsageError("Pass one STUDY, or --peaks with --genome and --annotation.")
    elif arguments != ("demo",):
        study = load_named_study(arguments[0], overrides)
    initialize_run_directory(run_directory)
    with acquire_write_lock(run_directory):
        study = study or create_demo_study(run_directory, overrides)
        with show_progress_bars() as report_progress:
            set_up_study(run_directory, study, report_progress)
        if set_up_only:
            print_note(f"{run_directory} is set up. Nothing was computed.")
            return
        if uses_cluster:
            update_on_cluster(run_directory.resolve())
            reader = StudyContext(run_directory)
        else:
            reader = _update_locally(run_directory.resolve(), worker_count)
        results = gather_results(reader)
        click.echo(format_study_summary(results))
        if control_lines := list(summarize_controls(results.context)):
            click.echo("\n" + "\n".join(control_lines))
    print_note(f"\nReport: {run_directory / REPORT_FILE}")
    print_note(f"Tables: {run_directory / RESULTS_DIRECTORY}")
    if releases := list_releases(run_directory):
        print_note(f"Latest release: {releases[-1]}")
    if not uses_cluster:
        print_note(f"The graph: negcal ui {shlex.quote(str(run_directory))}")
    sys.exit(_get_exit_status(results))


def _create_study_from_peaks(
    peak_paths: list[Path],
    genome: str | None,
    annotation: str | None,
    protein: str | None,
    overrides: tuple[str, ...],
) -> Study:
    from negcal_assets.config.datasets import infer_datasets_from_files
    from negcal_assets.config.study import parse_study

    if not (genome and annotation):
        raise InputError("--peaks needs both --genome and --annotation.")
    datasets = infer_datasets_from_files(peak_paths, protein)
    for dataset in datasets:
        print_note(f"{dataset.dataset}: protein {dataset.protein}, cell line {dataset.cell_line}")
    fields: dict[str, Any] = {
        "genome": genome,
        "annotation": annotation,
        "datasets": [dataset.to_dict() for dataset in datasets],
    }
    return parse_study(fields, Path.cwd(), overrides, "the command")


def _update_locally(run_directory: Path, worker_count: int | None) -> StudyContext:
    """Bring the run up to date, and return a reader. Dagster is imported only if work is due."""
    from negcal_assets.commands.dagster_home import is_recorded, mark_recorded, prepare_dagster_home
    from negcal_assets.pipeline.context import StudyContext
    from negcal_assets.pipeline.stages import inputs
    from negcal_assets.pipeline.stages.reference import start_reference_preparation
    from negcal_assets.pipeline.workers import WorkerPool

    reader = StudyContext(run_directory, is_strict=True)
    for spec in reader.study.model_specs.values():
        if not spec.is_supplied:
            spec.build()  # rejects invalid model options before any cell is built
    if is_recorded(reader):
        print_note("Nothing has changed since the last run.")
        return reader
    with WorkerPool(worker_count) as workers, show_progress_bars() as report_progress:
        report_progress("reference", 0)
        start_reference_preparation(StudyContext(run_directory, can_build=True), workers)
        import dagster as dg  # takes seconds, during which the workers prepare the reference

        from negcal_assets.defs.resources import RunDirectoryResource
        from negcal_assets.defs.update import update_study

        with dg.DagsterInstance.from_config(str(prepare_dagster_home(run_directory))) as instance:
            workers.wait_for_background_jobs()
            inputs.build_fold_map(StudyContext(run_directory, can_build=True, retry_failures=True))
            report_progress("reference", 1)
            update_study(RunDirectoryResource(run_directory, workers, report_progress), instance)
    reader = StudyContext(run_directory)
    mark_recorded(reader)
    return reader


def _get_exit_status(results: StudyResults) -> int:
    from negcal_assets.pipeline.stages import cells, controls

    reader = results.context
    windows_records = (cells.build_windows(reader, dataset) for dataset in reader.datasets)
    if all(record.metadata.get("bad_input") for record in windows_records):
        return EXIT_BAD_INPUT
    if reader.study.model_specs:
        has_results = len(results.nested_auroc) > 0
    else:
        has_results = any(cells.build_folds(reader, *cell).ok for cell in results.cells)
    if len(results.failures) or not has_results or controls.has_failed_control(reader):
        return EXIT_FAILURE
    return 0
