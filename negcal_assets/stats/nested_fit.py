"""One model's second-stage fits on one cell, reduced to what the calibrated intervals require."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from negcal_assets.stats.nested import fit_second_stage, get_out_of_fold_scores
from negcal_assets.stats.ranks import rank_normalize


@dataclass(frozen=True, eq=False)
class NestedFit:
    """Per-row predictors, and JSON-serialisable scalars of the fits that produced them.

    Attributes:
        predictors: [rows] out-of-fold values for `model`, `composition` and each estimator.
        noise_fractions: The fraction of the variance that is training noise, or 1 where the fits do
            not reveal it. For `model` it refers to the score. For an estimator it is the larger of
            those of the baseline's logit and of the logit that the score adds.
        coefficients: For each estimator, the mean standardised second-stage coefficient.
        uses_ranks: Whether the second stage took rank-normalised scores.
    """

    predictors: Mapping[str, np.ndarray]
    noise_fractions: Mapping[str, float]
    coefficients: Mapping[str, float]
    uses_ranks: bool = False


def fit_nested_model(
    baseline: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    scores: np.ndarray,
    *,
    is_held_out: bool = False,
    use_ranks: bool = False,
) -> NestedFit:
    """Fit the second stage under each estimator that `scores` supports.

    Args:
        baseline: [rows, columns] standardised features.
        labels: [rows] 0 or 1.
        folds: [rows] fold indices.
        scores: [rows], or the [rows, folds] score matrix. `cross_fit` requires one without NaN.
        is_held_out: Whether `scores` come from a model that trained on none of these rows. The
            only estimator is then `held_out`.
        use_ranks: Whether the second stage takes rank-normalised scores. The `model` predictor is
            not transformed.
    """
    model_scores = scores if scores.ndim == 1 else get_out_of_fold_scores(scores, folds)
    covariates = {"held_out" if is_held_out else "two_stage": model_scores}
    if not is_held_out and scores.ndim == 2 and not np.isnan(scores).any():
        covariates["cross_fit"] = scores
    if use_ranks:
        covariates = {name: rank_normalize(values) for name, values in covariates.items()}
    (baseline_logits, *combined_logits), (_, *fold_coefficients) = fit_second_stage(
        baseline, labels, folds, [np.zeros(len(labels)), *covariates.values()]
    )

    predictors = {
        "model": model_scores,
        "composition": get_out_of_fold_scores(baseline_logits, folds),
    }
    noise_fractions = {"model": 0.0 if is_held_out else 1.0}
    if "cross_fit" in covariates:
        noise_fractions["model"] = estimate_noise_fraction(covariates["cross_fit"])
    for estimator, logits in zip(covariates, combined_logits, strict=True):
        predictors[estimator] = get_out_of_fold_scores(logits, folds)
        if estimator == "two_stage":  # every fit takes the same scores, which hides their noise
            noise_fractions[estimator] = 1.0
        else:
            added_noise = estimate_noise_fraction(logits, baseline_logits)
            noise_fractions[estimator] = max(added_noise, estimate_noise_fraction(baseline_logits))
    coefficients = {
        estimator: float(values.mean())
        for estimator, values in zip(covariates, fold_coefficients, strict=True)
    }
    return NestedFit(predictors, noise_fractions, coefficients, use_ranks)


def estimate_noise_fraction(logits: np.ndarray, reference: np.ndarray | float = 0.0) -> float:
    """Return the fraction of the variance of `logits - reference` that is training noise.

    Column i of these [rows, folds] arrays is from a fit without fold i, so the variance across
    columns gives a delete-one-fold jackknife estimate of the noise. The result is in [0, 1].
    """
    added = np.subtract(logits.T, np.transpose(reference), dtype=float, order="C")
    added -= added.mean(axis=1, keepdims=True)
    consensus = added.mean(axis=0)
    total_variance = np.einsum("ij,ij", added, added) / added.size
    if total_variance == 0:
        return 1.0
    consensus_variance = np.einsum("i,i", consensus, consensus) / len(consensus)
    return float(np.clip((len(added) - 1) * (1 - consensus_variance / total_variance), 0, 1))
