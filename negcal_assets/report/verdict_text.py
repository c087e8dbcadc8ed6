"""Verdicts, spans and intervals in words, for the terminal, the report and the UI."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from negcal_assets.core.formatting import join_with_and
from negcal_assets.core.verdict import Verdict

_PREDICATES = {
    Verdict.GAIN: "shows a gain beyond linear composition",
    Verdict.NO_CLEAR_GAIN: "shows no clear gain beyond linear composition",
    Verdict.INVERTED: "is inverted: it helps only with its sign flipped, and earns no gain",
    Verdict.NOT_ASSESSABLE: "is not assessable",
}


def describe_verdict(row: Any) -> str:
    """Return a predicate, such as "shows a gain...", for a row with `verdict` and `note`."""
    predicate = _PREDICATES[row.verdict]
    if row.verdict == Verdict.NOT_ASSESSABLE and row.note:
        return f"{predicate}: {row.note}"
    if row.verdict == Verdict.NO_CLEAR_GAIN and row.ci_low > 0 and row.estimator != "cross_fit":
        return (
            f"{predicate}, as it is not clearly above what composition alone gets under this "
            "estimator"
        )
    return predicate


def describe_arm_verdicts(rows: pd.DataFrame, subject: str) -> Iterator[str]:
    """Yield a sentence for each distinct verdict in `rows`, which are one model's, by arm."""
    predicates = [describe_verdict(row) for row in rows.itertuples()]
    for predicate, arms in rows.arm.groupby(pd.Index(predicates), sort=False):
        yield f"Against {join_with_and(arms)} negatives, {subject} {predicate}."


def explain_unquoted_ratio(denominator_arm: str, verdict: str) -> str:
    """Return why a span or ratio must not be quoted, or "" if its denominator is a clear gain."""
    if verdict == Verdict.GAIN:
        return ""
    return f"the gain under {denominator_arm}, its denominator, is not established"


def describe_intervals(dataset_count: int, arm_means: pd.DataFrame) -> str:
    """Return a sentence on how the intervals of `arm_means` were computed."""
    if dataset_count == 1:
        return "Intervals are 95%, and allow for clustered windows and for refitting."
    if arm_means.ci_low.isna().all():
        return "There are too few proteins for an interval."
    return "Intervals are 95%, from a jackknife over proteins."
