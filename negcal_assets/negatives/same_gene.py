"""Negatives drawn uniformly from the genes that contain a positive."""

from dataclasses import replace

import numpy as np

from negcal_assets.negatives import guarantees
from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)
from negcal_assets.negatives.gc import sample_gc_matched_starts
from negcal_assets.negatives.pools import (
    CandidatePools,
    compute_bound_gene_starts,
    is_in_bound_gene,
)

MAX_ATTEMPTS = 40


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw a negative for each positive, from the bound genes of its chromosome and strand."""
    starts_by_strand = compute_bound_gene_starts(target, target.positives)
    pools = CandidatePools.from_starts(
        target, starts_by_strand, target.positives.is_minus.astype(int)
    )
    # A tolerance of 1 accepts any GC content, so only used or ambiguous windows are rejected.
    starts = sample_gc_matched_starts(target, pools, np.ones(MAX_ATTEMPTS), 1, rng)
    draw = pools.create_draw(target, starts, "pool_used_up")
    regions = target.reference.get_regions(starts + target.width // 2)
    return replace(draw, negatives=replace(draw.negatives, region=regions))


@guarantee("lies in a gene of its own strand that holds a site of the target")
def is_in_target_gene(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    return is_in_bound_gene(pairs.negatives, target, target.positives)


PROTOCOL = SamplingProtocol(
    "windows drawn uniformly from the genes that hold a site, on the gene's strand",
    draw_negatives,
    (
        guarantees.is_unique,
        guarantees.has_same_chromosome,
        guarantees.has_peak_clearance,
        is_in_target_gene,
    ),
    unmatched_properties="composition and region",
)
