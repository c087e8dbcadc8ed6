"""An implicit design matrix of k-mer counts for the logistic solver."""

from collections.abc import Callable

import numpy as np
from numba import njit

from negcal_assets.core.sequences import Sequences
from negcal_assets.stats.kmers import compute_length_scale, count_kmers, encode_kmers
from negcal_assets.stats.logistic import SUM_BLOCK_ROWS, flush_partial_sums
from negcal_assets.stats.simd import LANE_COUNT, allocate_lane_array, load, splat, store

CURVATURE = 0.05  # typical p (1 - p) of a row; low, because these fits have large logits
MAX_FULL_INVERSE_K = 4  # beyond this, inverting the whole Hessian costs more than it saves
HESSIAN_SAMPLE_ROWS = 4096
SKETCH_RANK = 3 * LANE_COUNT

type InverseHessian = Callable[[np.ndarray], np.ndarray]


class KmerDesign:
    """A `Design` of centred k-mer counts, then the intercept.

    The count matrix is never materialised: a product looks up one weight per k-mer occurrence.
    """

    def __init__(self, sequences: Sequences, k: int) -> None:
        self.column_count = 4**k + 1
        scale = compute_length_scale(sequences, k)
        self._kernel_arguments = (encode_kmers(sequences, k), sequences.offsets, k, scale)
        self._weights, self._partial_sums = (
            allocate_lane_array(self.column_count),
            allocate_lane_array(self.column_count),
        )
        self._row_count = len(sequences)
        row_buffer = allocate_lane_array(self._row_count)
        row_buffer[:] = 1
        self._mean = (
            _scatter_residuals(*self._kernel_arguments, row_buffer, self._partial_sums)[:-1, 0]
            / self._row_count
        )
        self._inverse_hessian = (
            self._invert_sampled_hessian(sequences, k, scale)
            if k <= MAX_FULL_INVERSE_K
            else self._invert_sketched_hessian(row_buffer)
        )

    def multiply(self, weights: np.ndarray, out: np.ndarray) -> None:
        self._weights[:] = weights
        self._weights[-1] -= self._mean @ weights[:-1]
        _gather_weights(*self._kernel_arguments, self._weights, out)

    def multiply_transposed(self, residuals: np.ndarray) -> np.ndarray:
        products = _scatter_residuals(*self._kernel_arguments, residuals, self._partial_sums)
        products[:-1] -= self._mean[:, None] * products[-1]
        return products

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        out = np.empty_like(gradient)
        out[:-1] = self._inverse_hessian(gradient[:-1])
        out[-1] = gradient[-1] / (CURVATURE * self._row_count)
        return out

    def _invert_sampled_hessian(
        self, sequences: Sequences, k: int, scale: np.ndarray
    ) -> InverseHessian:
        """Return the inverse Hessian, estimated from evenly spaced rows."""
        rows = np.linspace(0, len(sequences) - 1, min(len(sequences), HESSIAN_SAMPLE_ROWS)).astype(
            int
        )
        counts = count_kmers(sequences.take(rows), k)
        counts *= scale[rows, None]
        counts -= self._mean.astype(np.float32)
        # A short row's counts are scaled up, so its logit is extreme and its curvature low.
        counts /= np.sqrt(np.maximum(scale[rows, None], 1))
        hessian = (counts.T @ counts) * np.float64(CURVATURE * len(sequences) / len(rows))
        # The ridge grows with the Hessian, so that its rounding cannot make it indefinite.
        hessian[np.diag_indices_from(hessian)] += 1 + 1e-6 * hessian.trace()
        return np.linalg.inv(hessian).__matmul__

    def _invert_sketched_hessian(self, row_buffer: np.ndarray) -> InverseHessian:
        """Return an inverse of the Hessian's top eigenspace, from a randomised Nystrom sketch."""

        def multiply_hessian(block: np.ndarray) -> np.ndarray:
            products = []
            for lanes in np.hsplit(
                np.vstack([block, np.zeros(SKETCH_RANK)]), SKETCH_RANK // LANE_COUNT
            ):
                self.multiply(lanes, row_buffer)
                products.append(self.multiply_transposed(row_buffer)[:-1])
            return CURVATURE * np.hstack(products) + block

        probes = np.random.default_rng(0).standard_normal((self.column_count - 1, SKETCH_RANK))
        basis = _orthonormalize(multiply_hessian(probes))[0]
        image = multiply_hessian(basis)
        core_eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ image)
        directions, eigenvalues = _orthonormalize(
            image @ (eigenvectors / np.sqrt(np.maximum(core_eigenvalues, 1)))
        )
        min_eigenvalue = max(eigenvalues.min(), 1)
        corrections = (1 / np.maximum(eigenvalues, min_eigenvalue) - 1 / min_eigenvalue)[:, None]
        return lambda gradient: (
            gradient / min_eigenvalue + directions @ (corrections * (directions.T @ gradient))
        )


def _orthonormalize(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the left singular vectors and squared singular values of a tall `matrix`."""
    squared_singular_values, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    squared_singular_values = np.maximum(
        squared_singular_values, 1e-12 * squared_singular_values.max()
    )
    return matrix @ (eigenvectors / np.sqrt(squared_singular_values)), squared_singular_values


@njit(cache=True, nogil=True)
def _gather_weights(
    kmers: np.ndarray,
    offsets: np.ndarray,
    k: int,
    scale: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    intercept = load(weights, len(weights) - 1)
    for row in range(len(out)):
        row_kmers = kmers[offsets[row] : offsets[row + 1] - k + 1]
        # Two accumulators break the dependency chain between consecutive additions.
        even, odd = splat(0), load(weights, row_kmers[-1]) if len(row_kmers) % 2 else splat(0)
        for pair in range(len(row_kmers) // 2):
            even = even + load(weights, row_kmers[2 * pair])
            odd = odd + load(weights, row_kmers[2 * pair + 1])
        store(out, row, (even + odd) * splat(scale[row]) + intercept)


@njit(cache=True, nogil=True)
def _scatter_residuals(
    kmers: np.ndarray,
    offsets: np.ndarray,
    k: int,
    scale: np.ndarray,
    residuals: np.ndarray,
    partial_sums: np.ndarray,
) -> np.ndarray:
    total, intercept = np.zeros((len(partial_sums), LANE_COUNT)), len(partial_sums) - 1
    block = max(SUM_BLOCK_ROWS, len(partial_sums) // 2)  # more columns mean fewer terms per sum
    for block_start in range(0, len(residuals), block):
        for row in range(block_start, min(block_start + block, len(residuals))):
            residual = load(residuals, row) * splat(scale[row])
            for kmer in kmers[offsets[row] : offsets[row + 1] - k + 1]:
                store(partial_sums, kmer, load(partial_sums, kmer) + residual)
            store(partial_sums, intercept, load(partial_sums, intercept) + load(residuals, row))
        flush_partial_sums(total, partial_sums)
    return total
