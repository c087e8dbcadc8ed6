"""The rank-normal transform, which makes a contribution invariant to the scale of a score."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np


def rank_normalize(scores: np.ndarray) -> np.ndarray:
    """Replace finite `scores` by the standard normal quantiles of their ranks.

    Tied scores get the mean of their quantiles. No label is used. Each column of a [rows, folds]
    matrix is ranked separately, so column i stays independent of the labels of fold i.

    Returns:
        A float64 array with the shape of `scores`, [rows] or [rows, folds].
    """
    row_count = len(scores)
    quantiles = _compute_normal_quantiles(row_count)
    normalized = np.empty(scores.shape[::-1])
    for column, output in zip(np.atleast_2d(scores.T), np.atleast_2d(normalized), strict=True):
        order = np.argsort(column)
        sorted_scores = column[order]
        tie_starts = np.flatnonzero(np.append(True, sorted_scores[1:] != sorted_scores[:-1]))
        tie_sizes = np.diff(tie_starts, append=row_count)
        output[order] = np.repeat(np.add.reduceat(quantiles, tie_starts) / tie_sizes, tie_sizes)
    return normalized.T


@lru_cache(maxsize=1)  # every score of a cell has the same row count
def _compute_normal_quantiles(count: int) -> np.ndarray:
    probabilities = (np.arange(count // 2) + 0.5) / count
    lower_half = np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), float)
    return np.concatenate([lower_half, np.zeros(count % 2), -lower_half[::-1]])
