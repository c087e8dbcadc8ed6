"""Bring a whole study up to date, and record its runs on a Dagster instance."""

import dagster as dg

from negcal_assets.defs.graph import build_study_assets
from negcal_assets.defs.layers import (
    LAYER_TAG,
    QUIET_RUN_CONFIG,
    get_run_tags,
    plan_layers,
    raise_on_fatal_failure,
)
from negcal_assets.defs.resources import RunDirectoryResource, bind_local_resources
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.releases import save_release
from negcal_assets.pipeline.subsampling import subsample_datasets


def update_study(resource: RunDirectoryResource, instance: dg.DagsterInstance) -> None:
    """Materialize what is stale or unrecorded, and save a release. The caller holds the write lock.

    Raises:
        NegcalError: A step failed as a whole. Failed cells are only listed in the results.
    """
    run_directory = resource.run_directory
    _fail_abandoned_runs(instance)
    context = StudyContext(run_directory, can_build=True, retry_failures=True)
    assets = build_study_assets(context.study)
    subsample_datasets(context, resource.workers, resource.report_progress)
    for layer in plan_layers(run_directory, instance):
        if resource.uses_cluster:
            from negcal_assets.defs.cluster.dispatch import dispatch_layer  # needs an extra

            dispatch_layer(layer, assets, resource, instance)
            continue
        result = dg.materialize(
            assets,
            selection=[*layer.unpartitioned_keys, *layer.partitioned_keys],
            instance=instance,
            resources=bind_local_resources(resource),
            tags=get_run_tags(layer.name, layer.partition_range),
            run_config=QUIET_RUN_CONFIG,
            raise_on_error=False,
        )
        raise_on_fatal_failure(result, layer.name)
    save_release(run_directory)


def _fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A layer runs under the write lock, so one that is still marked as running was killed."""
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        if LAYER_TAG in run.tags:
            instance.report_run_failed(run, "The process was killed. A later run resumed its work.")
