"""The sentences that study reports and audit reports have in common."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from negcal_assets.core.formatting import (
    ESTIMATOR_NAMES,
    format_signed,
    format_with_interval,
    join_with_and,
)
from negcal_assets.report.data import ReportData, select_fit_rows
from negcal_assets.report.verdict_text import describe_arm_verdicts, explain_unquoted_ratio
from negcal_assets.stats.verdict import NULL_MODEL, REFERENCE_MODELS

BASELINE_DESCRIPTION = (
    "a logistic regression on mononucleotide and dinucleotide frequencies and base entropy "
    "(order 2, 19 columns)"
)
ORDER_NOT_CHECKED_NOTE = "Not checked: only the order-2 baseline was fitted."
ARMS_NOT_COMPARABLE_NOTE = (
    "Each choice of negatives sets a different task, so compare models only within one arm."
)
LENGTH_FEATURE_NOTE = "Where windows differ in length, length is one more column."
PAIRED_GAP_DESCRIPTION = "the median gap between a positive and its negative, in one dataset"
UNPAIRED_GAP_DESCRIPTION = "the gap between the mean positive and the mean negative of one dataset"
_ESTIMATOR_DESCRIPTIONS = {
    "cross_fit": "For the cross-fitted estimate, the scores on which each combined fit was trained "
    "came from models that had seen neither its test fold nor the scored window's own.",
    "two_stage": "The two-stage estimate reuses ordinary out-of-fold scores, and can be biased.",
    "held_out": "For the held-out estimate, scores came from one model trained on other rows, and "
    "both fits were cross-validated within the test rows.",
}


def format_incomplete_warning(reason: str) -> str:
    return f"These results are incomplete: {reason}. The reasons are under “What was left out”."


def describe_contributions(data: ReportData, spans: pd.DataFrame) -> Iterator[str]:
    """Yield one paragraph per model on its contributions and span, then one on the baseline."""
    for model, estimator in data.primary_fits:
        rows = list(select_fit_rows(data.arm_means, model, estimator).itertuples())
        contributions = join_with_and(
            f"{format_signed(row.contribution)} against {row.arm}" for row in rows
        )
        estimator_label = ESTIMATOR_NAMES[estimator]
        if estimator == "two_stage":
            estimator_label += ", which can be biased"
        subject = model if data.dataset_count == 1 else f"On average, {model}"
        sentences = [
            f"{subject} changes the AUROC of a linear composition baseline by "
            f"{contributions} negatives "
            f"({estimator_label})."
        ]
        sentences += describe_arm_verdicts(select_fit_rows(data.arm_means, model, estimator), "it")
        span_rows = select_fit_rows(spans, model, estimator).dropna(subset="span")
        sentences += map(_describe_span, span_rows.itertuples())
        yield " ".join(sentences)
    if data.primary_fits:
        caveats = [ARMS_NOT_COMPARABLE_NOTE] if len(data.arms) > 1 else []
        yield " ".join([describe_baseline_auroc(data), *caveats])


def describe_baseline_auroc(data: ReportData) -> str:
    """Return a sentence with the composition baseline's AUROC in each arm."""
    if not data.primary_fits:
        return "No baseline was fitted to a panel."
    rows = select_fit_rows(data.arm_means, *data.primary_fits[0]).itertuples()
    aurocs = join_with_and(f"{row.composition_auroc:.3f} against {row.arm}" for row in rows)
    return f"Composition alone reaches an AUROC of {aurocs} negatives."


def describe_null_model(data: ReportData) -> list[str]:
    """Return sentences on the null model's apparent contribution, by estimator and arm."""
    null_rows = data.arm_means[data.arm_means.model == NULL_MODEL]
    if null_rows.empty:
        return [f"Not done: no 2-mer was run on a panel. Add {NULL_MODEL} to the models."]
    sentences = [
        "The baseline holds all that a 2-mer model knows, so that model should add nothing."
    ]
    for estimator, rows in null_rows.groupby("estimator", sort=False):
        contributions = join_with_and(
            f"{format_with_interval(row.contribution, row.ci_low, row.ci_high)} against {row.arm}"
            for row in rows.itertuples()
        )
        sentences.append(f"{ESTIMATOR_NAMES[estimator].capitalize()}, it adds {contributions}.")
    return sentences


def describe_match_quality(data: ReportData, arm: str) -> str:
    """Return a sentence on the median composition gaps in `arm`, or "" if it has no cell."""
    rows = data.match_quality[data.match_quality.arm == arm]
    if rows.empty:
        return ""
    qualifier = "" if len(rows) == 1 else " in the median dataset"
    return (
        f"The gap{qualifier} is {rows.gc.median():.3f} in GC content and "
        f"{rows.dinuc.median():.3f} in dinucleotides (L1)."
    )


def describe_estimation(nested_auroc: pd.DataFrame, data: ReportData) -> list[str]:
    """Return the methods sentences on the baseline, the estimators used and the intervals."""
    if nested_auroc.empty:
        return []
    estimators = set(nested_auroc.estimator)
    sentences = [
        f"The baseline was {BASELINE_DESCRIPTION}. A model's contribution is the AUROC of the "
        "baseline refitted with the model's score as one more column, less that of the baseline "
        "alone, both on pooled out-of-fold predictions.",
        *(text for name, text in _ESTIMATOR_DESCRIPTIONS.items() if name in estimators),
    ]
    if NULL_MODEL in set(nested_auroc.model):
        sentences.append(
            "A 2-mer model, whose information the baseline contains, served as a null."
        )
    sentences.append(
        "Intervals for single datasets (95%) used DeLong's influence values with a "
        "cluster-robust variance, widened for refitting by factors calibrated by simulation. "
        "Clusters were the given groups, or else genomic tiles, or else windows linked by shared "
        "32-mers."
    )
    if data.dataset_count > 1:
        sentences.append(f"Panel values are unweighted means over {data.dataset_count} datasets.")
        if data.arm_means.ci_low.notna().any():
            sentences.append(
                "Their 95% intervals come from a delete-one-protein jackknife with a skew "
                "correction, and those of ratios from Fieller's method. A span's interval starts "
                "at 1 unless its two arms differ by Tukey's range test."
            )
    floor = ""
    if estimators - {"cross_fit"} and set(REFERENCE_MODELS) & set(nested_auroc.model):
        floor = (
            " and, for an estimate that is not cross-fitted, what a composition-only model "
            "appeared to add"
        )
    sentences.append(
        f"A gain beyond linear composition was reported where the lower bound exceeded zero{floor}."
    )
    return sentences


def _describe_span(row: Any) -> str:
    """Return a sentence on one row of spans.tsv."""
    if reason := explain_unquoted_ratio(row.low_arm, row.low_arm_verdict):
        return f"No span is quoted, as {reason}."
    upper_bound = "infinity" if math.isinf(row.ci_high) else f"{row.ci_high:.2f}"
    interval = f" (95% interval {row.ci_low:.2f} to {upper_bound})"
    if pd.isna(row.ci_low):
        interval = " (a point estimate, with no interval)"
    elif row.ci_low <= 1:
        return (
            "The choice of negatives does not clearly change its contribution: "
            f"{row.high_arm} over {row.low_arm} is {row.span:.2f}-fold{interval}."
        )
    return (
        f"From {row.low_arm} to {row.high_arm}, the choice of negatives changes its contribution "
        f"{row.span:.2f}-fold{interval}."
    )
