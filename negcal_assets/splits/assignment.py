"""The fold of each window of a supplied benchmark, for audits and studies alike."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from negcal_assets.core.chromosomes import get_natural_sort_key, normalize_chromosome
from negcal_assets.core.errors import InputError
from negcal_assets.readers import limits
from negcal_assets.readers.text_table import encode_values
from negcal_assets.readers.window_fields import encode_in_natural_order, has_complete_column
from negcal_assets.splits.balancing import (
    DEFAULT_FOLD_COUNT,
    MAX_SEARCHED_GROUPS,
    assign_groups_greedily,
    balance_folds,
)
from negcal_assets.splits.pair_recovery import recover_pairs
from negcal_assets.splits.windows import LabelledWindows
from negcal_assets.stats.kmers import count_kmers

MAX_FOLD_FRACTION = 0.5  # the paper's criterion for a fold map (Methods 2.5)

type ChromosomeMap = Mapping[str, int]
"""Fold by normalised chromosome name."""


class InsufficientDataError(InputError):
    """A dataset is too small to evaluate. Among several datasets, that is not a failure."""


class FoldMethod(StrEnum):
    """How folds were assigned. The values appear in an audit's `folds_from` column."""

    SUPPLIED = "given"
    CHROMOSOME = "chromosome"
    SIMILARITY = "similarity"


@dataclass(frozen=True, eq=False)
class FoldAssignment:
    """Each row's fold, numbered from 0. `names` has the input's own labels of supplied folds."""

    folds: np.ndarray
    method: FoldMethod
    names: list[str] = field(default_factory=list)


def has_supplied_folds(windows: LabelledWindows, *, is_test_set: bool) -> bool:
    """Return whether the `fold` column of `windows` is to be used."""
    if not has_complete_column(windows.table, "fold"):
        return False
    # A test set is often one fold of the training scheme, which says nothing about its own folds.
    return not is_test_set or len(windows.table["fold"].unique()) > 1


def balance_chromosomes(arms: Iterable[LabelledWindows]) -> ChromosomeMap:
    """Return one map that balances both classes of every arm of a dataset.

    Arms that lack coordinates or a class are ignored. The map is empty if there are fewer
    chromosomes than folds.
    """
    counts_by_arm = []
    for windows in arms:
        if has_complete_column(windows.table, "chrom") and 0 < windows.labels.sum() < len(windows):
            codes, names = encode_in_natural_order(windows.table["chrom"], normalize_chromosome)
            class_counts = count_classes(codes, windows.labels)
            counts_by_arm.append(dict(zip(names, class_counts.T, strict=True)))
    names = sorted({name for counts in counts_by_arm for name in counts}, key=get_natural_sort_key)
    if len(names) < DEFAULT_FOLD_COUNT:
        return {}
    counts = np.array([[arm.get(name, (0, 0)) for name in names] for arm in counts_by_arm])
    counts = counts.transpose(0, 2, 1)  # [arms, classes, chromosomes]
    if len(names) <= MAX_SEARCHED_GROUPS:
        folds = balance_folds(counts.reshape(-1, len(names)))
    else:  # transcripts or scaffolds
        folds = assign_groups_greedily(counts.sum(axis=0))
    return dict(zip(names, folds.tolist(), strict=True))


def assign_folds(
    windows: LabelledWindows,
    source_name: str,
    chromosome_map: ChromosomeMap,
    seed: int,
    *,
    is_test_set: bool,
) -> FoldAssignment:
    """Return the supplied folds of `windows`, or else new ones from `create_folds`.

    Args:
        source_name: Names the input in error messages.
        is_test_set: The rows are the test rows of a train/test split.

    Raises:
        InputError: The supplied folds are incomplete, too few or too many, or one lacks a class.
        InsufficientDataError: The rows cannot fill every new fold with both classes.
    """
    if has_supplied_folds(windows, is_test_set=is_test_set):
        return _read_supplied_folds(windows, source_name)
    if "fold" in windows.table.column_names and not is_test_set:
        raise InputError(f"{source_name}: only some rows have a fold. Give one to all, or to none.")
    assignment = create_folds(windows, chromosome_map, seed)
    if not count_classes(assignment.folds, windows.labels, DEFAULT_FOLD_COUNT).all():
        raise InsufficientDataError(
            f"{source_name}: too few windows differ from each other to fill {DEFAULT_FOLD_COUNT} "
            "folds with both classes, as rows stay together if they share a group, a pair or a "
            "32-mer. Give more varied windows, or a fold column."
        )
    return assignment


def create_folds(
    windows: LabelledWindows, chromosome_map: ChromosomeMap, seed: int
) -> FoldAssignment:
    """Assign folds by `chromosome_map`, or else by similarity.

    The map is used if it gives each fold both classes, and neither collapses the folds nor splits a
    group. Only the recovery of pairs that are listed in order depends on the order of the rows.
    """
    candidates = []
    for assignment in _propose_folds(windows, chromosome_map, seed):
        if count_classes(assignment.folds, windows.labels, DEFAULT_FOLD_COUNT).all():
            if not is_collapsed(np.bincount(assignment.folds)):
                return assignment
            candidates.append(assignment)
    return candidates[0] if candidates else assignment


def is_collapsed(fold_sizes: np.ndarray) -> bool:
    """Return whether one fold has over half of the rows, or with two folds over three quarters."""
    return bool(fold_sizes.max() > max(MAX_FOLD_FRACTION, 1.5 / len(fold_sizes)) * fold_sizes.sum())


def count_split_groups(windows: LabelledWindows, folds: np.ndarray) -> int:
    """Return how many values of the `group` column lie in more than one of `folds`."""
    if (groups := windows.groups) is None:
        return 0
    groups, folds = groups[groups >= 0], folds[groups >= 0]
    group_folds = np.zeros(groups.max(initial=0) + 1, int)
    group_folds[groups] = folds
    return len(np.unique(groups[group_folds[groups] != folds]))


def apply_chromosome_map(windows: LabelledWindows, chromosome_map: ChromosomeMap) -> np.ndarray:
    """Return each row's fold, or -1 where the row has no chromosome or the map lacks it."""
    codes, names = encode_in_natural_order(windows.table["chrom"], normalize_chromosome)
    return np.array([*(chromosome_map.get(name, -1) for name in names), -1])[codes]


def count_classes(groups: np.ndarray, labels: np.ndarray, group_count: int = 0) -> np.ndarray:
    """Return the [2, groups] counts of negatives and positives in each group."""
    group_count = group_count or int(groups.max()) + 1
    return np.bincount(groups * 2 + labels, minlength=2 * group_count).reshape(group_count, 2).T


def _read_supplied_folds(windows: LabelledWindows, source_name: str) -> FoldAssignment:
    folds, names = encode_in_natural_order(windows.table["fold"])
    if not 2 <= len(names) <= limits.MAX_FOLDS:
        raise InputError(
            f"{source_name}: the fold column has {len(names):,} distinct values in the usable "
            f"rows, and 2 to {limits.MAX_FOLDS} folds are allowed. Fix or remove the column. For "
            "one model's test rows, give --held-out or a split column."
        )
    for label, fold in np.argwhere(count_classes(folds, windows.labels) == 0):
        raise InputError(
            f"{source_name}: fold {names[fold]} has no {'positives' if label else 'negatives'}. "
            "Give every fold both classes, or remove the fold column and negcal will make folds."
        )
    return FoldAssignment(folds, FoldMethod.SUPPLIED, names)


def _propose_folds(
    windows: LabelledWindows, chromosome_map: ChromosomeMap, seed: int
) -> Iterator[FoldAssignment]:
    """Yield assignments from the strictest down. None splits a group."""
    if chromosome_map and has_complete_column(windows.table, "chrom"):
        folds = apply_chromosome_map(windows, chromosome_map)
        if not count_split_groups(windows, folds):
            yield FoldAssignment(folds, FoldMethod.CHROMOSOME)

    counts = count_kmers(windows.sequences, 2)
    multipliers = np.random.default_rng(abs(seed)).integers(2**63, size=16, dtype=np.uint64)
    hash_ranks = np.unique(counts.astype(np.uint64) @ multipliers, return_inverse=True)[1]
    stated_keys = [] if windows.groups is None else [windows.groups]
    if "pair" in windows.table.column_names and windows.table["pair"].null_count < len(windows):
        stated_keys.append(encode_values(windows.table["pair"])[0])
        inferred_keys = [hash_ranks]
    else:
        inferred_keys = [hash_ranks, recover_pairs(counts, windows.labels)]
    # Links that are inferred from composition can chain large groups into one, so they yield first.
    for keys in ([*stated_keys, *inferred_keys], stated_keys):
        components = windows.repeated_kmers.group_rows(*keys)
        # Components are numbered by a seeded hash of their content, not by row order.
        lowest_rank = np.full(len(components), len(components))
        np.minimum.at(lowest_rank, components, hash_ranks)
        components = lowest_rank[components]
        component_folds = assign_groups_greedily(count_classes(components, windows.labels))
        yield FoldAssignment(component_folds[components], FoldMethod.SIMILARITY)
