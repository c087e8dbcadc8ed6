"""Exact 32-mers that occur in several sequences, which is rare between unrelated sequences.

Sequences contain only A, C, G and U. A sequence shorter than 32 nt has no 32-mer.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy import uint64

from negcal_assets.core.sequences import Sequences

HOMOLOGY_KMER_LENGTH = 32  # two bits per base, so a k-mer fits in one uint64
KMERS_PER_BUCKET = 2**15  # a bucket's hash table stays in the CPU cache
MAX_BUCKET_BITS = 8  # writing to more buckets at once costs more than their smaller tables save


@dataclass(frozen=True)
class RepeatedKmers:
    """The occurrences of all 32-mers that occur more than once.

    Attributes:
        rows: [occurrences] row index of each occurrence.
        kmer_ids: [occurrences] identifier of its 32-mer, in [0, `kmer_count`).
        kmer_count: Number of distinct repeated 32-mers.
        kmers_per_row: [rows] number of 32-mers in each row, repeated or not.
    """

    rows: np.ndarray
    kmer_ids: np.ndarray
    kmer_count: int
    kmers_per_row: np.ndarray  # how many 32-mers each row has

    def compute_cross_fold_fractions(self, folds: np.ndarray) -> np.ndarray:
        """Return, for each row, the fraction of its 32-mers that also occur in another fold."""
        cross_fold_counts = _count_cross_fold_kmers(
            self.rows, self.kmer_ids, self.kmer_count, folds.astype(np.int16)
        )
        return cross_fold_counts / np.maximum(self.kmers_per_row, 1)

    def group_rows(self, *keys: np.ndarray) -> np.ndarray:
        """Return [rows] connected components of rows linked by a common 32-mer or key.

        A component is identified by its lowest row index. Each of `keys` is a [rows] array of small
        non-negative integers, with -1 for no key.
        """
        parent = np.arange(len(self.kmers_per_row), dtype=np.int32)
        _union_by_key(parent, self.rows, self.kmer_ids, self.kmer_count)
        for key in keys:
            rows = np.flatnonzero(key >= 0).astype(np.int32)
            _union_by_key(parent, rows, key[rows].astype(np.int32), int(key.max()) + 1)
        return parent


def find_repeated_kmers(sequences: Sequences) -> RepeatedKmers:
    """Index the repeated 32-mers of `sequences`, in time linear in the total length."""
    kmers_per_row = np.maximum(sequences.lengths - HOMOLOGY_KMER_LENGTH + 1, 0)
    total = int(kmers_per_row.sum())
    bucket_bits = min(max((total // KMERS_PER_BUCKET).bit_length(), 1), MAX_BUCKET_BITS)
    # Allocated here because NumPy requests huge pages and numba does not.
    hashes, rows, kmer_ids = (np.empty(total, dtype) for dtype in (np.uint64, np.int32, np.int32))
    bucket_offsets = _partition_kmers(sequences.codes, sequences.offsets, bucket_bits, hashes, rows)
    occurrence_count, kmer_count = _compact_repeated_kmers(
        hashes, rows, bucket_offsets, bucket_bits, kmer_ids
    )
    return RepeatedKmers(
        rows[:occurrence_count].copy(),
        kmer_ids[:occurrence_count].copy(),
        kmer_count,
        kmers_per_row,
    )


def compute_cross_fold_homology(sequences: Sequences, folds: np.ndarray) -> np.ndarray:
    """Return, for each row, the fraction of its 32-mers that also occur in another fold."""
    return find_repeated_kmers(sequences).compute_cross_fold_fractions(folds)


@njit(cache=True, nogil=True, inline="always")
def _hash_kmer(kmer: uint64) -> uint64:
    """The hash is bijective, so equal hashes imply equal k-mers."""
    return kmer * uint64(0x9E3779B97F4A7C15)


@njit(cache=True, nogil=True)
def _partition_kmers(
    codes: np.ndarray, offsets: np.ndarray, bucket_bits: int, hashes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Counting-sort the 32-mers into `hashes` and `rows` by top hash bits. Return the offsets."""
    shift, bucket_offsets = uint64(64 - bucket_bits), np.zeros(2**bucket_bits + 1, np.int64)
    cursors = bucket_offsets[1:]
    for is_counting_pass in (True, False):
        for row in range(len(offsets) - 1):
            row_codes, kmer = codes[offsets[row] : offsets[row + 1]], uint64(0)
            for code in row_codes[: HOMOLOGY_KMER_LENGTH - 1]:
                kmer = kmer * uint64(4) + uint64(code)
            for code in row_codes[HOMOLOGY_KMER_LENGTH - 1 :]:
                kmer = kmer * uint64(4) + uint64(code)
                bucket = _hash_kmer(kmer) >> shift
                if not is_counting_pass:
                    hashes[uint64(cursors[bucket])], rows[uint64(cursors[bucket])] = (
                        _hash_kmer(kmer),
                        row,
                    )
                cursors[bucket] += 1
        if is_counting_pass:
            first = 0
            for index in range(len(cursors)):
                cursors[index], first = first, first + cursors[index]
    return bucket_offsets


@njit(cache=True, nogil=True)
def _compact_repeated_kmers(
    hashes: np.ndarray,
    rows: np.ndarray,
    bucket_offsets: np.ndarray,
    bucket_bits: int,
    kmer_ids: np.ndarray,
) -> tuple[int, int]:
    """Move occurrences of repeated 32-mers to the front of `rows`, and fill `kmer_ids`.

    Returns the number of occurrences and of distinct repeated 32-mers.
    """
    occurrence_count = kmer_count = 0
    for bucket in range(len(bucket_offsets) - 1):
        bucket_hashes = hashes[bucket_offsets[bucket] : bucket_offsets[bucket + 1]]
        slot_bits = 1
        while 1 << slot_bits < 4 * len(bucket_hashes):
            slot_bits += 1
        slots = np.full(1 << slot_bits, -1, np.int32)
        bucket_kmer_ids = np.full(len(bucket_hashes), -1, np.int32)
        mask, shift = uint64(len(slots) - 1), uint64(64 - bucket_bits - slot_bits)
        for index in range(len(bucket_hashes)):
            slot = (bucket_hashes[index] >> shift) & mask
            while slots[slot] >= 0 and bucket_hashes[slots[slot]] != bucket_hashes[index]:
                slot = (slot + uint64(1)) & mask
            first = slots[slot]
            if first < 0:
                slots[slot] = index
                continue
            if bucket_kmer_ids[first] < 0:
                bucket_kmer_ids[first] = kmer_count
                kmer_count += 1
            bucket_kmer_ids[index] = bucket_kmer_ids[first]
        for index in range(len(bucket_hashes)):
            if bucket_kmer_ids[index] >= 0:
                rows[occurrence_count], kmer_ids[occurrence_count] = (
                    rows[bucket_offsets[bucket] + index],
                    bucket_kmer_ids[index],
                )
                occurrence_count += 1
    return occurrence_count, kmer_count


@njit(cache=True, nogil=True)
def _count_cross_fold_kmers(
    rows: np.ndarray, kmer_ids: np.ndarray, kmer_count: int, folds: np.ndarray
) -> np.ndarray:
    unseen, multiple_folds = -1, -2
    kmer_folds, counts = np.full(kmer_count, unseen, np.int16), np.zeros(len(folds), np.int32)
    for index in range(len(rows)):
        previous_fold, fold = kmer_folds[kmer_ids[index]], folds[rows[index]]
        kmer_folds[kmer_ids[index]] = (
            multiple_folds if previous_fold != unseen and previous_fold != fold else fold
        )
    for index in range(len(rows)):
        if kmer_folds[kmer_ids[index]] == multiple_folds:
            counts[rows[index]] += 1
    return counts


@njit(cache=True, nogil=True)
def _union_by_key(parent: np.ndarray, rows: np.ndarray, keys: np.ndarray, key_count: int) -> None:
    """Union rows with equal keys, then point each row at its root. Invariant: parent[i] <= i."""
    first_row = np.full(key_count, -1, np.int32)
    for index in range(len(rows)):
        if first_row[keys[index]] < 0:
            first_row[keys[index]] = rows[index]
        root, other_root = (
            _find_root(parent, rows[index]),
            _find_root(parent, first_row[keys[index]]),
        )
        parent[max(root, other_root)] = min(root, other_root)
    for row in range(len(parent)):
        parent[row] = parent[parent[row]]


@njit(cache=True, nogil=True, inline="always")
def _find_root(parent: np.ndarray, row: int) -> int:
    while parent[row] != row:
        parent[row] = parent[parent[row]]
        row = parent[row]
    return row
