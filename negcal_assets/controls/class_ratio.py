"""The contribution at other ratios of negatives to positives."""

from dataclasses import replace

import numpy as np

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import Control
from negcal_assets.controls.cell import ControlCell, Metrics, select_rows
from negcal_assets.models.base import TrainingTask


def measure_cell(cell: ControlCell) -> Metrics:
    """Refit at each of `class_ratios`. Return the metrics, and the ratio that was achieved."""
    metrics = cell.measure_original()
    for ratio in cell.settings.class_ratios:
        if ratio < 1:
            variant = f"{1 / ratio:.3g}_to_1"
            task = _subsample_negatives(cell.task, ratio, cell.create_rng("thin"))
        else:
            variant, task = f"1_to_{ratio:g}", sample_multiple_negatives(cell, int(ratio))
        if refit_metrics := cell.measure_refit(variant, task):
            negative_count, positive_count = np.bincount(task.labels)
            metrics[variant, "", "", "negatives_a_positive"] = negative_count / positive_count
            metrics |= refit_metrics
    return metrics


def sample_multiple_negatives(cell: ControlCell, ratio: int) -> TrainingTask:
    """Return a task with up to `ratio` new negatives per positive, and each positive once."""
    positives = cell.target.positives
    positive_indices = np.tile(np.arange(len(positives)), ratio)
    repeated_target = replace(cell.target, positives=positives[positive_indices])
    task, has_negative = cell.sample_task(repeated_target, cell.create_rng("class_ratio", ratio))
    first_pairs = np.unique(positive_indices[has_negative], return_index=True)[1]
    is_kept = task.labels == 0
    is_kept[2 * first_pairs] = True
    return select_rows(task, is_kept)


def _subsample_negatives(
    task: TrainingTask, fraction: float, rng: np.random.Generator
) -> TrainingTask:
    """Keep every positive, and `fraction` of each fold's negatives."""
    is_kept = task.labels == 1
    for fold in range(task.fold_count):
        negatives = np.flatnonzero((task.folds == fold) & (task.labels == 0))
        is_kept[rng.choice(negatives, round(fraction * len(negatives)), replace=False)] = True
    return select_rows(task, is_kept)


CONTROL = Control(
    "The k-mer's contribution with more, and fewer, negatives than positives",
    table_rows.summarize_refits,
    measure_cell,
    dependencies=("genome",),
    settings=("seed", "class_ratios"),
)
