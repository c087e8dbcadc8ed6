"""The controls' measurements of one cell, each cached under the inputs that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from negcal_assets.config.study import Study
from negcal_assets.controls.cell import DEFAULT_K, METRIC_LABELS, ControlCell, SamplingContext
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.core.errors import InputError, format_unknown_name
from negcal_assets.genome import intervals
from negcal_assets.genome.sites import get_row_chromosomes
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages import cells, results
from negcal_assets.pipeline.stages.dataset_sources.peaks import load_sampling_target
from negcal_assets.pipeline.stages.reference import build_regions, get_reference
from negcal_assets.readers.expression import read_expressed_genes
from negcal_assets.stats.verdict import NULL_MODELS
from negcal_assets.storage.cache import StageOutput
from negcal_assets.storage.records import Record

_METRICS_SCHEMA = pa.schema(
    [*((label, pa.string()) for label in METRIC_LABELS), ("value", pa.float64())]
)


@dataclass(frozen=True)
class MeasurementJob:
    """The measurements to make on one cell.

    Attributes:
        arguments: The keyword arguments of `Control.measure_cell`, by control name.
        model_records: The records of each model's scores and predictors. The job carries them so
            that a worker never has to load a model.
        sibling_arms: The span arms other than `arm`.
        expression: The record of the cell line's expressed genes, if a control reads them.
    """

    dataset: str
    arm: str
    arguments: dict[str, dict[str, Any]]
    model_records: dict[str, tuple[Record, Record]]
    sibling_arms: tuple[str, ...]
    expression: Record | None

    def get_record_path(self, control_name: str) -> str:
        """Return the store path of that control's measurement of the cell."""
        return f"control_cells/{control_name}/{self.dataset}/{self.arm}"


def get_refit_k(study: Study) -> int:
    """Return the k of the study's first non-null k-mer model, or DEFAULT_K if it has none."""
    lengths = (spec.k for spec in study.model_specs.values() if f"kmer{spec.k}" not in NULL_MODELS)
    return next(filter(None, lengths), DEFAULT_K)


def create_job(
    context: StudyContext, dataset: str, arm: str, arguments: dict[str, dict[str, Any]]
) -> MeasurementJob:
    """Return the job that measures a cell for each control in `arguments`."""
    study_results, records = results.gather_results(context), _index_study_records(context)
    model_records = {}
    for model in context.study.model_specs:
        scores = records.get(f"scores/{model}/{dataset}/{arm}")
        if scores and (predictors := study_results.nested[dataset, arm, model]).ok:
            model_records[model] = scores, predictors
    sibling_arms = tuple(name for name in study_results.panel.span_arms if name != arm)
    expression = None
    if any("expression" in CONTROLS[name].dependencies for name in arguments):
        expression = build_expression(context, context.datasets[dataset].cell_line)
    return MeasurementJob(dataset, arm, arguments, model_records, sibling_arms, expression)


@memoize_per_context
def _index_study_records(context: StudyContext) -> dict[str, Record]:
    return {record.path: record for record in results.gather_results(context).records}


def get_expression_path(cell_line: str) -> str:
    """Return the store path of the cell line's expressed genes."""
    return f"expression/{quote(cell_line, safe='')}"


@memoize_per_context
def build_expression(context: StudyContext, cell_line: str) -> Record | None:
    """Return the record of the cell line's expressed genes, or None if it has no tables.

    Tables for a cell line that the study lacks are ignored, unless `cell_line` has none. The
    unknown name may then be a misspelling of it, so the record is a failure.
    """
    study = context.study
    cell_lines = dict.fromkeys(dataset.cell_line for dataset in context.datasets.values())
    tables_by_cell_line = study.expression or {}
    unknown_lines = []
    if cell_line not in tables_by_cell_line:
        unknown_lines = [name for name in tables_by_cell_line if name not in cell_lines]
        if not unknown_lines:
            return None
    locations = tables_by_cell_line.get(cell_line, [])

    def compute() -> StageOutput:
        if unknown_lines:
            message = format_unknown_name("cell line", unknown_lines[0], cell_lines)
            raise InputError(f"expression: {message}")
        paths = [context.get_local_path(location) for location in locations]
        genes = read_expressed_genes(context.get_local_path(study.annotation), paths, study.min_tpm)
        return StageOutput(pa.Table.from_pandas(genes, preserve_index=False), {"genes": len(genes)})

    return context.cache.get_or_compute(
        get_expression_path(cell_line),
        compute,
        inputs=[build_regions(context)],
        files={f"table {number}": location for number, location in enumerate(locations, 1)},
        settings={**study.get_values("min_tpm"), "other_cell_lines": unknown_lines},
        feeds_results=False,
    )


def build_measurements(context: StudyContext, job: MeasurementJob) -> dict[str, Record]:
    """Return the record of each of the job's measurements, by control name.

    The cell is loaded at most once, and only if a measurement is stale.
    """
    get_cell, records = cache(partial(load_cell, context, job)), {}
    for name in job.arguments:
        records[name] = _build_measurement(context, job, name, get_cell)
        context.report_progress(len(records) / len(job.arguments))
    return records


def _build_measurement(
    context: StudyContext, job: MeasurementJob, name: str, get_cell: Callable[[], ControlCell]
) -> Record:
    control, arguments, k = CONTROLS[name], job.arguments[name], get_refit_k(context.study)
    arms = [job.arm, *(job.sibling_arms if "siblings" in control.dependencies else ())]
    upstream = [
        build_stage(context, job.dataset, arm)
        for arm in arms
        for build_stage in (cells.build_negatives, cells.build_folds)
    ]
    settings = {**context.study.get_values(*control.settings), **arguments, "k": k}
    if "genome" in control.dependencies:  # these keys cover every input of the cell's sampling
        settings["drawn_from"] = [record.key for record in upstream]
    for model, model_records in job.model_records.items():
        if "models" in control.dependencies or model == f"kmer{k}":
            upstream += model_records
    if "expression" in control.dependencies and job.expression:
        upstream.append(job.expression)

    def compute() -> StageOutput:
        assert control.measure_cell is not None
        metrics = control.measure_cell(get_cell(), **arguments)
        rows = [(*labels, float(value)) for labels, value in metrics.items()]
        columns = zip(*rows, strict=True) if rows else [()] * len(_METRICS_SCHEMA)
        return StageOutput(pa.table(list(map(list, columns)), schema=_METRICS_SCHEMA))

    return context.cache.get_or_compute(
        job.get_record_path(name),
        compute,
        version=str(control.version),
        inputs=upstream,
        settings=settings,
        feeds_results=False,
    )


def load_cell(context: StudyContext, job: MeasurementJob) -> ControlCell:
    """Load the job's cell from the store, with the dependencies of all of the job's controls."""

    def load_columns(record: Record) -> dict[str, np.ndarray]:
        table = context.cache.load_table(record)
        return {name: table[name].to_numpy() for name in table.column_names}

    def load_sampling_context() -> SamplingContext:
        peak_windows = context.cache.load_table(cells.build_windows(context, job.dataset))
        target = load_sampling_target(context, job.dataset, job.arm)
        return SamplingContext(context.study.protocols[job.arm], target, peak_windows)

    reads_siblings = any("siblings" in CONTROLS[name].dependencies for name in job.arguments)
    return ControlCell(
        job.dataset,
        job.arm,
        cells.load_windows_table(context, job.dataset, job.arm),
        context.study,
        get_refit_k(context.study),
        scores={
            model: np.column_stack(list(load_columns(record).values()))
            for model, (record, _) in job.model_records.items()
        },
        predictors={
            model: load_columns(record) for model, (_, record) in job.model_records.items()
        },
        ranked_models={
            model
            for model, (_, record) in job.model_records.items()
            if record.metadata.get("uses_ranks")
        },
        sibling_windows={
            arm: cells.load_windows_table(context, job.dataset, arm)
            for arm in (job.sibling_arms if reads_siblings else ())
        },
        load_sampling_context=load_sampling_context if job.arm in context.study.protocols else None,
        expressed_intervals=_load_expressed_intervals(context, job.expression),
    )


def _load_expressed_intervals(
    context: StudyContext, expression: Record | None
) -> tuple[np.ndarray, ...] | None:
    """Return the merged intervals of the expressed genes on the plus and on the minus strand."""
    if expression is None or not expression.ok:
        return None
    genes, genome = context.cache.load_table(expression), get_reference(context).genome
    chromosomes, is_minus = get_row_chromosomes(genes, genome), genes["minus"].to_numpy()
    offsets = genome.offsets[chromosomes]
    starts, ends = (genes[column].to_numpy() + offsets for column in ("start", "end"))
    masks = ((chromosomes >= 0) & is_on_strand for is_on_strand in (~is_minus, is_minus))
    return tuple(intervals.merge_intervals(starts[mask], ends[mask]) for mask in masks)
