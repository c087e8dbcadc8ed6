"""The sensors, which keep the UI consistent with the run directory."""

from pathlib import Path

import dagster as dg

from negcal_assets.defs.jobs import update_study_job
from negcal_assets.defs.partitions import sync_dataset_partitions
from negcal_assets.pipeline.context import StudyContext


def build_sensors(run_directory: Path) -> list[dg.SensorDefinition]:
    @dg.sensor(
        name="list_datasets",
        description="Keeps the dataset partitions the same as the study's datasets.",
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sync_partitions(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        datasets = StudyContext(run_directory).datasets
        sync_dataset_partitions(context.instance, datasets)
        return dg.SkipReason(f"{len(datasets)} datasets are listed.")

    @dg.run_failure_sensor(
        name="finish_backfill",
        description="A backfill skips every asset downstream of a failed dataset. This builds "
        "them from the other datasets.",
        request_job=update_study_job,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def resume_failed_backfill(context: dg.RunFailureSensorContext) -> dg.RunRequest | None:
        backfill_id = context.dagster_run.tags.get("dagster/backfill")
        backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
        if backfill and dg.AssetKey("spans") in (backfill.asset_selection or ()):
            return dg.RunRequest(run_key=backfill_id)
        return None

    return [sync_partitions, resume_failed_backfill]
