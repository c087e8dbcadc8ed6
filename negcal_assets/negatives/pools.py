"""Candidate pools: the window starts from which each positive's negative may be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from negcal_assets.genome.intervals import (
    compute_window_starts,
    contains_windows,
    merge_intervals,
    subtract_intervals,
)
from negcal_assets.genome.reference import Reference
from negcal_assets.genome.sites import Sites
from negcal_assets.negatives.base import Draw, SamplingTarget

NO_MATCH = -1


@dataclass(frozen=True, eq=False)
class CandidatePools:
    """The candidate starts of each positive, as a slice of one list of intervals.

    The candidates of all intervals are ranked consecutively, so a uniformly sampled rank is a
    uniformly sampled start.

    Attributes:
        interval_starts: The global position of each interval's first candidate.
        cumulative_sizes: Interval i holds the ranks in
            `[cumulative_sizes[i], cumulative_sizes[i + 1])`.
        first_interval: For each positive, the index of the first interval of its pool.
        end_interval: For each positive, one more than the index of the last interval of its pool.
    """

    interval_starts: np.ndarray
    cumulative_sizes: np.ndarray
    first_interval: np.ndarray
    end_interval: np.ndarray

    @classmethod
    def from_starts(
        cls, target: SamplingTarget, starts_by_stratum: Sequence[np.ndarray], strata: np.ndarray
    ) -> CandidatePools:
        """Give positive i the candidates in the interval set `starts_by_stratum[strata[i]]`.

        Candidates on other chromosomes, or within the clearance of a peak, are excluded.
        """
        genome = target.reference.genome
        chromosomes = genome.locate_chromosomes(target.positives.start)
        chromosome_bounds = np.append(genome.offsets, np.iinfo(np.int64).max)
        first_interval, end_interval = np.zeros((2, len(strata)), np.int64)
        interval_sets, interval_count = [np.empty((0, 2), np.int64)], 0
        for stratum in np.unique(strata):
            candidates = subtract_intervals(starts_by_stratum[stratum], target.starts_near_peaks)
            first_by_chromosome = (
                interval_count + np.searchsorted(candidates.ravel(), chromosome_bounds) // 2
            )
            rows = strata == stratum
            first_interval[rows] = first_by_chromosome[chromosomes[rows]]
            end_interval[rows] = first_by_chromosome[chromosomes[rows] + 1]
            interval_sets.append(candidates)
            interval_count += len(candidates)
        starts, ends = np.concatenate(interval_sets).T
        cumulative_sizes = np.append(0, np.cumsum(ends - starts))
        return cls(starts.copy(), cumulative_sizes, first_interval, end_interval)

    def group_positives(self) -> list[np.ndarray]:
        """Return the indices of the positives of each nonempty pool, sorted by lowest index."""
        rows = np.flatnonzero(self.first_interval < self.end_interval)
        if not len(rows):
            return []
        rows = rows[np.argsort(self.first_interval[rows], kind="stable")]
        groups = np.split(rows, np.flatnonzero(np.diff(self.first_interval[rows])) + 1)
        return sorted(groups, key=lambda group: group[0])

    def sample_starts(
        self, positive_index: int, sample_size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return up to `sample_size` distinct starts from a positive's pool, in ascending order."""
        first_interval = self.first_interval[positive_index]
        rank_bounds = self.cumulative_sizes[first_interval : self.end_interval[positive_index] + 1]
        pool_size = rank_bounds[-1] - rank_bounds[0]
        sample_size = min(sample_size, pool_size)
        ranks = np.sort(rng.choice(pool_size, sample_size, replace=False, shuffle=False))
        ranks += rank_bounds[0]
        intervals = np.searchsorted(rank_bounds, ranks, side="right") - 1
        return self.interval_starts[first_interval + intervals] + ranks - rank_bounds[intervals]

    def create_draw(self, target: SamplingTarget, starts: np.ndarray, no_match_reason: str) -> Draw:
        """Return the negatives at `starts`, each with its positive's strand and region class.

        A start of NO_MATCH is dropped as `no_match_reason`, unless its pool is empty.
        """
        negatives = Sites(starts, target.positives.is_minus, target.positives.region)
        has_empty_pool = self.first_interval == self.end_interval
        return Draw(negatives, {"empty_pool": has_empty_pool, no_match_reason: starts == NO_MATCH})


@lru_cache(maxsize=1)
def compute_region_starts(reference: Reference, width: int) -> list[np.ndarray]:
    """Return, for each region class, the interval set of the starts of the windows within it."""
    return [compute_window_starts(intervals, width) for intervals in reference.regions]


def build_region_pools(target: SamplingTarget) -> CandidatePools:
    """Give each positive of `target` the candidates of its region class and chromosome."""
    starts_by_region = compute_region_starts(target.reference, target.width)
    return CandidatePools.from_starts(target, starts_by_region, target.positives.region)


def compute_bound_gene_starts(target: SamplingTarget, binding_sites: Sites) -> list[np.ndarray]:
    """Return the starts of the windows within a bound gene, as interval sets: plus, then minus.

    A gene is bound if it contains the midpoint of one of the `binding_sites` of its strand.
    """
    starts_by_strand = []
    for is_minus, genes in enumerate(target.reference.genes):
        site_starts = np.sort(binding_sites.start[binding_sites.is_minus == is_minus])
        first_site, end_site = np.searchsorted(site_starts + target.width // 2, genes.T)
        window_starts = compute_window_starts(genes[first_site < end_site], target.width)
        starts_by_strand.append(merge_intervals(*window_starts.T))
    return starts_by_strand


def is_in_bound_gene(windows: Sites, target: SamplingTarget, binding_sites: Sites) -> np.ndarray:
    """Return a mask of the `windows` within a same-strand gene that has one of `binding_sites`."""
    in_plus_gene, in_minus_gene = (
        contains_windows(starts, windows.start)
        for starts in compute_bound_gene_starts(target, binding_sites)
    )
    return np.where(windows.is_minus, in_minus_gene, in_plus_gene)
