"""The fits of a cross-fit, as numbered jobs for an external scheduler."""

import pandas as pd

from negcal_assets.models.base import get_validation_fold, plan_holdouts

MIN_PLAN_FOLD_COUNT = 3


def build_plan_table(fold_count: int) -> pd.DataFrame:
    """Return one row per job. A model without early stopping may train on `validation_fold` too."""
    rows = []
    for job, holdout in enumerate(plan_holdouts(fold_count)):
        validation_fold = get_validation_fold(holdout, fold_count)
        training_folds = [
            fold for fold in range(fold_count) if fold not in (*holdout, validation_fold)
        ]
        rows.append(
            (job, ",".join(map(str, training_folds)), validation_fold, ",".join(map(str, holdout)))
        )
    return pd.DataFrame(rows, columns=["job", "train_folds", "validation_fold", "score_folds"])
