"""The distribution of chromosomes over folds, against an exhaustive search."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.splits.balancing import balance_folds


def compute_imbalance(counts, folds):
    """Return the squared deviation from five equal folds, summed over datasets.

    `counts` is [datasets, chromosomes] and `folds` is [..., chromosomes].
    """
    fractions = counts / counts.sum(axis=1, keepdims=True)
    return ((fractions @ (folds[..., None] == np.arange(5)) - 0.2) ** 2).sum(axis=(-1, -2))


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_hill_climbing_reaches_the_optimum_for_seven_chromosomes(seed):
    counts = np.random.default_rng(seed).integers(1, 100, (3, 7))
    all_fold_maps = np.array([(0, *other_folds) for other_folds in product(range(5), repeat=6)])
    folds = balance_folds(counts)
    assert set(folds) == set(range(5))
    assert compute_imbalance(counts, folds) <= compute_imbalance(counts, all_fold_maps).min() + 1e-5


def test_empty_chromosomes_get_a_fold_and_dataset_order_has_no_effect():
    counts = np.random.default_rng(0).integers(1, 100, (4, 12)) * (np.arange(12) < 6)
    assert (balance_folds(counts) >= 0).all()
    assert (balance_folds(counts) == balance_folds(counts[::-1])).all()
