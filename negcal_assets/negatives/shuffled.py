"""Negatives that are dinucleotide-preserving shuffles of their positives."""

import numpy as np
from numba import njit

from negcal_assets.negatives.base import (
    Draw,
    SampledPairs,
    SamplingProtocol,
    SamplingTarget,
    guarantee,
)
from negcal_assets.stats.kmers import count_kmers

MAX_IDENTITY = 0.9
MAX_ATTEMPTS = 10


def draw_negatives(target: SamplingTarget, rng: np.random.Generator) -> Draw:
    """Shuffle each positive, and drop it if MAX_ATTEMPTS shuffles all exceed MAX_IDENTITY."""
    positives, genome = target.positives, target.reference.genome
    positive_codes = genome.read_codes(positives.start, positives.is_minus, target.width)
    negative_codes, is_rejected = positive_codes.copy(), np.ones(len(positives), bool)
    for _ in range(MAX_ATTEMPTS):
        negative_codes[is_rejected] = shuffle_dinucleotides(positive_codes[is_rejected], rng)
        identities = _compute_identities(positive_codes[is_rejected], negative_codes[is_rejected])
        is_rejected[is_rejected] = identities > MAX_IDENTITY
    return Draw(positives, {"shuffle_too_alike": is_rejected}, negative_codes)


@njit(cache=True, nogil=True)
def shuffle_dinucleotides(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a shuffle of each row of `codes`, a [row_count, width] array of unambiguous bases.

    The shuffle is uniform over the sequences with the row's first base and dinucleotide counts.
    Such a sequence is an Euler path in the multigraph whose vertices are the four bases and whose
    edges are the dinucleotides. Wilson's random spanning tree gives each vertex its last outgoing
    edge, and its other edges are traversed in random order.
    """
    shuffled, width = np.empty_like(codes), codes.shape[1]
    successors = np.empty((4, width), np.uint8)  # adjacency lists
    edge_counts = np.empty(4, np.int64)  # the untraversed edges in each adjacency list
    tree_edges = np.empty(4, np.int64)  # an index into each adjacency list
    for row, source in enumerate(codes):
        edge_counts[:] = 0
        for position in range(width - 1):
            successors[source[position], edge_counts[source[position]]] = source[position + 1]
            edge_counts[source[position]] += 1
        tree_mask = 1 << source[-1]  # the bases in the tree, whose root is the last base
        for walk_start in range(4):
            # Walk at random to the tree. A revisit overwrites `tree_edges`, which erases the loop.
            base = walk_start
            while edge_counts[walk_start] and not tree_mask >> base & 1:
                tree_edges[base] = int(rng.random() * edge_counts[base])
                base = successors[base, tree_edges[base]]
            # Add the walk to the tree, and swap each of its edges to index 0.
            base = walk_start
            while edge_counts[walk_start] and not tree_mask >> base & 1:
                tree_mask |= 1 << base
                next_base = successors[base, tree_edges[base]]
                successors[base, tree_edges[base]] = successors[base, 0]
                successors[base, 0] = next_base
                base = next_base
        shuffled[row, 0] = base = source[0]
        for position in range(1, width):
            # The tree edge at index 0 is reserved until it is the only one left.
            reserved_count = int(base != source[-1] and edge_counts[base] > 1)
            edge = reserved_count + int(rng.random() * (edge_counts[base] - reserved_count))
            edge_counts[base] -= 1
            shuffled[row, position] = successors[base, edge]
            successors[base, edge] = successors[base, edge_counts[base]]
            base = shuffled[row, position]
    return shuffled


def _compute_identities(first_codes: np.ndarray, second_codes: np.ndarray) -> np.ndarray:
    return (first_codes == second_codes).mean(axis=1)


@guarantee("has its positive's dinucleotide counts")
def has_same_dinucleotides(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    negative_counts = count_kmers(pairs.negative_sequences, 2)
    positive_counts = count_kmers(pairs.positive_sequences, 2)
    return (negative_counts == positive_counts).all(axis=1)


@guarantee("is at most 90% identical to its positive")
def is_within_max_identity(pairs: SampledPairs, target: SamplingTarget) -> np.ndarray:
    identities = _compute_identities(
        pairs.positive_sequences.to_padded_matrix(), pairs.negative_sequences.to_padded_matrix()
    )
    return identities <= MAX_IDENTITY


PROTOCOL = SamplingProtocol(
    "a dinucleotide-preserving shuffle of each positive",
    draw_negatives,
    (has_same_dinucleotides, is_within_max_identity),
    settings=(),
    unmatched_properties="k-mers longer than 2 nt",
    is_genomic=False,
)
