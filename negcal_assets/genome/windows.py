"""Converts peaks to positive windows, and records a ledger outcome for every peak."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from negcal_assets.core.chromosomes import get_natural_sort_key
from negcal_assets.core.settings import Settings
from negcal_assets.genome.reference import NO_REGION, Reference
from negcal_assets.genome.sites import get_region_names

KEPT, THINNED = "kept", "thinned"
WINDOW_SETTINGS = ("window_width", "min_spacing", "strand_from_annotation")

# A peak is genic if its midpoint is in a gene of its strand. The genic fraction is at least 0.85
# in real files, and about 0.4 after their coordinates are shifted. A file is rejected if its
# fraction is below MIN_GENIC_FRACTION, and significantly below NULL_GENIC_FRACTION.
NULL_GENIC_FRACTION = 0.8
MIN_GENIC_FRACTION = 0.7
SIGNIFICANCE_LEVEL = 1e-4


def compute_peak_windows(
    peaks: pd.DataFrame, reference: Reference, chromosomes: Iterable[str], settings: Settings
) -> pa.Table:
    """Centre a window on each peak, and decide whether it is kept as a positive.

    Args:
        peaks: The columns `chrom start end strand`, as `read_bed` returns them.
        reference: The annotated genome.
        chromosomes: The names of the chromosomes to analyse. Peaks on others are dropped.
        settings: Provides `window_width` and `min_spacing`.

    Returns:
        One row per peak, sorted by chromosome and midpoint, with the columns
        `chrom peak_start peak_end start strand region outcome`. The window is
        `[start, start + window_width)`. `outcome` is KEPT, or the first reason to drop the peak.
    """
    genome, width = reference.genome, settings.window_width
    peaks, chromosome_indices = _sort_peaks(peaks, reference)
    midpoints = (peaks.start.to_numpy() + peaks.end.to_numpy()) // 2
    starts, offsets = midpoints - width // 2, genome.offsets[chromosome_indices]
    global_starts = offsets + starts
    outcomes = np.full(len(peaks), KEPT, object)
    is_kept = np.ones(len(peaks), bool)

    def drop_peaks(mask: np.ndarray, reason: str) -> None:
        outcomes[mask & is_kept] = reason
        is_kept[mask] = False

    drop_peaks(chromosome_indices < 0, "chromosome_not_in_genome")
    is_analysed = np.isin(chromosome_indices, genome.get_chromosome_indices(chromosomes))
    drop_peaks(~is_analysed, "chromosome_excluded")
    is_out_of_bounds = (starts < 0) | (starts + width > genome.lengths[chromosome_indices])
    drop_peaks(is_out_of_bounds, "off_chromosome_end")
    global_midpoints = np.where(is_kept, offsets + midpoints, width)  # a placeholder if dropped
    regions = np.where(is_kept, reference.get_regions(global_midpoints), NO_REGION)
    drop_peaks(regions == NO_REGION, "no_region")
    is_ambiguous = np.zeros(len(peaks), bool)
    is_ambiguous[is_kept] = genome.count_gc(global_starts[is_kept], width) < 0
    drop_peaks(is_ambiguous, "ambiguous_base")
    strands = _infer_missing_strands(peaks.strand.to_numpy(str), global_midpoints, reference)
    drop_peaks(strands == ".", "strand_unknown")
    drop_peaks(_find_spacing_violations(global_starts, is_kept, 1), "duplicate")
    drop_peaks(_find_spacing_violations(global_starts, is_kept, settings.min_spacing), THINNED)
    return pa.table(
        {
            "chrom": pa.array(peaks.chrom).cast(pa.string()),
            "peak_start": peaks.start.to_numpy(),
            "peak_end": peaks.end.to_numpy(),
            "start": starts,
            "strand": strands,
            "region": get_region_names(regions),
            "outcome": pa.array(outcomes, pa.string()),
        }
    )


def compute_overlap_fraction(starts: np.ndarray, width: int) -> float:
    """Return the fraction of the `width` nt windows at `starts` that overlap another."""
    overlaps_next = np.diff(np.sort(starts)) < width
    return float((np.append(overlaps_next, False) | np.append(False, overlaps_next)).mean())


def find_assembly_mismatch(
    peaks: pd.DataFrame, reference: Reference, chromosomes: Iterable[str]
) -> str:
    """Test whether the `peaks` on `chromosomes` are consistent with the assembly of `reference`.

    Returns:
        An empty string if they are, or else the evidence and a remedy, to follow the peak file's
        name. The text is stored as a failed dataset's reason, and so is part of the results.
    """
    genome, peak_chromosome_names = reference.genome, peaks.chrom.cat.categories
    peaks = peaks.drop_duplicates()
    chromosome_indices = genome.get_chromosome_indices(peak_chromosome_names)[peaks.chrom.cat.codes]
    if (chromosome_indices < 0).all():
        return (
            "it has no chromosome in common with the genome: it has "
            f"{', '.join(peak_chromosome_names[:3])}, and the genome "
            f"{', '.join(genome.names[:3])}. Rename them, or use the peaks' own genome."
        )
    message_template = (
        "it seems to be from another assembly than the genome and annotation: {}. "
        "Use the assembly that the peaks were called on, or lift them over."
    )
    is_analysed = np.isin(chromosome_indices, genome.get_chromosome_indices(chromosomes))
    peaks, chromosome_indices = peaks[is_analysed], chromosome_indices[is_analysed]
    peak_count = len(peaks)
    is_out_of_bounds = peaks.end.to_numpy() > genome.lengths[chromosome_indices]
    out_of_bounds_count = is_out_of_bounds.sum()
    if out_of_bounds_count > max(2, peak_count / 100) or 0 < out_of_bounds_count == peak_count:
        line_number = peaks.index[is_out_of_bounds.argmax()]
        return message_template.format(
            f"{out_of_bounds_count:,} peaks, the first on line {line_number}, "
            "lie past their chromosome's end"
        )
    midpoints = (peaks.start.to_numpy() + peaks.end.to_numpy()) // 2
    in_plus_gene, in_minus_gene = _find_gene_strands(
        genome.offsets[chromosome_indices] + midpoints, reference
    )
    strands = peaks.strand.to_numpy(str)
    is_genic = (in_plus_gene & (strands != "-")) | (in_minus_gene & (strands != "+"))
    genic_count = int((is_genic & ~is_out_of_bounds).sum())
    if (
        genic_count < MIN_GENIC_FRACTION * peak_count
        and _bound_genic_p_value(genic_count, peak_count) < SIGNIFICANCE_LEVEL
    ):
        evidence = f"only {genic_count / peak_count:.0%} of its peaks lie in a gene of their strand"
        either_strand_fraction = (in_plus_gene | in_minus_gene).mean()
        if either_strand_fraction > NULL_GENIC_FRACTION and genic_count < 0.25 * peak_count:
            return (
                f"{evidence}, and most in one of the other. Check whether its strands are reversed."
            )
        return message_template.format(f"{evidence}, where real files have 85% or more")
    return ""


def _bound_genic_p_value(genic_count: int, peak_count: int) -> float:
    """Return the Chernoff bound on P(Binomial(peak_count, NULL_GENIC_FRACTION) <= genic_count)."""
    genic_fraction = genic_count / peak_count
    terms = ((genic_fraction, NULL_GENIC_FRACTION), (1 - genic_fraction, 1 - NULL_GENIC_FRACTION))
    divergence = sum(observed * math.log(observed / null) for observed, null in terms if observed)
    return math.exp(-peak_count * divergence)


def _sort_peaks(peaks: pd.DataFrame, reference: Reference) -> tuple[pd.DataFrame, np.ndarray]:
    """Rename the chromosomes as in the genome, and sort `peaks` by chromosome and midpoint.

    Returns:
        The sorted peaks, and the chromosome index of each (-1 if it is not in the genome).
    """
    genome, input_names = reference.genome, peaks.chrom.cat.categories
    indices = genome.get_chromosome_indices(input_names)
    names = [
        genome.names[index] if index >= 0 else name
        for index, name in zip(indices, input_names, strict=True)
    ]
    sorted_names = pd.Index(sorted(set(names), key=get_natural_sort_key))
    ranks = sorted_names.get_indexer(names)[peaks.chrom.cat.codes]
    midpoints = (peaks.start + peaks.end) // 2
    order = np.lexsort((peaks.end, peaks.start, peaks.strand.cat.codes, midpoints, ranks))
    renamed_peaks = peaks.assign(chrom=pd.Categorical.from_codes(ranks, sorted_names))
    return renamed_peaks.iloc[order], indices[peaks.chrom.cat.codes][order]


def _find_gene_strands(positions: np.ndarray, reference: Reference) -> list[np.ndarray]:
    """Return masks of the `positions` in a plus-strand gene, and in a minus-strand gene."""
    return [reference.is_in_gene(positions, np.array(is_minus)) for is_minus in (False, True)]


def _infer_missing_strands(
    strands: np.ndarray, positions: np.ndarray, reference: Reference
) -> np.ndarray:
    """Replace each `.` with the strand of the genes at its position, if they have only one."""
    if not (strands == ".").any():
        return strands
    in_plus_gene, in_minus_gene = _find_gene_strands(positions, reference)
    can_infer = (strands == ".") & (in_plus_gene != in_minus_gene)
    return np.where(can_infer, np.where(in_plus_gene, "+", "-"), strands)


def _find_spacing_violations(
    starts: np.ndarray, is_candidate: np.ndarray, min_spacing: int
) -> np.ndarray:
    """Return a mask of the candidates that start under `min_spacing` nt from the last one kept."""
    is_too_close, rows = np.zeros(len(starts), bool), np.flatnonzero(is_candidate)
    close_indices = np.flatnonzero(np.abs(np.diff(starts[rows])) < min_spacing) + 1
    close_rows, previous_rows = rows[close_indices].tolist(), rows[close_indices - 1].tolist()
    last_kept_row = 0
    for row, previous_row in zip(close_rows, previous_rows, strict=True):
        if not is_too_close[previous_row]:
            last_kept_row = previous_row
        is_too_close[row] = abs(starts[row] - starts[last_kept_row]) < min_spacing
    return is_too_close
