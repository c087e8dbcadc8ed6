"""Composition differences between matched positives and negatives."""

import numpy as np

from negcal_assets.core.sequences import Sequences
from negcal_assets.stats.composition import compute_kmer_frequencies


def compute_gc_content(sequences: Sequences) -> np.ndarray:
    """Return [rows] fractions of G and C."""
    is_gc = (sequences.codes - np.uint8(1) < 2).view(np.uint8)
    return np.add.reduceat(is_gc, sequences.offsets[:-1], dtype=np.uint32) / sequences.lengths


def compute_gc_gaps(positives: Sequences, negatives: Sequences) -> np.ndarray:
    """Return [pairs] absolute differences in GC content. Row i of each argument is pair i."""
    return np.abs(compute_gc_content(positives) - compute_gc_content(negatives))


def compute_dinucleotide_gaps(positives: Sequences, negatives: Sequences) -> np.ndarray:
    """Return [pairs] L1 distances between the 16 dinucleotide frequencies of each pair."""
    return np.abs(
        compute_kmer_frequencies(positives, 2) - compute_kmer_frequencies(negatives, 2)
    ).sum(axis=1, dtype=float)


def summarize_match_quality(
    positives: Sequences, negatives: Sequences, gc_tolerance: float = 0.05
) -> dict[str, float]:
    """Return the median, 90th percentile and maximum of the GC and dinucleotide gaps.

    Row i of `positives` and of `negatives` is pair i. `gc_within_tolerance` is the fraction of
    pairs whose GC gap is at most `gc_tolerance`.
    """
    gc_gaps, dinucleotide_gaps = (
        compute_gc_gaps(positives, negatives),
        compute_dinucleotide_gaps(positives, negatives),
    )
    quality = {
        f"{name}_{statistic}": float(value)
        for name, gaps in (("gc_gap", gc_gaps), ("dinuc_l1", dinucleotide_gaps))
        for statistic, value in zip(
            ("median", "p90", "max"), np.percentile(gaps, [50, 90, 100]), strict=True
        )
    }
    return {**quality, "gc_within_tolerance": float((gc_gaps <= gc_tolerance + 1e-9).mean())}
