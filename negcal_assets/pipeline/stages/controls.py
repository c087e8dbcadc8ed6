"""The study's control tables: built from its stored cells, and published in `results/controls/`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from negcal_assets.controls.base import ControlInputs
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.core.files import compute_digest
from negcal_assets.core.tsv import format_tsv
from negcal_assets.pipeline.context import StudyContext, get_if_cached, memoize_per_context
from negcal_assets.pipeline.stages import results, scoring
from negcal_assets.pipeline.stages.control_cells import (
    MeasurementJob,
    build_measurements,
    create_job,
    get_expression_path,
)
from negcal_assets.pipeline.workers import ProgressCallback, WorkerPool
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import FAILED, OK, SKIPPED, Record
from negcal_assets.storage.run_directory import (
    RESULTS_DIRECTORY,
    add_result_file,
    are_results_published,
    list_result_files,
)

INDEX_FILE = "controls/index.tsv"
NOT_ALLOWED = "not allowed"  # the status of a skipped control in INDEX_FILE
TABLE_VERSION = 2  # of the code that all tables share. It is not in the measurements' keys.
# The panel's columns that a control may read. They are hashed into every table's cache key, so
# changing this list would make the tables of stored runs stale.
_PANEL_COLUMNS = [
    *("dataset", "protein", "cell_line", "arm", "model", "estimator", "pairs"),
    *("composition_auroc", "model_auroc", "combined_auroc", "contribution"),
]


def build_controls(
    context: StudyContext,
    workers: WorkerPool,
    names: Sequence[str],
    progress: ProgressCallback = lambda fraction: None,
) -> dict[str, Record]:
    """Bring the controls in `names` up to date, retrying their failures, and publish them.

    Returns:
        The record of each control's table, by name.
    """
    results.build_spans(context)
    _delete_failed_records(context, names)
    reader = context.as_read_only()
    _publish_controls(reader)  # removes stale tables first, in case this run is interrupted
    jobs = _list_stale_jobs(context, reader, names)
    for _ in workers.map_unordered(context, build_measurements, [(job,) for job in jobs], progress):
        pass
    records = {name: _build_control_table(context, name) for name in names}
    _publish_controls(reader)
    progress(1)
    return records


def get_control_records(reader: StudyContext) -> dict[str, Record]:
    """Return the record of each of the study's controls by name. A stale one is NOT_BUILT."""
    not_built = Record("", results.NOT_BUILT, "it has not been run on the study as it now is")
    return {
        name: get_if_cached(reader, _build_control_table, name) or not_built
        for name in reader.study.controls
    }


def format_control_files(reader: StudyContext) -> dict[str, bytes]:
    """Return the content of each current control table and of the index, by path in `results/`."""
    tables = {
        f"controls/{name}.tsv": reader.cache.load_table(record).to_pandas()
        for name, record in get_control_records(reader).items()
        if record.ok
    }
    if reader.study.controls:
        tables[INDEX_FILE] = _build_index(reader)
    return {file_name: format_tsv(table).encode() for file_name, table in tables.items()}


def has_failed_control(reader: StudyContext) -> bool:
    """Return whether any of the study's controls has failed or is not built."""
    return any(
        record.status not in (OK, SKIPPED) for record in get_control_records(reader).values()
    )


def are_controls_published(reader: StudyContext) -> bool:
    """Return whether every control is built or skipped, and `results/` has its current table."""
    if has_failed_control(reader):
        return False
    digests = {name: compute_digest(data) for name, data in format_control_files(reader).items()}
    return are_results_published(reader.run_directory, digests)


def summarize_controls(reader: StudyContext) -> Iterator[str]:
    """Yield one line for the controls that ran, and one for each reason why others did not."""
    for (status, reason), rows in _build_index(reader).groupby(["status", "reason"], sort=False):
        names = ", ".join(rows.control)
        if status == OK:
            yield f"Controls, in {RESULTS_DIRECTORY}/controls: {names}"
        elif status == NOT_ALLOWED:
            yield f"Controls that the data do not allow: {names}: {reason}"
        else:
            yield f"{status.upper()} controls: {names}: {reason}"


@memoize_per_context
def _get_skip_reason(context: StudyContext, name: str) -> str:
    panel = results.gather_results(context).panel
    if CONTROLS[name].measure_cell and (panel.table.estimator == "held_out").any():
        return "it needs cross-validated cells, and this benchmark has a train/test split"
    return CONTROLS[name].get_skip_reason(panel, context.study.protocols)


@memoize_per_context
def _plan_jobs(context: StudyContext, name: str) -> list[MeasurementJob]:
    """Return a job for each cell that the control measures. A skipped control has none."""
    control, panel = CONTROLS[name], results.gather_results(context).panel
    if control.measure_cell is None or _get_skip_reason(context, name):
        return []
    plan = control.plan_cells(
        ControlInputs(panel, protocols=context.study.protocols), context.study
    )
    return [
        create_job(context, *cell, {name: arguments})
        for cell, arguments in sorted(plan.items())
        if scoring.get_scorable_folds(context, *cell).ok
    ]


def _list_stale_jobs(
    context: StudyContext, reader: StudyContext, names: Sequence[str]
) -> list[MeasurementJob]:
    """Return the controls' stale measurements, merged into one job per cell, costliest first."""
    jobs_by_cell: dict[tuple[str, str], MeasurementJob] = {}
    for job in (job for name in names for job in _plan_jobs(context, name)):
        if get_if_cached(reader, build_measurements, job) is None:
            merged = jobs_by_cell.get((job.dataset, job.arm), job)
            jobs_by_cell[job.dataset, job.arm] = replace(
                job,
                arguments=merged.arguments | job.arguments,
                expression=merged.expression or job.expression,
            )

    def estimate_cost(job: MeasurementJob) -> int:
        pair_count = scoring.get_scorable_folds(context, job.dataset, job.arm).metadata["pairs"]
        return pair_count * len(job.arguments)

    return sorted(jobs_by_cell.values(), key=estimate_cost, reverse=True)


@memoize_per_context
def _build_control_table(context: StudyContext, name: str) -> Record:
    """Return the table's record: skipped if a precondition fails, and failed if any cell failed."""
    control, study, path = CONTROLS[name], context.study, f"controls/{name}"
    panel = results.gather_results(context).panel
    if reason := _get_skip_reason(context, name):
        return Record(path, SKIPPED, reason)
    jobs = _plan_jobs(context, name)
    records = [build_measurements(context, job)[name] for job in jobs]
    for job, record in zip(jobs, records, strict=True):
        if not record.ok:
            # A record without a key repeats an upstream failure, which is not this cell's own.
            cell_prefix = f"{job.dataset} {job.arm}: " if record.key else ""
            return Record(path, FAILED, cell_prefix + record.reason)

    def compute() -> StageOutput:
        inputs = ControlInputs(panel, protocols=study.protocols)
        if jobs:
            inputs = replace(inputs, measurements=_load_measurements(context, jobs, records))
        with threadpool_limits(1, "blas"):
            table = control.build_table(inputs)
        if study.simulated:
            table["note"] = [f"{note}; simulated data".removeprefix("; ") for note in table.note]
        return StageOutput(pa.Table.from_pandas(table), {"rows": len(table), "cells": len(jobs)})

    return context.cache.get_or_compute(
        path,
        compute,
        version=f"{TABLE_VERSION}.{control.version}",
        inputs=records,
        settings={
            **study.get_values("bootstrap_draws", "simulated"),
            "span_arms": panel.span_arms,
            "panel": _compute_panel_digest(context),
        },
        feeds_results=False,
    )


def _load_measurements(
    context: StudyContext, jobs: Sequence[MeasurementJob], records: Sequence[Record]
) -> pd.DataFrame:
    """Concatenate the tables of `records`, each prefixed with its job's `dataset` and `arm`."""
    tables = [context.cache.load_table(record) for record in records]
    cells = pd.DataFrame([(job.dataset, job.arm) for job in jobs], columns=["dataset", "arm"])
    cells = cells.loc[cells.index.repeat([len(table) for table in tables])]
    return cells.reset_index(drop=True).join(pa.concat_tables(tables).to_pandas())


@memoize_per_context
def _compute_panel_digest(context: StudyContext) -> str:
    table = results.gather_results(context).panel.table
    return compute_digest(table[_PANEL_COLUMNS].to_csv())


def _delete_failed_records(context: StudyContext, names: Sequence[str]) -> None:
    """Retry only the controls. `retry_failures` would also retry the study's own failed cells."""

    def delete_if_failed(path: str) -> None:
        if (record := context.cache.store.load_record(path)) and record.failed:
            context.cache.store.delete_record(path)

    # These go first, because planning a job memoizes its expression record.
    for cell_line in {dataset.cell_line for dataset in context.datasets.values()}:
        delete_if_failed(get_expression_path(cell_line))
    for name in names:
        delete_if_failed(f"controls/{name}")
        for job in _plan_jobs(context, name):
            delete_if_failed(job.get_record_path(name))


def _build_index(reader: StudyContext) -> pd.DataFrame:
    rows = [
        (
            name,
            NOT_ALLOWED if record.status == SKIPPED else record.status,
            record.reason,
            CONTROLS[name].description,
        )
        for name, record in get_control_records(reader).items()
    ]
    return pd.DataFrame(rows, columns=["control", "status", "reason", "description"])


def _publish_controls(reader: StudyContext) -> None:
    """Write the current control files to `results/`, and delete every other control file."""
    files = format_control_files(reader)
    results_directory = reader.run_directory / RESULTS_DIRECTORY
    for name in list_result_files(results_directory):
        if name.startswith("controls/") and name not in files:
            (results_directory / name).unlink(missing_ok=True)
    for name, data in files.items():
        add_result_file(reader.run_directory, name, data)
