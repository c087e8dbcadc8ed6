"""Builds a cell's table, in which each positive of a dataset is followed by its negative."""

import zlib
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.genome.reference import Reference
from negcal_assets.genome.sequence_store import Genome
from negcal_assets.genome.sites import Sites, format_locus_ids, get_row_chromosomes
from negcal_assets.genome.windows import KEPT, THINNED
from negcal_assets.negatives.base import Draw, SampledPairs, SamplingTarget


def filter_windows(windows: pa.Table, outcomes: tuple[str, ...] = (KEPT,)) -> pa.Table:
    """Return the rows of `windows` whose `outcome` is one of `outcomes`."""
    return windows.filter(pc.is_in(windows["outcome"], pa.array(outcomes)))


def build_sampling_target(
    windows: pa.Table,
    reference: Reference,
    settings: Settings,
    chromosome_folds: np.ndarray,
    pooled_sites: Sites | None = None,
) -> SamplingTarget:
    """Build a protocol's input from `windows`, the table that `compute_peak_windows` returns.

    The other arguments become the SamplingTarget attributes of the same names.
    """
    genome = reference.genome
    chromosomes = get_row_chromosomes(windows, genome)
    peaks = np.column_stack([windows["peak_start"].to_numpy(), windows["peak_end"].to_numpy()])
    is_on_genome = (chromosomes >= 0) & (peaks[:, 0] < genome.lengths[chromosomes])
    peaks = (peaks + genome.offsets[chromosomes, None])[is_on_genome]
    bound_window_starts = Sites.from_table(filter_windows(windows, (KEPT, THINNED)), genome).start
    positives = Sites.from_table(filter_windows(windows), genome)
    return SamplingTarget(
        positives, peaks, bound_window_starts, reference, settings, chromosome_folds, pooled_sites
    )


def assemble_windows(target: SamplingTarget, draw: Draw) -> tuple[Sites, np.ndarray, np.ndarray]:
    """Interleave the positives of `target` with their negatives in `draw`, omitting dropped rows.

    Returns:
        The sites (positives in even rows), their [2 * pair_count, width] base codes, and a mask
        of the target's positives that have a negative.
    """
    is_kept = np.ones(len(target.positives), bool)
    for is_dropped in draw.drop_masks.values():
        is_kept &= ~is_dropped
    sites = Sites.interleave_rows([target.positives[is_kept], draw.negatives[is_kept]])
    codes = target.reference.genome.read_codes(sites.start, sites.is_minus, target.width)
    if draw.codes is not None:
        codes[1::2] = draw.codes[is_kept]
    return sites, codes, is_kept


def build_cell_table(target: SamplingTarget, draw: Draw) -> tuple[pa.Table, Counter[str]]:
    """Tabulate the pairs that `draw` forms with the positives of `target`.

    Returns:
        A table with the columns `id chrom start end strand region label pair sequence`, and the
        number of positives with each ledger outcome.
    """
    is_kept, outcome_counts = np.ones(len(target.positives), bool), Counter[str]()
    for reason, is_dropped in draw.drop_masks.items():
        outcome_counts[reason] = int((is_kept & is_dropped).sum())
        is_kept &= ~is_dropped
    pair_count = outcome_counts[KEPT] = int(is_kept.sum())
    sites, codes, _ = assemble_windows(target, draw)
    locus_columns = sites.to_columns(target.reference.genome, target.width)
    id_suffixes = ""
    if draw.codes is not None:
        # Each draw gives the locus a different sequence, so the id includes its checksum.
        tags = (f"shuffled-{zlib.crc32(negative):08x}" for negative in codes[1::2])
        id_suffixes = pa.array([suffix for tag in tags for suffix in ("", tag)], pa.string())
    columns = {
        "id": format_locus_ids(locus_columns, id_suffixes),
        **locus_columns,
        "label": np.tile(np.array([1, 0], np.int8), pair_count),
        "pair": np.arange(2 * pair_count, dtype=np.int32) // 2,
        "sequence": Sequences.from_matrix(codes).to_arrow(),
    }
    return pa.table(columns), +outcome_counts  # unary plus removes zero counts


def extract_pairs(cell: pa.Table, genome: Genome) -> SampledPairs:
    """Split `cell`, a table from `build_cell_table`, into its positives and its negatives."""
    sites, sequences = Sites.from_table(cell, genome), Sequences.from_strings(cell["sequence"])
    is_positive = cell["label"].to_numpy() == 1
    return SampledPairs(
        positives=sites[is_positive],
        negatives=sites[~is_positive],
        positive_sequences=sequences.take(is_positive),
        negative_sequences=sequences.take(~is_positive),
    )
