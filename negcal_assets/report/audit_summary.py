"""What an audit's numbers mean, in plain sentences."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from negcal_assets.auditing.result import AuditTables
from negcal_assets.core.formatting import (
    ESTIMATOR_NAMES,
    format_count,
    format_signed,
    format_with_interval,
)
from negcal_assets.core.verdict import Verdict
from negcal_assets.models.registry import MODELS
from negcal_assets.report.verdict_text import describe_verdict
from negcal_assets.stats.verdict import BASELINE_MODEL, NULL_MODEL, REFERENCE_MODELS

MIN_CHANCE_AUROC = 0.45
SIGN_HINT = "Check that a higher score means a positive."
SPLIT_PAIRS_HINT = (
    "This can occur when closely matched pairs lie in different folds, or across a split. If so, "
    "give a fold or split column that keeps each pair together."
)
ESTIMATOR_PHRASES = {
    "cross_fit": "cross-fitted",
    "two_stage": "two-stage, which can overstate it",
    "held_out": "held out (fitted on the test rows only, composition scores {:.2f})",
}


class DiagnosticWarning(NamedTuple):
    """A sentence, formatted with the value of `column`, for datasets that reach `threshold`."""

    column: str
    threshold: float
    template: str


WARNINGS = [
    DiagnosticWarning(*fields)
    for fields in (
        ("length_auroc", 0.55, "length alone scores {:.2f}, so the classes differ in length"),
        (
            "case_auroc",
            0.55,
            "letter case alone scores {:.2f}, which any model that sees case can use",
        ),
        ("negatives_overlapping_share", 0.01, "{:.0%} of the negatives overlap a positive"),
        ("both_labels", 1, "some sequences ({:,.0f}) are both positive and negative"),
        ("duplicate_fraction", 0.01, "{:.0%} of the rows repeat an earlier sequence"),
        (
            "any_32mer_in_training",
            0.05,
            "{:.0%} of the test rows share a 32-mer with a training row",
        ),
        ("any_32mer_in_other_folds", 0.1, "{:.0%} of the rows share a 32-mer with another fold"),
        ("left_out_fraction", 0.05, "{:.0%} of the rows were left out"),
        ("largest_fold_ratio", 2, "one fold is {:.1f} times the mean size of a fold"),
    )
]


def summarize_audit(result: AuditTables) -> list[str]:
    """Return sentences on each model's gain, the differences between models, and the warnings."""
    sentences: list[str] = []
    if result.is_panel:
        for arm, means in result.panel.compute_arm_means().groupby("arm", sort=False):
            first, *others = _describe_models(means, "the panel's")
            scope = f"Over {format_count(means.datasets.max(), 'dataset')}"
            if len(result.panel.arms) > 1:
                scope += f" in the {arm} arm"
            sentences += [f"{scope}, {first[0].lower()}{first[1:]}", *others]
            contrasts = result.model_contrasts
            sentences += _describe_differences(contrasts[contrasts.arm == arm], means)
        sentences += _describe_unassessable_cells(result)
    elif (result.table.verdict == Verdict.NOT_ASSESSABLE).all():
        # The cause invalidates the cell's estimates, so none is quoted.
        sentences.append(f"This benchmark {describe_verdict(result.table.iloc[0])}.")
    else:
        sentences += _describe_models(result.table_with_floor, "this benchmark's")
        sentences += _describe_differences(result.comparisons, result.table)
    return [*sentences, *_describe_warnings(result)]


def _describe_models(rows: pd.DataFrame, subject: str) -> Iterator[str]:
    """Describe the first estimator of each model in `rows`, which is its most trusted."""
    primary = rows.drop_duplicates("model")
    models = primary[~primary.model.isin(REFERENCE_MODELS)]
    trained_baseline = primary.model_auroc[primary.model == BASELINE_MODEL]
    baseline_auroc = (
        trained_baseline if len(trained_baseline) else primary.composition_auroc
    ).iloc[0]
    if models.empty:
        yield f"Composition alone reaches {baseline_auroc:.2f}."
    else:
        best = models.loc[models.model_auroc.idxmax()]
        relation = (
            " of" if round(baseline_auroc, 2) <= round(best.model_auroc, 2) else ", more than"
        )
        yield (
            f"Composition alone reaches {baseline_auroc:.2f}{relation} {subject} "
            f"{best.model_auroc:.2f} ({best.model})."
        )
    yield from map(_describe_model, models.itertuples())
    floors = rows[rows.model == NULL_MODEL].set_index("estimator").contribution.map(format_signed)
    if {"cross_fit", "two_stage"} <= set(floors.index):
        yield (
            f"The 2-mer knows nothing beyond linear composition. It gets {floors['cross_fit']} "
            f"cross-fitted, and {floors['two_stage']} two-stage: that estimator's floor."
        )
    elif "two_stage" in floors:
        yield (
            f"The 2-mer knows nothing beyond linear composition. It gets {floors['two_stage']} "
            "two-stage: that estimator's floor."
        )
    references = rows[rows.model.isin(REFERENCE_MODELS) & (rows.estimator == "held_out")]
    if len(references):
        floor = format_signed(references.contribution.max())
        yield (
            f"Trained on the training rows, composition alone gets up to {floor} held out: that "
            "estimator's floor."
        )


def _describe_model(row: Any) -> str:
    if row.verdict == Verdict.NOT_ASSESSABLE and not math.isnan(row.ci_low):
        return f"{row.model} {describe_verdict(row)}."  # its interval is invalid, so is not quoted
    if row.verdict == Verdict.INVERTED:
        # A built-in model has no sign convention to get wrong, and neither does the baseline.
        suspects_split_pairs = row.model in MODELS or row.composition_auroc < MIN_CHANCE_AUROC
        hint = SPLIT_PAIRS_HINT if suspects_split_pairs else SIGN_HINT
        return (
            f"{row.model} {describe_verdict(row)}. Its own AUROC is {row.model_auroc:.2f}. {hint}"
        )
    contribution = format_with_interval(row.contribution, row.ci_low, row.ci_high)
    estimator = ESTIMATOR_PHRASES[row.estimator].format(row.composition_auroc)
    return (
        f"{row.model} changes the baseline's AUROC by {contribution}, {estimator}. "
        f"It {describe_verdict(row)}."
    )


def _describe_differences(rows: pd.DataFrame, contributions: pd.DataFrame) -> Iterator[str]:
    """Describe the comparisons in `rows`, except those of a model whose verdict rules that out."""
    primary = contributions.drop_duplicates("model")
    has_invalid_interval = (primary.verdict == Verdict.NOT_ASSESSABLE) & primary.ci_low.notna()
    is_excluded = has_invalid_interval | (primary.verdict == Verdict.INVERTED)
    excluded_models = [*REFERENCE_MODELS, *primary.model[is_excluded]]
    rows = rows[~rows.model.isin(excluded_models) & ~rows.minus_model.isin(excluded_models)]
    for row in rows.drop_duplicates(["model", "minus_model"]).itertuples():
        difference = format_with_interval(row.difference, row.ci_low, row.ci_high)
        names = dict.fromkeys(ESTIMATOR_NAMES[key] for key in (row.estimator, row.minus_estimator))
        qualifier = ": no clear difference" if row.ci_low <= 0 <= row.ci_high else ""
        yield (
            f"The contribution of {row.model} less that of {row.minus_model} is {difference}, "
            f"{' less '.join(names)}{f' ({row.note})' if row.note else qualifier}."
        )


def _describe_warnings(result: AuditTables) -> Iterator[str]:
    diagnostics = result.diagnostics
    row_counts = diagnostics.positives + diagnostics.negatives
    diagnostics = diagnostics.assign(
        duplicate_fraction=diagnostics.duplicates / row_counts,
        left_out_fraction=diagnostics.left_out / (row_counts + diagnostics.left_out),
        largest_fold_ratio=diagnostics.largest_fold_share * diagnostics.folds,
    )
    for column, threshold, template in WARNINGS:
        flagged = diagnostics[diagnostics[column] >= threshold]
        if flagged.empty:
            continue
        worst = flagged.loc[flagged[column].idxmax()]
        clause = template.format(worst[column])
        if not result.is_panel:
            yield f"{clause[0].upper()}{clause[1:]}."
            continue
        arm = f" ({worst.arm})" if diagnostics.arm.nunique() > 1 else ""
        rank = f", the worst of {len(flagged)} such" if len(flagged) > 1 else ""
        yield f"In {worst.dataset}{arm}{rank}, {clause}."


def _describe_unassessable_cells(result: AuditTables) -> Iterator[str]:
    """Name the cells of a panel that have no verdict, because the panel means include them."""
    table = result.table
    cells = table[table.verdict == Verdict.NOT_ASSESSABLE].drop_duplicates(["dataset", "arm"])
    if len(cells):
        first = cells.iloc[0]
        arm = f" ({first.arm})" if table.arm.nunique() > 1 else ""
        rank = f", the first of {len(cells)} such," if len(cells) > 1 else ""
        yield f"{first.dataset}{arm}{rank} {describe_verdict(first)}."
