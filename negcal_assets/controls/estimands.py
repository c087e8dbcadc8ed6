"""The nested comparison on performance measures other than pooled AUROC. Nothing is refitted."""

from itertools import product

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import CellPlan, Control, ControlInputs
from negcal_assets.controls.cell import ControlCell, Metrics, list_estimators
from negcal_assets.core.settings import Settings
from negcal_assets.models.base import TrainingTask
from negcal_assets.stats.auroc import compute_auroc


def plan_cells(inputs: ControlInputs, settings: Settings) -> CellPlan:
    """Plan every dataset in every arm, including the arms outside the span."""
    return {cell: {} for cell in product(inputs.panel.datasets, inputs.panel.arms)}


def measure_cell(cell: ControlCell) -> Metrics:
    """Return each model's contribution on every performance measure, and its residual's AUROC."""
    task = cell.task
    metrics: Metrics = {}
    baseline: dict[str, float] = {}  # the same for every model
    for model, predictors in cell.predictors.items():
        baseline = baseline or compute_performance(task, predictors["composition"])
        for estimator in list_estimators(predictors):
            for name, value in compute_performance(task, predictors[estimator]).items():
                metrics[name, model, estimator, "contribution"] = value - baseline[name]
        residuals = compute_residuals(cell.composition, cell.compute_covariate(model))
        metrics["residual", model, "", "residual_auroc"] = compute_auroc(task.labels, residuals)
    return metrics


def compute_performance(task: TrainingTask, logits: np.ndarray) -> dict[str, float]:
    """Return each performance measure of the [rows] `logits`, signed so that higher is better."""
    labels, logits, prevalence = task.labels, logits.astype(float), task.labels.mean()
    is_positive = labels == 1
    deviance = 2 * np.logaddexp(0, np.where(is_positive, -logits, logits)).sum()
    null_log_likelihood = prevalence * np.log(prevalence) + (1 - prevalence) * np.log1p(-prevalence)
    null_deviance = -2 * len(labels) * null_log_likelihood
    probabilities = (1 + np.tanh(logits / 2)) / 2
    fold_masks = [task.folds == fold for fold in range(task.fold_count)]
    fold_aurocs = [compute_auroc(labels[mask], logits[mask]) for mask in fold_masks]
    fold_quantiles = np.empty(len(labels))
    for mask in fold_masks:
        fold_quantiles[mask] = (pd.Series(logits[mask]).rank().to_numpy() - 0.5) / mask.sum()
    return {
        "auroc": compute_auroc(labels, logits),
        "deviance": -deviance,
        "mcfadden": 1 - deviance / null_deviance,
        "average_precision": _compute_average_precision(is_positive, logits),
        "idi": probabilities[is_positive].mean() - probabilities[~is_positive].mean(),
        "fold_averaged_auroc": float(np.mean(fold_aurocs)),
        "rank_normalised_auroc": compute_auroc(labels, fold_quantiles),
    }


def compute_residuals(composition: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the component of the [rows] `scores` orthogonal to the centered `composition`."""
    design, centered = composition.astype(float), scores - scores.mean(dtype=float)
    coefficients = np.linalg.lstsq(design.T @ design, design.T @ centered, rcond=1e-10)[0]
    return centered - design @ coefficients


def _compute_average_precision(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the mean, over positives, of the precision among rows that score at least as high."""
    thresholds = np.sort(-scores[is_positive])
    true_positive_counts = np.searchsorted(thresholds, thresholds, "right")
    predicted_positive_counts = np.searchsorted(np.sort(-scores), thresholds, "right")
    return float((true_positive_counts / predicted_positive_counts).mean())


CONTROL = Control(
    "The contribution in deviance, McFadden's R2, average precision, IDI and other forms of AUROC",
    table_rows.summarize_metrics,
    measure_cell,
    plan_cells,
    dependencies=("models",),
)
