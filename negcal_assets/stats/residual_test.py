"""A test that a score holds information about the label beyond the linear baseline.

This is the generalised covariance measure of Shah and Peters (2020), with cluster-robust errors.
It has more power than the contribution's interval, and does not imply that the AUROC increases.
"""

import math

import numpy as np

from negcal_assets.stats.clusters import ClusterVariance
from negcal_assets.stats.distributions import compute_t_tail

RIDGE = 1e-6
# A score with a smaller residual variance fraction is a function of the baseline plus rounding.
MIN_RESIDUAL_FRACTION = 1e-6


class ResidualTest:
    """The parts of the test that all models of a cell share."""

    def __init__(
        self,
        baseline: np.ndarray,
        labels: np.ndarray,
        folds: np.ndarray,
        baseline_logits: np.ndarray,
        variance: ClusterVariance,
    ) -> None:
        """`baseline` is [rows, columns], and `baseline_logits` its [rows] out-of-fold logits."""
        self._variance = variance
        probabilities = (1 + np.tanh(baseline_logits.astype(float) / 2)) / 2
        self._label_residuals = labels - probabilities
        root_weights = np.sqrt(probabilities * (1 - probabilities))
        # One weighted regression per fold, because each fold's scores come from a different fit.
        self._regressions = []
        for fold in range(int(folds.max()) + 1):
            rows = np.flatnonzero(folds == fold)
            design = np.ones((len(rows), baseline.shape[1] + 1))
            design[:, 1:] = baseline.take(rows, axis=0)
            weighted = design * root_weights[rows, None]
            gram = weighted.T @ weighted + RIDGE * np.eye(design.shape[1])
            self._regressions.append((rows, design, root_weights[rows] ** 2, gram))

    def compute_p_value(self, scores: np.ndarray, *, is_held_out: bool) -> float:
        """Return the one-sided p-value for a positive partial association of `scores` [rows].

        It is 1 if the baseline spans `scores`, and NaN if there are too few clusters.
        """
        if not self._variance.is_estimable:
            return math.nan
        centered = scores - scores.mean(dtype=float)
        residuals = np.empty(len(scores))
        for rows, design, weights, gram in self._regressions:
            fold_scores = centered[rows]
            coefficients = np.linalg.solve(gram, (weights * fold_scores) @ design)
            residuals[rows] = fold_scores - design @ coefficients
        if np.square(residuals).sum() <= MIN_RESIDUAL_FRACTION * np.square(centered).sum():
            return 1.0
        products = residuals * self._label_residuals
        standard_error = self._variance.compute_standard_error(products - products.mean())
        if standard_error == 0:
            return 1.0
        if not is_held_out:
            # Two folds interact twice, once in each role (training, test): the variance doubles.
            standard_error *= math.sqrt(2)
        statistic = float(products.sum()) / standard_error
        return compute_t_tail(statistic, self._variance.degrees_of_freedom)
