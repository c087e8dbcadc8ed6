"""Overlapping k-mers of sequences, encoded as base-4 integers."""

import numpy as np
from numba import njit

from negcal_assets.core.sequences import Sequences


def encode_kmers(sequences: Sequences, k: int) -> np.ndarray:
    """Return the k-mer starting at each base. The last k - 1 values of each row are invalid."""
    codes = sequences.codes
    kmers: np.ndarray = codes.astype(np.uint8 if k <= 4 else np.uint16)
    for shift in range(1, k):
        kmers *= 4
        kmers[:-shift] += codes[shift:]
    return kmers


def count_kmers(sequences: Sequences, k: int) -> np.ndarray:
    """Return [rows, 4 ** k] k-mer counts, as float32."""
    return _count_encoded_kmers(encode_kmers(sequences, k), sequences.offsets, k)


def compute_length_scale(sequences: Sequences, k: int) -> np.ndarray:
    """Return [rows] factors that scale k-mer counts to the median length.

    Scaled counts are proportional to frequencies, so the 2-mer model stays within the baseline.
    """
    kmers_per_row = sequences.lengths - k + 1
    return (np.median(kmers_per_row) / kmers_per_row).astype(np.float32)


@njit(cache=True, nogil=True)
def _count_encoded_kmers(kmers: np.ndarray, offsets: np.ndarray, k: int) -> np.ndarray:
    counts = np.empty((len(offsets) - 1, 4**k), np.float32)
    row_counts = np.zeros(4**k, np.int32)
    for row in range(len(counts)):
        for kmer in kmers[offsets[row] : max(offsets[row], offsets[row + 1] - k + 1)]:
            row_counts[kmer] += 1
        for kmer in range(len(row_counts)):
            counts[row, kmer] = row_counts[kmer]
            row_counts[kmer] = 0
    return counts
