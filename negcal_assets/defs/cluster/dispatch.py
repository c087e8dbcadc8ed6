"""Execute one layer of an update on the cluster, as concurrent runs of one batch each."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import dagster as dg

from negcal_assets.config.study import read_study
from negcal_assets.defs._compat import cache_log_handlers
from negcal_assets.defs.cluster.executor import cancellation_event, celery_executor
from negcal_assets.defs.cluster.resources import create_cluster_resources
from negcal_assets.defs.cluster.settings import get_backfill_policy, get_batch_size
from negcal_assets.defs.graph import build_study_assets
from negcal_assets.defs.layers import QUIET_RUN_CONFIG, Layer, get_run_tags, raise_on_fatal_failure
from negcal_assets.defs.partitions import PartitionRange, split_into_batches
from negcal_assets.defs.resources import RunDirectoryResource
from negcal_assets.storage.locks import release_steps_lock_temporarily
from negcal_assets.storage.run_directory import STUDY_FILE

MAX_CONCURRENT_RUNS = 64
LAYER_JOB_NAME = "layer"


def dispatch_layer(
    layer: Layer,
    assets: Sequence[dg.AssetsDefinition],
    resource: RunDirectoryResource,
    instance: dg.DagsterInstance,
) -> None:
    """Materialize the unpartitioned assets of `layer` once, and then its batches of partitions.

    Raises:
        NegcalError: A step failed as a whole.
    """
    with release_steps_lock_temporarily(resource.run_directory):
        if layer.unpartitioned_keys:
            _execute_runs(layer.name, layer.unpartitioned_keys, [None], resource, instance)
        if layer.partition_range:
            (step,) = (asset for asset in assets if layer.partitioned_keys[0] in asset.keys)
            assert step.partitions_def is not None
            with dg.partition_loading_context(dynamic_partitions_store=instance):
                partition_keys = step.partitions_def.get_partition_keys_in_range(
                    dg.PartitionKeyRange(*layer.partition_range)
                )
            batches = list(split_into_batches(partition_keys, get_batch_size()))
            _execute_runs(layer.name, layer.partitioned_keys, batches, resource, instance)


def build_layer_job(run_directory: str, asset_paths: Sequence[Sequence[str]]) -> dg.JobDefinition:
    """Return the job of those assets. Each worker calls this, so the arguments are JSON values."""
    study = read_study(Path(run_directory, STUDY_FILE))
    definitions = dg.Definitions(
        assets=build_study_assets(study, get_backfill_policy()),
        jobs=[dg.define_asset_job(LAYER_JOB_NAME, [dg.AssetKey(path) for path in asset_paths])],
        resources=create_cluster_resources(Path(run_directory)),
        executor=celery_executor,
    )
    return definitions.resolve_job_def(LAYER_JOB_NAME)


def _execute_runs(
    layer_name: str,
    asset_keys: Sequence[dg.AssetKey],
    batches: Sequence[PartitionRange | None],
    resource: RunDirectoryResource,
    instance: dg.DagsterInstance,
) -> None:
    """Execute a run per batch, each in a thread that waits for it. A failure stops no other run."""
    job_args: Any = (str(resource.run_directory), tuple(tuple(key.path) for key in asset_keys))
    # The workers import the function by these names.
    job = dg.build_reconstructable_job(__name__, build_layer_job.__name__, job_args, None, "/")
    job.get_definition()  # loads it once for all threads
    cache_log_handlers(instance)
    cancellation = threading.Event()
    initializer: Callable[..., object] = cancellation_event.set
    threads = ThreadPoolExecutor(
        MAX_CONCURRENT_RUNS, initializer=initializer, initargs=(cancellation,)
    )
    try:
        run_tags = [get_run_tags(layer_name, batch) for batch in batches]
        futures = [
            threads.submit(dg.execute_job, job, instance, QUIET_RUN_CONFIG, tags)
            for tags in run_tags
        ]
        for finished_count, _ in enumerate(as_completed(futures), 1):
            resource.report_progress(layer_name, finished_count / len(futures))
    finally:
        cancellation.set()
        threads.shutdown(cancel_futures=True)
    for future in futures:
        raise_on_fatal_failure(future.result(), layer_name)
