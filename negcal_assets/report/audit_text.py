"""An audit's tables as text for a terminal, and as HTML for a notebook."""

import html
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from negcal_assets.auditing.result import AuditTables, CellAudit
from negcal_assets.core.formatting import (
    format_count,
    format_signed,
    format_span,
    format_table,
    format_with_interval,
)
from negcal_assets.core.verdict import Verdict
from negcal_assets.report.audit_summary import summarize_audit
from negcal_assets.report.verdict_text import explain_unquoted_ratio
from negcal_assets.splits.assignment import FoldMethod
from negcal_assets.stats.verdict import REFERENCE_MODELS

FOLD_METHOD_PHRASES = {
    FoldMethod.SUPPLIED: "as given",
    FoldMethod.CHROMOSOME: "blocked by chromosome",
    FoldMethod.SIMILARITY: "keeping together rows that share a group, a pair or a 32-mer, or "
    "that match in composition",
}
CONTRIBUTION_HEADING = "contribution (95% interval)"


@dataclass(frozen=True)
class TextSection:
    """A titled table of formatted cells."""

    title: str
    header: list[str]
    rows: list[list[str]]


def format_audit_text(result: AuditTables) -> str:
    """Return the audit's tables, followed by its summary."""
    tables = [
        f"{section.title}\n\n{format_table(section.header, section.rows)}"
        for section in _build_sections(result)
    ]
    return "\n\n".join([*tables, format_audit_summary(result)])


def format_audit_summary(result: AuditTables) -> str:
    """Return the summary's sentences, wrapped for a terminal."""
    sentences = summarize_audit(result)
    return "\n".join(textwrap.fill(text, 100, subsequent_indent="  ") for text in sentences)


def format_audit_html(result: AuditTables) -> str:
    """Return the summary, tables and notes as an HTML fragment, with all text escaped."""
    parts = [f"<p>{'<br>'.join(map(html.escape, summarize_audit(result)))}</p>"]
    for section in _build_sections(result):
        table = pd.DataFrame(section.rows, columns=section.header).to_html(index=False, border=0)
        parts.append(f"<p><b>{html.escape(section.title)}</b></p>{table}")
    parts += [f"<p><small>{html.escape(note)}</small></p>" for note in result.notes]
    return f"<div>{''.join(parts)}</div>"


def _build_sections(result: AuditTables) -> list[TextSection]:
    sections = _build_panel_sections(result) if result.is_panel else _build_cell_sections(result)
    return [section for section in sections if section.rows]


def _build_cell_sections(result: AuditTables) -> Iterator[TextSection]:
    (cell,) = result.cells
    yield TextSection(
        f"{cell.names['dataset']}: AUROC, and what each model adds",
        [
            "model",
            "estimator",
            "composition",
            "model alone",
            "combined",
            CONTRIBUTION_HEADING,
            "verdict",
            "residual p",
        ],
        [
            [
                *(row.model, row.estimator, *_format_aurocs(row)),
                f"{row.combined_auroc:.4f}",
                _format_contribution(row),
                Verdict(row.verdict).label,
                _format_optional(row.p_value, "{:.2g}"),
            ]
            for row in result.table.itertuples()
        ],
    )
    yield TextSection(
        "Paired differences",
        ["model", "minus", "estimator", "model alone (95% interval)", CONTRIBUTION_HEADING, "note"],
        [
            [
                *(row.model, row.minus_model),
                " less ".join(dict.fromkeys([row.estimator, row.minus_estimator])),
                format_with_interval(row.auroc_difference, row.auroc_ci_low, row.auroc_ci_high),
                format_with_interval(row.difference, row.ci_low, row.ci_high),
                row.note,
            ]
            for row in result.comparisons.itertuples()
            if {row.model, row.minus_model}.isdisjoint(REFERENCE_MODELS)
        ],
    )
    rows = list(map(list, _format_diagnostics(cell)))
    yield TextSection("The benchmark itself", ["check", "found"], rows)


def _format_diagnostics(cell: CellAudit) -> Iterator[tuple[str, str]]:
    values = pd.Series(cell.diagnostics)
    yield "classes", f"{values.positives:,} positives, {values.negatives:,} negatives"
    if values.training_rows:
        yield (
            "split",
            f"{values.training_rows:,} rows to train on, {values.judged_rows:,} to test on",
        )
    reasons = (f"{count:,} {reason}" for reason, count in cell.left_out.items())
    yield "left out", "; ".join(reasons) or "none"
    folds_label = "folds of test rows" if values.training_rows else "folds"
    yield folds_label, f"{values.folds}, {FOLD_METHOD_PHRASES[values.folds_from]}"
    lengths = f"{values.length_min:,} to {values.length_max:,} nt, median {values.length_median:g}"
    yield (
        "length",
        lengths if values.length_min < values.length_max else f"{values.length_min:,} nt",
    )
    yield "length alone", f"AUROC {values.length_auroc:.4f}"
    yield (
        "letter case alone",
        _format_optional(values.case_auroc, "AUROC {:.4f}", "not known: read from a genome"),
    )
    pair_template = "; median within a pair {:.3f}"
    gc_gap = f"{values.gc_gap:+.3f} ({values.gc_positives:.3f} against {values.gc_negatives:.3f})"
    yield "GC gap", gc_gap + _format_optional(values.pair_gc_gap_median, pair_template)
    yield (
        "dinucleotide gap (L1)",
        f"{values.dinuc_gap:.3f}" + _format_optional(values.pair_dinuc_l1_median, pair_template),
    )
    yield "duplicates", format_count(values.duplicates, "row")
    yield "with both labels", format_count(values.both_labels, "sequence")
    yield (
        "negatives on a positive",
        _format_optional(values.negatives_overlapping_share, "{:.1%}", "not known: no coordinates"),
    )
    for scope in ["other_folds", "training"] if values.training_rows else ["other_folds"]:
        text = _format_optional(
            values[f"any_32mer_in_{scope}"], "{:.1%} of rows share any", "not known"
        )
        text += _format_optional(values[f"half_32mer_in_{scope}"], ", {:.1%} over half")
        yield f"32-mers in {scope.replace('_', ' ')}", text
    if values.under_32_nt:
        yield "too short for a 32-mer", format_count(values.under_32_nt, "row")


def _build_panel_sections(result: AuditTables) -> Iterator[TextSection]:
    primary = result.table.drop_duplicates(["dataset", "arm", "model"])
    fits = list(dict.fromkeys(zip(primary.model, primary.estimator, strict=True)))
    method_counts = Counter(cell.diagnostics["folds_from"] for cell in result.cells)
    folds = "; ".join(
        f"{FOLD_METHOD_PHRASES[method]} in {count}" for method, count in method_counts.items()
    )
    yield TextSection(
        f"Each model's own AUROC and its contribution. Folds: {folds}",
        ["dataset", "arm", "pairs", "composition", *map(" ".join, fits), "overlap", "left out"],
        [_format_panel_row(cell, fits) for cell in result.cells if cell.rows],
    )
    yield TextSection(
        "Panel means",
        [
            *("model", "estimator", "arm", "datasets", "composition", "model alone"),
            *(CONTRIBUTION_HEADING, "verdict", "note"),
        ],
        [
            [
                *(row.model, row.estimator, row.arm, str(row.datasets)),
                *_format_aurocs(row),
                _format_contribution(row),
                Verdict(row.verdict).label,
                row.note,
            ]
            for row in result.means.itertuples()
        ],
    )
    if len(result.panel.span_arms) > 1:
        yield TextSection(
            "Largest arm mean over smallest",
            ["model", "estimator", "span", "note"],
            [[row.model, row.estimator, *_format_span(row)] for row in result.spans.itertuples()],
        )


def _format_span(row: Any) -> list[str]:
    """Return a row's span and note. The span is empty unless its denominator is a clear gain."""
    reason = explain_unquoted_ratio(row.low_arm, row.low_arm_verdict)
    if reason and not math.isnan(row.span) and row.model not in REFERENCE_MODELS:
        return ["", f"not quoted: {reason}"]
    return [format_span(row.span, row.ci_low, row.ci_high), row.note]


def _format_panel_row(cell: CellAudit, fits: list[tuple[str, str]]) -> list[str]:
    """Format a cell, with a column for each (model, estimator) of `fits`."""
    measures = {(row["model"], row["estimator"]): _format_measures(row) for row in cell.rows}
    return [
        *(cell.names["dataset"], cell.names["arm"], f"{cell.rows[0]['pairs']:,}"),
        f"{cell.rows[0]['composition_auroc']:.3f}",
        *(measures.get(fit, "") for fit in fits),
        _format_optional(cell.diagnostics["negatives_overlapping_share"], "{:.1%}"),
        f"{cell.diagnostics['left_out']:,}",
    ]


def _format_measures(row: dict[str, Any]) -> str:
    """Format a model's AUROC and contribution, with the verdict if that invalidates the latter."""
    text = f"{row['model_auroc']:.3f} {format_signed(row['contribution'])}"
    if row["verdict"] in (Verdict.INVERTED, Verdict.NOT_ASSESSABLE):
        return f"{text} ({Verdict(row['verdict']).label})"
    return text


def _format_aurocs(row: Any) -> list[str]:
    return [f"{row.composition_auroc:.4f}", f"{row.model_auroc:.4f}"]


def _format_contribution(row: Any) -> str:
    return format_with_interval(row.contribution, row.ci_low, row.ci_high)


def _format_optional(value: float, template: str, default: str = "") -> str:
    return default if math.isnan(value) else template.format(value)
