"""Guarantees that several protocols share. A gate tests each cell against its protocol's."""

import numpy as np

from negcal_assets.genome.intervals import contains_windows, overlaps_windows
from negcal_assets.negatives.base import SampledPairs, SamplingTarget, guarantee


@guarantee("is used once")
def is_unique(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    _, inverse, counts = np.unique(pairs.negatives.start, return_inverse=True, return_counts=True)
    return counts[inverse] == 1


@guarantee("lies on its positive's chromosome")
def has_same_chromosome(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    locate_chromosomes = target.reference.genome.locate_chromosomes
    return locate_chromosomes(pairs.negatives.start) == locate_chromosomes(pairs.positives.start)


@guarantee("lies in its positive's fold")
def has_same_fold(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    return target.get_folds(pairs.negatives.start) == target.get_folds(pairs.positives.start)


@guarantee("lies wholly in its positive's region class")
def is_in_region_pool(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    is_contained = np.zeros(len(pairs.negatives), bool)
    for region, intervals in enumerate(target.reference.regions):
        rows = pairs.positives.region == region
        is_contained[rows] = contains_windows(intervals, pairs.negatives.start[rows], target.width)
    return is_contained


@guarantee("keeps its clearance from the target's peaks")
def has_peak_clearance(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    return _has_clearance(target.peaks[:, 0], target.peaks[:, 1], pairs, target)


@guarantee("keeps its clearance from the target's windows")
def has_window_clearance(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    starts = target.bound_window_starts
    return _has_clearance(starts, starts + target.width, pairs, target)


REGION_POOL_GUARANTEES = (is_unique, has_same_chromosome, is_in_region_pool, has_peak_clearance)


def _has_clearance(
    starts: np.ndarray, ends: np.ndarray, pairs: SampledPairs, target: SamplingTarget
) -> np.ndarray:
    """Return a mask of the negatives at least `clearance` nt from all of `[starts, ends)`."""
    clearance = target.settings.clearance
    excluded = target.reference.genome.pad_intervals(starts, ends, clearance, clearance)
    return ~overlaps_windows(excluded, pairs.negatives.start, target.width)
