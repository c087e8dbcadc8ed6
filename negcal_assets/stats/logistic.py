"""A batched solver for up to 16 L2-penalised logistic regressions (C = 1), one per SIMD lane.

The fits share only the passes over the rows. Each starts from zero, uses a label-free
preconditioner and stops on its own gradient, so no held-out label influences a fit.
"""

from typing import Protocol

import numpy as np
from numba import njit

from negcal_assets.core.errors import NegcalError
from negcal_assets.stats.simd import LANE_COUNT, allocate_lane_array, load, splat, store

TOLERANCE = 3e-5  # approximate remaining error of a typical logit
STALLED_TOLERANCE = 1e-3  # applies once float32 rounding stalls the line search
MAX_STEPS = 3000
MAX_LINE_STEPS = 30
# Rows summed in float32 before the sum is added to a float64 total. If rows are sorted by class,
# residuals do not cancel, and the rounding of a longer sum would exceed the tolerance.
SUM_BLOCK_ROWS = 128


class Design(Protocol):
    """A design matrix, as a linear operator. The last column is the unpenalised intercept."""

    column_count: int

    def multiply(self, weights: np.ndarray, out: np.ndarray) -> None:
        """Write the [rows, LANE_COUNT] logits of `weights` [columns, LANE_COUNT] to `out`."""

    def multiply_transposed(self, residuals: np.ndarray) -> np.ndarray:
        """Return X^T `residuals`: [rows, LANE_COUNT] to float64 [columns, LANE_COUNT]."""

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Return an approximation of the inverse Hessian times `gradient`, for each lane."""


def fit_logits(
    design: Design, labels: np.ndarray, folds: np.ndarray, training_mask: np.ndarray
) -> np.ndarray:
    """Return only the [rows, fits] logits of `fit_regressions`."""
    return fit_regressions(design, labels, folds, training_mask)[0]


def fit_regressions(
    design: Design, labels: np.ndarray, folds: np.ndarray, training_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit logistic regressions by preconditioned conjugate gradients.

    Args:
        design: The design matrix.
        labels: [rows] 0 or 1.
        folds: [rows] fold indices.
        training_mask: [folds, fits] whether each fit trains on each fold.

    Returns:
        [rows, fits] logits, for training and held-out rows, and [columns, fits] weights.

    Raises:
        NegcalError: A fit did not converge in `MAX_STEPS` steps.
    """
    fit_count = training_mask.shape[1]
    loss = _LogLoss(labels, folds, training_mask)
    penalty = np.ones((design.column_count, 1))
    penalty[-1] = 0
    weights = np.zeros((design.column_count, LANE_COUNT))
    direction, last_gradient, last_squared_norm = (
        np.zeros_like(weights),
        weights,
        np.ones(LANE_COUNT),
    )
    step, is_active = np.ones(LANE_COUNT), np.arange(LANE_COUNT) < fit_count
    for _ in range(MAX_STEPS):
        gradient = design.multiply_transposed(loss.residuals) + penalty * weights
        descent = design.precondition(gradient)
        squared_norm = _dot_columns(gradient, descent)
        tolerance = np.where(loss.is_stalled, STALLED_TOLERANCE, TOLERANCE)
        is_active &= ~(squared_norm * np.maximum(step, 1) <= tolerance**2 * loss.total_curvature)
        if not is_active.any():
            return loss.logits[:, :fit_count], weights[:, :fit_count]
        # Conjugate gradients (Polak-Ribiere), restarted if the result is not a descent direction.
        beta = (
            np.maximum(squared_norm - _dot_columns(last_gradient, descent), 0) / last_squared_norm
        )
        beta *= beta * _dot_columns(gradient, direction) < squared_norm
        direction = (beta * direction - descent) * is_active
        last_gradient, last_squared_norm = gradient, np.where(is_active, squared_norm, 1)
        design.multiply(direction, loss.logit_direction)
        penalised = penalty * direction
        step = loss.search_line(
            _dot_columns(gradient, direction),
            _dot_columns(penalised, weights),
            _dot_columns(penalised, direction),
        )
        weights = weights + step * direction
    raise NegcalError(f"a logistic fit did not converge in {MAX_STEPS} steps")


def _dot_columns(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


class _LogLoss:
    """The log loss of each lane at its current logits."""

    def __init__(self, labels: np.ndarray, folds: np.ndarray, training_mask: np.ndarray) -> None:
        self._labels, self._folds = labels.astype(np.float32), folds.astype(np.int16)
        self._mask = allocate_lane_array(len(training_mask))
        self._mask[:, : training_mask.shape[1]] = training_mask
        self.logits, self.logit_direction, self.residuals, self._curvature = (
            allocate_lane_array(len(labels)) for _ in range(4)
        )
        self.is_stalled = np.zeros(LANE_COUNT, bool)  # the last line search found no minimum
        self._apply_step(np.zeros(LANE_COUNT))

    def search_line(
        self, slope: np.ndarray, linear: np.ndarray, quadratic: np.ndarray
    ) -> np.ndarray:
        """Step to near the minimum along `logit_direction`, and return the step sizes.

        The penalty's slope is `linear + quadratic * step`. This is a bracketed Newton search,
        which nearly always ends after one iteration.
        """
        step, low, high = np.zeros(LANE_COUNT), np.zeros(LANE_COUNT), np.full(LANE_COUNT, np.inf)
        slope_tolerance = 0.5 * np.abs(slope)
        for _ in range(MAX_LINE_STEPS):
            is_searching = np.abs(slope) > slope_tolerance
            if not is_searching.any():
                break
            second_derivative = (
                _sum_weighted_squares(self._curvature, self.logit_direction) + quadratic
            )
            target = step - slope / np.maximum(second_derivative, 1e-300)
            target = np.where((low < target) & (target < high), target, (low + high) / 2)
            target = np.where(is_searching, target, step)
            slope = self._apply_step(target - step) + linear + quadratic * target
            step = target
            low, high = np.where(slope < 0, step, low), np.where(slope > 0, step, high)
        self.is_stalled = np.abs(slope) > slope_tolerance
        return step

    def _apply_step(self, step: np.ndarray) -> np.ndarray:
        odds = self._curvature
        _advance_logits(self.logits, self.logit_direction, step.astype(np.float32)[None], odds)
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        slope, self.total_curvature = _compute_derivatives(
            odds, self._labels, self._folds, self._mask, self.logit_direction, self.residuals
        )
        return slope


@njit(cache=True, nogil=True, inline="always")
def flush_partial_sums(total: np.ndarray, partial_sums: np.ndarray) -> None:
    """Add float32 `partial_sums` to the float64 `total`, and reset them to zero."""
    for row in range(len(total)):
        for lane in range(LANE_COUNT):
            total[row, lane] += partial_sums[row, lane]
            partial_sums[row, lane] = 0


@njit(cache=True, nogil=True)
def _advance_logits(
    logits: np.ndarray, logit_direction: np.ndarray, step: np.ndarray, negated_logits: np.ndarray
) -> None:
    for row in range(len(logits)):
        updated = load(logits, row) + load(step, 0) * load(logit_direction, row)
        store(logits, row, updated)
        store(negated_logits, row, splat(0) - updated)


@njit(cache=True, nogil=True)
def _compute_derivatives(
    odds: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    mask: np.ndarray,
    logit_direction: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """Fill `residuals`, and overwrite `odds` (exp(-logit)) with each row's curvature.

    Returns [2, LANE_COUNT]: the slope along `logit_direction`, and the total curvature.
    """
    sums, partial_sums = np.zeros((2, LANE_COUNT)), np.zeros((2, LANE_COUNT), np.float32)
    for block_start in range(0, len(odds), SUM_BLOCK_ROWS):
        slope = total = splat(0)
        for row in range(block_start, min(block_start + SUM_BLOCK_ROWS, len(odds))):
            probability, is_training = (
                splat(1) / (splat(1) + load(odds, row)),
                load(mask, folds[row]),
            )
            residual = (probability - splat(labels[row])) * is_training
            curvature = probability * (splat(1) - probability) * is_training
            store(residuals, row, residual)
            store(odds, row, curvature)
            slope, total = slope + residual * load(logit_direction, row), total + curvature
        store(partial_sums, 0, slope)
        store(partial_sums, 1, total)
        flush_partial_sums(sums, partial_sums)
    return sums


@njit(cache=True, nogil=True)
def _sum_weighted_squares(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    total, out = splat(0), np.empty(LANE_COUNT, np.float32)
    for row in range(len(values)):
        total = total + load(weights, row) * load(values, row) * load(values, row)
    store(out, 0, total)
    return out
