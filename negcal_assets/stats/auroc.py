"""AUROC, and DeLong's comparison of two AUROCs on the same rows."""

import math
from dataclasses import dataclass

import numpy as np

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Placements:
    """DeLong's placement values: for each row, the fraction of the other class ranked correctly.

    Attributes:
        positives: [positive rows], in row order.
        negatives: [negative rows], in row order.
    """

    positives: np.ndarray
    negatives: np.ndarray

    @property
    def auroc(self) -> float:
        return float(self.positives.mean())


@dataclass(frozen=True)
class Difference:
    """A difference of two AUROCs, with DeLong's z-score, two-sided p-value and 95% interval.

    DeLong's method assumes independent rows and fixed, non-nested predictors.
    """

    estimate: float
    standard_error: float

    @property
    def z(self) -> float:
        if self.standard_error == 0:
            return math.copysign(math.inf, self.estimate) if self.estimate else 0.0
        return self.estimate / self.standard_error

    @property
    def p(self) -> float:
        return math.erfc(abs(self.z) / math.sqrt(2))

    @property
    def interval(self) -> tuple[float, float]:
        margin = Z_95 * self.standard_error
        return self.estimate - margin, self.estimate + margin


def compute_placements(labels: np.ndarray, scores: np.ndarray) -> Placements:
    """Return the placement values of `scores` [rows] for 0/1 `labels`. A tie counts as 0.5."""
    is_positive = labels == 1
    order = np.argsort(scores)
    sorted_scores, sorted_is_positive = scores[order], is_positive[order]
    tie_boundaries = np.flatnonzero(
        np.concatenate([[True], sorted_scores[1:] != sorted_scores[:-1], [True]])
    )
    positives_below = np.concatenate([[0], np.cumsum(sorted_is_positive)])[tie_boundaries]
    negatives_below = tie_boundaries - positives_below
    positive_placements = (negatives_below[:-1] + negatives_below[1:]) / (2 * negatives_below[-1])
    negative_placements = 1 - (positives_below[:-1] + positives_below[1:]) / (
        2 * positives_below[-1]
    )
    tie_group = np.empty(len(scores), np.intp)
    tie_group[order] = np.repeat(np.arange(len(positive_placements)), np.diff(tie_boundaries))
    return Placements(
        positive_placements[tie_group.compress(is_positive)],
        negative_placements[tie_group.compress(~is_positive)],
    )


def compute_auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """Return the AUROC of `scores` [rows] for 0/1 `labels`. A tie counts as 0.5."""
    return compute_placements(labels, scores).auroc


def compute_delong_difference(first: Placements, second: Placements) -> Difference:
    """Return AUROC(`first`) - AUROC(`second`), with DeLong's paired standard error."""
    differences = (first.positives - second.positives, first.negatives - second.negatives)
    variance = sum(difference.var(ddof=1) / len(difference) for difference in differences)
    return Difference(first.auroc - second.auroc, math.sqrt(variance))
