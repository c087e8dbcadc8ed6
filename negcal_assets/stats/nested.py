"""The nested contribution: the AUROC that a score adds to a linear baseline."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from negcal_assets.stats.auroc import compute_auroc, compute_delong_difference, compute_placements
from negcal_assets.stats.composition import standardize_columns
from negcal_assets.stats.dense_design import DenseDesign
from negcal_assets.stats.logistic import fit_regressions
from negcal_assets.stats.simd import LANE_COUNT

ESTIMATORS = ("cross_fit", "two_stage", "held_out")
MEASURES = (
    "composition_auroc",
    "model_auroc",
    "combined_auroc",
    "contribution",
    "ci_low",
    "ci_high",
)
RESULT_COLUMNS = (
    *("dataset", "protein", "cell_line", "arm", "model", "estimator", "pairs", *MEASURES),
    *("verdict", "p_value", "delong_ci_low", "delong_ci_high", "is_inverted", "note"),
)


def pair_estimators(first: Container[str], second: Container[str]) -> list[tuple[str, str]]:
    """Return the pairs of estimators under which two models are compared.

    These are the estimators that both have. If there is none, each model's most trusted is used.
    """
    if common := [(name, name) for name in ESTIMATORS if name in first and name in second]:
        return common
    return [(get_primary_estimator(first), get_primary_estimator(second))]


def get_primary_estimator(estimators: Container[str]) -> str:
    return next(name for name in ESTIMATORS if name in estimators)


def fit_second_stage(
    baseline: np.ndarray, labels: np.ndarray, folds: np.ndarray, covariates: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Fit the second stage: one cross-validated regression on `baseline` plus each covariate.

    Args:
        baseline: [rows, columns] standardised features.
        labels: [rows] 0 or 1.
        folds: [rows] fold indices.
        covariates: Each is [rows], or [rows, folds] if the fit that tests on fold i uses column i.

    Returns:
        For each covariate, the [rows, folds] logits, where column i is from the fit that tests on
        fold i. Then, for each covariate, its [folds] standardised coefficients.
    """
    fold_count = int(folds.max()) + 1
    shape = (len(labels), fold_count)
    per_fit_columns = np.hstack(
        [np.broadcast_to(standardize_columns(c).reshape(len(c), -1), shape) for c in covariates]
    )
    test_folds = np.arange(per_fit_columns.shape[1]) % fold_count
    logits, coefficients = np.empty_like(per_fit_columns), np.empty(len(test_folds))
    for first_lane in range(0, len(test_folds), LANE_COUNT):
        lanes = slice(first_lane, first_lane + LANE_COUNT)
        training_mask = np.arange(fold_count)[:, None] != test_folds[lanes]
        design = DenseDesign(baseline, per_fit_columns[:, lanes])
        logits[:, lanes], weights = fit_regressions(design, labels, folds, training_mask)
        coefficients[lanes] = weights[-2]
    return np.hsplit(logits, len(covariates)), np.split(coefficients, len(covariates))


def fit_pooled_logits(
    baseline: np.ndarray, labels: np.ndarray, folds: np.ndarray, covariates: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the [rows] out-of-fold logits of `fit_second_stage` for each covariate."""
    logits, _ = fit_second_stage(baseline, labels, folds, covariates)
    return [get_out_of_fold_scores(matrix, folds) for matrix in logits]


def compute_contributions(
    labels: np.ndarray, predictors: Mapping[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Return `estimator`, `pairs` and `MEASURES` for each estimator in `predictors`.

    `predictors` are those of a `NestedFit`. The interval is DeLong's.
    """
    composition = compute_placements(labels, predictors["composition"])
    model_auroc = compute_auroc(labels, predictors["model"])
    pair_count = min(len(composition.positives), len(composition.negatives))
    rows = []
    for estimator in filter(predictors.__contains__, ESTIMATORS):
        combined = compute_placements(labels, predictors[estimator])
        gain = compute_delong_difference(combined, composition)
        values = (composition.auroc, model_auroc, combined.auroc, gain.estimate, *gain.interval)
        measures = dict(zip(MEASURES, values, strict=True))
        rows.append({"estimator": estimator, "pairs": pair_count, **measures})
    return rows


def get_out_of_fold_scores(matrix: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return [rows]: for each row of `matrix` [rows, folds], the column of that row's fold."""
    return matrix[np.arange(len(folds)), folds]
