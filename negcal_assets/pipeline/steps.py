"""Expand the stage table into the steps and assets of one study, with its models and controls."""

from collections.abc import Sequence
from dataclasses import dataclass

from negcal_assets.config.study import Study
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.pipeline.execution import ModelGroup, get_model_groups
from negcal_assets.pipeline.stage_table import (
    CELLS_STEP,
    Partitioning,
    Resource,
    Stage,
    Step,
    get_stages_by_step,
)

type AssetPath = tuple[str, ...]
"""The components of an asset key, such as `("cnn", "oof_scores")`."""


@dataclass(frozen=True)
class PlannedAsset:
    """One asset of a stage, which may have one per model group or per control."""

    stage: Stage
    path: AssetPath
    description: str
    dependencies: tuple[AssetPath, ...]
    group: str
    kinds: tuple[str, ...]


@dataclass(frozen=True)
class PlannedStep:
    """One op of a study's graph. `model_group` is set if the step is partitioned by cell."""

    step: Step
    assets: tuple[PlannedAsset, ...]
    model_group: ModelGroup | None = None

    @property
    def name(self) -> str:
        return _to_identifier(
            f"{self._prefix}_{self.step.name}" if self._prefix else self.step.name
        )

    @property
    def label(self) -> str:
        return self._prefix or self.step.label

    @property
    def is_partitioned(self) -> bool:
        return self.assets[0].stage.partitioning not in (Partitioning.NONE, Partitioning.CONTROL)

    @property
    def needs_gpu(self) -> bool:
        is_neural = self.model_group is not None and self.model_group.is_neural
        return is_neural and any(
            asset.stage.resource is Resource.MODEL_DEVICE for asset in self.assets
        )

    @property
    def _prefix(self) -> str | None:
        return self.model_group.prefix if self.model_group else None


def plan_steps(study: Study) -> list[PlannedStep]:
    """Return the steps of `study` in update order.

    Raises:
        ValueError: A stage depends on one that the table does not run before it.
    """
    assets_by_stage: dict[str, list[PlannedAsset]] = {}
    planned_steps = []
    for step, stages in get_stages_by_step().items():
        for model_group in get_model_groups(study) if step == CELLS_STEP else [None]:
            step_assets: list[PlannedAsset] = []
            for stage in model_group.stages if model_group else stages:
                prefix = model_group.prefix if model_group else None
                dependencies = _resolve_dependencies(stage, prefix, assets_by_stage)
                assets = _expand_stage(stage, dependencies, model_group, study.controls)
                assets_by_stage.setdefault(stage.name, []).extend(assets)
                step_assets += assets
            if step_assets:
                planned_steps.append(PlannedStep(step, tuple(step_assets), model_group))
    return planned_steps


def _resolve_dependencies(
    stage: Stage, prefix: str | None, assets_by_stage: dict[str, list[PlannedAsset]]
) -> tuple[AssetPath, ...]:
    """Return every asset of each upstream stage, except those of other model groups."""
    paths = []
    for name in stage.dependencies:
        if name not in assets_by_stage:
            raise ValueError(f"stage {stage.name} depends on {name}, which does not run before it")
        for upstream in assets_by_stage[name]:
            are_both_per_model = (
                stage.partitioning is upstream.stage.partitioning is Partitioning.CELL_AND_MODEL
            )
            if not are_both_per_model or upstream.path == _get_path(name, prefix):
                paths.append(upstream.path)
    return tuple(paths)


def _expand_stage(
    stage: Stage,
    dependencies: tuple[AssetPath, ...],
    model_group: ModelGroup | None,
    control_names: Sequence[str],
) -> list[PlannedAsset]:
    group, kinds = stage.group, stage.kinds
    descriptions: dict[AssetPath, str] = {(stage.name,): stage.description}
    if stage.partitioning is Partitioning.CONTROL:
        descriptions = {
            (stage.name, name): f"{CONTROLS[name].description}. {stage.description}"
            for name in control_names
        }
    elif model_group and model_group.prefix:
        descriptions = {_get_path(stage.name, model_group.prefix): stage.description}
        group = _to_identifier(f"d_{model_group.prefix}")
        if model_group.is_neural:
            kinds = tuple("pytorch" if kind == "python" else kind for kind in kinds)
    return [
        PlannedAsset(stage, path, description, dependencies, group, kinds)
        for path, description in descriptions.items()
    ]


def _get_path(stage_name: str, prefix: str | None) -> AssetPath:
    return (prefix, stage_name) if prefix else (stage_name,)


def _to_identifier(name: str) -> str:
    """A model's name may contain a hyphen, but the name of an op or asset group may not."""
    return name.replace("-", "_")
