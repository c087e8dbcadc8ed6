import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from negcal_assets.genome import intervals

POSITION_COUNT = 40
interval_arrays = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=7).map(
    lambda rows: np.array([(start, start + length) for start, length in rows], int).reshape(-1, 2)
)
interval_sets = interval_arrays.map(lambda bounds: intervals.merge_intervals(*bounds.T))


def to_position_mask(bounds):
    mask = np.zeros(POSITION_COUNT + 10, bool)
    for start, end in bounds:
        mask[start:end] = True
    return mask


def assert_is_interval_set_of(bounds, mask):
    assert (to_position_mask(bounds) == mask).all()
    assert (np.diff(bounds.ravel()) > 0).all()


@given(interval_arrays)
def test_merge_matches_the_union_of_position_masks(bounds):
    assert_is_interval_set_of(intervals.merge_intervals(*bounds.T), to_position_mask(bounds))


@given(interval_sets, interval_sets)
def test_subtraction_and_intersection_match_position_masks(first, second):
    assert_is_interval_set_of(
        intervals.subtract_intervals(first, second),
        to_position_mask(first) & ~to_position_mask(second),
    )
    assert_is_interval_set_of(
        intervals.intersect_intervals(first, second),
        to_position_mask(first) & to_position_mask(second),
    )


@given(interval_sets, st.integers(1, 8))
def test_window_queries_match_position_masks(bounds, width):
    starts = np.arange(POSITION_COUNT)
    window_masks = to_position_mask(bounds)[starts[:, None] + np.arange(width)]
    assert (intervals.contains_windows(bounds, starts, width) == window_masks.all(axis=1)).all()
    assert (intervals.overlaps_windows(bounds, starts, width) == window_masks.any(axis=1)).all()
    assert (
        to_position_mask(intervals.compute_window_starts(bounds, width))[:POSITION_COUNT]
        == window_masks.all(axis=1)
    ).all()
