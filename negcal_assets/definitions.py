"""Dagster's entry point: the definitions of the run in NEGCAL_RUN, or of the demo in out/demo."""

import os
from pathlib import Path

import dagster as dg

from negcal_assets.defs.checks import run_verification_checks
from negcal_assets.defs.cluster.settings import get_backfill_policy, is_cluster_enabled
from negcal_assets.defs.graph import build_study_assets
from negcal_assets.defs.jobs import JOBS
from negcal_assets.defs.resources import RunDirectoryResource, bind_local_resources
from negcal_assets.defs.schedules import build_release_schedule
from negcal_assets.defs.sensors import build_sensors
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.study_setup import create_demo_study, set_up_study
from negcal_assets.storage.locks import acquire_write_lock
from negcal_assets.storage.run_directory import STUDY_FILE, initialize_run_directory


@dg.definitions
def defs() -> dg.Definitions:
    run_directory = _get_or_create_run_directory()
    study = StudyContext(run_directory).study
    if is_cluster_enabled():
        from negcal_assets.defs.cluster.executor import celery_executor
        from negcal_assets.defs.cluster.resources import create_cluster_resources

        assets = build_study_assets(study, get_backfill_policy())
        resources, executor = create_cluster_resources(run_directory), celery_executor
    else:
        assets = build_study_assets(study)
        resources = bind_local_resources(RunDirectoryResource(run_directory))
        executor = dg.in_process_executor
    return dg.Definitions(
        assets=assets,
        asset_checks=[run_verification_checks],
        jobs=JOBS,
        schedules=[build_release_schedule(study)],
        sensors=build_sensors(run_directory),
        resources=resources,
        executor=executor,
    )


def _get_or_create_run_directory() -> Path:
    if configured_path := os.environ.get("NEGCAL_RUN"):
        return Path(configured_path).resolve()
    demo_directory = Path("out", "demo").resolve()
    if not (demo_directory / STUDY_FILE).exists():
        initialize_run_directory(demo_directory)
        with acquire_write_lock(demo_directory):
            set_up_study(demo_directory, create_demo_study(demo_directory))
    return demo_directory
