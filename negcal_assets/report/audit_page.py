"""The content of an audit's report."""

from importlib import metadata
from pathlib import Path

import pandas as pd

from negcal_assets.auditing.result import AuditTables
from negcal_assets.core.errors import InputError
from negcal_assets.core.files import write_atomically
from negcal_assets.core.formatting import format_count, join_with_and
from negcal_assets.report import figures, shared_text, tables
from negcal_assets.report.audit_summary import summarize_audit
from negcal_assets.report.audit_text import FOLD_METHOD_PHRASES
from negcal_assets.report.data import ReportData
from negcal_assets.report.page import Page
from negcal_assets.report.tables import Table


def write_audit_report(result: AuditTables, path: Path) -> None:
    """Write the HTML report of `result` to `path`. Raises InputError if `path` is not writable."""
    html = build_audit_page(result).render_html().encode(errors="replace")
    try:
        write_atomically(path, html)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Set --report to a writable path.") from None


def build_audit_page(result: AuditTables) -> Page:
    """Return the report of `result`, with its figures rendered."""
    diagnostics = result.diagnostics
    # A benchmark's windows need not be paired, so its gaps are between the class means.
    gaps = diagnostics[["dataset", "arm"]].assign(
        gc=diagnostics.gc_gap.abs(), dinuc=diagnostics.dinuc_gap
    )
    data = ReportData.from_panel(result.panel, gaps)
    datasets = diagnostics.dataset.unique()
    subject = datasets[0] if len(datasets) == 1 else format_count(len(datasets), "dataset")
    input_rows = [[cell.names["dataset"], cell.names["arm"], cell.source] for cell in result.cells]
    estimation_sentences = shared_text.describe_estimation(result.table_with_floor, data)
    return Page(
        subject=f"An audit of {subject}",
        data=data,
        figure_svgs={
            name: figures.render_figure(data, name, ["svg"])["svg"]
            for name in figures.list_available_figures(data)
        },
        summary=_summarize_results(result, data),
        notes=result.notes,
        arm_descriptions={},
        gap_description=shared_text.UNPAIRED_GAP_DESCRIPTION,
        results_table=tables.build_results_table(result.table),
        spans_table=tables.build_spans_table(result.spans),
        exclusion_tables=_build_exclusion_tables(result),
        gate_tables=[_build_diagnostics_table(diagnostics), _build_comparison_table(result)],
        gate_notes=["An audit has no gates. These are its checks of the benchmark itself."],
        paper_tables=[],
        paper_notes=["An audit's windows are not the paper's, so no values are compared."],
        reporting_practices=_describe_reporting_practices(data),
        methods_text=" ".join([*_describe_design(result), *estimation_sentences]),
        inputs_table=Table("Inputs", ["dataset", "arm", "read from"], input_rows),
        is_audit=True,
    )


def _summarize_results(result: AuditTables, data: ReportData) -> list[str]:
    """Return the report's opening paragraphs, with any warning about failed datasets first."""
    paragraphs = []
    if result.failed:
        failed_datasets = format_count(sum(skipped.failed for skipped in result.skipped), "dataset")
        paragraphs.append(shared_text.format_incomplete_warning(f"{failed_datasets} failed"))
    paragraphs += summarize_audit(result)
    if len(data.arms) > 1:
        paragraphs.append(shared_text.ARMS_NOT_COMPARABLE_NOTE)
    return paragraphs


def _describe_reporting_practices(data: ReportData) -> list[list[str]]:
    return [
        [
            "The negatives came with the benchmark, so only its authors can say how they arose.",
            *(f"{arm}: {shared_text.describe_match_quality(data, arm)}" for arm in data.arms),
        ],
        [shared_text.describe_baseline_auroc(data)],
        [f"The baseline is {shared_text.BASELINE_DESCRIPTION}. {shared_text.LENGTH_FEATURE_NOTE}"],
        [shared_text.ORDER_NOT_CHECKED_NOTE],
        shared_text.describe_null_model(data),
    ]


def _describe_design(result: AuditTables) -> list[str]:
    """Return the methods sentences on the data, folds and models."""
    diagnostics, settings = result.diagnostics, result.settings
    models = [spec.describe() for spec in settings.models]
    models += [
        f"{name} (scores made elsewhere)"
        for name in (*settings.score_columns, *settings.score_files)
    ]
    fold_schemes = dict.fromkeys(
        f"{fold_count} folds, {FOLD_METHOD_PHRASES[method]}"
        for fold_count, method in zip(diagnostics.folds, diagnostics.folds_from, strict=True)
    )
    sentences = [
        f"We audited {format_count(diagnostics.dataset.nunique(), 'dataset')} "
        f"({format_count(diagnostics.positives.sum(), 'positive')} and "
        f"{format_count(diagnostics.negatives.sum(), 'negative')} in all) with negcal "
        f"{metadata.version('negcal')} (seed {settings.seed}).",
        f"Rows were split into {', or '.join(fold_schemes)}.",
        f"We assessed {join_with_and(models)}.",
    ]
    if (diagnostics.length_min < diagnostics.length_max).any():
        sentences.append("Where lengths differed, length was added to the baseline.")
    return sentences


def _build_exclusion_tables(result: AuditTables) -> list[Table]:
    skipped_datasets = [
        [skipped.dataset, skipped.arm, "failed" if skipped.failed else "left out", skipped.reason]
        for skipped in result.skipped
    ]
    row_counts = [
        [cell.names["dataset"], cell.names["arm"], f"{count:,}", reason]
        for cell in result.cells
        for reason, count in cell.left_out.items()
    ]
    return [
        Table(
            "Datasets without a result", ["dataset", "arm", "status", "reason"], skipped_datasets
        ),
        Table("Rows left out", ["dataset", "arm", "rows", "reason"], row_counts, {2}),
    ]


def _build_diagnostics_table(diagnostics: pd.DataFrame) -> Table:
    """Format `diagnostics`. A single row is transposed, without its dataset and arm."""
    frame = diagnostics.drop(columns=["protein", "cell_line"]).dropna(axis=1, how="all")
    table = tables.format_dataframe("The benchmark itself", frame)
    if len(diagnostics) > 1:
        return table
    rows = list(map(list, zip(table.header[2:], table.rows[0][2:], strict=True)))
    return Table(table.title, ["check", "found"], rows, numeric_indices={1})


def _build_comparison_table(result: AuditTables) -> Table:
    """Format the paired differences between two models within each arm."""
    frame = result.model_contrasts if result.is_panel else result.comparisons
    columns = [
        "arm",
        "model",
        "minus_model",
        "estimator",
        "minus_estimator",
        "difference",
        "ci_low",
        "ci_high",
        "note",
    ]
    return tables.format_dataframe("Paired differences", frame[columns])
