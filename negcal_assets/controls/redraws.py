"""Repeated draws of the negatives, and intervals that include the variance between draws."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows
from negcal_assets.controls.base import Control, ControlInputs
from negcal_assets.controls.cell import ORIGINAL_VARIANT, ControlCell, Metrics
from negcal_assets.stats.panel import Panel, Row


def measure_cell(cell: ControlCell) -> Metrics:
    """Return the metrics of `negative_draws` draws, of which the study's own is the first."""
    metrics = cell.measure_original()
    for number in range(2, cell.settings.negative_draws + 1):
        task, _ = cell.sample_task(cell.target, cell.create_rng("redraw", number))
        metrics |= cell.measure_refit(f"draw_{number}", task)
    return metrics


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each draw's contributions, then the study's own with widened intervals."""
    yield from table_rows.summarize_refits(inputs)
    contributions = inputs.measurements[inputs.measurements.measure == "contribution"]
    for (model, estimator), rows in contributions.groupby(["model", "estimator"], sort=False):
        values = rows.pivot(index="dataset", columns=["variant", "arm"], values="value").dropna()
        if len(values) and rows.variant.nunique() > 1:
            labels = {"model": model, "estimator": estimator, "measure": "contribution"}
            labels |= {"variant": "with_draw_variance", "datasets": len(values)}
            yield from table_rows.add_labels(labels, _widen_intervals(inputs.panel, values))


def _widen_intervals(panel: Panel, values: pd.DataFrame) -> Iterator[Row]:
    """Summarize the original draw, with each arm's deviations scaled to hold both variances.

    `values` is [datasets, (variant, arm)].
    """
    arms, bootstrap = panel.span_arms, panel.get_bootstrap(values.index)
    original = values[ORIGINAL_VARIANT][arms]
    arm_means = original.mean().to_numpy()
    draw_sd = values.mean().unstack().std()[arms].to_numpy()
    bootstrap_sd = (bootstrap.resample_means(original.to_numpy()) - arm_means).std(axis=0)
    scale = np.hypot(bootstrap_sd, draw_sd) / np.where(bootstrap_sd > 0, bootstrap_sd, np.inf)
    widened = arm_means + (original - arm_means) * scale  # it has the same means
    for index, arm in enumerate(arms):
        yield {
            "arm": arm,
            **table_rows.summarize_mean(panel, widened[arm]),
            "value": arm_means[index],
        }
        yield {"arm": arm, "statistic": "draw_sd", "value": draw_sd[index]}
        if bootstrap.is_usable and bootstrap_sd[index] > 0:
            yield {"arm": arm, "statistic": "widening", "value": scale[index]}
    for row in table_rows.summarize_span(panel, original):
        if row["value"] is not None:
            row |= panel.summarize_span(widened)  # it has no `value`, and replaces the intervals
        yield row


CONTROL = Control(
    "Further draws of the negatives, and intervals that include the variance between draws",
    build_rows,
    measure_cell,
    dependencies=("genome",),
    settings=("seed", "negative_draws"),
)
