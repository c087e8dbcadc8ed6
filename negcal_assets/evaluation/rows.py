"""Which rows of a supplied benchmark are usable, and which of them are evaluated."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from negcal_assets.core.errors import InputError
from negcal_assets.models.registry import MAX_K
from negcal_assets.readers import limits
from negcal_assets.splits.assignment import InsufficientDataError
from negcal_assets.splits.windows import LabelledWindows

MIN_CLASS_SIZE = 10


class DropReason(StrEnum):
    """Why an input row is not used. The values are the outcomes in a study's ledger."""

    DUPLICATE_INTERVAL = "repeating_an_earlier_interval"
    UNKNOWN_CHROMOSOME = "on_a_chromosome_that_the_genome_lacks"
    OFF_CHROMOSOME = "running_off_the_chromosome"
    AMBIGUOUS_BASE = "ambiguous_base"
    TOO_SHORT = "too_short"
    UNSCORED = "unscored"

    @property
    def description(self) -> str:
        """A phrase that follows a row count, as in "3 without a score"."""
        return {
            DropReason.AMBIGUOUS_BASE: "with a letter other than A, C, G, T or U",
            DropReason.TOO_SHORT: f"shorter than {MAX_K} nt",
            DropReason.UNSCORED: "without a score",
        }.get(self, self.replace("_", " "))


@dataclass(frozen=True, eq=False)
class CellRows:
    """The usable rows of one dataset in one arm.

    Attributes:
        is_evaluated: A mask of the test rows, or of all rows if there is no `split` column. The
            other rows are only trained on.
    """

    all_rows: LabelledWindows
    is_evaluated: np.ndarray

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Wrap a table of window fields, in which `split` is true on the test rows."""
        is_evaluated = np.ones(len(table), bool)
        if "split" in table.column_names:
            # A split that comes from a score file is null on the rows that the file lacks.
            is_evaluated = table["split"].fill_null(True).to_numpy()
        return cls(LabelledWindows.from_table(table), is_evaluated)

    @cached_property
    def evaluation(self) -> LabelledWindows:
        return self.all_rows.filter(self.is_evaluated)

    @cached_property
    def training(self) -> LabelledWindows:
        return self.all_rows.filter(~self.is_evaluated)

    @property
    def has_split(self) -> bool:
        return "split" in self.all_rows.table.column_names

    @property
    def has_training_rows(self) -> bool:
        return not self.is_evaluated.all()


def drop_rows(masks: dict[DropReason, np.ndarray], dropped: Counter[DropReason]) -> np.ndarray:
    """Return a mask of the rows in none of `masks`, and count the rest by first reason."""
    is_kept = np.ones(len(next(iter(masks.values()))), bool)
    for reason, mask in masks.items():
        dropped[reason] += int((mask & is_kept).sum())
        is_kept &= ~mask
    return is_kept


def select_usable_rows(
    table: pa.Table,
    source_name: str,
    dropped: Counter[DropReason],
    is_scored: np.ndarray | bool = True,
) -> tuple[CellRows, np.ndarray]:
    """Drop the rows that some model could not score, so that all models see the same rows.

    Args:
        table: Window fields.
        dropped: Updated with the count of rows for each reason.
        is_scored: A mask of the rows that have every supplied score. Training rows need none.

    Returns:
        The usable rows, and their mask in `table`.

    Raises:
        InputError: `table` exceeds MAX_BASES.
    """
    if pc.sum(pc.binary_length(table["sequence"])).as_py() > limits.MAX_BASES:
        raise InputError(
            f"{source_name} is over the limit of {limits.MAX_BASES:,} nt in all. Use a sample."
        )
    rows = CellRows.from_table(table)
    masks = {
        DropReason.AMBIGUOUS_BASE: rows.all_rows.sequences.is_ambiguous,
        DropReason.TOO_SHORT: rows.all_rows.sequences.lengths < MAX_K,
        DropReason.UNSCORED: rows.is_evaluated & np.logical_not(is_scored),
    }
    is_usable = drop_rows(masks, dropped)
    return CellRows(rows.all_rows.filter(is_usable), rows.is_evaluated[is_usable]), is_usable


def require_both_classes(rows: CellRows, source_name: str, dropped: Counter[DropReason]) -> None:
    """Require MIN_CLASS_SIZE rows of each class among the evaluated rows and any training rows.

    Raises:
        InsufficientDataError: There are too few.
        InputError: There are enough rows and all are of one class, which indicates a mistake.
    """
    parts = {"test" if rows.has_split else "usable": rows.evaluation}
    if rows.has_training_rows:
        parts["training"] = rows.training
    for part_name, windows in parts.items():
        negative_count, positive_count = class_sizes = np.bincount(windows.labels, minlength=2)
        if class_sizes.min() >= MIN_CLASS_SIZE:
            continue
        causes = "".join(
            f" Left out: {count:,} {reason.description}." for reason, count in (+dropped).items()
        )
        is_mistake = class_sizes.min() == 0 and len(windows) >= MIN_CLASS_SIZE
        raise (InputError if is_mistake else InsufficientDataError)(
            f"{source_name} has {positive_count:,} positives and {negative_count:,} negatives "
            f"among its {part_name} rows. Give at least {MIN_CLASS_SIZE} of each.{causes}"
        )
