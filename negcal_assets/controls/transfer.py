"""Training on one arm and evaluating on another, to separate the effects of the two."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from negcal_assets.controls import table_rows, weighted
from negcal_assets.controls.base import Control, ControlInputs, check_multiple_span_arms
from negcal_assets.controls.cell import (
    ControlCell,
    Metrics,
    build_task,
    compute_metrics,
    fit_predictors,
    select_contributions,
)
from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import HoldoutFit, TrainingTask, assemble_score_matrix, plan_holdouts
from negcal_assets.models.kmer import KmerModel
from negcal_assets.stats.panel import Row

VARIANCE_SOURCES = ("evaluation", "training", "interaction")


def measure_cell(cell: ControlCell) -> Metrics:
    """Train on the cell. Return the contributions in each span arm, with that arm as variant."""
    metrics = cell.measure_original(cell.arm)
    tasks = {arm: build_task(windows) for arm, windows in cell.sibling_windows.items()}
    matrices = compute_transfer_scores(cell.task, list(tasks.values()), cell.k)
    for (arm, task), scores in zip(tasks.items(), matrices, strict=True):
        predictors = fit_predictors(task, scores)
        metrics |= compute_metrics(arm, cell.kmer_model_name, task.labels, predictors)
    return select_contributions(metrics)


def compute_transfer_scores(
    training_task: TrainingTask, evaluation_tasks: Sequence[TrainingTask], k: int
) -> list[np.ndarray]:
    """Return each evaluation task's [rows, folds] score matrix, from fits on `training_task`.

    All tasks must share one fold map. The evaluation rows are appended to the training task as
    an extra fold that every `k`-mer fit holds out.
    """
    tasks, extra_fold = [training_task, *evaluation_tasks], training_task.fold_count
    end_offsets = np.cumsum([len(task.labels) for task in evaluation_tasks])
    extra_row_count = end_offsets[-1]
    combined_task = TrainingTask(
        Sequences.from_strings(pa.concat_arrays([task.sequences.to_arrow() for task in tasks])),
        np.pad(training_task.labels, (0, extra_row_count)),
        np.concatenate([training_task.folds, np.full(extra_row_count, extra_fold)]),
    )
    holdouts = [(*holdout, extra_fold) for holdout in plan_holdouts(training_task.fold_count)]
    fits_by_task: list[list[HoldoutFit]] = [[] for _ in evaluation_tasks]
    for fit in KmerModel(k).fit(combined_task, holdouts):
        holdout = fit.holdout[:-1]
        scores_by_task = np.split(fit.scores[-extra_row_count:], end_offsets[:-1])
        for task, fits, scores in zip(evaluation_tasks, fits_by_task, scores_by_task, strict=True):
            fits.append(HoldoutFit(holdout, scores[task.get_fold_mask(holdout)]))
    return [
        assemble_score_matrix(task, fits)
        for task, fits in zip(evaluation_tasks, fits_by_task, strict=True)
    ]


def decompose_variance(matrices: np.ndarray) -> np.ndarray:
    """Map [..., training arms, evaluation arms] values to [..., VARIANCE_SOURCES] fractions."""
    centered = matrices - matrices.mean(axis=(-2, -1), keepdims=True)
    evaluation, training = (centered.mean(axis=axis, keepdims=True) for axis in (-2, -1))
    effects = (evaluation, training, centered - evaluation - training)
    mean_squares = np.stack([(effect**2).mean(axis=(-2, -1)) for effect in effects], axis=-1)
    return mean_squares / mean_squares.sum(axis=-1, keepdims=True)


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield the mean contribution of each training and evaluation arm, and their variances."""
    panel, arms = inputs.panel, inputs.panel.span_arms
    for (model, estimator), rows in inputs.measurements.groupby(["model", "estimator"], sort=False):
        labels = {"model": model, "estimator": estimator, "measure": "contribution"}
        values = rows.pivot(index="dataset", columns=["arm", "variant"], values="value")
        for arm in arms:
            means = table_rows.summarize_arm_means(panel, values[arm][arms])
            yield from table_rows.add_labels(labels | {"variant": f"trained_on_{arm}"}, means)
        matrices = np.stack([values[arm][arms].to_numpy() for arm in arms], axis=1)
        for variant, is_per_dataset in (("per_dataset", True), ("of_panel_means", False)):
            for index, source in enumerate(VARIANCE_SOURCES):
                statistic = partial(_compute_variance_fraction, matrices, index, is_per_dataset)
                estimate = table_rows.summarize_fraction(panel, values.index, statistic)
                yield (
                    labels | {"variant": variant, "statistic": f"variance_from_{source}"} | estimate
                )


def _compute_variance_fraction(
    matrices: np.ndarray, source_index: int, is_per_dataset: bool, weights: np.ndarray
) -> np.ndarray:
    """Average the datasets' decompositions if `is_per_dataset`, or else decompose their average."""
    if is_per_dataset:
        return weighted.compute_means(weights, decompose_variance(matrices))[:, source_index]
    return decompose_variance(weighted.compute_means(weights, matrices))[:, source_index]


CONTROL = Control(
    "A k-mer trained on one arm and scored on another, and the variance due to each",
    build_rows,
    measure_cell,
    preconditions=(check_multiple_span_arms,),
    dependencies=("siblings",),
    requires_protocols=True,  # a benchmark's arms may have different fold maps
)
