import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.stats.jackknife import (
    compute_mean_interval,
    compute_ratio_interval,
    compute_span_interval,
    compute_statistic_interval,
)
from negcal_assets.stats.panel import Panel

SYMMETRIC = np.array([1.0, 2, 3, 4, 5])
PROTEINS = list("abcde")


def run_hc3_t_test(values):
    """Return a one-sample t test of zero with its variance inflated by n / (n - 1)."""
    inflation = np.sqrt(len(values) / (len(values) - 1))
    return stats.ttest_1samp(values.mean() + inflation * (values - values.mean()), 0)


def test_symmetric_values_give_t_interval():
    expected = run_hc3_t_test(SYMMETRIC).confidence_interval()
    assert compute_mean_interval(SYMMETRIC, PROTEINS) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("sign", [1, -1])
def test_skew_widens_only_the_skewed_side(sign):
    values = np.array([1.0, 1, 2, 2, 12])
    t_low, t_high = run_hc3_t_test(values).confidence_interval()
    low, high = sorted(sign * bound for bound in compute_mean_interval(sign * values, PROTEINS))
    assert low == pytest.approx(t_low) and high > t_high + 1


def test_duplicated_datasets_do_not_narrow_interval():
    actual = compute_mean_interval(np.tile(SYMMETRIC**2, 2), PROTEINS * 2)
    assert actual == pytest.approx(compute_mean_interval(SYMMETRIC**2, PROTEINS))


def test_constant_values_give_zero_width():
    assert compute_mean_interval(np.full(5, 2.0), PROTEINS) == (2, 2)
    assert compute_span_interval(np.tile([1.0, 3], (5, 1)), PROTEINS) == (3, 3)


@pytest.mark.parametrize(("proteins", "is_defined"), [("aabbb", False), ("aabbc", True)])
def test_intervals_require_three_proteins(proteins, is_defined):
    values = SYMMETRIC + 50
    intervals = [
        compute_mean_interval(values, proteins),
        compute_ratio_interval(values, values[::-1], proteins),
        compute_span_interval(np.column_stack([values, 2 * values]), proteins),
        compute_statistic_interval(lambda weights: weights @ values, proteins),
    ]
    assert (np.isfinite(intervals) == is_defined).all()


def test_generic_jackknife_of_weighted_mean_equals_mean_interval():
    actual = compute_statistic_interval(lambda w: w @ SYMMETRIC**3 / w.sum(axis=1), "aabcd")
    assert actual == pytest.approx(compute_mean_interval(SYMMETRIC**3, "aabcd"))


def test_non_finite_replicate_gives_no_interval():
    assert np.isnan(compute_statistic_interval(lambda w: 1 / w[:, 0], PROTEINS)).all()


@given(st.integers(0, 999), st.floats(-3, 3), st.floats(0.01, 4))
def test_fieller_bounds_invert_t_test(seed, numerator_mean, denominator_mean):
    noise = np.random.default_rng(seed).normal(size=(2, 5))
    numerators, denominators = (noise.T - noise.mean(axis=1) + [numerator_mean, denominator_mean]).T
    low, high = compute_ratio_interval(numerators, denominators, PROTEINS)
    assert low < numerator_mean / denominator_mean < high
    assert np.isfinite([low, high]).all() == (run_hc3_t_test(denominators).pvalue < 0.05)
    for bound in filter(np.isfinite, (low, high)):
        assert run_hc3_t_test(numerators - bound * denominators).pvalue == pytest.approx(0.05)


def test_non_positive_denominator_gives_no_interval():
    assert np.isnan(compute_ratio_interval(SYMMETRIC, SYMMETRIC - 3, PROTEINS)).all()
    assert np.isnan(compute_span_interval(np.outer(SYMMETRIC, [1, -1]), PROTEINS)).all()


def test_span_of_equal_arms_rarely_excludes_one():
    samples = np.random.default_rng(0).normal(10, 1, (200, 5, 4))
    lower_bounds = np.array([compute_span_interval(sample, PROTEINS)[0] for sample in samples])
    assert lower_bounds.min() == 1 and (lower_bounds > 1).mean() <= 0.07


def test_published_table_gives_known_fieller_interval():
    table = pd.read_csv(RESOURCES_DIRECTORY / "published.tsv", sep="\t")
    by_arm = Panel(table).pivot_by_arm("kmer4", "cross_fit")
    proteins = table.groupby("dataset").protein.first()[by_arm.index]
    actual = compute_span_interval(by_arm.to_numpy(), proteins)
    assert actual == pytest.approx((3.99, 5.89), abs=0.015)
