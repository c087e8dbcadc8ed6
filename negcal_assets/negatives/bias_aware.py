"""Negatives drawn from donors: the binding sites of other proteins in the same cell line."""

from collections.abc import Callable

import numpy as np

from negcal_assets.genome.intervals import contains_windows
from negcal_assets.genome.sites import Sites
from negcal_assets.negatives import guarantees
from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Draw a donor site for each positive, from the positive's fold."""
    return draw_stratified_donors(lambda sites: target.get_folds(sites.start), target, rng)


def draw_stratified_donors(
    get_strata: Callable[[Sites], np.ndarray], target: SamplingTarget, rng: np.random.Generator
) -> Draw:
    """Draw a donor site for each positive from its stratum, without replacement.

    `get_strata` returns an integer stratum for each site. If a stratum has fewer donors than
    positives, a random subset of its positives is dropped.
    """
    assert target.pooled_sites is not None
    donors, positives = target.pooled_sites, target.positives
    is_duplicate = np.append(False, np.diff(donors.start) == 0)
    is_eligible = ~is_duplicate & ~contains_windows(target.starts_near_bound_windows, donors.start)
    donor_strata = np.where(is_eligible, get_strata(donors), -1)
    positive_strata = get_strata(positives)
    donor_indices = np.full(len(positives), -1)
    for stratum in np.unique(positive_strata):
        rows = np.flatnonzero(positive_strata == stratum)
        candidates = np.flatnonzero(donor_strata == stratum)
        pair_count = min(len(rows), len(candidates))
        selected_donors = rng.choice(candidates, pair_count, replace=False)
        donor_indices[rng.permutation(rows)[:pair_count]] = selected_donors
    return Draw(donors[donor_indices], {"donors_used_up": donor_indices < 0})


@guarantee("is another protein's window")
def is_donor_site(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    donors = target.pooled_sites
    assert donors is not None
    donor_keys = np.sort(2 * donors.start + donors.is_minus, kind="stable")
    negative_keys = 2 * pairs.negatives.start + pairs.negatives.is_minus
    return donor_keys.take(np.searchsorted(donor_keys, negative_keys), mode="clip") == negative_keys


GUARANTEES = (
    guarantees.is_unique,
    guarantees.has_same_fold,
    guarantees.has_window_clearance,
    is_donor_site,
)
PROTOCOL = SamplingProtocol(
    "other proteins' sites in the same cell line and fold",
    draw_negatives,
    GUARANTEES,
    pool="donors",
    uses_folds=True,
    unmatched_properties="composition and region",
)
