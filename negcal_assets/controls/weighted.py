"""Weighted statistics, vectorized over bootstrap or jackknife draws.

`weights` is [draws, n]: the number of times that each of the n values occurs in each draw.
"""

import numpy as np


def compute_means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the [draws, ...] means of the [n, ...] `values`."""
    return np.einsum("dn,n...->d...", weights / weights.sum(axis=1, keepdims=True), values)


def compute_trimmed_means(
    weights: np.ndarray, values: np.ndarray, trim_fraction: float = 0.1
) -> np.ndarray:
    """Return the [draws] means of the [n] `values`, without `trim_fraction` of each tail."""
    trim_counts = np.floor(trim_fraction * weights.sum(axis=1, keepdims=True))
    return _compute_means_without_tails(weights, values, trim_counts)


def compute_medians(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the [draws] medians of the [n] `values`."""
    trim_counts = (weights.sum(axis=1, keepdims=True) - 1) // 2
    return _compute_means_without_tails(weights, values, trim_counts)


def compute_spearman(weights: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the [draws] Spearman correlations of the [n] arrays `x` and `y`."""
    x_ranks, y_ranks = _compute_centered_ranks(weights, x), _compute_centered_ranks(weights, y)
    xy, xx, yy = (
        np.einsum("dn,dn,dn->d", weights, left, right)
        for left, right in ((x_ranks, y_ranks), (x_ranks, x_ranks), (y_ranks, y_ranks))
    )
    return xy / np.sqrt(xx * yy)


def compute_residual_sum_of_squares(
    weights: np.ndarray, design: np.ndarray, response: np.ndarray
) -> np.ndarray:
    """Return the [draws] least-squares residuals of the [n] `response` on the [n, p] `design`."""
    gram = np.einsum("dn,nij->dij", weights, design[:, :, None] * design[:, None, :])
    moments = np.einsum("dn,ni->di", weights, design * response[:, None])
    gram_inverse = np.linalg.pinv(gram, 1e-12, hermitian=True)
    explained = np.einsum("di,dij,dj->d", moments, gram_inverse, moments)
    return np.einsum("dn,n->d", weights, response**2) - explained


def _compute_means_without_tails(
    weights: np.ndarray, values: np.ndarray, trim_counts: np.ndarray
) -> np.ndarray:
    """Remove the [draws, 1] `trim_counts` of weight from each tail, then average."""
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum(weights[:, order], axis=1)
    clipped = cumulative.clip(trim_counts, cumulative[:, -1:] - trim_counts)
    return compute_means(np.diff(clipped, axis=1, prepend=trim_counts), values[order])


def _compute_centered_ranks(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's midrank minus the mean rank, as [draws, n]."""
    order = np.argsort(values, kind="stable")
    cumulative = np.pad(np.cumsum(weights[:, order], axis=1), ((0, 0), (1, 0)))
    tie_start, tie_end = (
        np.searchsorted(values[order], values, side) for side in ("left", "right")
    )
    return (cumulative[:, tie_start] + cumulative[:, tie_end] - cumulative[:, -1:]) / 2
