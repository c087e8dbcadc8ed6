"""An asset for each control that the study enables. One step builds those that are selected."""

from collections.abc import Iterator

import dagster as dg

from negcal_assets.core.errors import NegcalError
from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.progress import create_progress_callback
from negcal_assets.defs.assets.specs import define_step, get_asset_key
from negcal_assets.defs.resources import open_study
from negcal_assets.pipeline.steps import PlannedStep


def define_control_assets(step: PlannedStep) -> dg.AssetsDefinition:
    stage = step.assets[0].stage

    @define_step(step, can_subset=True)
    def materialize_controls(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        assets_by_control = {
            asset.path[-1]: asset
            for asset in step.assets
            if get_asset_key(asset) in context.selected_asset_keys
        }
        with open_study(context, retry_failures=False) as (study_context, workers):
            for name in assets_by_control:
                if name not in study_context.study.controls:
                    raise NegcalError(
                        f"the study no longer has the control {name}. Reload the definitions."
                    )
            report_progress = create_progress_callback(context, step.label)
            records = stage.run(study_context, workers, list(assets_by_control), report_progress)
        failures = []
        for name, record in records.items():
            if record.failed:
                failures.append(f"{name}: {record.reason}")
            else:
                metadata = events.build_metadata([record], study_context.study)
                yield events.create_materialize_result(assets_by_control[name], [record], metadata)
        if failures:
            metadata = {events.FAILED_CELL_COUNT_KEY: len(failures)}
            raise dg.Failure("\n".join(failures), metadata, allow_retries=False)

    return materialize_controls
