"""Student's t and studentized range distributions.

SciPy has both, but importing `scipy.special` alone takes a sixth of an audit's process time.
"""

import math
import sys
from functools import cache, lru_cache

import numpy as np

MIN_P_VALUE = sys.float_info.min  # a tail probability never underflows to zero
MAX_ITERATIONS = 1000
RELATIVE_TOLERANCE = 1e-12
QUADRATURE_POINTS = 64

_erfc = np.vectorize(math.erfc, otypes=[float])


def compute_t_tail(statistic: float, degrees_of_freedom: float) -> float:
    """Return P(T > `statistic`) for Student's t, and at least `MIN_P_VALUE`."""
    ratio = statistic * statistic / degrees_of_freedom
    if ratio == 0:
        return 0.5
    tail = 0.0 if math.isinf(ratio) else _compute_two_sided_tail(ratio, degrees_of_freedom / 2) / 2
    return max(tail, MIN_P_VALUE) if statistic > 0 else 1 - tail


@lru_cache(maxsize=256)
def compute_t_critical_value(degrees_of_freedom: float) -> float:
    """Return the 97.5th percentile of Student's t, for `degrees_of_freedom` >= 1."""
    half = degrees_of_freedom / 2
    log_scale = math.lgamma(half + 0.5) - math.lgamma(half) - math.log(2 * half * math.pi) / 2
    # The tail is convex, so Newton's method converges monotonically from below the root.
    value = 1.95
    for _ in range(MAX_ITERATIONS):
        density = math.exp(log_scale - (half + 0.5) * math.log1p(value**2 / degrees_of_freedom))
        step = (compute_t_tail(value, degrees_of_freedom) - 0.025) / density
        value += step
        if abs(step) < 1e-6:
            break
    return value


def compute_range_tail(statistic: float, group_count: int, degrees_of_freedom: float) -> float:
    """Return P(Q > `statistic`) for the studentized range of `group_count` means, within 1e-4."""
    nodes, weights = _compute_quadrature_rule()
    # Integrate over the ratio of the estimated to the true standard error, which has a scaled chi
    # distribution, and over the largest of the standard normal means.
    radius = 6 / math.sqrt(degrees_of_freedom)
    low, high = max(1 - radius, 0), 1 + radius
    scales, maxima = low + (high - low) * (nodes + 1) / 2, 7 * nodes
    log_density = (degrees_of_freedom - 1) * np.log(scales) - degrees_of_freedom * scales**2 / 2
    scale_weights = weights * np.exp(log_density - log_density.max())
    maximum_weights = 7 * weights * np.exp(-(maxima**2) / 2) / math.sqrt(2 * math.pi)
    minima = maxima - statistic * scales[:, None]
    within_range = (_erfc(-maxima / math.sqrt(2)) - _erfc(-minima / math.sqrt(2))) / 2
    cumulative = group_count * (within_range ** (group_count - 1) * maximum_weights).sum(axis=1)
    return float(np.clip(1 - np.average(cumulative, weights=scale_weights), 0, 1))


@cache
def _compute_quadrature_rule() -> tuple[np.ndarray, np.ndarray]:
    return np.polynomial.legendre.leggauss(QUADRATURE_POINTS)


def _compute_two_sided_tail(ratio: float, a: float) -> float:
    """Return the regularised incomplete beta function I_x(`a`, 1/2) at x = 1 / (1 + `ratio`)."""
    b, x, complement = 0.5, 1 / (1 + ratio), ratio / (1 + ratio)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    prefactor = math.exp(b * math.log(complement) - a * math.log1p(ratio) - log_beta)
    if x < (a + 1) / (a + b + 2):
        return prefactor * _evaluate_continued_fraction(a, b, x) / a
    return 1 - prefactor * _evaluate_continued_fraction(b, a, complement) / b


def _evaluate_continued_fraction(a: float, b: float, x: float) -> float:
    """Evaluate the incomplete beta function's continued fraction (DLMF 8.17.22), after Lentz."""
    numerator_ratio, denominator_ratio = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = denominator_ratio
    for m in range(1, MAX_ITERATIONS):
        even_term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd_term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even_term, odd_term):
            numerator_ratio = 1 + term / numerator_ratio
            denominator_ratio = 1 / (1 + term * denominator_ratio)
            value *= numerator_ratio * denominator_ratio
        if abs(numerator_ratio * denominator_ratio - 1) < RELATIVE_TOLERANCE:
            break
    return value
