"""Negatives of the positive's region class and chromosome, matched on GC content."""

import numpy as np
from numba import njit

from negcal_assets.core.settings import Settings
from negcal_assets.genome.bits import count_window_gc
from negcal_assets.negatives import guarantees
from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)
from negcal_assets.negatives.pools import NO_MATCH, CandidatePools, build_region_pools
from negcal_assets.stats.match_quality import compute_gc_gaps

RELAXED_TOLERANCE_FACTOR, MAX_TOLERANCE_FACTOR = 2, 3  # multiples of `gc_tolerance`
EPSILON = 1e-9  # absorbs the floating-point error of a GC gap that equals a tolerance


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw a GC-matched negative for each positive, from its region class."""
    pools, settings = build_region_pools(target), target.settings
    is_strict = np.arange(settings.gc_draws) < settings.gc_strict_draws
    tolerances = np.where(is_strict, 1, RELAXED_TOLERANCE_FACTOR) * settings.gc_tolerance
    max_tolerance = MAX_TOLERANCE_FACTOR * settings.gc_tolerance
    starts = sample_gc_matched_starts(target, pools, tolerances, max_tolerance, rng)
    return pools.create_draw(target, starts, "no_gc_match")


def sample_gc_matched_starts(
    target: SamplingTarget,
    pools: CandidatePools,
    tolerances: np.ndarray,
    max_tolerance: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rejection-sample an unused, unambiguous window for each positive of `target`.

    Args:
        target: The dataset.
        pools: The candidate starts of each positive.
        tolerances: For each attempt, the largest gap in GC fraction that it accepts.
        max_tolerance: If no attempt is accepted, the nearest one within this gap is used.
        rng: The source of randomness.

    Returns:
        The start of each positive's negative, or NO_MATCH.
    """
    genome, width = target.reference.genome, target.width
    return _run_rejection_sampling(
        genome.planes,
        width,
        genome.count_gc(target.positives.start, width),
        pools.interval_starts,
        pools.cumulative_sizes,
        pools.first_interval,
        pools.end_interval,
        (np.append(tolerances, max_tolerance) * width + EPSILON).astype(np.int64),
        rng,
    )


@njit(cache=True, nogil=True)
def _run_rejection_sampling(
    planes: np.ndarray,
    width: int,
    positive_gc_counts: np.ndarray,
    interval_starts: np.ndarray,
    cumulative_sizes: np.ndarray,
    first_interval: np.ndarray,
    end_interval: np.ndarray,
    max_gaps: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The kernel of `sample_gc_matched_starts`, which takes CandidatePools as its four arrays.

    `max_gaps` holds the tolerance of each attempt in bases, and then the maximum tolerance.
    """
    negative_starts, used_starts = np.full(len(positive_gc_counts), NO_MATCH), {NO_MATCH}
    for row in range(len(positive_gc_counts)):
        rank_bounds = cumulative_sizes[first_interval[row] : end_interval[row] + 1]
        best_gap = max_gaps[-1]
        for attempt in range(len(max_gaps) - 1 if len(rank_bounds) > 1 else 0):
            rank = rank_bounds[0] + int(rng.random() * (rank_bounds[-1] - rank_bounds[0]))
            interval = np.searchsorted(rank_bounds, rank, side="right") - 1
            start = interval_starts[first_interval[row] + interval] + rank - rank_bounds[interval]
            gc_count = count_window_gc(planes, start, width)
            gap = abs(gc_count - positive_gc_counts[row])
            if gc_count < 0 or gap > max_gaps[-1] or start in used_starts:
                continue
            if gap <= max(best_gap, max_gaps[attempt]):
                best_gap, negative_starts[row] = gap, start
            if gap <= max_gaps[attempt]:
                break
        used_starts.add(negative_starts[row])
    return negative_starts


@guarantee("is within three tolerances of its positive's GC content")
def is_within_max_tolerance(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    gaps = compute_gc_gaps(pairs.positive_sequences, pairs.negative_sequences)
    return gaps <= MAX_TOLERANCE_FACTOR * target.settings.gc_tolerance + EPSILON


def describe_settings(settings: Settings) -> str:
    """Return the clause of the methods text that states the tolerances and attempt counts."""
    strict, relaxed, maximum = (
        settings.gc_tolerance * factor
        for factor in (1, RELAXED_TOLERANCE_FACTOR, MAX_TOLERANCE_FACTOR)
    )
    return (
        f" to within {strict:g} ({relaxed:g} after {settings.gc_strict_draws} draws, and the "
        f"nearest within {maximum:g} after {settings.gc_draws})"
    )


PROTOCOL = SamplingProtocol(
    "windows of the same region and chromosome, matched on GC content",
    draw_negatives,
    (*guarantees.REGION_POOL_GUARANTEES, is_within_max_tolerance),
    ("clearance", "gc_tolerance", "gc_strict_draws", "gc_draws"),
    unmatched_properties="dinucleotides and transcription",
    inherits_strand=True,
    describe_settings=describe_settings,
)
