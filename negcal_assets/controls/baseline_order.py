"""The contribution over composition baselines of increasing order, from the stored scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import Control, ControlInputs
from negcal_assets.controls.cell import (
    ControlCell,
    Metrics,
    Predictors,
    compute_metrics,
    list_estimators,
)
from negcal_assets.models.registry import MODELS
from negcal_assets.stats.composition import compute_composition
from negcal_assets.stats.nested import fit_pooled_logits
from negcal_assets.stats.panel import Panel, Row

STUDY_BASELINE_ORDER = 2
PLATEAU_NOTE = "the baseline's own AUROC has stopped rising, so this overstates what the model adds"
NULL_MODEL_NOTE = "the baseline spans this model: the truth is zero"


def measure_cell(cell: ControlCell) -> Metrics:
    """Return every model's metrics at each baseline order from 1 to `max_baseline_order`."""
    metrics: Metrics = {}
    for order in range(1, cell.settings.max_baseline_order + 1):
        is_stored = order == STUDY_BASELINE_ORDER
        predictors_by_model = cell.predictors if is_stored else fit_predictors_at_order(cell, order)
        for model, predictors in predictors_by_model.items():
            metrics |= compute_metrics(f"order_{order}", model, cell.task.labels, predictors)
    return metrics


def fit_predictors_at_order(cell: ControlCell, order: int) -> dict[str, Predictors]:
    """Return each model's nested predictors over the composition baseline of `order`.

    All models are solved in one batch, and share one fit of the baseline alone.
    """
    task = cell.task
    covariates = {
        (model, estimator): cell.compute_covariate(model, estimator)
        for model, stored in cell.predictors.items()
        for estimator in list_estimators(stored)
    }
    baseline_logits, *combined_logits = fit_pooled_logits(
        compute_composition(task.sequences, order),
        task.labels,
        task.folds,
        [np.zeros(len(task.labels)), *covariates.values()],
    )
    predictors = {
        model: {"composition": baseline_logits, "model": stored["model"]}
        for model, stored in cell.predictors.items()
    }
    for (model, estimator), logits in zip(covariates, combined_logits, strict=True):
        predictors[model][estimator] = logits
    return dict(predictors)


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each order's baseline AUROCs and their increase, then its contributions."""
    panel, previous_aurocs = inputs.panel, None
    plateaus: set[tuple[str, str | None]] = set()  # (variant, arm)
    for labels, values in inputs.iterate_metrics():
        variant = labels["variant"]
        if labels["measure"] == "composition_auroc":
            rows = list(table_rows.summarize_arm_means(panel, values))
            if previous_aurocs is not None:
                rows += _summarize_increases(panel, values - previous_aurocs)
            plateaus |= {
                (variant, row["arm"])
                for row in rows
                if row["statistic"] == "stopped" and row["value"]
            }
            previous_aurocs = values
            yield from table_rows.add_labels(labels, rows)
            continue
        k = MODELS[labels["model"]].options.get("k") if labels["model"] in MODELS else None
        is_null = k is not None and k <= int(variant.removeprefix("order_"))
        for row in table_rows.compare_arms(panel, values, is_null=is_null):
            if is_null and row["statistic"] == "mean":
                row = table_rows.prepend_note(row, NULL_MODEL_NOTE)
            if (variant, row.get("arm")) in plateaus:
                row = table_rows.prepend_note(row, PLATEAU_NOTE)
            yield labels | row


def _summarize_increases(panel: Panel, increases: pd.DataFrame) -> Iterator[Row]:
    """Summarize the [datasets, arms] changes in baseline AUROC from the previous order."""
    for row in table_rows.summarize_arm_means(panel, increases, "rise"):
        # The stopping rule is the paper's, so it uses the paper's interval.
        arm, is_plateau = row["arm"], row["value"] <= 0 or row["bootstrap_ci_low"] <= 0
        is_decrease = (increases[arm].dropna() < 0) * 1.0
        yield row
        yield {"arm": arm, **table_rows.summarize_mean(panel, is_decrease, "share_falling")}
        yield {"arm": arm, "statistic": "stopped", "datasets": row["datasets"], "value": is_plateau}


CONTROL = Control(
    "Contributions over composition baselines of rising order, and where the baseline stops rising",
    build_rows,
    measure_cell,
    dependencies=("models",),
    settings=("max_baseline_order",),
)
