import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from negcal_assets.splits.pair_recovery import NO_PAIR, recover_pairs


def sample_counts(rng, row_count):
    bases = rng.dirichlet([12] * 4, row_count)
    return rng.multinomial(100, (bases[:, :, None] * bases[:, None]).reshape(-1, 16))


def simulate_matched(pair_count):
    """Return counts, labels and true pairs. Each row differs from its source in two counts."""
    rng = np.random.default_rng(0)
    counts = np.tile(sample_counts(rng, pair_count), (2, 1))
    for change in (1, -1):
        counts[np.arange(len(counts)), rng.integers(16, size=len(counts))] += change
    pairs = np.tile(np.arange(pair_count), 2)
    return counts.clip(0).astype(np.float32), np.repeat([1, 0], pair_count), pairs


def test_pairs_in_row_order_are_recovered_exactly():
    counts, labels, pairs = simulate_matched(100)
    np.testing.assert_array_equal(recover_pairs(counts, labels), pairs)
    interleaved = np.argsort(pairs, kind="stable")
    actual = recover_pairs(counts[interleaved], labels[interleaved])
    np.testing.assert_array_equal(actual, pairs[interleaved])


@pytest.mark.parametrize("pair_count", [20, 400, 5000])
def test_shuffled_pairs_are_recovered_independently_of_row_order(pair_count):
    counts, labels, _ = simulate_matched(pair_count)
    keys = np.empty((2, len(labels)), int)
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(len(labels))
        keys[seed, order] = recover_pairs(counts[order], labels[order])
    np.testing.assert_array_equal(*keys)
    positive_keys, negative_keys = keys[0].reshape(2, -1)
    assert ((positive_keys == negative_keys) & (positive_keys != NO_PAIR)).mean() > 0.97


def test_pairs_are_recovered_with_unequal_classes():
    counts, labels, _ = simulate_matched(400)
    keys = recover_pairs(counts[:700], labels[:700])
    assert ((keys[:300] == keys[400:]) & (keys[:300] != NO_PAIR)).mean() > 0.97


@pytest.mark.parametrize("is_sorted", [False, True])
def test_unmatched_rows_are_rarely_paired(is_sorted):
    rng, labels, paired_count = np.random.default_rng(0), np.repeat([1, 0], 300), 0
    for _ in range(100):
        counts = sample_counts(rng, 600).astype(np.float32)
        if is_sorted:  # both classes by composition, which correlates them in row order
            counts = counts[np.lexsort([counts[:, :4].sum(axis=1), -labels])]
        paired_count += recover_pairs(counts, labels).max() != NO_PAIR
    assert paired_count <= 7


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 15), st.integers(0, 4)), min_size=1))
def test_degenerate_input_gives_only_keys_with_several_rows(rows):
    labels, columns, values = np.array(rows).T
    keys = recover_pairs((np.eye(16)[columns] * values[:, None]).astype(np.float32), labels)
    assert keys.shape == labels.shape and keys.min() >= NO_PAIR
    assert 1 not in np.bincount(keys[keys != NO_PAIR])
