"""Calibrated 95% intervals for one cell: a model's contribution, and differences of two models.

DeLong's interval assumes independent rows and fixed predictors. These intervals use DeLong's
influence values with a cluster-robust variance, and widen the result for refitting. The constants
are calibrated by simulation, which benchmarks/calibration.py repeats.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from negcal_assets.stats.auroc import (
    Difference,
    Placements,
    compute_delong_difference,
    compute_placements,
)
from negcal_assets.stats.clusters import ClusterVariance
from negcal_assets.stats.distributions import compute_t_critical_value, compute_t_tail
from negcal_assets.stats.nested import ESTIMATORS
from negcal_assets.stats.nested_fit import NestedFit
from negcal_assets.stats.ranks import rank_normalize
from negcal_assets.stats.residual_test import ResidualTest

# A half-width is t * standard error * (intercept + slope * noise fraction) + margin. Each row acts
# both as a test row and as a training row, which up to doubles the standard error of a noisy fit.
# The inner bound is the one towards zero, and decides the verdict. These are (intercept, slope).
CONTRIBUTION_INNER_INFLATION = (1.0, 0.3)
COMPARISON_INNER_INFLATION = (1.2, 0.5)
OUTER_INFLATION = (1.0, 1.0)
# A contribution is quadratic in a weak signal, so an estimate near zero has a standard error near
# zero, whatever the true value. The margins are divided by the size of the smaller class.
INNER_MARGIN = 0.1
OUTER_MARGIN = 4.0
MIN_STANDARD_ERROR = 1e-14  # a smaller one is rounding error


@dataclass(frozen=True)
class _Uncertainty:
    """The parts of the interval of an AUROC difference. The errors include the inflation."""

    delong: Difference
    critical_value: float
    inner_error: float
    inner_margin: float
    outer_error: float
    outer_margin: float

    @property
    def inner_width(self) -> float:
        return self.critical_value * self.inner_error + self.inner_margin

    @property
    def outer_width(self) -> float:
        return self.critical_value * self.outer_error + self.outer_margin

    def compute_lower_bound(self, estimate: float) -> float:
        """Return `estimate - inner_width`, lowered further if it is positive.

        The inner inflation suffices only for a true value of zero. A positive bound moves towards
        that of the outer inflation, by at most half, so that it still excludes zero.
        """
        bound = estimate - self.inner_width
        if bound <= 0:
            return bound
        return max(bound - self.critical_value * (self.outer_error - self.inner_error), bound / 2)


class CellInference:
    """Intervals and tests for the models of one cell. Each predictor is sorted only once.

    If either class lies in a single cluster, bounds are infinite and p-values are NaN.
    """

    def __init__(self, labels: np.ndarray, clusters: np.ndarray) -> None:
        """`labels` is [rows] 0 or 1, and `clusters` is the result of `assign_clusters`."""
        self._labels = labels
        self._class_rows = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
        self._pair_count = min(map(len, self._class_rows))
        self.variance = ClusterVariance(labels, clusters)
        self._placements: dict[tuple[NestedFit, str], Placements] = {}

    def create_residual_test(
        self, baseline: np.ndarray, folds: np.ndarray, fit: NestedFit
    ) -> ResidualTest:
        """Return the cell's residual test. `fit` is any model's fit on `baseline` and `folds`."""
        logits = fit.predictors["composition"]
        return ResidualTest(baseline, self._labels, folds, logits, self.variance)

    def summarize_contributions(
        self, fit: NestedFit, residual_test: ResidualTest | None = None
    ) -> list[dict[str, Any]]:
        """Return one row per estimator of `fit`, with the estimates of `compute_contributions`.

        `ci_low` and `ci_high` are the calibrated interval, and `delong_ci_low` and `delong_ci_high`
        are DeLong's. `p_value` is that of `residual_test`, or NaN without one. `is_inverted` is
        true if the second stage uses the score with a negative coefficient.
        """
        composition = self._get_placements(fit, "composition")
        p_value = math.nan
        if residual_test is not None:
            scores = fit.predictors["model"]
            p_value = residual_test.compute_p_value(
                rank_normalize(scores) if fit.uses_ranks else scores,
                is_held_out="held_out" in fit.predictors,
            )
        # Cross-validation biases an uninformative baseline below 0.5. Undoing that is no gain.
        baseline_bias = max(0.5 - composition.auroc, 0)
        rows = []
        for estimator in filter(fit.predictors.__contains__, ESTIMATORS):
            combined = self._get_placements(fit, estimator)
            gain = self._estimate_uncertainty(
                combined, composition, fit.noise_fractions[estimator], CONTRIBUTION_INNER_INFLATION
            )
            delong_low, delong_high = gain.delong.interval
            rows.append(
                {
                    "estimator": estimator,
                    "pairs": self._pair_count,
                    "composition_auroc": composition.auroc,
                    "model_auroc": self._get_placements(fit, "model").auroc,
                    "combined_auroc": combined.auroc,
                    "contribution": gain.delong.estimate,
                    "ci_low": gain.compute_lower_bound(gain.delong.estimate - baseline_bias),
                    "ci_high": gain.delong.estimate + gain.outer_width,
                    "delong_ci_low": delong_low,
                    "delong_ci_high": delong_high,
                    "p_value": p_value,
                    "is_inverted": fit.coefficients[estimator] < 0,
                }
            )
        return rows

    def compare_predictors(
        self, first: NestedFit, first_name: str, second: NestedFit, second_name: str
    ) -> dict[str, float]:
        """Return the AUROC of one predictor of `first` minus that of one predictor of `second`.

        With estimator names, which may differ, this is the difference of the contributions. With
        `model` for both, it is the difference of the models' own AUROCs.

        Returns:
            `difference`, `ci_low`, `ci_high` and the two-sided `p`, which is below 0.05 exactly if
            the interval excludes zero. Also `delong_ci_low`, `delong_ci_high` and `delong_p`.
        """
        uncertainty = self._estimate_uncertainty(
            self._get_placements(first, first_name),
            self._get_placements(second, second_name),
            max(first.noise_fractions[first_name], second.noise_fractions[second_name]),
            COMPARISON_INNER_INFLATION,
        )
        difference = uncertainty.delong.estimate
        near_bound, far_bound, p_value = -math.inf, math.inf, math.nan
        if self.variance.is_estimable:
            near_bound = uncertainty.compute_lower_bound(abs(difference))
            far_bound = abs(difference) + uncertainty.outer_width
            if near_bound < 0:  # stretched, so that the interval is symmetric at a difference of 0
                near_bound *= uncertainty.outer_width / uncertainty.inner_width
            excess = max(abs(difference) - uncertainty.inner_margin, 0)
            statistic = excess / max(uncertainty.inner_error, MIN_STANDARD_ERROR)
            p_value = 2 * compute_t_tail(statistic, self.variance.degrees_of_freedom)
        low, high = (near_bound, far_bound) if difference >= 0 else (-far_bound, -near_bound)
        delong_low, delong_high = uncertainty.delong.interval
        return {
            "difference": difference,
            "ci_low": low,
            "ci_high": high,
            "p": p_value,
            "delong_ci_low": delong_low,
            "delong_ci_high": delong_high,
            "delong_p": uncertainty.delong.p,
        }

    def _get_placements(self, fit: NestedFit, name: str) -> Placements:
        if (fit, name) not in self._placements:
            self._placements[fit, name] = compute_placements(self._labels, fit.predictors[name])
        return self._placements[fit, name]

    def _estimate_uncertainty(
        self,
        first: Placements,
        second: Placements,
        noise_fraction: float,
        inner_inflation: tuple[float, float],
    ) -> _Uncertainty:
        delong = compute_delong_difference(first, second)
        standard_error, design_effect = self._estimate_error(
            first.positives - second.positives, first.negatives - second.negatives
        )
        # Near a difference of zero, only the AUROCs themselves reveal the clustering.
        _, auroc_design_effect = self._estimate_error(
            first.positives + second.positives, first.negatives + second.negatives
        )
        inner_factor, outer_factor = (
            intercept + slope * noise_fraction
            for intercept, slope in (inner_inflation, OUTER_INFLATION)
        )
        return _Uncertainty(
            delong,
            compute_t_critical_value(self.variance.degrees_of_freedom),
            inner_error=inner_factor * standard_error,
            inner_margin=INNER_MARGIN / self._pair_count,
            outer_error=max(inner_factor, outer_factor) * standard_error,
            outer_margin=OUTER_MARGIN
            * max(design_effect, auroc_design_effect, 1)
            / self._pair_count,
        )

    def _estimate_error(self, positives: np.ndarray, negatives: np.ndarray) -> tuple[float, float]:
        """Return the standard error of the mean of these placement values, and the design effect.

        The design effect is the factor by which clustering reduces the effective sample size.
        """
        influence = np.empty(len(self._labels))
        for rows, values in zip(self._class_rows, (positives, negatives), strict=True):
            influence[rows] = (values - values.mean()) / len(rows)
        standard_error = self.variance.compute_standard_error(influence)
        independent_error = math.sqrt(np.square(influence).sum())
        if independent_error < MIN_STANDARD_ERROR:
            return standard_error, 1.0
        return standard_error, (standard_error / independent_error) ** 2
