"""The diagnostics and folds that an audit reports for simulated windows."""

import numpy as np
import pandas as pd
import pytest

from negcal_assets import InputError, audit
from negcal_assets_tests.oracle import recipe
from negcal_assets_tests.simulated_windows import (
    get_audit_output,
    simulate_windows,
    write_class_files,
)


def compute_diagnostics(table):
    return audit(table, ["kmer2"]).diagnostics.iloc[0]


def shuffle_preserving_dinucleotides(sequence, rng):
    """Permute the segments between occurrences of one base, which preserves dinucleotide counts."""
    for base in rng.choice(list("ACGU"), 8):
        prefix, *segments = sequence.split(base)
        sequence = base.join([prefix, *rng.permutation(segments[:-1]), *segments[-1:]])
    return sequence


def test_a_benchmark_without_defects_reports_none():
    result = audit(simulate_windows(1000))
    defect_columns = [
        "duplicates",
        "both_labels",
        "negatives_overlapping_share",
        "left_out",
        "any_32mer_in_other_folds",
    ]
    assert not result.diagnostics.iloc[0][defect_columns].any()
    assert len(result.summary) == 3


def test_injected_defects_are_counted():
    table = simulate_windows()
    table.loc[2, "sequence"] = table.sequence[0]  # both positive, in folds 1 and 0
    table.loc[5, "sequence"] = table.sequence[4].lower().replace("u", "t")  # one fold, both labels
    table.loc[8, "sequence"] = table.sequence[6][:33] + "A" * 17
    # Only row 11 overlaps its positive: row 13 is adjacent, and row 15 is on the other strand.
    for row_index, offset, strand in ((11, 49, "+"), (13, 50, "+"), (15, 0, "-")):
        start = table.start[row_index - 1] + offset
        table.loc[row_index, ["start", "end", "strand"]] = start, start + 50, strand
    table.loc[[20, 21], "sequence"] = "ACGUN" * 10, "ACGUR" * 10
    diagnostics = compute_diagnostics(table)
    assert (diagnostics.duplicates, diagnostics.both_labels, diagnostics.ambiguous) == (2, 1, 2)
    assert diagnostics.negatives_overlapping_share == 1 / 299
    assert diagnostics.any_32mer_in_other_folds == 4 / 598
    assert diagnostics.half_32mer_in_other_folds == 2 / 598


def test_composition_gaps_match_the_oracle():
    table = simulate_windows()
    gc = table.sequence.map(recipe.gc_content).to_numpy()
    frequencies = np.array(list(table.sequence.map(recipe.dinucleotide_counts))) / 49
    diagnostics = compute_diagnostics(table.sample(frac=1, random_state=0))
    assert diagnostics.gc_gap == pytest.approx(gc[::2].mean() - gc[1::2].mean())
    assert diagnostics.pair_gc_gap_median == pytest.approx(np.median(abs(gc[::2] - gc[1::2])))
    pair_gaps = frequencies[::2] - frequencies[1::2]
    assert diagnostics.dinuc_gap == pytest.approx(abs(pair_gaps.mean(axis=0)).sum(), abs=1e-6)
    assert diagnostics.pair_dinuc_l1_median == pytest.approx(np.median(abs(pair_gaps).sum(axis=1)))


def test_letter_case_is_reported_and_changes_no_measure():
    table = simulate_windows()
    sequences = table.sequence.where(table.label == 1, table.sequence.str.lower())
    result = audit(table.assign(sequence=sequences))
    assert result.diagnostics.case_auroc[0] == 1
    assert result.table.equals(audit(table).table)
    assert any(line.startswith("Letter case alone scores 1.00") for line in result.summary)


def test_test_rows_that_share_a_32_mer_with_training_rows_are_counted():
    table = simulate_windows().assign(split=["train"] * 400 + ["test"] * 200)
    table.loc[400:419, "sequence"] = list(table.sequence[:20])
    assert compute_diagnostics(table).any_32mer_in_training == 20 / 200


def test_shuffled_negatives_without_pair_ids_give_a_baseline_auroc_of_one_half(tmp_path):
    table, rng = simulate_windows(1200, length=101), np.random.default_rng(0)
    table.loc[1::2, "sequence"] = [
        shuffle_preserving_dinucleotides(sequence, rng) for sequence in table.sequence[::2]
    ]
    table = table.sample(frac=1, random_state=0).assign(id=range(len(table)))
    output = get_audit_output(*write_class_files(table, tmp_path))
    assert output.folds_from[0] == "similarity"
    assert output.duplicates[0] == 0
    assert output.composition_auroc[0] == pytest.approx(0.5, abs=0.005)
    assert output.contribution[0] > 0.1
    # Folds that separate a positive from its shuffle bias the baseline below 0.5.
    randomly_folded = table.assign(fold=np.arange(len(table)) % 5)
    assert audit(randomly_folded, ["kmer2"]).table.composition_auroc[0] < 0.45


def test_coordinates_in_ids_give_chromosome_blocked_folds():
    table = simulate_windows()
    (cell,) = audit(table[["id", "label", "sequence"]], ["kmer2"]).cells
    assert cell.diagnostics["folds_from"] == "chromosome"
    assert len(set(cell.folds)) == 5
    assert (pd.Series(cell.folds).groupby(table.chrom).nunique() == 1).all()


@pytest.mark.parametrize("extra_columns", [[], ["chrom"]])
def test_similarity_folds_group_pairs_and_shared_32_mers_in_any_row_order(extra_columns):
    table = simulate_windows()
    table["chrom"] = table.fold % 2  # too few chromosomes for five folds
    table = table[["label", "pair", "sequence", *extra_columns]]
    table.loc[100:198:2, "sequence"] = list(table.sequence[:100:2].str[:32] + "C" * 18)
    (cell,) = audit(table, ["kmer2"]).cells
    assert (cell.folds[::2] == cell.folds[1::2]).all()
    assert np.ptp(np.bincount(cell.folds)) <= 4
    assert (cell.folds[:100] == cell.folds[100:200]).all()
    assert (audit(table[::-1], ["kmer2"]).cells[0].folds[::-1] == cell.folds).all()


def test_windows_that_all_share_a_32_mer_are_rejected():
    table = simulate_windows()[["label", "sequence"]]
    with pytest.raises(InputError, match="too few windows differ"):
        audit(table.assign(sequence=table.sequence + "A" * 32))
