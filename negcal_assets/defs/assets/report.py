"""The `report` asset. Its build function is bound here, as `report` is a layer above `pipeline`."""

from collections.abc import Iterator

import dagster as dg

from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.specs import define_step
from negcal_assets.defs.resources import open_study
from negcal_assets.pipeline.steps import PlannedStep
from negcal_assets.report.publishing import build_report
from negcal_assets.storage.run_directory import REPORT_FILE


def define_report_asset(step: PlannedStep) -> dg.AssetsDefinition:
    (asset,) = step.assets

    @define_step(step, can_subset=False)
    def materialize_report(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult]:
        with open_study(context, retry_failures=False) as (study_context, workers):
            records = [build_report(study_context, workers)]
        metadata = {
            "path": dg.MetadataValue.path(study_context.run_directory / REPORT_FILE),
            **events.build_metadata(records, study_context.study),
        }
        yield events.create_materialize_result(asset, records, metadata)

    return materialize_report
