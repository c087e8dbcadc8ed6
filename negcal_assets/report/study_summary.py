"""The plain-text summary of a study's results, for the terminal and the UI."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from negcal_assets.core.formatting import (
    format_count,
    format_name_list,
    format_signed,
    format_span,
    format_table,
    format_with_interval,
)
from negcal_assets.pipeline.stages import cells
from negcal_assets.pipeline.stages.results import StudyResults
from negcal_assets.report.data import select_fit_rows
from negcal_assets.report.verdict_text import (
    describe_arm_verdicts,
    describe_intervals,
    explain_unquoted_ratio,
)
from negcal_assets.stats.verdict import NULL_MODEL, NULL_MODELS, REFERENCE_MODELS
from negcal_assets.storage.records import SKIPPED, ReasonCode

SIMULATED_DATA_NOTICE = (
    "SIMULATED DATA: these figures show how negcal works, and say nothing about biology."
)
# In order of preference.
_ESTIMATOR_LABELS = {
    "cross_fit": "cross-fitted",
    "two_stage": "two-stage only, which can be biased",
    "held_out": "held-out",
}


def format_study_summary(results: StudyResults) -> str:
    """Return each model's contributions and span, the cells without a result, and the notes."""
    context = results.context
    paragraphs = [SIMULATED_DATA_NOTICE] if context.study.simulated else []
    if context.study.model_specs:
        paragraphs += _describe_panel(results)
    else:
        cell_count = sum(cells.build_folds(context, *cell).ok for cell in results.cells)
        paragraphs.append(
            f"Built negatives for {format_count(cell_count, 'cell')}. No model was named."
        )
    if exclusions := list(_describe_exclusions(results)):
        paragraphs.append("\n".join(exclusions))
    return "\n\n".join([*paragraphs, *(f"Note: {note}" for note in results.notes)])


def _describe_panel(results: StudyResults) -> Iterator[str]:
    """Yield a paragraph on the panel's size, then the paragraphs of each model."""
    panel = results.panel
    if not panel.datasets:
        if results.nested_auroc.empty:
            yield "Nothing was analysed."
        else:
            yield (
                f"No dataset has a result in every one of {', '.join(panel.span_arms)}, so there "
                "is no panel. nested_auroc.tsv has each cell."
            )
        return
    rows = panel.compute_arm_means()
    subject = panel.datasets[0]
    if len(panel.datasets) > 1:
        proteins = format_count(len(set(panel.get_proteins(panel.datasets))), "protein")
        subject = f"Means over {len(panel.datasets)} datasets of {proteins}"
    yield f"{subject}. {describe_intervals(len(panel.datasets), rows)}"
    all_models = list(rows.model.unique())
    for model in [name for name in all_models if name not in REFERENCE_MODELS] or all_models:
        available_estimators = set(rows.estimator[rows.model == model])
        estimator = next(name for name in _ESTIMATOR_LABELS if name in available_estimators)
        model_rows = select_fit_rows(rows, model, estimator)
        null_rows = select_fit_rows(rows, NULL_MODEL, estimator)
        title = f"AUROC that {model} adds beyond a linear composition baseline"
        table = _format_contribution_table(model_rows, null_rows, model)
        yield f"{title} ({_ESTIMATOR_LABELS[estimator]}):\n\n{table}"
        yield "Verdict: " + "\n".join(describe_arm_verdicts(model_rows, model))
        if model not in NULL_MODELS:
            spans = results.spans.set_index(["model", "estimator"])
            yield _describe_span(spans.loc[model, estimator])
            yield from _describe_ratios(select_fit_rows(results.ratios, model, estimator))


def _format_contribution_table(
    model_rows: pd.DataFrame, null_rows: pd.DataFrame, model: str
) -> str:
    null_by_arm = dict(zip(null_rows.arm, map(format_signed, null_rows.contribution), strict=True))
    header = ["negatives", "composition AUROC", f"{model} AUROC", "contribution (95% interval)"]
    rows = [
        [
            row.arm,
            f"{row.composition_auroc:.3f}",
            f"{row.model_auroc:.3f}",
            format_with_interval(row.contribution, row.ci_low, row.ci_high),
            null_by_arm.get(row.arm, "not run"),
        ]
        for row in model_rows.itertuples()
    ]
    return format_table([*header, "2-mer null"], rows)


def _describe_span(row: Any) -> str:
    if pd.isna(row.span):
        return f"No span: {row.note}"
    if reason := explain_unquoted_ratio(row.low_arm, row.low_arm_verdict):
        return f"No span: {reason}."
    span = format_span(row.span, row.ci_low, row.ci_high)
    definition = f"the contribution under {row.high_arm} over that under {row.low_arm}"
    caveat = " The arms do not clearly differ." if row.ci_low <= 1 else ""
    return f"Span: {span}, {definition}.{caveat}" + (f"\n({row.note})" if row.note else "")


def _describe_ratios(rows: pd.DataFrame) -> Iterator[str]:
    for row in rows.dropna(subset="ratio").itertuples():
        reason = explain_unquoted_ratio(row.over_arm, row.over_arm_verdict)
        ratio = f"none, as {reason}." if reason else format_span(row.ratio, row.ci_low, row.ci_high)
        yield f"Directional ratio, {row.arm} over {row.over_arm}: {ratio}"


def _describe_exclusions(results: StudyResults) -> Iterator[str]:
    """Yield one line per group of datasets that lack a result in the same arms for one reason."""
    table, study = results.missing_results, results.context.study
    # These reasons differ in their pair counts, so they are replaced by one text before grouping.
    reasons = table.reason.mask(
        table.reason_code == ReasonCode.TOO_FEW_PAIRS,
        f"fewer pairs than min_pairs ({study.min_pairs})",
    )
    for (status, model, reason), rows in table.groupby([table.status, table.model, reasons]):
        arms_by_dataset = rows.groupby("dataset").arm.agg(", ".join)
        for arms, group in arms_by_dataset.groupby(arms_by_dataset):
            label = "Left out" if status == SKIPPED else status.upper()
            if model:
                label += f" for {model}"
            if arms != ", ".join(study.arms):
                label += f" in {arms}"
            yield f"{label}: {format_name_list(group.index)}: {reason}"
