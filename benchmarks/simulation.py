"""Simulated datasets with a known true contribution, for calibration.py.

Each `simulate_*` function returns a DataFrame that `negcal_assets.audit` accepts.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from negcal_assets.core.sequences import Sequences
from negcal_assets.models.base import TrainingTask, fit_score_matrix
from negcal_assets.models.kmer import KmerModel
from negcal_assets.stats.kmers import count_kmers
from negcal_assets.stats.nested import get_out_of_fold_scores

WIDTH = 101
MOTIF = np.array([3, 2, 1, 0, 3, 2], np.uint8)  # UGCAUG
WINDOWS_PER_GENE = 10
GENE_LENGTH = 600
MAX_LOCUS_GAP = 2000
HALVES = {"left": slice(0, WIDTH // 2), "right": slice(WIDTH - WIDTH // 2, WIDTH)}


def sample_bases(rng: np.random.Generator, row_count: int, length: int = WIDTH) -> np.ndarray:
    """Return [row_count, length] base codes, each row with its own base composition."""
    thresholds = rng.dirichlet([12] * 4, row_count).cumsum(axis=1).astype(np.float32)
    uniform = rng.random((row_count, length), np.float32)
    return sum((uniform > thresholds[:, [base]]).view(np.uint8) for base in range(3))


def build_frame(
    rng: np.random.Generator,
    bases: np.ndarray,
    labels: np.ndarray,
    motif_fraction: float,
    **columns: np.ndarray,
) -> pd.DataFrame:
    """Plant `MOTIF` at a random position in `motif_fraction` of the positives."""
    rows = np.flatnonzero((rng.random(len(labels)) < motif_fraction) & (labels == 1))[:, None]
    positions = rng.integers(WIDTH - len(MOTIF) + 1, size=rows.shape)
    bases[rows, positions + np.arange(len(MOTIF))] = MOTIF
    sequences = Sequences.from_matrix(bases).to_arrow().to_pandas()
    return pd.DataFrame({"sequence": sequences, "label": labels, **columns})


def simulate_independent(
    rng: np.random.Generator, pair_count: int, motif_fraction: float, negative_ratio: int = 1
) -> pd.DataFrame:
    """Independent windows whose labels are logistic in GC content."""
    negative_count = negative_ratio * pair_count
    bases = sample_bases(rng, 3 * negative_count)
    gc_content = ((bases == 1) | (bases == 2)).mean(axis=1)
    is_positive = rng.logistic(size=len(bases)) < 12 * (gc_content - 0.5)
    bases = np.vstack([bases[is_positive][:pair_count], bases[~is_positive][:negative_count]])
    return build_frame(rng, bases, np.repeat([1, 0], [pair_count, negative_count]), motif_fraction)


def simulate_clustered(
    rng: np.random.Generator, pair_count: int, motif_fraction: float, has_coordinates: bool = True
) -> pd.DataFrame:
    """Overlapping windows of simulated genes, with one random label per gene."""
    gene_count = 2 * pair_count // WINDOWS_PER_GENE
    genes = np.repeat(np.arange(gene_count), WINDOWS_PER_GENE)
    offsets = rng.integers(GENE_LENGTH - WIDTH, size=len(genes))
    gene_bases = sample_bases(rng, gene_count, GENE_LENGTH)
    bases = gene_bases[genes[:, None], offsets[:, None] + np.arange(WIDTH)]
    frame = build_frame(rng, bases, rng.integers(2, size=gene_count)[genes], motif_fraction)
    if not has_coordinates:
        return frame
    starts = genes // 22 * 2_000_000 + offsets
    chromosomes = np.char.add("chr", (genes % 22 + 1).astype(str))
    return frame.assign(chrom=chromosomes, start=starts, end=starts + WIDTH)


def simulate_matched(
    rng: np.random.Generator, pair_count: int, motif_fraction: float, is_shuffled: bool = False
) -> pd.DataFrame:
    """Pairs with nearly equal dinucleotide counts and no `pair` column, optionally shuffled."""
    bases = np.tile(sample_bases(rng, pair_count), (2, 1))
    # Permuting the inner segments that start at an A preserves the dinucleotide counts.
    segments = np.cumsum(bases == 0, axis=1)
    sort_keys = np.take_along_axis(rng.random((len(bases), WIDTH + 1)), segments, axis=1)
    sort_keys[segments == segments[:, -1:]] = 2
    sort_keys[segments == 0] = -1
    bases = np.take_along_axis(bases, np.argsort(sort_keys, axis=1, kind="stable"), axis=1)
    mutated_positions = rng.integers(WIDTH, size=len(bases))
    bases[np.arange(len(bases)), mutated_positions] = rng.integers(4, size=len(bases))
    frame = build_frame(rng, bases, np.repeat([1, 0], pair_count), motif_fraction)
    return frame.sample(frac=1, random_state=rng, ignore_index=True) if is_shuffled else frame


def load_cells(run_directory: Path) -> list[pd.DataFrame]:
    """Return the windows of each cell of a finished study."""
    columns = ["chrom", "start", "end", "label", "sequence"]
    paths = sorted((run_directory / "store" / "negatives").glob("*/*.parquet"))
    return [pd.read_parquet(path, columns=columns) for path in paths]


class RealWindows:
    """The distinct positive windows of a study, grouped into loci."""

    def __init__(self, cells: list[pd.DataFrame]) -> None:
        windows = pd.concat(cells).query("label == 1").drop_duplicates(["chrom", "start"])
        windows = windows.sort_values(["chrom", "start"])
        self._chromosomes, self._starts = windows.chrom.to_numpy(), windows.start.to_numpy()
        self._bases = Sequences.from_strings(windows.sequence).to_padded_matrix()
        self._loci = np.cumsum(np.abs(np.diff(self._starts, prepend=0)) > MAX_LOCUS_GAP)

    def simulate(
        self, rng: np.random.Generator, pair_count: int, motif_fraction: float
    ) -> pd.DataFrame:
        """Sample whole loci, each thinned to at most 5% of the rows, and label each at random."""
        sizes = np.bincount(self._loci)
        rows = np.flatnonzero(rng.random(len(self._loci)) * sizes[self._loci] < pair_count / 10)
        rows = rows[np.argsort(rng.random(len(sizes))[self._loci[rows]])][: 2 * pair_count]
        labels, starts = rng.integers(2, size=len(sizes))[self._loci[rows]], self._starts[rows]
        coordinates = {"chrom": self._chromosomes[rows], "start": starts, "end": starts + WIDTH}
        return build_frame(rng, self._bases[rows], labels, motif_fraction, **coordinates)


def add_held_out_scores(frame: pd.DataFrame) -> pd.DataFrame:
    """Add `left` and `right`: one fixed, noisy 4-mer detector of `MOTIF` on each window half.

    The two scores have equal true contributions, by symmetry.
    """
    motif_counts = count_kmers(Sequences.from_matrix(MOTIF[None]), 4)[0]
    weights = motif_counts + np.random.default_rng(0).normal(0, 0.25, len(motif_counts))
    halves = split_windows(frame)
    return frame.assign(**{name: count_kmers(half, 4) @ weights for name, half in halves.items()})


def add_cross_validated_scores(frame: pd.DataFrame, *, is_matrix: bool) -> pd.DataFrame:
    """Add folds, and the scores of a 4-mer model trained on each half of independent windows."""
    folds = np.arange(len(frame)) % 5
    columns = {"fold": folds}
    for name, half in split_windows(frame).items():
        task = TrainingTask(half, frame.label.to_numpy(), folds)
        matrix = fit_score_matrix(KmerModel(4), task, cross_fit=is_matrix)
        if is_matrix:
            columns |= {f"{name}.{fold}": column for fold, column in enumerate(matrix.T)}
        else:
            columns[name] = get_out_of_fold_scores(matrix, folds)
    return frame.assign(**columns)


def split_windows(frame: pd.DataFrame) -> dict[str, Sequences]:
    bases = Sequences.from_strings(frame.sequence).to_padded_matrix()
    return {name: Sequences.from_matrix(bases[:, half]) for name, half in HALVES.items()}
