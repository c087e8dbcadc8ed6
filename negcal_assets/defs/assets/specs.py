"""Translate a planned step into Dagster's asset specs, check specs and op settings."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from negcal_assets.defs.resources import RUN_DIRECTORY_RESOURCE_KEY
from negcal_assets.pipeline.steps import PlannedAsset, PlannedStep

QUEUE_TAG = "dagster-celery/queue"
CPU_QUEUE, GPU_QUEUE = "cpu", "gpu"

type ComputeFunction = Callable[[dg.AssetExecutionContext], Iterator[Any]]


def get_asset_key(asset: PlannedAsset) -> dg.AssetKey:
    return dg.AssetKey(asset.path)


def define_step(
    step: PlannedStep,
    *,
    can_subset: bool,
    partitions: dg.PartitionsDefinition | None = None,
    backfill_policy: dg.BackfillPolicy | None = None,
) -> Callable[[ComputeFunction], dg.AssetsDefinition]:
    """Return a decorator that makes a compute function the op of `step`.

    With `can_subset`, a run may select any of the step's assets, and the op may omit failed ones.
    """
    asset_specs = [
        dg.AssetSpec(
            get_asset_key(asset),
            description=asset.description,
            deps=[dg.AssetKey(path) for path in asset.dependencies],
            group_name=asset.group,
            kinds=set(asset.kinds),
            partitions_def=partitions,
            skippable=can_subset,
        )
        for asset in step.assets
    ]
    check_specs = [
        dg.AssetCheckSpec(
            gate, asset=get_asset_key(asset), description=description, partitions_def=partitions
        )
        for asset in step.assets
        for gate, description in asset.stage.gates.items()
    ]
    return dg.multi_asset(
        name=step.name,
        description=f"Builds {', '.join('/'.join(asset.path) for asset in step.assets)}.",
        specs=asset_specs,
        check_specs=check_specs,
        can_subset=can_subset,
        backfill_policy=backfill_policy,
        required_resource_keys={RUN_DIRECTORY_RESOURCE_KEY},
        op_tags={QUEUE_TAG: GPU_QUEUE if step.needs_gpu else CPU_QUEUE},
        pool=GPU_QUEUE if step.needs_gpu else None,
    )
