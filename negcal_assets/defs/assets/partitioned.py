"""The partitioned assets. A step builds a range of partitions, and records each as it finishes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import dagster as dg

from negcal_assets.core.errors import format_unknown_name
from negcal_assets.defs._compat import create_output_without_materialization
from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.progress import create_progress_callback
from negcal_assets.defs.assets.specs import define_step, get_asset_key
from negcal_assets.defs.partitions import DATASET_PARTITIONS, make_cell_key, parse_cell_key
from negcal_assets.defs.resources import open_study
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.execution import (
    RecordsByStage,
    build_all_windows,
    build_cells,
    get_model_group,
)
from negcal_assets.pipeline.stage_table import ROLL_UP_GATE, Partitioning
from negcal_assets.pipeline.steps import PlannedAsset, PlannedStep


def define_dataset_assets(step: PlannedStep, policy: dg.BackfillPolicy) -> dg.AssetsDefinition:
    """Return the op of `step`, which is partitioned by dataset."""

    @define_step(step, can_subset=True, partitions=DATASET_PARTITIONS, backfill_policy=policy)
    def materialize_datasets(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with open_study(context, is_shared=True) as (study_context, workers):
            datasets = [key for key in context.partition_keys if key in study_context.datasets]
            report_progress = create_progress_callback(context, step.label)
            results = build_all_windows(study_context, workers, datasets, report_progress)
            assets = _get_selected_assets(context, step)
            yield from _report_partitions(context, study_context, assets, (), results)

    return materialize_datasets


def define_cell_assets(
    step: PlannedStep, partitions: dg.MultiPartitionsDefinition, policy: dg.BackfillPolicy
) -> dg.AssetsDefinition:
    """Return the op of `step`, which builds the stages of one model group for each cell."""
    assert step.model_group is not None
    prefix = step.model_group.prefix

    @define_step(step, can_subset=True, partitions=partitions, backfill_policy=policy)
    def materialize_cells(context: dg.AssetExecutionContext) -> Iterator[Any]:
        assets = _get_selected_assets(context, step)
        with open_study(context, is_shared=True) as (study_context, workers):
            # The study's models may have changed since the definitions were loaded.
            model_group = get_model_group(study_context.study, prefix)
            requested_cells = map(parse_cell_key, context.partition_keys)
            results = build_cells(
                study_context,
                workers,
                model_group,
                [cell for cell in requested_cells if study_context.has_cell(*cell)],
                [asset.stage.name for asset in assets],
                create_progress_callback(context, step.label),
            )
            keyed_results = ((make_cell_key(*cell), records) for cell, records in results)
            yield from _report_partitions(
                context, study_context, assets, model_group.models, keyed_results
            )

    return materialize_cells


def _get_selected_assets(
    context: dg.AssetExecutionContext, step: PlannedStep
) -> list[PlannedAsset]:
    """Return the assets of `step` that the run selects, or of which it selects a check."""
    checked_keys = {check.asset_key for check in context.selected_asset_check_keys}
    selected_keys = context.selected_asset_keys | checked_keys
    return [asset for asset in step.assets if get_asset_key(asset) in selected_keys]


def _report_partitions(
    context: dg.AssetExecutionContext,
    study_context: StudyContext,
    assets: Sequence[PlannedAsset],
    models: Sequence[str],
    results: Iterable[tuple[str, RecordsByStage]],
) -> Iterator[Any]:
    """Yield the events of each partition in `results`, and then the step's outputs.

    Raises:
        dagster.Failure: A partition failed or is not in the study. The others are recorded first.
    """
    missing_keys = set(context.partition_keys)
    failure_reasons: dict[str, str] = {}
    for partition_key, records_by_stage in results:
        missing_keys.remove(partition_key)
        for asset in assets:
            records = records_by_stage[asset.stage.name]
            if reasons := [record.reason for record in records if record.failed]:
                failure_reasons.setdefault(partition_key, reasons[0])
            elif get_asset_key(asset) in context.selected_asset_keys:
                is_per_model = asset.stage.partitioning is Partitioning.CELL_AND_MODEL
                record_names = models if is_per_model else ()
                metadata = events.build_metadata(records, study_context.study, record_names)
                yield events.create_partition_materialization(
                    asset, partition_key, records, metadata
                )
            yield from events.create_gate_evaluations(asset, partition_key, records)
    for partition_key in missing_keys:
        dataset = parse_cell_key(partition_key)[0] or partition_key
        hint = format_unknown_name("dataset", dataset, study_context.datasets)
        failure_reasons[partition_key] = f"not in the study: {hint}"
    if failure_reasons:
        message = "\n".join(f"{key}: {reason}" for key, reason in sorted(failure_reasons.items()))
        context.instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(dg.AssetKey("spans"), ROLL_UP_GATE, False, description=message)
        )
        metadata = {events.FAILED_CELL_COUNT_KEY: len(failure_reasons)}
        raise dg.Failure(message, metadata, allow_retries=False)
    for asset_key in map(get_asset_key, assets):
        if asset_key in context.selected_asset_keys:
            yield create_output_without_materialization(context.output_for_asset_key(asset_key))
