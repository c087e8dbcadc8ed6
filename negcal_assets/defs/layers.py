"""Plan an update as a sequence of layers, each of which is one Dagster run of stale assets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from negcal_assets.core.errors import NegcalError
from negcal_assets.defs.assets import events
from negcal_assets.defs.assets.specs import get_asset_key
from negcal_assets.defs.partitions import (
    DATASET_DIMENSION,
    PartitionRange,
    find_covering_ranges,
    make_cell_key,
    sync_dataset_partitions,
)
from negcal_assets.pipeline.context import StudyContext, get_if_cached
from negcal_assets.pipeline.execution import RecordsByStage, build_dataset_records, has_failure
from negcal_assets.pipeline.steps import PlannedStep, plan_steps

LAYER_TAG = "negcal/layer"
QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Layer(NamedTuple):
    """The assets of one run. The unpartitioned ones are upstream of the partitioned ones."""

    name: str
    unpartitioned_keys: Sequence[dg.AssetKey]
    partitioned_keys: Sequence[dg.AssetKey] = ()
    partition_range: PartitionRange | None = None


def plan_layers(run_directory: Path, instance: dg.DagsterInstance) -> Iterator[Layer]:
    """Yield the layers that bring the run up to date, in the order of the stage table.

    Materialize each layer before requesting the next, whose staleness depends on it.
    """
    context = StudyContext(run_directory, is_strict=True)
    sync_dataset_partitions(instance, context.datasets)
    # A stale unpartitioned step joins the next layer if it can, which saves a run.
    deferred: Layer | None = None
    for step in plan_steps(context.study):
        keys = [get_asset_key(asset) for asset in step.assets]
        if step.is_partitioned:
            for partition_range in _find_stale_ranges(run_directory, instance, step):
                upstream_keys = deferred.unpartitioned_keys if deferred else ()
                yield Layer(step.label, upstream_keys, keys, partition_range)
                deferred = None
        elif step.step.publishes:
            yield Layer(step.label, [*(deferred.unpartitioned_keys if deferred else ()), *keys])
            deferred = None
        else:
            if deferred:
                yield deferred
            is_stale = _is_step_stale(run_directory, instance, step)
            deferred = Layer(step.label, keys) if is_stale else None
    if deferred:
        yield deferred


def get_run_tags(layer_name: str, partition_range: PartitionRange | None) -> dict[str, str]:
    """Return the tags that mark a run as a layer, and select its partitions."""
    tags = {LAYER_TAG: layer_name}
    if partition_range:
        tags["dagster/asset_partition_range_start"] = partition_range[0]
        tags["dagster/asset_partition_range_end"] = partition_range[1]
    return tags


def raise_on_fatal_failure(
    result: dg.ExecuteInProcessResult | dg.JobExecutionResult, layer_name: str
) -> None:
    """Raise NegcalError unless the run succeeded, or only cells failed: the results list those."""
    failure_events = result.get_step_failure_events()
    for event in failure_events:
        failure, error = event.step_failure_data.user_failure_data, event.step_failure_data.error
        if failure is None:
            raise NegcalError(error and (error.cause or error).message.strip())
        if events.FAILED_CELL_COUNT_KEY not in failure.metadata:
            raise NegcalError(failure.description)
    if not result.success and not failure_events:
        raise NegcalError(f"the run of layer {layer_name} was interrupted. Run again to resume.")


def _is_step_stale(run_directory: Path, instance: dg.DagsterInstance, step: PlannedStep) -> bool:
    def build_records(context: StudyContext) -> RecordsByStage:
        outputs = {asset.stage.name: asset.stage.run(context) for asset in step.assets}
        return {
            name: output if isinstance(output, list) else [output]
            for name, output in outputs.items()
        }

    recorded_versions = {}
    for asset in step.assets:
        event = instance.get_latest_materialization_event(get_asset_key(asset))
        tags = event and event.asset_materialization and event.asset_materialization.tags
        recorded_versions[asset.stage.name] = tags.get(events.DATA_VERSION_TAG) if tags else None
    return _is_stale(StudyContext(run_directory, is_strict=True), build_records, recorded_versions)


def _find_stale_ranges(
    run_directory: Path, instance: dg.DagsterInstance, step: PlannedStep
) -> list[PartitionRange]:
    reader = StudyContext(run_directory, is_strict=True)
    tags_by_stage = {
        asset.stage.name: instance.event_log_storage.get_latest_tags_by_partition(
            get_asset_key(asset),
            dg.DagsterEventType.ASSET_MATERIALIZATION,
            [events.DATA_VERSION_TAG],
        )
        for asset in step.assets
    }

    def is_partition_stale(key: str, build_records: Callable[..., RecordsByStage]) -> bool:
        recorded_versions = {
            name: tags_by_partition.get(key, {}).get(events.DATA_VERSION_TAG)
            for name, tags_by_partition in tags_by_stage.items()
        }
        return _is_stale(reader, build_records, recorded_versions)

    datasets = instance.get_dynamic_partitions(DATASET_DIMENSION)
    if step.model_group is None:
        stale_datasets = [
            dataset
            for dataset in datasets
            if is_partition_stale(dataset, partial(build_dataset_records, dataset=dataset))
        ]
        return [(stale_datasets[0], stale_datasets[-1])] if stale_datasets else []
    stale_cells = [
        (dataset, arm)
        for dataset, arm in product(datasets, reader.study.arms)
        if is_partition_stale(
            make_cell_key(dataset, arm),
            partial(step.model_group.build_records, dataset=dataset, arm=arm),
        )
    ]
    return list(find_covering_ranges(stale_cells, reader.study.arms))


def _is_stale(
    reader: StudyContext,
    build_records: Callable[[StudyContext], RecordsByStage],
    recorded_versions: Mapping[str, str | None],
) -> bool:
    """Return whether a record is stale or failed, or Dagster's data version of it differs."""
    if None in recorded_versions.values():
        return True
    records = get_if_cached(reader, build_records)
    return (
        records is None
        or has_failure(records)
        or any(
            events.compute_data_version(records[name]) != version
            for name, version in recorded_versions.items()
        )
    )
