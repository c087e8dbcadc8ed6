"""Result tables formatted for display, with every value as a string."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from negcal_assets.core.formatting import (
    ESTIMATOR_NAMES,
    format_signed,
    format_span,
    format_with_interval,
)
from negcal_assets.core.verdict import Verdict
from negcal_assets.report.data import ReportData, select_fit_rows
from negcal_assets.report.verdict_text import explain_unquoted_ratio
from negcal_assets.stats.verdict import NULL_MODEL, NULL_MODELS

_SIGNED_COLUMNS = (
    *("contribution", "difference", "paper_contribution", "ci_low", "ci_high"),
    *("bootstrap_ci_low", "bootstrap_ci_high", "delong_ci_low", "delong_ci_high"),
)
_P_VALUE_COLUMNS = ("p_value", "p", "auroc_p")
_HEADING_BY_COLUMN = {
    "composition_auroc": "composition AUROC",
    "model_auroc": "model AUROC",
    "combined_auroc": "combined AUROC",
    "paper_composition_auroc": "paper's composition AUROC",
    "paper_contribution": "paper's contribution",
    "ci_low": "95% low",
    "ci_high": "95% high",
}
_RESULT_COLUMNS = [
    *("dataset", "arm", "model", "estimator", "verdict", "contribution", "ci_low", "ci_high"),
    *("composition_auroc", "model_auroc", "combined_auroc", "p_value", "pairs"),
    *("protein", "cell_line", "note"),
]


@dataclass(frozen=True)
class Table:
    """A formatted table. The columns at `numeric_indices` align right and sort as numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    numeric_indices: set[int] = field(default_factory=set)
    omitted_row_count: int = 0


def format_dataframe(title: str, frame: pd.DataFrame, max_rows: int | None = None) -> Table:
    """Return `frame` as a Table, truncated to `max_rows` rows if that is set."""
    visible_rows = frame.head(max_rows) if max_rows else frame
    columns = [
        [_format_value(str(column), value) for value in visible_rows[column].tolist()]
        for column in frame
    ]
    return Table(
        title,
        header=[_HEADING_BY_COLUMN.get(column, str(column).replace("_", " ")) for column in frame],
        rows=list(map(list, zip(*columns, strict=True))),
        numeric_indices={index for index, dtype in enumerate(frame.dtypes) if dtype.kind in "if"},
        omitted_row_count=len(frame) - len(visible_rows),
    )


def build_arm_mean_tables(data: ReportData) -> list[Table]:
    """Return one table of arm means per model, so that no column ranks models across arms."""
    tables = []
    for model, estimator in data.primary_fits:
        null_rows = select_fit_rows(data.arm_means, NULL_MODEL, estimator)
        null_by_arm = null_rows.set_index("arm").contribution.map(format_signed)
        rows = [
            [
                row.arm,
                format_with_interval(row.contribution, row.ci_low, row.ci_high),
                f"{row.composition_auroc:.3f}",
                f"{row.model_auroc:.3f}",
                null_by_arm.get(row.arm, "not run"),
                f"{row.datasets:,}",
                Verdict(row.verdict).label,
            ]
            for row in select_fit_rows(data.arm_means, model, estimator).itertuples()
        ]
        header = [
            *("negatives", "contribution (95% interval)", "composition AUROC"),
            *(f"{model} AUROC", "2-mer null", "datasets", "verdict"),
        ]
        title = f"{model}, {ESTIMATOR_NAMES[estimator]}"
        tables.append(Table(title, header, rows, numeric_indices={1, 2, 3, 4, 5}))
    return tables


def build_spans_table(spans: pd.DataFrame) -> Table:
    """Format the rows of spans.tsv that cover two or more arms, except those of null models."""
    rows = [
        [row.model, ESTIMATOR_NAMES[row.estimator], *_format_span_columns(row)]
        for row in spans.itertuples()
        if row.model not in NULL_MODELS and "," in row.arms
    ]
    header = ["model", "estimator", "span (95% interval)", "ratio", "note"]
    arms = ", ".join(dict.fromkeys(",".join(spans.arms).split(",")))
    title = f"Span: the largest contribution over the smallest, among {arms}"
    return Table(title, header, rows, numeric_indices={2})


def _format_span_columns(row: Any) -> list[str]:
    """Return the span, its two arms and its note, for one row of spans.tsv."""
    if pd.isna(row.span):
        return ["none", "", row.note]
    arms = f"{row.high_arm} over {row.low_arm}"
    if reason := explain_unquoted_ratio(row.low_arm, row.low_arm_verdict):
        return ["not quoted", arms, "; ".join(filter(None, [reason, row.note]))]
    return [format_span(row.span, row.ci_low, row.ci_high), arms, row.note]


def build_results_table(nested_auroc: pd.DataFrame) -> Table:
    """Format every row of `nested_auroc`, for the report's sortable table."""
    return format_dataframe("", nested_auroc[_RESULT_COLUMNS])


def _format_value(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if column == "verdict":
        return Verdict(value).label
    if isinstance(value, float):
        if math.isinf(value):
            return "infinity" if value > 0 else "-infinity"
        if column in _P_VALUE_COLUMNS:
            return f"{value:.2g}"
        if column in _SIGNED_COLUMNS:
            return format_signed(value)
        return f"{value:,.0f}" if abs(value) > 1 and value.is_integer() else f"{value:.4f}"
    if column in ("estimator", "minus_estimator"):
        return ESTIMATOR_NAMES.get(value, str(value))
    return f"{value:,}" if type(value) is int else str(value)  # isinstance would match bool
