"""Distribution of groups of rows, such as chromosomes, over folds of equal size."""

import numpy as np
from numba import njit

DEFAULT_FOLD_COUNT = 5
RESTART_COUNT = 40
MAX_SEARCHED_GROUPS = 100  # hill climbing is quadratic in the number of groups
# Pooled out-of-fold scores are biased where folds differ in their fraction of positives.
CLASS_BALANCE_WEIGHT = 10.0


def balance_folds(counts: np.ndarray) -> np.ndarray:
    """Return each group's fold, from [datasets, groups] row counts.

    Hill climbing with random restarts minimises the squared deviation from equal folds, with equal
    weight for every dataset. The first start is round robin, so the result is never worse than it.
    """
    fractions = counts / counts.sum(axis=1, keepdims=True)
    nonempty = np.flatnonzero(fractions.any(axis=0))
    nonempty = nonempty[np.argsort(-fractions[:, nonempty].sum(axis=0), kind="stable")]
    # Integer weights, so that no choice depends on the order of floating-point sums.
    weights = np.rint(fractions[:, nonempty] * 2**20).astype(np.int64)
    gram = weights.T @ weights
    round_robin, rng = np.arange(len(nonempty)) % DEFAULT_FOLD_COUNT, np.random.default_rng(0)
    restart_count = RESTART_COUNT if len(nonempty) <= MAX_SEARCHED_GROUPS else 1
    starts = [round_robin, *(rng.permutation(round_robin) for _ in range(restart_count))]
    local_optima = [_climb_to_optimum(gram, start.copy()) for start in starts]
    folds = np.full(counts.shape[1], -1)
    folds[nonempty] = min(local_optima, key=lambda optimum: gram[optimum[:, None] == optimum].sum())
    # Empty groups equalise the number of groups per fold, for datasets that are added later.
    for group in np.flatnonzero(folds < 0):
        folds[group] = np.bincount(folds[folds >= 0], minlength=DEFAULT_FOLD_COUNT).argmin()
    return folds


def assign_groups_greedily(class_counts: np.ndarray) -> np.ndarray:
    """Return each group's fold in linear time, from [2, groups] counts of negatives and positives.

    Groups are taken largest first. Each joins the fold that it leaves most even in size and in
    class ratio.
    """
    order = np.argsort(-class_counts.sum(axis=0), kind="stable")
    negatives, positives = class_counts / class_counts.sum(axis=1, keepdims=True)
    return _assign_in_order(order, positives + negatives, positives - negatives)


def _climb_to_optimum(gram: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Apply the best move of one group, or swap of two, until none lowers the cost."""
    groups = np.arange(len(folds))
    while True:
        fold_products = gram @ (folds[:, None] == np.arange(DEFAULT_FOLD_COUNT))
        move_cost = fold_products - (fold_products[groups, folds] - gram.diagonal())[:, None]
        swap_cost = move_cost[:, folds] + move_cost[:, folds].T - 2 * gram
        swap_cost[folds[:, None] == folds] = 0
        move_cost[np.bincount(folds)[folds] == 1] = 0  # no move may empty a fold
        if min(move_cost.min(), swap_cost.min()) >= 0:
            return folds
        if move_cost.min() <= swap_cost.min():
            group, fold = np.unravel_index(move_cost.argmin(), move_cost.shape)
            folds[group] = fold
        else:
            swapped = np.array(np.unravel_index(swap_cost.argmin(), swap_cost.shape))
            folds[swapped] = folds[swapped[::-1]]


@njit(cache=True, nogil=True)
def _assign_in_order(order: np.ndarray, sizes: np.ndarray, imbalances: np.ndarray) -> np.ndarray:
    folds = np.zeros(len(order), np.int64)
    fold_sizes, fold_imbalances = np.zeros(DEFAULT_FOLD_COUNT), np.zeros(DEFAULT_FOLD_COUNT)
    for group in order:
        best_fold, best_cost = 0, np.inf
        for fold in range(DEFAULT_FOLD_COUNT):
            cost = sizes[group] * fold_sizes[fold]
            cost += CLASS_BALANCE_WEIGHT * imbalances[group] * fold_imbalances[fold]
            if cost < best_cost:
                best_fold, best_cost = fold, cost
        folds[group] = best_fold
        fold_sizes[best_fold] += sizes[group]
        fold_imbalances[best_fold] += imbalances[group]
    return folds
