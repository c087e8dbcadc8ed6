"""Recovery of matched pairs in a dataset that has no `pair` column.

If the members of closely matched pairs are in different folds, each test row resembles a training
row with the opposite label. The baseline and the model then score below 0.5, and the second stage
turns that into a spurious gain.
"""

import math

import numpy as np
from numba import njit

NO_PAIR = -1
DINUCLEOTIDE_COUNT = 16

MIN_ORDER_Z = 5.0
MIN_LAG_Z = 3.0
MAX_ORDER_SAMPLE_PAIRS = 2000

# A low threshold is safe, because the neighbours are chosen without labels.
MIN_OPPOSITE_LABEL_Z = 2.0
LEAF_SIZE = 32
TREE_COUNT = 6
ROUND_COUNT = 4
# Features are integers that sum to at most this, so float32 sums are exact in any order.
MAX_FEATURE_SUM = 1000


def recover_pairs(dinucleotide_counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return [rows] keys. Rows with equal keys belong in one fold; `NO_PAIR` is unconstrained.

    Two rules are tried in turn. If neither detects matching, every key is `NO_PAIR`.

    1. The i-th positive is paired with the i-th negative, if their compositions correlate.
    2. Mutual nearest neighbours in composition are paired, whatever their labels, if they have
       opposite labels more often than chance. This rule is invariant to row order.

    Args:
        dinucleotide_counts: [rows, 16], from `count_kmers(sequences, 2)`.
        labels: [rows] 0 or 1.
    """
    positives, negatives = np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)
    if not _is_matched_in_order(dinucleotide_counts, positives, negatives):
        return _pair_nearest_neighbors(dinucleotide_counts, labels)
    keys = np.empty(len(labels), np.int64)
    keys[positives] = keys[negatives] = np.arange(len(positives))
    return keys


def _is_matched_in_order(counts: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> bool:
    if len(positives) != len(negatives) or len(positives) < MIN_ORDER_Z**2:
        return False
    positive_features, negative_features = (
        _standardize_frequencies(counts.take(rows[:MAX_ORDER_SAMPLE_PAIRS], axis=0))
        for rows in (positives, negatives)
    )
    similarities = np.einsum("ij,ij->i", positive_features, negative_features)
    # Two unmatched classes that are sorted alike also correlate, but equally at a lag of one row.
    adjacent_features = (negative_features[:-2] + negative_features[2:]) / 2
    lagged_similarities = np.einsum("ij,ij->i", positive_features[1:-1], adjacent_features)
    return _has_positive_mean(similarities, MIN_ORDER_Z) and _has_positive_mean(
        similarities[1:-1] - lagged_similarities, MIN_LAG_Z
    )


def _standardize_frequencies(counts: np.ndarray) -> np.ndarray:
    frequencies = counts / np.maximum(np.einsum("ij->i", counts, dtype=float), 1)[:, None]
    frequencies -= frequencies.mean(axis=0)
    variances = np.einsum("ij,ij->j", frequencies, frequencies) / len(counts)
    return frequencies / np.sqrt(np.maximum(variances, 1e-12))


def _has_positive_mean(values: np.ndarray, min_z: float) -> bool:
    return bool(values.mean() * math.sqrt(len(values)) > min_z * values.std())


def _pair_nearest_neighbors(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Apply the second rule of `recover_pairs`, in O(n log n) time."""
    # Sorting by a hash of the counts makes the search independent of the row order.
    multipliers = np.random.default_rng(0).integers(2**63, size=DINUCLEOTIDE_COUNT, dtype=np.uint64)
    hashes = np.einsum("ij,j->i", counts.astype(np.uint64), multipliers)
    _, keys, multiplicities = np.unique(hashes, return_inverse=True, return_counts=True)
    row_by_key = np.empty(len(multiplicities), np.intp)
    row_by_key[keys] = np.arange(len(keys))
    rows = row_by_key[multiplicities == 1]  # rows with equal counts already share a key
    lengths = np.maximum(np.einsum("ij->i", counts), 1)
    scale = min(lengths.max(), MAX_FEATURE_SUM) / lengths[rows, None]
    features = np.rint(counts.take(rows, axis=0) * scale, dtype=np.float32)

    first, second = _find_mutual_neighbors(features, tree_count=1)
    screening_keys = keys.copy()
    screening_keys[rows[second]] = keys[rows[first]]
    if not _has_opposite_label_excess(screening_keys, labels):
        return np.full(len(labels), NO_PAIR, np.int64)

    # A row whose partner was not its nearest neighbour is retried among the remaining rows.
    for _ in range(ROUND_COUNT):
        first, second = _find_mutual_neighbors(features, TREE_COUNT)
        keys[rows[second]] = keys[rows[first]]
        is_unpaired = np.ones(len(rows), bool)
        is_unpaired[first] = is_unpaired[second] = False
        rows, features = rows[is_unpaired], features[is_unpaired]
    keys[rows] = NO_PAIR
    return keys


def _has_opposite_label_excess(keys: np.ndarray, labels: np.ndarray) -> bool:
    """Test whether labels are negatively correlated among rows with equal `keys`."""
    residuals = labels - labels.mean()
    sizes = np.bincount(keys)
    # The sum of the residual products over all pairs of rows with a key, per degree of freedom.
    products = (np.bincount(keys, residuals) ** 2 - np.bincount(keys, residuals**2)) / 2
    covariance = (products / np.maximum(sizes - 1, 1)).sum()
    null_variance = (sizes / (2 * np.maximum(sizes - 1, 1)))[sizes > 1].sum()
    return bool(-covariance > MIN_OPPOSITE_LABEL_Z * residuals.var() * math.sqrt(null_variance))


def _find_mutual_neighbors(features: np.ndarray, tree_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of both members of each pair of approximate mutual nearest neighbours."""
    indices = np.arange(len(features))
    neighbors, distances = indices.copy(), np.full(len(features), np.inf, np.float32)
    for seed in range(tree_count):
        _search_projection_tree(features, seed, neighbors, distances)
    first = np.flatnonzero((neighbors[neighbors] == indices) & (indices < neighbors))
    return first, neighbors[first]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _search_projection_tree(
    features: np.ndarray, seed: int, neighbors: np.ndarray, distances: np.ndarray
) -> None:
    """Update `neighbors` and squared `distances` from the leaves of a random projection tree."""
    order, projections = np.arange(len(features)), np.empty(len(features), np.float32)
    direction = np.empty(DINUCLEOTIDE_COUNT, np.float32)
    state, stack = seed + 1, [(0, len(features))]
    while stack:
        start, end = stack.pop()
        size = end - start
        if size <= LEAF_SIZE:
            _search_leaf(features, order[start:end], neighbors, distances)
            continue
        # The difference of two random rows tends to point along directions of high variance.
        direction[:] = 0
        for sign in (1, -1):
            state = state * 48271 % 2147483647  # the MINSTD generator
            for column in range(DINUCLEOTIDE_COUNT):
                direction[column] += sign * features[order[start + state % size], column]
        total = 0.0
        for index in range(start, end):
            row, projection = np.uint64(order[index]), np.float32(0)
            for column in range(DINUCLEOTIDE_COUNT):
                projection += features[row, column] * direction[column]
            projections[index] = projection
            total += float(projection)
        middle, threshold = start, total / size
        for index in range(start, end):  # a branchless partition
            order[middle], order[index] = order[index], order[middle]
            middle += projections[index] < threshold
        if min(middle - start, end - middle) <= size // LEAF_SIZE:  # bounds the depth
            middle = start + size // 2
        stack.append((start, middle))
        stack.append((middle, end))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _search_leaf(
    features: np.ndarray, rows: np.ndarray, neighbors: np.ndarray, distances: np.ndarray
) -> None:
    # Column-major and padded to LEAF_SIZE, so that the inner loop is vectorised.
    leaf = np.zeros((DINUCLEOTIDE_COUNT, LEAF_SIZE), np.float32)
    for index, row in enumerate(rows):
        for column in range(DINUCLEOTIDE_COUNT):
            leaf[column, index] = features[row, column]
    leaf_distances = np.empty(LEAF_SIZE, np.float32)
    for index, row in enumerate(rows):
        for other in range(LEAF_SIZE):
            distance = np.float32(0)
            for column in range(DINUCLEOTIDE_COUNT):
                difference = leaf[column, other] - leaf[column, index]
                distance += difference * difference
            leaf_distances[other] = distance
        leaf_distances[index] = np.inf
        for other in range(len(rows)):
            if leaf_distances[other] < distances[row]:
                distances[row], neighbors[row] = leaf_distances[other], rows[other]
