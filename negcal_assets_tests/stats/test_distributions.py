import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from negcal_assets.stats.distributions import (
    compute_range_tail,
    compute_t_critical_value,
    compute_t_tail,
)


@given(st.floats(-30, 30), st.floats(1, 1e6))
def test_t_tail_matches_scipy(statistic, degrees_of_freedom):
    expected = stats.t.sf(statistic, degrees_of_freedom)
    actual = compute_t_tail(statistic, degrees_of_freedom)
    assert actual == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("degrees_of_freedom", [1, 1.3, 2, 9, 250.5, 2e6])
def test_t_critical_value_matches_scipy(degrees_of_freedom):
    expected = stats.t.ppf(0.975, degrees_of_freedom)
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected)


@pytest.mark.parametrize("statistic", [100, 1e200, math.inf])
def test_t_tail_never_underflows_to_zero(statistic):
    assert 0 < compute_t_tail(statistic, 10_000) < 1e-300
    assert compute_t_tail(-statistic, 10_000) == 1


@pytest.mark.parametrize("group_count", [2, 3, 7])
@pytest.mark.parametrize("degrees_of_freedom", [2, 9, 200])
def test_range_tail_matches_scipy(group_count, degrees_of_freedom):
    for statistic in (0.5, 3.5, 9):
        expected = stats.studentized_range.sf(statistic, group_count, degrees_of_freedom)
        actual = compute_range_tail(statistic, group_count, degrees_of_freedom)
        assert actual == pytest.approx(expected, abs=1e-4)
