"""Negatives drawn from the binding sites of other proteins, matched on region class."""

import numpy as np

from negcal_assets.genome.regions import REGIONS
from negcal_assets.negatives import bias_aware
from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw a donor site for each positive, from the positive's fold and region class."""
    return bias_aware.draw_stratified_donors(
        lambda sites: target.get_folds(sites.start) * len(REGIONS) + sites.region, target, rng
    )


@guarantee("has its positive's region class")
def has_same_region(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    midpoints = pairs.negatives.start + target.width // 2
    return target.reference.get_regions(midpoints) == pairs.positives.region


PROTOCOL = SamplingProtocol(
    "other proteins' sites in the same cell line, fold and region class",
    draw_negatives,
    (*bias_aware.GUARANTEES, has_same_region),
    pool="donors",
    uses_folds=True,
    unmatched_properties="composition",
)
