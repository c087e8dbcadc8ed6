"""The interface of a sampling protocol: its input, its output and its guarantees."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np

from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.genome.reference import Reference
from negcal_assets.genome.sites import Sites


@dataclass(frozen=True, eq=False)
class SamplingTarget:
    """A protocol's whole input for one dataset. All positions are global (see `Genome`).

    Attributes:
        positives: The windows that each need a negative.
        peaks: The [n, 2] intervals of all the dataset's peaks that are on the genome, including
            those that gave no window.
        bound_window_starts: The starts of the positives and of the windows removed by thinning.
        reference: The annotated genome.
        settings: The study's settings.
        chromosome_folds: The fold of each chromosome, by chromosome index.
        pooled_sites: The sites of the cell line that `SamplingProtocol.pool` requests, if any,
            sorted by chromosome and start.
    """

    positives: Sites
    peaks: np.ndarray
    bound_window_starts: np.ndarray
    reference: Reference
    settings: Settings
    chromosome_folds: np.ndarray
    pooled_sites: Sites | None = None

    @property
    def width(self) -> int:
        """The window width in nt."""
        return self.settings.window_width

    def get_folds(self, starts: np.ndarray) -> np.ndarray:
        """Return the fold of the window at each of `starts`."""
        return self.chromosome_folds[self.reference.genome.locate_chromosomes(starts)]

    @cached_property
    def starts_near_peaks(self) -> np.ndarray:
        """The interval set of window starts that violate the clearance from a peak."""
        return self._compute_excluded_starts(*self.peaks.T)

    @cached_property
    def starts_near_bound_windows(self) -> np.ndarray:
        """The interval set of window starts that violate the clearance from a bound window."""
        starts = self.bound_window_starts
        return self._compute_excluded_starts(starts, starts + self.width)

    def _compute_excluded_starts(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        genome, clearance = self.reference.genome, self.settings.clearance
        return genome.pad_intervals(starts, ends, clearance + self.width - 1, clearance)


@dataclass(frozen=True, eq=False)
class Draw:
    """A protocol's output, with one row for each positive.

    Attributes:
        negatives: Row i is the negative of positive i. It is undefined if the row is dropped.
        drop_masks: The positives that have no negative, as a mask for each ledger outcome. A row
            that is in several masks is counted under the first.
        codes: The [row_count, width] base codes of the negatives, if they are not genomic.
    """

    negatives: Sites
    drop_masks: dict[str, np.ndarray]
    codes: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class SampledPairs:
    """A finished cell, as the input of a guarantee. Row i of each attribute belongs to pair i."""

    positives: Sites
    negatives: Sites
    positive_sequences: Sequences
    negative_sequences: Sequences


@dataclass(frozen=True)
class Guarantee:
    """A property of every pair that a protocol draws.

    Attributes:
        description: Completes the sentence "each negative ...".
        predicate: Returns a mask of the pairs that have the property.
    """

    description: str
    predicate: Callable[[SampledPairs, SamplingTarget], np.ndarray]


def guarantee(
    description: str,
) -> Callable[[Callable[[SampledPairs, SamplingTarget], np.ndarray]], Guarantee]:
    """Decorate a predicate as a Guarantee."""
    return partial(Guarantee, description)


@dataclass(frozen=True)
class SamplingProtocol:
    """A method of drawing negatives. Each arm of a study of peaks applies one.

    Attributes:
        description: A noun phrase that describes the negatives, for the methods text.
        draw: Draws the negatives of a target, with the generator as its only randomness.
        guarantees: The properties that a gate tests before a cell is stored.
        settings: The study keys that `draw` reads. They are part of a cell's cache key.
        pool: Which sites of the cell line `SamplingTarget.pooled_sites` holds: `donors` for those
            of other proteins' datasets with at least `min_pairs` windows, or `all`.
        uses_folds: Whether `draw` reads the fold map.
        unmatched_properties: The properties that can still differ between the classes.
        is_genomic: Whether the negatives are intervals of the genome.
        inherits_strand: Whether a negative takes its positive's strand, transcribed or not.
        describe_settings: Returns the text that follows `description`, with the settings' values.
        version: Increment it when the output of `draw` changes, so that stored cells are rebuilt.
    """

    description: str
    draw: Callable[[SamplingTarget, np.random.Generator], Draw]
    guarantees: tuple[Guarantee, ...]
    settings: tuple[str, ...] = ("clearance",)
    pool: Literal["donors", "all"] | None = None
    uses_folds: bool = False
    unmatched_properties: str = field(kw_only=True)
    is_genomic: bool = True
    inherits_strand: bool = False
    describe_settings: Callable[[Settings], str] = lambda settings: ""
    version: int = 1

    def describe(self, settings: Settings) -> str:
        """Return the description with the values of `settings`, for the methods text."""
        text = self.description + self.describe_settings(settings)
        if "clearance" in self.settings:
            site_kind = "windows" if self.pool == "donors" else "peaks"
            text += f", at least {settings.clearance:,} nt from the dataset's own {site_kind}"
        return text
