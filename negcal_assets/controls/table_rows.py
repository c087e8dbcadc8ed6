"""Panel statistics as rows of a control's table.

`ci_low` and `ci_high` come from a jackknife over proteins, and BOOTSTRAP_COLUMNS from a bootstrap.
`values` is a [datasets, arms] table of one metric, unless it is annotated as a Series.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from negcal_assets.controls import weighted
from negcal_assets.controls.base import BOOTSTRAP_COLUMNS, ControlInputs
from negcal_assets.controls.cell import ORIGINAL_VARIANT
from negcal_assets.stats.bootstrap import MIN_PROTEINS
from negcal_assets.stats.jackknife import Interval, compute_statistic_interval
from negcal_assets.stats.panel import Panel, Row
from negcal_assets.stats.verdict import NULL_MODELS

type WeightedStatistic = Callable[[np.ndarray], np.ndarray]
"""Maps [replicates, datasets] weights to a value for each replicate."""


def add_labels(labels: Mapping[str, Any], rows: Iterable[Row]) -> Iterator[Row]:
    """Yield each row with `labels` added. A row's own values take precedence."""
    return ({**labels, **row} for row in rows)


def prepend_note(row: Row, note: str) -> Row:
    """Return a copy of `row` with `note` before any existing note."""
    return {**row, "note": "; ".join(filter(None, [note, row.get("note")]))}


def bootstrap_statistic(panel: Panel, datasets: Iterable[str], statistic: WeightedStatistic) -> Row:
    """Return `statistic` of the equally weighted `datasets`, with only a bootstrap interval.

    Use it for a statistic that is not smooth, such as a median: the jackknife is inconsistent.
    """
    names = list(datasets)
    bootstrap = panel.get_bootstrap(names)
    with np.errstate(all="ignore"):
        value = float(statistic(np.ones((1, len(names))))[0])
        if not np.isfinite(value):
            return {"datasets": len(names), "note": "undefined on these datasets"}
        row = {"datasets": len(names), "value": value}
        if not bootstrap.is_usable:
            return row | {"note": f"no interval from fewer than {MIN_PROTEINS} proteins"}
        replicates = statistic(bootstrap.weights)
    if np.isnan(replicates).any():
        return row | {"note": "no interval: undefined in some draws"}
    interval = dict(zip(BOOTSTRAP_COLUMNS, bootstrap.compute_interval(replicates), strict=True))
    return row | interval | {"note": "bootstrap interval only"}


def summarize_fraction(panel: Panel, datasets: Iterable[str], statistic: WeightedStatistic) -> Row:
    """Return a smooth `statistic` in [0, 1], with both intervals."""
    names = list(datasets)
    low, high = np.clip(compute_statistic_interval(statistic, panel.get_proteins(names)), 0, 1)
    return _summarize_with_interval(panel, names, statistic, (low, high))


def summarize_correlation(
    panel: Panel, datasets: Iterable[str], statistic: WeightedStatistic
) -> Row:
    """Return a correlation with both intervals. The jackknife is of Fisher's z.

    It has no jackknife interval if a replicate is -1 or 1, as is common with few datasets.
    """

    def compute_fisher_z(weights: np.ndarray) -> np.ndarray:
        return np.arctanh(statistic(weights).round(12))  # a perfect correlation must be infinite

    names = list(datasets)
    low, high = np.tanh(compute_statistic_interval(compute_fisher_z, panel.get_proteins(names)))
    return _summarize_with_interval(panel, names, statistic, (low, high))


def _summarize_with_interval(
    panel: Panel, datasets: list[str], statistic: WeightedStatistic, interval: Interval
) -> Row:
    """Return the row of `bootstrap_statistic`, with the jackknife `interval` if it is defined."""
    row = bootstrap_statistic(panel, datasets, statistic)
    if "value" not in row or np.isnan(interval).any():
        return row
    return row | {"ci_low": interval[0], "ci_high": interval[1], "note": ""}


def summarize_mean(panel: Panel, values: pd.Series, statistic: str = "mean") -> Row:
    """Return the mean of one value per dataset, labelled `statistic`."""
    return {"statistic": statistic, **panel.summarize_mean(values, "value")}


def summarize_arm_means(
    panel: Panel, values: pd.DataFrame, statistic: str = "mean"
) -> Iterator[Row]:
    """Yield the mean of each arm that has any value, labelled `statistic`."""
    for arm in values.dropna(axis=1, how="all"):
        yield {"arm": arm, **summarize_mean(panel, values[arm], statistic)}


def summarize_span(panel: Panel, values: pd.DataFrame, *, is_null: bool = False) -> Iterator[Row]:
    """Yield the span's row, unless there is only one span arm or `values` lacks one of them.

    If `is_null`, the true values are zero, and the row has a note in place of a value.
    """
    if len(panel.span_arms) < 2 or not set(panel.span_arms) <= set(values):
        return
    if is_null:
        yield {"statistic": "span", "datasets": len(values), "note": "not quoted for a null model"}
        return
    row = panel.summarize_span(values)
    extreme_arms = f"{row['high_arm']}/{row['low_arm']}" if "high_arm" in row else ""
    yield {**row, "arm": extreme_arms, "statistic": "span", "value": row.get("span")}


def compare_arms(panel: Panel, values: pd.DataFrame, *, is_null: bool = False) -> Iterator[Row]:
    """Yield each arm's mean, the paired difference of each two span arms, and the span."""
    yield from summarize_arm_means(panel, values)
    for other_arm, arm in combinations([name for name in panel.span_arms if name in values], 2):
        difference = summarize_mean(panel, values[arm] - values[other_arm], "difference")
        yield {"arm": f"{arm}-{other_arm}", **difference}
    yield from summarize_span(panel, values, is_null=is_null)


def summarize_distributions(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each arm's mean, median and maximum of every measured metric."""
    for labels, values in inputs.iterate_metrics():
        for mean_row in summarize_arm_means(inputs.panel, values):
            arm_values, arm_labels = values[mean_row["arm"]].dropna(), {"arm": mean_row["arm"]}
            compute_median = partial(weighted.compute_medians, values=arm_values.to_numpy())
            median = bootstrap_statistic(inputs.panel, arm_values.index, compute_median)
            maximum = {"datasets": len(arm_values), "value": arm_values.max()}
            yield labels | mean_row
            yield labels | arm_labels | {"statistic": "median", **median}
            yield labels | arm_labels | {"statistic": "max", **maximum}


def summarize_metrics(inputs: ControlInputs) -> Iterator[Row]:
    """Yield `compare_arms` for each contribution, and each arm's mean for any other measure."""
    for labels, values in inputs.iterate_metrics():
        if labels["measure"] == "contribution":
            rows = compare_arms(inputs.panel, values, is_null=labels["model"] in NULL_MODELS)
        else:
            rows = summarize_arm_means(inputs.panel, values)
        yield from add_labels(labels, rows)


def summarize_refits(inputs: ControlInputs) -> Iterator[Row]:
    """Yield the rows of `summarize_metrics`, and each variant's paired change from the original.

    A variant's contributions include only the datasets that have all of the variant's arms.
    """
    panel, original_contributions = inputs.panel, {}
    for labels, values in inputs.iterate_metrics():
        if labels["measure"] != "contribution":
            yield from add_labels(labels, summarize_arm_means(panel, values))
            continue
        fit, contributions = (labels["model"], labels["estimator"]), values.dropna()
        rows = list(compare_arms(panel, contributions, is_null=labels["model"] in NULL_MODELS))
        if labels["variant"] == ORIGINAL_VARIANT:
            original_contributions[fit] = contributions
        elif fit in original_contributions:
            changes = contributions - original_contributions[fit].reindex_like(contributions)
            rows += summarize_arm_means(panel, changes, "change")
        yield from add_labels(labels, rows)
