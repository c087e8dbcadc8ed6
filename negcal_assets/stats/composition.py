"""The feature columns of the composition baseline."""

import numpy as np

from negcal_assets.core.sequences import Sequences
from negcal_assets.stats.kmers import count_kmers


def standardize_columns(columns: np.ndarray) -> np.ndarray:
    """Return float32 `columns` with mean 0 and variance 1. A constant column becomes zeros."""
    by_column = np.array(columns.T, float, order="C")
    by_column -= by_column[..., :1].copy()  # makes a constant column exactly zero
    by_column -= by_column.mean(axis=-1, keepdims=True)
    standard_deviations = np.sqrt(np.einsum("...i,...i", by_column, by_column) / len(columns))[
        ..., None
    ]
    by_column /= np.where(standard_deviations > 0, standard_deviations, 1)
    return by_column.T.astype(np.float32, order="C")


def compute_kmer_frequencies(sequences: Sequences, k: int) -> np.ndarray:
    """Return [rows, 4 ** k] k-mer frequencies. Each row sums to 1."""
    return count_kmers(sequences, k) / (sequences.lengths - k + 1).astype(np.float32)[:, None]


def compute_composition(sequences: Sequences, order: int = 2) -> np.ndarray:
    """Return the standardised [rows, columns] baseline features.

    The columns are the k-mer frequencies for k = 1 to `order`, omitting the last k-mer of each k
    (it is collinear), then base entropy: 19 columns for order 2. If lengths differ, length is
    appended.
    """
    frequencies = [compute_kmer_frequencies(sequences, k) for k in range(1, order + 1)]
    base_frequencies = frequencies[0]
    entropy = -np.einsum(
        "ij,ij->i", base_frequencies, np.log2(np.where(base_frequencies > 0, base_frequencies, 1))
    )
    length_columns = [] if sequences.has_equal_lengths else [sequences.lengths.astype(np.float32)]
    return standardize_columns(
        np.column_stack([*(f[:, :-1] for f in frequencies), entropy, *length_columns])
    )
