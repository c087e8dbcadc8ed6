"""Whether the arms agree when the contribution is rescaled, from per-dataset results.

Headroom is 1 minus the composition AUROC. Every table of values is [datasets, span arms].
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from negcal_assets.controls import table_rows, weighted
from negcal_assets.controls.base import (
    Control,
    ControlInputs,
    check_baseline_aurocs,
    check_complete_model,
    check_multiple_span_arms,
)
from negcal_assets.stats.bootstrap import compute_span
from negcal_assets.stats.panel import Panel, Row

LINK_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "somers_d": lambda auroc: 2 * auroc - 1,
    "arcsine": lambda auroc: np.arcsin(np.sqrt(auroc)),
    "cloglog": lambda auroc: np.log(-np.log1p(-auroc)),
    "binormal": lambda auroc: np.sqrt(2) * np.vectorize(NormalDist().inv_cdf)(auroc),
    "logit": lambda auroc: np.log(auroc / (1 - auroc)),
}
AUROC_EPSILON = 1e-6  # keeps the link functions finite at an AUROC of exactly 0 or 1
EXPONENT_GRID = np.arange(5001) / 1000
BOOTSTRAP_GRID_STRIDE = 20  # bootstrap draws search a coarser grid
MIN_RANKED_DATASET_COUNT = 3


def rescale_contributions(
    contributions: pd.DataFrame, baseline_aurocs: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the contributions on each scale, by name. A zero denominator gives NaN."""
    baseline, combined = (
        aurocs.to_numpy().clip(AUROC_EPSILON, 1 - AUROC_EPSILON)
        for aurocs in (baseline_aurocs, baseline_aurocs + contributions)
    )
    rescaled = {"raw": contributions}
    for scale, link in LINK_FUNCTIONS.items():
        rescaled[scale] = 0 * contributions + link(combined) - link(baseline)  # keeps the labels
    denominators = {"headroom": 1 - baseline_aurocs, "excess_over_chance": baseline_aurocs - 0.5}
    for scale, denominator in denominators.items():
        rescaled[scale] = contributions / denominator[denominator != 0]
    return rescaled


def build_rows(inputs: ControlInputs) -> Iterator[Row]:
    """Yield each model's arm means and span on every scale, then its fitted exponents."""
    panel = inputs.panel
    for fit_labels, contributions, baseline_aurocs in inputs.iterate_fits():
        labels = {**fit_labels, "measure": "contribution"}
        for scale, values in rescale_contributions(contributions, baseline_aurocs).items():
            rows = list(table_rows.summarize_arm_means(panel, values))
            rows += table_rows.summarize_span(panel, values)
            if values.isna().any(axis=None):
                rows[-1]["note"] = "undefined: a cell's denominator is zero"
            elif scale in ("raw", "headroom"):
                rows += _summarize_null_spans(panel, values)
                rows += _summarize_rank_agreement(panel, scale, values, contributions)
            yield from table_rows.add_labels({**labels, "variant": scale}, rows)
        if (baseline_aurocs < 1).all(axis=None):
            exponent_rows = _fit_headroom_exponents(panel, contributions, 1 - baseline_aurocs)
            yield from table_rows.add_labels(labels, exponent_rows)


def _summarize_null_spans(panel: Panel, values: pd.DataFrame) -> Iterator[Row]:
    """Yield quantiles of the span under sampling error alone, with all arms shifted to one mean."""
    bootstrap = panel.get_bootstrap(values.index)
    if not bootstrap.is_usable or (grand_mean := values.mean(axis=None)) <= 0:
        return
    shifted = (values - values.mean() + grand_mean).to_numpy()
    spans = np.sort(compute_span(bootstrap.resample_means(shifted)))
    for statistic, quantile in (("null_span_median", 0.5), ("null_span_p95", 0.95)):
        yield {
            "statistic": statistic,
            "datasets": len(values),
            "value": spans[int(quantile * len(spans))],
        }


def _summarize_rank_agreement(
    panel: Panel, scale: str, values: pd.DataFrame, raw_values: pd.DataFrame
) -> Iterator[Row]:
    """Yield the Spearman correlation of each two arms, and its change from the raw scale."""

    def compute_agreement(table: pd.DataFrame, arms: list[str], weights: np.ndarray) -> np.ndarray:
        return weighted.compute_spearman(weights, *(table[arm].to_numpy() for arm in arms))

    def compute_change(arms: list[str], weights: np.ndarray) -> np.ndarray:
        raw_agreement = compute_agreement(raw_values, arms, weights)
        return compute_agreement(values, arms, weights) - raw_agreement

    if len(values) < MIN_RANKED_DATASET_COUNT:
        return
    for other_arm, arm in combinations(values, 2):
        arms, label = [arm, other_arm], f"{arm}~{other_arm}"
        statistic = partial(compute_agreement, values, arms)
        estimate = table_rows.summarize_correlation(panel, values.index, statistic)
        yield {"arm": label, "statistic": "rank_agreement", **estimate}
        if scale != "raw":  # the change is exactly zero until a rank changes, so it is not smooth
            statistic = partial(compute_change, arms)
            estimate = table_rows.bootstrap_statistic(panel, values.index, statistic)
            yield {"arm": label, "statistic": "rank_agreement_change", **estimate}


def _fit_headroom_exponents(
    panel: Panel, contributions: pd.DataFrame, headroom: pd.DataFrame
) -> Iterator[Row]:
    """Yield the p that minimizes the span of contribution / headroom**p, per aggregation."""
    powers = headroom.to_numpy()[:, None, :] ** EXPONENT_GRID[:, None]  # [datasets, grid, arms]
    ratios = contributions.to_numpy()[:, None, :] / powers

    def find_best_exponents(weights: np.ndarray) -> np.ndarray:
        stride = 1 if len(weights) == 1 else BOOTSTRAP_GRID_STRIDE
        spans = compute_span(weighted.compute_means(weights, ratios[:, ::stride].copy()))
        exponents = EXPONENT_GRID[::stride][spans.argmin(axis=1)]
        return np.where(np.isfinite(spans).any(axis=1), exponents, np.nan)

    aggregates = {  # each is [grid, arms]
        "mean_of_ratios": ratios.mean(axis=0),
        "median_of_ratios": np.median(ratios, axis=0),
        "ratio_of_means": contributions.mean().to_numpy() / powers.mean(axis=0),
    }
    for aggregation, arm_values in aggregates.items():
        spans = compute_span(arm_values)
        labels = {"variant": f"power_{aggregation}", "datasets": len(contributions)}
        if not np.isfinite(spans).any():
            yield {**labels, "statistic": "exponent", "note": "undefined: an arm is not positive"}
            continue
        index = spans.argmin()
        row = {**labels, "statistic": "exponent", "value": EXPONENT_GRID[index]}
        if aggregation == "mean_of_ratios":
            row |= table_rows.bootstrap_statistic(panel, contributions.index, find_best_exponents)
        boundary_note = f"at the edge of the search, 0 to {EXPONENT_GRID[-1]:g}"
        yield table_rows.prepend_note(row, boundary_note if index in (0, len(spans) - 1) else "")
        yield {**labels, "statistic": "span", "value": spans[index], "note": "at a fitted exponent"}


CONTROL = Control(
    "The span on eight scales, the power of the headroom that equalises arms, and rank agreement",
    build_rows,
    preconditions=(check_multiple_span_arms, check_complete_model, check_baseline_aurocs),
    from_table=True,
)
