"""Build the partitioned stages of the stage table, for many datasets or cells at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from negcal_assets.config.study import Study
from negcal_assets.core.errors import NegcalError
from negcal_assets.pipeline.context import StudyContext, get_if_cached
from negcal_assets.pipeline.stage_table import (
    CELLS_STEP,
    WINDOWS_STEP,
    Partitioning,
    Stage,
    get_stages_by_step,
)
from negcal_assets.pipeline.stages.dataset_sources.peaks import build_site_pools
from negcal_assets.pipeline.workers import ProgressCallback, WorkerPool
from negcal_assets.storage.records import Record

type RecordsByStage = dict[str, list[Record]]
"""The records of one partition by stage name. A per-model stage has one record per model."""


@dataclass(frozen=True)
class ModelGroup:
    """Models whose per-model stages run in one step.

    The k-mer models form the group without a `prefix`, which also builds the per-cell stages. Any
    other model is a group of one, and its name is the `prefix` of its asset keys.
    """

    models: tuple[str, ...]
    prefix: str | None = None
    is_neural: bool = False

    @property
    def stages(self) -> list[Stage]:
        return [
            stage
            for stage in get_stages_by_step()[CELLS_STEP]
            if self.prefix is None or stage.partitioning is Partitioning.CELL_AND_MODEL
        ]

    def build_records(
        self, context: StudyContext, dataset: str, arm: str, stage_names: Sequence[str] = ()
    ) -> RecordsByStage:
        """Return one cell's records for `stage_names`, by default for all the group's stages."""
        return {
            stage.name: (
                [stage.run(context, dataset, arm, model) for model in self.models]
                if stage.partitioning is Partitioning.CELL_AND_MODEL
                else [stage.run(context, dataset, arm)]
            )
            for stage in self.stages
            if not stage_names or stage.name in stage_names
        }


def get_model_groups(study: Study) -> list[ModelGroup]:
    """Return the group of k-mer models, which may be empty, then a group for each other model."""
    specs = study.model_specs.values()
    return [
        ModelGroup(tuple(spec.name for spec in specs if spec.k)),
        *(ModelGroup((spec.name,), spec.name, spec.is_neural) for spec in specs if not spec.k),
    ]


def get_model_group(study: Study, prefix: str | None) -> ModelGroup:
    """Return the group with `prefix`. Raise NegcalError if `study` does not have that model."""
    for model_group in get_model_groups(study):
        if model_group.prefix == prefix:
            return model_group
    raise NegcalError(f"the study no longer has the model {prefix}. Reload the definitions.")


def build_dataset_records(context: StudyContext, dataset: str) -> RecordsByStage:
    """Return the records of the per-dataset stages for `dataset`."""
    stages = get_stages_by_step()[WINDOWS_STEP]
    return {stage.name: [stage.run(context, dataset)] for stage in stages}


def has_failure(records_by_stage: RecordsByStage) -> bool:
    return any(record.failed for records in records_by_stage.values() for record in records)


def build_all_windows(
    context: StudyContext,
    workers: WorkerPool,
    datasets: Sequence[str],
    report_progress: ProgressCallback = lambda fraction: None,
) -> Iterator[tuple[str, RecordsByStage]]:
    """Yield each of `datasets` with the records of its per-dataset stages, as they finish."""
    jobs = [(dataset,) for dataset in datasets]
    for (dataset,), records in _build_jobs(
        context, workers, build_dataset_records, jobs, report_progress
    ):
        yield dataset, records


def build_cells(
    context: StudyContext,
    workers: WorkerPool,
    model_group: ModelGroup,
    cells: Sequence[tuple[str, str]],
    stage_names: Sequence[str] = (),
    report_progress: ProgressCallback = lambda fraction: None,
) -> Iterator[tuple[tuple[str, str], RecordsByStage]]:
    """Yield each `(dataset, arm)` of `cells` with its records, as they finish.

    `stage_names` selects among the stages of `model_group`, and defaults to all. The windows and
    site pools are built first, as cells share them. The largest cells start first, which balances
    the workers' load.
    """
    protocols = context.study.protocols
    uses_pool = any(arm in protocols and protocols[arm].pool for _, arm in cells)
    datasets = context.datasets if uses_pool else dict.fromkeys(dataset for dataset, _ in cells)
    window_counts = {
        dataset: records["windows"][0].metadata.get("windows", 0)
        for dataset, records in build_all_windows(context, workers, list(datasets))
    }
    if uses_pool:
        build_site_pools(context)
    largest_first = sorted(cells, key=lambda cell: -window_counts[cell[0]])
    jobs = [(dataset, arm, tuple(stage_names)) for dataset, arm in largest_first]
    # One process saturates an accelerator. Several would only divide its memory.
    in_process = model_group.is_neural and _has_accelerator()
    for (dataset, arm, _), records in _build_jobs(
        context, workers, model_group.build_records, jobs, report_progress, in_process=in_process
    ):
        yield (dataset, arm), records


def _build_jobs(
    context: StudyContext,
    workers: WorkerPool,
    build_records: Callable[..., RecordsByStage],
    jobs: Sequence[tuple[Any, ...]],
    report_progress: ProgressCallback,
    *,
    in_process: bool = False,
) -> Iterator[tuple[tuple[Any, ...], RecordsByStage]]:
    """Yield each job with its records. Cached jobs are only read, so no worker starts for them."""
    reader = StudyContext(context.run_directory, is_strict=True)
    cached = {
        job: records
        for job in jobs
        if (records := get_if_cached(reader, build_records, *job))
        and not (context.cache.retry_failures and has_failure(records))
    }
    yield from cached.items()
    stale_jobs = [job for job in jobs if job not in cached]
    yield from workers.map_unordered(
        context, build_records, stale_jobs, report_progress, in_process=in_process
    )


def _has_accelerator() -> bool:
    import torch

    return torch.accelerator.is_available()
