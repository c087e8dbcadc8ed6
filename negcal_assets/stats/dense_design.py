"""A design matrix with a few dense columns, for the logistic solver."""

import numpy as np
from numba import njit

from negcal_assets.stats.logistic import SUM_BLOCK_ROWS, flush_partial_sums
from negcal_assets.stats.simd import LANE_COUNT, allocate_lane_array, load, splat, store

TYPICAL_CURVATURE = 0.15  # p (1 - p) of a row, times the fraction of rows in a training set


class DenseDesign:
    """A `Design` of columns common to all fits, then one column per fit, then the intercept."""

    def __init__(self, shared: np.ndarray, per_fit: np.ndarray | None = None) -> None:
        """`shared` is [rows, columns] and `per_fit` is [rows, fits]. Both must be centred."""
        row_count, shared_count = shared.shape
        self.column_count = shared_count + 2
        self._shared = np.ascontiguousarray(shared, np.float32)
        self._per_fit = allocate_lane_array(row_count)
        if per_fit is not None:
            self._per_fit[:, : per_fit.shape[1]] = per_fit
        # Blocks of the approximate Hessian. The per-fit column is solved by its Schur complement.
        gram = (self._shared.T @ self._shared).astype(float)
        self._inverse_hessian = np.linalg.inv(TYPICAL_CURVATURE * gram + np.eye(shared_count))
        products = TYPICAL_CURVATURE * self.multiply_transposed(self._per_fit)
        self._projection = self._inverse_hessian @ products[:shared_count]
        explained = (products[:shared_count] * self._projection).sum(axis=0)
        self._schur_complement = np.maximum(products[shared_count] - explained, 0) + 1

    def multiply(self, weights: np.ndarray, out: np.ndarray) -> None:
        _multiply(self._shared, self._per_fit, weights.astype(np.float32), out)

    def multiply_transposed(self, residuals: np.ndarray) -> np.ndarray:
        return _multiply_transposed(
            self._shared, self._per_fit, residuals, allocate_lane_array(self.column_count)
        )

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        shared, out = gradient[:-2], np.empty_like(gradient)
        out[-2] = (gradient[-2] - (self._projection * shared).sum(axis=0)) / self._schur_complement
        out[:-2] = self._inverse_hessian @ shared - self._projection * out[-2]
        out[-1] = gradient[-1] / (TYPICAL_CURVATURE * len(self._per_fit))
        return out


@njit(cache=True, nogil=True)
def _multiply(
    shared: np.ndarray, per_fit: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    shared_count = shared.shape[1]
    for row in range(len(shared)):
        total = load(weights, shared_count) * load(per_fit, row) + load(weights, shared_count + 1)
        for column in range(shared_count):
            total = total + splat(shared[row, column]) * load(weights, column)
        store(out, row, total)


@njit(cache=True, nogil=True)
def _multiply_transposed(
    shared: np.ndarray, per_fit: np.ndarray, residuals: np.ndarray, partial_sums: np.ndarray
) -> np.ndarray:
    shared_count = shared.shape[1]
    total = np.zeros((shared_count + 2, LANE_COUNT))
    for block_start in range(0, len(shared), SUM_BLOCK_ROWS):
        for row in range(block_start, min(block_start + SUM_BLOCK_ROWS, len(shared))):
            residual = load(residuals, row)
            for column in range(shared_count):
                store(
                    partial_sums,
                    column,
                    load(partial_sums, column) + splat(shared[row, column]) * residual,
                )
            store(
                partial_sums,
                shared_count,
                load(partial_sums, shared_count) + load(per_fit, row) * residual,
            )
            store(partial_sums, shared_count + 1, load(partial_sums, shared_count + 1) + residual)
        flush_partial_sums(total, partial_sums)
    return total
