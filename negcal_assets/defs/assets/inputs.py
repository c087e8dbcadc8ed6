"""The unpartitioned assets that cells depend on: the study's inputs and its site pools."""

from collections.abc import Iterator

import dagster as dg

from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.specs import define_step, get_asset_key
from negcal_assets.defs.partitions import sync_dataset_partitions
from negcal_assets.defs.resources import open_study
from negcal_assets.pipeline.execution import build_all_windows, has_failure
from negcal_assets.pipeline.steps import PlannedStep


def define_input_assets(step: PlannedStep) -> dg.AssetsDefinition:
    """Return the op of `step`, each of whose stages stores one record for the whole study."""

    @define_step(step, can_subset=True)
    def materialize_inputs(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with open_study(context) as (study_context, _):
            sync_dataset_partitions(context.instance, study_context.datasets)
            for asset in step.assets:
                if get_asset_key(asset) in context.selected_asset_keys:
                    records = [asset.stage.run(study_context)]
                    metadata = events.build_metadata(records, study_context.study)
                    yield events.create_materialize_result(asset, records, metadata)

    return materialize_inputs


def define_site_pool_asset(step: PlannedStep) -> dg.AssetsDefinition:
    (asset,) = step.assets

    @define_step(step, can_subset=False)
    def materialize_site_pool(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with open_study(context, retry_failures=False) as (study_context, workers):
            windows = build_all_windows(study_context, workers, list(study_context.datasets))
            failed_datasets = sorted(name for name, records in windows if has_failure(records))
            records = asset.stage.run(study_context)
            pool_names = [record.path.partition("/")[2] for record in records]
            metadata = events.build_metadata(records, study_context.study, pool_names)
        if failed_datasets:
            metadata[events.LOST_DONORS_KEY] = ", ".join(failed_datasets)
        yield events.create_materialize_result(asset, records, metadata)

    return materialize_site_pool
