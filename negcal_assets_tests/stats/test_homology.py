from collections import defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from negcal_assets.core.sequences import Sequences
from negcal_assets.stats.homology import compute_cross_fold_homology, find_repeated_kmers
from negcal_assets_tests.oracle import generate_bases


def list_kmers(string):
    return [string[start : start + 32] for start in range(len(string) - 31)]


def compute_expected_fractions(strings, folds):
    folds_by_kmer = defaultdict(set)
    for string, fold in zip(strings, folds, strict=True):
        for kmer in list_kmers(string):
            folds_by_kmer[kmer].add(fold)
    return [
        np.mean([len(folds_by_kmer[kmer]) > 1 for kmer in list_kmers(s)] or [0]) for s in strings
    ]


@given(
    st.lists(
        st.tuples(*map(st.integers, (0, 0, 0), (200, 60, 2), strict=True)), min_size=1, max_size=12
    )
)
def test_fractions_and_groups_match_set_oracle(slices):
    source = generate_bases(150) + "A" * 50 + "AC" * 30
    strings = [source[start : start + length] for start, length, _ in slices]
    folds, repeats = np.array(slices)[:, 2], find_repeated_kmers(Sequences.from_strings(strings))
    np.testing.assert_allclose(
        repeats.compute_cross_fold_fractions(folds), compute_expected_fractions(strings, folds)
    )
    adjacency = np.array(
        [[bool(set(list_kmers(a)) & set(list_kmers(b))) for a in strings] for b in strings]
    )
    expected, groups = connected_components(adjacency)[1], repeats.group_rows()
    assert ((groups[:, None] == groups) == (expected[:, None] == expected)).all()


def test_fractions_match_oracle_with_many_buckets():
    source, rng = generate_bases(300_000), np.random.default_rng(0)
    strings = [source[start : start + 101] for start in rng.integers(299_000, size=3000)]
    folds = rng.integers(5, size=3000)
    actual = compute_cross_fold_homology(Sequences.from_strings(strings), folds)
    np.testing.assert_allclose(actual, compute_expected_fractions(strings, folds))
