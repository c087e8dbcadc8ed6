"""The stages that build a cell, from whichever dataset source the study has."""

import pyarrow as pa

from negcal_assets.config.study import Study
from negcal_assets.pipeline.context import StudyContext, memoize_per_context
from negcal_assets.pipeline.stages.dataset_sources.base import DatasetSource
from negcal_assets.pipeline.stages.dataset_sources.benchmark import BENCHMARK_SOURCE
from negcal_assets.pipeline.stages.dataset_sources.peaks import PEAK_SOURCE
from negcal_assets.storage.records import Record


def get_dataset_source(study: Study) -> DatasetSource:
    return BENCHMARK_SOURCE if study.benchmark else PEAK_SOURCE


@memoize_per_context
def build_windows(context: StudyContext, dataset: str) -> Record:
    """Return the table that all arms of `dataset` are made from."""
    return get_dataset_source(context.study).build_windows(context, dataset)


@memoize_per_context
def build_negatives(context: StudyContext, dataset: str, arm: str) -> Record:
    """Return the cell's evaluated positives and negatives."""
    return get_dataset_source(context.study).build_negatives(context, dataset, arm)


@memoize_per_context
def build_folds(context: StudyContext, dataset: str, arm: str) -> Record:
    """Return the fold of each row of `build_negatives`."""
    return get_dataset_source(context.study).build_folds(context, dataset, arm)


def load_windows_table(context: StudyContext, dataset: str, arm: str) -> pa.Table:
    """Return the evaluated rows: `id chrom start end strand region label pair fold sequence`."""
    folds = context.cache.load_table(build_folds(context, dataset, arm))["fold"]
    table = context.cache.load_table(build_negatives(context, dataset, arm))
    return table.add_column(table.num_columns - 1, "fold", folds)


def has_split(context: StudyContext, dataset: str, arm: str) -> bool:
    """Return whether the cell's evaluated rows are the test rows of a train/test split."""
    return "training_rows" in build_folds(context, dataset, arm).metadata


def has_training_rows(context: StudyContext, dataset: str, arm: str) -> bool:
    return bool(build_folds(context, dataset, arm).metadata.get("training_rows"))


def load_export_table(context: StudyContext, dataset: str, arm: str) -> pa.Table:
    """Return `load_windows_table`, plus `split` and the training rows if the cell has a split."""
    table = load_windows_table(context, dataset, arm)
    if not has_split(context, dataset, arm):
        return table
    rows = get_dataset_source(context.study).load_rows(context, dataset, arm)
    training = rows.training.table
    training = training.select(
        [name for name in training.column_names if name not in ("fold", "split")]
    )
    parts = [
        part.append_column("split", pa.repeat(split, len(part)))
        for split, part in (("test", table), ("train", training))
    ]
    return pa.concat_tables(parts, promote_options="default")
