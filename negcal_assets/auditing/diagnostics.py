"""Properties of a benchmark that can reveal the labels without a model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from negcal_assets.auditing.preparation import PreparedCell
from negcal_assets.core.chromosomes import normalize_chromosome
from negcal_assets.core.sequences import get_text_buffers
from negcal_assets.evaluation.rows import CellRows, DropReason
from negcal_assets.genome.intervals import merge_intervals, overlaps_windows
from negcal_assets.readers.text_table import encode_values
from negcal_assets.readers.window_fields import (
    LOCUS_COLUMNS,
    encode_in_natural_order,
    has_complete_column,
    is_shuffled_negative,
)
from negcal_assets.splits.assignment import FoldAssignment
from negcal_assets.splits.windows import LabelledWindows
from negcal_assets.stats.auroc import compute_auroc
from negcal_assets.stats.composition import compute_kmer_frequencies
from negcal_assets.stats.homology import HOMOLOGY_KMER_LENGTH
from negcal_assets.stats.match_quality import (
    compute_dinucleotide_gaps,
    compute_gc_content,
    compute_gc_gaps,
)

BLOCK_ROW_COUNT = 16_384  # keeps temporary arrays in the CPU cache
POSITION_BITS = 41  # each chromosome and strand gets this range of one shared axis


def compute_diagnostics(cell: PreparedCell, assignment: FoldAssignment) -> dict[str, Any]:
    """Return the columns of an audit's `diagnostics` table, over all usable rows of `cell`.

    A value is NaN where the input cannot determine it.
    """
    windows, dropped, folds = cell.rows.all_rows, cell.windows.dropped, assignment.folds
    labels, lengths = windows.labels, windows.sequences.lengths
    case_auroc = np.nan
    if not cell.windows.is_from_genome:
        case_auroc = _compute_feature_auroc(labels, _compute_lower_case_fractions(windows))
    return {
        "positives": int(labels.sum()),
        "negatives": int((labels == 0).sum()),
        "judged_rows": len(folds),
        "training_rows": len(labels) - len(folds),
        "left_out": dropped.total(),
        "ambiguous": dropped[DropReason.AMBIGUOUS_BASE],
        "too_short": dropped[DropReason.TOO_SHORT],
        "unscored": dropped[DropReason.UNSCORED],
        "unmatched_scores": sum(scores.unmatched_count for scores in cell.scores),
        "folds": int(folds.max()) + 1,
        "folds_from": assignment.method.value,
        "largest_fold_share": np.bincount(folds).max() / len(folds),
        "length_min": int(lengths.min()),
        "length_median": float(np.median(lengths)),
        "length_max": int(lengths.max()),
        "length_auroc": _compute_feature_auroc(labels, lengths),
        "case_auroc": case_auroc,
        **_compute_class_gaps(windows),
        **_compute_pair_gaps(windows),
        **_count_duplicates(windows),
        "negatives_overlapping_share": _compute_overlapping_fraction(windows),
        **_compute_homology(cell.rows, folds),
    }


def _compute_feature_auroc(labels: np.ndarray, feature: np.ndarray) -> float:
    """Return the AUROC of ranking by `feature`, in the better direction."""
    return 0.5 + abs(compute_auroc(labels, feature) - 0.5) if np.ptp(feature) else 0.5


def _map_blocks(function: Callable[[np.ndarray], np.ndarray], row_count: int) -> np.ndarray:
    """Concatenate `function(row_indices)` over consecutive blocks of rows."""
    blocks = np.array_split(np.arange(row_count), 1 + row_count // BLOCK_ROW_COUNT)
    return np.concatenate([function(rows) for rows in blocks])


def _compute_lower_case_fractions(windows: LabelledWindows) -> np.ndarray:
    def compute_block(rows: np.ndarray) -> np.ndarray:
        text, offsets = get_text_buffers(windows.table["sequence"].slice(rows[0], len(rows)))
        is_lower = (np.frombuffer(text, np.uint8) >= ord("a")).view(np.uint8)
        if not is_lower.any():
            return np.zeros(len(rows))
        return np.add.reduceat(is_lower, offsets[:-1], dtype=np.uint32) / np.diff(offsets)

    return _map_blocks(compute_block, len(windows))


def _compute_class_gaps(windows: LabelledWindows) -> dict[str, float]:
    """Compare the two classes' mean GC content and mean dinucleotide frequencies."""

    def sum_block_by_class(rows: np.ndarray) -> np.ndarray:
        sequences, labels = windows.sequences.take(rows), windows.labels[rows]
        features = [compute_gc_content(sequences), compute_kmer_frequencies(sequences, 2)]
        return (np.array([1 - labels, labels], float) @ np.column_stack(features))[None]

    totals = _map_blocks(sum_block_by_class, len(windows)).sum(axis=0)
    negative_means, positive_means = totals / np.bincount(windows.labels)[:, None]
    return {
        "gc_positives": positive_means[0],
        "gc_negatives": negative_means[0],
        "gc_gap": positive_means[0] - negative_means[0],
        "dinuc_gap": np.abs(positive_means - negative_means)[1:].sum(),
    }


def _compute_pair_gaps(windows: LabelledWindows) -> dict[str, float]:
    """Return the median gaps over the pairs that have a row of each class."""

    def compute_block(pairs: np.ndarray) -> np.ndarray:
        classes = [windows.sequences.take(rows) for rows in pair_rows[:, pairs]]
        return np.column_stack([compute_gc_gaps(*classes), compute_dinucleotide_gaps(*classes)])

    medians = np.full(2, np.nan)
    if "pair" in windows.table.column_names:
        codes, pair_names = encode_values(windows.table["pair"])
        pair_rows = np.full((2, len(pair_names) + 1), -1)  # the last column gets unpaired rows
        pair_rows[windows.labels, codes] = np.arange(len(codes))
        pair_rows = pair_rows[:, :-1].compress((pair_rows[:, :-1] >= 0).all(axis=0), axis=1)
        if pair_rows.size:
            medians = np.median(_map_blocks(compute_block, pair_rows.shape[1]), axis=0)
    return {"pair_gc_gap_median": medians[0], "pair_dinuc_l1_median": medians[1]}


def _count_duplicates(windows: LabelledWindows) -> dict[str, int]:
    codes, distinct_sequences = encode_values(windows.sequences.to_arrow())
    is_in_class = np.zeros((2, len(distinct_sequences)), bool)
    is_in_class[windows.labels, codes] = True
    return {
        "duplicates": len(codes) - len(distinct_sequences),
        "both_labels": int(is_in_class.all(axis=0).sum()),
    }


def _compute_overlapping_fraction(windows: LabelledWindows) -> float:
    """Return the fraction of negatives that overlap a positive, on the same strand if known."""
    if not set(LOCUS_COLUMNS) <= set(windows.table.column_names):
        return np.nan
    loci = windows.table.drop_columns("sequence")
    loci = loci.filter(loci["start"].is_valid().to_numpy() & ~is_shuffled_negative(loci))
    is_positive = loci["label"].to_numpy() == 1
    if is_positive.all() or not is_positive.any():
        return np.nan
    has_strands = has_complete_column(loci, "strand")
    is_minus = pc.equal(loci["strand"], "-").to_numpy() if has_strands else 0
    chromosomes = encode_in_natural_order(loci["chrom"], normalize_chromosome)[0]
    offsets = (chromosomes * 2 + is_minus) << POSITION_BITS
    starts, ends = offsets + loci["start"].to_numpy(), offsets + loci["end"].to_numpy()
    positives = merge_intervals(starts[is_positive], ends[is_positive])
    negative_widths = (ends - starts)[~is_positive]
    return float(overlaps_windows(positives, starts[~is_positive], negative_widths).mean())


def _compute_homology(rows: CellRows, folds: np.ndarray) -> dict[str, float]:
    """Return the fractions of evaluated rows that share 32-mers with other folds or training."""
    has_kmer = rows.evaluation.sequences.lengths >= HOMOLOGY_KMER_LENGTH
    shared = {"other_folds": rows.evaluation.repeated_kmers.compute_cross_fold_fractions(folds)}
    if rows.has_training_rows:
        across_split = rows.all_rows.repeated_kmers.compute_cross_fold_fractions(rows.is_evaluated)
        shared["training"] = across_split[rows.is_evaluated]
    columns: dict[str, float] = {"under_32_nt": int((~has_kmer).sum())}
    for scope in ("other_folds", "training"):
        is_defined = scope in shared and has_kmer.any()
        for amount, threshold in (("any", 0), ("half", 0.5)):
            fraction = (shared[scope][has_kmer] > threshold).mean() if is_defined else np.nan
            columns[f"{amount}_32mer_in_{scope}"] = fraction
    return columns
