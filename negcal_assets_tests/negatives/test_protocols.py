"""Checks each protocol's guarantees base by base, independently of the predicates in the gates."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from negcal_assets.core.sequences import Sequences
from negcal_assets.core.settings import Settings
from negcal_assets.genome.sites import Sites
from negcal_assets.genome.windows import compute_peak_windows
from negcal_assets.negatives.cell import build_cell_table, build_sampling_target
from negcal_assets.negatives.dinuc import _match_nearest
from negcal_assets.negatives.registry import PROTOCOLS
from negcal_assets.negatives.shuffled import shuffle_dinucleotides
from negcal_assets.stats.match_quality import summarize_match_quality
from negcal_assets_tests.oracle import (
    format_gtf_rows,
    generate_bases,
    recipe,
    to_rna,
    write_reference,
)

WIDTH, CLEARANCE, CHROMOSOME_LENGTH = 21, 15, 1200
CHROMOSOMES = {
    "chr1": generate_bases(500) + "NN" + "A" * 60 + generate_bases(CHROMOSOME_LENGTH - 562, 1),
    "chr2": generate_bases(CHROMOSOME_LENGTH, 2),
}
# Nested, touching and overlapping exons, and genes that reach both ends of a chromosome.
TRANSCRIPTS = [
    ("+", [(0, 200), (400, 700)], [(100, 200), (400, 450)]),
    ("-", [(150, 300), (600, 640)], []),
    ("-", [(700, 900), (1000, CHROMOSOME_LENGTH)], [(800, 900), (1000, 1100)]),
]
REGION_INTERVALS = {
    "utr5": [(0, 100), (1100, CHROMOSOME_LENGTH)],
    "utr3": [(450, 800)],
    "cds": [(100, 200), (400, 450), (800, 900), (1000, 1100)],
    "exon_nc": [(150, 300), (600, 640)],
    "intron": [(200, 600), (900, 1000)],
}
GENES = [(strand, exons[0][0], exons[-1][1]) for strand, exons, _ in TRANSCRIPTS]

peak_lists = st.lists(
    st.tuples(
        st.sampled_from(list(CHROMOSOMES)),
        st.integers(0, CHROMOSOME_LENGTH - 40),
        st.integers(1, 40),
        st.sampled_from("+-"),
    ),
    min_size=1,
    max_size=25,
)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    gtf = "".join(
        format_gtf_rows(chrom, strand, f"{chrom}.{index}", exons, coding)
        for chrom in CHROMOSOMES
        for index, (strand, exons, coding) in enumerate(TRANSCRIPTS)
    )
    return write_reference(tmp_path_factory.mktemp("small"), CHROMOSOMES, gtf)


def build_target(reference, peaks, pooled_sites=None, **overrides):
    rows = [(chrom, start, start + length, strand) for chrom, start, length, strand in peaks]
    table = pd.DataFrame(rows, columns=["chrom", "start", "end", "strand"])
    table = table.astype({"chrom": "category", "strand": "category"})
    study_settings = Settings(window_width=WIDTH, clearance=CLEARANCE, **overrides)
    windows = compute_peak_windows(table, reference, CHROMOSOMES, study_settings)
    return build_sampling_target(windows, reference, study_settings, np.array([0, 1]), pooled_sites)


def draw_pairs(target, arm, seed=0):
    """Return the (positive, negative) rows of a cell, after checking its ledger and sequences."""
    table, outcomes = build_cell_table(
        target, PROTOCOLS[arm].draw(target, np.random.default_rng(seed))
    )
    assert outcomes.total() == len(target.positives) and outcomes["kept"] == len(table) // 2
    rows = list(table.to_pandas().itertuples())
    for row in rows[:: 2 if arm == "shuffled" else 1]:
        assert row.sequence == to_rna(CHROMOSOMES[row.chrom][row.start : row.end], row.strand)
        assert len(row.sequence) == WIDTH and "N" not in row.sequence
    assert len({(row.chrom, row.start) for row in rows[1::2]}) == len(rows) // 2
    return list(zip(rows[::2], rows[1::2], strict=True))


def has_clearance(row, bound_intervals):
    excluded_positions = {
        (chrom, position)
        for chrom, start, end in bound_intervals
        for position in range(start - CLEARANCE, end + CLEARANCE)
    }
    return not excluded_positions & {
        (row.chrom, position) for position in range(row.start, row.end)
    }


def is_contained(row, intervals):
    return any(start <= row.start and row.end <= end for start, end in intervals)


def find_bound_genes(sites, reference, row):
    """Return the genes of `row`'s chromosome and strand that contain a midpoint of `sites`."""
    table = pa.table(sites.to_columns(reference.genome, WIDTH)).to_pandas()
    midpoints = table.start[(table.chrom == row.chrom) & (table.strand == row.strand)] + WIDTH // 2
    return [
        (start, end)
        for strand, start, end in GENES
        if strand == row.strand and midpoints.between(start, end - 1).any()
    ]


@pytest.mark.parametrize("arm", ["gc", "dinuc", "same_gene", "transcribed"])
@settings(max_examples=40)
@given(peaks=peak_lists, other_peaks=peak_lists)
def test_genomic_negatives_satisfy_their_guarantees(reference, arm, peaks, other_peaks):
    pooled_sites = build_target(reference, other_peaks).positives
    target = build_target(reference, peaks, pooled_sites)
    for positive, negative in draw_pairs(target, arm):
        assert (negative.chrom, negative.strand) == (positive.chrom, positive.strand)
        assert has_clearance(
            negative, [(chrom, start, start + length) for chrom, start, length, _ in peaks]
        )
        if arm != "same_gene":
            assert is_contained(negative, REGION_INTERVALS[positive.region])
        if arm == "gc":
            gap = recipe.gc_content(positive.sequence) - recipe.gc_content(negative.sequence)
            assert abs(gap) <= 0.15
        if arm in ("same_gene", "transcribed"):
            sites = target.positives if arm == "same_gene" else pooled_sites
            assert is_contained(negative, find_bound_genes(sites, reference, negative))


@pytest.mark.parametrize("arm", ["bias_aware", "bias_aware_region"])
@settings(max_examples=40)
@given(peaks=peak_lists, other_peaks=peak_lists)
def test_donor_negatives_satisfy_their_guarantees(reference, arm, peaks, other_peaks):
    pooled_sites = build_target(reference, [*other_peaks, ("chr1", 50, 1, "+")]).positives
    target = build_target(reference, peaks, Sites.interleave_rows([pooled_sites, pooled_sites]))
    columns = target.positives.to_columns(reference.genome, WIDTH)
    windows = list(
        zip(*(columns[name].tolist() for name in ("chrom", "start", "end")), strict=True)
    )
    for positive, negative in draw_pairs(target, arm):
        assert negative.chrom == positive.chrom  # each chromosome is one fold
        assert has_clearance(negative, windows)
        assert (
            negative.start + reference.genome.offsets[int(negative.chrom[3]) - 1]
            in pooled_sites.start
        )
        assert arm == "bias_aware" or negative.region == positive.region


@pytest.mark.parametrize(
    ("arm", "overrides"), [("gc", {"gc_tolerance": 1}), ("dinuc", {"dinuc_pool_min": 1})]
)
def test_draws_are_uniform_over_all_candidate_starts(reference, arm, overrides):
    target = build_target(reference, [("chr2", 140, 1, "+")], dinuc_pool_factor=1, **overrides)
    rng, offset = np.random.default_rng(0), reference.genome.offsets[1]
    start_counts = Counter(
        PROTOCOLS[arm].draw(target, rng).negatives.start[0] - offset for _ in range(4000)
    )
    intervals = [(100, 125), (156, 200), *REGION_INTERVALS["cds"][1:]]
    assert set(start_counts) == {
        position for start, end in intervals for position in range(start, end - WIDTH + 1)
    }
    assert chisquare(list(start_counts.values())).pvalue > 0.001


@pytest.mark.parametrize("arm", ["gc", "dinuc"])
def test_an_exhausted_pool_drops_its_positives_with_a_reason(reference, arm):
    peaks = [("chr2", position, 1, "+") for position in range(10, 90)]
    drop_reason = {"gc": "no_gc_match", "dinuc": "pool_used_up"}[arm]
    # The peak at 1100 leaves five candidate starts in the 5' UTR, or none.
    for length, expected in ((60, {"kept": 5, drop_reason: 76}), (100, {"empty_pool": 81})):
        target = build_target(reference, [*peaks, ("chr2", 1100, length, "-")], gc_tolerance=1)
        draw = PROTOCOLS[arm].draw(target, np.random.default_rng(0))
        assert build_cell_table(target, draw)[1] == expected


@given(st.integers(0, 99), st.integers(1, 12), st.integers(0, 12))
def test_each_positive_is_matched_to_the_nearest_unused_candidate(
    seed, positive_count, candidate_count
):
    rng = np.random.default_rng(seed)
    positive_counts, candidate_counts = (
        rng.integers(2, size=(16, count), dtype=np.int16)
        for count in (positive_count, candidate_count)
    )
    unused_indices, expected = list(range(candidate_count)), []
    for counts in positive_counts.T:
        distances = np.abs(candidate_counts.T - counts).sum(axis=1)
        expected.append(min(unused_indices, key=distances.__getitem__, default=-1))
        unused_indices = [index for index in unused_indices if index != expected[-1]]
    assert _match_nearest(positive_counts, candidate_counts).tolist() == expected


def count_shuffles(text, shuffle_count):
    codes = np.tile(Sequences.from_strings([text]).codes, (shuffle_count, 1))
    shuffled = shuffle_dinucleotides(codes, np.random.default_rng(0))
    return Counter(Sequences.from_matrix(shuffled).to_strings())


def test_the_shuffle_is_uniform_over_all_27_outcomes():
    outcome_counts = count_shuffles("ACCCACGATGATG", 54_000)
    assert len(outcome_counts) == 27
    assert chisquare(list(outcome_counts.values())).pvalue > 0.001


@settings(max_examples=40)
@given(st.text("ACGU", min_size=2, max_size=7))
def test_the_shuffle_produces_exactly_the_valid_permutations(text):
    expected_counts = recipe.dinucleotide_counts(text)
    permuted = {text[0] + "".join(rest) for rest in permutations(text[1:])}
    expected = {other for other in permuted if recipe.dinucleotide_counts(other) == expected_counts}
    assert set(count_shuffles(text, 1000)) == expected


def test_a_positive_that_cannot_be_shuffled_is_dropped(reference):
    target = build_target(reference, [("chr1", 530, 1, "+"), ("chr1", 50, 1, "+")])
    ((positive, negative),) = draw_pairs(target, "shuffled")
    assert positive.start == 40 and negative.id.startswith(f"{positive.id}shuffled-")


def test_match_quality_of_known_pairs():
    sequences_by_class = (
        Sequences.from_strings(texts) for texts in (["AAAAA", "ACGUA"], ["AAAAG", "ACGUA"])
    )
    quality = summarize_match_quality(*sequences_by_class)
    assert (quality["gc_gap_max"], quality["dinuc_l1_max"]) == pytest.approx((0.2, 0.5))
    assert quality["gc_within_tolerance"] == 0.5
