"""Clusters of dependent rows, and standard errors that allow for them.

Matched pairs do not merge clusters, and shared 32-mers do not merge tiles or groups. A negative
usually lies far from its positive, and repeats occur everywhere, so either link would chain most
of a dataset into one cluster.
"""

import math
from collections.abc import Callable

import numpy as np

from negcal_assets.stats.homology import RepeatedKmers

TILE_SIZES = (1_000_000, 100_000, 10_000)  # nt; the first is longer than nearly every gene
MIN_EFFECTIVE_TILE_COUNT = 20


def assign_clusters(
    *,
    groups: np.ndarray | None = None,
    chromosomes: np.ndarray | None = None,
    starts: np.ndarray | None = None,
    get_repeated_kmers: Callable[[], RepeatedKmers] | None = None,
) -> np.ndarray:
    """Return [rows] non-negative cluster identifiers. The partition is invariant to row order.

    Each row takes its cluster from the first source that has a value for it.

    Args:
        groups: [rows] integer codes of the user's groups, with -1 for none.
        chromosomes: [rows] non-negative integer codes. Used together with `starts`.
        starts: [rows] start coordinates. Clusters are tiles of the largest of `TILE_SIZES` that
            gives `MIN_EFFECTIVE_TILE_COUNT` effective clusters, or else of the smallest.
        get_repeated_kmers: Called only if needed. Clusters are rows linked by shared 32-mers.

    Raises:
        ValueError: No source covers every row.
    """
    if groups is not None and groups.min() >= 0:
        return groups
    if chromosomes is not None and starts is not None:
        clusters = _assign_tiles(chromosomes, starts)
    elif get_repeated_kmers is not None:
        clusters = get_repeated_kmers().group_rows()
    else:
        raise ValueError(
            "assign_clusters requires complete groups, chromosomes and starts, or "
            "get_repeated_kmers."
        )
    return (
        clusters
        if groups is None
        else np.where(groups < 0, clusters, groups.astype(np.int64) + len(groups))
    )


def _assign_tiles(chromosomes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    for tile_size in TILE_SIZES:
        tiles = starts.astype(np.int64) // tile_size
        keys = tiles * (int(chromosomes.max()) + 1) + chromosomes
        _, clusters, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        if len(clusters) ** 2 >= MIN_EFFECTIVE_TILE_COUNT * (sizes**2).sum():
            break
    return clusters


class ClusterVariance:
    """A cluster-robust (CR2-type) variance estimator for statistics of one cell.

    Attributes:
        is_estimable: Whether each class occurs in at least two clusters.
        degrees_of_freedom: Kish's effective number of clusters minus 1, and at least 1. The two
            classes have equal total weight, as they do in an AUROC.
    """

    def __init__(self, labels: np.ndarray, clusters: np.ndarray) -> None:
        """`labels` is [rows] 0 or 1, and `clusters` is the result of `assign_clusters`."""
        if clusters.max() > 2 * len(clusters):  # bounds the size of the bincounts
            clusters = np.unique(clusters, return_inverse=True)[1]
        self._clusters = clusters.astype(np.intp)
        bin_count = 2 * (int(clusters.max()) + 1)
        counts = np.bincount(2 * self._clusters + labels, minlength=bin_count)
        negatives, positives = (counts[label::2] / counts[label::2].sum() for label in (0, 1))
        self.is_estimable = bool(max(negatives.max(), positives.max()) < 1)
        self._weights = (negatives + positives) / 2
        self.degrees_of_freedom = max(1 / float(np.square(self._weights).sum()) - 1, 1.0)

    def compute_standard_error(self, influence: np.ndarray) -> float:
        """Return the standard error of the sum of centred `influence` [rows].

        It is infinite unless `is_estimable`.
        """
        if not self.is_estimable:
            return math.inf
        cluster_sums = np.bincount(self._clusters, influence)
        return math.sqrt((cluster_sums**2 / (1 - self._weights)).sum())
