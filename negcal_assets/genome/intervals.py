"""Set operations on positions.

An interval set is an [n, 2] array of half-open intervals that are sorted, and that neither overlap
nor touch. Its flattened boundaries therefore increase strictly, and a position is in the set if an
odd number of boundaries are at or before it.
"""

import numpy as np


def merge_intervals(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the union of any intervals `[starts[i], ends[i])` as an interval set."""
    is_nonempty = starts < ends
    starts, ends = np.sort(starts[is_nonempty]), np.sort(ends[is_nonempty])
    has_gap = starts[1:] > ends[:-1]
    merged_starts = np.concatenate([starts[:1], starts[1:][has_gap]])
    merged_ends = np.concatenate([ends[:-1][has_gap], ends[-1:]])
    return np.column_stack([merged_starts, merged_ends])


def subtract_intervals(intervals: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Return the positions of the interval set `intervals` outside the interval set `excluded`."""
    # The result is bounded by the boundaries of `intervals` that are outside `excluded`, and by
    # the boundaries of `excluded` that are inside `intervals`.
    boundaries, excluded_boundaries = intervals.ravel(), excluded.ravel()
    insertion_indices = np.searchsorted(boundaries, excluded_boundaries)
    run_lengths = np.diff(insertion_indices, prepend=0, append=len(boundaries))
    outer_boundaries = boundaries[np.repeat(np.arange(len(run_lengths)) % 2 == 0, run_lengths)]
    inner_boundaries = excluded_boundaries[insertion_indices % 2 == 1]
    result = np.sort(np.concatenate([outer_boundaries, inner_boundaries]), kind="stable")
    return _drop_empty_intervals(result.reshape(-1, 2))


def compute_window_starts(intervals: np.ndarray, width: int) -> np.ndarray:
    """Return, as [n, 2] intervals, the starts of the `width` nt windows that an interval contains.

    `intervals` may overlap, in which case the result may too.
    """
    return _drop_empty_intervals(intervals - [0, width - 1])


def intersect_intervals(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection of the interval sets `first` and `second`."""
    return subtract_intervals(first, subtract_intervals(first, second))


def contains_windows(
    intervals: np.ndarray, starts: np.ndarray, width: int | np.ndarray = 1
) -> np.ndarray:
    """Return a mask of the windows `[start, start + width)` that the interval set contains."""
    indices, next_boundaries = _find_next_boundaries(intervals, starts)
    return (indices % 2 == 1) & (starts + width <= next_boundaries)


def overlaps_windows(
    intervals: np.ndarray, starts: np.ndarray, width: int | np.ndarray = 1
) -> np.ndarray:
    """Return a mask of the windows `[start, start + width)` that overlap the interval set."""
    indices, next_boundaries = _find_next_boundaries(intervals, starts)
    return (indices % 2 == 1) | (starts + width > next_boundaries)


def _find_next_boundaries(
    intervals: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and the value (int64 max if none) of the boundary after each position."""
    boundaries, sentinel = intervals.ravel(), np.iinfo(np.int64).max
    indices = np.searchsorted(boundaries, positions, side="right")
    if not len(boundaries):
        return indices, np.full(len(positions), sentinel)
    values = np.where(indices < len(boundaries), boundaries.take(indices, mode="clip"), sentinel)
    return indices, values


def _drop_empty_intervals(intervals: np.ndarray) -> np.ndarray:
    return intervals.compress(intervals[:, 0] < intervals[:, 1], axis=0)
