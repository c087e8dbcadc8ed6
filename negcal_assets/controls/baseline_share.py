"""The dependence of the contribution on the baseline's AUROC, from per-dataset results."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows, weighted
from negcal_assets.controls.base import (
    Control,
    ControlInputs,
    check_baseline_aurocs,
    check_complete_model,
)
from negcal_assets.stats.panel import Panel, Row

MIN_DATASET_COUNT = 5  # with fewer, a quadratic plus arm effects is almost a saturated model


def check_dataset_count(inputs: ControlInputs) -> str:
    """Precondition: the panel has at least MIN_DATASET_COUNT datasets."""
    count = len(inputs.panel.datasets)
    reason = f"it relates datasets to each other, and needs {MIN_DATASET_COUNT}: there are {count}"
    return reason if count < MIN_DATASET_COUNT else ""


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each model's rank correlations and, with several arms, its variance decomposition."""
    for labels, contributions, baseline_aurocs in inputs.iterate_fits():
        rows = list(_summarize_correlations(inputs.panel, contributions, baseline_aurocs))
        if contributions.shape[1] > 1:
            rows += _decompose_variance(inputs.panel, contributions, baseline_aurocs)
        yield from table_rows.add_labels({**labels, "measure": "contribution"}, rows)


def _summarize_correlations(
    panel: Panel, contributions: pd.DataFrame, baseline_aurocs: pd.DataFrame
) -> Iterator[Row]:
    def build_row(
        variant: str, arm: str, x: pd.DataFrame | pd.Series, y: pd.DataFrame | pd.Series
    ) -> Row:
        def compute_correlation(weights: np.ndarray) -> np.ndarray:
            cell_weights = np.repeat(weights, y.size // len(y), axis=1)
            return weighted.compute_spearman(
                cell_weights, x.to_numpy().ravel(), y.to_numpy().ravel()
            )

        estimate = table_rows.summarize_correlation(panel, contributions.index, compute_correlation)
        return {"variant": variant, "arm": arm, "statistic": "spearman", **estimate}

    yield build_row("pooled", "", baseline_aurocs, contributions)
    # A difference correlates with its own subtrahend, so two other x axes are reported too.
    for axis_name, fraction in (("baseline", 0), ("midpoint", 0.5), ("combined", 1)):
        for arm in contributions:
            axis = baseline_aurocs[arm] + fraction * contributions[arm]
            yield build_row(f"against_{axis_name}", arm, axis, contributions[arm])
    for other_arm, arm in combinations(contributions, 2):
        yield build_row(
            "within_dataset",
            f"{arm}-{other_arm}",
            baseline_aurocs[arm] - baseline_aurocs[other_arm],
            contributions[arm] - contributions[other_arm],
        )


def _decompose_variance(
    panel: Panel, contributions: pd.DataFrame, baseline_aurocs: pd.DataFrame
) -> Iterator[Row]:
    """Yield the incremental R2 of a quadratic in the baseline given the arm, and vice versa."""
    dataset_count, arm_count = contributions.shape
    centered = baseline_aurocs.to_numpy() - baseline_aurocs.to_numpy().mean()
    terms = {  # each is [datasets, arms, columns]
        "baseline": np.stack([centered, centered**2], axis=-1),
        "arm": np.broadcast_to(np.eye(arm_count)[:, 1:], (dataset_count, arm_count, arm_count - 1)),
    }
    intercept = np.ones((dataset_count, arm_count, 1))

    def compute_rss(weights: np.ndarray, term_names: list[str], within_dataset: bool) -> np.ndarray:
        design = np.concatenate([intercept, *(terms[name] for name in term_names)], axis=-1)
        response = contributions.to_numpy()
        if within_dataset:
            design, response = (
                array - array.mean(axis=1, keepdims=True) for array in (design, response)
            )
        return weighted.compute_residual_sum_of_squares(
            np.repeat(weights, arm_count, axis=1),
            design.reshape(contributions.size, -1),
            response.ravel(),
        )

    def compute_incremental_r2(
        other_term: str, within_dataset: bool, weights: np.ndarray
    ) -> np.ndarray:
        reduced_rss = compute_rss(weights, [other_term], within_dataset)
        full_rss = compute_rss(weights, list(terms), within_dataset)
        return (reduced_rss - full_rss) / compute_rss(weights, [], within_dataset=False)

    for variant, within_dataset in (("pooled", False), ("within_dataset", True)):
        for term, other_term in (("baseline", "arm"), ("arm", "baseline")):
            statistic = partial(compute_incremental_r2, other_term, within_dataset)
            estimate = table_rows.summarize_fraction(panel, contributions.index, statistic)
            yield {"variant": variant, "statistic": f"variance_from_{term}", **estimate}


CONTROL = Control(
    "How the contribution follows the baseline, and the variance due to baseline and to arm",
    build_rows,
    preconditions=(check_complete_model, check_baseline_aurocs, check_dataset_count),
    from_table=True,
)
