"""The paper's percentile bootstrap for panel statistics. It resamples proteins, not datasets."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

DEFAULT_DRAW_COUNT = 4000
MIN_PROTEINS = 10
NO_INTERVAL = (np.nan, np.nan)


class ProteinBootstrap:
    """A cluster bootstrap over proteins.

    The resamples depend only on the set of proteins, so all of a panel's statistics share them.
    """

    def __init__(self, proteins: Iterable[str], draws: int = DEFAULT_DRAW_COUNT) -> None:
        """`proteins` names the protein of each dataset. `draws` is the number of resamples."""
        names, self._protein_indices = np.unique(np.array(list(proteins), str), return_inverse=True)
        self.protein_count, self.draws = len(names), draws

    @cached_property
    def weights(self) -> np.ndarray:
        """[draws, datasets]: the multiplicity of each dataset in each resample."""
        sampled_proteins = np.random.default_rng(0).integers(
            self.protein_count, size=(self.draws, self.protein_count)
        )
        sampled_proteins += self.protein_count * np.arange(self.draws)[:, None]
        counts = np.bincount(sampled_proteins.ravel(), minlength=sampled_proteins.size).reshape(
            sampled_proteins.shape
        )
        return counts[:, self._protein_indices].astype(float)

    @property
    def is_usable(self) -> bool:
        return self.protein_count >= MIN_PROTEINS

    def resample_means(self, values: np.ndarray) -> np.ndarray:
        """Return the [draws, ...] resampled means of `values` [datasets, ...]."""
        # einsum, because BLAS rounding depends on the thread count.
        normalized_weights = self.weights / self.weights.sum(axis=1, keepdims=True)
        return np.einsum("dn,n...->d...", normalized_weights, values)

    def compute_interval(self, replicates: np.ndarray) -> tuple[float, float]:
        """Return the 95% percentile interval of a statistic's `replicates` [draws].

        The upper bound is infinite if any replicate is. Both bounds are NaN unless `is_usable`.
        """
        if not self.is_usable:
            return NO_INTERVAL
        max_float = np.finfo(float).max
        low, high = np.percentile(np.minimum(replicates, max_float), [2.5, 97.5])
        low = np.inf if low == max_float else low
        return float(low), np.inf if np.isposinf(replicates).any() else float(high)

    def compute_mean_interval(self, values: np.ndarray) -> tuple[float, float]:
        """Return the 95% percentile interval of the mean of `values` [datasets]."""
        return self.compute_interval(self.resample_means(values)) if self.is_usable else NO_INTERVAL


def compute_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, or infinity where `denominator` is not positive."""
    return np.divide(
        numerator, denominator, out=np.full(denominator.shape, np.inf), where=denominator > 0
    )


def compute_span(means: np.ndarray) -> np.ndarray:
    """Return max / min of `means` along the last axis, or infinity where min is not positive."""
    return compute_ratio(means.max(axis=-1), means.min(axis=-1))
