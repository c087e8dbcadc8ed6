import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from negcal_assets.core.sequences import Sequences
from negcal_assets.stats.clusters import ClusterVariance, assign_clusters
from negcal_assets.stats.homology import find_repeated_kmers


def is_same_partition(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return ((first[:, None] == first) == (second[:, None] == second)).all()


def get_repeated_kmers():
    return find_repeated_kmers(Sequences.from_strings(["A" * 40, "C" * 40, "A" * 33, "G" * 40]))


def test_sources_apply_in_order_of_precedence():
    groups = {"groups": np.array([0, 1, 1, 0])}
    coordinates = {"chromosomes": np.array([0, 0, 1, 1]), "starts": np.array([5, 90, 5, 90])}
    kmers = {"get_repeated_kmers": get_repeated_kmers}
    assert is_same_partition(assign_clusters(**groups, **coordinates, **kmers), [0, 1, 1, 0])
    assert is_same_partition(assign_clusters(**coordinates, **kmers), [0, 0, 1, 1])
    assert is_same_partition(assign_clusters(**kmers), [0, 1, 0, 2])


def test_rows_without_group_use_next_source():
    groups = np.array([-1, 0, -1, 0])
    clusters = assign_clusters(groups=groups, get_repeated_kmers=get_repeated_kmers)
    assert is_same_partition(clusters, [0, 1, 0, 1])


def test_missing_sources_raise():
    with pytest.raises(ValueError, match="get_repeated_kmers"):
        assign_clusters(groups=np.array([0, -1]))


@pytest.mark.parametrize(("spacing", "tile_count"), [(100_000, 30), (10_000, 30), (100, 3)])
def test_tiles_shrink_until_there_are_enough(spacing, tile_count):
    clusters = assign_clusters(chromosomes=np.zeros(300, int), starts=spacing * np.arange(300))
    assert len(set(clusters)) == tile_count


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 10**5)), min_size=1, max_size=30))
def test_tiles_are_invariant_to_row_order(rows):
    chromosomes, starts = np.array(rows).T
    reversed_clusters = assign_clusters(chromosomes=chromosomes[::-1], starts=starts[::-1])
    clusters = assign_clusters(chromosomes=chromosomes, starts=starts)
    assert is_same_partition(clusters, reversed_clusters[::-1])


def test_equal_clusters_give_standard_error_of_cluster_means():
    values = np.random.default_rng(0).normal(size=(8, 6))
    variance = ClusterVariance(np.arange(48) % 2, 1000 * (np.arange(48) // 6))
    actual = variance.compute_standard_error((values - values.mean()).ravel() / 48)
    assert actual == pytest.approx(values.mean(axis=1).std(ddof=1) / np.sqrt(8))
    assert variance.degrees_of_freedom == pytest.approx(7)


@pytest.mark.parametrize("clusters", [[0, 0, 0, 0], [0, 0, 1, 2]])
def test_class_in_single_cluster_is_not_estimable(clusters):
    variance = ClusterVariance(np.array([1, 1, 0, 0]), np.array(clusters))
    assert not variance.is_estimable
    assert variance.compute_standard_error(np.zeros(4)) == np.inf
