"""Negatives of the positive's region class and chromosome, matched on dinucleotide counts."""

from collections import defaultdict

import numpy as np
from numba import njit

from negcal_assets.core.settings import Settings
from negcal_assets.genome.bits import count_dinucleotides
from negcal_assets.negatives import guarantees
from negcal_assets.negatives.base import Draw, SamplingProtocol, SamplingTarget
from negcal_assets.negatives.pools import NO_MATCH, CandidatePools, build_region_pools

SETTINGS = ("clearance", "dinuc_pool_min", "dinuc_pool_factor")
# A larger group of positives is split into interleaved batches, so matching is O(n) in positives.
MAX_BATCH_SIZE = 2048
OVERSAMPLING_FACTOR = 3  # applies if a sample has a window with an ambiguous base
USED_PENALTY = 2**14  # exceeds any L1 distance


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw a dinucleotide-matched negative for each positive, from its region class."""
    return draw_nearest_candidates(build_region_pools(target), target, rng)


def draw_nearest_candidates(
    pools: CandidatePools, target: SamplingTarget, rng: np.random.Generator
) -> Draw:
    """Sample candidates from `pools`, and give each positive in turn the nearest unused one.

    The metric is the L1 distance between dinucleotide counts.
    """
    genome, width = target.reference.genome, target.width
    positive_starts = target.positives.start
    chromosomes = genome.locate_chromosomes(positive_starts)
    negative_starts = np.full(len(positive_starts), NO_MATCH)
    used_starts_by_chromosome: dict[int, list[np.ndarray]] = defaultdict(list)
    for group in pools.group_positives():
        batch_count = -(-len(group) // MAX_BATCH_SIZE)
        used_starts = used_starts_by_chromosome[chromosomes[group[0]]]
        for batch_index in range(batch_count):
            rows = group[batch_index::batch_count]
            candidates = _sample_candidates(pools, rows, target, rng)
            if used_starts:
                # Region classes overlap, so a window can be in several pools of its chromosome.
                candidates = _exclude_starts(candidates, np.sort(np.concatenate(used_starts)))
            matches = _match_nearest(
                count_dinucleotides(genome.planes, positive_starts[rows], width),
                count_dinucleotides(genome.planes, candidates, width),
            )
            # NO_MATCH is -1, so as an index it selects the appended element.
            negative_starts[rows] = np.append(candidates, NO_MATCH)[matches]
            used_starts.append(negative_starts[rows])
    return pools.create_draw(target, negative_starts, "pool_used_up")


def _sample_candidates(
    pools: CandidatePools, rows: np.ndarray, target: SamplingTarget, rng: np.random.Generator
) -> np.ndarray:
    """Return the sorted starts of unambiguous windows from the pool of the positives `rows`."""
    settings, genome = target.settings, target.reference.genome
    candidate_count = max(settings.dinuc_pool_min, settings.dinuc_pool_factor * len(rows))
    for sample_size in (candidate_count, OVERSAMPLING_FACTOR * candidate_count):
        sampled_starts = pools.sample_starts(rows[0], sample_size, rng)
        unambiguous_starts = sampled_starts[genome.count_gc(sampled_starts, target.width) >= 0]
        if len(unambiguous_starts) == len(sampled_starts):
            break
    if len(unambiguous_starts) > candidate_count:
        return np.sort(rng.choice(unambiguous_starts, candidate_count, replace=False))
    return unambiguous_starts


def _exclude_starts(starts: np.ndarray, sorted_excluded: np.ndarray) -> np.ndarray:
    indices = np.searchsorted(sorted_excluded, starts)
    return starts[sorted_excluded.take(indices, mode="clip") != starts]


@njit(cache=True, nogil=True)
def _match_nearest(positive_counts: np.ndarray, candidate_counts: np.ndarray) -> np.ndarray:
    """Greedily match [16, n] `positive_counts` to [16, m] `candidate_counts` by L1 distance.

    Returns:
        The candidate index of each positive, or NO_MATCH once all candidates are used. A tie goes
        to the lowest index.
    """
    candidate_count = candidate_counts.shape[1]
    matches = np.full(positive_counts.shape[1], NO_MATCH)
    penalties, distances = np.zeros(candidate_count, np.int16), np.empty(candidate_count, np.int16)
    for row in range(min(len(matches), candidate_count)):
        for index in range(candidate_count):
            distances[index] = penalties[index]
        for dinucleotide in range(16):
            positive_value = positive_counts[dinucleotide, row]
            candidate_values = candidate_counts[dinucleotide]
            for index in range(candidate_count):
                difference = np.int16(candidate_values[index] - positive_value)
                distances[index] += max(difference, np.int16(-difference))
        min_distance = np.int16(USED_PENALTY)
        for index in range(candidate_count):
            min_distance = min(min_distance, distances[index])
        nearest_index = 0
        while distances[nearest_index] != min_distance:
            nearest_index += 1
        matches[row], penalties[nearest_index] = nearest_index, USED_PENALTY
    return matches


def describe_settings(settings: Settings) -> str:
    """Return the clause of the methods text that states the number of candidates."""
    return (
        f" (the nearest unused of {settings.dinuc_pool_factor} candidates for each positive, and "
        f"of no fewer than {settings.dinuc_pool_min:,})"
    )


PROTOCOL = SamplingProtocol(
    "windows of the same region and chromosome, matched on dinucleotide counts",
    draw_negatives,
    guarantees.REGION_POOL_GUARANTEES,
    SETTINGS,
    unmatched_properties="longer words and transcription",
    inherits_strand=True,
    describe_settings=describe_settings,
)
