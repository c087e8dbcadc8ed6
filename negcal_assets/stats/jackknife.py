"""95% intervals for panel statistics, from a delete-one-protein jackknife.

The variance omits Tukey's factor (n - 1) / n, as the HC3 estimator does. With that factor, small
panels of skewed values have a coverage below 90%.

In every function, `proteins` names the protein of each dataset, and the values contain no NaN.
With fewer than `MIN_JACKKNIFE_PROTEINS` proteins, both bounds are NaN.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from negcal_assets.stats.bootstrap import NO_INTERVAL
from negcal_assets.stats.distributions import compute_range_tail, compute_t_critical_value

MIN_JACKKNIFE_PROTEINS = 3
SIGNIFICANCE_LEVEL = 0.05

type Interval = tuple[float, float]


def compute_mean_interval(values: np.ndarray, proteins: Iterable[str]) -> Interval:
    """Return the interval of the mean of `values` [datasets], which may be paired differences."""
    weights = _build_jackknife_weights(proteins)
    if len(weights) < MIN_JACKKNIFE_PROTEINS:
        return NO_INTERVAL
    return _compute_skewed_interval(*_compute_mean_deviations(values, weights))


def compute_statistic_interval(
    statistic: Callable[[np.ndarray], np.ndarray], proteins: Iterable[str]
) -> Interval:
    """Return the interval of a smooth `statistic`, or NaN bounds if any replicate is not finite.

    `statistic` maps [replicates, datasets] weights to [replicates] values. The jackknife is
    inconsistent for a statistic that is not smooth, such as a median or a maximum.
    """
    weights = _build_jackknife_weights(proteins)
    if len(weights) < MIN_JACKKNIFE_PROTEINS:
        return NO_INTERVAL
    with np.errstate(all="ignore"):
        values = statistic(np.vstack([np.ones(weights.shape[1]), weights]))
    if not np.isfinite(values).all():
        return NO_INTERVAL
    return _compute_skewed_interval(values[0], values[0] - values[1:])


def compute_ratio_interval(
    numerators: np.ndarray, denominators: np.ndarray, proteins: Iterable[str]
) -> Interval:
    """Return Fieller's interval of mean(`numerators`) / mean(`denominators`), both [datasets].

    The bounds are NaN unless the denominator's mean is positive. If it is not significantly
    positive, at least one bound is infinite.
    """
    weights = _build_jackknife_weights(proteins)
    if len(weights) < MIN_JACKKNIFE_PROTEINS or denominators.mean() <= 0:
        return NO_INTERVAL
    values = np.column_stack([numerators, denominators])
    return _compute_fieller_interval(*_compute_mean_deviations(values, weights))


def compute_span_interval(values: np.ndarray, proteins: Iterable[str]) -> Interval:
    """Return Fieller's interval of max / min of the arm means of `values` [datasets, arms].

    A sample span always exceeds 1, so the lower bound is 1 unless the extreme arms differ by
    Tukey's range test. The upper bound is infinite unless the smallest mean is significantly
    positive, and both bounds are NaN unless it is positive.
    """
    weights = _build_jackknife_weights(proteins)
    if len(weights) < MIN_JACKKNIFE_PROTEINS or values.mean(axis=0).min() <= 0:
        return NO_INTERVAL
    means, deviations = _compute_mean_deviations(values, weights)
    high_arm, low_arm = np.argsort(means)[[-1, 0]]
    low, high = _compute_fieller_interval(
        means[[high_arm, low_arm]], deviations[:, [high_arm, low_arm]]
    )
    difference = means[high_arm] - means[low_arm]
    standard_error = _compute_standard_error(deviations[:, high_arm] - deviations[:, low_arm])
    if low > 1 and standard_error > 0:
        studentized_range = math.sqrt(2) * difference / standard_error
        if compute_range_tail(studentized_range, len(means), len(weights) - 1) > SIGNIFICANCE_LEVEL:
            low = 1.0
    return max(low, 1.0), high


def _build_jackknife_weights(proteins: Iterable[str]) -> np.ndarray:
    """Return [proteins, datasets] weights. Row i is 0 for protein i's datasets, and otherwise 1."""
    names, indices = np.unique(np.array(list(proteins), str), return_inverse=True)
    return (np.arange(len(names))[:, None] != indices).astype(float)


def _compute_mean_deviations(
    values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `values` [datasets, ...], and it minus each delete-one-protein mean."""
    means = values.mean(axis=0)
    # einsum, because BLAS rounding depends on the thread count.
    normalized_weights = weights / weights.sum(axis=1, keepdims=True)
    return means, np.einsum("pd,d...->p...", normalized_weights, means - values)


def _compute_standard_error(deviations: np.ndarray) -> float:
    return math.sqrt(np.square(deviations).sum())


def _compute_skewed_interval(estimate: np.ndarray, deviations: np.ndarray) -> Interval:
    """Return the t interval, widened on the skewed side by the transformation of Hall (1992)."""
    protein_count, standard_error = len(deviations), _compute_standard_error(deviations)
    critical_value = compute_t_critical_value(protein_count - 1)
    below = above = critical_value
    if standard_error > 0:
        skewness = ((deviations / np.sqrt(np.square(deviations).mean())) ** 3).mean()
        if abs(a := skewness / (3 * math.sqrt(protein_count))) > 1e-6:
            below = max(below, (math.cbrt(1 + 3 * a * (critical_value - a / 2)) - 1) / a)
            above = max(above, (1 - math.cbrt(1 - 3 * a * (critical_value + a / 2))) / a)
    return float(estimate - below * standard_error), float(estimate + above * standard_error)


def _compute_fieller_interval(means: np.ndarray, deviations: np.ndarray) -> Interval:
    """Return the connected set of ratios around `means[0] / means[1]` that a t test accepts."""
    covariance = np.einsum("pi,pj->ij", deviations, deviations)
    critical_value = compute_t_critical_value(len(deviations) - 1)
    # A ratio r is accepted if a r^2 - 2 b r + c <= 0.
    (c, b), (_, a) = (np.outer(means, means) - critical_value**2 * covariance).tolist()
    discriminant = b * b - a * c
    if a > 0:
        root = math.sqrt(max(discriminant, 0))
        return (b - root) / a, (b + root) / a
    if discriminant <= 0 or a == 0:
        return -math.inf, math.inf
    root = math.sqrt(discriminant)
    if means[0] / means[1] > b / a:
        return (b - root) / a, math.inf
    return -math.inf, (b + root) / a
