"""Region- and dinucleotide-matched negatives, from genes bound by any protein of the cell line."""

import numpy as np

from negcal_assets.genome.intervals import intersect_intervals
from negcal_assets.negatives import dinuc, guarantees
from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)
from negcal_assets.negatives.pools import (
    CandidatePools,
    compute_bound_gene_starts,
    compute_region_starts,
    is_in_bound_gene,
)


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw as `dinuc` does, but only from the bound genes of each positive's strand."""
    assert target.pooled_sites is not None
    starts_by_strand = compute_bound_gene_starts(target, target.pooled_sites)
    starts_by_stratum = [
        intersect_intervals(region_starts, gene_starts)
        for region_starts in compute_region_starts(target.reference, target.width)
        for gene_starts in starts_by_strand
    ]
    strata = 2 * target.positives.region + target.positives.is_minus
    pools = CandidatePools.from_starts(target, starts_by_stratum, strata)
    return dinuc.draw_nearest_candidates(pools, target, rng)


@guarantee("lies in a gene of its own strand that a protein of the cell line binds")
def is_in_expressed_gene(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    assert target.pooled_sites is not None
    return is_in_bound_gene(pairs.negatives, target, target.pooled_sites)


PROTOCOL = SamplingProtocol(
    "region- and dinucleotide-matched windows of genes that any protein of the cell line binds, "
    "on the gene's strand",
    draw_negatives,
    (*guarantees.REGION_POOL_GUARANTEES, is_in_expressed_gene),
    dinuc.SETTINGS,
    pool="all",
    unmatched_properties="longer words and expression level",
    describe_settings=dinuc.describe_settings,
)
