"""Properties of a cell's folds that make its contributions untrustworthy."""

import numpy as np

from negcal_assets.evaluation.rows import CellRows
from negcal_assets.splits.assignment import count_split_groups, is_collapsed


def find_unassessable_reason(rows: CellRows, folds: np.ndarray) -> str:
    """Return why no verdict can be given on `rows` with these evaluation `folds`, or ""."""
    if is_collapsed(fold_sizes := np.bincount(folds)):
        return (
            f"one fold holds {fold_sizes.max() / len(folds):.0%} of the rows, which biases "
            "the estimate"
        )
    if count := count_split_groups(rows.evaluation, folds):
        return f"{count:,} of the groups lie in more than one fold, so labels can leak"
    if rows.has_training_rows and (count := count_split_groups(rows.all_rows, rows.is_evaluated)):
        return f"{count:,} of the groups have both training and test rows, so labels can leak"
    return ""
