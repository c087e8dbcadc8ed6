"""Properties of fold assignment, on simulated windows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negcal_assets.core.errors import InputError
from negcal_assets.readers.limits import MAX_FOLDS
from negcal_assets.splits.assignment import (
    FoldMethod,
    InsufficientDataError,
    assign_folds,
    balance_chromosomes,
)
from negcal_assets.splits.balancing import MAX_SEARCHED_GROUPS
from negcal_assets.splits.windows import LabelledWindows

PAIR_COUNT, SEQUENCE_LENGTH, KMER_LENGTH = 150, 60, 32
SEEDS = st.integers(0, 2**32 - 1)
# Above MAX_SEARCHED_GROUPS, greedy assignment replaces hill climbing.
BLOCKABLE_CHROMOSOME_COUNTS = st.integers(5, 24) | st.integers(MAX_SEARCHED_GROUPS + 1, PAIR_COUNT)
UNBLOCKABLE_CHROMOSOME_COUNTS = st.integers(1, 4)
quick_settings = settings(max_examples=20)


def simulate_linked_windows(seed, chromosome_count=1):
    """Return pairs of windows, each pair on one chromosome, with 40 32-mers copied between rows."""
    rng, pairs = np.random.default_rng(seed), np.arange(2 * PAIR_COUNT) // 2
    bases = rng.choice(list("ACGU"), (len(pairs), SEQUENCE_LENGTH))
    for source_row, target_row in rng.integers(len(pairs), size=(40, 2)):
        source_start, target_start = rng.integers(SEQUENCE_LENGTH - KMER_LENGTH + 1, size=2)
        kmer = bases[source_row, source_start : source_start + KMER_LENGTH]
        bases[target_row, target_start : target_start + KMER_LENGTH] = kmer
    pair_chromosomes = rng.integers(chromosome_count, size=PAIR_COUNT)
    pair_chromosomes[:chromosome_count] = np.arange(chromosome_count)  # none is empty
    return pd.DataFrame(
        {
            "chrom": [f"chr{index + 1}" for index in pair_chromosomes[pairs]],
            "pair": pairs.astype(str),
            "label": [1, 0] * PAIR_COUNT,
            "sequence": ["".join(row_bases) for row_bases in bases],
        }
    )


def simulate_supplied_folds(seed, fold_count):
    """Return windows whose `fold` column has the names "1" to `fold_count`, in shuffled order."""
    table = simulate_linked_windows(seed)
    table["fold"] = (table.index // 2 % fold_count + 1).astype(str)
    return table.sample(frac=1, random_state=seed)


def assign_table_folds(table, seed=0, is_test_set=False):
    windows = LabelledWindows.from_table(pa.Table.from_pandas(table, preserve_index=False))
    chromosome_map = balance_chromosomes([windows])
    return assign_folds(windows, "cell.tsv", chromosome_map, seed, is_test_set=is_test_set)


def assert_one_fold_per_value(table, column):
    assert table.groupby(column).fold.nunique().max() == 1


def assert_five_folds_have_both_classes(table):
    assert table.groupby("fold").label.nunique().to_dict() == dict.fromkeys(range(5), 2)


@quick_settings
@given(
    SEEDS,
    BLOCKABLE_CHROMOSOME_COUNTS | UNBLOCKABLE_CHROMOSOME_COUNTS,
    st.sampled_from([[], ["chrom"], ["chrom", "pair"]]),
)
def test_row_order_changes_no_fold(seed, chromosome_count, dropped_columns):
    table = simulate_linked_windows(seed, chromosome_count).drop(columns=dropped_columns)
    shuffled = table.sample(frac=1, random_state=seed)
    expected, actual = assign_table_folds(table, seed), assign_table_folds(shuffled, seed)
    assert actual.method == expected.method
    np.testing.assert_array_equal(actual.folds, expected.folds[shuffled.index])


@quick_settings
@given(SEEDS, BLOCKABLE_CHROMOSOME_COUNTS)
def test_no_chromosome_spans_two_folds_with_or_without_the_chr_prefix(seed, chromosome_count):
    table = simulate_linked_windows(seed, chromosome_count)
    mixed_names = table.chrom.where(table.index % 3 > 0, table.chrom.str.removeprefix("chr"))
    assignment = assign_table_folds(table.assign(chrom=mixed_names), seed)
    assert assignment.method == FoldMethod.CHROMOSOME
    table["fold"] = assignment.folds
    assert_one_fold_per_value(table, "chrom")
    assert_five_folds_have_both_classes(table)


@quick_settings
@given(SEEDS, UNBLOCKABLE_CHROMOSOME_COUNTS)
def test_no_pair_or_32_mer_spans_two_similarity_folds(seed, chromosome_count):
    table = simulate_linked_windows(seed, chromosome_count)
    assignment = assign_table_folds(table, seed)
    assert assignment.method == FoldMethod.SIMILARITY
    table["fold"] = assignment.folds
    kmer_starts = range(SEQUENCE_LENGTH - KMER_LENGTH + 1)
    table["kmer"] = [
        [sequence[start : start + KMER_LENGTH] for start in kmer_starts]
        for sequence in table.sequence
    ]
    occurrences = table.explode("kmer", ignore_index=True)
    assert occurrences.kmer.duplicated().any()
    assert_one_fold_per_value(occurrences, "kmer")
    assert_one_fold_per_value(table, "pair")
    assert_five_folds_have_both_classes(table)


def test_similarity_is_the_fallback_if_chromosomes_leave_a_fold_with_one_class():
    table = simulate_linked_windows(0, chromosome_count=5)
    table.loc[table.label == 0, "chrom"] = "chr1"
    assignment = assign_table_folds(table)
    assert assignment.method == FoldMethod.SIMILARITY
    assert_five_folds_have_both_classes(table.assign(fold=assignment.folds))


def test_fewer_groups_than_folds_is_insufficient_data():
    with pytest.raises(InsufficientDataError, match=r"cell\.tsv: too few windows differ"):
        assign_table_folds(simulate_linked_windows(0)[:8])


@quick_settings
@given(SEEDS, st.sampled_from([2, MAX_FOLDS]) | st.integers(2, MAX_FOLDS), st.booleans())
def test_supplied_folds_are_kept_and_numbered_in_natural_order(seed, fold_count, is_test_set):
    table = simulate_supplied_folds(seed, fold_count)
    assignment = assign_table_folds(table, seed, is_test_set)
    assert assignment.method == FoldMethod.SUPPLIED
    assert assignment.names == [str(fold + 1) for fold in range(fold_count)]
    np.testing.assert_array_equal(assignment.folds, table.fold.astype(int) - 1)


@pytest.mark.parametrize("fold_count", [1, MAX_FOLDS + 1])
def test_a_supplied_fold_count_out_of_range_is_rejected(fold_count):
    with pytest.raises(InputError, match=rf"cell\.tsv: the fold column has {fold_count} distinct"):
        assign_table_folds(simulate_supplied_folds(0, fold_count))


@quick_settings
@given(SEEDS, st.integers(1, 5), st.sampled_from([(0, "negatives"), (1, "positives")]))
def test_a_supplied_fold_without_a_class_is_rejected(seed, fold, missing_class):
    table, (label, class_name) = simulate_supplied_folds(seed, 5), missing_class
    with pytest.raises(InputError, match=rf"cell\.tsv: fold {fold} has no {class_name}"):
        assign_table_folds(table[(table.fold != str(fold)) | (table.label != label)])


@quick_settings
@given(st.integers(0, 2 * PAIR_COUNT - 1))
def test_a_fold_column_with_a_null_is_rejected(row_index):
    table = simulate_supplied_folds(0, 5)
    table.loc[row_index, "fold"] = None
    with pytest.raises(InputError, match=r"cell\.tsv: only some rows have a fold"):
        assign_table_folds(table)


def test_the_constant_fold_column_of_a_test_set_is_ignored():
    table = simulate_supplied_folds(0, 1)
    expected = assign_table_folds(table.drop(columns="fold"))
    np.testing.assert_array_equal(assign_table_folds(table, is_test_set=True).folds, expected.folds)
