"""The `spans` asset, which aggregates the cells and publishes the study's result tables."""

import base64
from collections.abc import Iterator
from itertools import product
from typing import Any

import dagster as dg

from negcal_assets.core.verdict import Verdict
from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.specs import define_step
from negcal_assets.defs.resources import open_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.execution import build_cells, get_model_group
from negcal_assets.pipeline.stage_table import ROLL_UP_GATE
from negcal_assets.pipeline.stages.results import StudyResults, gather_results
from negcal_assets.pipeline.steps import PlannedStep
from negcal_assets.pipeline.workers import WorkerPool
from negcal_assets.report import publishing
from negcal_assets.report.study_summary import format_study_summary
from negcal_assets.report.tables import build_spans_table

MAIN_FIGURE_FILE = "main.png"
TABLE_COLUMN_COUNT = 3  # the UI's panel is narrow, and the summary has the notes


def define_spans_asset(step: PlannedStep) -> dg.AssetsDefinition:
    (asset,) = step.assets

    @define_step(step, can_subset=False)
    def materialize_spans(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with open_study(context, retry_failures=False) as (study_context, workers):
            study = study_context.study
            publishing.preload_matplotlib(workers)
            cells = list(product(study_context.datasets, study.arms))
            kmer_group = get_model_group(study, prefix=None)
            list(build_cells(study_context, workers, kmer_group, cells))
            records = [asset.stage.run(study_context)]
            results = gather_results(study_context)
            metadata = {
                "spans": _create_table_metadata(results),
                **_embed_main_figure(study_context, workers),
                **_summarize_results(results),
                **events.build_metadata(records, study),
            }
            roll_up = _evaluate_roll_up_gate(results, len(cells))
            yield events.create_materialize_result(asset, records, metadata, [roll_up])

    return materialize_spans


def _evaluate_roll_up_gate(results: StudyResults, cell_count: int) -> dg.AssetCheckResult:
    failures = [" ".join(row) for row in results.failures.itertuples(index=False)]
    return dg.AssetCheckResult(
        check_name=ROLL_UP_GATE,
        passed=not failures,
        description="\n".join(failures) or None,
        metadata={"cells": cell_count, "failures": len(failures)},
    )


def _create_table_metadata(results: StudyResults) -> dg.MetadataValue:
    table = build_spans_table(results.spans)
    header = table.header[:TABLE_COLUMN_COUNT]
    rows = [dg.TableRecord(dict(zip(header, row, strict=False))) for row in table.rows]
    return dg.MetadataValue.table(rows, dg.TableSchema([dg.TableColumn(name) for name in header]))


def _embed_main_figure(study_context: StudyContext, workers: WorkerPool) -> dict[str, Any]:
    """Return nothing if the figure cannot be drawn: that fails the report, not the tables."""
    figure_files = publishing.build_figures(study_context, workers).metadata.get("files", ())
    if f"{publishing.FIGURES_DIRECTORY}/{MAIN_FIGURE_FILE}" not in figure_files:
        return {}
    png = publishing.get_figure_path(study_context, MAIN_FIGURE_FILE).read_bytes()
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return {"main figure": dg.MetadataValue.md(f"![main figure]({url})")}


def _summarize_results(results: StudyResults) -> dict[str, Any]:
    spans = results.spans[
        results.spans.span.notna() & (results.spans.low_arm_verdict == Verdict.GAIN)
    ]
    return {
        "datasets in the panel": len(results.panel.datasets),
        **{f"{row.model} {row.estimator} span": round(row.span, 4) for row in spans.itertuples()},
        "summary": dg.MetadataValue.md(f"```\n{format_study_summary(results)}\n```"),
    }
